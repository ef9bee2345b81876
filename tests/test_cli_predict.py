import datetime as dt

import numpy as np
import polars as pl
import pytest
from command_line import FIT_LINEAR, LOAN_COSTS, as_json, error_of, loans, run, saved, succeed, written
from numpy.testing import assert_allclose

import minrisk as mr

HEADER = "income,region,branch,amount"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    table, costs = saved(loans(), folder / "loans.csv"), written(LOAN_COSTS, folder / "costs.csv")
    succeed(*FIT_LINEAR, table, "--target", "risk", "--costs", costs, "--out", folder / "model.minrisk")
    return folder / "model.minrisk"


def fitted(frame, folder, *options):
    succeed(*FIT_LINEAR, saved(frame, folder / "train.csv"), *options, "--out", folder / "own.minrisk")
    return folder / "own.minrisk"


def predicted(model, table, *options):
    out = table.with_name("out.parquet")
    succeed("predict", model, table, "--out", out, *options)
    return pl.read_parquet(out)


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_decisions_are_those_of_least_expected_cost(model, tmp_path, name):
    new = loans(50, seed=1).drop("risk")
    result = predicted(model, saved(new, tmp_path / name))
    p_bad = mr.LinearClassifier().fit(loans().drop("risk"), loans()["risk"]).predict_proba(new)[:, 0]
    assert result.columns == [*new.columns, "decision", "expected_cost", "p_bad", "p_good", "notes"]
    assert_allclose(result["p_bad"], p_bad, rtol=1e-7)
    assert_allclose(result["expected_cost"], np.minimum(5 * p_bad, 1 - p_bad), rtol=1e-7)
    assert result["decision"].to_list() == ["good" if p < 1 / 6 else "bad" for p in p_bad]


def test_input_columns_are_written_unchanged(model, tmp_path):
    lines = [
        "id,amount, Income ,region,branch",
        "0001,+3,5.0e1, east ,007",
        '0002,04,50.10,west,"0,1"',
        "3,-2,NA,,120",
    ]
    succeed("predict", model, written("\n".join(lines), tmp_path / "new.csv"), "--out", tmp_path / "out.csv")
    output = (tmp_path / "out.csv").read_text().splitlines()
    assert [line[: len(before) + 1] for line, before in zip(output, lines, strict=True)] == [
        f"{x}," for x in lines
    ]


def test_a_file_resaved_by_a_spreadsheet_gets_the_same_answers_in_its_own_conventions(model, tmp_path):
    clean = predicted(model, written(f"{HEADER}\n41.5,east,007,3\n62.25,west,120,4\n", tmp_path / "a.csv"))
    resaved = tmp_path / "b.csv"
    resaved.write_bytes(
        "Income;Region;Branch;Amount\r\n41,5;EAST;7;3\r\n62,25;west;120;4,0\r\n".encode("utf-16")
    )
    succeed("predict", model, resaved, "--out", tmp_path / "out.csv")
    assert_allclose(
        pl.read_csv(tmp_path / "out.csv", separator=";", decimal_comma=True)["p_bad"], clean["p_bad"]
    )


def test_notes_say_what_was_imputed_and_why_a_row_has_no_answer(model, tmp_path):
    rows = ["inf,east,007,3", "50,east,007,3", ",south,007,3", "lots,east,007,3", "50,east,007,3"]
    result = predicted(model, written("\n".join([HEADER, *rows]), tmp_path / "new.csv"))
    assert result["notes"].to_list() == [
        "no answer: income is infinite",
        None,
        "income is missing; region has an unseen level",
        "no answer: income is not a number",
        None,
    ]
    assert result["decision"].is_null().to_list() == [True, False, False, True, False]
    assert result["p_bad"][1] == result["p_bad"][4]


def test_a_table_with_no_answerable_row_is_still_written(model, tmp_path):
    result = predicted(model, written(f"{HEADER}\ninf,east,007,3\n", tmp_path / "new.csv"), "--explain", 1)
    assert result.select("decision", "p_bad", "reason_1").rows() == [(None, None, None)]


