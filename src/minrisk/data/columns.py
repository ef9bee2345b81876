"""The user's instructions for reading a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from minrisk.errors import InputError, check_choice


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How to read a table where its types do not say. Columns are given by name or position.

    categorical: numeric columns whose values are labels.
    text: columns of raw text. Each word that training has becomes a term, which counts it.
    dates: columns of text such as "2024-01-31" or "2024-01-31 08:30", to be read as days.
    ignore: columns that are no predictors.
    base: `{column: level}`, or "largest" for each column's heaviest level. By default the first level.
    exposure, offset: columns that enter the linear predictor with coefficient 1; exposure is logged.
    missing: "impute" or "error".
    unseen: "average" or "error", for levels that training did not have.
    """

    categorical: Sequence[str | int] = ()
    text: Sequence[str | int] = ()
    dates: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    base: Mapping[Any, Any] | str = field(default_factory=dict)
    exposure: str | int | None = None
    offset: str | int | None = None
    missing: str = "impute"
    unseen: str = "average"

    def __post_init__(self) -> None:
        for option in ("categorical", "dates", "text", "ignore"):
            names = getattr(self, option)
            object.__setattr__(self, option, (names,) if isinstance(names, str | int) else tuple(names))
        check_choice("missing", self.missing, ("impute", "error"))
        check_choice("unseen", self.unseen, ("average", "error"))
        if not isinstance(self.base, Mapping) and self.base != "largest":
            raise InputError(f"base must be a mapping from column to level, or 'largest'; got {self.base!r}.")

    def for_folds(self) -> "Columns":
        """Part of a table may lack any level, the base too. Predictions do not depend on the base."""
        return replace(self, base="largest" if self.base else {}, unseen="average")
