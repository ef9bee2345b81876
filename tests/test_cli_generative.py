"""Naive Bayes, discriminant analysis and text on the command line, and their model files."""

import numpy as np
import polars as pl
import pytest
import reference
from command_line import LOAN_COSTS, as_json, coefficients, error_of, loans, run, saved, succeed, written
from numpy.testing import assert_allclose, assert_array_equal
from test_naive_bayes import COUNTED, mixed
from test_text import notes

import minrisk as mr

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")


def predicted(model, table, *options):
    succeed("predict", model, table, "--out", model.with_suffix(".csv"), *options)
    return pl.read_csv(model.with_suffix(".csv"))


def test_one_command_makes_a_spam_filter_that_names_its_words(tmp_path):
    model = tmp_path / "spam"
    record = as_json(
        "fit", reference.data_path("sms_spam"), "--target", "label", "--model", "naive-bayes", "--out", model
    )
    assert record["validation"]["cost"]["model"]["mean"] < 0.017
    new = written('text\n"Claim your prize, mate!"\nsee you later lor\nNA\nxqzzy\n', tmp_path / "new.csv")
    spam, ham, missing, unknown = predicted(model, new, "--explain", 2).rows(named=True)
    assert (spam["decision"], ham["decision"]) == ("spam", "ham")
    assert [spam["reason_1"][:14], spam["reason_2"][:14]] == ["text[claim] (+", "text[prize] (+"]
    assert ham["reason_1"].startswith("text[lor] (+")
    assert missing["notes"] == "text is missing"
    assert (unknown["reason_1"], unknown["p_spam"]) == (None, missing["p_spam"])
    assert unknown["p_spam"] == pytest.approx(747 / 5574, abs=0.07)  # Calibration moves it from the prior.


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        (["naive-bayes"], mr.NaiveBayes()),
        (
            ["naive-bayes", "--likelihood", "amount=categorical", "--smoothing", "0.5"],
            mr.NaiveBayes({"amount": "categorical"}, smoothing=0.5),
        ),
        (["lda"], mr.DiscriminantAnalysis()),
        (["qda", "--shrinkage", "0.1,0.5"], mr.DiscriminantAnalysis("quadratic", shrinkage=[0.1, 0.5])),
    ],
)
def test_the_command_line_fits_the_librarys_model(tmp_path, options, estimator):
    frame, model = loans(), tmp_path / "m"
    table, costs = saved(frame, tmp_path / "loans.csv"), written(LOAN_COSTS, tmp_path / "costs.csv")
    fit = succeed("fit", table, "--target", "risk", "--costs", costs, "--out", model, "--model", *options)
    answers = predicted(model, table, "--explain", 1)
    assert_allclose(
        answers["p_bad"],
        estimator.fit(frame.drop("risk"), frame["risk"]).predict_proba(frame)[:, 0],
        atol=1e-9,
    )
    assert_array_equal(answers["decision"] == "bad", answers["p_bad"] > 1 / 6)
    assert answers["reason_1"].str.starts_with("income = ").any()
    assert succeed("show", model).out == fit.out
    assert as_json("show", model)["model"] == options[0]
    assert "region[west]" in " ".join(coefficients(model)["term"])
    assert "log loss" in succeed("evaluate", model, table).out


@pytest.mark.parametrize(
    "options", [["--model", "linear"], ["--model", "lda"], ["--model", "svm", "--C", "1"]]
)
def test_text_beside_other_columns_is_used_when_declared(rng, tmp_path, options):
    frame, y = notes(rng, 90, n_classes=3)
    table, model = (
        saved(pl.from_pandas(frame.assign(y=np.array(list("abc"))[y])), tmp_path / "t.csv"),
        tmp_path / "m",
    )
    assert "pass --text 'note'" in run("fit", table, "--target", "y", *options).err
    record = as_json("fit", table, "--target", "y", "--text", "note", "--out", model, *options)
    assert record["columns"][1]["words"] > 30
    assert (
        predicted(model, table, "--explain", 1)["reason_1"].str.contains(r"^note\[w\d+\] \(\+").mean() > 0.5
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--smoothing", "2"], "--smoothing needs --model naive-bayes"),
        (["--shrinkage", "cv"], "--shrinkage needs --model lda or qda"),
        (["--model", "lda", "--shrinkage", "2"], "shrinkage must be"),
        (["--model", "lda", "--formula", "income"], "--model lda takes no --formula"),
        (["--model", "qda", "--task", "regression"], "--model qda is for classes"),
        (["--model", "naive-bayes", "--likelihood", "a,b"], "or COLUMN=NAME"),
        (["--model", "naive-bayes", "--likelihood", "region=gaussian"], "'region' holds labels"),
        (["--text", "region", "--categorical", "region"], "both --categorical and --text"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, options, cause):
    assert cause in error_of("fit", saved(loans(), tmp_path / "loans.csv"), "--target", "risk", *options)


@pytest.mark.parametrize(
    "model", [mr.NaiveBayes(COUNTED), mr.DiscriminantAnalysis("quadratic", shrinkage=0.5)]
)
def test_a_loaded_model_goes_on_learning(rng, tmp_path, model):
    frame, y = mixed(rng)
    mr.save(model.partial_fit(frame[:50], y[:50]), tmp_path / "m")
    results = [
        m.partial_fit(frame[50:], y[50:]).predict_proba(frame) for m in (model, mr.load(tmp_path / "m"))
    ]
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("model", "damage"),
    [
        (mr.NaiveBayes(), lambda fit: setattr(fit.parts[0], "counts", fit.parts[0].counts[:, 1:])),
        (mr.NaiveBayes(), lambda fit: setattr(fit.parts[-1], "counts", fit.parts[-1].counts[1:])),
        (mr.NaiveBayes(), lambda fit: setattr(fit.parts[2], "positions", fit.parts[2].positions + 9)),
        (mr.NaiveBayes(), lambda fit: fit.parts.pop()),
        (
            mr.DiscriminantAnalysis(shrinkage=1),
            lambda fit: setattr(fit.boundary, "coef", fit.boundary.coef[..., 1:]),
        ),
        (mr.DiscriminantAnalysis(shrinkage=1), lambda fit: setattr(fit, "priors", fit.priors[1:])),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(rng, tmp_path, model, damage):
    damage(model.fit(*mixed(rng)).fitted_)
    mr.save(model, tmp_path / "m")
    with pytest.raises(mr.ModelFileError, match="do not fit"):
        mr.load(tmp_path / "m")


@pytest.mark.parametrize("model", ["naive-bayes", "lda", "svm"])
def test_an_offset_is_refused_by_a_model_that_takes_none(tmp_path, model):
    table, out = saved(loans(80), tmp_path / "loans.csv"), tmp_path / "model.mr"
    succeed("fit", table, "--target", "risk", "--model", model, "--out", out)
    assert "takes no offset" in error_of("evaluate", out, table, "--offset", "amount")
    assert "takes no offset" in error_of(
        "predict", out, table, "--offset", "amount", "--out", tmp_path / "o.csv"
    )
