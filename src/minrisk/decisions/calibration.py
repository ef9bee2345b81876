"""Choosing and applying a map from a classifier's scores to probabilities that can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, log
from typing import Any

import numpy as np
from scipy.special import chdtri

from minrisk.decisions.curves import LEAST_PROBABILITY
from minrisk.decisions.estimate import estimate_mean
from minrisk.decisions.scaling import Scaling, fit_matrix, fit_steps, log_losses, newton_step, typical_scores
from minrisk.decisions.scores import SOURCES, softmax
from minrisk.errors import InputError

Array = np.ndarray
METHODS = ("none", "sigmoid", "temperature", "isotonic")
# A clear gain is significant at this level, and is at least this share of the log loss.
_LEVEL, _MATERIAL = 0.001, 0.005
_MOST_MIXED_CLASSES = 12
_CLIP = log(1e-12)  # A few wild mistakes would otherwise decide the temperature.


@dataclass(frozen=True, eq=False)
class Calibrator:
    """method: one of `METHODS`. note: what was done and why, in words.

    source: which of the classifier's outputs it reads. floor: the least log probability that it believes.
    slopes, intercepts: of the logits. The slopes are one number, or a matrix of classes by scores.
    damped: whether it takes the asinh of the scores, which tames those of naive Bayes.
    steps: of isotonic regression, for each class; with two, for the later one alone.
    """

    method: str = "none"
    note: str = "The classifier's probabilities are used as they are."
    source: str = "log probabilities"
    floor: float = -inf
    slopes: Any = 1.0
    intercepts: Any = None
    damped: bool = False
    steps: tuple[Array, ...] = ()

    def __str__(self) -> str:
        return self.note

    def inputs(self, scores: Array) -> Array:
        if self.floor > -inf:
            scores = np.maximum(
                scores - scores.max(axis=0) if self.source == "logits" else scores, self.floor
            )
        return np.arcsinh(scores - scores.max(axis=0)) if self.damped else scores

    def logits(self, scores: Array) -> Array:
        inputs = self.inputs(scores)
        logits = self.slopes @ inputs if np.ndim(self.slopes) else self.slopes * inputs
        return logits if self.intercepts is None else logits + self.intercepts[:, None]

    def probabilities(self, scores: Array) -> Array:
        """Rows by classes, from scores that are classes by rows."""
        if self.method != "isotonic":
            return softmax(self.logits(scores)).T
        heights = np.array([np.interp(s, *steps) for s, steps in zip(self.against_rest(scores), self.steps)])
        return (np.r_[1 - heights, heights] if len(scores) == 2 else heights / heights.sum(axis=0)).T

    def against_rest(self, scores: Array) -> Array:
        scores = self.inputs(scores)
        if len(scores) == 2:
            return scores[1:] - scores[0]
        if self.source == "margins":
            return scores
        # Each class's log odds. Those of the likeliest need the other classes on their own, or they round.
        top = scores.argmax(axis=0), np.arange(scores.shape[1])
        total, others = np.logaddexp.reduce(scores), scores.copy()
        others[top] = -inf
        odds = scores - total - np.log1p(-np.exp(others - total))
        odds[top] = scores[top] - np.logaddexp.reduce(others)
        return odds

    def check(self, n_classes: int) -> None:
        """A model file may hold anything."""
        arrays = [self.slopes, *self.steps, *([] if self.intercepts is None else [self.intercepts])]
        n_steps = 0 if self.method != "isotonic" else 1 if n_classes == 2 else n_classes
        if not (
            self.method in METHODS
            and self.source in SOURCES
            and self.floor < inf
            and all(np.isfinite(array).all() for array in arrays)
            and np.shape(self.slopes)[:-1] in ((), (n_classes,))
            and (self.intercepts is None or self.intercepts.shape == (n_classes,))
            and [steps.shape[:-1] for steps in self.steps] == [(2,)] * n_steps
        ):
            raise InputError(f"The calibrator does not fit a classifier of {n_classes} classes.")


def as_counts(weights: Array | None, n_rows: int) -> Array:
    """Whole numbers count rows. Other weights are scaled to the number of rows that they are worth."""
    if weights is None:
        return np.ones(n_rows)
    if (weights == np.round(weights)).all():
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def could_gain(scores: Array, truth: Array, counts: Array, optimism: float) -> bool:
    """Whether held-out scores could show a clear gain, judged from a logistic model's training scores.

    Held out, the slope's gradient rises by the model's degrees of freedom, which `optimism` bounds. A
    Newton step predicts the gain at either end of that range (van Houwelingen and le Cessie's shrinkage).
    """
    if not np.isfinite(scores).all():
        return True
    point = np.r_[1.0, np.zeros(len(scores))]
    loss, gradient, hessian = Scaling(scores, truth, counts).at(point)
    free = np.r_[0, 2 : len(point)]
    gain = max(-g @ newton_step(g, hessian, free) / 2 for g in (gradient, gradient + optimism * point))
    return not gain < max(_hurdle(1), _MATERIAL * loss)


def _hurdle(n_parameters: int) -> float:
    """The summed log loss that so many needless parameters rarely gain by chance."""
    return chdtri(n_parameters, _LEVEL) / 2


def _floor(scores: Array, source: str) -> float:
    """A forest's probability of 0 means less than one vote, so it counts as half of the least one seen."""
    if source != "log probabilities":
        return -inf
    least = float(scores.min(where=scores > -inf, initial=0.0))
    return least - log(2) if scores.min() == -inf else min(2 * least, -745.0)


def _forms(base: Calibrator, method: str, scores: Array) -> Iterator[tuple[Calibrator, int]]:
    """Unfitted maps, each with its number of parameters. A way to tame the scores counts as one."""
    if method != "sigmoid":
        yield replace(base, method="temperature"), 1
    if method != "temperature":
        yield replace(base, method="sigmoid"), len(scores)
    if base.source == "margins":
        return
    if method != "temperature":
        yield replace(base, method="sigmoid", damped=True), len(scores) + 1
    if method != "sigmoid" and np.ptp(base.inputs(scores), axis=0).max() > -_CLIP:
        yield replace(base, method="temperature", floor=_CLIP), 2


def _best_scaling(
    base: Calibrator, method: str, scores: Array, truth: Array, counts: Array, may_sharpen: bool
) -> tuple[Calibrator, Array, int]:
    """The map, its rows' log losses and its number of parameters. More of those must clearly pay."""
    n_classes, found = truth.max() + 1, []

    def enter(form: Calibrator, size: int) -> None:
        losses = log_losses(form.logits(scores), truth)
        found.append((counts @ losses + _hurdle(size), (form, losses, size)))
        found.sort(key=lambda entry: entry[0])

    for form, size in _forms(base, method, scores) if len(scores) == n_classes else ():
        inputs = form.inputs(scores)
        problem = Scaling(inputs, truth, counts, typical_scores(inputs, truth, counts))
        point = problem.minimum(form.method == "sigmoid", inf if may_sharpen else 1.0)
        enter(replace(form, slopes=float(point[0]), intercepts=point[1:]), size)
    size = (n_classes - 1) * (len(scores) + 1)
    mixes = 2 < n_classes <= _MOST_MIXED_CLASSES and counts.sum() > 5 * size and may_sharpen
    if not found or (mixes and method != "temperature"):
        form = found[0][1][0] if found else base
        inputs = form.inputs(scores)
        slopes, intercepts = fit_matrix(inputs, truth, counts, typical_scores(inputs, truth, counts))
        enter(replace(form, method="sigmoid", slopes=slopes, intercepts=intercepts), size)
    return found[0][1]


def fit_calibrator(
    method: str,
    source: str,
    scores: Array,
    truth: Array,
    counts: Array,
    groups: Array | None,
    may_sharpen: bool,
) -> Calibrator:
    """From held-out scores of every class. With "auto", the result may be to leave them alone."""
    base, n_classes = Calibrator(source=source, floor=_floor(scores, source)), truth.max() + 1
    if len(scores) != n_classes and method != "sigmoid":
        raise InputError(f"calibrate={method!r} needs one score for each class. Use calibrate='sigmoid'.")
    if method == "isotonic":
        against = list(enumerate(base.against_rest(scores), start=int(n_classes == 2)))
        steps = tuple(fit_steps(score, truth == k, counts) for k, score in against)
        best = replace(base, method=method, steps=steps)
        losses, size = -np.log(best.probabilities(scores)[np.arange(len(truth)), truth]), 0
    else:
        best, losses, size = _best_scaling(base, method, scores, truth, counts, may_sharpen)
    after, name = np.average(losses, weights=counts), f"{best.method.capitalize()} calibration"
    if source == "margins":
        return replace(
            best, note=f"{name} turns the scores into probabilities, with a log loss of {after:.3g}."
        )
    gains = np.minimum(log_losses(scores, truth), -log(LEAST_PROBABILITY)) - losses
    gain = np.average(gains, weights=counts)
    change = f"the held-out log loss from {after + gain:.3g} to {after:.3g}"
    if method == "auto" and not (
        gain > _MATERIAL * (after + gain)
        and counts @ gains > _hurdle(size) * _dependence(gains, counts, groups)
    ):
        why = (
            f"it would take {change}, which is no clear gain" if gain > 0 else "it gains no held-out log loss"
        )
        return Calibrator(source=source, note=f"The probabilities need no calibration: {why}.")
    return replace(best, note=f"{name} takes {change}.")


def _dependence(values: Array, counts: Array, groups: Array | None) -> float:
    """How many rows are worth one independent row."""
    if groups is None:
        return 1.0
    together, apart = estimate_mean(values, counts, groups).se, estimate_mean(values, counts).se
    return (together / apart) ** 2 if together > apart > 0 else 1.0
