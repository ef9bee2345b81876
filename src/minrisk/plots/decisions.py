"""Figures of decisions."""

from typing import Any

import numpy as np

from minrisk.errors import printable
from minrisk.plots.canvas import add_legend, log_scale_from, new_figure

_MOST_NUMBERED = 15


def plot_confusion(
    confusion: np.ndarray, classes: np.ndarray, decisions: np.ndarray, title: str, ax: Any = None
) -> Any:
    """True classes by decisions, shaded by the share of each class."""
    ax = ax or new_figure(min(2.5 + 0.9 * len(decisions), 16), min(1.8 + 0.7 * len(classes), 12)).subplots()
    totals = confusion.sum(axis=1, keepdims=True)
    shares = confusion / np.where(totals > 0, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), weight in np.ndenumerate(confusion) if max(confusion.shape) <= _MOST_NUMBERED else ():
        text = f"{weight:,.0f}" if weight == round(weight) or weight >= 100 else f"{weight:.3g}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    # Dollar signs in a label are no formula.
    ax.set_xticks(range(len(decisions)), [printable(label) for label in decisions], parse_math=False)
    ax.set_yticks(range(len(classes)), [printable(label) for label in classes], parse_math=False)
    ax.set(xlabel="Decision", ylabel="Truth", title=title)
    return ax


def wilson_interval(y: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At 95%, for a share `y` of `n` rows."""
    middle, reach = (n * y + 1.92) / (n + 3.84), 1.96 * np.sqrt(n * y * (1 - y) + 0.96) / (n + 3.84)
    return middle - reach, middle + reach


def plot_reliability(bins: dict[Any, tuple[Any, Any, Any]], title: str, ax: Any = None) -> Any:
    """For each class: its bins' mean probabilities, frequencies and rows. Bars are Wilson's 95% intervals."""
    ax, lines = ax or new_figure(5, 4).subplots(), []
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for probability, frequency, rows in bins.values():
        x, y, n = (values[rows > 0] for values in (probability, frequency, rows))
        lines += ax.plot(x, y, marker="o", markersize=4)
        ax.vlines(x, *wilson_interval(y, n), color=lines[-1].get_color(), alpha=0.35)
    add_legend(ax, lines, [printable(label) for label in bins])
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", title=title)
    return ax


def plot_thresholds(curves: dict[Any, Any], own_cost: float, break_even: float | None, ax: Any = None) -> Any:
    """For each class, thresholds and mean costs. The scale is of log odds, since costs can be very uneven."""
    ax = ax or new_figure(5, 4).subplots()
    lines, names = [ax.plot(*curve)[0] for curve in curves.values()], [printable(label) for label in curves]
    if np.isfinite(own_cost):
        lines.append(ax.axhline(own_cost, color="grey", linestyle="--"))
        names.append("this rule")
    if break_even is not None:
        lines.append(ax.axvline(break_even, color="grey", linestyle=":"))
        names.append(f"break-even, {break_even:.3g}")
    costs = np.concatenate([curve[1] for curve in curves.values()])
    if costs.min() > 0 and log_scale_from(costs) is not None:
        ax.set_yscale("log")
    ax.set_xscale("logit")
    ax.xaxis.get_major_locator().set_params(nbins=6)
    ax.xaxis.set_major_formatter("{x:.10g}")
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    add_legend(ax, lines, names)
    ax.set(xlabel="Act on the class above this probability", ylabel="Mean cost", title="Cost by threshold")
    return ax


def plot_rejection(shares: np.ndarray, errors: np.ndarray, own_share: float, ax: Any = None) -> Any:
    ax = ax or new_figure(5, 4).subplots()
    ax.plot(shares, errors)
    if own_share:
        line = ax.axvline(own_share, color="grey", linestyle="--")
        add_legend(ax, [line], [f"this rule rejects {own_share:.1%}"])
    ax.set_ylim(bottom=0)
    ax.set(xlabel="Share rejected, least sure first", ylabel="Error rate of the rest", xlim=(0, 1))
    ax.set_title("Error by share rejected")
    return ax
