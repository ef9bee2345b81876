"""The negative binomial's theta, by maximum likelihood."""

import numpy as np
from scipy import optimize, special

from minrisk.data.design import Design


def largest_theta(design: Design) -> float:
    """From here on the variance is within 0.01% of a Poisson's."""
    return 1e4 * max(design.mean_of(design.y), 1.0)


def best_theta(design: Design, means: np.ndarray, guess: float) -> float:
    """The root of the likelihood's slope, with the means held fixed."""
    counts, positions = np.unique(design.y, return_inverse=True)
    shares, residuals = np.bincount(positions, design.weights) / design.total_weight, means - design.y

    def slope(log_theta: float) -> float:
        theta = np.exp(log_theta)
        from_counts = shares @ (special.digamma(counts + theta) - special.digamma(theta))
        return from_counts + design.mean_of(residuals / (means + theta) - np.log1p(means / theta))

    near, rising = np.log(guess), slope(np.log(guess)) > 0
    limit, stride = np.log(largest_theta(design) if rising else 1e-10), 0.01
    while near != limit:
        far = min(near + stride, limit) if rising else max(near - stride, limit)
        if (slope(far) > 0) != rising:
            return float(np.exp(optimize.brentq(slope, near, far, xtol=1e-12)))
        near, stride = far, 8 * stride
    return float(np.exp(limit))
