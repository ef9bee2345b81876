"""Draws this folder's made-up loans.csv and applicants.csv."""

from pathlib import Path

import numpy as np
import polars as pl

N_LOANS, N_APPLICANTS = 2000, 200

rng, n = np.random.default_rng(0), N_LOANS + N_APPLICANTS
age, income = rng.integers(19, 76, n), rng.lognormal(10.6, 0.45, n).round(-2)
months, late_payments = rng.choice([12, 24, 36, 48, 60], n), rng.poisson(0.6, n)
home = rng.choice(["mortgage", "own", "rent"], n, p=[0.4, 0.2, 0.4])
log_odds = (
    -3.6
    + ((age - 50) / 22) ** 2
    - 1.5 * (np.log(income) - 10.6)
    + 0.02 * months
    + 0.8 * late_payments
    + 0.7 * (home == "rent")
    - 0.4 * (home == "own")
)
table = pl.DataFrame(
    {
        "loan_id": np.arange(1001, 1001 + n),
        "age": age,
        "income": pl.Series(income.astype(int)).scatter(rng.choice(n, n // 50, replace=False), None),
        "home": home,
        "months": months,
        "late_payments": late_payments,
        "outcome": np.where(rng.logistic(size=n) < log_odds, "default", "repaid"),
    }
)
table[:N_LOANS].write_csv(Path(__file__).with_name("loans.csv"))
table[N_LOANS:].drop("outcome").write_csv(Path(__file__).with_name("applicants.csv"))
