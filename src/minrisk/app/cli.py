"""The commands and their options. Each command imports its work when it runs, so `--help` is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from minrisk import __version__
from minrisk.app import terminal
from minrisk.app.arguments import (
    Dates,
    Decimal,
    Encoding,
    FirstRow,
    Group,
    Header,
    Json,
    Memory,
    ModelPath,
    NewPriors,
    NoQuotes,
    Offset,
    Report,
    RowNames,
    Scheduler,
    Separator,
    Sheet,
    TablePaths,
    Weight,
    option,
)
from minrisk.app.options import MODELS, Dialect, FitOptions
from minrisk.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"minrisk {__version__}")
        raise typer.Exit


def _input(arguments: dict[str, Any]) -> Any:
    """The table that a command's arguments name, and how to read it."""
    from minrisk.app.inputs import Input

    return Input(arguments["table"], Dialect.of(arguments), arguments["memory"], arguments["scheduler"])


@app.callback()
def minrisk(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """From a table to the decision of least expected cost. Start with `minrisk demo`."""


@app.command()
def demo(
    report: Annotated[Path | None, option("FILE.html", "The report. By default minrisk-demo.html.")] = None,
) -> None:
    """See what costs change, on a bundled table of breast tumours."""
    from minrisk.app.commands.demo import run

    run(report)


@app.command()
def fit(
    table: TablePaths,
    target: Annotated[str, option("COLUMN", "What to predict.")],
    out: Annotated[Path | None, option("MODEL", "Where to save the model.")] = None,
    report: Report = None,
    model: Annotated[str, option("NAME", f"{', '.join(MODELS)}. The default is auto.")] = "auto",
    task: Annotated[
        str | None, option("NAME", "classification or regression. By default the target decides.")
    ] = None,
    loss: Annotated[
        str | None,
        option(
            "NAME",
            "squared, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie:1.5, absolute, "
            "quantile:0.9 or huber:DELTA; for classes log_loss, hinge or squared_hinge.",
        ),
    ] = None,
    formula: Annotated[str | None, option("TEXT", "The terms, such as 'age + sex * dose'.")] = None,
    positive: Annotated[
        str | None, option("CLASS", "The class whose odds the coefficients describe.")
    ] = None,
    standard_errors: Annotated[
        str, option("KIND", "model, quasi, hc0 or hc1. By default model, or clustered by --group.")
    ] = "auto",
    search: Annotated[
        str | None, option("NAME", "For subset: best (the default), forward, backward or stagewise.")
    ] = None,
    size: Annotated[
        str | None, option("SIZE", "For subset: a number of columns, cv (the default), aic or bic.")
    ] = None,
    max_size: Annotated[int | None, option("N", "For subset: the largest size to search.")] = None,
    keep: Annotated[list[str] | None, option("COLUMNS", "For subset: those that must be in.")] = None,
    time_limit: Annotated[
        float | None, option("SECONDS", "For subset: when the exact search stops. By default 20.")
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="For subset and lasso: add p-values, by sample splitting.")
    ] = False,
    kernel: Annotated[str | None, option("NAME", "For svm: linear (the default), rbf or poly.")] = None,
    C: Annotated[
        str | None,
        typer.Option("--C", metavar="VALUES", help="For svm: a number, several, or cv (the default)."),
    ] = None,
    gamma: Annotated[
        str | None, option("VALUES", "For svm: scale (the default), a number, several, or cv.")
    ] = None,
    rank: Annotated[int | None, option("N", "For svm: approximate the kernel by so many columns.")] = None,
    likelihood: Annotated[
        list[str] | None,
        option("NAME", "For naive-bayes: bernoulli, multinomial, gaussian or categorical; or COLUMN=NAME."),
    ] = None,
    smoothing: Annotated[
        float | None, option("NUMBER", "For naive-bayes: added to each count. By default 1.")
    ] = None,
    shrinkage: Annotated[
        str | None, option("VALUES", "For lda and qda: from 0 to 1, several, or cv.")
    ] = None,
    span: Annotated[
        str | None, option("VALUES", "For local: a share of the rows, several, or cv (the default).")
    ] = None,
    degree: Annotated[
        int | None, option("N", "For local: 0, 1 or 2. By default 2, or 1 for classes.")
    ] = None,
    robust_iterations: Annotated[int | None, option("N", "For local: refits that discount outliers.")] = None,
    ignore: Annotated[list[str] | None, option("COLUMNS", "No predictors. Separate names by commas.")] = None,
    categorical: Annotated[list[str] | None, option("COLUMNS", "Read as labels, whatever they hold.")] = None,
    text: Annotated[list[str] | None, option("COLUMNS", "Read as raw text, and count the words.")] = None,
    numeric: Annotated[
        list[str] | None, option("COLUMNS", "Read as numbers, and any words as missing.")
    ] = None,
    exact: Annotated[
        list[str] | None, option("COLUMNS", "Keep labels apart that differ only in case or spacing.")
    ] = None,
    base: Annotated[
        list[str] | None, option("COLUMN=LEVEL", "The level to compare the others with, or `largest`.")
    ] = None,
    exposure: Annotated[str | None, option("COLUMN", "Time or size at risk; its log is an offset.")] = None,
    offset: Offset = None,
    weight: Weight = None,
    group: Group = None,
    time: Annotated[str | None, option("COLUMN", "Validate forwards: train on the past only.")] = None,
    costs: Annotated[Path | None, option("FILE", "actual,predicted,cost; or a row per true class.")] = None,
    costs_sheet: Annotated[str | None, option("NAME", "As --sheet, for the cost file.")] = None,
    costs_header: Annotated[int | None, option("LINE", "As --header, for the cost file.")] = None,
    costs_encoding: Annotated[str | None, option("NAME", "As --encoding, for the cost file.")] = None,
    costs_separator: Annotated[str | None, option("CHAR", "As --separator, for the cost file.")] = None,
    costs_decimal: Annotated[str | None, option("CHAR", "As --decimal, for the cost file.")] = None,
    costs_row_names: Annotated[
        bool, typer.Option("--costs-row-names", help="As --row-names, for the cost file.")
    ] = False,
    reject_cost: Annotated[
        str | None, option("COST", "The cost of leaving a row undecided: a number, or a column.")
    ] = None,
    min_probability: Annotated[float | None, option("P", "Reject a row if no class is this likely.")] = None,
    max_reject_rate: Annotated[float | None, option("SHARE", "Reject at most this share of rows.")] = None,
    priors: Annotated[
        str | None, option("SHARES", "The classes' shares in use, as in bad=0.05,good=0.95; or equal.")
    ] = None,
    calibrate: Annotated[
        str | None, option("NAME", "auto (the default), sigmoid, temperature, isotonic or none.")
    ] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    first_row: FirstRow = None,
    dates: Dates = None,
    no_quotes: NoQuotes = False,
    row_names: RowNames = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Fit a model, cross-validate it and save it."""
    from minrisk.app.commands.fit import run

    run(_input(locals()), FitOptions.of(locals()), out, json, report)


@app.command()
def predict(
    model: ModelPath,
    table: TablePaths,
    out: Annotated[Path, option("FILE", "Where to write the rows: .csv, .tsv, .csv.gz, .parquet or .xlsx.")],
    explain: Annotated[
        int, option("N", "Add the N columns or words that pushed most towards each answer.")
    ] = 0,
    priors: NewPriors = None,
    offset: Offset = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    first_row: FirstRow = None,
    dates: Dates = None,
    no_quotes: NoQuotes = False,
    row_names: RowNames = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each row of a table with its prediction or decision."""
    from minrisk.app.commands.predict import run

    run(model, _input(locals()), out, explain, offset, priors)


@app.command()
def evaluate(
    model: ModelPath,
    table: TablePaths,
    target: Annotated[str | None, option("COLUMN", "The truth. By default the column named at fit.")] = None,
    priors: NewPriors = None,
    plot: Annotated[Path | None, option("FILE", "Draw the decisions, as PNG, SVG or PDF.")] = None,
    report: Report = None,
    weight: Weight = None,
    group: Group = None,
    offset: Offset = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    first_row: FirstRow = None,
    dates: Dates = None,
    no_quotes: NoQuotes = False,
    row_names: RowNames = False,
    memory: Memory = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Measure a saved model's loss and cost on labelled rows."""
    from minrisk.app.commands.evaluate import run

    named = {"target": target, "weight": weight, "group": group, "offset": offset}
    run(model, _input(locals()), named, json, priors, plot, report)


@app.command()
def show(
    model: ModelPath,
    out: Annotated[
        Path | None, option("FILE", "Also write the coefficients, as CSV, Parquet or Excel.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a saved model's coefficients, costs and validation."""
    from minrisk.app.commands.show import run

    run(model, out, json)


def main(args: Sequence[str] | None = None) -> None:
    """Run a command and exit. What the user can mend is one message and status 2."""
    try:
        with terminal.session():
            app(args, prog_name="minrisk")
    except InputError as error:
        terminal.fail(str(error))
    except OSError as error:
        terminal.fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except MemoryError:
        terminal.fail("There is not enough memory. Use fewer rows, or --ignore columns of many levels.")
