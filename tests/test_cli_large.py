"""Folders, patterns, and tables that are streamed because of a small budget. The check is one small file."""

import gzip
import re
import socket
import sys
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from command_line import FIT_LINEAR, as_json, error_of, saved, succeed, written
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from minrisk.assess import partitioned
from minrisk.data import row_sample
from minrisk.selection import folds

pytest.importorskip("dask")
N_ROWS = 2400
SMALL = ("--memory", "100kB")
COSTS = "actual,bad,good\nbad,0,amount\ngood,1,0\n"


@pytest.fixture(autouse=True)
def small_sample(monkeypatch, tmp_path):
    """So that these tables do not fit in the sample. Pieces stay large enough to be quick."""
    from minrisk.app.large import budget

    monkeypatch.setattr(row_sample, "MOST_ROWS", 600)
    monkeypatch.setattr(folds, "MOST_PERMUTED_ROWS", 600)
    monkeypatch.setattr(budget, "_PIECES_IN_BUDGET", 2)
    monkeypatch.setattr(budget, "_PIECES_PER_THREAD", 1)
    monkeypatch.chdir(tmp_path)


def customers(seed=0, n_rows=N_ROWS):
    """With gaps, rows to set aside, and a level and a spelling that only the last rows have."""
    rng = np.random.default_rng(seed)
    income, region = rng.normal(50, 10, n_rows).round(3), rng.choice(["east", "north", "west"], n_rows)
    region[-30:-10], region[-3:] = "south", "EAST"
    score = (income - 50) / 9 - (region == "west")
    table = pl.DataFrame(
        {
            "id": np.arange(n_rows),
            "income": np.where(rng.random(n_rows) < 0.05, np.nan, income),
            "region": region,
            "amount": rng.integers(1, 9, n_rows),
            "weight": rng.choice([0.0, 0.5, 2.0], n_rows, p=[0.01, 0.5, 0.49]),
            "family": [f"f{k}" for k in rng.integers(200, size=n_rows)],
            "claims": rng.poisson(np.exp(score / 2)),
            "risk": np.where(rng.logistic(size=n_rows) < score, "good", "bad"),
        }
    )
    no_target = pl.col("id").is_in([5, 1000, n_rows - 50])
    return table.fill_nan(None).with_columns(pl.when(~no_target).then(pl.col("risk", "claims")))


def in_files(table, folder, ending=".csv", edges=(0, 700, 700, 701, 1900, N_ROWS)):
    """Named so that the order of their text is not theirs."""
    folder.mkdir()
    for k, (start, stop) in enumerate(pairwise(edges)):
        saved(table[start:stop], folder / f"part-{k + 8}{ending}")
    written("", folder / "_SUCCESS")
    written("?", folder / ".part-8.crc")
    return folder


def assert_alike(found, expected, path=""):
    if isinstance(expected, dict):
        assert set(found) - {"streamed"} == set(expected), path
        for key in set(expected) - {"table", "notices"}:
            assert_alike(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for k, pair in enumerate(zip(found, expected)):
            assert_alike(*pair, f"{path}/{k}")
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=path)
    else:
        assert found == expected, path


RISK = ("--target", "risk", "--ignore", "claims,family,weight")
FITS = {
    "costs": ("--target", "risk", "--ignore", "claims", "--costs", "costs.csv", "--weight", "weight",
              "--group", "family", "--calibrate", "none", "--priors", "bad=0.2", "--reject-cost", "0.4"),
    "exposure": ("--target", "claims", "--ignore", "risk,family,weight", "--exposure", "amount"),
    "bayes": (*RISK, "--model", "naive-bayes", "--calibrate", "none"),
    "tuned": (*RISK, "--model", "qda", "--calibrate", "sigmoid"),
}  # fmt: skip


