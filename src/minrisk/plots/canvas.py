"""What the figures share. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minrisk.errors import printable


def new_figure(width: float, height: float) -> Any:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def short(text: Any, most: int = 40) -> str:
    """Users' text, to be drawn with parse_math=False, since its dollar signs are no formula."""
    return printable(text)[:most]


def add_legend(owner: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """To an Axes or a Figure. The names are drawn as they are, with any "$" or leading "_"."""
    legend = owner.legend(handles, [""] * len(names), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names):
        text.set(text=name, parse_math=False)


def log_scale_from(values: np.ndarray) -> float | None:
    """The least positive value, if they are of very different sizes and none is negative."""
    positive = values[np.isfinite(values) & (values > 0)]
    is_wide = len(positive) and values.min() >= 0 and positive.max() > 20 * positive.min()
    return positive.min() if is_wide else None


def set_log_scale(side: Any, least: float, straight_below: float) -> None:
    """`side` is an x or y axis. To reach a `least` value of 0, the scale turns straight near it."""
    set_scale = getattr(side.axes, f"set_{side.axis_name}scale")
    if least > 0:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=straight_below)
