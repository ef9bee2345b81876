"""What a user can tell the solvers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import check_choice

MOST_GRAM_TERMS = 3000  # That a path keeps a Gram matrix of.


@dataclass(frozen=True, kw_only=True)
class Coordinate:
    """Coordinate descent that visits terms in "cyclic" or "random" order."""

    order: str = "cyclic"

    def __post_init__(self) -> None:
        check_choice("order", self.order, ("cyclic", "random"))


class Settings(NamedTuple):
    """`coordinate` is None unless the user asked for coordinate descent."""

    tol: float | None = None
    max_iter: int | None = None
    coordinate: Coordinate | None = None
    random_state: Any = 0

    def path_tol(self, n_entries: int) -> float:
        """Coordinate descent's tolerance. By default it is tighter on small tables, where steps are cheap."""
        return float(np.clip(4e-22 * n_entries**2, 1e-16, 1e-8)) if self.tol is None else self.tol

    def random_stream(self) -> np.ndarray:
        """The state of the generator that shuffles terms, or an empty one for cyclic order."""
        if self.coordinate is None or self.coordinate.order == "cyclic":
            return np.empty(0, dtype=np.uint64)
        return np.random.default_rng(self.random_state).integers(2**63, size=1, dtype=np.uint64)
