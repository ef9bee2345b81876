"""Each way of saving a table gives the model and the decisions that the clean file gives."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from command_line import FIT_LINEAR, LOAN_COSTS, as_json, error_of, loans, succeed
from numpy.testing import assert_allclose, assert_array_equal
from saved_forms import FORMS, TABLE_FORMS, dates, text

from minrisk.app.files.cost_file import read_costs
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.training import read_training

ALL_FORMS = FORMS | TABLE_FORMS
COSTS = {"impayé": {"impayé": 0, "réglé": 1500.5}, "réglé": {"impayé": 300.25, "réglé": -20.5}}
PAIRS = [
    ["actual", "predicted", "cost"],
    *([t, a, str(float(c))] for t in COSTS for a, c in COSTS[t].items()),
]
MATRIX = [["actual", *COSTS], *([truth, *(str(float(c)) for c in COSTS[truth].values())] for truth in COSTS)]


def table_rows(task, n_rows=60):
    rng = np.random.default_rng(0)
    income = rng.lognormal(8, 1, n_rows)
    score = np.log(income) - 8 + rng.logistic(size=n_rows)
    columns = {
        "city": [
            ["Köln", "São Paulo", "Paris"][k] if i != 7 else ""
            for i, k in enumerate(rng.integers(3, size=n_rows))
        ],
        "income": [f"{x:.2f}" for x in income],
        "balance": [f"{x:.1f}" for x in rng.normal(0, 900, n_rows)],
        "age": [str(x) if i % 13 != 4 else "" for i, x in enumerate(rng.integers(18, 80, n_rows))],
        "owner": rng.choice(["true", "false"], n_rows).tolist(),
        "zip": rng.choice(["01234", "00567", "08765"], n_rows).tolist(),
        "joined": [str(dt.date(2023, 1, 1) + dt.timedelta(int(k))) for k in rng.integers(600, size=n_rows)],
        "y": [f"{1000 * s:.2f}" if task == "regression" else "réglé" if s > 0 else "impayé" for s in score],
    }
    return [list(columns), *map(list, zip(*columns.values()))]


def save(content, path):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def answers(model, table, *options):
    succeed("predict", model, table, "--out", table.with_name("out.parquet"), *options)
    written = pl.read_parquet(table.with_name("out.parquet"))
    return written.select(pl.col("^(prediction|decision|expected_cost)$")).drop_nulls()


@pytest.fixture(scope="module", params=["classification", "regression"])
def clean(request, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("clean"), table_rows(request.param)
    table, model = save(text(rows), folder / "table"), folder / "model"
    costs = ["--costs", save(text(PAIRS), folder / "costs")] if request.param == "classification" else []
    succeed(*FIT_LINEAR, table, "--target", "y", "--out", model, *costs)
    return rows, model, answers(model, table)


def as_numbers(column):
    """Labels are numbered by their first row, since their spelling is no part of the model."""
    if column.dtype.is_temporal():
        column = column.cast(pl.Datetime("us")).dt.epoch("d")
    if column.name.lower() in ("city", "owner", "zip"):
        first = {}
        return [None if label is None else first.setdefault(label, len(first)) for label in column]
    return column.to_list()


@pytest.mark.parametrize("form", ALL_FORMS)
def test_a_table_in_any_form_gives_the_same_training_rows_and_decisions(clean, form, tmp_path):
    rows, model, expected = clean
    table = save(ALL_FORMS[form](rows), tmp_path / "table")
    data = read_training(read_table(table, Dialect()), FitOptions(model="linear", target="y"))
    truth = pl.read_csv(text(rows).encode(), try_parse_dates=True, schema_overrides={"zip": pl.String})
    assert [name.lower() for name in data.X.columns] == truth.columns[:-1]
    assert list(map(as_numbers, data.X)) == list(map(as_numbers, truth.drop("y")))
    assert_array_equal(data.y, truth["y"])
    if "decision" in expected:  # Predictors are read alike for both tasks.
        assert answers(model, table).equals(expected)


@pytest.mark.parametrize("form", ["workbook with a title, formulas and totals", "percent"])
def test_the_whole_command_line_agrees_on_a_form(clean, form, tmp_path):
    rows, model, expected = clean
    plain, table = save(text(rows), tmp_path / "plain"), save(FORMS[form](rows), tmp_path / "table")
    costs = ["--costs", save(FORMS[form](PAIRS), tmp_path / "costs")] if "decision" in expected else []
    succeed(*FIT_LINEAR, table, "--target", "y", "--out", tmp_path / "model", *costs)
    assert_allclose(answers(tmp_path / "model", plain)[:, -1], expected[:, -1], rtol=1e-9)
    assert as_json("evaluate", model, table)["loss"] == as_json("evaluate", model, plain)["loss"]


@pytest.mark.parametrize("rows", [PAIRS, MATRIX], ids=["pairs", "matrix"])
@pytest.mark.parametrize("form", FORMS)
def test_a_cost_file_in_any_form_gives_the_same_costs(rows, form, tmp_path):
    data = read_table(save("x,y\n1,2\n", tmp_path / "table"), Dialect(separator=","))
    assert read_costs(save(FORMS[form](rows), tmp_path / "costs"), list(COSTS), data, Dialect()) == COSTS


AMBIGUOUS = {
    "--dates dmy": dates("%d/%m/%y"),
    "--first-row 3": lambda rows: text([rows[0], ["", "EUR", "EUR", "years", "", "", "", ""], *rows[1:]]),
    "--header 2": lambda rows: text([[f"Q{j}" for j in range(8)], *rows]),
    "--no-quotes": lambda rows: "".join(
        f"""{'"A" x' if i else "id"}\t{text([row], chr(9))}""" for i, row in enumerate(rows)
    ),
}


@pytest.mark.parametrize("option", AMBIGUOUS)
def test_an_ambiguous_table_names_the_option_that_settles_it(clean, option, tmp_path):
    rows, model, expected = clean
    table = save(AMBIGUOUS[option](rows), tmp_path / "table")
    assert option in error_of(*FIT_LINEAR, table, "--target", "y")
    assert answers(model, table, *option.split()).equals(expected)


def test_a_doubtful_mark_is_asked_for_at_fit_and_remembered_at_predict(tmp_path):
    table, model = save("x;y\n1,100;11\n2,200;22\n3,300;33\n", tmp_path / "table"), tmp_path / "model"
    assert "--decimal ," in error_of(*FIT_LINEAR, table, "--target", "y")
    succeed(*FIT_LINEAR, table, "--target", "y", "--decimal", ",", "--out", model)
    assert_allclose(answers(model, save("x;z\n4,400;1\n", tmp_path / "new"))["prediction"], [44])
    other_kind = save('x,z\n"4,400",1\n', tmp_path / "new")
    assert "--decimal" in error_of("predict", model, other_kind, "--out", tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("at_fit", "later", "cause"),
    [
        ("{}%", "{}", "12% is read as 0.12"),
        ("{}", "{}%", "12% is read as 0.12"),
        ("${}", "{} €", "numbers in '$'"),
        ("{} kg", "{} lb", "numbers in 'kg'"),
        ("{}", "{}k", "plain numbers"),
    ],
)
def test_predict_refuses_another_unit_than_fit_had(at_fit, later, cause, tmp_path):
    def table(form):
        return save(text([["x", "y"], *([form.format(i), i] for i in range(30))]), tmp_path / "table")

    succeed(*FIT_LINEAR, table(at_fit), "--target", "y", "--out", tmp_path / "model")
    assert_allclose(answers(tmp_path / "model", table(at_fit))["prediction"], range(30), atol=1e-9)
    assert cause in error_of("predict", tmp_path / "model", table(later), "--out", tmp_path / "out.csv")


@pytest.mark.parametrize("separator", ",|")
def test_a_decimal_comma_at_fit_makes_a_later_point_one_of_thousands(separator, tmp_path):
    y = pl.Series(np.random.default_rng(0).integers(1000, 9999, 30))
    frame = pl.DataFrame({"x": [f"{value:,}".replace(",", ".") for value in y], "y": y})
    old = save(frame.with_columns(pl.col("x") + ",0").write_csv(separator=separator), tmp_path / "old.csv")
    new, model = save(frame.write_csv(separator=separator), tmp_path / "new.csv"), tmp_path / "model"
    succeed(*FIT_LINEAR, old, "--target", "y", "--out", model)
    succeed("predict", model, new, "--out", tmp_path / "out.parquet")
    assert_allclose(pl.read_parquet(tmp_path / "out.parquet")["prediction"], y)
    assert as_json("evaluate", model, new)["loss"]["model"]["mean"] < 1e-12


def test_groups_get_the_same_folds_in_every_format(tmp_path):
    rows = table_rows("regression")
    found = [
        as_json(
            *FIT_LINEAR, save(form(rows), tmp_path / "table"), "--target=y", "--group=age", "--formula=income"
        )
        for form in (text, FORMS["workbook"], FORMS["spaces around cells"])
    ]
    assert found[0]["validation"] == found[1]["validation"] == found[2]["validation"]


@pytest.mark.parametrize("separator", ["space", "tab"])
def test_tables_from_r_are_read_with_their_row_names(separator, tmp_path):
    def write_table(frame, path):
        header, rows = frame.write_csv(separator="|", quote_style="non_numeric").split("\n", 1)
        content = header.removeprefix('"row"|') + "\n" + rows
        return save(content.replace("|", {"space": " ", "tab": "\t"}[separator]), path)

    frame = loans().with_columns(pl.col("region").replace("east", "far east"))
    named = frame.with_row_index("row", 1).cast({"row": pl.String})
    matrix = pl.DataFrame({"row": ["bad", "good"], "bad": [0, 1], "good": [5, 0]})
    fit = (*FIT_LINEAR, "--target", "risk", "--costs")
    expected = as_json(
        *fit, save(LOAN_COSTS, tmp_path / "c.csv"), save(frame.write_csv(), tmp_path / "t.csv")
    )
    fit += (write_table(matrix, tmp_path / "c.txt"), write_table(named, tmp_path / "t.txt"))
    if separator == "space":
        assert "--separator" in error_of(*fit)
        fit += ("--separator", separator, "--costs-separator", separator)
    assert "--row-names" in error_of(*fit)
    assert "--costs-row-names" in error_of(*fit, "--row-names")
    found = as_json(*fit, "--row-names", "--costs-row-names")
    assert [found[key] for key in ("summary", "costs")] == [expected[key] for key in ("summary", "costs")]
