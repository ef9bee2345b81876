import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.special import factorial

from minrisk.errors import InputError, MinriskWarning
from minrisk.objective.derivatives import check_derivative, gradient, hessian, jacobian
from minrisk.objective.taylor import taylor


class Counted:
    def __init__(self, f):
        self.f, self.calls = f, 0

    def __call__(self, x):
        self.calls += 1
        return self.f(x)


def exp_from_zero(x):
    return math.exp(x) + 0 * math.sqrt(x)


# The function, the point, and the first and second derivatives there.
AWKWARD = {
    "fast growth": (lambda x: math.exp(50 * x), 1, 50 * math.exp(50), 2500 * math.exp(50)),
    "far wave": (math.sin, 1e4, math.cos(1e4), -math.sin(1e4)),
    "farther wave": (math.sin, 1e8, math.cos(1e8), -math.sin(1e8)),
    "ripples": (lambda x: x * x + 10 * math.cos(2 * math.pi * x), 1e4 + 0.25, 2e4 + 0.5 - 20 * math.pi, 2),
    "log that raises": (math.log, 1e-6, 1e6, -1e12),
    "log that is NaN": (np.log, 1e-30, 1e30, -1e60),
    "far log": (math.log, 1e8, 1e-8, -1e-16),
    "root that turns complex": (lambda x: float(x) ** 0.5, 1e-8, 5e3, -2.5e11),
    "tiny quartic": (lambda x: x**4, 1e-8, 4e-24, 12e-16),
    "pole": (lambda x: 1 / x, 1e-8, -1e16, 2e24),
    "narrow bump": (lambda x: math.exp(-((1e8 * x) ** 2)), 1e-8, -2e8 / math.e, 2e16 / math.e),
    "tiny x in a wide bowl": (lambda x: (x - 1) ** 2, 1e-8, 2e-8 - 2, 2),
    "far minimum": (lambda x: (x - 1e8) ** 2, 0, -2e8, 2),
    "large constant": (lambda x: 1e12 + x * x, 1.3, 2.6, 2),
    "cancellation": (lambda x: math.exp(x) - 1 - x, 1e-17, 0, 1),
    "lower edge": (exp_from_zero, 0, 1, 1),
    "near an upper edge": (lambda x: exp_from_zero(-x), -1e-12, -1, 1),
    "beside a kink": (abs, 1e-9, 1, 0),
    "flat beside a kink": (lambda x: max(x, 0), -1e-5, 0, 0),
}


@pytest.mark.parametrize(("f", "x", "slope", "curvature"), AWKWARD.values(), ids=AWKWARD)
def test_derivatives_are_accurate_at_any_scale(f, x, slope, curvature):
    assert gradient(f, x) == pytest.approx(slope, rel=1e-8, abs=0 if slope else 1e-11)
    assert hessian(f, x) == pytest.approx(curvature, rel=1e-7, abs=0)
    check_derivative("grad", slope, f, x)
    with pytest.raises(InputError, match="grad disagrees"):
        check_derivative("grad", 1.1 * slope or 10, f, x)


def test_the_gradient_of_squared_cosines_takes_few_calls(rng):
    for x, y in rng.uniform(-3, 3, (20, 2)):
        f = Counted(lambda v: -((math.cos(v[0]) ** 2 + math.cos(v[1]) ** 2) ** 2))
        expected = 4 * np.sin([x, y]) * np.cos([x, y]) * (np.cos(x) ** 2 + np.cos(y) ** 2)
        assert_allclose(gradient(f, [x, y]), expected, atol=1e-10)
        assert f.calls < 50


@pytest.mark.parametrize("f", [lambda x: np.sin(np.float32(x)), lambda x: (1e9 + math.sin(x)) - 1e9])
def test_rounding_inside_a_function_is_not_mistaken_for_detail(f, rng):
    for x in rng.uniform(-3, 3, 30):
        assert gradient(f, x) == pytest.approx(math.cos(x), abs=1e-4)
        assert hessian(f, x) == pytest.approx(-math.sin(x), abs=2e-2)
        check_derivative("grad", math.cos(x), f, x)


