"""What a page is made of. The templates draw each `kind`, and escape all text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from minrisk.app.report.scales import Scale, number

Array = np.ndarray


class Section(NamedTuple):
    """A block that is a string is a paragraph, and one that is a list is a row of figures."""

    title: str
    blocks: list[Any]


@dataclass
class Notes:
    kind: ClassVar[str] = "notes"
    items: Sequence[str]


@dataclass
class Grid:
    """The first row is the heading. align: a "<" or a ">" for each column. marked: a row to stress."""

    kind: ClassVar[str] = "grid"
    rows: Sequence[Sequence[Any]]
    align: str
    marked: int | None = None


@dataclass
class Listing:
    """Preformatted text, folded away."""

    kind: ClassVar[str] = "listing"
    title: str
    text: str


def _trace(x: Array, y: Array) -> str:
    return " ".join(f"{a:g},{100 - b:.4g}" for a, b in zip(x.tolist(), y.tolist()))


@dataclass
class Chart:
    """Marks on two scales. A style is a CSS class: a series such as "s0", or "guide", "dashed" or "dotted".

    Marks are kept in hundredths of the chart, so that it takes any width while its text keeps its size.
    """

    kind: ClassVar[str] = "chart"
    title: str
    x: Scale
    y: Scale
    caption: str = ""
    legend: list[tuple[str, str]] = field(default_factory=list)
    areas: list[tuple[str, str]] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[tuple[str, float, float]] = field(default_factory=list)
    cells: list[tuple[str, str]] = field(default_factory=list)
    rug: list[float] = field(default_factory=list)

    def line(self, x: Any, y: Any, style: str, name: str | None = None) -> Self:
        is_known = np.isfinite(y)
        if is_known.any():
            self.lines.append((style, "M" + _trace(self.x(x)[is_known], self.y(y)[is_known])))
            self.legend += [(style, name)] if name is not None else []
        return self

    def level(self, y: float, style: str = "guide", name: str | None = None) -> Self:
        return self.line([self.x.low, self.x.high], [y, y], style, name)

    def upright(self, x: float, style: str = "guide", name: str | None = None) -> Self:
        return self.line([x, x], [self.y.low, self.y.high], style, name)

    def band(self, x: Array, low: Array, high: Array, style: str) -> Self:
        is_known = np.isfinite(low + high)
        x, low, high = x[is_known], low[is_known], high[is_known]
        self.areas.append((style, _trace(self.x(np.r_[x, x[::-1]]), self.y(np.r_[low, high[::-1]]))))
        return self

    def points(self, x: Array, y: Array, style: str, ends: tuple[Array, Array] | None = None) -> Self:
        """With a bar between the `ends` of each."""
        for at, low, high in zip(x, *ends) if ends is not None else ():
            self.line([at, at], [low, high], f"{style} bar")
        places = zip(self.x(x).tolist(), self.y(y).tolist(), np.isfinite(y))
        self.dots += [
            (style, a, round(100 - b, 2)) for a, b, is_known in places if is_known and 0 <= b <= 100
        ]
        return self

    def surface(self, x: Array, y: Array, values: Array) -> Self:
        """A cell around each point of `values`, which is x by y, in five shades either side of 0."""
        reach = np.abs(values).max() or 1.0
        shades = np.rint(5 * np.nan_to_num(values / reach)).astype(int)
        left, top = (np.r_[p[0], (p[1:] + p[:-1]) / 2, p[-1]].round(1) for p in (self.x(x), 100 - self.y(y)))
        for shade in np.unique(shades[shades != 0]).tolist():
            boxes = (
                f"M{left[i]:g} {top[j]:g}H{left[i + 1]:g}V{top[j + 1]:g}H{left[i]:g}z"
                for i, j in np.argwhere(shades == shade)
            )
            self.cells.append((_shade(shade), "".join(boxes)))
        self.legend += [(_shade(k), "+" * (k > 0) + number(k * reach / 5, 2)) for k in (-5, -2, 0, 2, 5)]
        return self


def _shade(step: int) -> str:
    return f"cell {'s1' if step > 0 else 's0'} shade{abs(step)}"


class Dot(NamedTuple):
    style: str
    place: float
    ends: tuple[float, float] | None
    value: str


@dataclass
class Ladder:
    """A labelled rung for each level, word or candidate. Labels are ordinary text, so long ones wrap."""

    kind: ClassVar[str] = "ladder"
    title: str
    x: Scale
    labels: Sequence[str]
    caption: str = ""
    origin: float = 0.0
    legend: list[tuple[str, str]] = field(default_factory=list)
    series: list[list[Dot]] = field(default_factory=list)

    def points(
        self, values: Array, style: str | Sequence[str], margins: Array | None = None, name: str | None = None
    ) -> Self:
        reach = np.full(len(values), np.nan) if margins is None else margins
        places, lows, highs = (self.x(values + side).clip(0, 100).tolist() for side in (0, -reach, reach))
        styles = [style] * len(values) if isinstance(style, str) else style
        ends = [pair if np.isfinite(size) else None for pair, size in zip(zip(lows, highs), reach)]
        self.series.append(list(map(Dot, styles, places, ends, map(number, values))))
        self.legend += [(styles[0], name)] if name is not None else []
        return self
