"""What a rule does to its classifier's probabilities, as a record and in words."""

from collections.abc import Iterable
from typing import Any

from minrisk.app.terminal import paragraph
from minrisk.decisions.rule import DecisionRule


def probabilities_record(rule: DecisionRule | None) -> dict[str, Any]:
    """Shares are in the order of the classes."""
    if rule is None or not rule.has_probabilities:
        return {}
    return {
        "calibration": {"method": rule.calibration_, "note": rule.calibrator_.note},
        "priors": None if rule.priors is None or rule.priors_ is None else rule.priors_.tolist(),
        "training_priors": None if rule.training_priors_ is None else rule.training_priors_.tolist(),
    }


def probability_sentences(record: dict[str, Any]) -> list[str]:
    if "calibration" not in record:
        return []
    lines = [record["calibration"]["note"]]
    if record["priors"] is not None:
        new, old = (shares_in_words(record["classes"], record[key]) for key in ("priors", "training_priors"))
        lines.append(f"The priors are {new}, where training had {old}. Held-out rows are weighted to match.")
    if record["priors"] is not None or record["calibration"]["method"] != "none":
        lines.append("The coefficients and effects are those before this step.")
    return lines


def probabilities_section(record: dict[str, Any]) -> str:
    if not (lines := probability_sentences(record)):
        return ""
    return "\n".join(["Probabilities", *(paragraph(f"  {line}", "    ") for line in lines)])


def shares_in_words(classes: Iterable[Any], shares: Any) -> str:
    parts = [f"{100 * share:.3g}% {label!r}" for label, share in zip(classes, shares)]
    return ", ".join(parts[:10]) + (" and so on" if len(parts) > 10 else "")
