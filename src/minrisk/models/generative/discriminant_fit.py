"""A fitted discriminant analysis: all that prediction, projection and a summary need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.class_scatter import ClassScatter
from minrisk.data.contributions import Sources, by_class
from minrisk.data.design import scores
from minrisk.data.encoding import encode, report_gaps
from minrisk.data.numbers import NotFinite, Numbers
from minrisk.data.schema import Schema
from minrisk.data.storage import Storage
from minrisk.data.table import Table
from minrisk.errors import counted
from minrisk.inference.summary import Summary
from minrisk.models.estimation import Status
from minrisk.models.generative.boundaries import Boundary, LinearBoundary
from minrisk.models.generative.class_table import ClassTable, without_inference
from minrisk.models.generative.far_values import Reach, TooFar
from minrisk.models.generative.posterior import Finish, contrast, in_blocks, prior_scores
from minrisk.models.linear_summary import positive_sign
from minrisk.models.telling_words import telling_words
from minrisk.runtime.threads import chunks

Array = np.ndarray


def centred_rows(storage: Storage, centres: Array) -> Callable[[slice], Array]:
    """A reader of terms by rows, which centres levels and sparse terms too. Sets the storage's centres."""
    storage.centres = centres[storage.dense_terms]
    if storage.is_all_dense:
        return storage.expand
    rest = (centres - storage.term_centres())[:, None]
    return lambda rows: storage.expand(rows) - rest


def _products(storage: Storage, coef: Array, centres: Array) -> Array:
    """Outputs by rows, from coefficients for the centred terms. Sparse terms stay sparse."""
    storage.centres = centres[storage.dense_terms]
    return scores(storage, storage.adapted(coef, centres), None)