@pytest.mark.parametrize(
    ("case", "ending"),
    [("costs", ".csv"), ("exposure", ".parquet"), ("bayes", ".parquet"), ("tuned", ".parquet")],
)
def test_a_streamed_fit_and_evaluation_are_those_in_memory(tmp_path, case, ending):
    written(COSTS, tmp_path / "costs.csv")
    one, folder = saved(customers(), tmp_path / f"one{ending}"), in_files(customers(), tmp_path / "t", ending)
    expected = as_json(*FIT_LINEAR, one, *FITS[case], "--out", "whole")
    found = as_json(*FIT_LINEAR, folder, *FITS[case], *SMALL, "--out", "streamed")
    assert found["streamed"]["pieces"] > 2
    assert found["streamed"]["passes"] < 25
    assert_alike(found, expected)
    assert len(found["notices"]) == len(expected["notices"])
    assert any(f"6 of {folder / 'part-8'}" in n or f"7 of {folder / 'part-8'}" in n for n in found["notices"])
    assert_alike(as_json("evaluate", "streamed", folder, *SMALL), as_json("evaluate", "whole", one))


def test_a_large_table_has_one_held_out_part_and_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioned, "MOST_ROWS_IN_FOLDS", 1000)
    table = saved(customers(), tmp_path / "one.parquet")
    result = succeed("fit", table, *RISK, *SMALL, "--report", "fit.html", "--out", "model")
    assert "On one held-out part of 480 rows" in result.out
    assert "the plots show a sample" in (tmp_path / "fit.html").read_text()
    richer = saved(customers(1).with_columns(pl.col("income") + 15), tmp_path / "new.parquet")
    assert "has shifted" in succeed("predict", "model", richer, "--out", "out.csv", *SMALL).err


def test_small_folders_and_streamed_predictions_need_no_dask(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    table = customers()
    for (region,), rows in (
        table.filter(pl.col("region") != "EAST").partition_by("region", as_dict=True).items()
    ):
        (folder := tmp_path / "hive" / f"region={region}").mkdir(parents=True)
        rows = rows.drop("region")
        text = (rows[rows.columns[::-1]] if region == "west" else rows).write_csv()
        (folder / "0.csv.gz").write_bytes(gzip.compress(text.encode()))
    written("About the data", tmp_path / "hive" / "README.md")
    one = saved(
        table.filter(pl.col("region") != "EAST").sort("region", maintain_order=True), tmp_path / "one.csv"
    )
    options = (*RISK, "--formula", "income + region")
    expected = as_json("fit", one, *options, "--out", "model")
    for names in (["hive"], ["hive/*/*.gz"], sorted(tmp_path.glob("hive/*/*"))):
        found = as_json("fit", *names, *options)
        assert_alike([found["summary"], found["validation"]], [expected["summary"], expected["validation"]])
    assert "pip install 'minrisk[dask]'" in error_of("fit", "hive", *RISK, *SMALL)
    assert "Streamed" in succeed("predict", "model", "hive", "--out", "out.csv", *SMALL).err


@pytest.mark.parametrize(("ending", "out"), [(".csv", "out.csv.gz"), (".parquet", "out.parquet")])
def test_streamed_predictions_are_every_row_in_order(tmp_path, ending, out):
    succeed(*FIT_LINEAR, saved(customers()[:1000], tmp_path / "old.csv"), *RISK, "--out", "model")
    table = customers(1).with_columns(
        pl.when(pl.col("id") % 900 == 7).then(np.inf).otherwise("amount").alias("amount")
    )
    one, folder = saved(table, tmp_path / f"one{ending}"), in_files(table, tmp_path / "t", ending)
    read, options = pl.read_csv if ending == ".csv" else pl.read_parquet, ("--explain", 2, "--out", out)
    expected, frame = succeed("predict", "model", one, *options, "--priors", "estimate"), read(out)
    found = succeed("predict", "model", folder, *options, "--priors", "estimate", *SMALL)
    assert_frame_equal(read(out), frame)
    told = [
        sorted(
            re.split(r" \(first|, and any|\.$", line)[0]
            for line in run.err.splitlines()
            if "Streamed" not in line
        )
        for run in (found, expected)
    ]
    assert told[0] == told[1]
    last = folder / f"part-12{ending}"
    saved(table[1900:].with_columns(amount=pl.lit("many")), last)
    assert str(last) in error_of("predict", "model", folder, *options, *SMALL)
    assert_frame_equal(read(out), frame)
    assert not list(tmp_path.glob(".minrisk*"))
    assert "would replace the input" in error_of("predict", "model", folder, "--out", last)


def untidy_lines():
    """Semicolons, decimal commas, line breaks in quotes, and traps whose evidence is only in late rows."""
    rng = np.random.default_rng(2)
    lines = ["Export of 2024", "x;price;day;code;remark;y"]
    for k in range(N_ROWS):
        day = f"{25 if k > N_ROWS - 9 else k % 12 + 1:02}/{k % 7 + 1:02}/2024"
        code, remark = (
            "007" if k > N_ROWS - 20 else k % 3,
            ['"two\nlines; ""or"" so"', "plain", "long"][k % 5 % 3],
        )
        numbers = f"{rng.normal():.4f};{rng.uniform(0, 90):.2f} €".replace(".", ",")
        lines.append(f"{numbers};{day};{code};{remark};{rng.integers(50)}")
    return [*lines, ";;;;Total;58000", "", "Source: a survey"]


@pytest.mark.parametrize("form", ["utf-8", "utf-16", "gzip"])
def test_one_large_untidy_file_is_read_as_it_is_whole(tmp_path, form):
    content = "\r\n".join(untidy_lines()).encode("utf-8" if form == "gzip" else form)
    (path := tmp_path / "table").write_bytes(gzip.compress(content) if form == "gzip" else content)
    expected, found = (as_json(*FIT_LINEAR, path, "--target", "y", *budget) for budget in ((), SMALL))
    assert found["streamed"]["pieces"] > 2
    assert_alike(found, expected)
    assert sorted(found["notices"]) == sorted(expected["notices"])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("oops;1,00 €;01/01/2024;1;plain;3", "'oops' in line 1,501"),
        ("0,5;1,00 $;01/01/2024;1;plain;3", "'1,00 $' in line 1,501"),
        ("0,5;1,00 €;soon;1;plain;3", "'soon' in line 1,501"),
        ("0,5;1,00 €;01/01/2024;1;#REF!;3", "'#REF!' in line 1,501"),
        ("0,5;1,00 €;01/01/2024;1;plain;-3", "first in line 1,501"),
        ("0,5;1,00 €", "Line 1,501 of"),
    ],
)
def test_a_fault_in_any_piece_is_named_with_its_file_and_line(tmp_path, line, said):
    lines = untidy_lines()
    (folder := tmp_path / "t").mkdir()
    written("\n".join(lines[:200]), folder / "a.csv")
    written("\n".join([*lines[:1500], line, *lines[1500:]]), folder / "b.csv")
    message = error_of(*FIT_LINEAR, folder, "--target", "y", "--loss", "poisson", *SMALL)
    assert said in message
    assert "b.csv" in message
    assert "partition" not in message


