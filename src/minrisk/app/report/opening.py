"""What the page opens with: how well the model does against the best constant, in plain words."""

from math import isfinite, sqrt
from typing import NamedTuple

from minrisk.app import wording
from minrisk.app.records import Record
from minrisk.app.report.blocks import Grid, Notes, Section
from minrisk.app.report.scales import number
from minrisk.errors import listed

_FEW_COLUMNS, _MOST_COLUMNS = 25, 150


class Opening(NamedTuple):
    """tone: "good", "unsure" or "bad"."""

    tone: str
    answer: str
    details: list[str]


def opening(scores: Record | None, record: Record, is_held_out: bool) -> Opening:
    has_costs = bool(record.get("costs"))
    if scores is None:
        why = "The model could not be tested on held-out rows."
        return Opening("unsure", "How well it will do on new rows is not known.", [why])
    deciding = scores["cost"] if has_costs else scores["loss"]
    gain, se = deciding["gain"]["mean"], deciding["gain"]["se"]
    rows = "On rows that it had not seen" if is_held_out else "On these rows"
    same = "rate" if any(column["kind"] == "exposure" for column in record["columns"]) else "answer"
    rival = "always taking the same decision" if has_costs else f"giving every row the same {same}"
    if not isfinite(gain + se):
        tone, answer = "unsure", f"{rows}, the model cannot be compared with {rival}."
    elif not wording.is_measurable(gain, se):
        tone, answer = "unsure", f"{rows}, the model is not measurably better or worse than {rival}."
    else:
        tone, how = ("good", "better") if gain > 0 else ("bad", "worse")
        answer = f"{rows}, the model does {how} than {rival}."
    verdict = wording.verdict(deciding, "cost" if has_costs else deciding["name"]).replace("ABOVE", "above")
    return Opening(tone, answer, [*_in_everyday_units(scores, has_costs), verdict])


def _in_everyday_units(scores: Record, has_costs: bool) -> list[str]:
    contest = scores.get("cost") or scores["loss"]
    own, constant = contest["model"]["mean"], contest["constant"]["mean"]
    if not isfinite(own + constant):
        return []
    if "cost" not in scores:
        if contest["name"] == "squared error":
            miss = f"typically miss by {number(sqrt(own))} (root mean square)"
            return [f"Its predictions {miss}, and the best constant by {number(sqrt(constant))}."]
        size = f"{number(own, 4)}, against {number(constant, 4)} for the best constant"
        return [f"Its mean {contest['name']} is {size}; lower is better."]
    always = f"always deciding {contest['constant_action']!r}"
    if not has_costs:
        return [f"It gets {own:.1%} of rows wrong. The best constant, {always}, gets {constant:.1%} wrong."]
    sentences = [
        f"Its decisions cost {number(own)} per row; the best constant, {always}, costs {number(constant)}."
    ]
    if rate := contest["reject_rate"]:
        sentences.append(f"It leaves {rate:.1%} of rows undecided.")
    return sentences


def scores_section(scores: Record | None, basis: str, has_costs: bool) -> Section:
    if scores is None:
        return Section("How well it does", [])
    guide = (
        f"{basis}. The best constant ignores every predictor. Lower is better, and other rows like these "
        "could well move a mean by two standard errors."
    )
    gain = scores["cost" if has_costs else "loss"]["gain"]
    measure = "cost" if has_costs else scores["loss"]["name"]
    paired = (
        f"Compared row by row, the model's {measure} is {number(abs(gain['mean']))} "
        f"{'below' if gain['mean'] > 0 else 'above'} the best constant's, with a standard error of "
        f"{number(gain['se'], 2)}. A difference counts as measurable beyond two standard errors."
    ) * isfinite(gain["mean"] + gain["se"])
    return Section("How well it does", [guide, Grid(wording.scores_rows(scores, has_costs), "<<>>"), paired])


def cautions(record: Record) -> list[str]:
    """What could make the figures misleading."""
    return [step["text"] for step in record.get("auto", {}).get("steps", ()) if step["kind"] == "leak"]


def columns_section(record: Record, notices: list[str]) -> Section:
    heading, *rows = wording.column_rows(record["columns"])
    steps = [step["text"] for step in record.get("auto", {}).get("steps", ())]
    notes = [note for note in dict.fromkeys([*steps, *notices]) if note not in cautions(record)]
    if len(rows) > _FEW_COLUMNS:
        alike: dict[tuple[str, str], list[str]] = {}
        for name, kind, detail in rows:
            alike.setdefault((kind, detail), []).append(name)
        rows = [(listed(names, _MOST_COLUMNS), *reading) for reading, names in alike.items()]
    more = "There are more columns, which minrisk show lists."
    blocks = [
        Grid([heading, *rows[:_MOST_COLUMNS]], "<<<"),
        more * (len(rows) > _MOST_COLUMNS),
        Notes(notes) if notes else "",
    ]
    return Section("How the columns were read", blocks)
