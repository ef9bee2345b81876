"""Records in words and tables, for the terminal."""

from math import floor, isfinite, log10, nan
from typing import Any

from minrisk.app.probabilities import probabilities_section
from minrisk.app.records import Record
from minrisk.app.terminal import grid, paragraph
from minrisk.errors import counted, listed, printable

_DAY_ORDERS = {"dmy": "day first", "mdy": "month first"}
_MODEL_NAMES = {
    "svm": "Support vector machine",
    "naive-bayes": "Naive Bayes model",
    "lda": "Linear discriminant analysis",
    "qda": "Quadratic discriminant analysis",
    "naive bayes": "Naive Bayes model",
    "additive with interactions": "Additive model (with interactions)",
    "multiplicative with interactions": "Multiplicative model (with interactions)",
}
_MOST_LINES = 12  # Of a confusion table or of costs in words; --json has them all.


def model_sections(record: Record, summary: Any) -> list[str]:
    """What `fit` and `show` print."""
    sections = [paragraph(headline(record)), grid(column_rows(record["columns"]), "<<<")]
    if auto := record.get("auto"):
        sections.append(candidates_section(auto))
    if selection := record.get("selection"):
        sections.append(selection_section(selection))
    sections.append(str(summary).rstrip())
    if inference := record.get("split_inference"):
        sections.append(
            "After sample splitting\n" + "\n".join(map(printable, inference["text"].splitlines()))
        )
    sections.append(probabilities_section(record))
    if record.get("costs"):
        sections.append(costs_section(record["costs"]))
    if validation := record.get("validation"):
        sections += assessment_sections(validation, validation_title(record), bool(record.get("costs")))
    return sections


def headline(record: Record) -> str:
    text = _MODEL_NAMES.get(record["model"].lower(), f"{record['model'].capitalize()} model")
    if target := record.get("roles", {}).get("target"):
        text += f" of {target!r}"
    if record.get("classes"):
        text += f" (classes {listed(record['classes'])})"
    if "rows" in record:
        text += f", fitted to {counted(record['rows'], 'row')} of {record['table']}"
    if n_aside := sum(record.get("set_aside", {}).values()):
        text += f"; {n_aside:,} more set aside"
    if record.get("alpha") is not None:
        text += f". The penalty's alpha is {record['alpha']:.3g}"
    return text + "."


def column_rows(columns: list[Record]) -> list[tuple[str, str, str]]:
    rows = [("Column", "Read as", "")]
    rows += [(column["name"] or "(unnamed)", column["kind"], _column_detail(column)) for column in columns]
    return rows


def _column_detail(column: Record) -> str:
    details = [column.get("why"), column.get("likelihood"), _DAY_ORDERS.get(column.get("day_order", ""))]
    if "unit" in column:
        details.append("percentages as shares" if column["unit"] == "%" else f"in {column['unit']}")
    if "levels" in column:
        details.append(counted(column["levels"], "level"))
    if "words" in column:
        details.append(counted(column["words"], "word"))
    if column.get("missing"):
        details.append(f"{column['missing']:,} missing")
    return ", ".join(filter(None, details))


def candidate_rows(auto: Record) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("", "Candidate", auto["loss_name"], "over the best", "std. error")]
    for each in auto["candidates"]:
        is_behind = (each["loss_gap"] or 0) > 1e-9 * abs(each["loss"])
        gap = [f"{float(f'{each[key] or 0:.2g}'):,.4g}" * is_behind for key in ("loss_gap", "loss_gap_se")]
        rows.append(("chosen" * (each["name"] == auto["chosen"]), each["name"], f"{each['loss']:,.4g}", *gap))
    return rows


def candidates_section(auto: Record) -> str:
    return f"{grid(candidate_rows(auto), '<<>>>')}\n{paragraph(auto['reason'])}"


def selection_section(selection: Record) -> str:
    """The sizes around the chosen one, each with what it adds to and drops from the size before."""
    sizes = selection["sizes"]
    before: list[str] = []
    names = {
        "train_loss": selection["loss_name"],
        "cv_loss": "held out",
        "criterion": selection["criterion_name"],
    }
    names = {key: name for key, name in names.items() if key in sizes[0]}
    rows = []
    for entry in sizes:
        now = [column if isinstance(column, str) else f"x{column}" for column in entry["columns"]]
        moves = [f"+{c}" for c in now if c not in before] + [f"-{c}" for c in before if c not in now]
        mark, before = "chosen" * (entry["size"] == selection["size"]), now
        rows.append([mark, entry["size"], *(f"{entry[key]:,.6g}" for key in names), " ".join(moves)])
    chosen = [entry["size"] for entry in sizes].index(selection["size"])
    stop = min(max(chosen + 4, _MOST_LINES), len(rows))
    shown = rows[max(stop - 2 * _MOST_LINES, 0) : stop]
    table = grid([["", "Size", *names.values(), "change"], *shown], f"<>{'>' * len(names)}<")
    return table if len(shown) == len(rows) else f"{table}\n  --json lists all {len(rows):,} sizes."


def costs_section(costs: Record) -> str:
    return "\n".join(["Costs", *(paragraph(f"  {line}", "    ") for line in cost_sentences(costs))])