@pytest.mark.parametrize(
    ("weight", "said"),
    [(pl.lit(0), "can be used: risk is missing; w is 0"), (pl.col("risk") == "good", "one class, 'good'")],
)
def test_a_stream_says_when_too_little_is_left(tmp_path, weight, said):
    table = customers().with_columns(w=weight.cast(pl.Int64))
    assert said in error_of(*FIT_LINEAR, saved(table, tmp_path / "t.csv"), *RISK, "--weight", "w", *SMALL)


@pytest.mark.parametrize(("ending", "row"), [(".csv", 0), (".parquet", 0), (".csv", N_ROWS - 1)])
def test_totals_on_top_or_above_the_last_line_are_found_across_pieces(tmp_path, ending, row):
    table = customers().select("income", "amount", "region")
    summed = table[: row or None].sum().with_columns(region=pl.lit("Total"))
    path = saved(pl.concat([table[:row], summed, table[row:]]), tmp_path / f"t{ending}")
    expected, found = (
        as_json(*FIT_LINEAR, path, "--target", "amount", *budget) for budget in ((), ("--memory", "30kB"))
    )
    assert found["streamed"]["pieces"] > 1
    assert found["rows"] == (row or N_ROWS)
    assert_alike(found, expected)


def test_totals_that_only_ignored_columns_confirm_are_found(tmp_path):
    table = customers().select("amount", "weight", change=pl.col("id") % 3 - 1)
    path = saved(pl.concat([table, table.sum()]), tmp_path / "t.parquet")
    assert as_json(*FIT_LINEAR, path, "--target", "amount", "--ignore", "weight", *SMALL)["rows"] == N_ROWS


