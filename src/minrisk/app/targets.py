"""The target of `fit`: numbers or classes."""

import polars as pl

from minrisk.app.files.cells import Cells
from minrisk.app.files.date_columns import looks_dated
from minrisk.app.labels import as_labels
from minrisk.app.options import MODELS, FitOptions
from minrisk.app.strays import FEW_LEVELS, holds_numbers, strict_numbers
from minrisk.errors import InputError, listed
from minrisk.limits import check_limit
from minrisk.models.rows import MOST_CLASSES


def _task(options: FitOptions) -> str | None:
    """The task that the options imply, if any."""
    decides = options.for_classes
    if options.model in MODELS and MODELS[options.model].regressor is None:
        if options.task == "regression":
            others = "--loss absolute or --loss huber:DELTA" if options.model == "svm" else "--model linear"
            raise InputError(f"--model {options.model} is for classes. For numbers, try {others}.")
        return "classification" if decides or options.task else None
    regresses = options.loss_key not in (None, "", "log_loss", "hinge", "squared_hinge")
    if decides and (options.task == "regression" or (options.task is None and regresses)):
        cause = "--task regression" if options.task else f"--loss {options.loss}"
        raise InputError(f"Options such as {decides[0]} are for classes, but {cause} is for numbers.")
    if options.task is not None:
        return options.task
    return "regression" if regresses else "classification" if decides or options.loss else None


def read_target(cells: Cells, options: FitOptions, exact: bool) -> pl.Series:
    """Floats for regression; integers or text for classes."""
    task = _task(options)
    if task is None and cells.plain_numbers is None and looks_dated(cells):
        raise InputError(f"The target {cells.name!r} holds dates. Predict a number of days instead.")
    if task == "regression":
        return strict_numbers(cells)
    if task is None and holds_numbers(cells):
        values = strict_numbers(cells, "--task classification")
        is_count = options.exposure is not None  # Few policies claim twice, but claims are still counts.
        if is_count or not _has_two_values(values):
            return values
    return as_labels(cells, exact)


def _has_two_values(values: pl.Series) -> bool:
    def count(some: pl.Series) -> int:
        return some.filter(some.is_finite()).n_unique()

    return count(values.head(100)) <= 2 and count(values) == 2


def one_class(name: str, label: object) -> InputError:
    return InputError(f"The target {name!r} has only one class, {str(label)!r}; a model needs two or more.")


def check_classes(name: str, target: pl.Series, n_rows: int) -> None:
    classes = target.drop_nulls().unique().sort()
    if len(classes) == 1:
        raise one_class(name, classes[0])
    if len(classes) > max(FEW_LEVELS, n_rows / 2):
        raise InputError(
            f"The target {name!r} has {len(classes):,} different values in {n_rows:,} rows, such as "
            f"{listed(classes.head(3))}: too many for classes. If they are amounts, write plain numbers and "
            "use --task regression."
        )
    check_limit(f"The target {name!r}", len(classes), "classes", MOST_CLASSES)
