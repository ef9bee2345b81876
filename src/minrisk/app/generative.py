"""The options of `--model naive-bayes`, `lda` and `qda`."""

from collections.abc import Sequence

import numpy as np

from minrisk.app import terminal
from minrisk.app.files.table import Table
from minrisk.app.options import FitOptions
from minrisk.app.training import Training
from minrisk.data.learning import learn_roles
from minrisk.data.table import as_table
from minrisk.data.vectors import encode_labels
from minrisk.errors import InputError, counted


def likelihoods(table: Table, values: Sequence[str]) -> str | dict[str, str]:
    """One for all columns, or one for each that is named."""
    entries = [entry.strip() for value in values for entry in value.split(",")]
    if len(entries) == 1 and "=" not in entries[0]:
        return entries[0].lower()
    by_column = {}
    for entry in entries:
        name, equals, kind = (part.strip() for part in entry.rpartition("="))
        if not equals:
            raise InputError(f"--likelihood takes one name for all columns, or COLUMN=NAME; got {entry!r}.")
        by_column[table.column(name, "--likelihood")] = kind.lower()
    return by_column


def default_shrinkage(options: FitOptions, data: Training) -> float | str:
    """Zero, unless a covariance is likely to be singular."""
    if data.classes is None:
        return 0.0
    is_whole = data.rows is None
    schema, _ = learn_roles(
        as_table(data.X), data.columns if is_whole else data.columns.for_folds(), None, None
    )
    n_terms = schema.n_terms - 1 - len(schema.base_terms(True))
    sizes = (
        np.bincount(encode_labels(data.y, "y")[1])
        if is_whole
        else np.diff(data.rows.table.pack_ends, prepend=0)
    )
    n_rows, n_means = (sizes.sum(), len(sizes)) if options.model == "lda" else (sizes.min(), 1)
    has_indicators = schema.texts or (options.model == "qda" and schema.categories)
    if not has_indicators and n_terms <= n_rows - n_means:
        return 0.0
    cause = "levels or words, which may be rare"
    if not has_indicators:
        where = "" if options.model == "lda" else " in its smallest class"
        cause = f"{counted(n_terms, 'term')} and {counted(n_rows, 'row')}{where}"
    terminal.notice(
        f"The model has {cause}, so its correlations are shrunk, by an amount chosen by cross-validation."
    )
    return "cv"
