"""What the user asked for. `--help` needs this module, so it imports nothing slow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from minrisk.errors import check_choice


class ModelKind(NamedTuple):
    """The public names of a model's estimators, and the parameters that set it apart."""

    regressor: str | None
    classifier: str
    params: dict[str, Any]


MODELS = {
    "auto": ModelKind("AutoRegressor", "AutoClassifier", {}),
    "linear": ModelKind("LinearRegressor", "LinearClassifier", {}),
    "ridge": ModelKind("LinearRegressor", "LinearClassifier", {"penalty": "ridge"}),
    "lasso": ModelKind("LinearRegressor", "LinearClassifier", {"penalty": "lasso"}),
    "additive": ModelKind("LinearRegressor", "LinearClassifier", {}),
    "subset": ModelKind("SubsetRegressor", "SubsetClassifier", {}),
    "svm": ModelKind(None, "SVMClassifier", {}),
    "naive-bayes": ModelKind(None, "NaiveBayes", {}),
    "lda": ModelKind(None, "DiscriminantAnalysis", {}),
    "qda": ModelKind(None, "DiscriminantAnalysis", {"boundary": "quadratic"}),
    "local": ModelKind("LocalRegressor", "LocalClassifier", {}),
}
GENERATIVE = ("naive-bayes", "lda", "qda")
STANDARD_ERRORS = ("auto", "model", "quasi", "hc0", "hc1")
TASKS = ("classification", "regression")


@dataclass(frozen=True)
class Dialect:
    """How a table is written, where the user says so. `prefix` starts the names of those options."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header: int | None = None
    first_row: int | None = None
    dates: str | None = None
    quotes: bool = True
    prefix: str = "--"

    def __post_init__(self) -> None:
        check_choice(self.option("decimal"), self.decimal or ".", (".", ","))
        check_choice("--dates", self.dates or "ymd", ("ymd", "dmy", "mdy"))

    def option(self, name: str) -> str:
        return self.prefix + name


class Resources(NamedTuple):
    """memory: the budget, such as 8GB. scheduler: the address of a Dask cluster."""

    memory: str | None = None
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    target: str
    model: str = "auto"
    task: str | None = None
    loss: str | None = None
    formula: str | None = None
    positive: str | None = None
    standard_errors: str = "auto"
    search: str | None = None
    size: str | None = None
    max_size: int | None = None
    keep: Sequence[str] = ()
    time_limit: float | None = None
    split: bool = False
    kernel: str | None = None
    C: str | None = None
    gamma: str | None = None
    rank: int | None = None
    likelihood: Sequence[str] = ()
    smoothing: float | None = None
    shrinkage: str | None = None
    span: str | None = None
    degree: int | None = None
    robust_iterations: int | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    exact: Sequence[str] = ()
    base: Sequence[str] = ()
    exposure: str | None = None
    offset: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    costs: Path | None = None
    costs_dialect: Dialect = Dialect(prefix="--costs-")
    reject_cost: float | str | None = None
    min_probability: float | None = None
    max_reject_rate: float | None = None
    priors: str | None = None
    calibrate: str | None = None

    @property
    def for_classes(self) -> list[str]:
        """The options given that only a classifier takes."""
        names = "costs reject_cost min_probability max_reject_rate priors calibrate positive"
        return [f"--{name.replace('_', '-')}" for name in names.split() if getattr(self, name) is not None]


def number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
