"""Orthonormal stand-ins for ill-conditioned terms, where several classes rule out a plain QR factor."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from minrisk.data.design import Design, make_design, upper_triangle
from minrisk.data.moments import Moments
from minrisk.data.storage import Storage
from minrisk.objective.risk import Risk, make_risk

Array = np.ndarray
_MOST_ENTRIES = 2**27


class Whitened(NamedTuple):
    """The unpenalised risk on the new terms, and the map from its free coefficients to the old ones."""

    risk: Risk
    to_original: Array


def can_whiten(design: Design) -> bool:
    return design.n_terms <= design.n_rows and (
        design.is_partitioned or design.n_rows * design.n_terms <= _MOST_ENTRIES
    )


def whiten(risk: Risk) -> Whitened:
    design = risk.design
    free = np.arange(design.n_terms) if risk.free_terms is None else risk.free_terms
    mixing = np.zeros((design.n_terms, len(free)))
    mixing[free] = solve_triangular(
        upper_triangle(design.triangular_factor(None)[:, free]), np.eye(len(free))
    )
    terms = np.arange(len(free) + 1)
    storage = design.storage.derived(
        lambda own: Storage(own.n_rows, len(terms), own.expand().T @ mixing, terms[1:], np.zeros(len(free)))
    )
    moments = Moments(np.zeros(len(terms)), np.ones(len(terms)))
    white = make_design(storage, moments, design.y, design.weights, design.offset)
    return Whitened(
        make_risk(white, risk.loss, held=terms == 0), np.kron(np.eye(risk.loss.n_outputs), mixing)
    )
