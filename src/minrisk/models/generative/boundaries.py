"""Normal log-likelihoods for several shrinkages at once, on centred terms after a row of ones."""

from dataclasses import dataclass

import numpy as np

from minrisk.models.generative.covariances import Covariances

Array = np.ndarray
_MOST_FORM_TERMS, _MOST_FORM_CLASSES = 256, 24


@dataclass
class LinearBoundary:
    """`coef` is shrinkages by classes by terms, the intercept first."""

    coef: Array

    @classmethod
    def of(cls, covariances: Covariances, shrinkage: Array) -> "LinearBoundary":
        offsets = covariances.sums.means - covariances.mean
        slopes = covariances.pooled.solve(offsets, shrinkage)
        intercepts = -(slopes * (offsets / 2 + covariances.mean)).sum(axis=-1, keepdims=True)
        return cls(np.concatenate([intercepts, slopes], axis=-1))

    @property
    def rows_per_chunk(self) -> int:
        n_values, n_classes, n_terms = self.coef.shape
        return max(2**17 // (n_terms + 2 * n_values * n_classes), 128)

    def scores(self, matrix: Array) -> Array:
        """From terms by rows to shrinkages by classes by rows."""
        return (self.coef.reshape(-1, len(matrix)) @ matrix).reshape(*self.coef.shape[:2], -1)

    def forms(self, sizes: Array) -> Array | None:
        """The other classes' scores less the first's, for `add_linear_forms`. None if BLAS is faster."""
        coef = self.coef[0]
        if len(coef) > _MOST_FORM_CLASSES or coef.shape[1] > _MOST_FORM_TERMS:
            return None
        return np.pad(np.roll(coef[1:] - coef[0], -1, axis=1), [(0, 0), (0, -coef.shape[1] % 4)])


@dataclass
class QuadraticBoundary:
    """Each class's score is its constant, plus weighted squares along its directions and along the terms.

    directions: classes by directions by terms. The intercept's place holds the shift to the class's mean.
    weights: classes by shrinkages by directions.
    means, term_weights: classes by terms, and classes by shrinkages by terms. Only where a class's directions
        do not span the terms.
    constants: shrinkages by classes.
    """

    directions: Array
    weights: Array
    constants: Array
    means: Array
    term_weights: Array | None

    @classmethod
    def of(cls, covariances: Covariances, shrinkage: Array) -> "QuadraticBoundary":
        spectra, means = covariances.by_class, covariances.sums.means
        (n_classes, width), most = means.shape, max(len(spectrum.values) for spectrum in spectra)
        directions, weights = (
            np.zeros((n_classes, most, width + 1)),
            np.zeros((n_classes, len(shrinkage), most)),
        )
        on_terms, is_wide = [], any(spectrum.n_null for spectrum in spectra)
        for k, spectrum in enumerate(spectra):
            along, everywhere = spectrum.precisions(shrinkage)
            own = directions[k, : len(spectrum.values)]
            own[:, 0], own[:, 1:] = -spectrum.basis.dot(means[k]), spectrum.basis
            weights[k, :, : len(spectrum.values)] = -along / 2
            if is_wide:
                on_terms.append(np.outer(-everywhere / 2, spectrum.scales**2))
        logs = np.array([spectrum.log_determinants(shrinkage) for spectrum in spectra])
        constants = np.ascontiguousarray((logs.sum(axis=0) / n_classes - logs).T / 2)
        return cls(directions, weights, constants, means, np.array(on_terms) if is_wide else None)

    @property
    def rows_per_chunk(self) -> int:
        n_classes, n_directions, n_terms = self.directions.shape
        return max(2**17 // (n_terms + n_classes * (n_directions + 2 * len(self.constants))) // 16 * 16, 128)

    def scores(self, matrix: Array) -> Array:
        """From terms by rows to shrinkages by classes by rows."""
        n_classes, n_directions, n_terms = self.directions.shape
        along = self.directions.reshape(-1, n_terms) @ matrix
        scores = self.weights @ np.square(along, out=along).reshape(n_classes, n_directions, matrix.shape[1])
        for k, weights in enumerate(() if self.term_weights is None else self.term_weights):
            scores[k] += weights @ np.square(matrix[1:] - self.means[k, :, None])
        scores += self.constants.T[..., None]
        return scores.swapaxes(0, 1)

    def forms(self, sizes: Array) -> Array | None:
        """The other classes' scores less the first's, as `add_quadratic_forms` takes them.

        None if multiplying the squares out would cost digits, for terms of these typical sizes.
        """
        n_classes, _, n_terms = self.directions.shape
        if self.term_weights is not None or n_terms > _MOST_FORM_TERMS:
            return None
        full = (self.directions * self.weights[:, 0, :, None]).swapaxes(1, 2) @ self.directions
        full[:, 0, 0] += self.constants[0]
        if (np.abs(full) @ sizes @ sizes).max() > 1e6:
            return None
        full = np.roll(full[1:] - full[0], -1, axis=(1, 2))
        forms = np.zeros((n_classes - 1, *[-(-n_terms // 4) * 4] * 2))
        forms[:, :n_terms, :n_terms] = np.triu(full) + np.triu(full, 1)
        return forms

    def shares(self, matrix: Array, origin: Array) -> Array:
        """Classes by terms by rows: what each term adds to the scores of the row `origin`.

        A product of two terms is split evenly between them, which makes these the Shapley values.
        """
        step, halfway = matrix - origin[:, None], matrix + origin[:, None]
        slopes = (self.directions * self.weights[:, 0, :, None]).swapaxes(1, 2) @ (self.directions @ halfway)
        if self.term_weights is not None:
            slopes[:, 1:] += self.term_weights[:, 0, :, None] * (halfway[1:] - 2 * self.means[..., None])
        return slopes * step


Boundary = LinearBoundary | QuadraticBoundary


def boundary_of(covariances: Covariances, shrinkage: Array) -> Boundary:
    kind = LinearBoundary if len(covariances.sums.scatters) == 1 else QuadraticBoundary
    return kind.of(covariances, shrinkage)


def fisher_directions(covariances: Covariances, shrinkage: float, priors: Array) -> tuple[Array, Array]:
    """Directions by terms, of variance 1 within the classes, and each one's share of that between them."""
    means = covariances.sums.means
    offsets = means - priors @ means
    spread = offsets * np.sqrt(priors)[:, None]
    solved = covariances.pooled.solve(spread, np.array([shrinkage]))[0]
    if len(means) <= means.shape[1]:
        values, vectors = np.linalg.eigh(spread @ solved.T)
    else:  # With more classes than terms, only the span of the terms matters.
        span = np.linalg.qr(spread * covariances.pooled.scales)[0]
        values, vectors = np.linalg.eigh((span.T @ spread) @ (solved.T @ span))
        vectors = span @ vectors
    count = min(len(means) - 1, means.shape[1])
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    values = np.where(values > 1e-13 * values.max(initial=0.0), values, 0.0)
    directions = vectors.T @ solved / np.where(values > 0, np.sqrt(values), np.inf)[:, None]
    directions[directions @ (means[-1] - means[0]) < 0] *= -1
    return directions, values / (values.sum() or 1.0)
