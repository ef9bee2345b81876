"""`--model auto`: when it applies, and its verdict as a record and in words."""

from dataclasses import asdict
from typing import Any

from minrisk.app.options import FitOptions
from minrisk.app.terminal import grid, paragraph

Record = dict[str, Any]


def implies_linear(options: FitOptions) -> bool:
    """Whether the user has said what only a plain linear model has a use for."""
    margin_loss = options.loss_key in ("hinge", "squared_hinge")
    margin_loss |= options.loss_key == "squared" and bool(
        options.for_classes or options.task == "classification"
    )
    return bool(options.formula or options.base or options.standard_errors != "auto" or margin_loss)


def with_verdict(record: Record, verdict: Any) -> Record:
    left_out = {step["column"]: step["kind"] for step in verdict.steps}
    columns = [
        {"name": column["name"], "kind": "left out", "why": why}
        if (
            why := {"identifier": "an identifier", "constant": "constant"}.get(
                left_out.get(column["name"], "")
            )
        )
        else column
        for column in record["columns"]
    ]
    return record | {
        "model": verdict.chosen,
        "columns": columns,
        "auto": asdict(verdict) | {"reason": verdict.reason},
    }


def candidate_rows(auto: Record) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("", "Candidate", auto["loss_name"], "over the best", "std. error")]
    for each in auto["candidates"]:
        is_behind = (each["loss_gap"] or 0) > 1e-9 * abs(each["loss"])
        gap = [f"{float(f'{each[key] or 0:.2g}'):,.4g}" * is_behind for key in ("loss_gap", "loss_gap_se")]
        rows.append(("chosen" * (each["name"] == auto["chosen"]), each["name"], f"{each['loss']:,.4g}", *gap))
    return rows


def candidates_section(auto: Record) -> str:
    return f"{grid(candidate_rows(auto), '<<>>>')}\n{paragraph(auto['reason'])}"
