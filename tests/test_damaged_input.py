"""Whatever a file holds, reading it gives a result or an InputError; and input past a limit is refused."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import FIT_LINEAR, run, succeed
from damage import damaged, with_member_changed, with_odd_value
from saved_forms import FORMS, TABLE_FORMS, sheet_of, text
from test_saved_forms import COSTS, MATRIX, PAIRS, save, table_rows

import minrisk as mr
from minrisk import limits
from minrisk.app.files import delimited
from minrisk.app.files.cost_file import read_costs
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.training import read_training

ROWS = table_rows("classification", 14)


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def outcomes(contents, path, read):
    """How many files were read, and how many refused. Any other exception fails the test."""
    n_refused = 0
    for content in contents:
        try:
            read(save(content, path))
        except mr.InputError:
            n_refused += 1
    return len(contents) - n_refused, n_refused


def as_training(path):
    return read_training(read_table(path, Dialect()), FitOptions(model="linear", target="y"))


def test_damaged_tables(rng, tmp_path):
    forms = [form for name, form in (FORMS | TABLE_FORMS).items() if name != "parquet"]
    contents = [damaged(as_bytes(form(ROWS)), rng) for form in forms]
    assert min(outcomes(contents, tmp_path / "table", as_training)) > 3


def test_parquet_files_cut_short(rng, tmp_path):
    content = FORMS["parquet"](ROWS)
    contents = [content[:size] for size in rng.integers(len(content), size=20)]
    assert outcomes(contents, tmp_path / "table", as_training) == (0, 20)


def test_damage_inside_a_workbook(rng, tmp_path):
    book, parts = sheet_of(ROWS, dressed=True), ["sheet1.xml", "Strings.xml", "workbook.xml"] * 15
    contents = [with_member_changed(book, part, lambda xml: damaged(xml, rng)) for part in parts]
    assert min(outcomes(contents, tmp_path / "table", as_training)) > 3


def test_damaged_cost_files(rng, tmp_path):
    data = read_table(save(text(ROWS), tmp_path / "table"), Dialect())
    forms = [form for name, form in FORMS.items() if name != "parquet"]
    contents = [damaged(as_bytes(form(rows)), rng) for form in forms for rows in (PAIRS, MATRIX)]
    assert (
        min(
            outcomes(
                contents, tmp_path / "costs", lambda path: read_costs(path, list(COSTS), data, Dialect())
            )
        )
        > 3
    )


def test_damaged_model_files(rng, tmp_path):
    succeed(
        *FIT_LINEAR,
        save(text(table_rows("regression")), tmp_path / "t"),
        "--target=y",
        "--out",
        tmp_path / "m",
    )
    model, path = (tmp_path / "m").read_bytes(), tmp_path / "damaged"
    contents = [damaged(model, rng) for _ in range(20)]
    contents += [
        with_member_changed(model, ".json", lambda text: with_odd_value(text, rng)) for _ in range(50)
    ]
    contents += [
        with_member_changed(model, f"/{k}.npy", lambda array: damaged(array, rng)) for k in range(10)
    ]
    assert {run("show", save(content, path)).status for content in contents} == {0, 2}


def test_polars_is_trusted_only_where_it_agrees_with_pythons_reader(rng, tmp_path, monkeypatch):
    def cells(path):
        with contextlib.suppress(mr.InputError):
            table = read_table(path, Dialect("utf-8", ","), as_text=True)
            rows = [[(cell or "").strip(' "\r') for cell in row] for row in table.frame.rows()]
            return rows, table.places.tolist()

    clean = text([*ROWS[:3], ['a "b", c\nd', *ROWS[3][1:]], *ROWS[4:6]]).encode()
    for _ in range(100):
        path = save(damaged(clean, rng), tmp_path / "table")
        quick = cells(path)
        with monkeypatch.context() as patch:
            patch.setattr(delimited._Lines, "_quickly", lambda *_: None)
            slow = cells(path)
        # Polars also takes a lone carriage return or quotation mark inside a cell.
        is_lenient = slow is None and (b"\r" in path.read_bytes() or b'""b""' not in path.read_bytes())
        assert slow == quick or is_lenient, path.read_bytes()


REFUSALS = {
    "columns": "200,001 columns; the limit is 200,000",
    "line": "longer than 8,388,608 bytes",
    "short lines": "no rows of data",
    "levels": "1,000,001 levels; the limit is 1,000,000",
    "classes": "10,001 classes; the limit is 10,000",
    "formula length": "characters; the limit is 100,000",
    "formula stars": "products of terms, or more; the limit is 100,000",
    "formula power": "products of terms, or more; the limit is 100,000",
    "coefficients": "coefficients; the limit is 10,000,000",
    **dict.fromkeys(["gzip", "zstd", "zip", "workbook"], "unpacks to more than"),
    "sheet": "last row and column; the limit is 50,000,000",
    "parquet": "cells; the limit is 100,000,000",
    "costs": "the limit is 67,108,864",
    "model": "the limit is 8,589,934,592",
    "model names": "the limit is 268,435,456",
    "model parts": "larger than the whole",
    "model array": "not of the size that its header says",
}


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_input_past_each_limit_is_refused_under_a_cap_on_memory(tmp_path):
    script = Path(__file__).with_name("past_limits.py")
    lines = subprocess.run(
        [sys.executable, script, tmp_path], capture_output=True, text=True, check=True
    ).stdout
    results = {result["case"]: result for result in map(json.loads, lines.splitlines())}
    assert results.keys() == REFUSALS.keys()
    for case, cause in REFUSALS.items():
        assert results[case]["status"] == 2
        assert cause in results[case]["message"]


def test_the_page_of_limits_has_each_figure():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    for name, value in vars(limits).items():
        if name.isupper():
            in_units = f"{value >> 30} GiB" if value >= 2**30 else f"{value >> 20} MiB"
            assert (in_units if name.endswith("BYTES") else f"{value:,}") in page, name


def test_a_large_formula_within_the_limit_is_fitted(rng):
    X = rng.normal(size=(500, 25))
    model = mr.LinearRegressor(formula=".**2").fit(X, X[:, 3] * X[:, 7])
    assert np.count_nonzero(np.abs(model.coef_) > 1e-8) == 1
