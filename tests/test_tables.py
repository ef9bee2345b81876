import datetime as dt

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from saved_forms import workbook

from minrisk import InputError
from minrisk.app import terminal
from minrisk.app.files.cells import Cells
from minrisk.app.files.cost_file import read_costs
from minrisk.app.files.date_columns import day_order
from minrisk.app.files.margins import total_rows
from minrisk.app.files.outputs import write_table
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.training import read_training

CLEAN = "größe,city,y\n1.5,Köln,1\n-2.25,São Paulo,2\n,Köln,4\n1000,,3\n"


@pytest.fixture
def table(tmp_path):
    def read(content, name="table.csv", **dialect):
        terminal.notices.clear()
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Dialect(**dialect))

    return read


@pytest.fixture
def column(table):
    """Read some cells as the predictor x, beside a plain predictor and a target."""

    def read(cells, separator=",", decimal=None, name="x", **options):
        rows = [(name, "other", "y"), *((f'"{cell}"', str(i % 2), str(i)) for i, cell in enumerate(cells))]
        text = "\n".join(separator.join(row) for row in rows)
        X = read_training(table(text, decimal=decimal), FitOptions(model="linear", target="y", **options)).X
        return X[name].to_list() if name in X else None

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
        CLEAN + ",,\n,,\n",
        CLEAN + "Total,,10\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        CLEAN.replace("1000", '"1,000"'),
        CLEAN.replace("1000", "1\N{NO-BREAK SPACE}000").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("\n,", "\nn/a,").replace(",,", ",NA,"),
        CLEAN.replace("\n,", "\n-,").replace(",,", ',"",'),
        CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}", 2),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(table, content):
    data = read_training(table(content), FitOptions(model="linear", target="y"))
    assert data.X.to_dict(as_series=False) == {
        "größe": [1.5, -2.25, None, 1000],
        "city": ["Köln", "São Paulo", "Köln", None],
    }
    assert_array_equal(data.y, [1, 2, 4, 3])


@pytest.mark.parametrize("text", ["£3 €4", "禁唱昂鞠", "µ²±§¶", "\x1b[31mred\x1b[0m", "Ã©", "👩‍💻 ✅"])
def test_utf8_is_never_taken_for_another_encoding(table, text):
    assert table(f"a,b\n{text},1\n").frame["a"][0] == text


