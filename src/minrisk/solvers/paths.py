"""Fitting a sequence of penalties, by the method that suits the loss, the penalty and the table's shape."""

from contextlib import suppress

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products, rough_cross_products
from minrisk.data.design import Design
from minrisk.data.lazy import MOST_AT_ONCE, together
from minrisk.data.single_precision import in_single_precision
from minrisk.errors import InputError
from minrisk.objective.corners import may_be_sharp
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import against_first_class, over_all_classes
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import MOST_MODEL_TERMS, AllClassesRisk, Risk, make_risk
from minrisk.solvers import row_space
from minrisk.solvers.boundary import has_boundary, pulled_inside
from minrisk.solvers.dispatch import HUBER_STEPS, minimise_risk
from minrisk.solvers.gram_paths import gram_path
from minrisk.solvers.history import History
from minrisk.solvers.narrowing import minimise_cornered
from minrisk.solvers.settings import MOST_GRAM_TERMS, Auto, Coordinate, Dual, Newton, Settings
from minrisk.solvers.solution import PathPoint, Solution

Array = np.ndarray
_LONG_PATH = 10
_MOST_SHARED_ENTRIES = 2**22  # Of the Hessians that one path may ask for in a pass.
_LONGEST_STRIDE = 0.6  # The least ratio between one lasso penalty and the one before.


def suits_cross_products(design: Design, loss: Loss) -> bool:
    is_tall = design.n_terms <= min(max(1.1 * design.n_rows, 100), MOST_GRAM_TERMS)
    return loss.is_quadratic and is_tall and design.costs.gram <= 300 * design.costs.sweep


def has_own_path(loss: Loss, penalty: Penalty, settings: Settings) -> bool:
    """Whether a method for whole paths applies. Otherwise each penalty is a fit of its own."""
    constraint, solver = penalty.constraint, settings.solver
    if constraint is not None and (constraint.shape is not None or isinstance(solver, Newton)):
        return False
    return (
        loss.is_smooth
        and not isinstance(solver, Dual)
        and not settings.is_first_order
        and (settings.watch is None or isinstance(solver, Coordinate))
    )


def target_shift(design: Design, penalty: Penalty) -> float:
    """Taken off the target before it is squared, to keep its digits."""
    if penalty.held[0]:
        return 0.0
    return design.mean_of(design.y) - (0.0 if design.offset is None else design.mean_of(design.offset))


def plain_risk(design: Design, loss: Loss) -> Risk:
    """Without a penalty, and with coefficients for every class."""
    return make_risk(design, loss) if loss.n_outputs == 1 else AllClassesRisk(design, loss, None, None)


def largest_useful_alpha(gradient: Array, penalty: Penalty) -> float:
    """The least lasso penalty that keeps every term at zero, from the gradient where they all are."""
    entering = (penalty.lasso > 0) & ~penalty.held
    pulls = penalty.pulls(gradient, 0.0).reshape(-1, len(entering))
    return float((pulls[:, entering] / penalty.lasso[entering]).max(initial=0))


