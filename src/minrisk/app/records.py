"""Results as JSON-ready records, which `--json` prints, a model file keeps, and `wording` puts in words."""

from dataclasses import asdict
from typing import Any

from minrisk.app.automatic import with_verdict
from minrisk.app.readings import Reading
from minrisk.assess.scoring import Assessment, Contest
from minrisk.decisions.costs import CostTable
from minrisk.decisions.evaluation import Evaluation
from minrisk.decisions.rule import DecisionRule

Record = dict[str, Any]
_UNTOLD = ("size", "separator", "decimal")  # Of a reading.


def model_record(model: Any, rule: DecisionRule | None, readings: list[Reading]) -> Record:
    if (verdict := getattr(model, "verdict_", None)) is not None:
        return with_verdict(model_record(model.model_, rule, readings), verdict)
    alpha = float(getattr(model, "alpha_", None) or 0) or None
    is_subset, is_svm = hasattr(model, "selected_"), hasattr(model, "support_")
    generative = _generative_record(model)
    is_local = hasattr(model, "span_")
    name = (
        generative["model"]
        if generative
        else "subset"
        if is_subset
        else "svm"
        if is_svm
        else "local"
        if is_local
        else "additive"
        if model.schema_.formula is not None and any(model.schema_.formula.is_smooth)
        else model.penalty or ("linear" if alpha is None else "ridge")
    )
    return {
        "model": name,
        "task": "regression" if rule is None else "classification",
        "classes": None if rule is None else rule.classes_.tolist(),
        "alpha": alpha,
        "columns": _columns_record(
            model, readings, has_bases=alpha is None and not (is_svm or is_local or generative)
        ),
        "costs": costs_record(rule),
        **({"selection": _selection_record(model)} if is_subset else {}),
        **({"svm": _svm_record(model)} if is_svm else {}),
        **({"local": _local_record(model.fitted_)} if is_local else {}),
        **generative,
    }


def rows_held(record: Record) -> int:
    """How many training rows the model, and so its file, has in place of coefficients."""
    return record.get(record["model"], {}).get("rows_held", 0)


def _local_record(fit: Any) -> Record:
    options = {name: getattr(fit, name) for name in ("span", "degree", "robust_iterations")}
    return options | {"rows_held": len(fit.rows.y)}


def _generative_record(model: Any) -> Record:
    if not hasattr(model, "priors_"):
        return {}
    if hasattr(model, "shrinkage_"):
        return {"model": "lda" if model.boundary == "linear" else "qda", "shrinkage": model.shrinkage_}
    return {"model": "naive-bayes", "smoothing": model.smoothing}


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