@pytest.mark.parametrize("constant", [0, 1000])
@pytest.mark.parametrize("kink", [0, 1])
def test_at_a_kink_the_gradient_lies_between_the_slopes(constant, kink):
    def f(x):
        return constant + max(kink - x, 2 * (x - kink))

    for x in kink + np.append(0, np.geomspace(1e-17, 0.1, 40)):
        assert -1 <= gradient(f, x) <= 2.01
        check_derivative("grad", 2, f, x)
    check_derivative("grad", -1, f, kink)


@pytest.mark.parametrize("constant", [0, 1e6])
def test_the_hessian_of_a_quadratic_is_exact_and_cheap(rng, constant):
    root, x = rng.normal(size=(50, 50)), rng.normal(size=50)
    A = root @ root.T
    f = Counted(lambda v: v @ A @ v / 2 - x @ A @ v + x @ A @ x / 2 + constant)  # The terms cancel at x.
    found = hessian(f, x)
    assert_allclose(found, A, rtol=0, atol=1e-10 * A.max())
    assert_array_equal(found, found.T)
    assert f.calls < 12_000


def test_mixed_derivatives_survive_unequal_scales_straight_axes_and_corners():
    scales, x = np.array([1e-8, 1, 1e8]), np.array([-1.2, 1, 0.7])
    found = hessian(lambda v: rosen(v / scales), x * scales) * np.outer(scales, scales)
    assert_allclose(found, rosen_hess(x), atol=1e-6)
    found = hessian(lambda v: v[1] * math.sin(v[0]) + math.cos(v[1]), [1, 0])
    assert_allclose(found, [[0, math.cos(1)], [math.cos(1), -1]], atol=1e-8)
    found = hessian(lambda v: exp_from_zero(v[0]) * exp_from_zero(-v[1]), [0, 0])
    assert_allclose(found, [[1, -1], [-1, 1]], atol=1e-6)


def test_shapes_follow_x_and_f_may_write_to_its_argument():
    def cubes(v):
        v **= 3
        return v

    x = np.asfortranarray(np.arange(6).reshape(2, 3))
    assert_allclose(gradient(lambda v: cubes(v).sum(), x), 3 * x**2, atol=1e-9)
    assert_allclose(jacobian(cubes, x), np.diag(3.0 * x.ravel() ** 2).reshape(2, 3, 2, 3), atol=1e-9)
    assert_allclose(hessian(lambda v: cubes(v).sum(), x), jacobian(lambda v: 3 * v**2, x), atol=1e-8)
    assert_array_equal(x.ravel(), range(6))
    assert isinstance(gradient(math.sin, 1), float)


def test_each_output_of_a_jacobian_gets_its_own_step():
    found = jacobian(lambda x: [1e12 + x, math.sin(1e6 * x), 7], 0)
    assert_allclose(found, [1, 1e6, 0], rtol=1e-8)


@pytest.mark.parametrize(
    ("f", "x", "cause"),
    [
        (3, 1, "must be a function"),
        (np.sum, [], "finite numbers"),
        (np.sum, [1, np.nan], "finite numbers"),
        (np.sum, "one", "real number"),
        (np.sin, [1, 2], "one number"),
        (lambda x: None, 1, "real number"),
        (np.log, 0, "not finite at"),
        (math.log, -1, "fails at"),
        (lambda v: math.sqrt(-(v[1] ** 2)), [1, 0], r"either side of x\[1\]"),
    ],
)
def test_bad_input_is_named(f, x, cause):
    with pytest.raises(InputError, match=cause):
        gradient(f, x)


@pytest.mark.parametrize("n", [4, 300])
def test_a_check_names_the_wrong_entry(rng, n):
    x = rng.normal(size=n)
    slopes, curvatures = rosen_der(x), rosen_hess(x)
    check_derivative("grad", slopes, f := Counted(rosen), x)
    check_derivative("hess", curvatures, rosen_der, x)
    assert f.calls < 150
    slopes[2], curvatures[1, 3] = slopes[2] + 50, 50
    with pytest.raises(InputError, match=rf"grad\(x\)\[2\] is {slopes[2]:.6g}.* {slopes[2] - 50:.6g}"):
        check_derivative("grad", slopes, rosen, x)
    with pytest.raises(InputError, match=r"hess\(x\)\[1, 3\] is 50"):
        check_derivative("hess", curvatures, rosen_der, x)
    with pytest.raises(InputError, match=rf"hess must return an array of shape \({n}, {n}\)"):
        check_derivative("hess", slopes, rosen_der, x)
    with pytest.raises(InputError, match="is nan"):
        check_derivative("grad", np.append(np.nan, rosen_der(x)[1:]), rosen, x)


