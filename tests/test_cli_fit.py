import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf
from command_line import (
    FIT_LINEAR,
    LOAN_COSTS,
    as_json,
    coefficients,
    error_of,
    loans,
    run,
    saved,
    succeed,
    written,
)
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

import minrisk as mr


@pytest.fixture
def table(tmp_path):
    return saved(loans(), tmp_path / "loans.csv")


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.minrisk"


def test_german_credit_costs_far_less_than_the_likelier_class():
    table, costs = reference.data_path("german_credit"), reference.data_path("german_credit_costs")
    options = [*FIT_LINEAR, table, "--target", "risk", "--costs", costs]
    raw, calibrated = (as_json(*options, *more)["validation"] for more in (["--calibrate", "none"], []))
    assert calibrated["loss"]["model"]["mean"] < raw["loss"]["model"]["mean"]
    assert calibrated["cost"]["model"]["mean"] == pytest.approx(0.55, abs=0.04)
    cost = raw["cost"]
    assert cost["model"]["mean"] == pytest.approx(0.55, abs=0.04)
    assert cost["likeliest"]["mean"] == pytest.approx(0.86, abs=0.06)
    assert (cost["constant"]["mean"], cost["constant_action"]) == (pytest.approx(0.70), "bad")


def test_rating_factors_match_r(model):
    table = reference.data_path("car_insurance")
    (case,) = [case.values[0] for case in reference.cases("glm") if case.id == "glm_poisson_offset_car"]
    options = ["--loss", "poisson", "--exposure", "exposure", "--ignore", "log_exposure,claim_cost"]
    succeed(*FIT_LINEAR, table, "--target", "claims", *options, "--out", model)
    got = coefficients(model)
    assert set(got["term"]) == set(case["expected"]["coef"])
    coef, se = ([case["expected"][key][term] for term in got["term"]] for key in ("coef", "se"))
    assert_allclose(got["coef"], coef, atol=1e-5)
    assert_allclose(got["se"], se, rtol=1e-4)
    assert_allclose(got["rate_ratio"], np.exp(coef), rtol=1e-5)


def test_repeating_each_patient_adds_no_certainty_with_groups(tmp_path, model):
    single = reference.data_path("heart")
    patients = pl.read_csv(single).with_row_index("patient")
    repeated = saved(pl.concat([patients] * 5), tmp_path / "repeated.csv")

    def results(table, *options):
        options += ("--calibrate", "none")
        loss = as_json(*FIT_LINEAR, table, "--target", "disease", "--out", model, *options)["validation"][
            "loss"
        ]
        return coefficients(model)["se"].to_numpy(), loss["model"]

    (se, loss), (grouped_se, grouped_loss) = results(single), results(repeated, "--group", "patient")
    assert np.nanmedian(grouped_se / se) == pytest.approx(1, abs=0.1)
    assert grouped_loss == pytest.approx(loss, rel=0.15)
    assert np.nanmedian(results(repeated, "--ignore", "patient")[0] / se) < 0.5


def test_column_options_give_the_model_that_statsmodels_fits(tmp_path, model, rng):
    frame = loans().with_columns(
        claims=rng.poisson(2, 300),
        years=rng.uniform(1, 2, 300),
        w=rng.integers(1, 4, 300),
        day=np.arange(300),
    )
    frame = frame.with_columns(shift=rng.normal(0, 0.1, 300), band=pl.col("amount") % 3 * 5)
    options = "--loss poisson --exposure years --offset shift --weight w --time day --categorical band"
    options += " --base region=west --base band=10 --ignore risk,branch --ignore amount"
    succeed(
        *FIT_LINEAR,
        saved(frame, tmp_path / "t.parquet"),
        "--target",
        "claims",
        *options.split(),
        "--out",
        model,
    )
    data, formula = (
        frame.to_pandas(),
        "claims ~ C(region, Treatment('west')) + C(band, Treatment(10)) + income",
    )
    wanted = smf.glm(
        formula,
        data,
        family=sm.families.Poisson(),
        offset=np.log(data.years) + data["shift"],
        var_weights=data.w,
    ).fit()
    got = dict(coefficients(model).select("term", "coef").rows())
    order = ["intercept", "region[east]", "region[north]", "band[0]", "band[5]", "income"]
    assert got == pytest.approx(dict(zip(order, wanted.params)), abs=1e-6)