def test_exposure_scales_predictions_and_must_be_positive(tmp_path, rng):
    frame = loans().select("income", claims=rng.poisson(1, 300), years=rng.uniform(0.5, 2, 300))
    model = fitted(frame, tmp_path, "--target", "claims", "--exposure", "years")
    result = predicted(model, written("income,years\n50,1\n50,0\n50,\n50,3\n", tmp_path / "new.csv"))
    assert result["prediction"][3] == pytest.approx(3 * result["prediction"][0])
    assert result["notes"][1:3].to_list() == [
        "no answer: years is not above 0",
        "no answer: years is missing",
    ]


def test_dates_and_codes_are_read_as_at_fit(tmp_path):
    days = [dt.date(2024, 1, 1) + dt.timedelta(i) for i in range(60)]
    frame = pl.DataFrame({"day": [f"{day:%d/%m/%Y}" for day in days], "code": [1, 2, 10] * 20})
    frame = frame.with_columns(y=pl.int_range(60) + 100 * (pl.col("code") == 2))
    model = fitted(frame, tmp_path, "--target", "y", "--categorical", "code")
    result = predicted(model, written("day,code\n01/02/2024,2.0\n02/02/2024,10\n", tmp_path / "new.csv"))
    assert_allclose(result["prediction"], [131, 32])
    result = predicted(model, written("day,code\n45323,2\n45324.5,10\n", tmp_path / "new.csv"))
    assert_allclose(result["prediction"], [131, 32.5])


def test_costs_from_a_column_and_rejection_keep_integer_classes(tmp_path):
    frame = loans().with_columns((pl.col("risk") == "bad").cast(int))
    costs = written("actual,0,1\n0,0,2\n1,amount,0\n", tmp_path / "costs.csv")
    model = fitted(frame, tmp_path, "--target=risk", "--costs", costs, "--reject-cost=1.2", "--ignore=amount")
    result = predicted(model, saved(frame, tmp_path / "new.parquet"))
    options = np.array([result["p_1"] * frame["amount"], 2 * result["p_0"], np.full(300, 1.2)])
    assert result["decision"].to_list() == np.array(["0", "1", "reject"])[options.argmin(axis=0)].tolist()
    assert_allclose(result["expected_cost"], options.min(axis=0))


def test_an_added_column_gives_way_to_an_input_column(model, tmp_path):
    table = saved(loans(5).with_columns(notes=pl.lit("mine"), decision=pl.lit("old")), tmp_path / "new.csv")
    err = succeed("predict", model, table, "--out", tmp_path / "out.csv").err
    result = pl.read_csv(tmp_path / "out.csv")
    assert result.select("notes", "decision").unique().rows() == [("mine", "old")]
    assert set(result["minrisk_decision"]) <= {"good", "bad"}
    assert "'minrisk_decision'" in err


def test_explain_names_the_columns_that_pushed_towards_the_decision(model, tmp_path):
    table = written(f"{HEADER}\n20,west,007,10\n90,west,007,10\n", tmp_path / "new.csv")
    refused, accepted = predicted(model, table, "--explain", 2).rows(named=True)
    assert refused["reason_1"].startswith("income = 20 (+")
    assert refused["reason_2"].startswith("region = west (+")
    assert accepted["reason_1"].startswith("income = 90 (+")
    assert "region" not in (accepted["reason_2"] or "")


def test_explain_keeps_the_signs_of_a_regression(tmp_path):
    frame = pl.DataFrame({"a": [0, 2, 0, 2], "b": [0, 0, 2, 2], "y": [0, 2, -6, -4]})
    result = predicted(
        fitted(frame, tmp_path, "--target", "y"), saved(frame, tmp_path / "n.csv"), "--explain", 9
    )
    assert result.select("reason_1", "reason_2").row(3) == ("b = 2 (-3)", "a = 2 (+1)")


def test_an_interrupted_run_leaves_the_old_output_whole(model, tmp_path, monkeypatch):
    def interrupt(self, stream, **options):
        stream.write(b"half")
        raise KeyboardInterrupt

    table, out = saved(loans(5), tmp_path / "new.csv"), written("old", tmp_path / "out.csv")
    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupt)
    assert run("predict", model, table, "--out", out).status != 0
    assert out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [table, out]


