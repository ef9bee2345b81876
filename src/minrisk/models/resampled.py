"""A linear model on many resamples at once, which equals a refit on each: what any loss needs for that."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from minrisk.data.encoding import report_gaps
from minrisk.data.moments import Moments
from minrisk.errors import notify
from minrisk.models.estimation import Estimate, Status, screen
from minrisk.models.linear_notices import status_notices
from minrisk.models.linear_training import Training
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import make_risk
from minrisk.runtime.threads import chunks
from minrisk.solvers.history import History
from minrisk.solvers.solution import Solution

Array = np.ndarray
_MOST_TERMS = 1000
_MOST_GRAM_ENTRIES = 2**24
FAINT = 1e-6  # Below this share, a variance or a reciprocal condition number has lost too many digits.


class Solved(NamedTuple):
    """coefs: penalties by terms, for the terms less the whole table's centres. mean_loss: at the first."""

    coefs: Array
    mean_loss: float
    weight: float
    moments: Moments
    penalty: Penalty


def has_fixed_terms(training: Training) -> bool:
    """Whether every resample would have these few, dense terms. Imputed means and words are learnt."""
    design, schema = training.design, training.schema
    n_numbers, n_levels = len(schema.numbers), sum(len(category.levels) for category in schema.categories)
    is_dense = design.storage.is_small or design.n_terms <= 3 * len(design.storage.dense_terms) + 64
    is_narrow = design.n_terms <= min(max(design.n_rows, 100), _MOST_TERMS)
    return is_dense and is_narrow and not schema.indicated and design.n_terms == 1 + n_numbers + n_levels


def safe_scales(matrix: Array) -> Array | None:
    """Those that give it a unit diagonal, or None if solving with it would lose too many digits."""
    scales = matrix.diagonal() ** -0.5
    factor, failed = lapack.dpotrf(matrix * scales * scales[:, None])
    return scales if not failed and lapack.dpocon(factor, 1.0)[0] > FAINT else None


class Resampled:
    def __init__(self, training: Training, alphas: Array) -> None:
        self.training, self.design, self.alphas = training, training.design, alphas
        self.status = screen(self.design, training.intercept)
        self.unpenalised_status = self.status.copy()
        self.unpenalised_status[training.schema.base_terms(training.intercept)] = Status.OMITTED
        self.centres, self.varies = self.design.storage.term_centres(), self.design.moments.variance > 0

    def solve(self, counts: Array) -> list[Solved | None]:
        """None for a resample that needs a fit of its own, as one that lacks a level does."""
        raise NotImplementedError

    def report(self) -> None:
        """What each of the fits would have said."""
        report_gaps(self.training.schema, self.training.gaps)
        for notice in status_notices(self.training.schema, self.status):
            notify(*notice)

    def batches(self, rounds: int) -> list[slice]:
        """Runs of rounds whose counts and cross-products fit in memory."""
        per_round = max(self.design.n_terms**2, self.design.n_rows // 16)
        return chunks(slice(0, rounds), max(_MOST_GRAM_ENTRIES // per_round, 5))

    def moments(self, means: Array, squares: Array) -> Moments | None:
        """From the centred terms'. None if a term hardly varies in this resample, beside its centre."""
        variance = squares - means * means
        is_clear = (variance > FAINT * squares)[self.varies].all()
        return Moments(means + self.centres, variance * self.varies) if is_clear else None

    def member(self, solved: Solved, n_rows: int) -> Any:
        """The fitted model at the first penalty, for a resample of `n_rows` different rows."""
        training, (coefs, mean_loss, weight, moments, penalty) = self.training, solved
        schema, alpha = training.schema, float(self.alphas[0])
        history = History([mean_loss + penalty.value(alpha, slice(None), coefs[0])])
        solution = Solution(coefs[0], mean_loss, 0.0, True, history, None)
        status = self.status if alpha else self.unpenalised_status
        notices = [message for message, _ in status_notices(schema, status)]
        fit = training.as_fit(
            Estimate(make_risk(self.design, training.loss), solution, status), alpha, notices
        )
        fit.means, fit.variances = moments
        fit.n_rows, fit.total_weight, fit.deviance = n_rows, weight, 2 * weight * mean_loss
        starts = schema.first_terms()
        categories = tuple(
            replace(c, shares=moments.mean[starts[c.position] : starts[c.position + 1]])
            for c in schema.categories
        )
        fit.schema = replace(schema, means=moments.mean[starts[schema.numbers]], categories=categories)
        return copy(training.options).adopt(fit, training.rows.classes, None)