def test_another_encoding_can_be_named(table):
    assert table("a,b\nМосква,1\n".encode("cp1251"), encoding="cp1251").frame["a"][0] == "Москва"  # noqa: RUF001


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,y\n", "no rows"),
        ("a,b,y\n1,2,3\n4,5\n", "Line 3 .* has 2 fields, but the header has 3"),
        ("a,y\n1,2\n\n1,5,2\n", "Line 4 .* has 3 fields"),
        ('a,y\n"5 pipe,1\n6,2\n', "Line 2 .* quotation mark"),
        ('a,y\n1,"open\n6,2\n7,3\n', "Line 2 .* quotation mark"),
        ('y\tt\n1\t"Hi\n0\tok\n1\tbye"\n0\tno\n', "line 2 .*--no-quotes"),
        ("a,,y\n1,2,3\n", "Column 2 .* has no name, but has a value in line 2"),
        ("a,y\n1,2\n3,4\nlost\n5,6\n", "Line 4 .* has 1 field"),
        ("a,y\n1,2\n3,4\n5", "Line 4 .* has 1 field"),
        ("a,y\nr1,1,2\nr2,3,4\n", "Line 2 .* has 3 fields.*--row-names"),
        ('"a" "y"\n"b c" 1\n"d" 2\n"e" "f"g\n', "Line 2 .* cannot be split at ','.*--separator"),
        ("x\n1,5\n2,5\n", "Line 2 .* has 2 fields.*--separator"),
        ("a,a ,y\n1,2,3\n", "several columns named 'a'"),
        ("a,y\n1,2\n".encode("utf-32-le"), "--encoding"),
        (b"PK\x03\x04rest", "damaged"),
        (b"PAR1 cut short", "Parquet file .* is damaged"),
    ],
)
def test_a_file_that_is_no_table_names_the_cause(table, content, cause):
    with pytest.raises(InputError, match=cause):
        table(content)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
        (["1,234", "1,234.5"], {}, [1234, 1234.5]),
        (["1.234", "12"], {}, [1.234, 12]),
        (["1.234", "0.5"], {"separator": ";"}, [1.234, 0.5]),
        (["1.234", "0,5"], {"separator": ";"}, [1234, 0.5]),
        (["007", "010", "7"], {}, ["007", "010", "7"]),
        (["007", "010", "-1"], {}, ["007", "010", "-1"]),
        (["none", "some", "-"], {}, ["none", "some", "-"]),
        (
            ["TRUE", "false", "True", "yes", "N", "TRUE"],
            {},
            ["TRUE", "false", *["TRUE"] * 2, "false", "TRUE"],
        ),
        (["male", "Male.", "male", "MALE", "female"], {}, ["male"] * 4 + ["female"]),
        (["male", "Male", "female"], {"exact": ["x"]}, ["male", "Male", "female"]),
        (["$1.50", "2", "-$2", "USD 1,200.5", "$ (3)"], {}, [1.5, 2, -2, 1200.5, -3]),
        (["1.234,5 €", "2 EUR", "3,5-"], {"separator": ";"}, [1234.5, 2, -3.5]),
        (["3", "(1.50)", "(2)", "1,23,456.5"], {}, [3, -1.5, -2, 123456.5]),
        ([" $1.50 ", " $-   ", "$ -", " $(2.00)"], {}, [1.5, 0, 0, -2]),
        ([" 1,50 € ", " -   € ", "1.200,- €", "€ 3,-"], {"separator": ";"}, [1.5, 0, 1200, 3]),
        ([" 1.50 ", " -   ", "-", " (2.00)"], {}, [1.5, 0, None, -2]),
        (['=""007""', "007", '=""010""'], {}, ["007", "007", "010"]),
        (["Ja", "nein", "Ja", "yes"], {}, ["Ja", "nein", "Ja", "Ja"]),
        (
            ["31. 1. 2024", "2024.01.31.", "Jan-31-2024", "31JAN2024:06:30:00"],
            {},
            [*[dt.datetime(2024, 1, 31)] * 3, dt.datetime(2024, 1, 31, 6, 30)],
        ),
        (["12.3%", "0", "-5 %"], {}, [0.123, 0, -0.05]),
        ([f"{i} kg" for i in range(30)], {}, list(range(30))),
        (["1st", "2nd", "3rd", "crew"], {}, ["1st", "2nd", "3rd", "crew"]),
        (["1/31/24", "2/1/99"], {}, [dt.datetime(2024, 1, 31), dt.datetime(1999, 2, 1)]),
        (
            ["5-Jan-24", "Tue, 3rd Sept 2024 06:30"],
            {},
            [dt.datetime(2024, 1, 5), dt.datetime(2024, 9, 3, 6, 30)],
        ),
        (["2024-01-31T06:30:00Z", "2024-01-31 08:30:00+02:00"], {}, [dt.datetime(2024, 1, 31, 6, 30)] * 2),
        ([f"2024010{d}" for d in range(1, 8)], {}, [dt.datetime(2024, 1, d) for d in range(1, 8)]),
        (["2", "10.0", "2"], {"categorical": ["x"]}, [2, 10, 2]),
        (["1", "2", "3+"], {"categorical": ["x"]}, ["1", "2", "3+"]),
        (["1", "2", "refused"], {"numeric": ["x"]}, [1, 2, None]),
        (["2024-01-31", "2024-02-01T06:30"], {}, [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1, 6, 30)]),
        (["01/02/2024", "31/01/2024"], {}, [dt.datetime(2024, 2, 1), dt.datetime(2024, 1, 31)]),
        (["5-Jan-2024", "March 7, 2024"], {}, [dt.datetime(2024, 1, 5), dt.datetime(2024, 3, 7)]),
        (["36 months", "60 months"], {}, ["36 months", "60 months"]),
        (["01/02/2024", "1/31/2024"], {}, [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 31)]),
    ],
)
def test_cells_are_read_as_meant(column, cells, options, values):
    assert column(cells, **options) == values


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["1", "2", "about 3", "4"], {}, "'about 3' in line 4.*--numeric"),
        ([*["refused"] * 50, "1.5", "2.5", "7"], {}, "'refused' in line 2"),
        (["1", "#DIV/0!", "3"], {}, "'#DIV/0!' in line 3"),
        (["12", "1,234"], {}, "'1,234' in line 3.*--decimal"),
        (["12", "1.234"], {"separator": ";"}, "'1.234' in line 3.*--decimal"),
        (["12", "1.234"], {"separator": "\t"}, "'1.234' in line 3.*--decimal"),
        ([f"{i} {'kg' if i % 3 else 'g'}" for i in range(60)], {}, "numbers in 'kg'.*'0 g' in line 2"),
        (["$1.50", "€2", "$2"], {}, "'€2' in line 3"),
        (["5%", "12", "7%"], {}, "'12' in line 3"),
        (["900", "1.2k", "700"], {}, r"'1\.2k' in line 3"),
        (["$12", "$1,234"], {}, "'.1,234' in line 3.*--decimal"),
        (["red", "#REF!", "blue"], {}, "'#REF!' in line 3"),
        (["24/01/31", "24/02/28"], {}, "year first or last.*--dates ymd or --dates dmy"),
        (["01/02/2024", "03/04/2024"], {}, "day or the month first"),
        (["2024-01-01", "2024-01-02", "soon"], {}, "dates.*'soon' in line 4"),
    ],
)
def test_doubtful_cells_stop_the_fit(column, cells, options, cause):
    with pytest.raises(InputError, match=cause):
        column(cells, **options)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("", range(9)), ("Unnamed: 0", range(9)), ("patient_id", range(9)), ("x", [f"c{i}" for i in range(9)])],
)
def test_indices_and_identifiers_are_left_out_aloud(column, name, cells):
    assert column(cells, name=name) is None
    assert "is left out" in terminal.notices[0]


