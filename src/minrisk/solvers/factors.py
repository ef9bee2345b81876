"""Factorising a Hessian, by the quickest route that is accurate enough."""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from minrisk.data.design import Design, upper_triangle
from minrisk.objective.corners import may_be_sharp
from minrisk.objective.risk import Risk
from minrisk.solvers.whitening import can_whiten, whiten

Array = np.ndarray

# A Hessian is formed for up to this many coefficients (800 MB), if half of them are left to factorise.
MOST_HESSIAN_TERMS = 10_000
_MOST_QR_OPERATIONS = 1e11


class Preconditioner(Protocol):
    def solve(self, vector: Array) -> Array: ...


class Factor:
    """H = L L' on the `free` coefficients, with L in the lower triangle. Solutions are 0 on the others."""

    def __init__(self, lower: Array, free: Array | None, size: int, from_qr: bool = False) -> None:
        self.lower, self.free, self.size, self.from_qr = lower, free, size, from_qr

    def solve(self, vector: Array) -> Array:
        if self.free is None:
            return lapack.dpotrs(self.lower, vector, 1)[0]
        solution = np.zeros(self.size)
        if len(self.free):
            solution[self.free] = lapack.dpotrs(self.lower, vector[self.free], 1)[0]
        return solution

    def inverse_root(self) -> Array:
        """F with F F' the inverse of H. Variances from F lose half the digits that the inverse would."""
        root = np.zeros((self.size, len(self.lower)))
        if len(self.lower):
            root[slice(None) if self.free is None else self.free] = np.tril(
                lapack.dtrtri(self.lower, lower=1)[0]
            ).T
        return root

    def inverse_diagonal(self) -> Array:
        root, diagonal = np.tril(lapack.dtrtri(self.lower, lower=1)[0]), np.zeros(self.size)
        diagonal[slice(None) if self.free is None else self.free] = np.einsum("ij,ij->j", root, root)
        return diagonal

    def log_determinant(self) -> float:
        return 2 * float(np.log(np.abs(self.lower.diagonal())).sum())

    def conditioning(self, diagonal: Array, thorough: bool) -> float:
        """About the reciprocal condition number of H scaled to a unit `diagonal`; pivots overstate it."""
        scales = np.sqrt(diagonal if self.free is None else diagonal[self.free])
        if thorough and len(scales):
            return lapack.dpocon(self.lower / scales[:, None], 1.0, "L")[0]
        return (self.lower.diagonal() / scales).min(initial=1.0) ** 2


class EliminatedFactor(Factor):
    """A diagonal block is eliminated first; the inherited factor is that of its Schur complement."""

    def __init__(self, rest: Factor, levels: Array, roots: Array, coupling: Array) -> None:
        super().__init__(rest.lower, rest.free, rest.size)
        self.levels, self.roots, self.coupling = levels, roots, coupling

    def solve(self, vector: Array) -> Array:
        scaled, reduced = vector[self.levels] / self.roots, vector.copy()
        reduced[self.free] -= scaled @ self.coupling
        solution = super().solve(reduced)
        solution[self.levels] = (scaled - self.coupling @ solution[self.free]) / self.roots
        return solution

    def _shared_root(self) -> Array:
        rest = super().inverse_root()
        rest[self.levels] = -(self.coupling @ rest[self.free]) / self.roots[:, None]
        return rest

    def inverse_diagonal(self) -> Array:
        diagonal = np.square(self._shared_root()).sum(axis=1)
        diagonal[self.levels] += 1 / self.roots**2
        return diagonal

    def log_determinant(self) -> float:
        return super().log_determinant() + 2 * float(np.log(self.roots).sum())

    def inverse_root(self) -> Array:
        own = np.zeros((self.size, len(self.levels)))
        own[self.levels, np.arange(len(self.levels))] = 1 / self.roots
        return np.hstack([self._shared_root(), own])


class RootFactor(Factor):
    """Given by the root of its inverse."""

    def __init__(self, root: Array) -> None:
        self.root, self.from_qr = root, True

    def solve(self, vector: Array) -> Array:
        return self.root @ (vector @ self.root)

    def inverse_root(self) -> Array:
        return self.root.copy()


def cholesky(matrix: Array, free: Array | None, diagonal_terms: slice | None = None) -> Factor | None:
    """None if the matrix is not positive definite. Overwrites it, unless terms are picked or eliminated."""
    size = len(matrix)
    if diagonal_terms is None:
        square = matrix if free is None else matrix[free[:, None], free]
        lower, failed = lapack.dpotrf(square.T, 1, 0, 1) if len(square) else (square, 0)
        return None if failed else Factor(lower, free, size)
    return Ridged(matrix, free, diagonal_terms).factor(np.zeros(size))


def plain_factor(design: Design, free: Array | None, diagonal_terms: slice | None) -> Factor | None:
    """Of `plain_gram`. The design keeps the last, which the rank check, the fit and the covariance share."""
    free = None if free is None or len(free) == design.n_terms else free
    key = None if free is None else free.tobytes(), diagonal_terms
    if (last := design.last_factor) is None or last[0] != key:
        is_overwritten = free is None and diagonal_terms is None
        gram = design.plain_gram.copy() if is_overwritten else design.plain_gram
        last = design.last_factor = key, cholesky(gram, free, diagonal_terms)
    return last[1]


