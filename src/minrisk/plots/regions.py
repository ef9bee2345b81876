"""The figure of a classifier's answers over two columns."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import printable
from minrisk.plots.canvas import add_legend, new_figure, short

_MOST_NAMED = 16
_NEUTRAL = (0.35, 0.35, 0.35)
_MARKERS = "os^Dv"
_REGION_TINT = 0.25
_RING: dict[str, Any] = {"facecolors": "none", "edgecolors": "black", "linewidths": 0.6}


class Regions(NamedTuple):
    """`codes`, and `scores` if there are margins, are matrices of `ys` by `xs`."""

    xs: np.ndarray
    ys: np.ndarray
    codes: np.ndarray
    scores: np.ndarray | None


class Points(NamedTuple):
    xy: np.ndarray
    codes: np.ndarray
    is_support: np.ndarray


def draw_regions(
    regions: Regions,
    points: Points,
    labels: Sequence[Any],
    axis_names: Sequence[str],
    caption: str,
    grey_label: Any = None,
    ax: Any = None,
) -> Any:
    """Codes are positions in `labels`, or -1 for a point without one."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    ax = ax or new_figure(8, 5.5).subplots()
    colors = np.vstack([_palette(len(labels)), _NEUTRAL])
    colors[[k for k, label in enumerate(labels) if label == grey_label]] = _NEUTRAL
    tints = 1 - _REGION_TINT * (1 - colors)
    box = (*regions.xs[[0, -1]], *regions.ys[[0, -1]])
    ax.imshow(tints[regions.codes], origin="lower", extent=box, aspect="auto", interpolation="bilinear")

    size = np.clip(6000 / max(len(points.xy), 1), 7, 28)
    entries: list[tuple[Any, Any]] = []
    for code in np.union1d(regions.codes, points.codes):
        parts = [Patch(facecolor=tints[code])] if (regions.codes == code).any() else []
        if (is_chosen := points.codes == code).any():
            style = {"color": colors[code], "marker": _MARKERS[code % len(_MARKERS)] if code >= 0 else "o"}
            parts.append(ax.scatter(*points.xy[is_chosen].T, size, linewidths=0, clip_on=False, **style))
        entries.append((tuple(parts), labels[code] if code >= 0 else "Unlabelled rows"))
    if len(entries) > _MOST_NAMED + 1:
        entries[_MOST_NAMED:] = [(Patch(visible=False), f"and {len(entries) - _MOST_NAMED:,} more")]
    if regions.scores is not None:
        lines: Any = (([0], "solid", "Boundary"), ([-1, 1], "dashed", "Margins"))
        for levels, line, name in lines:
            if crossed := [level for level in levels if regions.scores.min() < level < regions.scores.max()]:
                ax.contour(
                    *regions[:2], regions.scores, crossed, colors="black", linewidths=1, linestyles=line
                )
                entries.append((Line2D([], [], color="black", linewidth=1, linestyle=line), name))
    if points.is_support.any():
        entries.append((ax.scatter(*points.xy[points.is_support].T, 3 * size, **_RING), "Support vectors"))

    ax.set(xlim=box[:2], ylim=box[2:])
    ax.set_title(textwrap.fill(printable(caption), 90), fontsize="small", loc="left", parse_math=False)
    handles, names = zip(*entries)
    add_legend(ax, handles, list(map(short, names)), loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_xlabel(short(axis_names[0]), parse_math=False)
    ax.set_ylabel(short(axis_names[1]), parse_math=False)
    return ax.figure


def _palette(n_colors: int) -> np.ndarray:
    from matplotlib import colormaps

    distinct = np.delete(colormaps["tab10"](range(10)), 7, axis=0)  # Its grey would read as a rejection.
    # Steps of the golden ratio keep neighbouring classes apart in hue, however many there are.
    colors = (
        distinct if n_colors <= len(distinct) else colormaps["turbo"]((0.1 + 0.618 * np.arange(n_colors)) % 1)
    )
    return colors[:n_colors, :3]
