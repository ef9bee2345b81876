"""A fitted linear model: all that prediction and a summary need, and no training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.contributions import Sources, by_class
from minrisk.data.design import scores
from minrisk.data.encoding import encode, report_gaps
from minrisk.data.schema import Schema
from minrisk.data.storage import Storage
from minrisk.data.vectors import as_numbers
from minrisk.errors import DataWarning, InputError, counted, notify
from minrisk.inference.evidence import Evidence
from minrisk.models.estimation import Status
from minrisk.objective.deviance import Deviance
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import over_all_classes
from minrisk.objective.past import Past
from minrisk.solvers.history import History

Array = np.ndarray
UNSEEN_CLASS_LOSS = -np.log(1e-15)
_FLOAT64 = np.dtype(np.float64)


@dataclass
class LinearFit:
    """Arrays run over all of the schema's terms, the intercept first.

    coef: for terms less their `centres`, which keeps a timestamp's digits. With three or more classes,
        a row for each but the first, against which they are log-odds.
    means, variances: of the terms, in training.
    first_class: its own coefficients, where a penalty settles them; otherwise the classes' sum to zero.
    pasts: what `partial_fit` remembers, for the model or for each class's.
    freedom: each term's effective degrees of freedom, if some are smooth and there is no other penalty.
    """

    schema: Schema
    loss: Loss
    coef: Array
    centres: Array
    means: Array
    variances: Array
    status: Array
    alpha: float
    needs_offset: bool
    n_rows: int
    total_weight: float
    deviance: float
    converged: bool
    history: History
    notices: list[str]
    evidence: Evidence | None = None
    theta_was_estimated: bool = False
    lasso_share: float = 0.0
    first_class: Array | None = None
    pasts: list[Past] | None = None
    freedom: Array | None = None

    def in_user_units(self, coef: Array | None = None) -> Array:
        coef = (self.coef if coef is None else coef).copy()
        coef.T[0] -= np.add.reduce(coef * self.centres, -1).T  # BLAS would wake threads that then spin.
        return coef

    def public_history(self) -> History:
        """Its points are the intercept, if there is one, and the slopes."""
        points, shown = self.history.points, self.status != Status.OMITTED
        if points is None or points.shape[1:] != self.coef.shape:
            return self.history.with_points(None)
        return self.history.with_points(lambda coef: self.in_user_units(coef)[shown])

    def public_coef(self) -> Array:
        """With three or more classes, a row for each."""
        if self.coef.ndim == 1:
            return self.coef
        if self.first_class is None:
            return over_all_classes(self.coef)
        return np.vstack([self.first_class, self.coef + self.first_class])

    @cached_property
    def over_classes(self) -> "LinearFit":
        """The same model, scoring every class."""
        return replace(self, coef=self.public_coef())

    @cached_property
    def has_prior(self) -> bool:
        return bool(np.any(self.status == Status.SEPARATED))

    @cached_property
    def _direct(self) -> tuple[Array, Any] | None:
        """Slopes and intercept to apply to a plain matrix as it is, unless that would lose digits."""
        if not self.schema.is_plain or self.needs_offset:
            return None
        typical = np.abs(self.coef[..., 0]).sum() + np.sqrt(abs(self.deviance) / self.n_rows)
        if np.abs(self.coef * self.centres).sum() > 1e4 * typical:
            return None
        coef = self.in_user_units()
        return np.ascontiguousarray(coef[..., 1:]), coef[..., :1]

    @np.errstate(all="ignore")
    def scores(self, X: Any, offset: Any) -> Array:
        """The linear predictor, by rows or by outputs and rows."""
        table = None if type(X) is np.ndarray else self.schema.align(X)
        matrix = X if table is None else table.matrix
        if type(matrix) is np.ndarray and offset is None and self._direct is not None:
            slopes, intercept = self._direct
            if matrix.dtype == _FLOAT64 and matrix.shape[1:] == slopes.shape[-1:] and len(matrix):
                eta = slopes.dot(matrix.T)
                if isfinite(eta[0] if eta.shape == (1,) else eta.sum()):
                    return eta + intercept
        table = table or self.schema.align(X)
        offset = self.given_offset(offset, table.n_rows)
        for suspects in (None, self.schema.numbers):
            storage, own_offset, gaps = encode(self.schema, table, suspects)
            storage.centres = self.centres[storage.dense_terms]
            coef = self._for_storage(storage)
            eta = scores(storage, coef, add_offsets(offset, own_offset))
            if isfinite(eta.sum()):
                break
        report_gaps(self.schema, gaps)
        return eta

    def _for_storage(self, storage: Storage) -> Array:
        """Terms that were centred in training may come sparse now; the intercept makes up for that."""
        if storage.sparse is None and np.count_nonzero(storage.centres) == np.count_nonzero(self.centres):
            return self.coef
        return storage.adapted(self.coef, self.centres)

    def given_offset(self, offset: Any, n_rows: int) -> Array | None:
        return checked_offset(offset, n_rows, self.needs_offset, self.coef.ndim == 2)

    def encoded(self, X: Any) -> tuple[Storage, Array | None]:
        """New rows, with their gaps filled and reported, and the offset that their columns give."""
        storage, offset, gaps = encode(self.schema, self.schema.align(X), self.schema.numbers)
        storage.centres = self.centres[storage.dense_terms]
        report_gaps(self.schema, gaps)
        return storage, offset

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.schema)

    def sources(self) -> list[str]:
        """The columns, crossed columns and words that `explain` credits, and last the offset's."""
        own = [self.schema.name(j) for j in (self.schema.exposure, self.schema.offset) if j is not None]
        return [*self._sources.names, *([" + ".join(own)] if own else [])]

    def baseline(self) -> Any:
        return self.public_coef() @ (self._sources.origin(self.means) - self.centres)

    def explain(self, X: Any) -> Any:
        """Rows by sources, or with three or more classes rows by classes by sources."""
        storage, offset = self.encoded(X)
        parts = by_class(
            [self._sources.split(storage, row, self.means) for row in np.atleast_2d(self.public_coef())]
        )
        if offset is None:
            return parts
        if self._sources.is_sparse:
            return scipy.sparse.hstack([parts, scipy.sparse.csr_array(offset[:, None])], format="csr")
        return np.column_stack([parts, offset])

    def means_of(self, eta: Array) -> Array:
        loss = self.loss
        if not isinstance(loss, Deviance) or loss.formula is not None:
            return loss.mean(eta)
        with np.errstate(all="ignore"):
            if n_outside := len(eta) - int(np.count_nonzero(loss.is_in_range(eta))):
                notify(
                    f"In {counted(n_outside, 'row')} the {loss.link} link gives a mean that the "
                    f"{loss.family.name} family cannot have. The {loss.family.links[0]} link never does.",
                    DataWarning,
                )
            return loss.mean(eta)

    def row_losses(self, y: Array, eta: Array) -> Array:
        return held_out_measure(self.loss, self.theta_was_estimated, y, eta)