class Ridged:
    """One matrix, taken apart once to be factorised under many ridges."""

    def __init__(self, matrix: Array, free: Array | None, diagonal_terms: slice | None) -> None:
        is_level = np.zeros(len(matrix), dtype=bool)
        is_level[diagonal_terms or slice(0)] = True
        terms = np.arange(len(matrix)) if free is None else free
        self.levels, self.rest = terms[is_level[terms]], terms[~is_level[terms]]
        self.diagonal, self.coupling = matrix.diagonal(), matrix[np.ix_(self.levels, self.rest)]
        self.square = matrix if len(self.rest) == len(matrix) else matrix[np.ix_(self.rest, self.rest)]

    def factor(self, ridge: Array) -> Factor | None:
        """None if the sum is not positive definite."""
        roots = np.sqrt(self.diagonal[self.levels] + ridge[self.levels])
        if not np.all(roots > 0):
            return None
        coupling = self.coupling / roots[:, None]
        complement = self.square - coupling.T @ coupling if len(roots) else self.square.copy()
        complement.ravel()[:: len(complement) + 1] += ridge[self.rest]
        if (factor := cholesky(complement, None)) is None:
            return None
        rest = Factor(factor.lower, self.rest, len(ridge))
        return EliminatedFactor(rest, self.levels, roots, coupling) if len(roots) else rest

    def __call__(self, ridge: Array) -> Factor:
        """With as little more on the diagonal as makes a factor exist."""
        scale = np.where(self.diagonal > 0, self.diagonal, max(self.diagonal.max(), 1e-100))
        for shift in (0.0, 1e-14, 1e-11, 1e-8, 1e-4, 1.0):
            if factor := self.factor(ridge + shift * scale):
                return factor
        terms = np.union1d(self.levels, self.rest)
        return Factor(np.eye(len(terms)), terms, len(ridge))


def shifted_cholesky(matrix: Array, free: Array | None, diagonal_terms: slice | None = None) -> Factor:
    plain = None if diagonal_terms else cholesky(matrix.copy() if free is None else matrix, free)
    return plain or Ridged(matrix, free, diagonal_terms)(np.zeros(len(matrix)))


def eliminated_terms(risk: Risk) -> int:
    return 0 if risk.diagonal_terms is None else risk.diagonal_terms.stop - risk.diagonal_terms.start


def hessian_fits(risk: Risk) -> bool:
    return risk.size <= MOST_HESSIAN_TERMS and risk.size - eliminated_terms(risk) <= MOST_HESSIAN_TERMS // 2


def qr_is_affordable(design: Design) -> bool:
    if design.is_partitioned:  # Then it is as cheap as some passes, however many rows there are.
        return design.n_terms <= 1000
    return design.n_rows * design.n_terms**2 <= _MOST_QR_OPERATIONS


def is_ill_conditioned(risk: Risk) -> bool:
    """Whether the terms themselves are, whatever the rows' curvature."""
    factor = plain_factor(risk.design, risk.free_terms, None)
    return factor is None or factor.conditioning(risk.design.plain_gram.diagonal(), True) < 1e-7


def factorise(
    risk: Risk, curvature: Array | None, for_covariance: bool = False, extra_rows: Array | None = None
) -> Factor:
    """Newton's later steps correct a rough factor's errors. Nothing corrects a covariance's.

    The Gram matrix of `extra_rows` is added to the Hessian.
    """

    def formed() -> Array:
        return (
            risk.hessian(curvature)
            if extra_rows is None
            else risk.hessian(curvature) + extra_rows.T @ extra_rows
        )

    design = risk.design
    diagonal_terms = risk.diagonal_terms if design.n_terms > 100 and extra_rows is None else None
    diagonal: Array | None
    if curvature is None and risk.ridge is None and extra_rows is None and risk.size == design.n_terms:
        diagonal, factor = design.plain_gram.diagonal(), plain_factor(design, risk.free, diagonal_terms)
    else:
        hessian = formed()
        diagonal = hessian.diagonal().copy() if risk.ridge is None or for_covariance else None
        factor = cholesky(hessian, risk.free, diagonal_terms)
    if factor is not None:
        least = 1e-5 if for_covariance and design.n_terms < 50 and design.storage.is_small else 1e-9
        if diagonal is None or factor.conditioning(diagonal, for_covariance) > least:
            return factor
    # Near a corner few rows have curvature. The Hessian is then singular in earnest, and QR would not help.
    is_thin = may_be_sharp(risk.loss) and not (design.storage.is_small or design.storage.is_all_dense)
    if risk.loss.n_outputs == 1 and qr_is_affordable(design) and not is_thin:
        triangle = design.triangular_factor(curvature)
        if risk.ridge is not None:
            triangle = np.vstack([triangle, np.diag(np.sqrt(risk.ridge))])
        if extra_rows is not None:
            triangle = np.vstack([extra_rows, triangle])
        triangle = upper_triangle(triangle if risk.free is None else triangle[:, risk.free])
        if len(triangle) == triangle.shape[1] and np.all(np.abs(triangle.diagonal()) > 1e-150):
            return Factor(triangle.T, risk.free, risk.size, from_qr=True)
    if risk.loss.n_outputs > 1 and risk.ridge is None and can_whiten(design) and is_ill_conditioned(risk):
        white, to_original = whiten(risk)
        assert white.free is not None
        return RootFactor(
            to_original @ shifted_cholesky(white.hessian(curvature), white.free).inverse_root()[white.free]
        )
    return factor or shifted_cholesky(formed(), risk.free)
