"""What a new user does first, with the installed package, in a folder that has the sample tables."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import minrisk as mr


def command(arguments: str) -> str:
    program = Path(sys.executable).with_name("minrisk")
    done = subprocess.run([program, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


assert Path(mr.__file__).is_relative_to(sys.prefix), f"{mr.__file__} is not the installed package."
assert Path(mr.__file__).with_name("py.typed").exists()
assert all(getattr(mr, name) for name in mr.__all__)

command("fit loans.csv --target outcome --costs costs.csv --out loans.minrisk --report loans.html")
report = Path("loans.html").read_text(encoding="utf-8")
assert all(part in report for part in ("<style>", "<svg", "late_payments", "does better than"))
assert json.loads(command("show loans.minrisk --json"))

command("predict loans.minrisk applicants.csv --out decisions.csv --explain 2")
decisions, applicants = pl.read_csv("decisions.csv"), pl.read_csv("applicants.csv")
assert decisions["decision"].to_list() == np.where(decisions["p_default"] > 1 / 6, "refuse", "lend").tolist()

warnings.simplefilter("ignore", mr.DataWarning)  # Some incomes are missing.
assert mr.load("loans.minrisk").predict(applicants).tolist() == decisions["decision"].to_list()
loans = pl.read_csv("loans.csv")
model = mr.LinearClassifier(formula="s(age) + log(income) + home + months + late_payments")
summary = model.fit(loans, loans["outcome"]).summary(positive="default")
late = list(summary.terms).index("late_payments")
assert summary.low[late] < 0.8 < summary.high[late], summary  # The effect that the table was drawn with.

# Enough rows for the compiled route, and so for its cache.
X = np.random.default_rng(0).normal(size=(200_000, 4))
np.testing.assert_allclose(mr.LinearRegressor().fit(X, X @ [1, 2, 3, 4]).coef_, [1, 2, 3, 4])
