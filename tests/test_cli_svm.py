"""`--model svm`, and the losses with corners."""

import polars as pl
import pytest
from command_line import FIT_LINEAR, LOAN_COSTS, as_json, error_of, loans, saved, succeed, written
from numpy.testing import assert_allclose

import minrisk as mr


@pytest.fixture
def table(tmp_path):
    return saved(loans(), tmp_path / "loans.csv")


@pytest.mark.parametrize(
    "kernel", [(), ("--kernel", "rbf", "--gamma", "0.1,1"), ("--kernel", "poly", "--rank", "20")]
)
def test_an_svm_from_fit_to_decisions(table, tmp_path, kernel):
    model, costs, out = tmp_path / "m", written(LOAN_COSTS, tmp_path / "costs.csv"), tmp_path / "out.csv"
    options = ("--model", "svm", "--C", "0.5,2", *kernel, "--costs", costs, "--out", model)
    printed = succeed("fit", table, "--target", "risk", *options)
    assert ("rows of the table" in printed.err) == bool(kernel)
    record = as_json("show", model)
    assert record["svm"]["C"] in (0.5, 2)
    assert record["validation"]["cost"]["gain"]["mean"] > 0
    succeed("predict", model, table, "--out", out)
    assert_allclose(pl.read_csv(out)["p_bad"], mr.load(model).predict_proba(loans().drop("risk"))[:, 0])
    assert as_json("evaluate", model, table)["loss"]["name"] == "hinge loss"
    if kernel:
        assert "kernel" in error_of("predict", model, table, "--out", out, "--explain", "1")


def test_a_machine_saved_from_python_decides_without_probabilities(table, tmp_path):
    X, y = loans().drop("risk"), loans()["risk"]
    mr.save(model := mr.SVMClassifier("rbf", C=1).fit(X, y), tmp_path / "m")
    succeed("predict", tmp_path / "m", table, "--out", tmp_path / "out.csv")
    result = pl.read_csv(tmp_path / "out.csv")
    assert result["decision"].to_list() == model.predict(X).tolist()
    assert "p_bad" not in result.columns


@pytest.mark.parametrize(
    ("spelling", "loss"),
    [("absolute", "absolute"), ("Quantile:9e-1", mr.Quantile(0.9)), ("huber:2", mr.Huber(2))],
)
def test_losses_with_corners(table, spelling, loss):
    record = as_json(*FIT_LINEAR, table, "--target", "income", "--loss", spelling)
    expected = mr.LinearRegressor(loss).fit(loans().drop("income"), loans()["income"]).summary()
    assert_allclose([row["se"] for row in record["summary"]["coefficients"]], expected.se, rtol=1e-6)


def test_the_hinge_loss_means_classes(table):
    record = as_json("fit", table, "--target", "risk", "--loss", "hinge", "--formula", "income + region")
    assert (record["task"], record["validation"]["loss"]["name"]) == ("classification", "hinge loss")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--target", "income", "--model", "svm"), "is for classes"),
        (("--target", "risk", "--kernel", "rbf"), "needs --model svm"),
        (("--target", "risk", "--model", "svm", "--gamma", "1"), "needs --kernel"),
        (("--target", "risk", "--model", "svm", "--C", "big"), "--C takes a number"),
        (("--target", "risk", "--model", "svm", "--formula", "income"), "no --formula"),
        (("--target", "income", "--loss", "quantile"), "quantile:0.9"),
    ],
)
def test_mistakes_are_named(table, options, cause):
    assert cause in error_of("fit", table, *options)
