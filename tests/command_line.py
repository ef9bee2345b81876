"""Running the command line in this process, and small tables to run it on."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from minrisk.app.cli import main

FIT_LINEAR = ("fit", "--model", "linear")  # A later --model overrides it.
LOAN_COSTS = "actual,predicted,cost\nbad,bad,0\nbad,good,5\ngood,bad,1\ngood,good,0\n"


class Run(NamedTuple):
    status: int
    out: str
    err: str


def run(*args):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(arg) for arg in args])
    return Run(stop.value.code, out.getvalue(), err.getvalue())


def succeed(*args):
    result = run(*args)
    assert result.status == 0, result.err
    return result


def as_json(*args):
    return json.loads(succeed(*args, "--json").out)


def error_of(*args):
    """The one message of a run that must fail as a user's mistake."""
    result = run(*args)
    errors = [line for line in result.err.splitlines() if line.startswith("Error: ")]
    assert (result.status, result.out, len(errors)) == (2, "", 1), result
    return errors[0]


def coefficients(model):
    """The table that `show --out` writes."""
    out = model.with_suffix(".coefficients.csv")
    succeed("show", model, "--out", out)
    return pl.read_csv(out)


def loans(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    income, region = rng.normal(50, 10, n_rows).round(1), rng.choice(["east", "north", "west"], n_rows)
    score = 1 + (income - 50) / 6 - 1.5 * (region == "west")
    return pl.DataFrame(
        {
            "income": income,
            "region": region,
            "branch": rng.choice(["007", "012", "120"], n_rows),
            "amount": rng.integers(1, 20, n_rows),
            "risk": np.where(rng.logistic(size=n_rows) < score, "good", "bad"),
        }
    )


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.write_parquet(path)
    else:
        frame.write_csv(path)
    return path


def written(text, path):
    path.write_bytes(text.encode())
    return path
