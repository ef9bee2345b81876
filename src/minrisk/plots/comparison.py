"""The figure of several models' held-out results."""

from typing import Any

import numpy as np

from minrisk.plots.canvas import new_figure, short

Array = np.ndarray


def plot_comparison(names: list[Any], panels: dict[str, tuple[Array, Array]], seconds: Array) -> Any:
    """Each panel has the models' means, and the standard errors of their differences from the first."""
    from matplotlib.ticker import EngFormatter

    figure = new_figure(4.2 + 2.6 * len(panels), 1.4 + 0.36 * len(names))
    ratios = [*[3] * len(panels), 2]
    axes = figure.subplots(1, len(ratios), sharey=True, width_ratios=ratios)
    places = np.arange(len(names))
    for ax, (title, (means, errors)) in zip(axes, panels.items()):
        is_finite = np.isfinite(means)
        ax.errorbar(means[is_finite], places[is_finite], xerr=2 * errors[is_finite], fmt="o", color="C0")
        if is_finite[0]:
            ax.axvline(means[0], color="black", linestyle=":", linewidth=1)
        for place in places[~is_finite]:
            ax.text(0.98, place, "infinite", ha="right", va="center", transform=ax.get_yaxis_transform())
        ax.set_xlabel(f"Held-out {title}")
        ax.locator_params("x", nbins=5)
    axes[-1].barh(places, seconds, height=0.5, color="0.65")
    axes[-1].set_xlabel("Time")
    axes[-1].xaxis.set_major_formatter(EngFormatter("s"))
    axes[-1].locator_params("x", nbins=3)
    axes[0].set_yticks(places, [short(name) for name in names], parse_math=False)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    figure.suptitle("Bars: ± 2 standard errors of the difference from the first model", fontsize="medium")
    return figure