@dataclass
class DiscriminantFit:
    """Arrays run over all of the schema's terms, the intercept first.

    centres: what the `boundary` and the `projection` subtract from the terms. origin: the terms' means.
    means, sds: classes by terms. The `sds` are pooled if the boundary is linear.
    sums: for `partial_fit`. None where they would be the training rows themselves.
    """

    schema: Schema
    boundary: Boundary
    priors: Array
    shrinkage: float
    centres: Array
    origin: Array
    means: Array
    sds: Array
    status: Array
    projection: Array
    variance_shares: Array
    n_rows: int
    notices: list[str]
    sums: ClassScatter | None

    def _on_rows(self, table: Table, work: Callable[[Storage], Any], expects_gaps: bool = False) -> Any:
        """Looking for gaps costs a pass, so that waits until a result is not finite."""
        for suspects in (None, self.schema.numbers)[expects_gaps:]:
            storage, _, gaps = encode(self.schema, table, suspects)
            try:
                result = work(storage)
            except NotFinite:
                continue
            report_gaps(self.schema, gaps)
            return result
        raise TooFar("Some values of X are too large: their distances from the classes overflow.")

    def posterior(self, table: Table, finish: Finish) -> Array:
        def work(storage: Storage) -> Array:
            boundary, n_rows = self.boundary, storage.n_rows
            if storage.is_all_dense and not storage.is_small and self._forms is not None:
                return in_blocks(
                    self._by_forms(storage), n_rows, n_rows // 8 + 256, self.priors, finish, compiles=True
                )
            if isinstance(boundary, LinearBoundary):
                whole = _products(storage, boundary.coef[0], self.centres)
                return in_blocks(lambda rows: whole[:, rows], n_rows, n_rows, self.priors, finish)
            read, size = centred_rows(storage, self.centres), boundary.rows_per_chunk

            def likelihoods(rows: slice) -> Array:
                return np.hstack([boundary.scores(read(part))[0] for part in chunks(rows, size)])

            return in_blocks(likelihoods, n_rows, 8 * size, self.priors, finish)

        return self._on_rows(table, work)

    @property
    def _spreads(self) -> Array:
        return (np.abs(self.means - self.centres) + self.sds).max(axis=0)

    def reach(self) -> Reach:
        terms = self.schema.first_terms()[self.schema.numbers]
        return Reach(self.schema.numbers, self.centres[terms], self._spreads[terms])

    @cached_property
    def _forms(self) -> Array | None:
        return self.boundary.forms(self._spreads)

    def _by_forms(self, storage: Storage) -> Callable[[slice], Array]:
        from minrisk.data.normal_kernels import add_linear_forms, add_quadratic_forms

        add_forms = add_linear_forms if isinstance(self.boundary, LinearBoundary) else add_quadratic_forms
        blocks = Numbers(storage.dense, storage.n_rows).compiled

        def likelihoods(rows: slice) -> Array:
            out = np.zeros((len(self.priors), rows.stop - rows.start))
            add_forms(blocks.dense.values, rows.start, self.centres[1:], self._forms, out[1:])
            return out

        return likelihoods

    def project(self, table: Table) -> Array:
        def work(storage: Storage) -> Array:
            if not np.isfinite((result := _products(storage, self.projection, self.centres)).sum()):
                raise NotFinite
            return result.T

        return self._on_rows(table, work)

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.schema)

    def sources(self) -> list[str]:
        return list(self._sources.names)

    @property
    def _start(self) -> Array:
        """The centred row from which explanations start."""
        return self._sources.origin(self.origin) - self.centres

    def baseline(self) -> Array:
        return self.boundary.scores(self._start[:, None])[0, :, 0]

    def explain(self, table: Table) -> Any:
        def work(storage: Storage) -> Any:
            read, boundary, sources = centred_rows(storage, self.centres), self.boundary, self._sources
            if isinstance(boundary, LinearBoundary):
                return by_class(
                    [sources.split(storage, row, self.origin) for row in contrast(boundary.coef[0])]
                )
            credit, blocks = sources.credit(np.ones(storage.n_terms)), []
            for rows in chunks(slice(0, storage.n_rows), boundary.rows_per_chunk):
                parts = [terms.T @ credit for terms in contrast(boundary.shares(read(rows), self._start))]
                blocks.append(list(map(scipy.sparse.csr_array, parts)) if sources.is_sparse else parts)
            stack: Any = scipy.sparse.vstack if sources.is_sparse else np.vstack
            return by_class(list(map(stack, zip(*blocks))))

        return self._on_rows(table, work, expects_gaps=True)

    def in_user_units(self, coef: Array) -> Array:
        """For the terms that are shown, after the intercept."""
        return np.column_stack([coef[:, 0] - coef @ self.centres, coef[:, 1:][:, self.shown[1:]]])

    @property
    def shown(self) -> Array:
        return self.status != Status.OMITTED

    @np.errstate(all="ignore")
    def linear_scores(self) -> Array:
        """The intercept and slopes of `decision_function`."""
        if not isinstance(self.boundary, LinearBoundary):
            raise AttributeError("Only a linear boundary has coefficients.")
        coef = self.in_user_units(contrast(self.boundary.coef[0]))
        coef[:, 0] += prior_scores(np.log(self.priors))
        return coef

    def summary(self, classes: list[Any], positive: Any) -> Summary:
        names = [name for name, show in zip(self.schema.term_names, self.shown) if show]
        printed, notes = telling_words(
            self.schema, np.ptp(self.means, axis=0) / (self.sds.max(axis=0) + 1e-9)
        )
        printed, notes = printed[self.shown], notes + self.notices
        details = (
            f"; shrinkage {self.shrinkage:.3g}" * (self.shrinkage > 0) + f"; {counted(self.n_rows, 'row')}"
        )
        if not isinstance(self.boundary, LinearBoundary):
            names = ["(prior)", *(f"{name} ({what})" for name in names[1:] for what in ("mean", "sd"))]
            pairs = np.stack([self.means, self.sds], axis=-1)[:, self.shown][:, 1:].reshape(len(classes), -1)
            values, printed = np.column_stack([self.priors, pairs]), np.repeat(printed, 2)[1:]
            notes.insert(0, "Each class also has its own correlations.")
            title = "Quadratic discriminant analysis" + details
            return without_inference(ClassTable, title, names, values, classes, printed, notes)
        coef, sign = self.linear_scores(), positive_sign(classes, positive, None)
        if len(classes) == 2:
            coef, others, side = (
                sign * coef[0] + 0.0,
                None,
                f"the positive class is {str(classes[sign > 0])!r}",
            )
        else:
            coef, others, side = coef[1:] - coef[0], classes[1:], f"each class against {str(classes[0])!r}"
        priors = ", ".join(f"{str(name)!r} {prior:.4g}" for name, prior in zip(classes[:20], self.priors))
        notes.insert(
            0, f"The coefficients are log odds. The priors are {priors}{', ...' * (len(classes) > 20)}."
        )
        title = f"Linear discriminant analysis; {side}{details}"
        return without_inference(Summary, title, names, coef, others, printed, notes)
