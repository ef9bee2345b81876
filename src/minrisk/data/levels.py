"""A categorical column's levels, learnt from one table and applied to any."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from minrisk.data.table import Labels
from minrisk.errors import InputError, listed

_FLOATS = (float, np.floating)


def label(value: Any) -> str:
    """A level's identity. 1, 1.0 and "1" are one level, since a missing value turns integers into floats."""
    if isinstance(value, _FLOATS) and value.is_integer():
        return str(int(value))
    return str(value)


def _sort_key(value: Any) -> tuple[int, Any]:
    value = getattr(value, "left", value)  # The bins of pandas' cut sort by their lower ends.
    return (0, value) if isinstance(value, Real) else (1, str(value))


@dataclass(frozen=True)
class Category:
    """Levels are sorted by value, with None last if some were missing. `shares` are of the weight."""

    position: int
    levels: tuple[str | None, ...]
    shares: np.ndarray
    base: int

    @classmethod
    def learn(
        cls, position: int, name: str, labels: Labels, weights: np.ndarray | None, base: Any, largest: bool
    ) -> "Category":
        totals = np.bincount(np.add(labels.codes, 1, dtype=np.intp), weights, len(labels.values) + 1)
        present = sorted(np.flatnonzero(totals[1:]).tolist(), key=lambda k: _sort_key(labels.values[k]))
        weight_of: dict[str | None, float] = {}
        for k in present:
            level = label(labels.values[k])
            weight_of[level] = weight_of.get(level, 0.0) + totals[k + 1]
        if totals[0]:
            weight_of[None] = totals[0]
        levels, shares = tuple(weight_of), np.array(list(weight_of.values())) / totals.sum()
        if base is None:
            return cls(position, levels, shares, int(shares.argmax()) if largest else 0)
        if label(base) not in weight_of:
            raise InputError(
                f"The base level {base!r} is not in {name!r}, whose levels are {listed(levels)}."
            )
        return cls(position, levels, shares, levels.index(label(base)))

    def with_levels_of(self, labels: Labels) -> "Category":
        """Itself, or with the levels that it lacks in their places, and with no share."""
        met = Category.learn(self.position, "", labels, None, None, False).levels
        if not (new := [level for level in met if level not in self._code_of]):
            return self
        named = [level for level in (*self.levels, *new) if level is not None]
        try:
            named.sort(key=float)
        except ValueError:
            named.sort()
        levels = (*named, *[None] * (len(self.levels) + len(new) - len(named)))
        shares = [self.shares[self._code_of[level]] if level in self._code_of else 0.0 for level in levels]
        return Category(
            self.position, levels, np.array(shares), self.base and levels.index(self.levels[self.base])
        )

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def encode(self, labels: Labels, out: np.ndarray) -> np.ndarray:
        """Write the rows' codes. Returns the rows whose level is unseen; their code is 0."""
        unseen = len(self.levels)
        codes = [self._code_of.get(label(value), unseen) for value in labels.values]
        codes.append(self._code_of.get(None, unseen))
        np.array(codes, dtype=out.dtype).take(labels.codes, out=out, mode="wrap")
        rows = np.flatnonzero(out == unseen) if out.max() == unseen else np.empty(0, dtype=np.intp)
        out[rows] = 0
        return rows

    def level_names(self) -> list[str]:
        missing = "(missing)" if "missing" in self.levels else "missing"
        return [missing if level is None else level for level in self.levels]
