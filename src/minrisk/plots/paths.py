"""Figures of a path."""

from typing import Any

import numpy as np
import scipy.sparse

from minrisk.plots.canvas import add_legend, log_scale_from, new_figure, set_log_scale, short

_MOST_LINES, _MOST_NAMED = 200, 8


def plot_path(
    values: np.ndarray,
    train_loss: np.ndarray,
    knob: str,
    loss_name: str,
    coefs: Any,
    terms: list[str] | None,
    scales: np.ndarray | None,
    cv_loss: np.ndarray | None,
    cv_se: np.ndarray | None,
    chosen: int | None,
) -> Any:
    """The losses against the knob and, if there are any, the coefficients above them."""

    n_panels = 1 if coefs is None else 2
    figure = new_figure(8, 1 + 2.8 * n_panels)
    axes = figure.subplots(n_panels, sharex=True, squeeze=False)
    ax = axes[-1, 0]
    draw_losses(ax, axes[:, 0], values, train_loss, loss_name, cv_loss, cv_se, chosen)
    if knob != "shrinkage" and (below := log_scale_from(values)) is not None:
        set_log_scale(ax.xaxis, values.min(), below)
    ax.set_xlabel(knob)
    if coefs is not None:
        _draw_coefficients(axes[0, 0], values, np.argsort(values), coefs, terms, scales)
    return figure


def draw_losses(
    ax: Any,
    panels: Any,
    values: np.ndarray,
    train_loss: np.ndarray,
    loss_name: str,
    cv_loss: np.ndarray | None,
    cv_se: np.ndarray | None,
    chosen: int | None,
) -> None:
    """The chosen value is marked in all `panels`."""
    order = np.argsort(values)
    ax.plot(values[order], train_loss[order], color="0.45", label="Training")
    if cv_loss is not None and cv_se is not None:
        style = {"marker": "o", "markersize": 3, "elinewidth": 0.7, "color": "C3"}
        ax.errorbar(
            values[order], cv_loss[order], cv_se[order], label="Held out, ± 1 standard error", **style
        )
    if chosen is not None:
        for panel in panels:
            label = f"Chosen: {values[chosen]:.3g}" if panel is ax else None
            panel.axvline(values[chosen], color="black", linestyle=":", label=label)
    ax.set_ylabel(f"Mean {loss_name}")
    ax.legend(frameon=False)


def _draw_coefficients(
    ax: Any,
    values: np.ndarray,
    order: np.ndarray,
    coefs: Any,
    terms: list[str] | None,
    scales: np.ndarray | None,
) -> None:
    n_terms, has_classes = coefs.shape[-1], len(coefs.shape) == 3
    flat = scipy.sparse.csc_array(coefs.reshape(len(values), -1))
    weights = np.resize(np.ones(1) if scales is None else scales, flat.shape[1])
    sizes = np.asarray(abs(flat).mean(axis=0)) * weights
    drawn = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_LINES)]
    lines, handles, names = flat[:, drawn].toarray()[order] * weights[drawn], [], []
    ax.plot(values[order], lines[:, _MOST_NAMED:], color="0.8", linewidth=0.7)
    for line, position in zip(lines.T[:_MOST_NAMED], drawn):
        k, j = divmod(position, n_terms)
        handles += ax.plot(values[order], line)
        names.append((f"term {j}" if terms is None else short(terms[j], 30)) + (f", class {k}" * has_classes))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_ylabel("Coefficient" if scales is None else "Effect of one standard deviation")
    if handles:
        add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
