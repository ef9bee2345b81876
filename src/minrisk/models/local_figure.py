"""What the figure of a local fit shows."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from minrisk.errors import InputError, listed
from minrisk.models.local_fit import LocalFit, LocalRows
from minrisk.plots.curves import Curves, draw_curves, draw_surfaces
from minrisk.solvers.local.cloud import distinct

Array = np.ndarray
_MOST_DOTS, _CURVE_POINTS, _SURFACE_POINTS = 4000, 200, 60


def draw_local(fit: LocalFit, spans: list[float], columns: Any, level: float, classes: Array | None) -> Any:
    rows, space = fit.rows, fit.rows.space
    axes, names = _chosen_axes(rows, columns), space.names()
    fits = [
        fit if span == fit.span else LocalFit.of(rows, span, fit.degree, fit.tol, fit.robust_iterations)
        for span in spans
    ]
    shown = np.random.default_rng(0).permutation(len(rows.y))[:_MOST_DOTS]
    dots = np.array([space.in_user_units(j, rows.points[j, shown]) for j in axes])
    grids = [_grid(rows.points[j], _CURVE_POINTS if len(axes) == 1 else _SURFACE_POINTS) for j in axes]
    typical, held = _typical_point(rows, axes)
    points = np.repeat(typical[:, None], np.prod([len(grid) for grid in grids]), axis=1)
    points[axes] = [mesh.ravel() for mesh in np.meshgrid(*grids)]
    grids = [space.in_user_units(j, grid) for j, grid in zip(axes, grids)]
    several = classes is not None and len(classes) > 2
    height = "Mean" if classes is None else "Probability" + f" of {classes[-1]}" * (not several)
    labels = [*(names[j] for j in axes), height + " at offset 0" * (rows.offset is not None)]
    if len(axes) == 1:
        panels = [_curves(each, points, level) for each in fits]
        caption = held + f"The band has {100 * level:g}% pointwise intervals." * (panels[0].band is not None)
        own = (dots[0], None if several else _targets(rows)[shown])
        return draw_curves(grids[0], panels, own, labels, list(classes) if several else None, caption)  # type: ignore[arg-type]
    inside, surfaces = _are_inside(points[axes], rows.points[axes]), []
    for each in fits:
        means = np.full((points.shape[1], each.loss.n_outputs + several), np.nan)
        means[inside] = each.loss.mean(each.scores(points[:, inside], None).values).T.reshape(
            inside.sum(), -1
        )
        for k, column in enumerate(means.T):
            title = f"Span {each.span:g}" + (f", {classes[k]}" if classes is not None and several else "")
            surfaces.append((title, column.reshape(len(grids[1]), -1)))
    return draw_surfaces(grids, surfaces, dots, labels, held)


def _chosen_axes(rows: LocalRows, columns: Any) -> list[int]:
    space = rows.space
    names = [name for name, term in zip(space.names()[: space.n_numbers], space.terms) if term]
    if not names:
        raise InputError("The figure needs a numeric predictor that varies, and this model has none.")
    if columns is None:
        return [0, 1][: len(names)]
    columns = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
    is_position = [not isinstance(c, str) and c in range(space.schema.n_columns) for c in columns]
    wanted = [space.schema.name(c) if numbered else c for c, numbered in zip(columns, is_position)]
    if not (len(wanted) == len(set(wanted)) in (1, 2) and set(wanted) <= set(names)):
        raise InputError(f"columns must be one or two of {listed(names)}; got {columns!r}.")
    return [names.index(name) for name in wanted]


def _grid(values: Array, size: int) -> Array:
    """Even steps, and as many again where the rows are."""
    shares = np.linspace(0, 1, size)
    return np.union1d(
        np.interp(shares, (0, 1), (values.min(), values.max())), np.quantile(values, shares[::2])
    )


def _typical_point(rows: LocalRows, axes: list[int]) -> tuple[Array, str]:
    """Numbers at their medians and levels at their commonest pattern; and that in words."""
    space, point = rows.space, np.array([rows.median(values) for values in rows.points])
    if space.n_indicators:
        patterns = distinct(rows.points[space.n_numbers :])
        point[space.n_numbers :] = patterns.points[:, np.bincount(patterns.positions, rows.weights).argmax()]
    held = [
        f"{name} = {space.in_user_units(j, point[j]):.4g}"
        for j, name in enumerate(space.names())
        if j not in axes
    ]
    return point, f"At {', '.join(held)}. " if held else ""


def _curves(fit: LocalFit, points: Array, level: float) -> Curves:
    eta = fit.scores(points, None).values
    means = fit.loss.mean(eta).T.reshape(points.shape[1], -1)
    band = (
        fit.evidence.intervals(points, eta, level).reshape(*means.shape, 2)
        if fit.evidence.has_errors
        else None
    )
    return Curves(f"Span {fit.span:g}", means, band)


def _targets(rows: LocalRows) -> Array:
    """As they would be at offset 0, where the link says how."""
    link = getattr(rows.loss, "link", None)
    if rows.offset is None or link not in ("identity", "log"):
        return rows.y
    return rows.y - rows.offset if link == "identity" else rows.y * np.exp(-rows.offset)


def _are_inside(points: Array, rows: Array) -> Array:
    """Of the rows' convex hull, beyond which a surface is extrapolated."""
    try:
        faces = ConvexHull(rows.T).equations
    except QhullError:
        return np.ones(points.shape[1], dtype=bool)
    return (faces[:, :2] @ points + faces[:, 2:] <= 0.01 * np.ptp(rows, axis=1).min()).all(axis=0)