@pytest.mark.parametrize("n", [3, 100])
def test_a_check_raises_no_false_alarm(n):
    zeros, ones = np.zeros(n), np.ones(n)
    check_derivative("grad", zeros + 1e-13, rosen, ones)
    check_derivative("grad", np.resize([-1, 0, 1], n), lambda v: np.abs(v).sum(), zeros)
    check_derivative("grad", np.eye(n)[0], np.max, ones)
    check_derivative("grad", zeros, np.linalg.norm, zeros)
    check_derivative("grad", ones * np.inf, lambda v: np.sqrt(v).sum(), zeros)
    check_derivative("hess", np.zeros((n, n)), np.sign, zeros)
    for far in np.arange(20, 50):
        check_derivative(
            "grad", -ones / (1 + np.exp(far)), lambda v: np.log(1 + np.exp(-v)).sum(), far * ones
        )


DEGREES = np.arange(14)
SINE = np.resize([0, 1, 0, -1], 14) / factorial(DEGREES)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.sin, 0, SINE),
        (math.sin, 0, SINE),
        (math.sin, 1, np.sin(1 + DEGREES * np.pi / 2) / factorial(DEGREES)),
        (np.sin, 1e4, np.sin(1e4 + DEGREES * np.pi / 2) / factorial(DEGREES)),
        (lambda x: np.sin(1e8 * x), 0, SINE * 1e8**DEGREES),
        (lambda x: np.sin(1e-8 * x), 0, SINE * 1e-8**DEGREES),
        (np.log, 0.01, np.append(np.log(0.01), -((-100.0) ** DEGREES[1:]) / DEGREES[1:])),
        (lambda x: 1 / (1 - x), 0.99, 100.0 ** (DEGREES + 1)),
        (abs, -1, [1, -1, 0, 0]),
        (lambda x: abs(x) ** 2, 1, [1, 2, 1, 0]),
        (lambda x: np.maximum(x, 0), 0.3, [0.3, 1, 0]),
        (lambda x: 2, 0, [2, 0, 0]),
        (abs, 0, [0]),
    ],
)
def test_taylor_coefficients_match_known_series(f, x, expected):
    assert_allclose(taylor(f, x, len(expected) - 1).coef, expected, rtol=1e-10)


def test_taylor_says_when_digits_cannot_be_had():
    with pytest.warns(MinriskWarning, match="uncertain"):
        taylor(math.log, 0.01, 13)
    with pytest.warns(MinriskWarning, match="from degree 1 on"):
        taylor(lambda x: 1 + abs(x), 0, 2)
    for f in (abs, np.sqrt):
        with pytest.raises(InputError, match="no Taylor series"):
            taylor(f, 0, 2)


def test_a_taylor_polynomial_evaluates_about_its_centre_and_acts_as_an_array():
    polynomial, points = taylor(np.exp, 2, 15), np.linspace(1, 3, 5)
    assert_allclose(polynomial(points), np.exp(points), rtol=1e-11)
    assert_array_equal(np.asarray(polynomial), polynomial.coef)
    assert (len(polynomial), polynomial[0]) == (16, np.exp(2))


def test_about_an_array_taylor_gives_newtons_bowl(rng):
    def f(v):
        return 1 + v[0] + v[0] * v[1] + 3 * v[1] ** 2

    bowl, points = taylor(f, [1, 2], 2), rng.normal(size=(5, 2))
    assert_allclose(bowl(points), f(points.T), rtol=1e-9)
    assert_allclose(bowl.coef[2], [[0, 1], [1, 6]], atol=1e-10)
    assert taylor(f, [1, 2], 1)([2, 3]) == pytest.approx(16 + 3 + 13)
    for order, cause in [(3, "0, 1 or 2"), (-1, "whole number"), (1.5, "whole number")]:
        with pytest.raises(InputError, match=cause):
            taylor(f, [1, 2], order)