def solve_path(
    design: Design,
    loss: Loss,
    penalty: Penalty,
    alphas: Array,
    start: Array,
    settings: Settings,
    sums: CrossProducts | None = None,
) -> list[PathPoint]:
    """For distinct, falling, positive `alphas`. `start` is flat, with coefficients for every class."""
    if penalty.constraint is not None:
        start = penalty.constraint.project(start)
    if has_boundary(design, loss) and not (settings.is_first_order or settings.watch):
        (widest, inside), *narrower = pulled_inside(design, loss, [1e-2, 1e-4, 1e-6, 1e-8])
        if penalty.lasso.any() and penalty.constraint is None:
            # A lasso's path comes to the edge gently. A loose tolerance would take the edge for a minimum.
            tight = settings._replace(tol=min(settings.path_tol(design.n_rows * design.n_terms), 1e-14))
            points = solve_path(narrower[-1][0], inside, penalty, alphas, start, tight)
            if all(point.converged for point in points):
                return points
        points = solve_path(widest, inside, penalty, alphas, start, settings)
        for pulled, _ in narrower:
            for k, point in enumerate(points):
                (points[k],) = solve_path(
                    pulled, inside, penalty, alphas[[k]], point.dense(len(start)), settings
                )
        return points
    is_own = has_own_path(loss, penalty, settings)
    if design.is_partitioned and not (is_own and suits_cross_products(design, loss)):
        return _side_by_side(design, loss, penalty, alphas, start, settings)
    shows_steps = settings.coordinate is not None and len(alphas) == 1
    # One ridge on many terms needs one Cholesky factor, which is far cheaper than what serves a path.
    is_one_ridge = len(alphas) == 1 and design.n_terms > 100 and sums is None and not penalty.lasso.any()
    is_one_ridge &= penalty.constraint is None and settings.coordinate is None and not design.is_partitioned
    suits_sums = is_own and not (shows_steps or is_one_ridge) and suits_cross_products(design, loss)
    if suits_sums and not (sums is None and _keeps_few_terms(design, loss, penalty, alphas[-1], start)):
        shift = target_shift(design, penalty)
        sums = sums or rough_cross_products(design, shift, settings.tol) or cross_products(design, shift)
        coefs, converged = gram_path(sums, penalty, alphas, settings)
        losses = sums.mean_squared_errors(coefs) / 2
        coefs[:, 0] += shift
        return _solved(penalty, alphas, coefs, losses, converged)
    if is_own and (penalty.lasso.any() or settings.coordinate is not None):
        # The coefficients of a short path are read, not just plotted.
        if settings.tol is None and len(alphas) < _LONG_PATH:
            settings = settings._replace(tol=min(settings.path_tol(design.n_rows * design.n_terms), 1e-13))
        makes_many_passes = len(alphas) >= _LONG_PATH and loss.formula is not None and not loss.is_quadratic
        if makes_many_passes and (settings.tol is None or settings.tol >= 1e-10):
            design = in_single_precision(design)
        if may_be_sharp(loss) and settings.coordinate is None:
            return _descend_or_narrow(design, loss, penalty, alphas, start, settings)
        return _descend(plain_risk(design, loss), penalty, alphas, start, settings)
    if (
        (len(alphas) > 1 or not loss.is_smooth or row_space.pays_for_one_fit(design))
        and settings.solver.name in ("auto", "newton")
        and not (settings.watch or penalty.lasso.any())
        and design.n_rows**3 < 3e4 * design.costs.sweep
        and row_space.is_worthwhile(design, penalty)
    ):
        if loss.is_quadratic and (direct := row_space.squares_path(design, penalty, alphas)):
            return _solved(penalty, alphas, *direct, True)
        space = row_space.RowSpace(design, penalty, len(alphas) == 1 or loss.is_quadratic)
        reduced_start = space.reduce_start(start.reshape(-1, design.n_terms)).ravel()
        points = solve_path(space.design, loss, space.penalty, alphas, reduced_start, settings)
        coefs = space.restore(
            np.concatenate([point.values for point in points]).reshape(-1, space.design.n_terms)
        )
        return [point._replace(values=coef) for point, coef in zip(points, coefs.reshape(len(points), -1))]
    return _one_by_one(design, loss, penalty, alphas, start, settings)


def _keeps_few_terms(design: Design, loss: Loss, penalty: Penalty, alpha: float, start: Array) -> bool:
    """Whether a lasso on many dense terms is so strong that a working set costs less than all of X'X."""
    if design.n_terms <= 500 or design.is_partitioned or design.has_plain_gram or not penalty.lasso.any():
        return False
    if not design.storage.is_all_dense or start[1:].any() or not penalty.lasso[1:].all():
        return False
    gradient = design.evaluate(loss, start)[1]
    n_pulled = np.count_nonzero(penalty.pulls(gradient, 0.0) > alpha * penalty.lasso)
    if 4 * n_pulled > design.n_terms and design.n_rows > 10 * design.n_terms:
        return False  # The set holds copies of its columns, which would take far more memory than X'X.
    return alpha * design.n_terms > 40 * largest_useful_alpha(gradient, penalty)


def _solved(penalty: Penalty, alphas: Array, coefs: Array, losses: Array, converged: bool) -> list[PathPoint]:
    values = losses + penalty.values(alphas, coefs)
    return [
        PathPoint(slice(None), coef, mean_loss, 0.0, converged, History([value]))
        for coef, mean_loss, value in zip(coefs, losses.tolist(), values.tolist())
    ]


