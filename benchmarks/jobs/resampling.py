"""Bagging, and bias and variance by the bootstrap, over minrisk's ridge and over scikit-learn's tree.

Every library draws its own resamples, so answers can agree only as far as two bootstraps do. A bag is judged
by its squared error on fresh rows, and a decomposition by its terms.
"""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import BaggingRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.synthetic import correlated_columns, planted_scores, scaled_rows

TEST_ROWS = 5000


@dataclass(frozen=True)
class Problem:
    """`values` are ridge penalties on the mean loss or, where `knob` is "max_depth", a tree's depths."""

    X: np.ndarray
    y: np.ndarray
    test: tuple[np.ndarray, np.ndarray]
    rounds: int
    knob: str
    values: list[Any]

    def model(self, library: str, value: Any) -> Any:
        if self.knob == "max_depth":
            return DecisionTreeRegressor(max_depth=value)
        if library == "minrisk":
            return import_module("minrisk").LinearRegressor(alpha=value, standardize=False)
        return import_module(f"{library}.linear_model").Ridge(alpha=value * len(self.y))


def make_problem(shape: tuple[int, int], options: tuple, rng: np.random.Generator, scale: float) -> Problem:
    n_rows = scaled_rows(shape[0], scale)
    X = correlated_columns(rng, n_rows + TEST_ROWS, shape[1])
    y = planted_scores(rng, X, sd=1.0) + rng.standard_normal(len(X))
    return Problem(X[:n_rows], y[:n_rows], (X[n_rows:], y[n_rows:]), *options)


def our_bag(problem: Problem, tol: None) -> Call:
    import minrisk as mr

    bag = mr.BaggedRegressor(problem.model("minrisk", problem.values[0]), rounds=problem.rounds)
    return partial(bag.fit, problem.X, problem.y)


def peer_bag(library: str, n_jobs: int, problem: Problem, tol: None) -> Call:
    model = problem.model(library, problem.values[0])
    return partial(
        BaggingRegressor(model, problem.rounds, n_jobs=n_jobs, random_state=0).fit, problem.X, problem.y
    )


def bag_error(problem: Problem, bag: Any) -> float:
    return float(np.mean((bag.predict(problem.test[0]) - problem.test[1]) ** 2))


def our_terms(has_test: bool, problem: Problem, tol: None) -> Call:
    import minrisk as mr

    model, over = problem.model("minrisk", problem.values[0]), {problem.knob: problem.values}
    test = problem.test if has_test else None
    return partial(mr.bias_variance, model, problem.X, problem.y, over, test, problem.rounds)


def mlxtend_terms(problem: Problem, tol: None) -> Call:
    from mlxtend.evaluate import bias_variance_decomp

    one = partial(delayed(bias_variance_decomp), loss="mse", num_rounds=problem.rounds, random_seed=0)
    models = [problem.model("sklearn", value) for value in problem.values]
    return lambda: np.transpose(
        Parallel(-1)(one(model, problem.X, problem.y, *problem.test) for model in models)
    )


def plain_terms(problem: Problem) -> np.ndarray:
    """The loss, bias and variance by values, from fits with the resamples as weights."""
    rng, (X_test, y_test), n_rows, terms = np.random.default_rng(1), problem.test, len(problem.y), []
    counts = rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), problem.rounds)
    for value in problem.values:
        model = problem.model("sklearn", value)
        errors = np.array([model.fit(problem.X, problem.y, own).predict(X_test) - y_test for own in counts])
        terms.append([np.mean(errors**2), np.mean(errors.mean(axis=0) ** 2), errors.var(axis=0).mean()])
    return np.transpose(terms)


def worst_gap(problem: Problem, expected: np.ndarray, terms: np.ndarray) -> float:
    return float(np.abs(terms / expected - 1).max())


def _bagging(name: str, description: str, make_data: Any, libraries: dict[str, str], target: float) -> Job:
    peers = [
        Contender(f"{label}{suffix}", partial(peer_bag, library, n_jobs))
        for label, library in libraries.items()
        for suffix, n_jobs in (("-serial", 1), ("", -1))[label == "tree" :]
    ]
    return Job(
        name,
        description,
        make_data,
        [Contender("minrisk", our_bag, is_peer=False, target=Speedup(target)), *peers],
        reference=lambda problem: bag_error(problem, peer_bag("sklearn", 1, problem, None)()),
        gap=lambda problem, expected, bag: bag_error(problem, bag) / expected - 1,
        max_gap=0.03,
    )


def _read_terms(result: Any) -> np.ndarray:
    return np.array([result.loss, result.bias2_plus_noise, result.variance])


def _decomposing(name: str, description: str, make_data: Any, target: float) -> Job:
    ours = Contender("minrisk", partial(our_terms, True), _read_terms, is_peer=False, target=Speedup(target))
    out_of_bag = replace(ours, name="minrisk-out-of-bag", prepare=partial(our_terms, False), target=None)
    peer = Contender("mlxtend", mlxtend_terms)
    return Job(name, description, make_data, [ours, out_of_bag, peer], plain_terms, worst_gap, max_gap=0.3)


JOBS = (
    _bagging(
        "bagging",
        "100 ridge fits, 1e5 x 50",
        partial(make_problem, (100_000, 50), (100, "alpha", [1e-3])),
        {"intel": "sklearnex", "sklearn": "sklearn"},
        8,
    ),
    _bagging(
        "bagging_tree",
        "50 of scikit-learn's trees, 1e4 x 20",
        partial(make_problem, (10_000, 20), (50, "max_depth", [None])),
        {"tree": "sklearn"},
        1,
    ),
    _decomposing(
        "bias_variance",
        "ridge, 2e4 x 30, 200 rounds, 10 alphas",
        partial(make_problem, (20_000, 30), (200, "alpha", np.geomspace(1e-4, 1, 10).tolist())),
        30,
    ),
    _decomposing(
        "bias_variance_tree",
        "scikit-learn's tree, 5,000 x 10, 50 rounds, 4 depths",
        partial(make_problem, (5000, 10), (50, "max_depth", [10, 8, 6, 4])),
        1,
    ),
)
