"""A file read in pieces, and numbers read the quick way, give what one plain reading gives."""

import pickle
from dataclasses import replace

import polars as pl
import pytest
from saved_forms import FORMS
from test_saved_forms import save, table_rows

from minrisk import InputError
from minrisk.app.files import layout as layouts
from minrisk.app.files import tables
from minrisk.app.files.delimited import read_lines
from minrisk.app.files.layout import find_layout
from minrisk.app.files.parquet import parquet_layout, read_parquet_rows
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.readings import read_again
from minrisk.app.training import read_training

OPTIONS = FitOptions(model="linear", target="y")


def as_lists(columns):
    return [column.to_list() for column in columns]


@pytest.mark.parametrize(
    "form", ["title", "euros", "decimal commas", "big-endian with a mark", "cp1252", "cr"]
)
def test_pieces_of_lines_give_the_columns_that_fit_had(form, tmp_path, monkeypatch):
    path = save(FORMS[form](table_rows("regression")), tmp_path / "table")
    whole, content = read_training(read_table(path, Dialect()), OPTIONS), path.read_bytes()
    monkeypatch.setattr(layouts, "HEAD_BYTES", 1001)
    layout = pickle.loads(pickle.dumps(find_layout("table", content[:1001], Dialect())))
    lines, columns, places = content[layout.start :].splitlines(keepends=True), [], []
    for start in range(0, 60, 7):
        piece = read_lines(layout, b"".join(lines[start : start + 7]), layout.first_line + start)
        typed = [read_again(r.cells_in(piece, r.name), None, r).values for r in whole.readings[:-1]]
        columns.append(as_lists(typed))
        places += piece.places.tolist()
    assert [[cell for part in parts for cell in part] for parts in zip(*columns)] == as_lists(whole.X)
    assert places == whole.places.numbers.tolist()


def test_a_fault_in_a_piece_is_named_by_its_line_in_the_file():
    layout = find_layout("table", b"a,b\n1,2\n", Dialect())
    with pytest.raises(InputError, match="Line 1,001 of table has 1 field"):
        read_lines(layout, b"1,2\n3\n", 1000)
    with pytest.raises(InputError, match=r"Line 1,001 of table is not utf-8 text.*--encoding"):
        read_lines(layout, b"1,2\n3,\xe9\n", 1000)
    assert read_lines(layout, b"", 1000).frame.shape == (0, 2)


def test_rows_of_a_parquet_file_are_read_alone(tmp_path):
    pl.DataFrame({" x ": range(100)}).write_parquet(path := tmp_path / "t[1].parquet", row_group_size=10)
    piece = read_parquet_rows(pickle.loads(pickle.dumps(parquet_layout("t", path, Dialect()))), path, 30, 10)
    assert (piece.frame["x"].to_list(), piece.place(0)) == (list(range(30, 40)), "row 31")


@pytest.fixture
def after_a_plain_head(tmp_path, monkeypatch):
    """Read a column whose last cell is below the rows that the layout is found from, as in a large file."""
    monkeypatch.setattr(layouts, "_SAMPLE_CELLS", 0)
    monkeypatch.setattr(layouts, "_SAMPLE_BYTES", 64)
    monkeypatch.setattr(tables, "_MAPPED_FROM", 1)

    def read(usual, last, separator=",", encoding="utf-8", **options):
        rows = ["x|y", *(f"{usual}|{i % 7}" for i in range(40)), f"{last}|3\n"]
        path = save("\n".join(rows).replace("|", separator).encode(encoding), tmp_path / "table")
        return read_training(read_table(path, Dialect()), replace(OPTIONS, **options)).X["x"][-1]

    return read


@pytest.mark.parametrize(
    ("usual", "last", "options", "value"),
    [
        ("98765", "01234", {}, "01234"),
        ("98765", '"01234"', {}, "01234"),
        ("1.5", "NA", {}, None),
        ("1.5", '"1,234.5"', {}, 1234.5),
        ("1,5", "1.234", {"separator": ";"}, 1234),
        ("12", "2,5", {"separator": ";"}, 2.5),
        ("1.1", "1.10", {"categorical": ["x"]}, "1.10"),
        ("1", "9007199254740993", {"categorical": ["x"]}, "9007199254740993"),
        ("a", "café", {"encoding": "cp1252"}, "café"),
        ("a", '5" pipe', {}, '5" pipe'),
    ],
)
def test_a_late_surprise_is_read_as_an_early_one(after_a_plain_head, usual, last, options, value):
    assert after_a_plain_head(usual, last, **options) == value


@pytest.mark.parametrize(
    ("usual", "last", "separator", "cause"),
    [("1.5", "some", ",", "'some' in line 42"), ("12", "1.234", ";", "'1.234' in line 42.*--decimal")],
)
def test_a_late_doubt_is_named(after_a_plain_head, usual, last, separator, cause):
    with pytest.raises(InputError, match=cause):
        after_a_plain_head(usual, last, separator)


def test_a_name_that_starts_as_zlib_does_is_a_name(tmp_path):
    assert read_table(save("x^2,y\nx^3,1\n", tmp_path / "table"), Dialect()).frame.rows() == [("x^3", 1)]


def test_a_label_that_a_sample_misses_is_kept(tmp_path):
    common = ["a", "b", None] * 20_000
    frame = pl.DataFrame({"common": common, "rare": [*common[:-1], "c"], "y": range(60_000)})
    X = read_training(read_table(save(frame.write_csv(), tmp_path / "table"), Dialect()), OPTIONS).X
    assert X.cast(pl.String).equals(frame.drop("y"))
