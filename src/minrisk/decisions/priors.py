"""Class priors: reading them, moving probabilities to new ones, and estimating them from unlabelled rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minrisk.errors import InputError, listed

Array = np.ndarray


def as_priors(priors: Any, classes: Array) -> Array:
    """From a mapping by class, or a list in the order of the classes."""
    labels = classes.tolist()
    if hasattr(priors, "to_dict"):  # A pandas series, such as value_counts gives, is not in class order.
        priors = priors.to_dict()
    if isinstance(priors, Mapping):
        if unknown := [label for label in priors if label not in labels]:
            known = ", ".join(map(repr, labels[:10]))
            raise InputError(f"priors names the unknown class {unknown[0]!r}. The classes are {known}.")
        if absent := [label for label in labels if label not in priors]:
            raise InputError(f"priors lacks the class {listed(absent)}.")
        priors = [priors[label] for label in labels]
    try:
        shares = np.array(priors, dtype=np.float64)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(labels),) or not (shares >= 0).all():
        raise InputError(f"priors needs a share of 0 or more for each of {listed(labels)}; got {priors!r}.")
    if not abs(shares.sum() - 1) <= 0.0101:  # Thirds may be typed as 0.33.
        raise InputError(f"The priors must sum to 1; they sum to {shares.sum():.6g}.")
    return shares / shares.sum()


def stated_priors(classifier: Any, classes: Array) -> Array | None:
    """Those that a generative classifier was given, and which its probabilities already reflect."""
    while hasattr(classifier, "steps"):
        classifier = classifier.steps[-1][1]
    for name in ("priors", "class_prior"):
        if (priors := getattr(classifier, name, None)) is not None and not isinstance(priors, str):
            return as_priors(
                priors if hasattr(priors, "keys") else np.divide(priors, np.sum(priors)), classes
            )
    return None


def class_shares(truth: Array, weights: Array | None, n_classes: int) -> Array:
    totals = np.bincount(truth, weights, n_classes)
    return totals / totals.sum()


def reweighted(truth: Array, weights: Array | None, priors: Array) -> Array:
    """Weights under which the classes have these shares."""
    factors = priors[truth] / np.maximum(class_shares(truth, weights, len(priors))[truth], 1e-300)
    return factors if weights is None else weights * factors


def shifted(proba: Array, ratios: Array) -> Array:
    """Bayes' rule, where `ratios` are the new priors over the old."""
    moved = np.maximum(proba.T, 1e-290, order="C")  # The only class left may have been rounded to 0.
    moved *= ratios[:, None]
    moved /= moved.sum(axis=0)
    return moved.T


def likeliest_priors(proba: Array, old: Array, weights: Array) -> tuple[Array, Array]:
    """The class shares under which these rows are likeliest, and their standard errors.

    This is the fixed point of Saerens, Latinne and Decaestecker's EM, by Newton's method. One imagined row
    for each class, split by the old priors, keeps a share from 0, which would rule its class out.
    """
    likelihoods, imagined = np.ascontiguousarray(proba.T / old[:, None]), len(old) * old
    total, shares = weights.sum() + len(old), old

    def value(shares: Array) -> float:  # Its maximum sums to 1, so that needs no constraint.
        return weights @ np.log(shares @ likelihoods) + imagined @ np.log(shares) - total * shares.sum()

    for _ in range(200):
        posterior = likelihoods * shares[:, None] / (shares @ likelihoods)
        gradient = posterior @ weights + imagined - total * shares  # Steps are relative to each share.
        curvature = (posterior * weights) @ posterior.T + np.diag(imagined)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-8:
            break
        step, before = step * (0.9 / max(-step.min(), 0.9)), value(shares)
        while value(shares * (1 + step)) < before - 1e-12 * total:
            step /= 2
        shares = shares * (1 + step)
    variances = shares**2 * (np.linalg.inv(curvature).diagonal() - 1 / total)
    return shares / shares.sum(), np.sqrt(np.maximum(variances, 0))
