"""Putting the sections together, and filling in the templates."""

import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from minrisk import __version__
from minrisk.app import records, wording
from minrisk.app.report import checks, choice, opening
from minrisk.app.report.blocks import Listing, Section
from minrisk.app.report.effects import effects_section
from minrisk.app.saved import Saved
from minrisk.assess.scoring import Assessment
from minrisk.errors import MinriskWarning, printable


@dataclass(frozen=True)
class Subject:
    """What a report is about.

    X: rows that show where each column's values lie. basis: which rows `result` was measured on.
    cautions: sentences for the top of the page.
    """

    saved: Saved
    X: pl.DataFrame
    result: Assessment | None
    basis: str
    cautions: list[str] = field(default_factory=list)


def _as_text(value: Any) -> Any:
    """Escaping leaves control characters, which could hide or reorder the text around them."""
    is_raw = isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable()
    return printable(value) if is_raw else value


@cache
def _template() -> Template:
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")


@np.errstate(all="ignore")
def render(subject: Subject, notices: list[str]) -> str:
    saved, result = subject.saved, subject.result
    record, model = saved.describe(), getattr(saved.model, "model_", saved.model)
    scores = None if result is None else records.assessment_record(result)
    has_costs = bool(record.get("costs"))
    evaluation, residuals = (result.evaluation, result.residuals) if result else (None, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MinriskWarning)  # Gaps in these rows have been reported once.
        sections = [
            opening.scores_section(scores, subject.basis, has_costs),
            opening.columns_section(record, [note for note in notices if note not in subject.cautions]),
            choice.candidates_section(record),
            effects_section(model, subject.X, record),
            choice.complexity_section(model, record),
        ]
    if result is not None and residuals is not None:
        sections.append(checks.residuals_section(residuals, result.loss_name))
    if evaluation is not None:
        sections.append(checks.calibration_section(evaluation, record))
    if saved.rule is not None:
        sections.append(checks.costs_section(evaluation, scores, record))
    listings = [Listing("The model's summary and coefficients", str(saved.summary()))]
    if inference := record.get("split_inference"):
        listings.append(Listing("Tests after sample splitting", inference["text"]))
    target = record.get("roles", {}).get("target")
    return _template().render(
        title="A minrisk model" if target is None else f"Predicting {target}",
        headline=wording.headline(record),
        opening=opening.opening(scores, record, result is None or result.n_folds is not None),
        cautions=[*opening.cautions(record), *subject.cautions],
        sections=[section for section in [*sections, Section("In detail", listings)] if section.blocks],
        version=__version__,
    )
