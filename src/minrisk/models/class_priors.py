"""Reading the `priors` of a generative classifier or a decision rule."""

from typing import Any

import numpy as np

from minrisk.data.levels import label
from minrisk.errors import InputError, listed


def as_priors(priors: Any, classes: np.ndarray) -> np.ndarray:
    """From a mapping by class, or a list in the order of the classes."""
    labels = classes.tolist()
    if hasattr(priors, "keys"):  # A pandas series too, which from value_counts is not in class order.
        priors = _in_order(dict(priors), labels)
    try:
        shares = np.array(priors, dtype=np.float64)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(labels),) or not (shares >= 0).all():
        raise InputError(f"priors needs a share of 0 or more for each of {listed(labels)}; got {priors!r}.")
    if not abs(shares.sum() - 1) <= 0.0101:  # Thirds may be typed as 0.33.
        raise InputError(f"The priors must sum to 1; they sum to {shares.sum():.6g}.")
    return shares / shares.sum()


def _in_order(priors: dict[Any, Any], labels: list[Any]) -> list[Any]:
    """A class may be spelt as text, as JSON's keys are."""
    class_of, shares = {label(name): name for name in labels} | {name: name for name in labels}, {}
    for key, share in priors.items():
        if (name := class_of.get(key, class_of.get(label(key)))) is None:
            known = ", ".join(map(repr, labels[:10]))
            raise InputError(f"priors names the unknown class {key!r}. The classes are {known}.")
        if name in shares:
            raise InputError(f"priors names {name!r} twice.")
        shares[name] = share
    if absent := [name for name in labels if name not in shares]:
        raise InputError(f"priors lacks the class {listed(absent)}.")
    return [shares[name] for name in labels]
