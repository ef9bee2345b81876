"""Figures of a fitted curve with its band, or of a fitted surface, in one panel or several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import printable
from minrisk.plots.canvas import add_legend, new_figure, short

_MOST_ACROSS = 3


class Curves(NamedTuple):
    """`means` is points by curves, and `band`, if there is one, adds an axis for its two ends."""

    title: str
    means: np.ndarray
    band: np.ndarray | None


def draw_curves(
    grid: np.ndarray,
    panels: Sequence[Curves],
    rows: tuple[np.ndarray, np.ndarray | None],
    axis_names: Sequence[str],
    labels: Sequence[Any] | None,
    caption: str,
) -> Any:
    """`rows` are the training rows' places and targets; without targets they make a rug."""
    figure, axes = _panels([panel.title for panel in panels], axis_names, caption)
    for ax, (_, means, band) in zip(axes, panels):
        if rows[1] is None:
            ax.plot(rows[0], np.zeros(len(rows[0])), "|", color="0.5", alpha=0.4)
        else:
            ax.scatter(*rows, _dot_size(len(rows[0])), color="0.55", linewidths=0, alpha=0.6)
        lines = ax.plot(grid, means)
        ax.set_ylim(ax.get_ylim())  # A wide band in a gap of the data must not flatten the curve.
        for k, line in enumerate(() if band is None else lines):
            assert band is not None
            ax.fill_between(grid, *band[:, k].T, color=line.get_color(), alpha=0.25, linewidth=0)
    if labels is not None:
        add_legend(figure, lines, list(map(short, labels)), loc="outside right center")
    return figure


def draw_surfaces(
    grids: Sequence[np.ndarray],
    panels: Sequence[tuple[str, np.ndarray]],
    rows: np.ndarray,
    axis_names: Sequence[str],
    caption: str,
) -> Any:
    """A panel is a title and a matrix, second grid by first, with NaN where it is not to be drawn.

    The third of `axis_names` names the colours, which all panels share.
    """
    from matplotlib.ticker import MaxNLocator

    figure, axes = _panels([title for title, _ in panels], axis_names, caption)
    heights = np.array([matrix for _, matrix in panels])
    levels = MaxNLocator(14).tick_values(np.nanmin(heights), np.nanmax(heights))
    for ax, matrix in zip(axes, heights):
        filled = ax.contourf(*grids, matrix, levels)
        ax.scatter(*rows, _dot_size(rows.shape[1]) / 2, color="black", linewidths=0, alpha=0.4)
    figure.colorbar(filled, ax=axes).set_label(short(axis_names[2]), parse_math=False)
    return figure


def _panels(titles: Sequence[str], axis_names: Sequence[str], caption: str) -> tuple[Any, list[Any]]:

    across = min(len(titles), _MOST_ACROSS)
    down = -(-len(titles) // across)
    size = (7.5, 4.8) if len(titles) == 1 else (1 + 3.4 * across, 1 + 2.8 * down)
    figure = new_figure(*size)
    axes = list(figure.subplots(down, across, sharex=True, squeeze=False).flat)
    for spare in axes[len(titles) :]:
        spare.remove()
    for k, (ax, title) in enumerate(zip(axes, titles)):
        ax.set_title(printable(title), fontsize="medium", parse_math=False)  # Dollar signs are no formula.
        if k + across >= len(titles):
            ax.set_xlabel(short(axis_names[0]), parse_math=False)
            ax.tick_params(labelbottom=True)
        if k % across == 0:
            ax.set_ylabel(short(axis_names[1]), parse_math=False)
    figure.suptitle(printable(caption), fontsize="small", parse_math=False, wrap=False)
    return figure, axes[: len(titles)]


def _dot_size(n_rows: int) -> float:
    return float(np.clip(4000 / n_rows, 3, 18))
