"""Exact local fits: for each query, the polynomial of least tricube-weighted loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minrisk.objective.deviance import Deviance
from minrisk.objective.links import LINKS
from minrisk.objective.loss import Loss
from minrisk.solvers.local.basis import Monomials
from minrisk.solvers.local.cloud import Cloud
from minrisk.solvers.local.newton import Prior, minimise, solve
from minrisk.solvers.local.running import running_squares
from minrisk.solvers.local.sums import Sample, Summer, Sums, Windows, weigh

Array = np.ndarray
_FINEST = 1e-6  # The step at which Newton's method stops for an exact fit.
_FEWEST_FOR_PROXIES = 10_000  # Rows.
_ALIASED, _POOR = 1e-13, 1e-6  # Shares of a monomial that earlier ones do not explain.


@dataclass
class Problem:
    """What the fits in all neighbourhoods share.

    noise_weights: what the variance of a sum takes in place of the sample's weights.
    intercept: the best constant score, by outputs. unit: a change of score that matters.
    row_weight: the mean weight of a row, before any were merged.
    """

    cloud: Cloud
    sample: Sample
    noise_weights: Array
    basis: Monomials
    loss: Loss
    intercept: Array
    unit: float
    prior: Prior | None
    row_weight: float

    @cached_property
    def mean_target(self) -> float:
        return float(self.sample.weights @ self.sample.y / self.sample.weights.sum())

    @cached_property
    def proxies(self) -> Any:
        """For least squares about the mean target, if the rows are many and lie on a line."""
        (_, points, y, weights, _), cloud = self.sample, self.cloud
        if cloud.n_axes > 1 or cloud.size < _FEWEST_FOR_PROXIES or not cloud.has_distinct_points:
            return None
        from minrisk.solvers.local.proxies import Proxies

        return Proxies.of(points[0], weights, self.mean_target - y)

    @cached_property
    def coarse(self) -> Sample | None:
        """A row for each leaf of the tree, or for each class in it. It gives Newton's method its start."""
        (tree, points, y, weights, offset), n_outputs = self.sample, self.loss.n_outputs
        if self.cloud.is_small or self.loss.has_limited_range:
            return None
        if n_outputs == 1 and not isinstance(self.loss, Deviance):  # Its targets cannot be averaged.
            return None
        edges = np.unique(np.append(tree.starts, len(y)))
        keys = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        stride = 1 if n_outputs == 1 else n_outputs + 1
        keys, groups = np.unique(keys if n_outputs == 1 else keys * stride + y, return_inverse=True)
        totals = np.bincount(groups, weights)

        def mean(values: Array) -> Array:
            return np.bincount(groups, weights * values) / totals

        if offset is not None:
            is_log = getattr(self.loss, "link", None) == "log"
            offset = np.log(mean(np.exp(offset - offset.max()))) + offset.max() if is_log else mean(offset)
        starts, stops = (keys.searchsorted(edges.searchsorted(rows) * stride) for rows in tree[:2])
        tree, y = tree._replace(starts=starts, stops=stops), mean(y) if n_outputs == 1 else keys % stride
        return Sample(tree, np.array([mean(axis) for axis in points]), y, totals, offset)


class Doubt(NamedTuple):
    """By queries. With three or more classes, these are of each class's logit, and have a column for each.

    variances: of the score, at dispersion 1.
    influences: how far the score follows a row at the query, for each unit of its weight and curvature.
    """

    variances: Array
    influences: Array


