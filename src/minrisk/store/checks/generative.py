"""Checks that a loaded naive Bayes model or discriminant analysis fits together."""

import numpy as np

from minrisk.data.class_moments import ClassWeights
from minrisk.models.generative.bayes_fit import BayesFit
from minrisk.models.generative.boundaries import LinearBoundary
from minrisk.models.generative.classifier import GenerativeClassifier
from minrisk.models.generative.discrete import Categorical, Counts
from minrisk.models.generative.discriminant_fit import DiscriminantFit
from minrisk.models.generative.gaussian import NormalColumns
from minrisk.store.checks.parts import are_floats, check_schema, require


def check_generative(model: GenerativeClassifier) -> None:
    fit, n_classes = model.fitted_, len(model.classes_)
    n_terms = check_schema(fit.schema)
    require(fit.schema.formula is None and n_classes > 1, "classes")
    require(_are_counts(fit.priors, (n_classes,)) and abs(fit.priors.sum() - 1) < 1e-9, "priors")
    if isinstance(fit, BayesFit):
        _check_bayes(fit, n_classes)
    else:
        _check_discriminant(fit, n_classes, n_terms)


def _are_counts(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return are_floats(array, shape) and bool((array >= 0).all())


def _check_weights(weights: ClassWeights, n_classes: int) -> None:
    require(all(_are_counts(sums, (n_classes,)) for sums in (weights.total, weights.squares)), "weights")


def _check_bayes(fit: BayesFit, n_classes: int) -> None:
    schema = fit.schema
    _check_weights(fit.weights, n_classes)
    covered = sorted(j for part in fit.parts for j in part.positions.tolist())
    require(covered == sorted([*schema.numbers.tolist(), *schema.named_terms]), "likelihoods")
    for part in fit.parts:
        positions = part.positions
        require(positions.dtype.kind == "i" and len(positions) and np.all(np.diff(positions) > 0), "columns")
        if isinstance(part, Categorical):
            width = sum(level is not None for level in schema.category(positions.item()).levels)
        elif isinstance(part, Counts) and part.is_text:
            width = len(schema.text(positions.item()).words)
        else:
            width = len(positions)
            require(np.isin(positions, schema.numbers).all(), "likelihoods")
        shape = (n_classes, width)
        if isinstance(part, NormalColumns):
            _check_weights(part.weights, n_classes)
            weight, mean, squares = part.moments.weight, part.moments.mean, part.moments.squares
            require(
                _are_counts(weight, shape) and are_floats(mean, shape) and _are_counts(squares, shape),
                "means",
            )
            continue
        assert isinstance(part, Categorical | Counts)
        require(_are_counts(part.counts, shape) and 0 <= part.smoothing < np.inf, "counts")
        if isinstance(part, Counts):
            require(part.kind in ("bernoulli", "multinomial"), "likelihoods")
            require(_are_counts(part.observed, shape) or _are_counts(part.observed, (n_classes, 1)), "counts")


def _check_discriminant(fit: DiscriminantFit, n_classes: int, n_terms: int) -> None:
    boundary, width = fit.boundary, n_terms - 1
    shapes = [
        *((array, (n_terms,)) for array in (fit.centres, fit.origin)),
        *((array, (n_classes, n_terms)) for array in (fit.means, fit.sds)),
        (fit.projection, (len(fit.variance_shares), n_terms)),
    ]
    if isinstance(boundary, LinearBoundary):
        shapes.append((boundary.coef, (1, n_classes, n_terms)))
    else:
        n_directions = boundary.directions.shape[1]
        shapes += [
            (boundary.directions, (n_classes, n_directions, n_terms)),
            (boundary.weights, (n_classes, 1, n_directions)),
            (boundary.constants, (1, n_classes)),
            (boundary.means, (n_classes, width)),
        ]
        shapes += [] if boundary.term_weights is None else [(boundary.term_weights, (n_classes, 1, width))]
    if (sums := fit.sums) is not None:
        _check_weights(sums.weights, n_classes)
        require(len(sums.scatters) in (1, n_classes), "covariances")
        shapes += [(sums.centres, (width,)), (sums.means, (n_classes, width))]
        shapes += [(part, (len(part) if sums.are_roots else width, width)) for part in sums.scatters]
    require(all(are_floats(*pair) for pair in shapes) and fit.status.shape == (n_terms,), "estimates")
