"""The `Path` of a subset search, and information criteria along it."""

from math import log
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.errors import InputError
from minrisk.models.estimation import Status
from minrisk.models.linear_fit import measure_name
from minrisk.models.subset_candidates import public_labels
from minrisk.models.subset_method import at_size, coefficients
from minrisk.models.subset_search import Search
from minrisk.objective.deviance import Deviance, estimates_theta
from minrisk.objective.multinomial import Multinomial, over_all_classes
from minrisk.runtime.threads import chunks
from minrisk.selection.path import MOST_DENSE_TERMS, Path
from minrisk.solvers.subsets.candidates import Found

Array = np.ndarray


def make_path(search: Search, found: Found, sizes: list[int]) -> Path:
    training, design, loss = search.training, search.design, search.training.loss
    subsets = search.finite(found, sizes)
    shown, centres = 1 + (search.status[1:] != Status.OMITTED).nonzero()[0], design.storage.term_centres()
    is_wide, slopes, intercepts = len(shown) > MOST_DENSE_TERMS, [], []
    for batch in chunks(slice(0, len(subsets)), max(2**18 // design.n_terms, 1)):
        coef = coefficients(subsets[batch], loss.n_outputs * design.n_terms)
        if loss.n_outputs > 1:
            coef = np.array([over_all_classes(row.reshape(loss.n_outputs, -1)) for row in coef])
        intercepts.append(coef[..., 0] - coef @ centres)
        coef = coef.take(shown, -1)
        slopes.append(scipy.sparse.csr_array(coef.reshape(len(coef), -1)) if is_wide else coef)
    coefs: Any = scipy.sparse.vstack(slopes) if is_wide else np.concatenate(slopes)
    factor = 1.0 if estimates_theta(loss) else loss.held_out_factor
    labels = public_labels(training.schema, search.layout)
    return Path(
        values=np.array(sizes),
        train_loss=factor * np.array([subset.value for subset in subsets]),
        knob="size",
        loss_name=measure_name(loss, estimates_theta(loss)),
        coefs=coefs.tocoo().reshape(len(sizes), -1, len(shown)) if is_wide and loss.n_outputs > 1 else coefs,
        intercepts=np.concatenate(intercepts),
        terms=None if is_wide else [training.schema.term_name(j) for j in shown.tolist()],
        scales=np.sqrt(design.moments.variance[shown]),
        subsets=[[labels[k] for k in subset.members.nonzero()[0].tolist()] for subset in subsets],
        lower_bounds=None
        if found.floors is None
        else factor * np.array([found.floors[size] for size in sizes]),
        optimal=found.floors is not None and found.is_proved,
    )


def check_has_likelihood(search: Search, name: str) -> None:
    if not isinstance(search.training.loss, Deviance | Multinomial):
        raise InputError(
            f"size={name!r} needs a likelihood, which a Loss of your own need not be. Use size='cv'."
        )


def criterion(search: Search, found: Found, sizes: list[int], name: str, tie: float | None) -> Array:
    """AIC or BIC, with a weight counting as that many rows. Tweedie losses get their quasi-likelihood's."""
    design, loss, total = search.design, search.training.loss, search.design.total_weight
    subsets = [at_size(found, size) for size in sizes]
    values, counts = np.array([s.value for s in subsets]), np.array([len(s.places) for s in subsets])
    misfit, n_shapes = 2 * values, 0
    if isinstance(loss, Deviance):
        family, n_shapes = loss.family, loss.family.n_shape_parameters
        if not family.fixed_dispersion:
            # Perfect fits differ by rounding alone, which must not choose among them.
            scales = np.maximum(misfit, max(1e-12 * misfit.max() if tie is None else 2 * tie, 1e-300))
            at_unit, one_row = search.saturated, (design.sampled_rows or design).y[:1]
            if np.isnan(at_unit):
                misfit = np.log(scales)
            else:  # The dispersion's part of each family's density is the same in every row.
                by_scale = [family.saturated(one_row, 1.0, scale)[0] for scale in (1.0, *scales)]
                misfit = 1 - 2 * (at_unit + np.array(by_scale[1:]) - by_scale[0])
        else:
            misfit = misfit - 2 * search.saturated
    scores = total * misfit + (2.0 if name == "aic" else log(total)) * (counts + n_shapes)
    for k in 1 + np.flatnonzero(np.diff(counts) == 0):  # A copy or a constant must not win by rounding.
        if abs(values[k] - values[k - 1]) <= (1e-12 * abs(values[0]) if tie is None else tie):
            scores[k] = scores[k - 1]
    if search.saturating_rows is not None:
        # Both criteria fall without end as a model nears one coefficient per row.
        scores[(counts > search.saturating_rows * loss.n_outputs / 2 + 1) & (counts > counts.min())] = np.inf
    return scores
