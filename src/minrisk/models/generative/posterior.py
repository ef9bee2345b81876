"""Bayes' rule: from priors and log-likelihoods, classes by rows, to what a classifier reports."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from minrisk.data.numbers import NotFinite
from minrisk.models.class_priors import as_priors
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
Finish = Callable[[Array, Array, Array], None]  # Log-likelihoods, which it overwrites; log priors; out.

# Stands for log(0). It is finite so that the classes can be ranked when a row rules out every one of them.
NEVER = -1e6
_LEAST_EXPONENT = -690.0


def read_priors(given: Any, classes: Array, weights: Array) -> Array:
    """By default the classes' shares. A class that has had no rows yet gets 0."""
    if given is None:
        return weights / weights.sum()
    priors = as_priors(given, classes)
    priors[weights == 0] = 0.0
    return priors / priors.sum() if priors.any() else weights / weights.sum()


def contrast(values: Array) -> Array:
    """Along the first axis: the second of two classes against the first, or each against the average."""
    return values[1:] - values[:1] if len(values) == 2 else values - values.mean(axis=0)


def prior_scores(log_priors: Array) -> Array:
    """The `contrast`, in which a class of prior 0 leaves the others finite."""
    if len(log_priors) == 2:
        return contrast(log_priors)
    return log_priors - log_priors[np.isfinite(log_priors)].mean()


def _below_the_top(scores: Array, log_priors: Array) -> None:
    scores += log_priors[:, None]
    top = scores.max(axis=-2, keepdims=True)
    if not isfinite(top.sum()):
        raise NotFinite
    scores -= top


def probabilities(scores: Array, log_priors: Array, out: Array, compiles: bool = False) -> None:
    _below_the_top(scores, log_priors)
    if compiles and scores.flags.c_contiguous:
        from minrisk.data.normal_kernels import exponentiate

        exponentiate(scores.ravel(), _LEAST_EXPONENT)
    elif scores.min() > _LEAST_EXPONENT:
        np.exp(scores, out=scores)
    else:  # Underflow is many times slower than arithmetic.
        is_possible = scores > _LEAST_EXPONENT
        np.exp(np.maximum(scores, _LEAST_EXPONENT, out=scores), out=scores)
        scores *= is_possible
    np.multiply(scores, 1 / scores.sum(axis=0), out=out)


def log_probabilities(scores: Array, log_priors: Array, out: Array) -> None:
    """Takes a leading axis too."""
    _below_the_top(scores, log_priors)
    odds = np.maximum(scores, _LEAST_EXPONENT)
    np.subtract(scores, np.log(np.exp(odds, out=odds).sum(axis=-2, keepdims=True)), out=out)


def contrasts(scores: Array, log_priors: Array, out: Array) -> None:
    if not isfinite(scores.sum()):
        raise NotFinite
    np.add(contrast(scores), prior_scores(log_priors)[:, None], out=out)


def likeliest(scores: Array, log_priors: Array, out: Array) -> None:
    _below_the_top(scores, log_priors)
    for k in range(len(scores) - 1, -1, -1):  # argmax is slow along a short, strided axis.
        np.putmask(out, scores[k] == 0, k)


def in_blocks(
    likelihoods: Callable[[slice], Array],
    n_rows: int,
    most_rows: int,
    priors: Array,
    finish: Finish,
    compiles: bool = False,
) -> Array:
    """Classes by rows, or one row of results. Each block is finished while it is in the cache.

    compiles: whether the table is large enough for kernels.
    """
    if finish is probabilities:
        finish = partial(probabilities, compiles=compiles)
    is_one_row = finish is likeliest or (finish is contrasts and len(priors) == 2)
    out = np.empty((1 if is_one_row else len(priors), n_rows), np.intp if finish is likeliest else np.float64)
    log_priors, size = np.log(priors), max(min(most_rows, 2**16 // len(priors)), 64)
    parallel_map(
        lambda rows: finish(likelihoods(rows), log_priors, out[:, rows]), chunks(slice(0, n_rows), size)
    )
    return out