def test_decimal_commas_in_one_column_make_a_point_in_another_doubtful(table):
    with pytest.raises(InputError, match=r"'1\.234' in line 2.*--decimal"):
        read_training(table('a,b,y\n"0,5",1.234,1\n2,12,2\n3,7,4\n'), FitOptions(model="linear", target="y"))


@pytest.mark.parametrize(
    ("cells", "is_doubted"),
    [
        (["1.5", "05", "12.5", "unknown"], True),
        ([f"{i * 37:08}" for i in range(30)], True),
        (["007", "010", "120"], False),
    ],
)
def test_numbers_that_a_leading_zero_makes_codes_are_pointed_out(column, cells, is_doubted):
    column(cells)
    assert (
        any("leading zero" in notice and "--numeric" in notice for notice in terminal.notices) == is_doubted
    )


@pytest.mark.parametrize(
    ("above", "below", "rows"),
    [
        ("Total;R$ 36\n", "", [0]),
        ("Total;R$ 35\n", "", []),
        ("", "Total;R$ 36\nCount;8\n", [8, 9]),
        ("", "Total;R$ 35\nb;R$ 8\n", []),
        ("", ";R$ 36\n", [8]),
    ],
)
def test_totals_in_other_places_are_known_by_their_sums(table, above, below, rows):
    body = "".join(f"a;R$ {i}\n" for i in range(1, 9))
    assert total_rows(table(f"g;x\n{above}{body}{below}")) == rows


def test_the_order_of_dates_at_fit_settles_a_tie_aloud_and_not_for_points(table):
    assert day_order(Cells(table("x,y\n01/02/2024,1\n"), "x"), "mdy") == "mdy"
    assert "month first" in terminal.notices[0]
    with pytest.raises(InputError, match="--dates dmy"):
        day_order(Cells(table("x,y\n01.02.2024,1\n"), "x"), "mdy")


def test_a_measurement_that_counts_up_stays(column):
    assert column(range(1, 7)) == [1, 2, 3, 4, 5, 6]


def test_thousands_of_levels_need_asking_for(column):
    cells = [f"p{i // 3}" for i in range(3600)]
    assert column(cells) is None
    assert column(cells, categorical=["x"]) == cells


def test_codes_that_differ_by_case_alone_stay_apart_aloud(column):
    assert column(["AA", "Aa", "aa"]) == ["AA", "Aa", "aa"]
    assert "'AA', 'Aa', 'aa'" in terminal.notices[0]


