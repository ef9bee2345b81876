"""Every loss, penalty, constraint and solver: the optimum that CVXPY finds, or a refusal that helps."""

import re

import numpy as np
import pytest
import scipy.sparse
from convex import CONSTRAINTS, LOSSES, PENALTIES, Problem

import minrisk as mr

GAPS = dict.fromkeys(["auto", "newton", "quasi_newton", "gradient", "coordinate"], 1e-8)
GAPS |= {"stochastic": 1e-3, "subgradient": 1e-2, "dual": 1e-6}


def check_every_solver(problem, gaps, X=None):
    minimum, worked, offered = problem.minimum(), [], []
    for solver, gap in gaps.items():
        try:
            value = problem.fit(X, solver=solver)
        except mr.InputError as error:
            offered.append(re.findall(r"'(\w+)'", str(error).partition("These can:")[2]))
            continue
        assert value / minimum - 1 <= gap, solver
        assert problem.model.converged_
        assert min(problem.model.history_) == pytest.approx(value, rel=1e-5)
        worked.append(solver)
    assert "auto" in worked
    assert all(names == worked for names in offered)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_combination_reaches_the_optimum_or_names_the_solvers_that_do(loss, penalty, constraint):
    problem = Problem(loss, penalty, constraint)
    if loss == "multinomial" and constraint != "free":
        with pytest.raises(mr.InputError, match="no solver takes a constraint"):
            problem.fit()
    else:
        check_every_solver(problem, GAPS | ({"auto": 1e-6} if loss == "own_corner" else {}))


@pytest.mark.parametrize(
    ("loss", "penalty", "constraint"),
    [
        ("squared", "lasso", "bounds"),
        ("log_loss", None, "simplex"),
        ("multinomial", "lasso", "free"),
        ("quantile", "elastic_net", "diamond"),
        ("absolute", None, "bounds"),
        ("hinge", "ridge", "free"),
        ("huber", "ridge", "sphere"),
    ],
)
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_large_tables_do_too(go_large, store, loss, penalty, constraint):
    go_large()
    problem = Problem(loss, penalty, constraint, n_rows=2500 if loss != "multinomial" else 400, seed=1)
    check_every_solver(problem, GAPS, store(problem.X))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("loss", ["squared", "log_loss", "quantile", "huber", "hinge"])
def test_more_columns_than_rows(loss, penalty, constraint):
    problem = Problem(loss, penalty, constraint, n_rows=30, n_columns=120, seed=3)
    assert problem.fit() / problem.minimum() - 1 <= 1e-8


@pytest.mark.parametrize("constraint", ["bounds", "simplex", "diamond", "sphere"])
@pytest.mark.parametrize("kind", [mr.Gradient, mr.Stochastic, mr.Subgradient])
def test_shortened_steps_reach_the_optimum_too(kind, constraint):
    problem = Problem("log_loss", "lasso", constraint)
    assert problem.fit(solver=kind(strategy="shorten")) / problem.minimum() - 1 <= GAPS[kind.name]


@pytest.mark.parametrize(
    "solver",
    [
        mr.Gradient(step=0.3),
        mr.Gradient(step=lambda t: 0.3 + 1 / (t + 5)),
        mr.Gradient(step=1e4, halving=True),
        mr.Gradient(accelerate=True),
        mr.Gradient(step=0.2, accelerate=True),
        mr.Gradient(gradient_tol=1e-7),
        mr.QuasiNewton(memory=2),
        mr.Coordinate(sweeps=1, order="random"),
        mr.Stochastic(batch_size=1),
        mr.Stochastic(batch_size=16, step=0.1, decay=0.01),
        mr.Stochastic(batch_size=8, growth=1.5, average=False),
        mr.Subgradient(step=lambda t: 0.3 / np.sqrt(t + 1)),
    ],
    ids=lambda solver: solver.name,
)
@pytest.mark.parametrize("constraint", ["free", "bounds"])
def test_solvers_options(solver, constraint):
    problem = Problem("poisson", "ridge", constraint)
    assert problem.fit(solver=solver) / problem.minimum() - 1 <= GAPS[solver.name]