def test_mistakes_get_one_error(model, tmp_path):
    table, out = saved(loans(5), tmp_path / "new.csv"), tmp_path / "out.csv"
    short = saved(loans(5).drop("region"), tmp_path / "short.csv")
    assert "no column 'region'" in error_of("predict", model, short, "--out", out)
    assert "would replace the input" in error_of("predict", model, table, "--out", model)
    assert "would replace the input" in error_of("show", model, "--out", model)
    assert "new.csv" in error_of("predict", table, model, "--out", out)
    other = saved(loans(5).with_columns(risk=pl.lit("fair")), tmp_path / "other.csv")
    assert "'fair' in line 2" in error_of("evaluate", model, other)
    assert not out.exists()


def test_evaluate_agrees_with_the_written_decisions(model, tmp_path, rng):
    table = saved(loans(200, seed=2).with_columns(w=rng.uniform(size=200)), tmp_path / "new.parquet")
    rows = predicted(model, table)
    costs = [0 if t == d else 5 if t == "bad" else 1 for t, d in rows.select("risk", "decision").rows()]
    losses = -np.log(np.where(rows["risk"] == "bad", rows["p_bad"], rows["p_good"]))
    result = as_json("evaluate", model, table, "--weight", "w")
    assert result["cost"]["model"]["mean"] == pytest.approx(np.average(costs, weights=rows["w"]))
    assert result["loss"]["model"]["mean"] == pytest.approx(np.average(losses, weights=rows["w"]))


def test_a_model_saved_from_python_works_too(tmp_path, rng):
    frame = loans().with_columns(
        owner=rng.random(300) < 0.5,
        since=pl.date(2020, 1, 1) + pl.duration(days=pl.Series(rng.integers(900, size=300))),
        band=rng.integers(3, size=300) * 1.0,
        shift=rng.normal(size=300),
        risk=pl.col("risk") == "bad",
    )
    X, y, model = frame.drop("risk", "shift"), frame["risk"], tmp_path / "python.minrisk"
    classifier = mr.LinearClassifier(columns=mr.Columns(categorical=["band"]))
    rule = mr.DecisionRule(classifier, max_reject_rate=0.1).fit(X, y, offset=frame["shift"])
    mr.save(rule, model)
    for table in (saved(frame, tmp_path / "t.csv"), saved(frame, tmp_path / "t.parquet")):
        result = predicted(model, table, "--offset", "shift")
        assert result["decision"].to_list() == [str(label) for label in rule.predict(X, frame["shift"])]
        assert_allclose(result["p_True"], rule.predict_proba(X, frame["shift"])[:, 1])
    assert "--target" in error_of("evaluate", model, table)
    cost = as_json("evaluate", model, table, "--target", "risk", "--offset", "shift")["cost"]["model"]["mean"]
    assert cost == pytest.approx(rule.evaluate(X, y, offset=frame["shift"]).mean_cost)
    assert "region[west]" in succeed("show", model).out


def test_evaluate_needs_no_column_that_the_model_ignored(tmp_path):
    frame, model = loans(), tmp_path / "python.minrisk"
    columns = mr.Columns(ignore=["branch"], exposure=0)
    regressor = mr.LinearRegressor("poisson", columns=columns).fit(frame.drop("amount"), frame["amount"])
    mr.save(regressor, model)
    table = saved(frame.drop("branch")[:, ::-1], tmp_path / "t.csv")
    loss = as_json("evaluate", model, table, "--target", "amount")["loss"]
    assert loss["model"]["mean"] == pytest.approx(regressor.summary().deviance / 300)
    assert loss["constant"]["mean"] == pytest.approx(regressor.summary().null_deviance / 300)


def test_a_model_with_only_an_intercept_answers_every_row(tmp_path):
    model = fitted(loans(), tmp_path, "--target", "amount", "--formula", "1")
    result = predicted(model, written("other\n1\n2\n", tmp_path / "new.csv"), "--explain", 1)
    assert_allclose(result["prediction"], [loans()["amount"].mean()] * 2)


