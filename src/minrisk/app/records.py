"""Results as JSON-ready records, which `--json` prints, a model file keeps, and `wording` puts in words."""

from dataclasses import asdict
from typing import Any

from minrisk.app.options import GENERATIVE
from minrisk.app.readings import Reading
from minrisk.assess.scoring import Assessment, Contest
from minrisk.decisions.costs import CostTable
from minrisk.decisions.evaluation import Evaluation
from minrisk.decisions.rule import DecisionRule

Record = dict[str, Any]
_DROPPED = {"identifier": "an identifier", "constant": "constant"}
_UNTOLD = ("size", "separator", "decimal")  # Of a reading.


def model_record(model: Any, rule: DecisionRule | None, readings: list[Reading]) -> Record:
    if (verdict := getattr(model, "verdict_", None)) is not None:
        return _with_verdict(model_record(model.model_, rule, readings), verdict)
    alpha = float(getattr(model, "alpha_", None) or 0) or None
    name, details = _kind_record(model, alpha)
    has_bases = alpha is None and name not in ("svm", "local", *GENERATIVE)
    return {
        "model": name,
        "task": "regression" if rule is None else "classification",
        "classes": None if rule is None else rule.classes_.tolist(),
        "alpha": alpha,
        "columns": _columns_record(model, readings, has_bases),
        "costs": costs_record(rule),
        **details,
    }


def _kind_record(model: Any, alpha: float | None) -> tuple[str, Record]:
    """Its name for --model, and what only that kind has. Asking for its class would import every kind."""
    if hasattr(model, "shrinkage_"):
        return "lda" if model.boundary == "linear" else "qda", {"shrinkage": model.shrinkage_}
    if hasattr(model, "priors_"):
        return "naive-bayes", {"smoothing": model.smoothing}
    if hasattr(model, "selected_"):
        return "subset", {"selection": _selection_record(model)}
    if hasattr(model, "support_"):
        return "svm", {"svm": _svm_record(model)}
    if hasattr(model, "span_"):
        return "local", {"local": _local_record(model.fitted_)}
    if model.schema_.formula is not None and any(model.schema_.formula.is_smooth):
        return "additive", {}
    return model.penalty or ("linear" if alpha is None else "ridge"), {}


def rows_held(record: Record) -> int:
    """How many training rows the model, and so its file, has in place of coefficients."""
    return record.get(record["model"], {}).get("rows_held", 0)


def _local_record(fit: Any) -> Record:
    options = {name: getattr(fit, name) for name in ("span", "degree", "robust_iterations")}
    return options | {"rows_held": len(fit.rows.y)}


def _with_verdict(record: Record, verdict: Any) -> Record:
    kinds = {step["column"]: step["kind"] for step in verdict.steps}
    left_out = {
        name: {"name": name, "kind": "left out", "why": _DROPPED[kind]}
        for name, kind in kinds.items()
        if kind in _DROPPED
    }
    return record | {
        "model": verdict.chosen,
        "columns": [left_out.get(column["name"], column) for column in record["columns"]],
        "auto": asdict(verdict) | {"reason": verdict.reason},
    }


def _svm_record(model: Any) -> Record:
    return {
        "kernel": model.kernel,
        "C": model.C_,
        "gamma": model.gamma_,
        "support_vectors": len(model.support_) or None,  # A streamed fit does not know them.
        "budget": model.budget_,
        "kernel_error": model.kernel_error_,
        "rows_held": 0 if model.kernel == "linear" else model.fitted_.scorer.rows.shape[0],
    }


def _selection_record(model: Any) -> Record:
    path = model.path_
    figures = {name: getattr(path, name) for name in ("train_loss", "cv_loss", "cv_se", "criterion")}
    figures["gap"] = path.gaps
    return {
        "search": model.search,
        "size": model.size_,
        "selected": model.selected_,
        "optimal": model.optimal_,
        "loss_name": path.loss_name,
        "criterion_name": path.criterion_name,
        "sizes": [
            {"size": len(subset), "columns": subset}
            | {name: float(v[k]) for name, v in figures.items() if v is not None}
            for k, subset in enumerate(path.subsets)
        ],
    }


def _columns_record(model: Any, readings: list[Reading], has_bases: bool) -> list[Record]:
    """How each column was read, with what the model learnt of it. Without readings, the model's own view."""
    inputs = {column.name: column for column in model.schema_.inputs}
    records, likelihoods = [], getattr(model, "likelihoods_", {})
    for reading in readings or [Reading(name, column.role) for name, column in inputs.items()]:
        record = {
            key: value
            for key, value in asdict(reading).items()
            if (value or key == "name") and key not in _UNTOLD
        }
        if (column := inputs.get(reading.name)) is not None:
            record["missing"] = int(column.n_missing)
            if reading.name in likelihoods:
                record["likelihood"] = likelihoods[reading.name]
            if column.role == "text":
                record["words"] = len(column.levels)
            if column.role == "category":
                record |= {"kind": "category", "levels": len(column.levels)}
                if has_bases:
                    record["base"] = column.levels[column.base]
        records.append(record)
    return records


def costs_record(rule: DecisionRule | None) -> Record | None:
    options = ("reject_cost", "min_probability", "max_reject_rate")
    if rule is None or all(getattr(rule, name) is None for name in ("costs", *options)):
        return None
    table: CostTable = rule.cost_table_
    classes, actions = table.classes.tolist(), table.actions.tolist()
    matrix = table.fixed.tolist()
    for (k, a), name in table.varying.items():
        matrix[k][a] = name
    record = {"classes": classes, "actions": actions, "matrix": matrix, "default": rule.costs is None}
    if (found := table.break_even()) is not None:
        record["break_even"] = {"action": actions[found[0]], "class": classes[1], "probability": found[1]}
    return record | {name: getattr(rule, name) for name in options}


def assessment_record(result: Assessment) -> Record:
    record: Record = {"rows": result.n_rows, "folds": result.n_folds}
    record["loss"] = {"name": result.loss_name, **_contest(result.loss)}
    if result.cost is not None and result.evaluation is not None:
        likeliest = result.likeliest
        record["cost"] = _contest(result.cost) | {
            "likeliest": likeliest and {"mean": likeliest.mean_cost, "se": likeliest.se},
            "constant_action": result.constant_action,
            "reject_rate": result.evaluation.reject_rate,
        }
        record["calibration_error"] = result.evaluation.calibration
        record["confusion"] = confusion_record(result.evaluation)
    return record


def confusion_record(evaluation: Evaluation) -> Record:
    return {
        "classes": evaluation.classes.tolist(),
        "decisions": evaluation.decisions.tolist(),
        "rows": evaluation.confusion.tolist(),
    }


def _contest(contest: Contest) -> Record:
    return {name: estimate._asdict() for name, estimate in vars(contest).items()}
