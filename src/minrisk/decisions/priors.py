"""Class priors: finding a classifier's, moving probabilities to new ones, and estimating them."""

from typing import Any

import numpy as np

from minrisk.data.lazy import class_weights, lazily
from minrisk.models.class_priors import as_priors

Array = np.ndarray


def _last_step(classifier: Any) -> Any:
    while hasattr(classifier, "steps"):
        classifier = classifier.steps[-1][1]
    return classifier


def learnt_priors(classifier: Any) -> Array | None:
    """Those that a fitted generative classifier uses, whether it was given them or not."""
    classifier = _last_step(classifier)
    if hasattr(classifier, "class_log_prior_"):
        return np.exp(classifier.class_log_prior_) / np.exp(classifier.class_log_prior_).sum()
    return getattr(classifier, "priors_", getattr(classifier, "class_prior_", None))


def stated_priors(classifier: Any, classes: Array) -> Array | None:
    """Those that a generative classifier was given, and which its probabilities already reflect."""
    classifier = _last_step(classifier)
    for name in ("priors", "class_prior"):
        if (priors := getattr(classifier, name, None)) is not None and not isinstance(priors, str):
            return as_priors(
                priors if hasattr(priors, "keys") else np.divide(priors, np.sum(priors)), classes
            )
    return None


def are_unlike(shares: Array, priors: Array, n_rows: int) -> bool:
    """Whether some class's share is off its prior by four standard errors, and by a quarter."""
    errors = np.sqrt(priors * (1 - priors) / n_rows)
    return bool((np.abs(shares - priors) > np.maximum(4 * errors, priors / 4)).any())


def class_shares(truth: Array, weights: Array | None, n_classes: int) -> Array:
    totals = class_weights(truth, weights, n_classes)
    return totals / totals.sum()


def implied_priors(proba: Array, truth: Array, counts: Array) -> Array | None:
    """The priors behind these probabilities, or None if they agree with the rows' own shares.

    Where the classes have the shares that a classifier assumes, its mean probabilities are those shares.
    So they are the stationary distribution of the matrix of each class's mean probabilities.
    """
    n_classes = proba.shape[1]
    totals, errors = np.bincount(truth, counts, n_classes), proba - (truth[:, None] == np.arange(n_classes))
    if not totals.all() or (np.abs(counts @ errors) <= 3.3 * np.sqrt(counts @ errors**2)).all():
        return None
    means = np.array([np.bincount(truth, counts * column, n_classes) for column in proba.T]) / totals
    system = np.vstack([means - np.eye(n_classes), np.ones(n_classes)])
    priors = np.linalg.lstsq(system, np.r_[np.zeros(n_classes), 1.0])[0]
    return priors / priors.sum() if priors.min() > 1e-9 else None


def reweighted(truth: Array, weights: Array | None, priors: Array | None, shares: Array | None = None) -> Any:
    """Weights under which the classes have these priors, if any. `shares` are by default the rows' own."""
    if priors is None:
        return weights
    shares = class_shares(truth, weights, len(priors)) if shares is None else shares
    factors = lazily(np.take, priors / np.maximum(shares, 1e-300), lazily(np.asarray, truth, np.intp))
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
