"""`--model subset` and `--split`."""

import numpy as np
import polars as pl
import pytest
from command_line import LOAN_COSTS, as_json, error_of, loans, saved, succeed, written
from numpy.testing import assert_allclose

import minrisk as mr


@pytest.fixture
def table(tmp_path):
    return saved(loans(), tmp_path / "loans.csv")


def test_a_subset_model_from_fit_to_predict(table, tmp_path):
    model, costs = tmp_path / "m.minrisk", written(LOAN_COSTS, tmp_path / "costs.csv")
    out = tmp_path / "out.csv"
    options = ("--model", "subset", "--size", "BIC", "--keep", "Amount", "--costs", costs, "--out", model)
    printed = succeed("fit", table, "--target", "risk", *options).out
    assert printed == succeed("show", model).out
    assert any(line.split()[:2] == ["chosen", "3"] for line in printed.splitlines())
    record = as_json("show", model)
    assert (record["model"], record["selection"]["optimal"]) == ("subset", True)
    assert record["selection"]["selected"] == ["income", "region", "amount"]
    assert all(row["p"] is None for row in record["summary"]["coefficients"])
    succeed("predict", model, table, "--out", out, "--explain", "2")
    X = loans().select("income", "region", "amount")
    assert_allclose(
        pl.read_csv(out)["p_good"], mr.LinearClassifier().fit(X, loans()["risk"]).predict_proba(X)[:, 1]
    )
    assert as_json("evaluate", model, table)["cost"]["gain"]["mean"] > 0


def test_formula_terms_can_be_kept(table):
    options = (
        "--formula",
        "bs(amount, df=4) + risk * region",
        "--keep",
        "bs(amount, df=4),region",
        "--size",
        "2",
    )
    record = as_json("fit", table, "--target", "income", "--model", "subset", "--search", "forward", *options)
    assert record["selection"]["selected"] == ["bs(amount, df=4)", "region"]
    assert not record["selection"]["optimal"]


@pytest.mark.parametrize("model", ["subset", "lasso"])
def test_splitting_adds_p_values(table, tmp_path, model):
    succeed("fit", table, "--target", "risk", "--model", model, "--split", "--out", tmp_path / "m")
    assert "After sample splitting" in succeed("show", tmp_path / "m").out
    tests = as_json("show", tmp_path / "m")["split_inference"]["summary"]["coefficients"]
    assert {row["term"]: row["p"] for row in tests}["income"] < 1e-4


def test_a_search_that_is_cut_short_says_so(rng, tmp_path):
    frame = pl.DataFrame(rng.normal(size=(100, 12))).with_columns(y=np.arange(100) % 2)
    options = ("--target", "y", "--model", "subset", "--size", "5", "--time-limit", "0")
    record = as_json("fit", saved(frame, tmp_path / "t.csv"), *options)
    assert not record["selection"]["optimal"]
    assert any("time limit" in notice for notice in record["notices"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--size", "2"], "--size needs --model subset"),
        (["--model", "ridge", "--split"], "--split is for"),
        (["--model", "subset", "--standard-errors", "hc1"], "only with --split"),
        (["--model", "subset", "--size", "9"], "4 feature"),
        (["--model", "subset", "--size", "few"], "size must be"),
        (["--model", "subset", "--keep", "salary"], "salary"),
        (["--model", "subset", "--search", "up"], "search must be"),
    ],
)
def test_mistakes_name_their_cause(table, options, cause):
    assert cause in error_of("fit", table, "--target", "risk", *options)
