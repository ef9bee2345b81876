"""Priors, calibration, rejection and shift on the command line."""

import zipfile

import numpy as np
import polars as pl
import pytest
from command_line import FIT_LINEAR, LOAN_COSTS, as_json, error_of, loans, saved, succeed, written
from numpy.testing import assert_allclose

import minrisk as mr
from minrisk.app.deciding import read_priors


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return saved(loans(1500), tmp_path_factory.mktemp("loans") / "loans.csv")


def fitted(table, name, *options):
    succeed(*FIT_LINEAR, table, "--target", "risk", "--out", model := table.with_name(name), *options)
    return model


@pytest.fixture(scope="module")
def model(table):
    return fitted(table, "plain.minrisk")


def predicted(model, table, *options):
    run = succeed("predict", model, table, "--out", out := model.with_name("out.csv"), *options)
    return pl.read_csv(out, schema_overrides={"branch": pl.String}), run.err


def test_priors_at_fit_or_later_move_the_odds_by_bayes_rule(table, model):
    plain, share = predicted(model, table)[0], (loans(1500)["risk"] == "bad").mean()
    odds = plain["p_bad"] / plain["p_good"] * (0.05 / share) / (0.95 / (1 - share))
    with_priors = fitted(table, "priors.minrisk", "--priors", "bad=5%")
    for result, _ in (
        predicted(with_priors, table),
        predicted(model, table, "--priors", "good=0.95,BAD=0.05"),
    ):
        assert_allclose(result["p_bad"], odds / (1 + odds))
    record = as_json("show", with_priors)
    assert record["priors"] == pytest.approx([0.05, 0.95])
    assert sum(record["validation"]["confusion"]["rows"][0]) == pytest.approx(0.05 * 1500)
    assert "The priors are 5% 'bad'" in succeed("show", with_priors).out
    assert "rows as they are" in succeed("evaluate", with_priors, table).err


def test_estimated_priors_lower_the_loss_where_the_classes_shares_have_changed(table, model, rng):
    new = loans(6000, seed=1).filter((pl.col("risk") == "bad") | pl.Series(rng.random(6000) < 0.1))
    path = saved(new, table.with_name("worse.csv"))
    before, after = (as_json("evaluate", model, path, *options) for options in ([], ["--priors", "estimate"]))
    assert after["priors"][0] == pytest.approx((new["risk"] == "bad").mean(), abs=0.05)
    assert after["loss"]["model"]["mean"] < 0.7 * before["loss"]["model"]["mean"]
    assert after["calibration_error"] < before["calibration_error"] / 4
    assert before["shift"][0]["column"] == "income"
    result, err = predicted(model, path, "--priors", "estimate")
    assert result["p_bad"].mean() == pytest.approx(after["priors"][0], abs=0.002)
    assert "are estimated as" in err


@pytest.mark.parametrize("text", ["a,b=0.25,<=5=0.75", "<=5 = 75%", "0.75, 0.25"])
def test_a_class_in_the_priors_may_hold_commas_and_equals_signs(text):
    assert read_priors(text, ["<=5", "a,b"]) == {"<=5": 0.75, "a,b": 0.25}


@pytest.mark.parametrize("method", ["sigmoid", "temperature", "isotonic"])
def test_a_calibrated_model_predicts_as_the_library_does(table, method):
    model, frame = fitted(table, "calibrated.minrisk", "--calibrate", method), loans(1500)
    rule = mr.DecisionRule(mr.LinearClassifier(), calibrate=method).fit(frame.drop("risk"), frame["risk"])
    assert_allclose(predicted(model, table)[0]["p_bad"], rule.predict_proba(frame)[:, 0], atol=1e-6)
    assert as_json("show", model)["calibration"]["method"] == method


def test_each_kind_of_rejection(table):
    result = predicted(fitted(table, "least.minrisk", "--min-probability", 0.8), table)[0]
    assert (result["decision"] == "reject").to_list() == result["p_bad"].is_between(0.2, 0.8).to_list()
    result = predicted(fitted(table, "share.minrisk", "--max-reject-rate", 0.1), table)[0]
    assert 0.09 < (result["decision"] == "reject").mean() <= 0.1
    priced = saved(loans().with_columns(Fee=pl.col("amount") / 20), table.with_name("priced.csv"))
    costs = written(LOAN_COSTS.replace("5", "amount"), table.with_name("costs.csv"))
    model = fitted(priced, "priced.minrisk", "--costs", costs, "--reject-cost", "fee", "--ignore", "fee")
    result = predicted(model, priced)[0]
    cheapest = np.minimum(result["p_bad"] * result["amount"], result["p_good"])
    assert (result["decision"] == "reject").to_list() == (result["Fee"] < cheapest).to_list()


def test_predict_tells_of_a_material_shift_and_of_nothing_less(table, model):
    for n_rows in (1, 10, 100_000):
        assert "shift" not in predicted(model, saved(loans(n_rows, seed=2), table.with_name("new.csv")))[1]
    richer = loans(200, seed=2).with_columns(pl.col("income") + 10)
    err = predicted(model, saved(richer, table.with_name("new.csv")))[1]
    assert "new.csv has shifted" in err
    assert "'income' is" in err
    assert "region" not in err


def test_a_shift_in_dates_is_told_in_dates(tmp_path, rng):
    def dated(year):
        days = pl.duration(days=pl.Series(rng.integers(365, size=300)))
        return saved(loans().with_columns(day=pl.date(year, 1, 1) + days), tmp_path / f"{year}.csv")

    assert "'day' is after 2020-12-" in predicted(fitted(dated(2020), "m"), dated(2022))[1]


def test_damaged_summaries_are_refused(table, model, tmp_path):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'["income", "amount"]', b'["income"]'))
    assert "damaged" in error_of("predict", tmp_path / "m", table, "--out", tmp_path / "out.csv")


def test_evaluate_draws_its_plots(table, model, tmp_path):
    succeed("evaluate", model, table, "--plot", tmp_path / "plots.svg")
    assert "Calibration error" in (tmp_path / "plots.svg").read_text()
    assert "'.png'" in error_of("evaluate", model, table, "--plot", tmp_path / "plots.txt")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--priors bad=0.2,good=0.2", "sum to 0.4"),
        ("--priors ugly=0.2", "classes are 'bad', 'good'"),
        ("--priors bad=0.2,bad=0.8", "twice"),
        ("--priors bad=lots", "CLASS=SHARE"),
        ("--priors nan,nan", "0 or more"),
        ("--priors estimate", "for predict and evaluate"),
        ("--priors equal --task regression", "for classes"),
        ("--calibrate platt", "--calibrate must be"),
        ("--calibrate none --model svm", "no probabilities"),
        ("--min-probability 80", "--min-probability must be"),
        ("--max-reject-rate 1", "--max-reject-rate must be"),
        ("--reject-cost fee", "'fee'"),
        ("--reject-cost risk", "cannot name the target"),
    ],
)
def test_a_mistaken_option_gets_one_error(table, options, cause):
    assert cause in error_of(*FIT_LINEAR, table, "--target", "risk", *options.split())


def test_priors_need_classes_and_their_training_shares(table, tmp_path):
    frame, out = loans(), tmp_path / "out.csv"
    for model, target, cause in (
        (mr.LinearRegressor(), "amount", "predicts numbers"),
        (mr.LinearClassifier(), "risk", "shares in training"),
    ):
        mr.save(model.fit(frame[["income"]], frame[target]), tmp_path / "m")
        assert cause in error_of("predict", tmp_path / "m", table, "--out", out, "--priors", "equal")
