"""A learnt formula: factors, and terms that are products of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data import bases
from minrisk.data.bases import Polynomials, Spline
from minrisk.data.expressions import Expression, evaluate, positions_in
from minrisk.data.levels import Category
from minrisk.data.patches import Patch
from minrisk.data.smooths import Smooth, smooth
from minrisk.data.storage import SMALL, Averaged, Storage
from minrisk.data.vectors import refuse_rows
from minrisk.errors import InputError
from minrisk.runtime.threads import parallel_map

MOST_FORMULA_TERMS = 10_000_000
LEARNERS: dict[str, Any] = {
    "s": smooth,
    "bs": bases.b_spline,
    "ns": bases.natural_spline,
    "poly": bases.polynomials,
    "center": bases.centred,
    "scale": bases.standardised,
}


class Request(NamedTuple):
    """A factor as written, before anything is learnt."""

    name: str
    expression: Expression
    basis: str | None = None
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = {}


class Parsed(NamedTuple):
    requests: list[Request]
    terms: list[tuple[int, ...]]
    intercept: bool
    positions: list[int]
    categorical: set[int]


@dataclass(frozen=True)
class Factor:
    """A number, a basis of one, or a category, which has `base`. A shrunk category has no level left out."""

    name: str
    expression: Expression
    suffixes: tuple[str, ...] = ("",)
    basis: Spline | Polynomials | Smooth | None = None
    base: int | None = None
    is_shrunk: bool = False

    @property
    def roughness(self) -> np.ndarray:
        """What the penalty multiplies each term's squared coefficient by."""
        if isinstance(self.basis, Smooth):
            return self.basis.roughness
        return np.full(len(self.suffixes), float(self.is_shrunk))

    @property
    def spreads(self) -> np.ndarray:
        return self.basis.spreads if isinstance(self.basis, Smooth) else np.ones(len(self.suffixes))

    def argument(self, numbers: Mapping[int, np.ndarray]) -> np.ndarray:
        x = evaluate(self.expression, numbers)
        refuse_rows(~np.isfinite(x), f"The formula term {self.name!r} is not a finite number")
        return x

    def values(self, numbers: Mapping[int, np.ndarray]) -> np.ndarray:
        """Rows by terms."""
        x = self.argument(numbers)
        return x[:, None] if self.basis is None else self.basis(x)


@dataclass(frozen=True)
class Formula:
    """Each of `terms` lists its factors. Categories are coded in full; `redundant` says what to leave out.

    ranges: each numeric column's ends in training.
    """

    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    ranges: Mapping[int, tuple[float, float]]

    @classmethod
    def learn(
        cls,
        parsed: Parsed,
        numbers: Mapping[int, np.ndarray],
        categories: Mapping[int, Category],
        weights: np.ndarray | None,
    ) -> "Formula":
        size = sum(map(len, numbers.values()))
        factors = _each(lambda r: _learn_factor(r, numbers, categories, weights), parsed.requests, size)
        ranges = {j: (float(values.min()), float(values.max())) for j, values in numbers.items()}
        formula = cls(tuple(factors), tuple(parsed.terms), parsed.intercept, ranges)
        if (size := sum(width for *_, width in formula.layout())) > MOST_FORMULA_TERMS:
            raise InputError(f"The formula has {size:,} coefficients; the limit is {MOST_FORMULA_TERMS:,}.")
        return formula

    def _products(self) -> list[list[Factor]]:
        return [[self.factors[k] for k in term] for term in self.terms]

    def layout(self) -> list[tuple[str, list[int], int]]:
        """Each formula term's name, columns and number of coefficients."""
        return [
            (
                ":".join(factor.name for factor in factors),
                sorted({j for factor in factors for j in positions_in(factor.expression)}),
                prod(len(factor.suffixes) for factor in factors),
            )
            for factors in self._products()
        ]

    def term_names(self) -> list[str]:
        return [
            ":".join(parts)
            for factors in self._products()
            for parts in product(
                *([factor.name + suffix for suffix in factor.suffixes] for factor in factors)
            )
        ]

    def indicators(self) -> np.ndarray:
        is_indicator = [all(factor.base is not None for factor in factors) for factors in self._products()]
        return np.repeat(is_indicator, [width for *_, width in self.layout()])

    @cached_property
    def is_smooth(self) -> list[bool]:
        """For each formula term, whether it has an `s`."""
        return [any(f.is_shrunk or isinstance(f.basis, Smooth) for f in each) for each in self._products()]

    def roughness(self) -> np.ndarray:
        """A product is as rough as its factors together, each at the usual size of the others."""
        parts = [
            sum(reduce(np.kron, [f.roughness if f is one else f.spreads for f in factors]) for one in factors)
            for factors in self._products()
        ]
        return np.concatenate([np.empty(0), *parts])

    def redundant(self, intercept: bool) -> np.ndarray:
        """A category's base level is left out of a term where the rest of that term is already spanned."""
        spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
        masks = [np.empty(0, dtype=bool)]
        plain = {repr(f.expression): k for k, f in enumerate(self.factors) if f.basis is None}
        lines = [  # s(x) spans x.
            plain.get(repr(f.expression), k) if isinstance(f.basis, Smooth) else k
            for k, f in enumerate(self.factors)
        ]
        for term in self.terms:
            kept = [np.ones(len(self.factors[k].suffixes), dtype=bool) for k in term]
            if any(self.factors[k].is_shrunk for k in term):  # It may come out as zero, so it spans nothing.
                masks.append(~reduce(np.kron, kept))
                continue
            for k, levels in zip(term, kept):
                if self.factors[k].base is not None:
                    if frozenset(term) - {k} in spanned and len(levels) > 1:
                        levels[self.factors[k].base] = False
                    spanned.add(frozenset(term) - {k})
            spanned |= {frozenset(term), frozenset(lines[k] for k in term)}
            masks.append(~reduce(np.kron, kept))
        return np.concatenate(masks)

    def build(
        self,
        n_rows: int,
        numbers: Mapping[int, np.ndarray],
        coded: Mapping[int, tuple[Category, np.ndarray, np.ndarray]],
        extra_columns: list[np.ndarray],
    ) -> Storage:
        """Lone smooths are patches and lone categories coded. Products with a category are sparse."""
        lone = [k for k, *rest in self.terms if not rest and isinstance(self.factors[k].basis, Smooth)]
        lone = [k for k in lone if len(self.factors[k].suffixes) > 1]
        curves = dict(zip(lone, _each(lambda k: _curve(self.factors[k], numbers), lone, n_rows * len(lone))))
        needed = {k for term in self.terms for k in term if len(term) > 1 or k not in curves}
        values = {k: self.factors[k].values(numbers) for k in sorted(needed) if self.factors[k].base is None}
        dense: dict[int, np.ndarray] = {}
        storage, codes, sparse = Storage.intercept_only(n_rows), [], []
        for term, (*_, width) in zip(self.terms, self.layout()):
            terms, block = slice(storage.n_terms, storage.n_terms + width), None
            storage.n_terms += width
            if len(term) == 1 and term[0] in curves:
                dense[terms.start], waves = curves[term[0]]
                storage.patches += (waves._replace(terms=slice(terms.start + 1, terms.stop)),)
            elif all(k in values for k in term):
                for j, columns in enumerate(product(*(values[k].T for k in term)), terms.start):
                    dense[j] = reduce(np.multiply, columns)
            elif len(term) == 1:
                category, row, unseen = coded[self.factors[term[0]].expression[1]]
                codes.append(row)
                storage.level_terms += (terms,)
                storage.averaged += (Averaged(terms, category.shares, unseen),) if len(unseen) else ()
            else:
                parts = (
                    values[k] if k in values else _one_hot(*coded[self.factors[k].expression[1]])
                    for k in term
                )
                block = reduce(_row_products, map(scipy.sparse.csr_array, parts))
            sparse.append(width if block is None else block)
        dense |= dict(enumerate(extra_columns, storage.n_terms))
        storage.n_terms += len(extra_columns)
        if dense:
            storage.dense, storage.dense_terms = list(dense.values()), np.array(list(dense))
            storage.centres = np.zeros(len(dense))
        if codes:
            storage.codes = np.array(codes)
        if any(not isinstance(block, int) and block.nnz for block in sparse):
            sparse.append(len(extra_columns))
            blocks = [scipy.sparse.csr_array((n_rows, b)) if isinstance(b, int) else b for b in sparse]
            storage.sparse = scipy.sparse.hstack(blocks, format="csr")
        return storage