def test_a_formula_reads_only_its_own_columns(tmp_path, model):
    frame = loans().with_columns(messy=pl.Series(["1", "2", "oops"] * 100))
    succeed(
        *FIT_LINEAR,
        saved(frame, tmp_path / "t.csv"),
        "--target=risk",
        "--formula=log(income)*region",
        "--out",
        model,
    )
    direct = mr.LinearClassifier(formula="log(income)*region").fit(frame, frame["risk"])
    assert_allclose(mr.load(model).coef_, direct.coef_, rtol=1e-8)


def test_standard_errors_can_allow_for_overdispersion(table):
    def se(*options):
        result = as_json(*FIT_LINEAR, table, "--target", "amount", "--loss", "poisson", *options)["summary"]
        return result["coefficients"][1]["se"], result["dispersion"]

    (plain, _), (quasi, dispersion) = se(), se("--standard-errors", "quasi")
    assert dispersion > 2
    assert quasi == pytest.approx(plain * dispersion**0.5)


def test_positive_flips_the_signs(table, model):
    succeed(*FIT_LINEAR, table, "--target", "risk", "--out", model)
    towards_good = coefficients(model)["coef"]
    succeed(*FIT_LINEAR, table, "--target", "risk", "--positive", "bad", "--out", model)
    assert_allclose(coefficients(model)["coef"], -towards_good)


@pytest.mark.parametrize(
    ("values", "options", "task", "loss"),
    [
        ([0, 1], [], "classification", "log loss"),
        ([True, False], [], "classification", "log loss"),
        ([0.5, 1.5], [], "classification", "log loss"),
        ([1, 2, 10], [], "regression", "squared error"),
        ([1, 2, 10], ["--task", "classification"], "classification", "log loss"),
        ([0, 1], ["--task", "regression"], "regression", "squared error"),
        ([0, 1], ["--exposure", "amount"], "regression", "Poisson deviance"),
        ([0, 1, 7], ["--loss", "tweedie:1.5"], "regression", "Tweedie"),
    ],
)
def test_the_target_and_the_options_set_the_task(tmp_path, rng, values, options, task, loss):
    table = saved(loans().with_columns(risk=rng.choice(values, 300)), tmp_path / "t.csv")
    result = as_json(*FIT_LINEAR, table, "--target", "risk", *options)
    assert result["task"] == task
    assert loss in result["validation"]["loss"]["name"]


def test_unusable_rows_are_set_aside_and_counted(tmp_path, table):
    dirty = written(
        table.read_text() + "40,east,007,3,\ninf,east,007,3,bad\n-inf,west,012,3,good\n", tmp_path / "d.csv"
    )
    result, clean = (as_json(*FIT_LINEAR, path, "--target", "risk") for path in (dirty, table))
    assert result["set_aside"] == {"risk is missing": 1, "income is infinite": 2}
    assert result["summary"] == clean["summary"]
    assert "line 303" in result["notices"][1]


def test_more_terms_than_rows_get_a_ridge(tmp_path, rng):
    wide = pl.DataFrame(rng.normal(size=(20, 31)), schema=[f"g{j}" for j in range(31)])
    result = as_json(*FIT_LINEAR, saved(wide, tmp_path / "wide.csv"), "--target", "g0")
    assert result["model"] == "ridge"
    assert "31 terms but only 20 rows" in result["notices"][0]


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_a_penalty_is_chosen_on_forward_folds_and_saved(tmp_path, rng, name):
    X = rng.normal(size=(120, 8))
    y, out = 2 * X[:, 0] + rng.normal(size=120), tmp_path / "m.minrisk"
    table = saved(pl.DataFrame(X).with_columns(y=y, day=np.arange(120)), tmp_path / "t.csv")
    result = as_json(*FIT_LINEAR, table, "--target", "y", "--model", name, "--time", "day", "--out", out)
    expected = mr.LinearRegressor(penalty=name, cv=TimeSeriesSplit(5)).fit(X, y)
    assert (result["model"], result["alpha"]) == (name, pytest.approx(expected.alpha_))
    assert_allclose(mr.load(out).path_.cv_loss, expected.path_.cv_loss)
    assert f"{name} penalty" in succeed("show", out).out


def test_show_repeats_what_fit_printed_and_notices_come_once(tmp_path, model):
    frame = loans().with_columns(twice=2 * pl.col("income"))
    costs = written(LOAN_COSTS, tmp_path / "costs.csv")
    fit = succeed(
        *FIT_LINEAR, saved(frame, tmp_path / "t.csv"), "--target", "risk", "--costs", costs, "--out", model
    )
    assert succeed("show", model).out == fit.out
    assert "When the truth is 'bad', deciding 'bad' costs 0 and deciding 'good' costs 5." in fit.out
    assert "above 0.8333" in " ".join(fit.out.split())
    assert fit.err.count("'twice'") == 1


