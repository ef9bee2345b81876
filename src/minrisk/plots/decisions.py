"""Figures of decisions."""

from typing import Any

import numpy as np

from minrisk.errors import printable


def plot_confusion(
    confusion: np.ndarray, classes: np.ndarray, decisions: np.ndarray, title: str, ax: Any = None
) -> Any:
    """True classes by decisions, shaded by the share of each class."""
    if ax is None:
        import matplotlib.pyplot as plt

        size = (2.5 + 0.9 * len(decisions), 1.8 + 0.7 * len(classes))
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    totals = confusion.sum(axis=1, keepdims=True)
    shares = confusion / np.where(totals > 0, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), weight in np.ndenumerate(confusion):
        text = f"{weight:,.0f}" if weight == round(weight) or weight >= 100 else f"{weight:.3g}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    # Dollar signs in a label are no formula.
    ax.set_xticks(range(len(decisions)), [printable(label) for label in decisions], parse_math=False)
    ax.set_yticks(range(len(classes)), [printable(label) for label in classes], parse_math=False)
    ax.set(xlabel="Decision", ylabel="Truth", title=title)
    return ax
