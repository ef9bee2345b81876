"""Figures of a search over subsets."""

from typing import Any

import numpy as np

from minrisk.plots.canvas import new_figure, short
from minrisk.plots.paths import draw_losses

_MOST_COLUMNS = 40


def plot_subsets(
    values: np.ndarray,
    subsets: list[list[Any]],
    lower_bounds: np.ndarray | None,
    criterion: np.ndarray | None,
    criterion_name: str | None,
    **losses: Any,
) -> Any:
    """Which columns each size holds, above the losses. `losses` are the arguments of `draw_losses`."""
    from matplotlib.ticker import MaxNLocator

    order = np.argsort(values)
    labels = list(dict.fromkeys(label for k in order for label in subsets[k]))
    row_of = {label: row for row, label in enumerate(labels[:_MOST_COLUMNS])}
    heights = [0.6 + 0.2 * max(len(row_of), 3), 2.6] + [1.8] * (criterion is not None)
    figure = new_figure(8, 0.6 + sum(heights))
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    held = [
        (size, row_of[label]) for size, subset in zip(values, subsets) for label in subset if label in row_of
    ]
    sizes, rows = np.reshape(held, (-1, 2)).T
    axes[0].barh(rows, 0.9, height=0.8, left=sizes - 0.45)
    names = [short(label, 30) if isinstance(label, str) else f"x{label}" for label in row_of]
    axes[0].set_yticks(range(len(names)), names, parse_math=False)  # Dollar signs in a name are no formula.
    axes[0].set_ylim(max(len(names), 1) - 0.4, -0.6)
    if len(labels) > len(row_of):
        axes[0].set_title(f"The first {len(row_of)} of {len(labels):,} columns to enter", fontsize="medium")
    train_loss = losses["train_loss"]
    if lower_bounds is not None and np.any(lower_bounds < train_loss):
        style = {"color": "0.85", "label": "Where the best subset may lie"}
        axes[1].fill_between(values[order], lower_bounds[order], train_loss[order], **style)
    if criterion is not None:
        axes[2].plot(values[order], criterion[order], marker="o", markersize=3, color="C3")
        axes[2].set_ylabel(criterion_name)
    draw_losses(axes[1], axes, values, **losses)
    axes[-1].set_xlabel("size")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
