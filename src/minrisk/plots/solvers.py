"""Figures that compare solvers. A run is a fitted estimator, a result of `minimize`, or a history."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minrisk.errors import InputError
from minrisk.plots.canvas import add_legend, new_figure, short

_GRID, _LEVELS, _MOST_MARKERS = 121, 16, 60
_SHADE = (0, 0, 0, 0.12)


def plot_histories(runs: Mapping[str, Any], minimum: float | None = None) -> Any:
    """Each run's distance above the minimum, against iterations and against time.

    The minimum is by default the least value of any run. Values that reach it lie on a dotted floor.
    """
    from matplotlib.ticker import EngFormatter

    histories = _histories(runs)
    values = [np.asarray(history.values, float) for history in histories.values()]
    finite = np.concatenate([each[np.isfinite(each)] for each in values])
    if not len(finite):
        raise InputError("No run has a finite value to draw.")
    if minimum is None:
        minimum = finite.min()
    elif not (isinstance(minimum, int | float | np.number) and np.isfinite(minimum)):
        raise InputError(f"minimum must be a finite number; got {minimum!r}.")
    gaps = finite - minimum
    floor = gaps[gaps > 0].min() / 10 if gaps.max() > 0 else 1e-16
    # One run that diverges, or that closes in on zero without end, must not flatten the others.
    start = max((each[0] - minimum for each in values if len(each) and np.isfinite(each[0])), default=0)
    floor, ceiling = max(floor, 1e-20 * start), 1e4 * start if start > 0 else 1e100

    figure = new_figure(10, 4)
    panels = figure.subplots(1, 2, sharey=True)
    panels[0].set(yscale="log", ylim=(max(gaps.min(), floor) / 3, 3 * np.clip(gaps.max(), floor, ceiling)))
    seconds = [np.asarray(history.seconds, float) for history in histories.values()]
    steps = [np.arange(len(each)) for each in values]
    for ax, spans, label in zip(panels, (steps, seconds), ("Iterations", "Time")):
        lines = [
            ax.plot(span, np.clip(each - minimum, floor, 10 * ceiling), **_style(k, len(each)))[0]
            for k, (span, each) in enumerate(zip(spans, values))
        ]
        if gaps.min() <= floor:
            ax.axhline(floor, color="0.6", linestyle=":", linewidth=0.8)
        ax.set_xlabel(label)
        _scale_for_unequal_runs(ax, spans)
    if not np.isfinite(np.concatenate(seconds)).any():
        panels[1].text(0.5, 0.5, "No times were kept", ha="center", transform=panels[1].transAxes)
        panels[1].set_xticks([])
    panels[0].set_ylabel("Objective above the minimum")
    panels[0].xaxis.set_major_formatter("{x:,g}")
    panels[1].xaxis.set_major_formatter(EngFormatter("s"))
    add_legend(figure, lines, list(map(short, histories)), loc="outside right upper")
    return figure


def plot_tracks(
    f: Callable[[np.ndarray], float], runs: Mapping[str, Any], constraint: Any = None, limits: Any = None
) -> Any:
    """Each run's track over the contours of f, a function of two variables.

    Points outside the constraint are shaded. `limits` is `((left, right), (bottom, top))`.
    """
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    if not callable(f):
        raise InputError(f"f must be a function; got {type(f).__name__}.")
    histories = _histories(runs)
    tracks = [_track(name, history) for name, history in histories.items()]
    limits = _limits_around(tracks) if limits is None else _checked_limits(limits)
    xs, ys = (np.linspace(low, high, _GRID) for low, high in limits)
    heights = _on_grid(f, xs, ys)
    if heights.mask.all():
        raise InputError(f"f is not finite anywhere within {limits.tolist()}; it must take two numbers.")

    figure = new_figure(8, 5.5)
    ax = figure.subplots()
    # Levels enclose growing shares of the area, whatever the function's range. Low ones show the valleys.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.03, 0.98, _LEVELS) ** 2))
    ax.contour(xs, ys, heights, levels, colors="0.7", linewidths=0.7, linestyles="solid")
    handles: list[Any] = []
    names = [*histories, "Start", "End"]
    for k, track in enumerate(tracks):
        # A diverging track would cross the picture again and again.
        shown = track[:5] if _diverges(track) else track.clip(-1e100, 1e100)
        handles += ax.plot(*shown.T, **_style(k, len(shown)))
        color = handles[-1].get_color()
        ax.plot(*track[0], marker="o", color=color, markerfacecolor="white", zorder=3)
        ax.plot(*track[-1], marker="*", color=color, markersize=13, markeredgecolor="white", zorder=3)
    handles += [Line2D([], [], linestyle="", marker=m, color="black", fillstyle="none") for m in "o*"]
    if constraint is not None:
        xs, ys = (np.linspace(low, high, 3 * _GRID) for low, high in limits)  # An edge shows its steps.
        is_inside = _on_grid(constraint.contains, xs, ys).filled(0)
        ax.contourf(xs, ys, is_inside, [-1, 0.5], colors=[_SHADE])
        handles.append(Patch(facecolor=_SHADE))
        names.append("Outside the constraint")
    ax.set(xlim=limits[0], ylim=limits[1], xlabel="x[0]", ylabel="x[1]")
    width, height = np.ptp(limits, axis=1)
    if 1 / 3 <= width / height <= 3:  # So that steepest descent crosses the contours at right angles.
        ax.set_aspect("equal")
    add_legend(figure, handles, list(map(short, names)), loc="outside right upper")
    return figure


def _histories(runs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(runs, Mapping) or not runs:
        raise InputError("runs must map one or more names to fitted models or results of minimize.")
    histories = {name: getattr(run, "history_", getattr(run, "history", run)) for name, run in runs.items()}
    for name, history in histories.items():
        if not all(hasattr(history, field) for field in ("values", "seconds", "points")):
            raise InputError(f"The run {name!r} has no history. Pass a fitted model or a result of minimize.")
    return histories


def _style(position: int, n_points: int) -> dict[str, Any]:
    marker = "." if n_points <= _MOST_MARKERS else ""
    return {"color": f"C{position}", "linestyle": ("-", "--", ":")[position // 10 % 3], "marker": marker}


def _scale_for_unequal_runs(ax: Any, spans: list[np.ndarray]) -> None:
    """A log axis that still shows zero, if the shortest run would otherwise be a sliver."""
    ends = [span[-1] for span in spans if len(span) and span[-1] > 0]
    if ends and max(ends) > 10 * min(ends):
        threshold = 10 ** np.floor(np.log10(min(ends) / 2))
        threshold = max(threshold, 1) if spans[0].dtype.kind == "i" else threshold
        ax.set_xscale("symlog", linthresh=threshold, linscale=0.4)
        ax.set_xlim(-0.1 * threshold, 1.3 * max(ends))
    else:
        ax.locator_params("x", nbins=5, integer=spans[0].dtype.kind == "i")


def _track(name: str, history: Any) -> np.ndarray:
    if history.points is None or not len(history.points):
        raise InputError(f"The run {name!r} did not keep its points, so it has no track.")
    track = np.reshape(history.points, (len(history.points), -1)).astype(float)
    if track.shape[1] != 2:
        raise InputError(f"A track needs two variables; the run {name!r} has {track.shape[1]}.")
    if not np.isfinite(track[0]).all():
        raise InputError(f"The run {name!r} does not start at a finite point.")
    return track[np.isfinite(track).all(axis=1)]


def _limits_around(tracks: list[np.ndarray]) -> np.ndarray:
    """A box with a margin. A track that diverges leaves it, so that the others can be seen."""
    points = np.concatenate([track[:2] if _diverges(track) else track for track in tracks])
    low, high = points.min(axis=0), points.max(axis=0)
    margins = 0.15 * np.where(high > low, high - low, (high - low).max() or np.abs(high).max() or 1)
    return np.column_stack([low - margins, high + margins])


def _diverges(track: np.ndarray) -> bool:
    moves = np.abs(np.diff(track / 2, axis=0)).max(axis=1)  # Halved, so that no difference overflows.
    return len(moves) > 1 and moves[-1] == moves.max() and moves[-1] / 100 > moves[0]


def _checked_limits(limits: Any) -> np.ndarray:
    try:
        box = np.array(limits, float).reshape(2, 2)
        if np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all():
            return box
    except (TypeError, ValueError):
        pass
    raise InputError(f"limits must be ((left, right), (bottom, top)), each rising; got {limits!r}.")


@np.errstate(all="ignore")
def _on_grid(f: Callable[[np.ndarray], Any], xs: np.ndarray, ys: np.ndarray) -> np.ma.MaskedArray:
    """Masked outside the function's domain."""

    def at(point: np.ndarray) -> float:
        try:
            value = np.asarray(f(point))
        except (ValueError, ArithmeticError):
            return np.nan
        if value.size != 1:
            raise InputError(f"f must return one number, not shape {value.shape}.")
        return np.nan if value.dtype.kind == "c" else value.item()

    return np.ma.masked_invalid(np.array([[at(np.array([x, y])) for x in xs] for y in ys], float))
