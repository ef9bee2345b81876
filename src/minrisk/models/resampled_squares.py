"""Penalised least squares on many resamples, from their cross-products. It equals a refit on each."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from minrisk.data.cross_products import CrossProducts
from minrisk.data.encoding import report_gaps
from minrisk.data.moments import Moments
from minrisk.data.resampled_grams import resampled_grams
from minrisk.errors import notify
from minrisk.models.estimation import Estimate, Status, screen
from minrisk.models.linear import LinearRegressor
from minrisk.models.linear_notices import status_notices
from minrisk.models.linear_training import Training
from minrisk.models.rows import Rows
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import make_risk
from minrisk.runtime.threads import chunks
from minrisk.solvers.gram_paths import gram_path, profile
from minrisk.solvers.history import History
from minrisk.solvers.paths import suits_cross_products, target_shift
from minrisk.solvers.solution import Solution

Array = np.ndarray
_MOST_TERMS = 1000
_MOST_GRAM_ENTRIES = 2**24
_FAINT = 1e-6  # Below this share, a variance or a reciprocal condition number has lost too many digits.
_MOST_FACTORISED = 24  # With more penalties than this, one eigendecomposition is quicker.


class Solved(NamedTuple):
    """coefs: penalties by terms, for the terms less the whole table's centres."""

    coefs: Array
    sums: CrossProducts
    moments: Moments
    penalty: Penalty


class ResampledSquares:
    def __init__(self, training: Training, alphas: Array) -> None:
        self.training, self.design, self.alphas = training, training.design, alphas
        self.status = screen(self.design, training.intercept)
        self.bases = np.zeros(self.design.n_terms, dtype=bool)
        self.bases[training.schema.base_terms(training.intercept)] = True
        self.shift = target_shift(self.design, training.penalty(self.design.moments, self.status > 0))
        self.centres = self.design.storage.term_centres()

    @classmethod
    def of(cls, model: Any, rows: Rows, alphas: Array) -> "ResampledSquares | None":
        """None unless every resample has the same terms. Knots and imputed means are learnt from the rows."""
        model._check_options(groups=True)
        options = (model.constraint, model.formula, model.max_iter)
        if model.solver != "auto" or model.early_stopping or any(option is not None for option in options):
            return None
        if not model._loss_for(rows).is_quadratic:
            return None
        training = model.training_on(rows)
        design, schema = training.design, training.schema
        n_dense, n_levels = len(design.storage.dense_terms), sum(len(c.levels) for c in schema.categories)
        has_fixed_terms = not schema.indicated and design.n_terms == 1 + len(schema.numbers) + n_levels
        is_dense = design.storage.is_small or design.n_terms <= 3 * n_dense + 64
        is_narrow = design.n_terms <= _MOST_TERMS and suits_cross_products(design, training.loss)
        return cls(training, alphas) if has_fixed_terms and is_dense and is_narrow else None

    def report(self) -> None:
        """What each of the fits would have said."""
        report_gaps(self.training.schema, self.training.gaps)
        for notice in status_notices(self.training.schema, self.status):
            notify(*notice)

    def batches(self, rounds: int) -> list[slice]:
        """Runs of rounds whose counts and cross-products fit in memory."""
        per_round = max(self.design.n_terms**2, self.design.n_rows // 16)
        return chunks(slice(0, rounds), max(_MOST_GRAM_ENTRIES // per_round, 5))

    def solve(self, counts: Array) -> list[Solved | None]:
        """None for a resample that needs its rows: it lacks a level, or its sums lack the digits."""
        design = self.design
        target = design.y - self.shift if design.offset is None else design.y - self.shift - design.offset
        return [self._solve(gram) for gram in resampled_grams(design, target, counts)]

    def _solve(self, gram: Array) -> Solved | None:
        sums, varies = (
            CrossProducts(gram[:-1, :-1], gram[-1, :-1], gram[-1, -1]),
            self.design.moments.variance > 0,
        )
        means, squares = gram[0] / sums.weight, gram.diagonal() / sums.weight
        variance = squares - means * means
        is_clear = variance > _FAINT * squares
        if not (is_clear[-1] and is_clear[:-1][varies].all()):
            return None
        moments = Moments(means[:-1] + self.centres, variance[:-1] * varies)
        penalty = self.training.penalty(moments, self.status > 0)
        coefs, is_penalised = np.empty((len(self.alphas), len(varies))), self.alphas > 0
        for own, held in ((is_penalised, penalty.held), (~is_penalised, (self.status > 0) | self.bases)):
            if own.any():
                if (found := self._along(sums, penalty._replace(held=held), self.alphas[own])) is None:
                    return None
                coefs[own] = found
        coefs[:, 0] += self.shift
        return Solved(coefs, sums, moments, penalty)

    def _along(self, sums: CrossProducts, penalty: Penalty, alphas: Array) -> Array | None:
        terms, means, target_mean, gram, with_target = profile(sums, penalty.held)
        if not len(terms):
            return None
        ridge = penalty.ridge[terms]
        weakest = gram + np.diag(alphas.min() * ridge)
        scales = weakest.diagonal() ** -0.5
        weakest *= scales * scales[:, None]
        factor, failed = lapack.dpotrf(weakest)
        if failed or not lapack.dpocon(factor, 1.0)[0] > _FAINT:
            return None
        if (alphas.any() and penalty.lasso.any()) or len(alphas) > _MOST_FACTORISED:
            falling, position = np.unique(-alphas, return_inverse=True)
            coefs, converged = gram_path(sums, penalty, -falling, self.training.settings)
            return coefs[position] if converged else None
        systems = np.empty((len(alphas), *gram.shape))
        systems[:] = gram * scales * scales[:, None]
        systems.reshape(len(alphas), -1)[:, :: len(terms) + 1] += np.outer(alphas, ridge * scales * scales)
        slopes = scales * np.array(
            [lapack.dposv(s.T, scales * with_target, overwrite_a=1)[1] for s in systems]
        )
        coefs = np.zeros((len(alphas), len(penalty.held)))
        coefs[:, 0], coefs[:, terms] = target_mean - slopes @ means, slopes
        return coefs

    def member(self, solved: Solved, n_rows: int) -> LinearRegressor:
        """The fitted model at the first penalty, for a resample of `n_rows` different rows."""
        training, (coefs, sums, moments, penalty) = self.training, solved
        coef, alpha, status = coefs[0], float(self.alphas[0]), self.status.copy()
        if alpha == 0:
            status[self.bases] = Status.OMITTED
        mean_loss = float(sums.mean_squared_errors(coef - self.shift * np.eye(1, len(coef)))[0]) / 2
        history = History([mean_loss + penalty.value(alpha, slice(None), coef)])
        solution = Solution(coef, mean_loss, 0.0, True, history, None)
        notices = [message for message, _ in status_notices(training.schema, status)]
        fit = training.as_fit(
            Estimate(make_risk(self.design, training.loss), solution, status), alpha, notices
        )
        fit.means, fit.variances = moments
        fit.n_rows, fit.total_weight, fit.deviance = n_rows, sums.weight, 2 * sums.weight * mean_loss
        schema, starts = training.schema, training.schema.first_terms()
        categories = tuple(
            replace(c, shares=moments.mean[starts[c.position] : starts[c.position + 1]])
            for c in schema.categories
        )
        fit.schema = replace(schema, means=moments.mean[starts[schema.numbers]], categories=categories)
        return copy(training.options).adopt(fit, None, None)