def test_text_that_a_spreadsheet_would_run_is_guarded_and_read_back(tmp_path):
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =A1", "'=already", "''@twice"]
    safe = ["-5", "-1.5e-3", "+44", "-1,5", "-", "'quoted", "'-5", "a=b"]
    frame = pl.DataFrame({"=name": risky + safe, "n": [-1.5] * 16})
    terminal.notices.clear()
    write_table(frame, tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.to_dict(as_series=False) == {"'=name": [f"'{c}" for c in risky] + safe, "n": [-1.5] * 16}
    assert "9 cells" in terminal.notices[0]
    assert read_table(tmp_path / "out.csv", Dialect()).frame["=name"].to_list() == risky + safe


@pytest.fixture
def costs(table, tmp_path):
    def read(content, classes=("bad", "good")):
        (tmp_path / "costs.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_costs(
            tmp_path / "costs.csv", list(classes), table("Loan Amount,y\n1,2\n"), Dialect(prefix="--costs-")
        )

    return read


@pytest.mark.parametrize(
    "content",
    [
        "actual,predicted,cost\nbad,bad,0\nbad,good,5.5\ngood,bad,1\ngood,good,0\n",
        "Cost;Action ;ACTUAL;why\r\n0;bad;Bad;\r\n5,5;good;bad;loss\r\n1;bad; good;\r\n0;GOOD;good;".encode(
            "utf-16"
        ),
        ",good,bad\nbad,5.5,0\ngood,0,1\n",
        "index,actual,bad,good\n0,bad,0,5.5\n1,good,1,0\n",
        ",Predicted bad,Predicted: good\nActual bad,0,5.5\nActual good,1,0\n",
        "actual,bad,good\nbad, $-   , $5.50 \ngood, $1.00 , $-   \n",
        ",Predicted,\n,bad,good\nbad,0,5.5\ngood,1,0\n",
        "Actual,Predicted,\n,bad,good\nbad,0,5.5\ngood,1,0\n",
        "Actual costs,,\nactual,bad,good\nbad,0,5.5\ngood,1,0\n",
        "truth\tBad\tGood\ngood\t1\t0\nbad\t0\t5.5\n",
    ],
)
def test_cost_files_are_read_by_their_labels(costs, content):
    assert costs(content) == {"bad": {"bad": 0, "good": 5.5}, "good": {"bad": 1, "good": 0}}


def test_a_class_called_true_does_not_head_the_true_classes(costs):
    read = costs(",FALSE,TRUE\nFALSE,0,1\nTRUE,5,0\n", classes=["false", "true"])
    assert read == {"false": {"false": 0, "true": 1}, "true": {"false": 5, "true": 0}}


def test_a_transposed_sheet_of_costs_is_refused(costs):
    def fill(_, sheet):
        sheet.merge_range("B1:C1", "Actual")
        for k, row in enumerate([[None, "bad", "good"], ["bad", 0, 1], ["good", 5, 0]], 1):
            sheet.write_row(k, 0, row)

    with pytest.raises(InputError, match="transposed"):
        costs(workbook(fill))


def test_a_cost_file_may_hold_numeric_classes_other_actions_and_columns(costs):
    read = costs("actual,0,1.0,refer\n0,0,1,0.5\n1.0,loan_amount,0,0.5\n", classes=[0, 1])
    assert read == {0: {0: 0, 1: 1, "refer": 0.5}, 1: {0: "Loan Amount", 1: 0, "refer": 0.5}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("actual,predicted,cost\nbad,bad,0\nawful,good,5\n", "Line 3 .* unknown class 'awful'"),
        ("actual,predicted,cost\nbad,bad,0\nbad,bad,5\n", "second cost"),
        ("actual,predicted,cost\nbad,bad,\n", "lacks its cost"),
        ("actual,predicted,cost\nbad,bad,five\n", "'five', which is neither"),
        ('actual,predicted,cost\nbad,bad,"1,000"\n', "--costs-decimal"),
        ("actual,bad,good\nbad,0,$5\ngood,€1,0\n", "one unit"),
        ("actual,predicted,cost\nbad,good,5k\ngood,bad,1k\n", "in full"),
        ("predicted,bad,good\nbad,0,1\ngood,5,0\n", "transposed"),
        (",Actual,\n,bad,good\nbad,0,1\ngood,5,0\n", "'Actual' above its columns.*transposed"),
        ("True class\n\n,bad,good\nbad,0,1\ngood,5,0\n", "transposed"),
        ("Predicted,Actual,\n,bad,good\nbad,0,1\ngood,5,0\n", "transposed"),
        (",Actual bad,Actual good\nbad,0,1\ngood,5,0\n", "transposed"),
        (",Actual,Actual\n,bad,good\nbad,0,1\ngood,5,0\n", "--costs-header"),
        ("from,to,cost\nbad,bad,0\n", "actual,predicted,cost"),
    ],
)
def test_a_faulty_cost_file_names_the_cause(costs, content, cause):
    with pytest.raises(InputError, match=cause):
        costs(content)
