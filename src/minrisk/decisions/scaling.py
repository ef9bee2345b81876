"""Maps from scores to probabilities, fitted to labelled rows. Scores are classes by rows.

As in Platt's method, each class gets one imagined mistake, so n rows promise no odds far past n to 1.
"""

import warnings

import numpy as np

from minrisk.errors import MinriskWarning

Array = np.ndarray


def log_losses(logits: Array, truth: Array) -> Array:
    logits = logits - logits.max(axis=0)
    return np.log(np.exp(logits).sum(axis=0)) - logits[truth, np.arange(len(truth))]


def weighted_median(values: Array, weights: Array) -> Array:
    """Along the last axis."""
    if weights.min() == weights.max():
        return np.partition(values, middle := (len(weights) - 1) // 2)[..., middle]
    order = np.argsort(values)
    place = (np.cumsum(weights[order], axis=-1) < weights.sum() / 2).sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]


def typical_scores(scores: Array, truth: Array, weights: Array) -> Array:
    """A column for each class, where its imagined mistake lies. One wild score would move a mean."""
    return np.column_stack(
        [weighted_median(scores[:, truth == k], weights[truth == k]) for k in range(truth.max() + 1)]
    )


class Scaling:
    """The summed log loss of softmax(slope * scores + intercepts), in (slope, intercepts)."""

    def __init__(self, scores: Array, truth: Array, weights: Array, typical: Array | None = None) -> None:
        n_classes = len(scores)
        scores = scores - scores.max(axis=0)
        self.observed = np.r_[
            weights @ scores[truth, np.arange(len(truth))], np.bincount(truth, weights, n_classes)
        ]
        if typical is not None:
            typical = typical - typical.max(axis=0)
            self.observed += np.r_[(typical.sum() - typical.trace()) / (n_classes - 1), np.ones(n_classes)]
            scores, weights = np.hstack([scores, typical]), np.r_[weights, np.ones(n_classes)]
        self.scores, self.weights = scores, weights

    def at(self, point: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian."""
        proba = point[0] * self.scores + point[1:, None]
        top = proba.max(axis=0)
        total = np.exp(np.subtract(proba, top, out=proba), out=proba).sum(axis=0)
        proba /= total
        value = self.weights @ (np.log(total) + top) - point @ self.observed
        mean = np.einsum("kn,kn->n", proba, self.scores)
        weighted, centred = proba * self.weights, self.scores - mean
        counts, hessian = weighted.sum(axis=1), np.empty((len(point), len(point)))
        hessian[1:, 1:] = np.diag(counts) - weighted @ proba.T
        weighted *= centred
        hessian[0, 0] = np.vdot(weighted, centred)
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        return value, np.r_[self.weights @ mean, counts] - self.observed, hessian

    def minimum(self, has_intercepts: bool, steepest: float) -> Array:
        """By Newton's method. The slope stays positive, so that noise cannot reverse the ranking."""
        spread = -self.scores.min(axis=0)
        point = np.zeros(len(self.observed))
        point[0] = min(1 / np.median(spread[spread > 0]), steepest) if spread.any() else 1.0
        free = np.arange(2, len(point) if has_intercepts else 2)  # The first intercept stays 0.
        value, gradient, hessian = self.at(point)
        for _ in range(100):
            step = newton_step(gradient, hessian, np.r_[0, free])
            if not point[0] / 10 <= point[0] + step[0] <= min(point[0] * 10, steepest):
                change = np.clip(point[0] + step[0], point[0] / 10, min(point[0] * 10, steepest)) - point[0]
                step = newton_step(gradient + change * hessian[0], hessian, free)
                step[0] = change
            if abs(gradient @ step) < 1e-7:
                return point + step if np.abs(step[1:]).max() < 1 else point
            step /= max(np.abs(step[1:]).max() / 5, 1)
            for length in 0.5 ** np.arange(30):
                if (trial := self.at(point + length * step))[0] < value:
                    break
            else:
                break
            point, (value, gradient, hessian) = point + length * step, trial
        return point


def newton_step(gradient: Array, hessian: Array, free: Array) -> Array:
    step, scales = np.zeros(len(gradient)), np.sqrt(np.maximum(hessian.diagonal()[free], 1e-100))
    scaled = hessian[np.ix_(free, free)] / np.outer(scales, scales)
    np.fill_diagonal(scaled, 1 + 1e-9)
    step[free] = -np.linalg.solve(scaled, gradient[free] / scales) / scales
    return step


def fit_matrix(scores: Array, truth: Array, weights: Array, typical: Array) -> tuple[Array, Array]:
    """The slopes and intercepts of a logistic regression on every class's score."""
    from minrisk.models.linear import LinearClassifier

    n_classes = typical.shape[1]
    real, mistaken = np.nonzero(1 - np.eye(n_classes))
    model = LinearClassifier(alpha=0.01 / weights.sum(), standard_errors=None)
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):  # Scores may be constant.
        mistakes = np.full(len(real), 1 / (n_classes - 1))
        model.fit(np.hstack([scores, typical[:, real]]).T, np.r_[truth, mistaken], np.r_[weights, mistakes])
    return model.coef_, model.intercept_


def fit_steps(score: Array, is_class: Array, weights: Array) -> Array:
    """Isotonic regression, as two rows: the scores where its steps begin and end, and their heights."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(score)
    score, weights = score[order], weights[order]
    starts = np.flatnonzero(np.r_[True, score[1:] > score[:-1]])
    totals, hits = np.add.reduceat(weights, starts), np.add.reduceat(weights * is_class[order], starts)
    hits[0] += 0.5  # Half a mistake at each end, so that no step is at 0 or 1.
    np.add.at(totals, [0, -1], 0.5)
    result = isotonic_regression(hits / totals, weights=totals)
    ends = np.unique(np.r_[result.blocks[:-1], result.blocks[1:] - 1])
    return np.array([score[starts[ends]], result.x[ends]])
