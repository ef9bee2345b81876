"""The commands and their options. Each command imports its work when it runs, so `--help` is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from minrisk import __version__
from minrisk.app import terminal
from minrisk.app.arguments import (
    GROUP,
    JSON,
    MODEL,
    NEW_PRIORS,
    OFFSET,
    PATH,
    REPORT,
    TABLE,
    WEIGHT,
    Command,
    flag,
    option,
    table_options,
)
from minrisk.app.options import MODELS, Dialect, FitOptions
from minrisk.errors import InputError
from minrisk.runtime.imports import import_lightly


def _run(command: str, *arguments: Any) -> None:
    import_lightly(f"minrisk.app.commands.{command}").run(*arguments)


def _input(given: dict[str, Any]) -> Any:
    """The table that a command's arguments name, and how to read it."""
    inputs = import_lightly("minrisk.app.inputs")
    return inputs.Input(given["table"], Dialect.of(given), given["memory"], given["scheduler"])


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="minrisk %(version)s", help="Print the version.")
def app() -> None:
    """From a table to the decision of least expected cost. Start with `minrisk demo`."""


@app.command(cls=Command)
@option("--report", "FILE.html", "The report. By default minrisk-demo.html.", type=PATH)
def demo(report: Path | None) -> None:
    """See what costs change, on a bundled table of breast tumours."""
    _run("demo", report)


@app.command(cls=Command)
@TABLE
@option("--target", "COLUMN", "What to predict.", required=True)
@option("--out", "MODEL", "Where to save the model.", type=PATH)
@REPORT
@option("--model", "NAME", f"{', '.join(MODELS)}. The default is auto.", default="auto")
@option("--task", "NAME", "classification or regression. By default the target decides.")
@option(
    "--loss",
    "NAME",
    "squared, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie:1.5, absolute, "
    "quantile:0.9 or huber:DELTA; for classes log_loss, hinge or squared_hinge.",
)
@option("--formula", "TEXT", "The terms, such as 'age + sex * dose'.")
@option("--positive", "CLASS", "The class whose odds the coefficients describe.")
@option(
    "--standard-errors",
    "KIND",
    "model, quasi, hc0 or hc1. By default model, or clustered by --group.",
    default="auto",
)
@option("--search", "NAME", "For subset: best (the default), forward, backward or stagewise.")
@option("--size", "SIZE", "For subset: a number of columns, cv (the default), aic or bic.")
@option("--max-size", "N", "For subset: the largest size to search.", type=int)
@option("--keep", "COLUMNS", "For subset: those that must be in.", multiple=True)
@option("--time-limit", "SECONDS", "For subset: when the exact search stops. By default 20.", type=float)
@flag("--split", "For subset and lasso: add p-values, by sample splitting.")
@option("--kernel", "NAME", "For svm: linear (the default), rbf or poly.")
@option("--C", "VALUES", "For svm: a number, several, or cv (the default).")
@option("--gamma", "VALUES", "For svm: scale (the default), a number, several, or cv.")
@option("--rank", "N", "For svm: approximate the kernel by so many columns.", type=int)
@option(
    "--likelihood",
    "NAME",
    "For naive-bayes: bernoulli, multinomial, gaussian or categorical; or COLUMN=NAME.",
    multiple=True,
)
@option("--smoothing", "NUMBER", "For naive-bayes: added to each count. By default 1.", type=float)
@option("--shrinkage", "VALUES", "For lda and qda: from 0 to 1, several, or cv.")
@option("--span", "VALUES", "For local: a share of the rows, several, or cv (the default).")
@option("--degree", "N", "For local: 0, 1 or 2. By default 2, or 1 for classes.", type=int)
@option("--robust-iterations", "N", "For local: refits that discount outliers.", type=int)
@option("--ignore", "COLUMNS", "No predictors. Separate names by commas.", multiple=True)
@option("--categorical", "COLUMNS", "Read as labels, whatever they hold.", multiple=True)
@option("--text", "COLUMNS", "Read as raw text, and count the words.", multiple=True)
@option("--numeric", "COLUMNS", "Read as numbers, and any words as missing.", multiple=True)
@option("--exact", "COLUMNS", "Keep labels apart that differ only in case or spacing.", multiple=True)
@option("--base", "COLUMN=LEVEL", "The level to compare the others with, or `largest`.", multiple=True)
@option("--exposure", "COLUMN", "Time or size at risk; its log is an offset.")
@OFFSET
@WEIGHT
@GROUP
@option("--time", "COLUMN", "Validate forwards: train on the past only.")
@option("--costs", "FILE", "actual,predicted,cost; or a row per true class.", type=PATH)
@option("--costs-sheet", "NAME", "As --sheet, for the cost file.")
@option("--costs-header", "LINE", "As --header, for the cost file.", type=int)
@option("--costs-encoding", "NAME", "As --encoding, for the cost file.")
@option("--costs-separator", "CHAR", "As --separator, for the cost file.")
@option("--costs-decimal", "CHAR", "As --decimal, for the cost file.")
@flag("--costs-row-names", "As --row-names, for the cost file.")
@option("--reject-cost", "COST", "The cost of leaving a row undecided: a number, or a column.")
@option("--min-probability", "P", "Reject a row if no class is this likely.", type=float)
@option("--max-reject-rate", "SHARE", "Reject at most this share of rows.", type=float)
@option("--priors", "SHARES", "The classes' shares in use, as in bad=0.05,good=0.95; or equal.")
@option("--calibrate", "NAME", "auto (the default), sigmoid, temperature, isotonic or none.")
@table_options
@JSON
def fit(out: Path | None, json: bool, report: Path | None, **given: Any) -> None:
    """Fit a model, cross-validate it and save it."""
    _run("fit", _input(given), FitOptions.of(given), out, json, report)


@app.command(cls=Command)
@MODEL
@TABLE
@option(
    "--out",
    "FILE",
    "Where to write the rows: .csv, .tsv, .csv.gz, .parquet or .xlsx.",
    type=PATH,
    required=True,
)
@option(
    "--explain", "N", "Add the N columns or words that pushed most towards each answer.", type=int, default=0
)
@NEW_PRIORS
@OFFSET
@table_options
def predict(
    model: Path, out: Path, explain: int, priors: str | None, offset: str | None, **given: Any
) -> None:
    """Write each row of a table with its prediction or decision."""
    _run("predict", model, _input(given), out, explain, offset, priors)


@app.command(cls=Command)
@MODEL
@TABLE
@option("--target", "COLUMN", "The truth. By default the column named at fit.")
@NEW_PRIORS
@option("--plot", "FILE", "Draw the decisions, as PNG, SVG or PDF.", type=PATH)
@REPORT
@WEIGHT
@GROUP
@OFFSET
@table_options
@JSON
def evaluate(
    model: Path, priors: str | None, plot: Path | None, report: Path | None, json: bool, **given: Any
) -> None:
    """Measure a saved model's loss and cost on labelled rows."""
    named = {role: given[role] for role in ("target", "weight", "group", "offset")}
    _run("evaluate", model, _input(given), named, json, priors, plot, report)


@app.command(cls=Command)
@MODEL
@option("--out", "FILE", "Also write the coefficients, as CSV, Parquet or Excel.", type=PATH)
@JSON
def show(model: Path, out: Path | None, json: bool) -> None:
    """Print a saved model's coefficients, costs and validation."""
    _run("show", model, out, json)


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
