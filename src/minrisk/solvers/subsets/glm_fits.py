"""Any smooth loss on any subset, by Newton's method from a neighbour's prediction."""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.few_terms import Narrower
from minrisk.data.lazy import at_once
from minrisk.objective.deviance import Deviance
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import Multinomial
from minrisk.objective.risk import Point, Risk, make_risk
from minrisk.solvers.aliasing import aliased_terms
from minrisk.solvers.boundary import approach_boundary, has_boundary
from minrisk.solvers.newton import newton
from minrisk.solvers.solution import Solution
from minrisk.solvers.subsets.candidates import NEVER, Candidates, Subset, leading, toggled
from minrisk.solvers.subsets.expansion import EagerRisk, Expansion, Origin
from minrisk.solvers.subsets.fits import Entries, Fit, Fits
from minrisk.solvers.subsets.quadratic import Minimum, changes, minimise

Array = np.ndarray
MOST_SCORED = 150  # Coefficients outside the model that get a score test. Plain slopes pick them.
_TOLERANCE, _MOST_STEPS, _STEPS_AT_ONCE = 1e-13, 80, 8
_STEPS_TO_DECIDE = 3


class GlmFits(Fits):
    slack = 3.0

    def __init__(self, design: Design, loss: Loss, candidates: Candidates) -> None:
        self.design, self.loss, self.candidates, self.narrow = design, loss, candidates, Narrower(design)
        self.least = 0.0 if isinstance(loss, Deviance | Multinomial) else -np.inf  # That any fit can have.
        self.is_heavy = design.n_rows * loss.n_outputs >= 10_000
        # These losses' third derivatives are at most their second, which lets one Newton step bound them.
        is_tame = loss.formula is not None and getattr(loss.formula, "power", 0) <= 2
        self.trusted_move = 0.9 if is_tame else 0.45 if loss.n_outputs > 1 else 0.0
        plain = self.risk_of(candidates.kept & False)[0]
        # A start that is worse than the plain value is given up.
        self.plain_value, self.separated = at_once(
            design.y, lambda: plain.evaluate(plain.start()).value, self._separated
        )
        self.tie = 1e-10 * abs(self.plain_value) if np.isfinite(self.plain_value) else 0.0

    def _separated(self) -> float:
        """Below this every row is on its own side of the boundary, so scaling up takes the loss to zero."""
        design, loss = self.design, self.loss
        is_symmetric = loss.name == "log loss" and getattr(loss, "link", None) != "cloglog"
        if not is_symmetric or design.offset is not None or loss.has_limited_range:
            return -np.inf
        return np.log(2) * (1.0 if design.weights is None else design.weights.min()) / design.total_weight

    def risk_of(self, members: Array) -> tuple[Risk, Array]:
        """On the members' own design, and the place of each of its coefficients."""
        wanted = self.candidates.terms(members)
        design, terms = self.narrow(wanted)
        held = ~wanted[terms]
        places = (np.arange(self.loss.n_outputs)[:, None] * len(wanted) + terms).ravel()
        return _risk(design, self.loss, held if held.any() else None), places

    def _near(self, risk: Risk, places: Array, point: Point) -> Minimum:
        """The minimum of the quadratic that matches the loss at this point."""
        origin = Origin(risk, places, point.curvature)
        arrays = [-point.gradient, risk.hessian(point.curvature), point.coef, places]
        if risk.free is not None:
            arrays = [array[risk.free] for array in arrays]
            arrays[1] = arrays[1][:, risk.free]
        pull, hessian, start, places = arrays
        owners = self.candidates.owners[places % self.design.n_terms]
        return minimise(point.value, pull, hessian, start, places, owners)._replace(origin=origin)

    def solve(self, risk: Risk, start: Array) -> tuple[Risk, Solution, float]:
        """The risk that was minimised, the solution, and a loss that compares between subsets."""
        if has_boundary(risk.design, risk.loss):
            solution = approach_boundary(risk, _TOLERANCE, None)[0]
        else:
            for _ in range(_MOST_STEPS // _STEPS_AT_ONCE):
                solution = newton(risk, False, start, _TOLERANCE, _STEPS_AT_ONCE)
                if solution.value < self.separated:
                    return risk, solution._replace(converged=True, gap=0.0), 0.0
                if solution.converged or len(solution.history) <= _STEPS_AT_ONCE:
                    break
                start = solution.coef
        return risk, solution, solution.value

    def fit(self, members: Array, guess: Minimum | None = None, thresholds: Array | None = None) -> Fit:
        """To decide on thresholds it tries the guess's own Hessian, then new ones, and then a full fit."""
        thresholds = thresholds if self.trusted_move else None
        if thresholds is not None and guess is not None and guess.is_sound and self.loss.n_outputs == 1:
            origin: Origin = guess.origin
            point = origin.risk.evaluate(spread(guess, origin.places))
            pull = point.gradient[np.searchsorted(origin.places, guess.places)]
            step = guess.inverse @ pull
            nearer = guess._replace(value=point.value - 0.5 * float(step @ pull), coef=guess.coef - step)
            if fit := self._if_decided(members, point, nearer, thresholds):
                return fit
        risk, places = self.risk_of(members)
        point = risk.evaluate(risk.start() if guess is None else spread(guess, places))
        if guess is not None and not point.value <= self.plain_value:
            point = risk.evaluate(risk.start())
        if not np.isfinite(point.value):
            point = risk.evaluate(self.solve(risk, point.coef)[1].coef)
        for _ in range(_STEPS_TO_DECIDE):
            minimum = self._near(risk, places, point)
            if thresholds is None or not minimum.is_sound:
                break
            if fit := self._if_decided(members, point, minimum, thresholds):
                return fit
            if not (following := risk.evaluate(spread(minimum, places))).value < point.value:
                break
            point = following
        return self._converge(members, risk, places, point, minimum)

    def _if_decided(self, members: Array, point: Point, minimum: Minimum, thresholds: Array) -> Fit | None:
        """The step from `point` to `minimum` predicts slopes that are feasible for the dual problem.

        If it moves no row's slope by more than its curvature, their gap is at most twice the quadratic one.
        """

        def is_decided(floor: float) -> bool:
            return floor >= thresholds[-1] and not ((floor < thresholds) & (thresholds <= point.value)).any()

        if not is_decided(floor := 2 * minimum.value - point.value):
            return None
        risk, places, curvature = minimum.origin
        moves = risk.design.products(risk.shaped(spread(minimum, places) - point.coef))
        if curvature is not point.curvature:
            moves *= curvature / point.curvature
            floor = point.value - risk.design.mean_of(moves * moves * point.curvature)
        if not (np.abs(moves).max() < self.trusted_move and is_decided(floor)):
            return None
        return Fit(Subset(members, point.value, places, point.coef, risk.loss), minimum, floor)

    def _converge(self, members: Array, risk: Risk, places: Array, point: Point, near: Minimum) -> Fit:
        design, start = risk.design, point.coef
        held = np.zeros(design.n_terms, dtype=bool) if risk.held is None else risk.held.copy()
        if not near.is_sound and (aliased := aliased_terms(design, held)) is not None and len(aliased):
            held[aliased] = True
            risk = make_risk(design, risk.loss, None, held)
            start = start * ~np.tile(held, self.loss.n_outputs)
        if held.all():
            return Fit(Subset(members, point.value, places[:0], start[:0], risk.loss), near, point.value)
        risk, solution, value = self.solve(risk, start)
        bends, free = solution.curvature, slice(None) if risk.free is None else risk.free
        may_diverge = not solution.converged or solution.value < self.separated or risk.loss.has_limited_range
        if bends is not None and not (least := bends.min()) > 1e-7:
            may_diverge |= not least > 1e-7 * min(max(bends.mean(), 1e-3), 1.0)
        if abs(near.value - solution.value) > 1e-3 * abs(solution.value):
            near = self._near(risk, places, risk.evaluate(solution.coef))._replace(
                replaceable=near.replaceable
            )
        near = near._replace(value=value, coef=solution.coef[np.searchsorted(places, near.places)])
        subset = Subset(members, value, places[free], solution.coef[free], risk.loss, bool(may_diverge))
        return Fit(subset, near, value if solution.converged else value - 10 * abs(solution.gap))

    def _shortlist(self, subset: Subset, allowed: Array) -> Array:
        """All the allowed candidates or, of too many to test, those with the steepest slopes."""
        design, widths = self.design, self.candidates.widths * self.loss.n_outputs
        if widths[allowed].sum() <= MOST_SCORED:
            return allowed
        whole = make_risk(design, subset.loss)
        slopes = whole.evaluate(spread(subset, np.arange(whole.size))).gradient.reshape(-1, design.n_terms)
        squares = np.square(slopes).sum(axis=0) / np.where(design.mean_squares > 0, design.mean_squares, 1.0)
        order = leading(np.where(allowed, self.candidates.totals(squares), -1.0), MOST_SCORED)
        shortlist = np.zeros(len(allowed), dtype=bool)
        shortlist[order[: max(np.searchsorted(np.cumsum(widths[order]), MOST_SCORED), 10)]] = True
        return shortlist & allowed

    def expand(self, covered: Array, loss: Loss, fitted: Minimum | Subset) -> Expansion:
        risk, places = self.risk_of(covered)
        risk = _risk(risk.design, loss, None)
        point = risk.evaluate(spread(fitted, places))
        hessian, origin = risk.hessian(point.curvature), Origin(risk, places, point.curvature)
        owners = self.candidates.owners[places % self.design.n_terms]
        return Expansion(covered, point, hessian, places, owners, origin)

    def expand_around(self, subset: Subset, allowed: Array) -> Expansion:
        return self.expand(subset.members | self._shortlist(subset, allowed), subset.loss, subset)

    def entries(self, fit: Fit, allowed: Array) -> Entries:
        return self.score_tests(self.expand_around(fit.subset, allowed), fit, allowed)

    def score_tests(self, expansion: Expansion, fit: Fit, allowed: Array) -> Entries:
        """All from one Hessian."""
        covered, point, hessian, places, owners, _ = expansion
        scored, terms = covered & allowed, places % self.design.n_terms

        def guess(candidate: int) -> Minimum:
            if not scored[candidate]:
                return fit.minimum._replace(is_sound=False)
            members = toggled(fit.subset.members, candidate)
            return expansion.minimum(self.candidates.terms(members)[terms].nonzero()[0])

        now = expansion.minimum(np.searchsorted(places, fit.minimum.places))
        coupling = hessian[inside := np.searchsorted(places, now.places)]
        left = hessian - coupling.T @ now.inverse @ coupling
        pull = point.gradient + (now.coef - point.coef[inside]) @ coupling
        entering = np.where(self.candidates.terms(scored)[terms], owners, NEVER)
        gains = changes(left, pull, hessian.diagonal(), entering, len(allowed))
        return Entries(np.where(allowed, gains, -np.inf), guess)


def _risk(design: Design, loss: Loss, held: Array | None) -> Risk:
    kind = EagerRisk if design.is_partitioned and loss.n_outputs > 1 else make_risk
    return kind(design, loss, None, held)


def spread(fitted: Minimum | Subset, places: Array) -> Array:
    """Its coefficients among these places, which include its own."""
    coef = np.zeros(len(places))
    coef[np.searchsorted(places, fitted.places)] = fitted.coef
    return coef