def cost_sentences(costs: Record) -> list[str]:
    def price(cost: float | str) -> str:
        return f"the row's {cost!r}" if isinstance(cost, str) else f"{cost:,.10g}"

    lines = []
    for truth, row in list(zip(costs["classes"], costs["matrix"]))[:_MOST_LINES]:
        parts = [f"deciding {action!r} costs {price(cost)}" for action, cost in zip(costs["actions"], row)]
        lines.append(f"When the truth is {truth!r}, {_joined(parts[:_MOST_LINES])}.")
    if max(len(costs["classes"]), len(costs["actions"])) > _MOST_LINES:
        lines.append("There are more costs, which --json lists.")
    if costs["default"]:
        lines = ["Each mistake costs 1."]
    if costs["reject_cost"] is not None:
        lines.append(f"Rejecting a row, which leaves it undecided, costs {price(costs['reject_cost'])}.")
    if costs["min_probability"] is not None:
        lines.append(
            f"A row is rejected unless a class has probability {costs['min_probability']:g} or more."
        )
    if costs["max_reject_rate"] is not None:
        lines.append(f"At most about {100 * costs['max_reject_rate']:g}% of rows are rejected.")
    if even := costs.get("break_even"):
        lines.append(
            f"So {even['action']!r} is the cheaper decision where the probability of {even['class']!r} is "
            f"above {even['probability']:.4g}."
        )
    return lines


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def validation_title(record: Record) -> str:
    roles, validation = record["roles"], record["validation"]
    title = f"On {counted(validation['rows'], 'held-out row')}, in {counted(validation['folds'], 'fold')}"
    if "time" not in roles and validation["folds"] == 1:
        title = f"On one held-out part of {counted(validation['rows'], 'row')}"
    elif "time" in roles:
        title += f" that run forwards in {roles['time']!r}"
    return title + describe_roles(roles) + ", with the model chosen anew without them" * ("auto" in record)


def describe_roles(roles: dict[str, str]) -> str:
    phrases = {"group": "grouped by", "weight": "weighted by"}
    return "".join(f", {phrase} {roles[role]!r}" for role, phrase in phrases.items() if role in roles)


def assessment_sections(result: Record, title: str, has_costs: bool) -> list[str]:
    sections = [paragraph(title) + "\n" + scores_table(result, has_costs)]
    deciding = result["cost"] if has_costs else result["loss"]
    sections.append(paragraph(verdict(deciding, "cost" if has_costs else deciding["name"])))
    if "confusion" in result and len(result["confusion"]["classes"]) <= _MOST_LINES:
        sections.append(confusion_table(result["confusion"]))
    return sections


def scores_table(result: Record, has_costs: bool) -> str:
    return grid(scores_rows(result, has_costs), "<<>>")


def scores_rows(result: Record, has_costs: bool) -> list[tuple[str, str, str, str]]:
    loss, cost = result["loss"], result.get("cost")
    rows = [("", "", "mean", "std. error"), *_score_rows(loss["name"], loss, {"constant": "best constant"})]
    if cost is not None:
        rivals = {"likeliest": "likeliest class"} if has_costs and cost["likeliest"] else {}
        rivals["constant"] = f"best constant: always {cost['constant_action']!r}"
        rows += _score_rows("cost" if has_costs else "error rate", cost, rivals)
        if cost["reject_rate"]:
            rows.append(("rejected", "", f"{cost['reject_rate']:.1%}", ""))
        if isfinite(result.get("calibration_error") or nan):
            rows.append(("calibration error", "", f"{result['calibration_error']:.3f}", ""))
    return rows


def _score_rows(measure: str, scores: Record, rivals: dict[str, str]) -> list[tuple[str, str, str, str]]:
    """Rounded alike, to two digits of the standard error and at least three of the mean."""
    labels = {"model": "this model", **rivals}
    sizes = [(scores["model"]["se"], 1), (scores["model"]["mean"], 2)]
    places = [digits - floor(log10(abs(size))) for size, digits in sizes if size and isfinite(size)]
    decimals = max(0, *places) if places else 3

    def number(value: float | None) -> str:
        if value is None or not isfinite(value):
            return "n/a"
        return f"{value:,.{decimals}f}" if decimals <= 8 and abs(value) < 1e13 else f"{value:.3g}"

    return [
        (measure if key == "model" else "", label, number(scores[key]["mean"]), number(scores[key]["se"]))
        for key, label in labels.items()
    ]


def is_measurable(gain: float, se: float) -> bool:
    return abs(gain) > 2 * se


def verdict(scores: Record, measure: str) -> str:
    gain, se, constant = scores["gain"]["mean"], scores["gain"]["se"], scores["constant"]["mean"]
    if gain is None or se is None or not isfinite(gain + se):
        return ""
    if not is_measurable(gain, se):
        return f"The model's {measure} is not measurably different from the best constant's."
    amount = f"{abs(gain) / constant:.1%}" if constant > 0 and gain <= constant else f"{abs(gain):,.4g}"
    return f"The model's {measure} is {amount} {'below' if gain > 0 else 'ABOVE'} the best constant's."


def confusion_table(confusion: Record) -> str:
    return grid(confusion_rows(confusion), "<" + ">" * len(confusion["decisions"]))


def confusion_rows(confusion: Record) -> list[list[Any]]:
    whole = all(weight == round(weight) for row in confusion["rows"] for weight in row)
    rows = [["Truth", *(f"decided {decision}" for decision in confusion["decisions"])]]
    for truth, weights in zip(confusion["classes"], confusion["rows"]):
        rows.append([truth, *(f"{weight:,.{0 if whole else 2}f}" for weight in weights)])
    return rows
