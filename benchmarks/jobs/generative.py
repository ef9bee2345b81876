"""Naive Bayes and discriminant analysis: a fit, and then every row's probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.synthetic import correlated_columns, scaled_rows, tf_idf

N_CLASSES, N_COLUMNS, N_WORDS = 5, 50, 100_000
CHECKED = slice(None, None, 100)


class Classes(NamedTuple):
    X: Any
    y: np.ndarray


def word_data(rng: np.random.Generator, scale: float) -> Classes:
    """Words that are present or absent, and classes that depend on them."""
    X = tf_idf(rng, scaled_rows(500_000, scale), N_WORDS)
    X.sort_indices()
    X.data[:] = 1.0
    return Classes(X, np.argmax(rng.gumbel(X @ rng.normal(0, 0.2, (N_WORDS, N_CLASSES))), axis=1))


def normal_data(rng: np.random.Generator, scale: float, n_rows: int) -> Classes:
    """Each class has its own means and spreads."""
    X = correlated_columns(rng, scaled_rows(n_rows, scale), N_COLUMNS)
    y = rng.choice(N_CLASSES, len(X), p=rng.dirichlet(np.full(N_CLASSES, 10)))
    X *= rng.uniform(0.9, 1.1, (N_CLASSES, N_COLUMNS))[y]
    X += rng.normal(0, 0.2, (N_CLASSES, N_COLUMNS))[y]
    return Classes(X, y)


def bernoulli_posterior(data: Classes) -> np.ndarray:
    logs = []
    for k in range(N_CLASSES):
        own = data.X[data.y == k]
        shares = (own.getnnz(axis=0) + 1) / (own.shape[0] + 2)
        logs.append(
            data.X[CHECKED] @ np.log(shares / (1 - shares)) + np.log1p(-shares).sum() + np.log(own.shape[0])
        )
    return softmax(logs, axis=0).T


def normal_posterior(data: Classes, covariance: str) -> np.ndarray:
    from scipy.stats import multivariate_normal

    groups = [data.X[data.y == k] for k in range(N_CLASSES)]
    spreads = [np.var(X, axis=0, ddof=1) if covariance == "diagonal" else np.cov(X.T) for X in groups]
    if covariance == "pooled":
        spreads = [np.average(spreads, axis=0, weights=[len(X) - 1 for X in groups])] * N_CLASSES
    logs = [
        multivariate_normal(X.mean(axis=0), spread, allow_singular=True).logpdf(data.X[CHECKED])
        + np.log(len(X))
        for X, spread in zip(groups, spreads)
    ]
    return softmax(logs, axis=0).T


def worst_error(data: Classes, reference: np.ndarray, proba: np.ndarray) -> float:
    return float(np.abs(proba[CHECKED] - reference).max())


def fit_and_predict(
    data: Classes, _: None, module: str, name: str, dtype: Any = None, **options: Any
) -> Call:
    kind = getattr(__import__(module, fromlist=[name]), name)

    def call() -> np.ndarray:
        X = data.X if dtype is None else data.X.astype(dtype)
        return kind(**options).fit(X, data.y).predict_proba(X)

    return call


def contenders(
    speedup: float, name: str, first: dict[str, Any], peers: dict[str, Callable[..., Call]]
) -> list[Contender]:
    """Each peer also runs in float32."""
    ours = partial(fit_and_predict, module="minrisk", name=name, **first)
    return [
        Contender("minrisk", ours, is_peer=False, target=Speedup(speedup)),
        *(Contender(label, prepare) for label, prepare in peers.items()),
        *(
            Contender(f"{label}-float32", partial(prepare, dtype=np.float32))
            for label, prepare in peers.items()
        ),
    ]


bayes = partial(fit_and_predict, module="sklearn.naive_bayes")
discriminant = partial(fit_and_predict, module="sklearn.discriminant_analysis")
# scikit-learn divides covariances by n, not by the degrees of freedom, which this allows for.
job = partial(Job, gap=worst_error, max_gap=1e-3)

JOBS = (
    job(
        "nb_sparse",
        "Bernoulli naive Bayes, 5e5 x 1e5, 5 classes; fit, then all probabilities",
        word_data,
        contenders(
            3,
            "NaiveBayes",
            {"likelihood": "bernoulli"},
            {"sklearn": partial(bayes, name="BernoulliNB", binarize=None)},
        ),
        reference=bernoulli_posterior,
    ),
    job(
        "nb_gauss",
        "Gaussian naive Bayes, 1e6 x 50, 5 classes; likewise",
        partial(normal_data, n_rows=1_000_000),
        contenders(20, "NaiveBayes", {}, {"sklearn": partial(bayes, name="GaussianNB")}),
        reference=partial(normal_posterior, covariance="diagonal"),
    ),
    job(
        "lda",
        "linear discriminant analysis, 5e5 x 50, 5 classes; likewise",
        partial(normal_data, n_rows=500_000),
        contenders(
            6,
            "DiscriminantAnalysis",
            {},
            {"sklearn-lsqr": partial(discriminant, name="LinearDiscriminantAnalysis", solver="lsqr")},
        ),
        reference=partial(normal_posterior, covariance="pooled"),
    ),
    job(
        "qda",
        "quadratic discriminant analysis, 5e5 x 50, 5 classes; likewise",
        partial(normal_data, n_rows=500_000),
        contenders(
            4,
            "DiscriminantAnalysis",
            {"boundary": "quadratic"},
            {"sklearn-eigen": partial(discriminant, name="QuadraticDiscriminantAnalysis", solver="eigen")},
        ),
        reference=partial(normal_posterior, covariance="own"),
    ),
)