class Fits:
    """`scores` is queries by outputs. The `roots` turn each window's monomials into orthonormal ones."""

    def __init__(self, problem: Problem, queries: Array, radii: Array, precision: float) -> None:
        self.problem, at = problem, np.ascontiguousarray(queries.T)
        self.summer = Summer(problem.cloud, problem.basis, problem.cloud.compiles_for(len(radii)))
        self.windows = Windows(at, at.copy(), np.maximum(radii, 1e-150))
        shifts = self._fit_least_squares(problem.proxies if precision else None)
        offsets = ((at - self.windows.centres) / self.windows.radii[:, None]).T
        self.terms = (self.roots @ problem.basis.at(offsets).T[..., None])[..., 0]
        self.converged, self.has_prior = np.ones(len(at), dtype=bool), np.zeros(len(at), dtype=bool)
        if problem.loss.is_quadratic:
            self.coefs = shifts[:, None]
            self.coefs[..., 0] += problem.mean_target
        else:
            self._fit_by_newton(shifts[:, 0], precision)
        self.scores = (self.coefs @ self.terms[..., None])[..., 0]

    def _fit_least_squares(self, proxies: Any) -> Array:
        """Settle the windows and their roots. Returns the coefficients of the target less its mean."""
        problem, windows = self.problem, self.windows
        sample = problem.sample._replace(y=problem.sample.y.astype(np.float64, copy=False), offset=None)
        cloud, level, delicate = problem.cloud, problem.mean_target, np.empty(0, dtype=np.intp)
        line = (windows.queries[:, 0], windows.radii, problem.basis.size)
        # Proxies and running sums round worse than the rows do, to which a delicate window goes back.
        if proxies is not None:
            gradients, grams = proxies.squares(*line)
        elif (cloud.is_small and cloud.n_axes == 1) and (
            found := running_squares(sample.points[0], sample.weights, level - sample.y, *line)
        ):
            gradients, grams, delicate = found
        else:
            gradients, grams = self.summer.squares(sample, windows, level)

        def again(chosen: Array) -> None:
            gradients[chosen], grams[chosen] = self.summer.squares(sample, windows.take(chosen), level)

        if len(delicate):
            again(delicate)
        if len(empty := np.flatnonzero(grams[:, 0, 0] == 0)):  # The nearest rows tie, and lie on the edge.
            windows.radii[empty] *= 1 + 1e-4
            again(empty)
        self.roots, shares = orthonormalise(grams)
        # About a centre among the rows, the monomials of a distant query's neighbours differ far more.
        if len(poor := np.flatnonzero(shares < _POOR)):
            means = grams[poor, 0, 1 : 1 + problem.cloud.n_axes] / grams[poor, 0, :1]
            windows.centres[poor] += means * windows.radii[poor, None]
            again(poor)
            self.roots[poor] = orthonormalise(grams[poor])[0]
        self.totals = grams[:, 0, 0]
        return -(self.roots @ gradients[..., None])[..., 0] / self.totals[:, None]

    def _sums(self, sample: Sample, chosen: Array, coefs: Array, twice: bool = False) -> Sums:
        """In terms of the orthonormal polynomials, whose coefficients are flat."""
        roots, n_outputs = self.roots[chosen], self.problem.loss.n_outputs
        raw = coefs.reshape(len(roots), n_outputs, -1) @ roots
        values, gradients, hessians = self.summer(
            self.problem.loss, sample, self.windows.take(chosen), raw, twice
        )
        if n_outputs > 1:
            roots = np.einsum("kl,wij->wkilj", np.eye(n_outputs), roots).reshape(hessians.shape)
        return Sums(
            values, (roots @ gradients[..., None])[..., 0], roots @ hessians @ roots.transpose(0, 2, 1)
        )

    def _fit_by_newton(self, mean_shifts: Array, precision: float) -> None:
        problem, loss = self.problem, self.problem.loss
        self.coefs = np.zeros((len(mean_shifts), loss.n_outputs, problem.basis.size))
        self.coefs[..., 0] = problem.intercept
        if isinstance(loss, Deviance) and not (loss.has_limited_range and problem.sample.offset is not None):
            link, mean = LINKS[loss.link].forward, problem.mean_target
            self.coefs[:, 0, 0] += np.nan_to_num(link(mean + mean_shifts * (1 - 1e-5)) - link(mean))
        flat = self.coefs.reshape(len(mean_shifts), -1)

        def descend(sample: Sample, chosen: Array, coefs: Array, precision: Array) -> Array:
            def evaluate(moving: Array, trials: Array) -> Sums:
                return self._sums(sample, chosen[moving], trials)

            return minimise(evaluate, coefs, problem.prior, problem.unit, precision)

        if problem.coarse is not None:
            large = np.flatnonzero(self.totals > 10 * problem.basis.size * problem.coarse.weights.mean())
            rough = flat[large]
            if len(large):
                is_sane = descend(problem.coarse, large, rough, np.full(len(large), 0.01))
                flat[large[is_sane]] = rough[is_sane]
        # What a last step leaves is magnified at a query far from its rows, and by a large mean.
        gains = np.linalg.norm(self.terms, axis=1)
        if getattr(loss, "link", None) == "log":
            gains *= np.exp(((flat * self.terms).sum(axis=1) - problem.intercept).clip(0, 20))
        self.converged = descend(
            problem.sample, np.arange(len(flat)), flat, np.maximum(precision / np.sqrt(gains), _FINEST)
        )
        if problem.prior is not None:
            self.has_prior = problem.prior.acts_on(flat)

    def doubt(self) -> Doubt:
        problem, n_outputs = self.problem, self.problem.loss.n_outputs
        everyone, flat = np.arange(len(self.coefs)), self.coefs.reshape(len(self.coefs), -1)
        contrasts = np.ones((len(flat), 1, 1))
        if n_outputs > 1:
            scores = np.column_stack([np.zeros(len(flat)), self.scores])
            rivals = np.where(np.eye(n_outputs + 1), -np.inf, scores[:, None])
            shares = np.exp(rivals - rivals.max(axis=2, keepdims=True))
            contrasts = (np.eye(n_outputs + 1) - shares / shares.sum(axis=2, keepdims=True))[..., 1:]
        aims = np.einsum("wck,wj->wkjc", contrasts, self.terms).reshape(*flat.shape, -1)
        if problem.loss.is_quadratic:
            pulls = aims / self.totals[:, None, None]
        else:
            pulls = solve(self._sums(problem.sample, everyone, flat).hessians, aims)
        noise = self._sums(
            problem.sample._replace(weights=problem.noise_weights), everyone, flat, True
        ).hessians
        return Doubt((pulls * (noise @ pulls)).sum(axis=1), (pulls * aims).sum(axis=1))

    def influences(self) -> Array:
        """Those of `Doubt`, which least squares gives without another pass."""
        return np.square(self.terms).sum(axis=1) / self.totals

    def smoother_rows(self) -> Array:
        """Under least squares, how each score follows a unit of weight at each point of the cloud."""
        nearness, terms = weigh(self.problem.sample.points[:, None], self.problem.basis, self.windows)
        return nearness * (self.terms[:, None] @ self.roots @ terms)[:, 0] / self.totals[:, None]


