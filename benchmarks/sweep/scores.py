"""How good an answer is, worked out by the harness in float64. Lower is better."""

from typing import Any

import numpy as np
from scipy.special import huber, log_ndtr

from benchmarks.glm_problem import HALF_DEVIANCES, as_matrix
from benchmarks.path_problem import PENALTIES, Fits, objectives
from benchmarks.sweep.tables import Posed


def _shortfalls(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Of each class against the rest, or of the one score of two classes."""
    signs = np.where(y == np.arange(len(eta))[:, None] + (len(eta) == 1), 1, -1)
    return 1 - signs * eta


ROW_LOSSES = {
    "median": lambda y, eta: np.abs(y - eta) / 2,
    "huber": lambda y, eta: huber(Posed.delta, y - eta),
    "gamma": lambda y, eta: y * np.exp(-eta) + eta - np.log(y) - 1,
    "probit": lambda y, eta: -log_ndtr((2 * y - 1) * eta),
    "hinge": lambda y, eta: np.maximum(_shortfalls(y, eta), 0),
    "squared_hinge": lambda y, eta: np.maximum(_shortfalls(y, eta), 0) ** 2,
    "squared_margin": lambda y, eta: _shortfalls(y, eta) ** 2 / 2,
}


def objective(problem: Posed, fit: Any) -> float:
    """Of an estimator, or of a `Solution`."""
    coef, intercept = (fit.coef_, fit.intercept_) if hasattr(fit, "coef_") else fit
    X, coef = as_matrix(problem.X), np.atleast_2d(np.asarray(coef, np.float64))
    eta = (X @ coef.T).T + np.reshape(intercept, (-1, 1))
    if problem.loss in ROW_LOSSES:
        losses = ROW_LOSSES[problem.loss](problem.y, eta)
    else:
        losses = HALF_DEVIANCES[problem.loss](problem.y, eta[None])
    return losses.sum() / X.shape[0] + problem.alpha * PENALTIES[problem.penalty](coef).sum()


def path_objectives(problem: Posed, path: Any) -> np.ndarray:
    return objectives(problem, Fits(path.coefs, path.intercepts))


def curve(problem: Posed, answer: Any) -> np.ndarray:
    """minrisk's curve for counts is the whole deviance, and the harness's half of it."""
    return answer.path_.cv_loss / (1 + (problem.loss == "poisson")) if hasattr(answer, "path_") else answer


def squared_error(problem: Posed, predictions: np.ndarray) -> float:
    return np.mean((predictions - problem.y) ** 2)


def log_loss(problem: Posed, proba: np.ndarray) -> float:
    return -np.log(np.maximum(proba[np.arange(len(proba)), problem.y], 1e-15)).mean()


def new_loss(problem: Posed, model: Any) -> float:
    """On new rows: the log loss, the share of errors, or the squared error."""
    X = problem.X_new if type(model).__module__.startswith("minrisk") else as_matrix(problem.X_new)
    new = Posed(X, problem.y_new, problem.loss)
    if problem.y.dtype.kind == "f":
        return squared_error(new, model.predict(X))
    has_proba = hasattr(model, "predict_proba")
    return log_loss(new, model.predict_proba(X)) if has_proba else np.mean(model.predict(X) != new.y)