def held_out_measure(loss: Loss, theta_was_estimated: bool, y: Array, eta: Array) -> Array:
    """Squared error, log loss or deviance; the negative log-likelihood if theta was estimated.

    A negative y stands for a class that training lacked. A mean outside the family's range costs infinity.
    """
    is_unseen = (y < 0) & (loss.name == "log loss")
    values = loss.value(np.where(is_unseen, 0, y), eta)
    if theta_was_estimated:
        assert isinstance(loss, Deviance)
        values = values - loss.family.saturated(y, 1.0, 1.0)
    else:
        values = values * loss.held_out_factor
    return np.where(is_unseen, UNSEEN_CLASS_LOSS, np.where(np.isnan(values), np.inf, values))


def measure_name(loss: Loss, theta_was_estimated: bool) -> str:
    return "negative log-likelihood" if theta_was_estimated else loss.name


def checked_offset(offset: Any, n_rows: int, is_needed: bool, has_many_classes: bool) -> Array | None:
    """The one given for new rows."""
    if offset is None and is_needed:
        raise InputError("This model was fitted with an offset, so it needs one here: pass offset=.")
    if offset is not None and has_many_classes:
        raise InputError("An offset has no meaning with three or more classes.")
    if offset is not None and not is_needed:
        raise InputError("This model was fitted without offset=, so it takes none here.")
    return None if offset is None else as_numbers(offset, "offset", n_rows)


def add_offsets(first: Array | None, second: Array | None) -> Array | None:
    return first if second is None else second if first is None else first + second