def test_users_text_reaches_the_terminal_as_text(tmp_path, model):
    hostile = "[red]x[/red]\x1b[2J"
    frame = loans().with_columns(pl.col("region", "risk").replace({"east": hostile, "bad": hostile}))
    table = saved(frame.rename({"income": hostile}), tmp_path / "t.csv")
    runs = [
        succeed(*FIT_LINEAR, table, "--target", "risk", "--reject-cost", 0.3, "--out", model),
        succeed("evaluate", model, table),
        succeed("predict", model, table, "--out", tmp_path / "p.csv"),
        run(*FIT_LINEAR, table, "--target", "absent"),
    ]
    for result in runs:
        assert "\x1b" not in result.out + result.err
        assert r"[red]x[/red]\x1b[2J" in result.out + result.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target rsk", "no column 'rsk' (--target). Did you mean 'risk'?"),
        ("--target risk --ignore income,age", "no column 'age' (--ignore)"),
        ("--target risk --model forest", "--model must be one of"),
        ("--target risk --positive fine", "'fine' is no class"),
        ("--target risk --base region=south", "no level 'south'"),
        ("--target risk --base income=3", "no category"),
        ("--target risk --weight risk", "is the target"),
        ("--target risk --formula risk~income", "right-hand side"),
        ("--target risk --formula income+age", "age"),
        ("--target risk --loss poisson", "should hold numbers"),
        ("--target risk --costs absent.csv", "absent.csv: No such file"),
        ("--target risk --ignore income,region,branch,amount", "No column"),
        ("--target amount --loss binomial", "binomial"),
        ("--target amount --loss tweedie", "tweedie:1.5"),
        ("--target amount --loss cubic", "cubic"),
        ("--target amount --loss poisson --reject-cost 1", "are for classes"),
        ("--target income --task classification", "too many for classes"),
        ("", "--target"),
    ],
)
def test_a_mistaken_option_gets_one_error(table, options, cause):
    assert cause.lower() in error_of(*FIT_LINEAR, table, *options.split()).lower()


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", [], "is empty"),
        ("x,y\n", [], "no rows"),
        ("x,y\n1,\n2,\n", [], "y is missing"),
        ("x,y\n1,a\n2,a\n3,a\n", [], "only one class, 'a'"),
        ("x,y\n1,1\n2,-2\n3,5\n", ["--loss", "poisson"], "poisson"),
        ("x,w,y\n1,1,1\n2,-1,2\n3,1,5\n", ["--weight", "w"], "'-1' in line 3"),
    ],
)
def test_unusable_data_gets_one_error(tmp_path, text, options, cause):
    assert (
        cause.lower()
        in error_of(*FIT_LINEAR, written(text, tmp_path / "t.csv"), "--target", "y", *options).lower()
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [(LOAN_COSTS + "fair,good,2\n", "unknown class 'fair'"), (LOAN_COSTS.replace("bad,bad,0\n", ""), "lack")],
)
def test_faulty_costs_get_one_error(tmp_path, table, text, cause):
    assert cause in error_of(
        *FIT_LINEAR, table, "--target", "risk", "--costs", written(text, tmp_path / "c.csv")
    )


def test_an_output_never_replaces_an_input(tmp_path, table):
    before = table.read_bytes()
    (tmp_path / "soft").symlink_to(table)
    (tmp_path / "hard").hardlink_to(table)
    for out in (table, tmp_path / "soft", tmp_path / "hard"):
        assert "would replace the input" in error_of(*FIT_LINEAR, table, "--target", "risk", "--out", out)
    assert table.read_bytes() == before


def test_an_unwritable_output_is_refused_before_the_work(tmp_path):
    assert "cannot be written" in error_of(
        *FIT_LINEAR, "absent.csv", "--target", "y", "--out", tmp_path / "no" / "m"
    )
    assert "is a folder" in error_of(*FIT_LINEAR, "absent.csv", "--target", "y", "--out", tmp_path)


def test_the_demo_trades_false_alarms_for_missed_cancers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = succeed("demo").out.split()
    likelier, cheapest = (int(words[i + 1]) for i, word in enumerate(words) if word == "misses")
    assert cheapest < likelier


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "minrisk", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--target" in result.stdout
    assert not imported & {"numpy", "polars", "sklearn", "rich"}
