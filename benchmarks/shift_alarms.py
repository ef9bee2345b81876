"""How often `detect_shift` raises a false alarm: `python -m benchmarks.shift_alarms [ROUNDS]`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

import minrisk as mr


def heavy_tails(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    return rng.standard_t(2, (n_rows, 4)).cumsum(axis=1)


def mixed(rng: np.random.Generator, n_rows: int) -> pl.DataFrame:
    x = rng.normal(size=n_rows)
    return pl.DataFrame(
        {
            "x": x,
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(x + rng.normal(size=n_rows))),
            "count": rng.poisson(0.2, n_rows),
            "town": (rng.zipf(1.5, n_rows) % 40).astype(str),
            "note": [" ".join(f"w{k}" for k in row) for row in rng.zipf(1.3, (n_rows, 6)).tolist()],
        }
    )


def counts(rng: np.random.Generator, n_rows: int) -> Any:
    return scipy.sparse.csr_array(rng.poisson(0.3 / np.arange(1, 1001), (n_rows, 1000)))


CASES: list[tuple[Callable[..., Any], int, int]] = [
    (heavy_tails, 20, 10),
    (heavy_tails, 3000, 1000),
    (mixed, 700, 300),
    (counts, 600, 600),
]

if __name__ == "__main__":
    rng, rounds = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 1000
    for draw, n_train, n_new in CASES:
        p_values = np.array(
            [mr.detect_shift(draw(rng, n_train), draw(rng, n_new)).p_value for _ in range(rounds)]
        )
        rates = ", ".join(f"{np.mean(p_values <= level):.1%} at {level:.0%}" for level in (0.01, 0.05))
        print(f"{draw.__name__}, {n_train:,} and {n_new:,} rows: {rates}", flush=True)
