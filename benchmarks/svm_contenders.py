"""How each library fits an `SVMProblem`. Each is imported only in its own process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count

from benchmarks.glm_problem import Solution
from benchmarks.job import Call, Contender, Speedup, ladder
from benchmarks.svm_problem import CACHE_MB, Expansion, SVMProblem, searched_curve

MAX_PASSES = 100_000
MINRISK_TOLERANCES = ladder(-1, -8)


def minrisk_fit(problem: SVMProblem, tol: float | None, **options: Any) -> Call:
    import minrisk as mr

    if problem.gamma:
        options |= {"kernel": "rbf", "gamma": problem.gamma}
    if problem.folds:
        options |= {"cv": problem.folds}
    return partial(
        mr.SVMClassifier(C=problem.C, standardize=False, tol=tol, **options).fit, problem.X, problem.y
    )


def minrisk_predict(problem: SVMProblem, tol: float | None) -> Call:
    return partial(minrisk_fit(problem, tol)().decision_function, problem.new_rows)


def minrisk(speedup: float, prepare: Callable[..., Call], read: Callable[[Any], Any]) -> list[Contender]:
    """At the loosest tolerance that is accurate, and at the default one."""
    return [
        Contender("minrisk", prepare, read, MINRISK_TOLERANCES, is_peer=False, target=Speedup(speedup)),
        Contender("minrisk-default", prepare, read, is_peer=False),
    ]


def minrisk_linear(speedup: float) -> list[Contender]:
    return [
        *minrisk(speedup, partial(minrisk_fit, fit_intercept=False), Solution.of),
        Contender("minrisk-intercept", minrisk_fit, Solution.of, MINRISK_TOLERANCES, is_peer=False),
    ]


def sklearn_averaged_epoch(problem: SVMProblem, step: float) -> Solution:
    from sklearn.linear_model import SGDClassifier

    # The rows are in random order already.
    options = {"learning_rate": "constant", "average": True, "max_iter": 1, "tol": None, "shuffle": False}
    model = SGDClassifier(alpha=1 / (problem.C * len(problem.y)), eta0=step, fit_intercept=False, **options)
    return Solution.of(model.fit(problem.X, problem.y))


def snapml(problem: SVMProblem, tol: float) -> Solution:
    from snapml import SupportVectorMachine

    options = {
        "tol": tol,
        "max_iter": MAX_PASSES,
        "n_jobs": cpu_count(),
        "random_state": 0,
    }
    model = SupportVectorMachine(regularizer=1 / problem.C, **options)
    return Solution.of(model.fit(problem.X, problem.y))


def rehline(problem: SVMProblem, tol: float) -> Solution:
    from rehline import ReHLine_solver

    # It minimises |w|^2 / 2 + sum(max(U * Xw + V, 0)).
    U, V = -problem.C * problem.y[None], np.full((1, len(problem.y)), problem.C)
    return Solution(ReHLine_solver(problem.X, U, V, tol=tol, max_iter=MAX_PASSES, verbose=0).beta.copy(), 0.0)


def liblinear(problem: SVMProblem, tol: float) -> Solution:
    from liblinear import liblinearutil

    rows = liblinearutil.problem(problem.y, problem.X)
    model = liblinearutil.train(rows, f"-s 3 -c {problem.C} -e {tol} -q")
    # Its own `get_decfun` makes a call for each column. The weights favour its first label.
    return Solution(model.label[0] * np.ctypeslib.as_array(model.w, (model.nr_feature,)), 0.0)


def _intel_model(problem: SVMProblem, tol: float) -> Any:
    from sklearnex.svm import SVC

    return SVC(gamma=problem.gamma, tol=tol, cache_size=CACHE_MB)


def _intel_fitted(problem: SVMProblem, tol: float) -> Any:
    return _intel_model(problem, tol).set_params(C=problem.C).fit(problem.X.astype(np.float32), problem.y)


def intel_fit(problem: SVMProblem, tol: float) -> Expansion:
    return Expansion.of(_intel_fitted(problem, tol))


def intel_predict(problem: SVMProblem, tol: float) -> Call:
    model = _intel_fitted(problem, tol)
    return lambda: model.decision_function(problem.new_rows.astype(np.float32))


def intel_curve(problem: SVMProblem, tol: float) -> np.ndarray:
    return searched_curve(problem, _intel_model(problem, tol), problem.X.astype(np.float32))