def _descend(
    risk: Risk, penalty: Penalty, alphas: Array, start: Array, settings: Settings
) -> list[PathPoint]:
    from minrisk.solvers.coordinate import CoordinateSolver
    from minrisk.solvers.local_models import FullGramModel, GrowingGramModel
    from minrisk.solvers.wide_lasso import solve_in_batches

    solver = CoordinateSolver(risk, penalty.for_outputs(risk.size // risk.design.n_terms), start, settings)
    # Stepping stones keep the working set small, and are quicker than one long jump.
    stones: list[float] = []
    wanted, above = [], largest_useful_alpha(solver.point.gradient, penalty)
    # Where it can, the history of a fit by this very solver tells the whole way.
    if (
        (own := settings.coordinate)
        and len(alphas) == 1
        and (own.sweeps or isinstance(solver.model, FullGramModel))
    ):
        return [solver.solve(float(alphas[0]))]
    for alpha in alphas.tolist():
        while alpha < _LONGEST_STRIDE * above and above > 1e-8 * (stones or [above])[0]:
            above *= _LONGEST_STRIDE
            stones.append(above)
        stones.append(above := alpha)
        wanted.append(len(stones) - 1)
    points = []
    if risk.loss.is_quadratic and isinstance(solver.model, GrowingGramModel) and penalty.lasso.any():
        points = solve_in_batches(solver, np.array(stones))
    is_wanted = set(wanted)
    left, are_rough = stones[len(points) :], [k not in is_wanted for k in range(len(points), len(stones))]
    points += (
        solver.solve_each(left, are_rough)
        if len(alphas) >= _LONG_PATH
        else map(solver.solve, left, are_rough)
    )
    return [points[k] for k in wanted]


def _descend_or_narrow(
    design: Design, loss: Loss, penalty: Penalty, alphas: Array, start: Array, settings: Settings
) -> list[PathPoint]:
    """Where a Huber loss proves too narrow for coordinate descent, it is treated as a corner."""
    brief = settings._replace(max_iter=min(settings.max_iter or HUBER_STEPS, HUBER_STEPS))
    points = _descend(plain_risk(design, loss), penalty, alphas, start, brief)
    for k, point in enumerate(points):
        if not point.converged and brief != settings:
            risk = risk_at(design, loss, penalty, alphas[k])
            points[k] = as_point(risk, minimise_cornered(risk, point.dense(risk.size), settings))
    return points


def descend_once(risk: Risk, start: Array | None, settings: Settings) -> Solution:
    """Coordinate descent on what Newton's method would be given."""
    from minrisk.solvers.coordinate import CoordinateSolver

    plain, none = plain_risk(risk.design, risk.loss), np.zeros(risk.design.n_terms)
    lasso = none if risk.restraint is None else risk.restraint.lasso
    penalty = Penalty(
        lasso,
        none,
        none if risk.ridge is None else risk.ridge,
        none > 0 if risk.held is None else risk.held,
        risk.restraint,
    )
    start = risk.shaped(risk.start() if start is None else start)
    start = start if start.ndim == 1 else over_all_classes(start).ravel()
    solver = CoordinateSolver(plain, penalty.for_outputs(plain.size // len(none)), start, settings)
    point = solver.solve(float(lasso.any()))
    coef = against_first_class(plain.shaped(point.dense(plain.size)))
    value = point.mean_loss + risk.penalty(coef)
    return Solution(coef, value, point.gap, point.converged, point.history, solver.point.curvature)


def _one_by_one(
    design: Design, loss: Loss, penalty: Penalty, alphas: Array, start: Array, settings: Settings
) -> list[PathPoint]:
    """Each fit starts where the last two point."""
    points: list[PathPoint] = []
    solved: list[tuple[float, Array]] = []
    slopes, last = None, None
    for k, alpha in enumerate(alphas.tolist()):
        risk, guess = risk_at(design, loss, penalty, alpha), None
        if solved:
            (earlier, before), (later, guess) = solved[0], solved[-1]
            if earlier > later and risk.restraint is None:
                guess = guess + min(np.log(later / alpha) / np.log(earlier / later), 1.0) * (guess - before)
        elif (rows := start.reshape(-1, design.n_terms))[:, 1:].any():
            guess = start if risk.has_first_class else against_first_class(rows)
        solution = minimise_risk(risk, guess, settings, slopes=slopes)
        slopes = solution.slopes
        solved = [*solved[-1:], (alpha, solution.coef)]
        points.append(as_point(risk, solution))
        if loss.is_smooth or settings.is_first_order:
            continue
        if k < len(alphas) - 1 and (extra := _extra_gap(risk, penalty, solution, alphas[-1])) < np.inf:
            return points + [points[-1]._replace(gap=solution.gap + extra)] * (len(alphas) - k - 1)
        if not 0 < k < len(alphas) - 2:
            continue
        # Under a corner the solution stops moving at some penalty. A repeat hints that this may be it.
        if last is None and _is_as_good(points[-2], points[-1], penalty, alpha):
            risk = risk_at(design, loss, penalty, alphas[-1])
            last = as_point(risk, minimise_risk(risk, solution.coef, settings, slopes=slopes))
        if last is not None and _is_as_good(last, points[-1], penalty, alpha):
            shares = (alphas[k + 1 :] - alphas[-1]) / (alpha - alphas[-1])
            return points + [_between(points[-1], last, share) for share in shares]
    return points


def _side_by_side(
    design: Design, loss: Loss, penalty: Penalty, alphas: Array, start: Array, settings: Settings
) -> list[PathPoint]:
    """Each fit starts from the sample's at its penalty, so none waits for another and all share each pass."""
    starts: list[Array] = [start] * len(alphas)
    is_warm = len(alphas) == 1 and start.reshape(-1, design.n_terms)[:, 1:].any()
    if not is_warm and (sample := design.sampled_rows) is not None:
        with suppress(InputError):  # The sample may hold one class only.
            rough = settings._replace(tol=1e-5 if loss.is_smooth else 1e-3, solver=Auto())
            starts = [p.dense(len(start)) for p in solve_path(sample, loss, penalty, alphas, start, rough)]
    if len(alphas) > 1:
        design = design.sharing_passes()
    if settings.tol is None and len(alphas) >= _LONG_PATH and loss.is_smooth and not settings.is_first_order:
        settings = settings._replace(tol=1e-9)

    def solve(k: int) -> PathPoint:
        return _one_by_one(design, loss, penalty, alphas[[k]], starts[k], settings)[0]

    return together(design.y, solve, range(len(alphas)), most=most_side_by_side(len(start)))


def most_side_by_side(n_coef: int) -> int:
    """How many fits can hold their Hessians at once."""
    return min(max(_MOST_SHARED_ENTRIES // min(n_coef, MOST_MODEL_TERMS) ** 2, 1), MOST_AT_ONCE)


def _extra_gap(risk: Risk, penalty: Penalty, solution: Solution, least_alpha: float) -> float:
    """What a ridge solution's gap may grow by down to this penalty, if that is negligible; or infinity.

    A class that lies among the others has no slopes at any penalty, and the rows' own slopes prove it.
    """
    negligible = 1e-12 * solution.value
    is_flat = solution.converged and risk.penalty(solution.coef) <= negligible
    if not (is_flat and risk.restraint is None and risk.shrinks_every_slope) or solution.slopes is None:
        return np.inf
    is_shrunk = (penalty.ridge > 0) & ~penalty.held
    pulls = risk.design.mean_products(solution.slopes)[is_shrunk]
    extra = 0.5 * float(np.sum(pulls * pulls / (least_alpha * penalty.ridge[is_shrunk])))
    return extra if extra <= negligible else np.inf


def _is_as_good(point: PathPoint, best: PathPoint, penalty: Penalty, alpha: float) -> bool:
    value, least = (each.mean_loss + penalty.value(alpha, each.terms, each.values) for each in (point, best))
    return point.converged and best.converged and value <= (1 + 1e-12) * least


def _between(first: PathPoint, last: PathPoint, share: float) -> PathPoint:
    """The minimum is concave in the penalty, so what is best at both ends is best between. Slopes mix."""
    point = last._replace(gap=last.gap + share * (first.gap - last.gap))
    if first.slopes is None or last.slopes is None:
        return point
    return point._replace(slopes=last.slopes + share * (first.slopes - last.slopes))


def risk_at(design: Design, loss: Loss, penalty: Penalty, alpha: float) -> Risk:
    ridge, held = alpha * penalty.ridge + penalty.prior, penalty.held if penalty.held.any() else None
    restraint = penalty.restraint(alpha, 1 if loss.n_outputs == 1 else loss.n_outputs + 1)
    return make_risk(design, loss, ridge if ridge.any() else None, held, restraint)


def as_point(risk: Risk, solution: Solution) -> PathPoint:
    coef, value, gap, converged, history, _, slopes = solution
    values = (
        coef
        if risk.has_first_class or risk.loss.n_outputs == 1
        else over_all_classes(risk.shaped(coef)).ravel()
    )
    return PathPoint(
        slice(None),
        values,
        value - risk.penalty(coef),
        gap,
        converged,
        history,
        slopes if risk.loss.is_margin else None,
    )
