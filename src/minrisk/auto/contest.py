"""Fitting every candidate in every fold, and choosing among them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from minrisk.assess.comparison import Comparison
from minrisk.assess.notices import listening
from minrisk.auto.candidates import Fitter
from minrisk.auto.trials import Nest
from minrisk.decisions.estimate import Estimate, estimate_mean
from minrisk.decisions.rows import given
from minrisk.errors import InputError
from minrisk.models.rows import Rows
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import map_fits
from minrisk.selection.folds import Fold

Array = np.ndarray
TOLERATED = 0.005  # A simpler model may be so much worse than the best, unless that is measurable.
MEASURABLE = 2.0  # Standard errors.
_TERMS_PER_COLUMN = 5  # Of a smooth candidate, roughly.


class Scored(NamedTuple):
    """Candidates by held-out rows, with NaN for a candidate that could not be fitted."""

    rows: Array
    losses: Array
    seconds: Array
    models: list[Any]
    failures: dict[str, str]


class Outcome(NamedTuple):
    """`tested` are the outer folds, each with the model that its inner folds chose, fitted to its rows."""

    comparison: Comparison
    chosen: str
    tested: list[tuple[Fold, Any]]
    loss: Estimate
    constant_loss: Estimate
    gain: Estimate


def row_losses(model: Any, X: Any, y: Any, offset: Any, is_squared: bool) -> Array:
    """A multiplicative model is fitted by another loss than the squared error that judges it."""
    if is_squared:
        return (model.predict(X, offset) - y) ** 2
    return model.row_losses(X, y, **given(offset=offset))


def simplest_of_the_best(comparison: Comparison) -> str:
    """Names run from the simplest on."""
    allowed = np.minimum(
        MEASURABLE * np.nan_to_num(comparison.loss_gap_se, nan=np.inf), TOLERATED * abs(comparison.loss.min())
    )
    rounding = 1e-12 * abs(comparison.loss[0])
    return comparison.names[int(np.argmax(comparison.loss_gap <= allowed + rounding))]


class Contest:
    def __init__(
        self,
        names: Sequence[str],
        rows: Rows,
        fitter: Callable[[Array], Fitter],
        loss_name: str,
        clock: Clock,
    ) -> None:
        self.names, self.rows, self.fitter, self.loss_name, self.clock = names, rows, fitter, loss_name, clock

    def run(self, nests: Sequence[Nest]) -> Outcome:
        by_training: dict[bytes, list[Fold]] = defaultdict(list)
        for fold in (fold for nest in nests for fold in (nest.outer, *nest.inner)):
            by_training[fold.train.tobytes()].append(fold)
        jobs = sorted(by_training.values(), key=lambda folds: -len(folds[0].train))
        self.n_done, self.n_fits = 0, len(jobs) * len(self.names)
        with listening():  # Rare levels come and go by fold; the final fit gives the notices that matter.
            table = self.rows.table
            results = map_fits(self._score, jobs, _TERMS_PER_COLUMN * table.n_rows * table.n_columns)
        scored = {id(fold): own for folds, each in zip(jobs, results) for fold, own in zip(folds, each)}
        outer = [
            (nest, own) for nest in nests if np.isfinite((own := scored[id(nest.outer)]).losses[0]).any()
        ]
        if not outer:
            why = scored[id(nests[0].outer)].failures.get(
                "constant", "No held-out row has a class of training."
            )
            raise InputError(f"No model can be judged on rows that it was not fitted to. {why}")
        comparison, tested, losses = self._compare([own for _, own in outer]), [], []
        for nest, own in outer:
            inner = [part for fold in nest.inner if np.isfinite((part := scored[id(fold)]).losses[0]).any()]
            fitted = [name for name, model in zip(self.names, own.models) if model is not None]
            name = simplest_of_the_best(self._compare(inner, fitted)) if inner else "constant"
            tested.append((nest.outer, own.models[self.names.index(name)]))
            losses.append(own.losses[self.names.index(name)])
        loss, constant = np.concatenate(losses), np.concatenate([own.losses[0] for _, own in outer])
        means = (
            estimate_mean(v, comparison.weights, comparison.units) for v in (loss, constant, constant - loss)
        )
        return Outcome(comparison, simplest_of_the_best(comparison), tested, *means)

    def _score(self, folds: list[Fold]) -> list[Scored]:
        """For folds with the same training rows."""
        fitter, models, seconds, failures = self.fitter(folds[0].train), list[Any](), [], {}
        for name in self.names:
            started = perf_counter()
            try:
                models.append(fitter.fit(name))
            except InputError as error:
                models.append(None)
                failures[name] = str(error)
            seconds.append(perf_counter() - started)
            self.n_done += 1
            self.clock.report(lambda: f"{self.n_done} of {self.n_fits} fits")
        results = []
        for fold in folds:
            # No candidate can predict a class that it has not seen, so such rows tell none apart.
            known = (
                fold.test
                if self.rows.classes is None
                else fold.test[np.isin(self.rows.y[fold.test], fitter.rows.y)]
            )
            test, losses = self.rows.take(known), np.full((len(models), len(known)), np.nan)
            for own, model in zip(losses, models):
                if model is not None and len(known):
                    with suppress(InputError):
                        is_squared = self.loss_name == "squared error"
                        own[:] = row_losses(model, test.table, test.labels, test.offset, is_squared)
            results.append(Scored(known, losses, np.array(seconds), models, failures))
        return results

    def _compare(self, parts: list[Scored], allowed: Sequence[str] | None = None) -> Comparison:
        losses, rows = (
            np.hstack([part.losses for part in parts]),
            np.concatenate([part.rows for part in parts]),
        )
        is_fit = np.isfinite(losses).all(axis=1) & np.isin(self.names, allowed or self.names)
        is_fit[0] = True
        failures = {name: why for part in parts for name, why in part.failures.items()}
        failed = {
            name: failures.get(name, "Its loss on some held-out rows is not finite.")
            for name, fits in zip(self.names, is_fit)
            if not fits
        }
        weights, groups = (v if v is None else v[rows] for v in (self.rows.weights, self.rows.groups))
        is_repeated = len(np.unique(rows)) < len(rows)
        return Comparison(
            names=[name for name in self.names if name not in failed],
            loss_name=self.loss_name,
            cost_name=None,
            row_losses=losses[is_fit],
            row_costs=None,
            rows=self.rows.originals[rows],
            folds=np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts]),
            weights=weights,
            units=rows if groups is None and is_repeated else groups,
            seconds=np.sum([part.seconds for part in parts], axis=0)[is_fit],
            failures=failed,
        )
