"""Figures of what each column adds to a model's score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import printable
from minrisk.plots.canvas import new_figure, set_log_scale

Array = np.ndarray
_MOST_LINES = 10


class Axis(NamedTuple):
    """A column's numbers or level names, and the rows' shares at them if they are known."""

    column: str
    points: Array
    shares: Array | None
    n_left_out: int = 0
    has_dates: bool = False

    @property
    def has_levels(self) -> bool:
        return self.points.dtype == object


@dataclass(frozen=True)
class Effect:
    """The change in the score from its training mean, with other columns at their averages.

    values: by the points of one axis or two, and before that by `classes` if there are three or more.
    margin: half the width of a pointwise interval, if the model has standard errors.
    """

    axes: tuple[Axis, ...]
    values: Array
    margin: Array | None
    classes: list[str] | None
    scale: str

    @property
    def name(self) -> str:
        return ":".join(axis.column for axis in self.axes)

    @property
    def strength(self) -> float:
        """About the effect's standard deviation over the rows; for a pair, that of its interaction."""
        shares = [np.ones(len(a.points)) if a.shares is None else a.shares for a in self.axes]
        values = self.values
        for k, weights in enumerate(shares, -len(shares)):
            values = values - np.average(values, k, weights, keepdims=True)
        weights = reduce(np.multiply.outer, shares)
        return float(np.sqrt(np.mean(values**2 * weights) / weights.mean()))