def orthonormalise(grams: Array) -> tuple[Array, Array]:
    """Gram-Schmidt, scaled so that the first polynomial is 1. An aliased monomial gets a row of zeros.

    Also returns the least share of any monomial that was new, measured against its rounding.
    """
    grams = np.divide(
        grams.transpose(1, 2, 0), grams[:, 0, 0], order="C"
    )  # Loops then run along the windows.
    roots, shares, norms = np.zeros(grams.shape), np.ones(grams.shape[1:]), np.sqrt(grams.diagonal().T)
    roots[0, 0] = 1.0
    for j in range(1, len(grams)):
        earlier, row = roots[:j, :j], roots[j, : j + 1]
        overlaps = np.einsum("ijw,jw->iw", earlier, grams[j, :j])
        row[:j], row[j] = -np.einsum("iw,ijw->jw", overlaps, earlier), 1.0
        new = grams[j, j] - np.einsum("iw,iw->w", overlaps, overlaps)
        shares[j] = new / (np.einsum("jw,jw->w", np.abs(row), norms[: j + 1]) ** 2 + 1e-300)
        row /= np.sqrt(np.where(shares[j] > _ALIASED, new, np.inf))
    return np.ascontiguousarray(roots.transpose(2, 0, 1)), np.where(norms > 0, shares, 1.0).min(axis=0)
