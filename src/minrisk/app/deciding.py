"""The options of a decision rule: priors, calibration and rejection."""

from math import isfinite
from typing import Any

import numpy as np

from minrisk.app import terminal
from minrisk.app.files.names import matcher
from minrisk.app.options import FitOptions
from minrisk.app.probabilities import shares_in_words
from minrisk.app.training import Training
from minrisk.decisions.calibration import METHODS
from minrisk.decisions.priors import are_unlike, class_shares
from minrisk.decisions.rejection import check_rejection
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, check_choice, listed
from minrisk.models.class_priors import as_priors

_FORMS = "--priors takes CLASS=SHARE between commas, as in bad=0.05,good=0.95, or `equal`"


def check_rule_options(options: FitOptions) -> None:
    check_choice("--calibrate", options.calibrate or "auto", ("auto", *METHODS))
    check_rejection(
        options.min_probability, options.max_reject_rate, ("--min-probability", "--max-reject-rate")
    )
    if isinstance(options.reject_cost, float) and not isfinite(options.reject_cost):
        raise InputError(f"--reject-cost must be a finite number; got {options.reject_cost}.")
    if asks_estimate(options.priors):
        raise InputError(
            "--priors estimate is for predict and evaluate, which have new rows to estimate from."
        )


def build_rule(classifier: Any, options: FitOptions, data: Training) -> DecisionRule:
    """Faults in the costs and the priors are found before the work."""
    assert data.classes is not None
    rule = DecisionRule(
        classifier,
        costs=data.costs,
        reject_cost=data.reject_cost,
        min_probability=options.min_probability,
        max_reject_rate=options.max_reject_rate,
        priors=None if options.priors is None else read_priors(options.priors, data.classes),
        # The automatic model was chosen for its held-out log loss, which is what calibration would mend.
        calibrate=options.calibrate or ("none" if options.model == "auto" else "auto"),
    )
    rule.costs_over(data.classes)
    return rule


def asks_estimate(text: str | None) -> bool:
    return text is not None and text.strip().lower() == "estimate"


def read_priors(text: str, classes: list[Any]) -> dict[Any, float]:
    """Shares by class, of which one may be left out; bare shares in sorted order; or `equal`."""
    if text.strip().lower() in ("equal", "uniform"):
        return dict.fromkeys(classes, 1 / len(classes))
    priors: Any = [_share(part, text) for part in text.split(",")] if "=" not in text else {}
    as_class, pending = matcher(classes), ""
    for part in text.split(",") if "=" in text else ():
        spelling, equals, share = (pending + part).rpartition("=")
        if pending := "" if equals and _is_share(share) else f"{pending}{part},":  # A class may hold , or =.
            continue
        if (label := as_class(spelling.strip())) is None:
            raise InputError(f"--priors names {spelling.strip()!r}, but the classes are {listed(classes)}.")
        if label in priors:
            raise InputError(f"--priors names {label!r} twice.")
        priors[label] = _share(share, text)
    if pending:
        raise InputError(f"{_FORMS}; got {text!r}.")
    if isinstance(priors, dict) and len(priors) == len(classes) - 1:
        rest = max(1 - sum(priors.values()), 0.0)
        priors = {label: priors.get(label, rest) for label in classes}
    return dict(zip(classes, as_priors(priors, np.fromiter(classes, dtype=object)).tolist()))


def _is_share(part: str) -> bool:
    try:
        return _share(part, "") is not None
    except InputError:
        return False


def _share(part: str, text: str) -> float:
    part = part.strip()
    try:
        return float(part.removesuffix("%")) / (100 if part.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{_FORMS}; got {text!r}.") from None


def under_priors(rule: DecisionRule | None, text: str | None, X: Any, weights: Any, offset: Any) -> Any:
    """The rule under `--priors`, which may ask for an estimate from these rows."""
    if text is None:
        return rule
    if rule is None:
        raise InputError("--priors is for classes, and this model predicts numbers.")
    classes = rule.classes_.tolist()
    if not asks_estimate(text):
        return rule.with_priors(read_priors(text, classes))
    if not len(X):
        return rule
    priors = rule.estimate_priors(X, weights, offset)
    terminal.notice(
        f"The classes' shares in these rows are estimated as {shares_in_words(classes, priors.values())}, "
        f"where training had {shares_in_words(classes, rule.training_priors_)}. That assumes that each "
        "class still looks as it did."
    )
    return rule.with_priors(priors)


def point_out_other_shares(rule: DecisionRule, truth: np.ndarray, weights: np.ndarray | None) -> None:
    """A mean cost holds for rows like those that it was measured on."""
    if rule.priors is None:
        return
    shares, priors = class_shares(truth, weights, len(rule.classes_)), as_priors(rule.priors, rule.classes_)
    classes = rule.classes_.tolist()
    if are_unlike(shares, priors, len(truth)):
        terminal.notice(
            f"The model's priors are {shares_in_words(classes, priors)}, but these rows are "
            f"{shares_in_words(classes, shares)}. The figures are for the rows as they are."
        )
