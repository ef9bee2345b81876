"""Figures of a path."""

from typing import Any

import numpy as np
import scipy.sparse

from minrisk.errors import printable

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
    import matplotlib.pyplot as plt

    n_panels = 1 if coefs is None else 2
    figure, axes = plt.subplots(
        n_panels, sharex=True, squeeze=False, figsize=(8, 1 + 2.8 * n_panels), layout="constrained"
    )
    ax = axes[-1, 0]
    draw_losses(ax, axes[:, 0], values, train_loss, loss_name, cv_loss, cv_se, chosen)
    positive = values[values > 0]
    if knob != "shrinkage" and len(positive) and positive.max() > 20 * positive.min():
        ax.set_xscale(
            **({"value": "log"} if values.min() > 0 else {"value": "symlog", "linthresh": positive.min()})
        )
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
        names.append(
            (f"term {j}" if terms is None else printable(terms[j])[:30]) + (f", class {k}" * has_classes)
        )
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_ylabel("Coefficient" if scales is None else "Effect of one standard deviation")
    if handles:
        legend = ax.legend(handles, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)  # Dollar signs in a name are no formula.
