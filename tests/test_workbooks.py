import datetime as dt
import gzip
import zipfile

import polars as pl
import pytest
from command_line import FIT_LINEAR, as_json, error_of, loans, saved, succeed, written
from saved_forms import workbook, zipped

from minrisk import InputError
from minrisk.app.files.outputs import write_table
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.training import read_training


@pytest.fixture
def book(tmp_path):
    def make(fill):
        (tmp_path / "book.xlsx").write_bytes(workbook(fill))
        return tmp_path / "book.xlsx"

    return make


@pytest.fixture
def column(book):
    """Read some cells as the predictor x. A tuple is a formula and its result."""

    def read(cells, style=None):
        def fill(book, sheet):
            sheet.write_row(0, 0, ["x", "y"])
            sheet.write_column(1, 1, [i * i for i in range(len(cells))])
            for i, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.write_formula(i, 0, cell[0], None, cell[1])
                else:
                    sheet.write(i, 0, cell, style and book.add_format({"num_format": style}))

        return read_training(read_table(book(fill), Dialect()), FitOptions(target="y")).X["x"].to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "style", "values"),
    [
        ([0.125, 0.5, None], "0%", [0.125, 0.5, None]),
        ([1.25e-12, 1.234, "n/a", "7"], None, [1.25e-12, 1.234, None, 7]),
        ([("=1+1", 2), ("=NA()", "#N/A"), 3.5], None, [2, None, 3.5]),
        ([1.234, "2,5", "3,5", "4,5"], None, [1.234, 2.5, 3.5, 4.5]),
        (["007", "010", "7"], None, ["007", "010", "7"]),
        ([7, "A1", "B2", "C3"], None, ["7", "A1", "B2", "C3"]),
        ([True, False, True], None, ["true", "false", "true"]),
        ([45322, 45323.25], "mm/dd/yy", [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1, 6)]),
        ([45322, "2024-02-01", "NA"], "mm/dd/yy", [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1), None]),
        ([1.5, 0.25], "[h]:mm", [1.5, 0.25]),
    ],
)
def test_cells_are_read_by_their_value_not_their_look(column, cells, style, values):
    assert column(cells, style) == values


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1, ("=1/0", "#DIV/0!"), 3], "'#DIV/0!' in row 3"),
        ([("=1+1", 0), ("=2+2", 0), 3], "cell A2, were saved without their results"),
        ([("=1+1", ""), ("=2+2", ""), 3], "without their results"),
    ],
)
def test_cells_that_hold_no_usable_value_are_named(column, cells, cause):
    with pytest.raises(InputError, match=cause):
        column(cells)


def test_a_merged_label_holds_for_each_of_its_rows(book):
    def fill(_, sheet):
        sheet.merge_range("A1:A2", "region")
        sheet.merge_range("B1:B2", "sales\nin 2024")
        sheet.merge_range("A3:A5", "east")
        sheet.write_column("B3", [1, 2, 4])

    frame = read_table(book(fill), Dialect()).frame
    assert frame.to_dict(as_series=False) == {"region": ["east"] * 3, "sales in 2024": [1, 2, 4]}


def test_one_workbook_can_hold_the_table_and_the_costs(book):
    def fill(book, sheet):
        for i, row in enumerate([loans().columns, *loans().rows()]):
            sheet.write_row(i, 0, row)
        costs = book.add_worksheet("Our costs")
        for i, row in enumerate([[None, "bad", "good"], ["bad", 0, 5], ["good", 1, 0]]):
            costs.write_row(i + 1, 1, row)

    fit = (*FIT_LINEAR, path := book(fill), "--target", "risk")
    assert "no sheet 'Other'" in error_of(*fit, "--sheet", "Other")
    assert "'Data', 'Our costs'. Name one with --sheet" in error_of(*fit[:-1], "absent")
    assert "no column 'risk'" in error_of(*fit, "--sheet", "2")
    result = as_json(*fit, "--costs", path)
    assert (
        result["costs"] == as_json(*fit, "--sheet=1", "--costs", path, "--costs-sheet", "our costs")["costs"]
    )
    assert result["costs"]["matrix"] == [[0, 5], [1, 0]]


def test_an_archive_of_several_tables_needs_one_named(tmp_path):
    (path := tmp_path / "t.zip").write_bytes(zipped({"train.csv": "a,b\n1,2\n", "test.csv": "a,b\n3,4\n"}))
    with pytest.raises(InputError, match=r"'train\.csv', 'test\.csv'. Name one with --sheet"):
        read_table(path, Dialect())
    assert read_table(path, Dialect(sheet="test.csv")).frame.rows() == [(3, 4)]


def test_text_stays_text_in_a_written_workbook(tmp_path):
    texts = ["=1+1", "{=A1}", "+44", "@x", "007", "1e5", "TRUE", "http://a.b", "<r>x</r>", "_x0041_", "'=a"]
    write_table(pl.DataFrame({"=name": texts, "n": range(len(texts))}), path := tmp_path / "out.xlsx")
    assert read_table(path, Dialect()).frame["=name"].to_list() == texts
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet


def test_a_written_workbook_keeps_types_and_digits(tmp_path):
    frame = pl.DataFrame(
        {
            "day": [dt.date(2024, 1, 31), None],
            "time": [dt.datetime(2024, 1, 31, 6, 30), dt.datetime(2024, 2, 1, 7)],
            "flag": [True, False],
            "x": [0.1, -2.5e-30],
        }
    )
    extremes = {"id": [2**62 + 1, 2**62 + 2], "old": [dt.date(1850, 1, 1)] * 2, "far": [float("inf")] * 2}
    write_table(frame.hstack(pl.DataFrame(extremes)), path := tmp_path / "out.xlsx")
    read = read_table(path, Dialect()).frame
    assert read[:, :4].equals(frame)
    assert read.row(0)[4:] == (str(2**62 + 1), "1850-01-01", "inf")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    succeed(*FIT_LINEAR, saved(loans(), folder / "loans.csv"), "--target", "risk", "--out", folder / "model")
    return folder / "model"


def test_predict_writes_numbers_as_numbers_and_codes_as_text(model, tmp_path):
    table = written("income;region;branch;amount;card\n41,5;east;007;3;1234567890123456789\n", tmp_path / "t")
    succeed("predict", model, table, "--out", tmp_path / "out.xlsx")
    row = read_table(tmp_path / "out.xlsx", Dialect()).frame.row(0)
    assert row[:6] == (41.5, "east", "007", 3, "1234567890123456789", "good" if row[8] > 0.5 else "bad")


@pytest.mark.parametrize("name", ["o.csv.gz", "o.tsv.bz2", "o.csv.xz", "o.csv.zst", "o.zip", "o.parquet.gz"])
def test_a_compressed_output_reads_back(name, tmp_path):
    write_table(frame := pl.DataFrame({"x": [1.5, 2.5], "note": ["=A1", "b"]}), tmp_path / name)
    assert not (tmp_path / name).read_bytes().startswith((b"x", b"PAR1"))
    assert read_table(tmp_path / name, Dialect()).frame.equals(frame)
    if name == "o.csv.gz":
        assert gzip.decompress((tmp_path / name).read_bytes()) == b"x,note\n1.5,'=A1\n2.5,b\n"


def test_formats_that_are_not_written_are_refused_before_the_work(model, tmp_path):
    assert "Use .csv, .xlsx or .parquet" in error_of("predict", model, "absent", "--out", tmp_path / "o.xls")
    assert ".xlsx" in error_of("fit", "absent", "--target", "y", "--out", tmp_path / "model.xlsx")
