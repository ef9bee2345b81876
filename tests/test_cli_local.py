"""`--model local`, and its files."""

import numpy as np
import polars as pl
import pytest
from command_line import as_json, error_of, saved, succeed
from numpy.testing import assert_allclose

import minrisk as mr


@pytest.fixture
def frame(rng):
    dose = rng.uniform(0, 4, 200)
    columns = {"dose": dose, "effect": np.sin(2 * dose) + rng.normal(0, 0.3, 200)}
    columns["cured"] = np.where(np.sin(2 * dose) + rng.logistic(size=200) > 0, "yes", "no")
    columns["years"] = rng.uniform(1, 2, 200)
    return pl.DataFrame(columns | {"visits": rng.poisson(columns["years"] * np.exp(1 + np.sin(2 * dose)))})


@pytest.mark.parametrize(
    ("target", "options", "answer"),
    [
        ("effect", ("--robust-iterations", "1", "--ignore", "cured,years,visits"), "prediction"),
        ("visits", ("--exposure", "years", "--ignore", "cured,effect"), "prediction"),
        ("cured", ("--ignore", "effect,years,visits"), "p_yes"),
    ],
)
def test_a_local_model_from_fit_to_predictions(frame, tmp_path, target, options, answer):
    table, model, out = saved(frame, tmp_path / "t.csv"), tmp_path / "m", tmp_path / "out.csv"
    local = ("--model", "local", "--span", "0.4,0.9", "--degree", "1")
    assert (
        "200 rows of the table"
        in succeed("fit", table, "--target", target, *local, *options, "--out", model).err
    )
    record = as_json("show", model)
    assert (record["model"], record["local"]["span"], record["local"]["degree"]) == ("local", 0.4, 1)
    assert record["validation"]["loss"]["gain"]["mean"] > 0
    new = frame.with_columns(dose=pl.Series([9.0, *frame["dose"][1:]]))
    succeed("predict", model, saved(new, tmp_path / "new.csv"), "--out", out)
    result, loaded = pl.read_csv(out), mr.load(model)
    expected = loaded.predict_proba(new[1:])[:, 1] if target == "cured" else loaded.predict(new[1:])
    assert_allclose(result[answer][1:], expected)
    assert result["notes"][:2].to_list() == ["dose is outside the training range", None]
    assert as_json("evaluate", model, table)["loss"]["name"] == loaded.loss_name_
    assert "local fit" in error_of("predict", model, table, "--out", out, "--explain", "1")
    assert "local fit" in error_of("show", model, "--out", out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--span", "0.5"), "needs --model local"),
        (("--model", "local", "--span", "wide"), "--span takes a number"),
        (("--model", "local", "--span", "0.02"), "--model additive"),
        (("--model", "local", "--formula", "dose"), "no --formula"),
    ],
)
def test_mistakes_are_named(frame, tmp_path, options, cause):
    assert cause in error_of("fit", saved(frame, tmp_path / "t.csv"), "--target", "effect", *options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda fit: setattr(fit.rows, "y", fit.rows.y[:-1]),
        lambda fit: fit.rows.points.fill(np.nan),
        lambda fit: fit.rows.space.terms.fill(9),
        lambda fit: setattr(fit, "degree", 5),
        lambda fit: setattr(fit, "span", 2.0),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(frame, tmp_path, damage):
    damage((model := mr.LocalRegressor(span=0.5).fit(frame[["dose"]], frame["effect"])).fitted_)
    mr.save(model, tmp_path / "m")
    with pytest.raises(mr.ModelFileError, match="do not fit"):
        mr.load(tmp_path / "m")
