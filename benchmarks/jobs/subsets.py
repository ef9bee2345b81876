"""Choosing columns: exact and forward searches beside R's leaps, and exact logistic search."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.r_process import RProcess, r_peer
from benchmarks.synthetic import correlated_columns, planted_scores, scaled_rows

LEAPS_COLUMNS, SINGLE_FITS = 40, 2000


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    search: str
    max_size: int


def regression_data(
    n_rows: int,
    n_columns: int,
    r_squared: float,
    search: str,
    max_size: int,
    rng: np.random.Generator,
    scale: float,
) -> Problem:
    """Every column has an effect, and a weak one, which is the hard case for an exact search."""
    n_columns = max(round(n_columns * min(scale, 1) ** 0.25), 4)
    X = correlated_columns(rng, max(scaled_rows(n_rows, scale), 2 * n_columns), n_columns)
    y = planted_scores(rng, X, np.sqrt(r_squared)) + rng.normal(0, np.sqrt(1 - r_squared), len(X))
    return Problem(X, y, search, min(max_size, n_columns))


def logistic_data(rng: np.random.Generator, scale: float) -> Problem:
    X = regression_data(2000, 20, 0.0, "best", 20, rng, scale).X
    return Problem(X, rng.binomial(1, expit(planted_scores(rng, X, sd=1.0))), "best", X.shape[1])


def minrisk(kind: str, validates: bool, problem: Problem, tol: None) -> Call:
    import minrisk as mr

    options = {"max_size": problem.max_size, "size": "cv" if validates else problem.max_size}
    model = getattr(mr, kind)(search=problem.search, time_limit=None, progress=False, **options)
    return partial(model.fit, problem.X, problem.y)


def subsets_of(model: Any) -> list[list[int]]:
    return model.path_.subsets[1:]


def ours(target: Speedup, kind: str = "SubsetRegressor") -> list[Contender]:
    return [
        Contender("minrisk", partial(minrisk, kind, False), subsets_of, is_peer=False, target=target),
        Contender("minrisk-cv", partial(minrisk, kind, True), subsets_of, is_peer=False),
    ]


def leaps_subsets(r: RProcess) -> list[list[int]]:
    which = r.get("t(summary(found)$which[, -1])").reshape(-1, int(r.get("ncol(X)")[0]))
    return [np.flatnonzero(row).tolist() for row in which]


def leaps(name: str, method: str, most_columns: int | None = None) -> Contender:
    def variables(problem: Problem) -> dict[str, Any]:
        X = problem.X[:, :most_columns]
        return {"X": X, "y": problem.y, "most": min(problem.max_size, X.shape[1])}

    code = f'found <- regsubsets(X, y, nvmax = most, method = "{method}", really.big = TRUE)'
    return r_peer(name, "leaps", variables, code, leaps_subsets)


def single_fits(problem: Problem, tol: None) -> Call:
    import minrisk as mr

    model = mr.LinearClassifier(standard_errors=None)
    return lambda: [model.fit(problem.X, problem.y) for _ in range(SINGLE_FITS)]


def squared_errors(problem: Problem, subsets: list[list[int]]) -> np.ndarray:
    products = np.cov(problem.X, problem.y, rowvar=False)
    explained = [products[-1, s] @ np.linalg.solve(products[np.ix_(s, s)], products[s, -1]) for s in subsets]
    return products[-1, -1] - np.array(explained)


def forward_errors(problem: Problem) -> np.ndarray:
    """The errors of forward search, by sweeping the whole covariance matrix."""
    products, errors = np.cov(problem.X, problem.y, rowvar=False), []
    for _ in range(problem.max_size):
        spreads = products.diagonal()[:-1]
        j = np.argmax(products[-1, :-1] ** 2 / np.where(spreads > 1e-9, spreads, np.inf))
        products = products - np.outer(products[j], products[j]) / products[j, j]
        errors.append(products[-1, -1])
    return np.array(errors)


def worst_gap(problem: Problem, reference: np.ndarray | None, subsets: list[list[int]]) -> float | None:
    return (
        None if reference is None else float(np.abs(squared_errors(problem, subsets) / reference - 1).max())
    )


def leaps_errors(problem: Problem) -> np.ndarray | None:
    """None without R. Only leaps can check an exact answer of this size."""
    peer = leaps("leaps", "exhaustive")
    try:
        r = peer.prepare(problem, None)()
    except ModuleNotFoundError:
        return None
    errors = squared_errors(problem, peer.read(r))
    r.close()
    return errors


JOBS = (
    Job(
        "best_subset",
        "the best subset of every size, 1,000 x 36, R-squared 0.1",
        partial(regression_data, 1000, 36, 0.1, "best", 36),
        [*ours(Speedup(30)), leaps("leaps", "exhaustive")],
        reference=leaps_errors,
        gap=worst_gap,
        max_gap=1e-9,
    ),
    Job(
        "best_subset_50",
        f"the same for 50 columns, against leaps on the first {LEAPS_COLUMNS}; answers are not checked",
        partial(regression_data, 1000, 50, 0.1, "best", 50),
        [*ours(Speedup(1)), leaps(f"leaps-{LEAPS_COLUMNS}", "exhaustive", LEAPS_COLUMNS)],
        measures_memory=False,
    ),
    Job(
        "best_subset_logistic",
        f"exact logistic search, 2,000 x 20, against {SINGLE_FITS:,} single fits; answers are not checked",
        logistic_data,
        [*ours(Speedup(1), "SubsetClassifier"), Contender("single-fits", single_fits)],
        measures_memory=False,
    ),
    Job(
        "forward",
        "50 forward steps, 1e4 x 500",
        partial(regression_data, 10_000, 500, 0.5, "forward", 50),
        [*ours(Speedup(20)), leaps("leaps", "forward")],
        reference=forward_errors,
        gap=worst_gap,
        max_gap=1e-9,
    ),
)
