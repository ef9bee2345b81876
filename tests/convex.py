"""Each loss, penalty and constraint written again for CVXPY, whose solver shares nothing with ours."""

import warnings

import cvxpy as cp
import numpy as np
from scipy.special import xlogy
from synthetic import LogCosh, correlated, target

import minrisk as mr


class Pinball(mr.Loss):
    """A user's own loss with a corner."""

    is_smooth = False

    def value(self, y, eta):
        return np.maximum(0.4 * (y - eta), 0.6 * (eta - y))

    def derivatives(self, y, eta):
        return np.where(eta > y, 0.6, -0.4), np.zeros(len(y))


def hinge(y, eta):
    return cp.pos(1 - cp.multiply(2 * y - 1, eta))


def logistic(y, eta):
    return cp.logistic(eta) - cp.multiply(y, eta) + xlogy(y, y) + xlogy(1 - y, 1 - y)


def tweedie(y, eta):
    return 2 * cp.multiply(y, cp.exp(-eta / 2)) + 2 * cp.exp(eta / 2) - 4 * np.sqrt(y)


def negative_binomial(y, eta):
    return (
        cp.multiply(y + 2, cp.logistic(eta - np.log(2)) - np.log1p(y / 2)) - cp.multiply(y, eta) + xlogy(y, y)
    )


# By name: the estimator's loss, the kind of target, and the loss of each row.
LOSSES = {
    "squared": ("squared", "squared", lambda y, eta: (eta - y) ** 2 / 2),
    "binomial": ("binomial", "proportion", logistic),
    "poisson": ("poisson", "poisson", lambda y, eta: cp.exp(eta) - cp.multiply(y, eta) + xlogy(y, y) - y),
    "gamma": ("gamma", "gamma", lambda y, eta: cp.exp(np.log(y) - eta) - 1 - np.log(y) + eta),
    "tweedie": (mr.Tweedie(1.5), "poisson", tweedie),
    "negative_binomial": (mr.NegativeBinomial(2.0), "poisson", negative_binomial),
    "absolute": ("absolute", "squared", lambda y, eta: cp.abs(eta - y)),
    "quantile": (mr.Quantile(0.8), "squared", lambda y, eta: cp.maximum(0.8 * (y - eta), 0.2 * (eta - y))),
    "huber": (mr.Huber(0.5), "squared", lambda y, eta: cp.huber(eta - y, 0.5) / 2),
    "own": (LogCosh(), "squared", lambda y, eta: cp.logistic(2 * (eta - y)) - (eta - y)),
    "own_corner": (Pinball(), "squared", lambda y, eta: cp.maximum(0.4 * (y - eta), 0.6 * (eta - y))),
    "log_loss": ("log_loss", "logistic", logistic),
    "multinomial": ("log_loss", "multinomial", None),
    "hinge": ("hinge", "logistic", hinge),
    "squared_hinge": ("squared_hinge", "logistic", lambda y, eta: hinge(y, eta) ** 2),
    "squared_classes": ("squared", "logistic", lambda y, eta: (eta - (2 * y - 1)) ** 2 / 2),
}
PENALTIES = {None: 0.0, "ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
CONSTRAINTS = {
    "free": (None, lambda w: []),
    "bounds": (mr.Bounds(0.02, 0.2), lambda w: [w >= 0.02, w <= 0.2]),
    "simplex": (mr.Simplex(0.7), lambda w: [w >= 0, cp.sum(w) == 0.7]),
    "diamond": (mr.Ball(0.3, 1), lambda w: [cp.norm1(w) <= 0.3]),
    "sphere": (mr.Ball(0.15, 2), lambda w: [cp.norm2(w) <= 0.15]),
}


class Problem:
    """Weighted rows of correlated columns, in units of their own."""

    def __init__(self, loss, penalty, constraint, n_rows=160, n_columns=5, seed=0, alpha=0.02):
        rng, (own_loss, kind, row_loss) = np.random.default_rng(seed), LOSSES[loss]
        X = correlated(rng, n_rows, n_columns)
        y = (
            rng.binomial(5, 0.5 + 0.4 * np.tanh(X[:, 0])) / 5
            if kind == "proportion"
            else target(rng, kind, X)
        )
        self.X = X = (X + rng.normal(0, 3, n_columns)) * np.geomspace(0.2, 20, n_columns)
        self.y, self.weights = y, rng.integers(1, 4, n_rows)
        shares, alpha = self.weights / self.weights.sum(), alpha * (penalty is not None)
        estimator = mr.LinearClassifier if kind in ("logistic", "multinomial") else mr.LinearRegressor
        self.model = estimator(own_loss, penalty=penalty, alpha=alpha, constraint=CONSTRAINTS[constraint][0])
        n_vectors, self.means = 1 if row_loss else y.max() + 1, shares @ X
        self.coef, self.intercept = cp.Variable((n_vectors, n_columns)), cp.Variable((1, n_vectors))
        eta = (X - self.means) @ self.coef.T + np.ones((n_rows, 1)) @ self.intercept
        if row_loss:
            losses = row_loss(y, eta[:, 0])
        else:
            losses = cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(n_vectors)[y], eta), axis=1)
        scaled, share = self.coef @ np.diag(np.sqrt(shares @ (X - self.means) ** 2)), PENALTIES[penalty]
        self.objective = shares @ losses
        if alpha:
            self.objective += alpha * (
                share * cp.sum(cp.abs(scaled)) + (1 - share) / 2 * cp.sum_squares(scaled)
            )
        self.constraints = CONSTRAINTS[constraint][1](self.coef[0])

    def minimum(self):
        problem = cp.Problem(cp.Minimize(self.objective), self.constraints)
        with warnings.catch_warnings(action="ignore"):  # These tolerances are at the edge of what it can do.
            problem.solve(
                cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11, max_step_fraction=0.9
            )
        return problem.value

    def fit(self, X=None, **options):
        """The objective that minrisk reaches, at a point that must be inside the constraint."""
        model = self.model.set_params(**options).fit(self.X if X is None else X, self.y, self.weights)
        self.coef.value = coef = np.atleast_2d(model.coef_)
        self.intercept.value = (model.intercept_ + coef @ self.means)[None]
        assert all(np.max(constraint.violation()) <= 1e-14 for constraint in self.constraints)
        return self.objective.value
