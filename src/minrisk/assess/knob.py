"""One model at each value of a knob, and what its fits answer under the loss that is to be split."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from minrisk.assess.anatomy import check_estimator, has_own_decisions
from minrisk.assess.refitting import Labelled, Refitter, answers
from minrisk.assess.resampled_fits import fit_along, fixed_alphas
from minrisk.decisions.curves import floored_logs
from minrisk.errors import InputError, check_choice, listed

Array = np.ndarray
_OTHER_NAMES = {"log": "log_loss", "0-1": "zero_one", "0-1_loss": "zero_one", "mse": "squared"}


def _full_name(model: Any, knob: Any) -> str:
    """A step's parameter needs no prefix if no other step has one of that name."""
    options = model.get_params()
    matches = [knob] if knob in options else [name for name in options if name.endswith(f"__{knob}")]
    if len(matches) > 1:
        raise InputError(f"over names {knob!r}, which could be {listed(matches)}. Give one of those.")
    if not matches:
        raise InputError(f"over names {knob!r}, which the model lacks. It has {listed(options, 40)}.")
    return matches[0]


class Knob:
    """name: None without a knob, as the one value then is. loss: "squared", "log_loss" or "zero_one"."""

    def __init__(self, model: Any, over: Any, loss: Any) -> None:
        check_estimator(model, "model")
        self.name, self.models, values = None, [model], [None]
        if over is not None:
            if not isinstance(over, Mapping) or len(over) != 1:
                raise InputError(
                    f"over must map one parameter to values, as {{'alpha': [1, 2]}}; got {over!r}."
                )
            ((name, given),) = over.items()
            if isinstance(given, str) or not np.iterable(given) or not (values := list(given)):
                raise InputError(f"over must give {name!r} a list of one or more values; got {given!r}.")
            self.name, full_name = str(name), _full_name(model, name)
            self.models = [clone(model).set_params(**{full_name: value}) for value in values]
        are_numbers = all(isinstance(value, Real) for value in values)
        self.values = np.array(values) if are_numbers else np.fromiter(values, dtype=object)
        self.classifies = is_classifier(model)
        self.loss = self._checked(_OTHER_NAMES.get(loss, loss) if isinstance(loss, str) else loss)

    def _checked(self, loss: Any) -> str:
        check_choice("loss", loss, ("auto", "squared", *["log_loss", "zero_one"] * self.classifies))
        if any(map(has_own_decisions, self.models)):
            raise InputError("Costs and rejection have no split into bias and variance. Pass the classifier.")
        if loss == "auto":
            return "zero_one" if self.classifies else "squared"
        lacks_proba = any(hasattr(m, "predict") and not hasattr(m, "predict_proba") for m in self.models)
        if self.classifies and loss != "zero_one" and lacks_proba:
            raise InputError(
                f"loss={loss!r} needs probabilities, which this classifier lacks. Use loss='zero_one', or "
                "DecisionRule(classifier), which adds them."
            )
        return loss

    def use(self, data: Labelled) -> None:
        self.refitters = [Refitter(model, data) for model in self.models]
        self.alphas = fixed_alphas(self.refitters, self.name)

    def fit(self, rows: Array, counts: Array | None, seed: int) -> list[Any]:
        if self.alphas is not None:
            return fit_along(self.refitters[0], self.alphas, rows, counts, seed)
        is_the_knob = (self.name or "").endswith("random_state")
        return [refitter.fit(rows, counts, None if is_the_knob else seed) for refitter in self.refitters]

    def answers(self, fits: list[Any], X: Any, offset: Any, classes: Array | None) -> Array:
        """Values by rows by outputs, on the scale where the loss averages them: logs, for the log loss."""
        values = np.array([answers(fit, X, offset, classes, self.loss == "zero_one") for fit in fits])
        if classes is None:
            return values[..., None]
        return floored_logs(values) if self.loss == "log_loss" else values
