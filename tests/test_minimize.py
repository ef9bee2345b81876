"""The solvers on a user's own function."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess
from synthetic import correlated, target

import minrisk as mr

SMOOTH = ["newton", "quasi_newton", "gradient", mr.Gradient(accelerate=True), "coordinate"]
A, B = np.array([[3.0, 1.0], [1.0, 2.0]]), np.array([1.0, -2.0])


def bowl(x):
    return x @ A @ x / 2 - B @ x


def bowl_slope(x):
    return A @ x - B


def two_wells(x):
    return (x * x - 1) ** 2 + 0.3 * x


@pytest.mark.parametrize("given", [{}, {"grad": bowl_slope}, {"grad": bowl_slope, "hess": lambda x: A}])
def test_newton_solves_a_quadratic_in_one_step(given):
    found = mr.minimize(bowl, [50, -3], **given)
    assert (found.nit, found.success, found.kind) == (1, True, "minimum")
    assert_allclose(found.x, np.linalg.solve(A, B), rtol=1e-11)


def test_a_fixed_step_gives_the_textbooks_iterates():
    found = mr.minimize(bowl, [5, 5], mr.Gradient(step=0.1, gradient_tol=1e-3), bowl_slope)
    x, points = np.array([5.0, 5.0]), []
    while not points or np.linalg.norm(bowl_slope(points[-1])) > 1e-3:
        points.append(x)
        x = x - 0.1 * bowl_slope(x)
    assert_allclose(found.history.points, points, rtol=1e-14)
    assert_allclose(found.history, list(map(bowl, points)))
    assert np.all(np.diff(found.history.seconds) >= 0)


def test_acceleration_needs_fewer_steps():
    scales = np.geomspace(1e-3, 1, 8)
    steps = [
        mr.minimize(
            lambda x: scales @ x**2 / 2 + 1,
            np.ones(8),
            mr.Gradient(step=1, accelerate=a),
            lambda x: scales * x,
        ).nit
        for a in (False, True)
    ]
    assert steps[1] < steps[0] / 10


@pytest.mark.parametrize("solver", SMOOTH)
@pytest.mark.parametrize(
    ("f", "x0", "best"),
    [
        (lambda x: -((np.cos(x) ** 2).sum() ** 2), [0.8, -0.5], [0, 0]),
        (lambda x: x - math.log(x), 30, 1),
        (lambda x: np.sqrt(1 + x * x), 20, 0),
        (lambda x: np.cosh(x - 1), 100, 1),
        (lambda x: -np.exp(-x @ x), [3, 3], [0, 0]),
        (lambda x: 1e-12 * ((x - np.eye(2)) ** 2).sum(), np.ones((2, 2)), np.eye(2)),
    ],
)
def test_smooth_solvers_find_the_minimum(solver, f, x0, best):
    found = mr.minimize(f, x0, solver)
    assert np.shape(found.x) == np.shape(best)
    assert_allclose(found.x, best, atol=2e-5)
    assert np.all(np.diff(found.history) <= 1e-12)


@pytest.mark.parametrize("solver", ["newton", "quasi_newton", "gradient"])
@pytest.mark.parametrize("size", [2, 600])
def test_rosenbrock(solver, size):
    assert_allclose(mr.minimize(rosen, np.resize([0.5, 1.3], size), solver, rosen_der).x, 1, atol=1e-7)


@pytest.mark.parametrize("solver", [*SMOOTH, "subgradient", mr.Gradient(strategy="shorten")])
def test_bounds(solver):
    found = mr.minimize(rosen, [0, 0], solver, rosen_der, rosen_hess, mr.Bounds(-2, [0.5, None]))
    assert found.fun == pytest.approx(0.25, rel=1e-2 if solver == "subgradient" else 1e-9)
    assert found.history.points[:, 0].max() <= 0.5


@pytest.mark.parametrize("solver", ["newton", "gradient", mr.Gradient(strategy="shorten")])
@pytest.mark.parametrize(
    ("f", "constraint", "best"),
    [
        (lambda x: x @ [3, 4, 0], mr.Ball(1), [-0.6, -0.8, 0]),
        (lambda x: x @ [3, -4, 0], mr.Ball(2, norm=1), [0, 2, 0]),
        (lambda x: x @ np.log(x) + x[0] * np.log(2), mr.Simplex(), [0.2, 0.4, 0.4]),
    ],
)
def test_constraints_with_known_minima(solver, f, constraint, best):
    found = mr.minimize(f, [0.2, 0.3, 0.5], solver, constraint=constraint)
    assert_allclose(found.x, best, atol=1e-5)
    assert all(map(constraint.contains, found.history.points))


def test_a_shortened_step_keeps_its_direction_and_a_projected_one_does_not():
    def first_step(strategy):
        solver = mr.Gradient(step=1, strategy=strategy)
        return mr.minimize(lambda x: -x @ [2, 1], [0, 0], solver, constraint=mr.Bounds(0, 1)).history.points[
            1
        ]

    assert_allclose([first_step("shorten"), first_step("project")], [[1, 0.5], [1, 1]])


def test_coordinate_descent_moves_along_one_axis_at_a_time():
    moves = np.diff(mr.minimize(bowl, [5, 5], "coordinate").history.points, axis=0)
    assert np.count_nonzero(moves, axis=1).max() == 1


def test_subgradients_pass_a_corner_where_gradients_stick():
    def f(x):
        return abs(x[0] - 1) + 2 * abs(x[0] + x[1]) + 1

    assert mr.minimize(f, [3, 3], "subgradient").fun <= 1.01
    with pytest.warns(mr.ConvergenceWarning, match="subgradient"):
        assert not mr.minimize(f, [3, 3], "gradient").success


@pytest.mark.parametrize(
    ("f", "x0", "kind"),
    [
        (lambda x: x[0] ** 2 - x[1] ** 2 + x[1] ** 4, [1, 0], "saddle"),
        (lambda x: x**3 + x**4, 0, "saddle"),
        (lambda x: (np.prod(x) - 1) ** 2, [0, 0, 0], "saddle"),
        (np.cos, 0, "maximum"),
    ],
)
def test_a_saddle_is_no_minimum_and_newton_leaves_it(f, x0, kind):
    with pytest.warns(mr.ConvergenceWarning, match=kind):
        stuck = mr.minimize(f, x0, "gradient")
    found = mr.minimize(f, x0)
    assert (stuck.kind, stuck.success, found.kind, found.success) == (kind, False, "minimum", True)
    assert found.fun < stuck.fun - 0.1


def test_flat_minima_are_minima():
    assert mr.minimize(lambda x: x**4, 1).success
    assert mr.minimize(lambda x: (x[0] + x[1]) ** 2, [1, 2]).success


@pytest.mark.parametrize("solver", [*SMOOTH, "subgradient"])
@pytest.mark.parametrize(("f", "slope"), [(lambda x: -x * x, lambda x: -2 * x), (np.exp, np.exp)])
def test_a_function_without_a_minimum_is_named(solver, f, slope):
    with pytest.warns(mr.ConvergenceWarning, match="no minimum"):
        assert not mr.minimize(f, 1, solver, slope).success


@pytest.mark.parametrize("starts", [6, [-0.5, 3]])
def test_several_starts_find_the_deeper_well(starts):
    assert mr.minimize(two_wells, 1).x > 0
    found = mr.minimize(two_wells, 1, starts=starts)
    assert found.x < 0
    assert found.runs[0].x > 0


@pytest.mark.parametrize(
    "solver", ["newton", "stochastic", mr.Stochastic(batch_size=50, step=0.1, decay=0.01)]
)
def test_a_mean_over_rows(rng, solver):
    X, sizes = correlated(rng, 1000, 3), set()
    y = target(rng, "squared", X)

    def slope(w, rows):
        sizes.add(len(rows[1]))
        return 2 * (rows[0] @ w - rows[1]) @ rows[0] / len(rows[1])

    found = mr.minimize(
        lambda w, rows: np.mean((rows[0] @ w - rows[1]) ** 2), np.zeros(3), solver, slope, data=(X, y)
    )
    assert found.fun == pytest.approx(np.linalg.lstsq(X, y)[1][0] / 1000, rel=1e-3)
    assert (min(sizes) < 100) == (solver != "newton")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grad": lambda x: -bowl_slope(x)}, "grad disagrees"),
        ({"hess": lambda x: 2 * A}, "hess disagrees"),
        ({"grad": 3}, "grad must be a function"),
        ({"solver": "bfgs"}, "'quasi_newton'"),
        ({"solver": "stochastic"}, "data="),
        ({"solver": "coordinate", "constraint": mr.Simplex()}, "These can: 'auto', 'newton', 'gradient'"),
        ({"constraint": mr.Bounds([0, 0, 0])}, "shape"),
        ({"x0": [np.nan, 1]}, "x0"),
        ({"f": lambda x: x}, "one number"),
        ({"starts": [1, 2]}, "starts"),
        ({"data": (np.ones(2), np.ones(3))}, "same number of rows"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.minimize(**{"f": bowl, "x0": [1, 1], **options})


def test_models_and_results_plot_together(rng):
    X = correlated(rng, 100, 1)
    y = target(rng, "logistic", X)
    runs = {
        solver: mr.LinearClassifier(solver=solver).fit(X, y)
        for solver in ("newton", "gradient", "stochastic")
    }
    assert_allclose(runs["gradient"].history_.points[-1], runs["gradient"].summary().coef)
    runs["own"] = mr.minimize(bowl, [1, 1])
    assert len(mr.plot_histories(runs).axes) == 2
    assert mr.plot_tracks(bowl, runs, mr.Ball(1)).axes[0].lines
