"""From a learnt formula and some rows to the model matrix."""

from collections.abc import Mapping
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data.factors import Factor
from minrisk.data.formula import Formula, over_factors
from minrisk.data.levels import Category
from minrisk.data.patches import MOST_CELLS, Patch
from minrisk.data.smooths import Smooth
from minrisk.data.storage import Averaged, Storage

Array = np.ndarray
Coded = Mapping[int, tuple[Category, Array, Array]]


class _Levels(NamedTuple):
    """A category's rows by its factor's terms. Unseen levels have code 0."""

    shares: Array
    codes: Array
    unseen: Array

    def positions(self) -> Array:
        positions = self.codes.astype(np.intp)
        positions[self.unseen] = len(self.shares)
        return positions

    def one_hot(self) -> Any:
        """Indicators, and the levels' shares in the rows whose level is unseen."""
        patterns = [scipy.sparse.eye_array(len(self.shares)), self.shares[None]]
        return scipy.sparse.vstack(patterns, format="csr")[self.positions()]

    def as_patch(self) -> Patch:
        """Indicators less their shares, so that a product with them leaves the main effects alone."""
        table = np.zeros((len(self.shares) + 1, 4, len(self.shares)))
        table[:-1, 0] = np.eye(len(self.shares)) - self.shares
        return Patch(slice(0), self.positions().astype(np.uint8), np.zeros((len(self.codes), 1)), table)


def _levels(factor: Factor, coded: Coded) -> _Levels:
    category, codes, unseen = coded[factor.expression[1]]
    if factor.merged is None:
        return _Levels(category.shares, codes, unseen)
    codes = factor.merged.astype(codes.dtype)[codes]
    codes[unseen] = 0
    return _Levels(np.bincount(factor.merged, category.shares), codes, unseen)


def _is_patch(factors: list[Factor]) -> bool:
    """A lone curve, or a broken line times another or times a small, shrunk category."""
    curves = [f.basis for f in factors if isinstance(f.basis, Smooth) and len(f.basis.table)]
    if len(factors) != 2:
        return len(curves) == len(factors) == 1
    sizes = [len(curve.table) for curve in curves if curve.centre is None]
    sizes += [len(f.suffixes) + 1 for f in factors if f.is_shrunk]
    return bool(curves) and len(sizes) == 2 and prod(sizes) <= MOST_CELLS


def build_terms(
    formula: Formula, n_rows: int, numbers: Mapping[int, Array], coded: Coded, extra_columns: list[Array]
) -> Storage:
    """Smooths are patches, lone categories coded, and other products with a category sparse."""
    factors, is_patch = formula.factors, list(map(_is_patch, formula.products()))
    in_patch, in_other = (
        sorted({k for term, kind in zip(formula.terms, is_patch) if kind == wanted for k in term})
        for wanted in (True, False)
    )

    def as_patch(k: int) -> tuple[Patch, Array | None]:
        """With the line that comes before its waves, if it has one."""
        if not isinstance(basis := factors[k].basis, Smooth):
            return _levels(factors[k], coded).as_patch(), None
        x = factors[k].argument(numbers)
        return basis.waves(x), None if basis.centre is None else basis.line(x)

    patches = dict(zip(in_patch, over_factors(as_patch, in_patch, n_rows)))
    values = {k: factors[k].values(numbers) for k in in_other if factors[k].base is None}
    dense: dict[int, Array] = {}
    sparse: dict[int, Any] = {}
    storage, codes = Storage.intercept_only(n_rows), []
    for term, kind, (*_, width) in zip(formula.terms, is_patch, formula.layout()):
        terms = slice(storage.n_terms, storage.n_terms + width)
        storage.n_terms += width
        if kind:
            patch, line = reduce(Patch.times, (patches[k][0] for k in term)), patches[term[0]][1]
            storage.patches += (patch._replace(terms=slice(terms.start + (line is not None), terms.stop)),)
            dense |= {} if line is None else {terms.start: line}
        elif all(k in values for k in term):
            for j, columns in enumerate(product(*(values[k].T for k in term)), terms.start):
                dense[j] = reduce(np.multiply, columns)
        elif len(term) == 1:
            shares, row, unseen = _levels(factors[term[0]], coded)
            codes.append(row)
            storage.level_terms += (terms,)
            storage.averaged += (Averaged(terms, shares, unseen),) if len(unseen) else ()
        else:
            parts = (values[k] if k in values else _levels(factors[k], coded).one_hot() for k in term)
            sparse[terms.start] = reduce(_row_products, map(scipy.sparse.csr_array, parts))
    dense |= dict(enumerate(extra_columns, storage.n_terms))
    storage.n_terms += len(extra_columns)
    if dense:
        storage.dense, storage.dense_terms = list(dense.values()), np.array(list(dense))
        storage.centres = np.zeros(len(dense))
    if codes:
        storage.codes = np.array(codes)
    if any(block.nnz for block in sparse.values()):
        joined = scipy.sparse.hstack(list(sparse.values()), format="csr")
        places = np.concatenate([start - 1 + np.arange(block.shape[1]) for start, block in sparse.items()])
        entries = (joined.data, places.astype(joined.indices.dtype)[joined.indices], joined.indptr)
        storage.sparse = scipy.sparse.csr_array(entries, shape=(n_rows, storage.n_terms - 1))
    return storage


def _row_products(left: Any, right: Any) -> Any:
    """Row by row, the Kronecker product of two CSR matrices."""
    row_of_entry = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    partners = right[row_of_entry]
    repeats = np.diff(partners.indptr)
    columns = np.repeat(left.indices.astype(np.int64), repeats) * right.shape[1] + partners.indices
    data = (np.repeat(left.data, repeats) * partners.data, columns, partners.indptr[left.indptr])
    return scipy.sparse.csr_array(data, shape=(left.shape[0], left.shape[1] * right.shape[1]))
