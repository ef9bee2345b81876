"""Cross-validating several models on the same folds."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from minrisk.assess.anatomy import check_estimator, has_only_scores
from minrisk.assess.comparison import Comparison
from minrisk.assess.measures import Measure
from minrisk.assess.notices import Heard, overhear, pass_on
from minrisk.assess.pricing import Pricing
from minrisk.assess.refitting import Labelled, Refitter, answers
from minrisk.assess.running import run_each
from minrisk.data.picking import take_rows
from minrisk.data.table import refuse_partitions
from minrisk.data.vectors import as_vector
from minrisk.decisions.curves import probability_losses
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, check_choice, counted, listed, notify
from minrisk.runtime.threads import check_jobs
from minrisk.selection.bootstrap import round_seeds
from minrisk.selection.folds import Fold, forward_folds, make_folds

Array = np.ndarray


class _Tested(NamedTuple):
    """One model on one fold. A classifier has probabilities and costs, and a regressor its own loss."""

    answers: Array
    costs: Any
    measure: Any
    heard: Heard


def compare(
    models: Mapping[Any, Any],
    X: Any,
    y: Any,
    costs: Any = None,
    cv: Any = 5,
    *,
    reject_cost: Any = None,
    loss: Any = "auto",
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
    on_error: str = "raise",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Comparison:
    """The held-out loss, cost and time of each of `{name: estimator}`, with paired standard errors.

    costs, reject_cost: as in `decide`. A `DecisionRule` that has its own decides by those.
    loss: for regressors, a loss of `LinearRegressor`. By default the one that all minimise, or squared error.
    time: each row's; then `cv` folds, and the models' inner ones, run forwards.
    on_error: "raise", or "skip" to set aside a model that cannot be fitted, with a notice.
    """
    refuse_partitions(
        X, "compare", "X.random_split: fit each model to one part, and average its row_losses on the other"
    )
    classifies = _check_models(models)
    check_choice("on_error", on_error, ("raise", "skip"))
    check_jobs(n_jobs)
    seed, is_automatic = int(round_seeds(1, random_state)[0]), isinstance(loss, str) and loss == "auto"
    if classifies:
        check_choice("The loss of classifiers", loss, ("auto", "log_loss"))
    elif costs is not None or reject_cost is not None:
        raise InputError("Costs need classifiers, and these models are regressors.")
    measure = None if classifies or is_automatic else Measure.named(loss)
    if measure is not None and measure.theta_was_estimated:
        raise InputError("To judge by the negative binomial, give its theta: loss=NegativeBinomial(theta).")
    data = Labelled.of(X, y, sample_weight, offset, groups, classifies)
    pricing = None if data.classes is None else Pricing(data, models, costs, reject_cost)
    time = None if time is None else as_vector(time, "time", data.n_given)[data.origin]
    folds = _usable(_folds(data, cv, time, random_state), data)

    tested, seconds, errors = {}, {}, dict[Any, str]()
    for name, model in models.items():
        start = perf_counter()
        try:
            tested[name] = _cross_validate(name, _readied(model, seed), data, time, folds, pricing, n_jobs)
        except ValueError as error:
            if on_error == "raise" or len(errors) == len(models) - 1:
                raise InputError(f"The model {name!r} failed: {error}") from error
            errors[name] = str(error)
            notify(f"The model {name!r} is set aside: {error}")
        else:
            seconds[name] = perf_counter() - start
            pass_on([own.heard for own in tested[name]], "fold", f" of {name!r}")

    rows = np.concatenate([fold.test for fold in folds])
    loss_name, row_losses = _row_losses(list(tested.values()), [data.target[f.test] for f in folds], measure)
    row_costs = [np.hstack([own.costs for own in each]) for each in tested.values()]
    weights, units = (v if v is None else v[rows] for v in (data.sample.weights, data.sample.groups))
    return Comparison(
        names=list(tested),
        loss_name=loss_name,
        cost_name=None if pricing is None else pricing.name,
        row_losses=row_losses,
        row_costs=None if pricing is None else np.array(row_costs),
        rows=data.origin[rows],
        folds=np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds]),
        weights=weights,
        units=rows if units is None and np.bincount(rows).max() > 1 else units,
        seconds=np.array(list(seconds.values())),
        failures=errors,
    )


def _check_models(models: Any) -> bool:
    if not isinstance(models, Mapping) or not models:
        raise InputError("models must map one or more names to estimators, as {'ridge': model}.")
    for name, model in models.items():
        check_estimator(model, f"The model {name!r}")
    classifiers = [name for name, model in models.items() if is_classifier(model)]
    if 0 < len(classifiers) < len(models):
        raise InputError(f"Regressors cannot be compared with classifiers, such as {listed(classifiers)}.")
    return bool(classifiers)


def _folds(data: Labelled, cv: Any, time: Array | None, random_state: Any) -> list[Fold]:
    groups = data.sample.groups
    if time is not None:
        if not (isinstance(cv, int | np.integer) and cv >= 1):
            raise InputError(f"With time, cv must be the number of folds; got {cv!r}.")
        return forward_folds(time, int(cv), groups)
    if (given := data.given_folds(cv)) is not None:
        return make_folds(given, data.target)
    stratify = data.classes is not None
    return make_folds(cv, data.target, stratify=stratify, groups=groups, random_state=random_state)


def _usable(folds: list[Fold], data: Labelled) -> list[Fold]:
    usable = [fold for fold in folds if data.classes is None or np.ptp(data.target[fold.train])]
    if not usable:
        raise InputError("No fold has two classes among its training rows. Shuffle the rows, as cv=5 does.")
    if len(usable) < len(folds):
        notify(
            f"{len(folds) - len(usable)} of {counted(len(folds), 'fold')} had one class to train on, so the "
            "figures leave out their rows and may be too good."
        )
    return usable


def _readied(model: Any, seed: int) -> Any:
    """With a seed wherever it had none, and with probabilities if it had only scores."""
    options = model.get_params()
    unseeded = [name for name, value in options.items() if name.endswith("random_state") and value is None]
    model = clone(model).set_params(**dict.fromkeys(unseeded, seed))
    return DecisionRule(model) if has_only_scores(model) else model


def _cross_validate(
    name: Any, model: Any, data: Labelled, time: Any, folds: list[Fold], pricing: Pricing | None, n_jobs: Any
) -> list[_Tested]:
    refitter, sample = Refitter(model, data, time), data.sample
    if sample.weights is not None and np.ptp(sample.weights) and not refitter.weight_names:
        notify(f"The model {name!r} takes no sample_weight, so it is judged with weights but fitted without.")

    def test(fold: Fold) -> _Tested:
        fitted, heard = overhear(refitter.fit, fold.train)
        X, offset = (
            take_rows(refitter.X, fold.test),
            None if sample.offset is None else sample.offset[fold.test],
        )
        values = answers(fitted, X, offset, data.classes)
        if np.isnan(values).any():
            raise InputError("it predicted NaN.")
        if pricing is None:
            return _Tested(values, None, Measure.of([fitted]), heard)
        return _Tested(values, pricing.row_costs(name, fitted, values, X, offset, fold.test), None, heard)

    return run_each(test, folds, [model], n_jobs, X=refitter.X)


def _row_losses(tested: list[list[_Tested]], truths: list[Array], measure: Any) -> tuple[str, Array]:
    own: list[Any] = [fold.measure for folds in tested for fold in folds]
    if own[0] is None:
        return "log loss", np.array(
            [np.hstack([*map(probability_losses, (f.answers for f in t), truths)]) for t in tested]
        )
    if measure is None and not all(map(own[0].is_like, own)):
        measure = Measure.named("squared")
    losses = [
        np.hstack([(measure or fold.measure).row_losses(y, fold.answers) for fold, y in zip(folds, truths)])
        for folds in tested
    ]
    return (measure or own[0]).name, np.array(losses)
