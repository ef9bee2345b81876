"""`--model additive`."""

import numpy as np
import polars as pl
from command_line import as_json, succeed
from numpy.testing import assert_allclose

import minrisk as mr


def test_an_additive_model_is_fitted_saved_shown_and_applied(rng, tmp_path):
    frame = pl.DataFrame(
        {
            "dose (mg)": rng.uniform(0, 6, 300),
            "age": rng.normal(50, 9, 300),
            "sex": rng.choice(["f", "m"], 300),
        }
    )
    y = np.sin(frame["dose (mg)"].to_numpy()) + frame["age"].to_numpy() / 20 + 0.2 * rng.normal(size=300)
    table, model, out = tmp_path / "trial.csv", tmp_path / "trial.minrisk", tmp_path / "out.csv"
    frame.with_columns(response=y).write_csv(table)
    fit = ("fit", table, "--target", "response", "--model", "additive")
    expected = mr.LinearRegressor(formula="s(.)").fit(frame, y)
    assert_allclose(
        list(as_json(*fit, "--out", model)["summary"]["edf"].values()), list(expected.edf_.values())
    )
    assert "effective df" in succeed("show", model).out
    succeed("predict", model, table, "--out", out, "--explain", 1)
    assert_allclose(pl.read_csv(out)["prediction"], expected.predict(frame), rtol=1e-6)
    assert "age:sex[m]" in succeed(*fit, "--formula", "age:sex").out
