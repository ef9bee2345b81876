"""Figures of many fits of one model."""

from typing import Any

import numpy as np

from minrisk.errors import InputError
from minrisk.plots.canvas import log_scale_from, new_figure, set_log_scale, short

Array = np.ndarray
_COLOURS = {"Loss": "black", "Noise": "0.55", "Variance": "C0", "Net variance": "C0"}
_MOST_BARS = 30


def plot_trade_off(
    values: Array, labels: list[str], terms: dict[str, Array], knob: str, loss_name: str, ax: Any
) -> Any:
    """Curves along numbers, and otherwise a group of bars for each value."""
    ax = ax or new_figure(7, 4.2).subplots()
    if values.dtype.kind in "iuf" and len(values) > 1 and np.isfinite(values).all():
        _draw_curves(ax, values, labels, terms)
    else:
        places, width = np.arange(len(values)), 0.8 / len(terms)
        for k, (name, heights) in enumerate(terms.items()):
            ax.bar(
                places - 0.4 + (k + 0.5) * width, heights, width, label=name, color=_COLOURS.get(name, "C3")
            )
        ax.set_xticks(places, [label[:24] for label in labels], parse_math=False)
        ax.margins(y=0.25)
    ax.set_xlabel(knob, parse_math=False)
    ax.set_ylabel(f"Mean {loss_name}")
    ax.legend(frameon=False)
    return ax.figure


def _draw_curves(ax: Any, values: Array, labels: list[str], terms: dict[str, Array]) -> None:
    order, loss = np.argsort(values), terms["Loss"]
    for name, heights in terms.items():
        style = {"linestyle": "--"} if name == "Noise" else {"marker": "o", "markersize": 3}
        ax.plot(values[order], heights[order], label=name, color=_COLOURS.get(name, "C3"), **style)
    best = int(loss.argmin())
    ax.axvline(values[best], color="black", linestyle=":", linewidth=1, label=f"Best: {labels[best]}")
    if (below := log_scale_from(values)) is not None:
        set_log_scale(ax.xaxis, values.min(), below)
    elif values.dtype.kind != "f":
        ax.locator_params("x", integer=True)
    least = min(heights.min() for heights in terms.values())
    if loss.max() > 30 * loss.min() > 0 and least >= 0:  # One wild end must not flatten the rest.
        ax.set(yscale="log", ylim=(max(least / 2, loss.min() / 300), 2 * loss.max()))
    elif least >= 0:
        ax.set_ylim(bottom=0)


def plot_fits(
    x: Array | None,
    each: Array,
    average: Array,
    truth: Array,
    is_known: bool,
    titles: list[str],
    x_name: str,
    answer_name: str,
    axes: Any,
) -> Any:
    """A panel for each title. `each` is panels by fits by rows; `truth` is only targets unless `is_known`."""
    if axes is None:
        axes = new_figure(1.5 + 3 * len(titles), 3.6).subplots(1, len(titles), sharey=True)
    if len(axes := np.ravel(axes)) != len(titles):
        raise InputError(f"axes must hold one Axes for each of the {len(titles)} values; got {len(axes)}.")
    for ax, fits, mean, title in zip(axes, each, average, titles):
        across = mean if x is None else x
        order = np.argsort(across)
        style = {"marker": ".", "linestyle": "", "markersize": 2} if x is None else {"linewidth": 0.7}
        for k, fit in enumerate(fits):
            known = order[np.isfinite(fit[order])]
            ax.plot(across[known], fit[known], color="C0", alpha=0.4, label=None if k else "One fit", **style)
        if is_known and x is not None:
            ax.plot(x[order], truth[order], color="black", linestyle="--", label="Truth", zorder=3)
        else:
            label = "Truth" if is_known else "Target"
            ax.plot(across, truth, ".", color="0.5", markersize=3, label=label, zorder=1)
        known = order[np.isfinite(mean[order])]
        ax.plot(across[known], mean[known], color="C3", linewidth=2, label="Average")
        ax.set_title(title[:40], fontsize="medium", parse_math=False)
        ax.set_xlabel("Average of the fits" if x is None else short(x_name), parse_math=False)
        ax.set_ylim(_limits(each, truth))
    axes[0].set_ylabel(short(answer_name, 60), parse_math=False)
    axes[-1].legend(frameon=False, fontsize="small", markerscale=2)
    return axes[0].figure


def _limits(each: Array, truth: Array) -> tuple[float, float]:
    """A wild fit leaves the picture, so that the others can be seen."""
    values = np.r_[each[np.isfinite(each)], truth]
    low, high = np.quantile(values, [0.005, 0.995])
    reach = np.ptp(truth) or high - low or 1.0
    low, high = np.clip([low, high], [truth.min() - reach, truth.max()], [truth.min(), truth.max() + reach])
    return low - 0.1 * reach, high + 0.1 * reach


def plot_selection(shares: Array, names: Any) -> Any:

    shown = np.argsort(-shares, kind="stable")[:_MOST_BARS]
    ax = new_figure(6, 1 + 0.25 * len(shown)).subplots()
    ax.barh(range(len(shown)), shares[shown], color="C0")
    labels = [f"x{j}" if names is None else short(names[j]) for j in shown]
    ax.set_yticks(range(len(shown)), labels, parse_math=False)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel="Share of the members that use the column")
    return ax.figure