def plot_effects(effects: Sequence[Effect]) -> Any:
    """A panel for each. Curves share one scale, so that their sizes compare."""

    n_columns = min(max(len(effects), 1), 2 if len(effects) == 4 else 3)
    n_rows = -(-max(len(effects), 1) // n_columns)
    figure = new_figure(3.7 * n_columns + 0.4, 2.8 * n_rows + 0.2)
    panels = figure.subplots(n_rows, n_columns, squeeze=False)
    for ax, effect in zip(panels.flat, effects):
        _draw_effect(ax, effect, common_limits(effects))
    for ax in panels.flat[len(effects) :]:
        ax.set_axis_off()
    return figure


def common_limits(effects: Sequence[Effect]) -> tuple[float, float]:
    """A wide band at the thin end of a column may be cut, so that it does not flatten every panel."""
    alone = [effect for effect in effects if len(effect.axes) == 1] or effects
    room = [0.0 if e.margin is None else float(np.median(e.margin)) for e in alone]
    low = min(effect.values.min() - margin for effect, margin in zip(alone, room))
    high = max(effect.values.max() + margin for effect, margin in zip(alone, room))
    padding = 0.1 * (high - low) or 1.0
    return low - padding, high + padding


def _plain(text: str, most: int = 36) -> str:
    """Dollar signs in a name are no formula."""
    text = printable(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def arranged(effect: Effect) -> tuple[tuple[Axis, ...], Array, Array | None, list[str] | None, str]:
    """For one panel: axes, values, margin, the lines' names and a label. A surface has no names."""
    axes, values, margin, names = effect.axes, effect.values, effect.margin, effect.classes
    label = f"Change in {effect.scale}"
    if len(axes) == 2:
        if names is not None:  # One panel has room for one class: the one that the pair moves most.
            k = int(np.argmax(np.ptp(values, axis=(1, 2))))
            values, margin = values[k], None if margin is None else margin[k]
            label = f"{label} of {names[k]}"
        splits = [axis.has_levels or len(axis.points) <= 2 for axis in axes]
        if not any(splits):
            return axes, values, margin, None, label
        if not splits[0] or (splits[1] and len(axes[1].points) < len(axes[0].points)):
            axes, values, margin = axes[::-1], values.T, None if margin is None else margin.T
        names = [point if isinstance(point, str) else f"{point:g}" for point in axes[0].points]
    return axes, values, margin, names, label


def moving_most(lines: Array, most: int) -> Array:
    """Their positions, in order."""
    return np.sort(np.argsort(-np.ptp(lines, axis=1), kind="stable")[:most])


def _draw_effect(ax: Any, effect: Effect, limits: tuple[float, float]) -> None:
    axes, values, margin, names, label = arranged(effect)
    label = _plain(label, 40)
    ax.spines[["top", "right"]].set_visible(False)
    if len(axes) == 2 and names is None:
        return _draw_surface(ax, axes, values, label)
    lines, margins = np.atleast_2d(values), None if margin is None else np.atleast_2d(margin)
    kept = moving_most(lines, _MOST_LINES)
    draw = _draw_levels if axes[-1].has_levels else _draw_curves
    handles = draw(ax, axes[-1], lines[kept], None if margins is None else margins[kept], label)
    if len(axes) == 1:
        (ax.set_xlim if axes[0].has_levels else ax.set_ylim)(limits)
    if names is not None:
        title = _plain(axes[0].column, 20) if len(axes) == 2 else None
        texts = [_plain(names[k], 16) for k in kept]
        ax.legend(handles, texts, title=title, fontsize="x-small", title_fontsize="x-small", frameon=False)
    more = f" ({axes[-1].n_left_out:,} rarer levels left out)" * bool(axes[-1].n_left_out)
    ax.set_title(
        " and ".join(_plain(axis.column, 36 // len(axes)) for axis in axes[::-1]) + more, fontsize="medium"
    )


def _draw_curves(ax: Any, axis: Axis, lines: Array, margins: Array | None, label: str) -> list[Any]:
    x, handles = axis.points, []
    ax.axhline(0, color="0.8", linewidth=0.8)
    for k, line in enumerate(lines):
        handles += ax.plot(x, line, color=f"C{k}", marker="o" if len(x) <= 2 else None)
        if margins is not None:
            ax.fill_between(x, line - margins[k], line + margins[k], color=f"C{k}", alpha=0.18, linewidth=0)
    if axis.shares is not None:
        rug = rug_of(axis)
        ax.plot(rug, np.full(40, 0.02), "|", color="0.4", markersize=5, transform=ax.get_xaxis_transform())
    _space(ax.xaxis, axis)
    ax.set_ylabel(label, fontsize="small")
    return handles


def rug_of(axis: Axis) -> Array:
    """Forty points, with equally many rows between each and the next."""
    assert axis.shares is not None
    return axis.points[np.searchsorted(np.cumsum(axis.shares)[:-1], (np.arange(40) + 0.5) / 40)]


def straight_below(axis: Axis) -> float | None:
    """Where a logarithmic scale should turn straight to reach 0. None if the axis needs no such scale."""
    x = axis.points
    if axis.shares is None or len(x) <= 2 or x[0] < 0 or axis.shares[x < 0.1 * x[-1]].sum() <= 0.7:
        return None
    return 10 ** np.ceil(np.log10(x[max(int(np.searchsorted(np.cumsum(axis.shares), 0.2)), 1)]))


def _space(side: Any, axis: Axis) -> None:
    """Dates as dates, and numbers on a logarithmic scale where most rows would crowd into one end."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if axis.has_dates:
        side.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        side.set_major_formatter(ConciseDateFormatter(locator))
    elif (below := straight_below(axis)) is not None:
        set_log_scale(side, axis.points[0], below)


def _draw_levels(ax: Any, axis: Axis, lines: Array, margins: Array | None, label: str) -> list[Any]:
    places, handles = np.arange(len(axis.points)), []
    ax.axvline(0, color="0.8", linewidth=0.8)
    for k, line in enumerate(lines):
        shift = 0.6 * ((k + 0.5) / len(lines) - 0.5)
        errors = None if margins is None else margins[k]
        handles.append(ax.errorbar(line, places + shift, xerr=errors, fmt="o", markersize=4, color=f"C{k}"))
    size = "small" if len(places) <= 12 else "x-small"
    ax.set_yticks(places, [_plain(name, 20) for name in axis.points], fontsize=size)
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.set_xlabel(label, fontsize="small")
    return handles


def _draw_surface(ax: Any, axes: Sequence[Axis], values: Array, label: str) -> None:
    reach = np.abs(values).max() or 1.0
    filled = ax.contourf(axes[0].points, axes[1].points, values.T, 12, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(filled, ax=ax).set_label(label, fontsize="small")
    ax.set(xlabel=_plain(axes[0].column), ylabel=_plain(axes[1].column))
    _space(ax.xaxis, axes[0])
    _space(ax.yaxis, axes[1])
    ax.set_title(" and ".join(_plain(axis.column, 18) for axis in axes), fontsize="medium")
