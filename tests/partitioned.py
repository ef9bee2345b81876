"""Tables cut into Dask partitions, for comparing a fit with the one in memory."""

import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from minrisk.data import row_sample
from minrisk.selection import folds

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

N_ROWS = 3000
UNEVEN = (0, 700, 700, 701, 1900, 2990, N_ROWS)
PREDICTORS = ["a", "b", "stamp", "gappy", "colour"]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """So that tables which are quick to fit do not fit in the sample, and get a large table's folds."""
    monkeypatch.setattr(row_sample, "MOST_ROWS", 600)
    monkeypatch.setattr(folds, "MOST_PERMUTED_ROWS", 600)
    with dask.config.set(scheduler="synchronous"):
        yield


def mixed_table(seed=0, n_rows=N_ROWS):
    """With gaps, a time stamp, and a level that only the last ten rows hold."""
    rng = np.random.default_rng(seed)
    a, b, gappy = rng.normal(size=(3, n_rows))
    colour = rng.choice(["red", "green", "blue", None], n_rows, p=[0.4, 0.3, 0.25, 0.05])
    colour[-10:] = "ochre"
    score = 0.8 * a - 0.5 * b + 0.3 * gappy + 0.6 * (colour == "red")
    table = pd.DataFrame({"a": a, "b": 50 * b + 20 * a, "stamp": 1.7e9 + rng.normal(size=n_rows)})
    table["gappy"], table["colour"] = np.where(rng.random(n_rows) < 0.1, np.nan, gappy), colour
    table["amount"] = score + rng.standard_t(4, n_rows)
    table["event"] = np.where(score + rng.logistic(size=n_rows) > 0, "yes", "no")
    table["kind"] = np.digitize(score + rng.logistic(size=n_rows), [-0.7, 1.0])
    table.loc[n_rows - 6 :, "event"], table.loc[n_rows - 6 :, "kind"] = ["yes", "no"] * 3, [0, 1, 2] * 2
    table["count"] = rng.negative_binomial(3, 3 / (3 + np.exp(0.5 * score)))
    table["size"] = rng.gamma(2, np.exp(0.3 * score))
    table["weight"] = rng.choice([0.0, 0.5, 1.0, 3.0], n_rows, p=[0.05, 0.3, 0.35, 0.3])
    table["exposure"], table["group"] = rng.uniform(0.5, 2, n_rows), rng.integers(150, size=n_rows)
    return table


def cut(table, edges=UNEVEN):
    parts = [table.iloc[start:stop] for start, stop in pairwise(edges)]
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=table.iloc[:0], enforce_metadata=False)


def fit_both(model, table, target, predictors=PREDICTORS, edges=UNEVEN, **vectors):
    """In memory and in partitions. `vectors` name columns. Both must give the same notices."""
    from sklearn.base import clone

    fits, notices = [], []
    for rows in (table, cut(table, edges)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            arguments = {name: rows[column] for name, column in vectors.items()}
            fits.append(clone(model).fit(rows[predictors], rows[target], **arguments))
        notices.append(sorted(str(warning.message) for warning in caught))
    assert notices[1] == notices[0], notices
    return fits
