"""One factor of a formula: a number, a basis of one, or a category."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minrisk.data import bases
from minrisk.data.bases import Polynomials, Spline
from minrisk.data.expressions import Expression, evaluate, positions_in
from minrisk.data.lazy import lazily
from minrisk.data.levels import Category
from minrisk.data.smooths import Smooth, smooth
from minrisk.data.vectors import refuse_rows
from minrisk.errors import InputError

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


@dataclass(frozen=True)
class Factor:
    """A category has `base`. A shrunk one leaves no level out, and `merged` may give each level's term."""

    name: str
    expression: Expression
    suffixes: tuple[str, ...] = ("",)
    basis: Spline | Polynomials | Smooth | None = None
    base: int | None = None
    is_shrunk: bool = False
    merged: np.ndarray | None = None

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


def learn_factor(
    request: Request,
    numbers: Mapping[int, np.ndarray],
    categories: Mapping[int, Category],
    weights: np.ndarray | None,
) -> Factor:
    name, expression, learner, arguments, options = request
    if any(j in categories for j in positions_in(expression)):
        if expression[0] != "column" or learner not in (None, "C", "s"):
            raise InputError(f"The formula term {name!r} does arithmetic on a categorical column.")
        category = categories[expression[1]]
        levels = tuple(f"[{level}]" for level in category.level_names())
        if learner == "s":
            return _shrunk_category(request, category, levels)
        return Factor(name, expression, levels, base=category.base)
    if learner is None:
        return Factor(name, expression)
    used = sorted(set(positions_in(expression)))
    argument = Factor(name, expression).argument
    x = lazily(lambda *columns: argument(dict(zip(used, columns))), *(numbers[j] for j in used))
    try:
        basis = LEARNERS[learner](x, weights, *arguments, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"The formula term {name!r} cannot be built: {error}.") from None
    if learner == "s" and basis.centre is not None:
        return Factor(name, expression, ("[slope]", *(f"[{k}]" for k in range(1, basis.width))), basis)
    suffixes = ("",) if learner in ("center", "scale") else tuple(f"[{k + 1}]" for k in range(basis.width))
    return Factor(name, expression, suffixes, basis)


def _shrunk_category(request: Request, category: Category, levels: tuple[str, ...]) -> Factor:
    """With `df`, only so many of the commonest levels have a term of their own."""
    name, expression, _, arguments, options = request
    df = options.get("df", len(levels))
    if arguments or set(options) - {"df"} or not isinstance(df, int) or df < 1:
        raise InputError(
            f"The formula term {name!r} is a category, whose one option is a whole df of 1 or more."
        )
    if df + 1 >= len(levels):
        return Factor(name, expression, levels, base=0, is_shrunk=True)
    kept = np.sort(np.argsort(-category.shares.round(12), kind="stable")[:df])
    merged = np.full(len(levels), df)
    merged[kept] = np.arange(df)
    return Factor(name, expression, (*(levels[k] for k in kept), "[(other)]"), None, 0, True, merged)