def test_rounding_does_not_choose_among_tied_residuals(tmp_path):
    rng = np.random.default_rng(3)
    x, k = rng.normal(size=N_ROWS), rng.integers(0, 4, N_ROWS)
    table = pl.DataFrame({"x": x, "k": k, "y": rng.poisson(np.exp(1 + 0.03 * x))})
    fit = (*FIT_LINEAR, saved(table, tmp_path / "t.parquet"), "--target", "y", "--loss", "quantile:0.7")
    found, expected = ([c["se"] for c in as_json(*fit, *b)["summary"]["coefficients"]] for b in (SMALL, ()))
    assert_allclose(found, expected, rtol=1e-6)


def test_a_decimal_comma_that_only_late_rows_show_is_not_read_in_two_ways(tmp_path):
    table = customers().select(
        "income", "amount", price=pl.format("{},{}", "amount", pl.col("id") % 800 + 100)
    )
    late = table[-100:].with_columns(pl.col("price").str.head(3))
    path = saved(pl.concat([table[:-100], late]), tmp_path / "t.csv")
    fit, small = (*FIT_LINEAR, path, "--target", "amount"), ("--memory", "30kB")
    expected = as_json(*fit, "--out", "model")
    for command in (("evaluate", "model", path), ("predict", "model", path, "--out", "out.csv")):
        assert "--decimal" in error_of(*command, *small)
    assert_alike(as_json(*fit, *small), expected)


@pytest.mark.parametrize("separator", ",;|")
def test_a_late_decimal_comma_makes_earlier_points_marks_of_thousands(tmp_path, separator):
    table = customers(n_rows=3000).select("amount", "weight", price=pl.col("id") * 2 + 1000)
    price = [f"{value:,}".replace(",", ".") for value in table["price"]]
    price[-1] += ",0"
    table.with_columns(price=pl.Series(price)).write_csv("t.csv", separator=separator)
    expected = as_json(*FIT_LINEAR, saved(table, tmp_path / "plain.csv"), "--target", "amount")
    assert_alike(as_json(*FIT_LINEAR, "t.csv", "--target", "amount", "--memory", "30kB"), expected)


@pytest.mark.parametrize(
    ("ending", "dtype"), [(".csv", str), (".parquet", str), (".parquet", pl.Categorical)]
)
def test_subtotals_in_earlier_pieces_go_with_the_totals(tmp_path, ending, dtype):
    table = customers().select("income", "amount", "region")
    parts = [(part, part.sum().with_columns(region=pl.lit("Subtotal"))) for part in table.iter_slices(500)]
    rows = [*(each for pair in parts for each in pair), table.sum().with_columns(region=pl.lit("Total"))]
    fit = (*FIT_LINEAR, "--target", "amount")
    found = as_json(
        *fit, saved(pl.concat(rows).cast({"region": dtype}), tmp_path / f"t{ending}"), "--memory", "30kB"
    )
    assert found["streamed"]["pieces"] > 1
    assert_alike(found, as_json(*fit, saved(table, tmp_path / "plain.csv")))


def test_a_column_of_booleans_in_one_file_and_integers_in_another_holds_numbers(tmp_path):
    table = customers().select("amount", rich=(pl.col("income") > 50).cast(pl.Int64))
    folder, fit = in_files(table, tmp_path / "t", ".parquet"), (*FIT_LINEAR, "--target", "amount")
    expected = as_json(*fit, folder)
    saved(table[:700].cast({"rich": pl.Boolean}), folder / "part-8.parquet")
    for budget in ((), SMALL):
        assert_alike(as_json(*fit, folder, *budget), expected)
    saved(table[:700].cast({"rich": pl.Date}), folder / "part-8.parquet")
    assert "is Date in" in error_of(*fit, folder)


