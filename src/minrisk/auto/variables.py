"""What a table's columns offer a smooth model, and formulas made of that."""

from collections.abc import Sequence
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.expressions import Expression, evaluate, positions_in
from minrisk.data.factors import Request
from minrisk.data.formula import Parsed
from minrisk.data.table import Table


class Variable(NamedTuple):
    """A column, or a function of one. `template` writes it with {} for the column.

    kind: "number", "category" or "text".
    """

    expression: Expression
    template: str
    kind: str
    n_values: int

    @property
    def position(self) -> int:
        return positions_in(self.expression)[0]

    def through(self, function: str, divisor: float = 1.0) -> "Variable":
        if divisor == 1:
            return self._replace(expression=[function, self.expression], template=f"{function}({{}})")
        scaled = ["Div", self.expression, divisor]
        return self._replace(expression=[function, scaled], template=f"{function}({{}} / {divisor:g})")

    def values(self, table: Table) -> np.ndarray:
        """A number's, with gaps at the mean."""
        x = table.numbers(self.position).astype(np.float64)
        if (gaps := np.isnan(x)).any():
            x[gaps] = 0.0 if gaps.all() else x[~gaps].mean()
        return self.of(x)

    def of(self, x: np.ndarray) -> np.ndarray:
        return evaluate(self.expression, {self.position: x})


class Part(NamedTuple):
    """A factor: the variable as it is, or with `options` inside `s`."""

    variable: Variable
    options: dict[str, Any] | None = None

    def written(self, column: str, has_options: bool) -> str:
        inner = self.variable.template.format(column)
        options = "".join(f", {name}={value}" for name, value in (self.options or {}).items())
        return inner if self.options is None else f"s({inner}{options * has_options})"


Term = tuple[Part, ...]


def as_parsed(terms: Sequence[Term], table: Table) -> Parsed:
    """Built without text, so that no column's name can be misread."""
    requests: list[Request] = []
    numbered = []
    for term in terms:
        own = []
        for part in term:
            name = part.written(table.name(part.variable.position), has_options=False)
            basis = None if part.options is None else "s"
            if (
                request := Request(name, part.variable.expression, basis, (), part.options or {})
            ) not in requests:
                requests.append(request)
            own.append(requests.index(request))
        numbered.append(tuple(own))
    positions = sorted({part.variable.position for term in terms for part in term})
    return Parsed(requests, numbered, True, positions, set())


def as_text(terms: Sequence[Term], table: Table) -> str:
    """The formula that a user would write for these terms."""

    def quoted(name: str) -> str:
        return name if name.isidentifier() and not iskeyword(name) else f"Q({name!r})"

    written = (
        ":".join(part.written(quoted(table.name(part.variable.position)), True) for part in term)
        for term in terms
    )
    return " + ".join(written) or "1"
