"""Seeded problems, and a check of optimality that shares no code with the solvers."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit, softmax

import minrisk as mr

KINDS = ["squared", "logistic", "poisson", "multinomial"]


def model_for(kind, **options):
    if kind in ("logistic", "multinomial"):
        return mr.LinearClassifier(**options)
    return mr.LinearRegressor(kind, **options)


def correlated(rng, n_rows, n_columns):
    return rng.normal(size=(n_rows, n_columns)) + 0.7 * rng.normal(size=(n_rows, 1))


def target(rng, kind, X):
    def score():
        raw = X @ rng.normal(size=X.shape[1])
        return 0.7 * (raw - raw.mean()) / raw.std()

    if kind == "multinomial":
        return rng.gumbel(np.column_stack([score() for _ in range(4)])).argmax(axis=1)
    draw = {
        "squared": rng.normal,
        "logistic": lambda eta: rng.binomial(1, expit(eta)),
        "gamma": lambda eta: rng.gamma(3, np.exp(eta) / 3),
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
    }
    return draw[kind](score())


def mixed_frame(rng, n_rows, n_levels=4):
    """A frame, and the same columns as numbers with each first level dropped."""
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n_rows),
            "region": rng.choice([f"r{k:03}" for k in range(n_levels)], n_rows),
            "visits": rng.integers(0, 9, n_rows),
            "sex": pd.Categorical(rng.choice(["f", "m"], n_rows)),
            "smoker": rng.random(n_rows) < 0.3,
        }
    )
    return frame, one_hot(frame, drop_first=True)


def one_hot(frame, drop_first=False):
    columns = [pd.get_dummies(frame[[name]], drop_first=drop_first) for name in frame]
    return pd.concat(columns, axis=1).to_numpy(dtype=float)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def odd_sparse(X):
    """Every entry split in two, in unsorted order, with 64-bit indices and read-only buffers."""
    n_rows, width = X.shape
    columns = np.tile(np.arange(width)[::-1], 2 * n_rows)
    matrix = scipy.sparse.csr_array(X.shape)
    matrix.data = read_only(np.tile(X[:, ::-1] / 2, 2).ravel())
    matrix.indices = read_only(columns.astype(np.int64))
    matrix.indptr = read_only(np.arange(n_rows + 1, dtype=np.int64) * 2 * width)
    return matrix


def gradient(kind, model, X, y, weights=None, offset=0.0):
    """Of the mean loss, at the fitted coefficients: intercepts first, then slopes."""
    eta = X @ np.atleast_2d(model.coef_).T + model.intercept_ + np.reshape(offset, (-1, 1))
    if kind == "multinomial":
        residuals = softmax(eta, axis=1) - np.eye(eta.shape[1])[y]
    else:
        residuals = {"squared": np.positive, "logistic": expit, "poisson": np.exp}[kind](eta) - y[:, None]
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    return shares @ residuals, (X.T @ (residuals * shares[:, None])).T


class LogCosh(mr.Loss):
    def value(self, y, eta):
        return np.logaddexp(eta - y, y - eta)

    def derivatives(self, y, eta):
        slope = np.tanh(eta - y)
        return slope, 1 - slope**2