def test_money_with_three_digits_after_a_point_is_in_doubt_between_commas_too(tmp_path):
    table = customers().select("amount", price=pl.format("€ {}.{}", "amount", pl.col("id") % 800 + 100))
    fit = (*FIT_LINEAR, path := saved(table, tmp_path / "t.csv"), "--target", "amount")
    for budget in ((), ("--memory", "30kB")):
        assert "--decimal" in error_of(*fit, *budget)
    succeed(*fit, "--decimal", ",", "--out", "model")
    succeed("predict", "model", path, "--out", "out.csv")
    assert (pl.read_csv("out.csv")["prediction"] - table["amount"]).abs().max() < 1


def test_files_that_do_not_belong_together_or_are_damaged(tmp_path):
    folder = in_files(customers(), tmp_path / "t", ".parquet")
    last = folder / "part-12.parquet"
    content = last.read_bytes()
    saved(customers().rename({"amount": "sum"}), last)
    assert "part-12.parquet has other columns than" in (message := error_of("fit", folder, *RISK))
    assert "lacks 'amount' and adds 'sum'" in message
    for damaged in (
        content[:-100],
        content[:4] + bytes(len(content) // 2) + content[4 + len(content) // 2 :],
    ):
        last.write_bytes(damaged)
        assert "part-12.parquet is damaged" in error_of("fit", folder, *RISK, *SMALL)
    last.write_bytes(content)
    saved(customers(), folder / "more.csv")
    assert "must be written alike" in error_of("fit", folder, *RISK)
    assert "No file matches" in error_of("fit", folder / "*.tsv", *RISK)
    assert "such as 500MB" in error_of("fit", folder, *RISK, "--memory", "lots")


@pytest.mark.parametrize(
    "options", ["--model local", "--model svm --kernel rbf", "--model lasso --split", "--time amount"]
)
def test_options_that_need_all_rows_say_so_first(tmp_path, monkeypatch, options):
    monkeypatch.setenv("MINRISK_MEMORY", "100kB")
    table = written("not,read\n" * 50_000, tmp_path / "table.csv")
    assert "needs all rows in memory" in error_of("fit", table, *RISK, *options.split())


def test_without_a_scheduler_no_socket_is_opened(tmp_path, monkeypatch):
    opened = []
    for name in ("bind", "listen", "connect"):
        monkeypatch.setattr(socket.socket, name, lambda *call: opened.append(call))
    monkeypatch.setitem(sys.modules, "distributed", None)
    folder = in_files(customers(), tmp_path / "t", ".parquet")
    assert as_json(*FIT_LINEAR, folder, *FITS["exposure"], *SMALL, "--out", "model")["streamed"]
    assert as_json("evaluate", "model", folder, *SMALL)["streamed"]
    succeed("predict", "model", folder, "--out", "out.csv", *SMALL)
    assert not opened


def test_on_a_cluster(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from minrisk.app.large import cluster

    folder = in_files(customers(), tmp_path / "t", ".parquet")
    fit = (*FIT_LINEAR, folder, *FITS["exposure"], "--out", "model")
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    assert f"The scheduler {address} cannot be reached" in error_of(*fit, "--scheduler", address)
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 2)
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, silence_logs=50, **places
    ) as own:
        remote = ("--scheduler", own.scheduler_address, *SMALL)
        assert "has no workers" in error_of(*fit, *remote)
        own.scale(1)
        own.wait_for_workers(1)
        monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 20)
        assert_alike(as_json(*fit, *remote), as_json(*fit))
        assert_alike(as_json("evaluate", "model", folder, *remote), as_json("evaluate", "model", folder))
        succeed("predict", "model", folder, "--out", "far.parquet", *remote)
        succeed("predict", "model", folder, "--out", "near.parquet")
        assert_frame_equal(pl.read_parquet("far.parquet"), pl.read_parquet("near.parquet"))

        with distributed.Client(own, set_as_default=False) as client:
            client.run(lambda: setattr(__import__("os").path, "getsize", lambda path: 0))
            assert f"cannot read {folder / 'part-8.parquet'}" in error_of(*fit, *remote)
            client.run(lambda: __import__("sys").modules.update(minrisk=None))
            assert "cannot import minrisk" in error_of(*fit, *remote)
