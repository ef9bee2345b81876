"""`minrisk fit` with no `--model`."""

import numpy as np
import polars as pl
import pytest
from command_line import LOAN_COSTS, as_json, loans, succeed
from numpy.testing import assert_allclose

import minrisk as mr


def test_the_choice_is_printed_saved_and_applied(rng, tmp_path):
    frame = pl.DataFrame(
        {"id": range(400), "size": rng.uniform(1, 5, 400), "age": rng.uniform(0, 3, 400), "same": 1}
    )
    price = np.exp(frame["size"].to_numpy() / 2 - frame["age"].to_numpy() / 2) * rng.gamma(100, size=400)
    table, model, out = tmp_path / "t.csv", tmp_path / "m", tmp_path / "out.csv"
    frame.with_columns(price=price).write_csv(table)
    record = as_json("fit", table, "--target", "price", "--out", model)
    assert record["model"] == record["auto"]["chosen"] == "multiplicative"
    assert_allclose(record["validation"]["loss"]["model"]["mean"], record["auto"]["loss"])
    assert [column["kind"] for column in record["columns"]] == [
        "left out",
        "number",
        "number",
        "left out",
        "target",
    ]
    assert "chosen  multiplicative" in succeed("show", model).out
    succeed("predict", model, table, "--out", out, "--explain", 1)
    predicted = pl.read_csv(out)["prediction"].to_numpy()
    assert_allclose(predicted, mr.load(model).predict(frame))
    assert_allclose(
        as_json("evaluate", model, table)["loss"]["model"]["mean"], np.mean((predicted - price) ** 2)
    )


@pytest.mark.parametrize(
    "options", ["", "--calibrate sigmoid", "--max-reject-rate 0.1", "--priors bad=0.1", "--time income"]
)
def test_decisions_are_judged_on_rows_that_chose_nothing(tmp_path, options):
    table, costs = tmp_path / "t.csv", tmp_path / "costs.csv"
    loans(200).write_csv(table)
    costs.write_text(LOAN_COSTS)
    record = as_json(
        "fit", table, "--target", "risk", "--costs", costs, "--out", tmp_path / "m", *options.split()
    )
    assert record["validation"]["folds"] == 5
    assert 0 < record["validation"]["cost"]["model"]["mean"] < 1.2
    succeed("predict", tmp_path / "m", table, "--out", tmp_path / "out.csv", "--explain", 2)


@pytest.mark.parametrize("options", ["--formula income", "--base region=west", "--standard-errors hc1"])
def test_options_of_the_linear_model_imply_it(tmp_path, options):
    loans(100).write_csv(tmp_path / "t.csv")
    assert as_json("fit", tmp_path / "t.csv", "--target", "risk", *options.split())["model"] == "linear"


def test_numbers_are_judged_on_later_rows(tmp_path):
    loans(200).with_row_index("day").write_csv(tmp_path / "t.csv")
    assert (
        as_json("fit", tmp_path / "t.csv", "--target", "income", "--time", "day")["validation"]["folds"] == 5
    )
