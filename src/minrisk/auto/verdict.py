"""What an automatic fit found, small enough to keep in a model file."""

from dataclasses import dataclass
from typing import Any

from minrisk.auto.contest import MEASURABLE, TOLERATED, Outcome
from minrisk.auto.survey import Step
from minrisk.errors import counted


@dataclass
class Verdict:
    """`loss` is that of the whole procedure, on rows that took no part in fitting or in choosing.

    gain: the constant's loss on the same rows, less that.
    candidates: for each, its name, its loss in the folds that made the final choice, and its gap to the best.
    steps: for each thing that was done about a column or found in it, the column, the kind and a sentence.
    """

    chosen: str
    loss_name: str
    loss: float
    loss_se: float
    constant_loss: float
    gain: float
    gain_se: float
    n_rows: int
    candidates: list[dict[str, Any]]
    steps: list[dict[str, Any]]

    @classmethod
    def of(cls, outcome: Outcome, steps: list[Step]) -> "Verdict":
        comparison, chosen, _, loss, constant, gain = outcome
        columns = {
            key: values.tolist() for key, values in comparison.to_columns().items() if key != "seconds"
        }
        return cls(
            chosen,
            comparison.loss_name,
            float(loss.mean),
            float(loss.se),
            float(constant.mean),
            float(gain.mean),
            float(gain.se),
            len(comparison.rows),
            [
                {"name": name} | dict(zip(columns, row))
                for name, *row in zip(comparison.names, *columns.values())
            ],
            [{"column": step.column, "kind": step.kind, "text": str(step)} for step in steps],
        )

    @property
    def reason(self) -> str:
        best = min(self.candidates, key=lambda candidate: candidate["loss"])["name"]
        among = f"Of {len(self.candidates)} candidates, {self.chosen!r}"
        if len(self.candidates) == 1:
            return "No other model suits this table."
        if best == self.chosen:
            return f"{among} had the least held-out {self.loss_name}."
        return (
            f"{among} is the simplest that is neither measurably "
            f"nor over {TOLERATED:.1%} worse than the best, {best!r}."
        )

    def __str__(self) -> str:
        if self.gain > MEASURABLE * self.gain_se:
            against = f"against {self.constant_loss:.4g} for the best constant"
        else:
            against = f"which is no measurable gain over the best constant's {self.constant_loss:.4g}"
        rows = counted(self.n_rows, "row")
        return (
            f"{self.reason} On {rows} that took no part in fitting or choosing, the mean {self.loss_name} is "
            f"{self.loss:.4g} ± {float(f'{self.loss_se:.2g}'):g}, {against}."
        )
