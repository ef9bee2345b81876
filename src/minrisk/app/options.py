"""What the user asked for. `--help` needs this module, so it imports nothing slow."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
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
DATE_ORDERS = ("ymd", "dmy", "mdy")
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
    row_names: bool = False
    prefix: str = "--"

    def __post_init__(self) -> None:
        check_choice(self.option("decimal"), self.decimal or ".", (".", ","))
        check_choice("--dates", self.dates or "ymd", DATE_ORDERS)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Dialect":
        return cls(**_fields_among(cls, arguments), quotes=not arguments["no_quotes"])

    @classmethod
    def of_costs(cls, arguments: Mapping[str, Any]) -> "Dialect":
        own = {"decimal": arguments["decimal"]} | _fields_among(cls, arguments, "costs_")
        return cls(**own, prefix="--costs-")

    def option(self, name: str) -> str:
        return self.prefix + name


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

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "FitOptions":
        given = _fields_among(cls, arguments)
        with suppress(KeyError, ValueError):  # Otherwise it names a column.
            given["reject_cost"] = float(given["reject_cost"])
        return cls(**given, costs_dialect=Dialect.of_costs(arguments))

    @property
    def loss_key(self) -> str | None:
        """The loss as the library spells it."""
        return self.loss and self.loss.strip().lower().replace("-", "_")

    @property
    def for_classes(self) -> list[str]:
        """The options given that only a classifier takes."""
        names = "costs reject_cost min_probability max_reject_rate priors calibrate positive"
        return [f"--{name.replace('_', '-')}" for name in names.split() if getattr(self, name) is not None]


def _fields_among(kind: Any, arguments: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Those of a command's arguments that were given, and are named as a field is."""
    named = ((field.name, arguments.get(prefix + field.name)) for field in fields(kind))
    return {name: value for name, value in named if value is not None}