def _each(function: Callable[[Any], Any], items: list[Any], size: int) -> list[Any]:
    return parallel_map(function, items) if size > SMALL // 8 else list(map(function, items))


def _curve(factor: Factor, numbers: Mapping[int, np.ndarray]) -> tuple[np.ndarray, Patch]:
    assert isinstance(factor.basis, Smooth)
    x = factor.argument(numbers)
    return x - factor.basis.centre, factor.basis.waves(x)


def _learn_factor(
    request: Request,
    numbers: Mapping[int, np.ndarray],
    categories: Mapping[int, Category],
    weights: np.ndarray | None,
) -> Factor:
    name, expression, learner, arguments, options = request
    if any(j in categories for j in positions_in(expression)):
        if expression[0] != "column" or learner not in (None, "C", "s") or arguments or options:
            raise InputError(f"The formula term {name!r} does arithmetic on a categorical column.")
        category = categories[expression[1]]
        levels = tuple(f"[{level}]" for level in category.level_names())
        return Factor(name, expression, levels, base=category.base, is_shrunk=learner == "s")
    if learner is None:
        return Factor(name, expression)
    x = Factor(name, expression).argument(numbers)
    try:
        basis = LEARNERS[learner](x, weights, *arguments, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"The formula term {name!r} cannot be built: {error}.") from None
    if learner == "s":
        return Factor(name, expression, ("[slope]", *(f"[{k}]" for k in range(1, basis.width))), basis)
    suffixes = ("",) if learner in ("center", "scale") else tuple(f"[{k + 1}]" for k in range(basis.width))
    return Factor(name, expression, suffixes, basis)


def _one_hot(category: Category, codes: np.ndarray, unseen: np.ndarray) -> Any:
    """Indicators, and the levels' shares in the rows whose level is unseen."""
    n_levels, positions = len(category.levels), codes.astype(np.intp)
    positions[unseen] = n_levels
    patterns = scipy.sparse.vstack([scipy.sparse.eye_array(n_levels), category.shares[None]], format="csr")
    return patterns[positions]


def _row_products(left: Any, right: Any) -> Any:
    """Row by row, the Kronecker product of two CSR matrices."""
    row_of_entry = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    partners = right[row_of_entry]
    repeats = np.diff(partners.indptr)
    columns = np.repeat(left.indices.astype(np.int64), repeats) * right.shape[1] + partners.indices
    data = (np.repeat(left.data, repeats) * partners.data, columns, partners.indptr[left.indptr])
    return scipy.sparse.csr_array(data, shape=(left.shape[0], left.shape[1] * right.shape[1]))
