"""The mean answer of many fitted models."""

from functools import cached_property
from typing import Any

import numpy as np

from minrisk.assess.anatomy import routes
from minrisk.assess.notices import overhear, pass_on
from minrisk.assess.refitting import answers, readied
from minrisk.assess.running import run_each
from minrisk.decisions.rows import count_rows
from minrisk.errors import InputError
from minrisk.models.fitted_linear import FittedLinear, logistic_pairs
from minrisk.models.stacked import Stacked
from minrisk.objective.loss import Loss
from minrisk.runtime.threads import chunks, own_threads, parallel_map, split_evenly

Array = np.ndarray
_CACHED_ENTRIES = 2**17


class Average:
    """Predictions or, with `classes`, rows by classes."""

    def __init__(self, members: list[Any], classes: Array | None) -> None:
        self.members, self.classes = members, classes

    def __getstate__(self) -> dict[str, Any]:
        return {"members": self.members, "classes": self.classes}

    @cached_property
    def _stacked(self) -> Stacked | None:
        """For linear models of one output whose mean is a function of the score that needs no care."""
        if not all(isinstance(member, FittedLinear) for member in self.members):
            return None
        loss = self.members[0].fitted_.loss
        link = getattr(loss, "link", "identity" if type(loss).mean is Loss.mean else None)
        if loss.is_margin or link not in ("identity", "log", "logit"):
            return None
        if self.classes is not None and (
            len(self.classes) > 2 or any(m.fitted_.has_prior for m in self.members)
        ):
            return None
        stacked = Stacked.of([member.fitted_ for member in self.members])
        return stacked.averaged() if stacked and link == "identity" else stacked

    def of(self, X: Any, offset: Any, n_jobs: Any) -> Array:
        first = self.members[0]
        if offset is not None and not routes(first, "offset"):
            raise InputError("These members take no offset.")
        X = readied(first, X)
        if (
            self._stacked is not None
            and (mean := self._at_once(self._stacked, X, offset, n_jobs)) is not None
        ):
            return mean

        def add_up(part: slice) -> tuple[Array, list[Any]]:
            total, heard = 0.0, []
            for member in self.members[part]:
                values, said = overhear(answers, member, X, offset, self.classes)
                total = total + values
                heard.append(said)
            return np.asarray(total), heard

        n_rows = X.n_rows if hasattr(X, "n_rows") else count_rows(X)
        parts = split_evenly(len(self.members), 1 if n_rows < 200 else 16)
        totals, heard = zip(*run_each(add_up, parts, [first], n_jobs, may_move=False))
        pass_on([said for part in heard for said in part], "member")
        return sum(totals[1:], totals[0]) / len(self.members)

    @np.errstate(all="ignore")
    def _at_once(self, stacked: Stacked, X: Any, offset: Any, n_jobs: Any) -> Array | None:
        if (encoded := stacked.encoded(X, offset)) is None:
            return None
        (storage, offset), loss = encoded, stacked.first.loss

        def block(rows: slice) -> Array:
            eta = stacked.scores(storage.take(rows), None if offset is None else offset[rows])
            has_gap = 0.0 * eta.sum()
            if self.classes is None:
                return loss.mean(eta).mean(axis=0) + has_gap
            return logistic_pairs(eta.ravel()).T.reshape(2, *eta.shape).mean(axis=1).T + has_gap

        n_fits = len(stacked.coefs)
        size = storage.n_rows if n_fits == 1 else max(_CACHED_ENTRIES // n_fits, 64, storage.n_terms)
        if storage.n_rows <= size and storage.is_small:
            mean = block(slice(None))
        else:
            with own_threads(n_jobs):
                mean = np.concatenate(parallel_map(block, chunks(slice(0, storage.n_rows), size)))
        return None if np.isnan(mean.sum()) else mean