def test_a_model_fitted_to_an_array_reads_columns_x0_and_x1(tmp_path, rng):
    X = rng.normal(size=(30, 2))
    mr.save(mr.LinearRegressor().fit(X, X @ [1, 10]), tmp_path / "array.minrisk")
    result = predicted(tmp_path / "array.minrisk", written("x1,x0\n2,3\n", tmp_path / "new.csv"))
    assert result["prediction"][0] == pytest.approx(23)


def test_a_row_where_the_formula_is_undefined_gets_a_note(tmp_path):
    model = fitted(
        pl.DataFrame({"x": [1.0, 2, 4, 9], "y": [0.1, 2, 4, 7]}),
        tmp_path,
        "--target",
        "y",
        "--formula",
        "log(x)",
    )
    result = predicted(model, written("x\n3\n0\n", tmp_path / "new.csv"))
    assert result["prediction"].is_null().to_list() == [False, True]
    assert result["notes"][1] == "no answer: log(x) is undefined"


def test_a_saved_bag_is_refused_by_name(tmp_path):
    mr.save(
        mr.BaggedRegressor(mr.LinearRegressor(), rounds=30).fit(
            np.arange(20.0)[:, None], np.arange(20.0) % 3
        ),
        tmp_path / "bag",
    )
    assert "BaggedRegressor" in error_of("show", tmp_path / "bag")


def test_an_offset_is_applied_once_and_only_to_a_model_that_had_one(model, tmp_path):
    frame = pl.DataFrame({"x": [0, 1, 2, 3], "base": [5, 0, 2, 1], "y": [5, 2, 6, 7]})
    own = fitted(frame, tmp_path, "--target", "y", "--offset", "base")
    table = written("x,base,other\n1,10,20\n", tmp_path / "new.csv")
    for options, expected in [([], 12), (["--offset", "base"], 12), (["--offset", "other"], 22)]:
        assert predicted(own, table, *options)["prediction"][0] == pytest.approx(expected)
    table = saved(loans(5), tmp_path / "loans.csv")
    assert "without an offset" in error_of(
        "predict", model, table, "--out", tmp_path / "o.csv", "--offset=amount"
    )
    assert "without an offset" in error_of("evaluate", model, table, "--offset=amount")


@pytest.mark.parametrize("kind", [mr.LinearRegressor, mr.LocalRegressor])
def test_the_library_refuses_an_offset_that_the_fit_lacked(kind, rng):
    X = rng.normal(size=(30, 1))
    with pytest.raises(mr.InputError, match="without offset="):
        kind().fit(X, rng.normal(size=30)).predict(X, offset=np.ones(30))


@pytest.mark.parametrize("name", ["naive-bayes", "qda"])
def test_one_huge_value_costs_only_its_own_row_an_answer(name, tmp_path):
    model = fitted(loans().select("income", "risk"), tmp_path, "--target", "risk", "--model", name)
    result = predicted(model, written("income\n40\n-1e200\n70\n", tmp_path / "new.csv"))
    assert result["decision"].to_list() == ["bad", None, "good"]
    assert result["notes"][1] == "no answer: income is too large"


def test_a_value_out_of_range_is_named_by_its_column_and_line(tmp_path):
    table = written("Claims\nx,n\n1,\n0,2\n2,-1\n3,4\n4,-2\n", tmp_path / "t.csv")
    for model in ("linear", "auto", "local"):
        error = error_of("fit", table, "--target=n", "--loss=poisson", "--model", model)
        assert "column 'n' is negative in 2 rows, first in line 5" in error
    error = error_of(*FIT_LINEAR, table, "--target=n", "--formula=log(x)")
    assert "'log(x)' is not a finite number in 1 row, first in line 4" in error
    model = fitted(pl.DataFrame({"x": [1, 2, 3], "n": [1, 0, 4]}), tmp_path, "--target=n", "--loss=poisson")
    assert "column 'n' is negative in 2 rows, first in line 5" in error_of("evaluate", model, table)
