"""A loss split into noise, bias and variance, which add up to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax, xlogy

from minrisk.assess.knob import Knob
from minrisk.assess.tally import Tally
from minrisk.data.storage import Rows
from minrisk.data.table import as_table
from minrisk.errors import InputError, counted, listed, printable
from minrisk.inference.summary import Preformatted, aligned, format_number

Array = np.ndarray
MOST_KEPT_FITS, _MOST_KEPT_ROWS = 20, 500
_LOSS_NAMES = {"squared": "squared error", "log_loss": "log loss", "zero_one": "0-1 loss"}


def row_terms(loss: str, tally: Tally, truth: Array) -> tuple[Array, Array, Array, Array]:
    """The loss, noise, bias and variance, values by rows. `truth` is rows by means or class probabilities.

    The central answer is the one nearest to all the fits' under that loss: their mean, their normalised
    geometric mean (Heskes, 1998) or their commonest class (Domingos, 2000; James, 2003).
    """
    mean, n_outputs = tally.mean, truth.shape[1]
    if loss == "log_loss":
        noise, variance = -xlogy(truth, truth).sum(axis=1), np.maximum(-logsumexp(mean, axis=2), 0.0)
        total = -(truth * mean).sum(axis=2)
        return total, noise, -(truth * (mean + variance[..., None])).sum(axis=2) - noise, variance
    if loss == "zero_one":
        # A running mean can miss a tie in its last digits.
        commonest = np.round(mean * tally.count[:, None]).argmax(axis=2)
        hits, central_hits = (truth * mean).sum(axis=2), truth[np.arange(len(truth)), commonest]
        return 1 - hits, 1 - truth.max(axis=1), truth.max(axis=1) - central_hits, central_hits - hits
    scale = 0.5 if n_outputs == 2 else 1.0  # The Brier score of two classes counts only one of them.
    noise = np.zeros(len(truth)) if n_outputs == 1 else scale * (truth * (1 - truth)).sum(axis=1)
    bias = scale * np.square(mean - truth).sum(axis=2)
    variance = scale * tally.spread / np.maximum(tally.count, 1.0)
    return noise + bias + variance, noise, bias, variance


class Fits:
    """Some of the fits, on some of the judging rows. A classifier's are for its last class.

    rows: their positions. x: their values, if the table is one numeric column; otherwise None.
    each: values by rounds by rows; NaN where the round drew the row. average: values by rows.
    truth: the true means, in a simulation, or else the targets.
    """

    average: Array
    truth: Array

    def __init__(self, knob: Knob, rounds: int, X: Any, n_rows: int) -> None:
        self.rows = np.unique(
            np.linspace(0, n_rows - 1, min(n_rows, _MOST_KEPT_ROWS)).round().astype(np.intp)
        )
        self.each = np.full((len(knob.models), min(rounds, MOST_KEPT_FITS), len(self.rows)), np.nan)
        self.x, self.x_name, self._are_logs, self._n_rows = None, "", knob.loss == "log_loss", n_rows
        if getattr(X, "shape", ())[1:] == (1,) and not (table := as_table(X)).holds_text(0):
            self.x, self.x_name = table.numbers(0)[self.rows].astype(np.float64), table.name(0)

    def keep(self, k: int, rows: Rows, answers: Array) -> None:
        if k < self.each.shape[1]:
            rows = np.arange(self._n_rows)[rows]
            is_kept = np.isin(rows, self.rows)
            last = answers[:, is_kept, -1]
            self.each[:, k, np.searchsorted(self.rows, rows[is_kept])] = (
                np.exp(last) if self._are_logs else last
            )

    def finish(self, tally: Tally, truth: Array) -> None:
        mean = softmax(tally.mean[:, self.rows], axis=2) if self._are_logs else tally.mean[:, self.rows]
        self.average = np.where(tally.count[self.rows] > 0, mean[..., -1], np.nan)
        self.truth = truth[self.rows, -1]


@dataclass(repr=False)
class BiasVariance(Preformatted):
    """Each array has an entry for each of `values`, and `loss` is `bias2_plus_noise + variance`.

    bias2, noise: the two parts of the first term, where the truth is known; otherwise None.
    variance: for the 0-1 loss, the net variance. It is negative where straying from a wrong answer helps.
    n_rows: how many rows judged the fits. fits: what `plot_fits` draws.
    """

    knob: str | None
    values: Array
    loss_name: str
    loss: Array
    bias2_plus_noise: Array
    variance: Array
    bias2: Array | None
    noise: Array | None
    rounds: int
    n_rows: int
    fits: Fits
    answer_name: str

    @classmethod
    def of(
        cls,
        knob: Knob,
        tally: Tally,
        fits: Fits,
        truth: Array,
        classes: Array | None,
        rounds: int,
        weights: Array | None = None,
        added_noise: float | None = None,
    ) -> "BiasVariance":
        """`added_noise` is the variance around a known truth, and None where `truth` is only the targets."""
        shares = (tally.count > 0) * (1.0 if weights is None else weights)
        if not shares.any():
            raise InputError("Every row was drawn in every round, so none can judge the fits. Raise rounds.")
        fits.finish(tally, truth)
        loss, noise, bias, variance = (t @ shares / shares.sum() for t in row_terms(knob.loss, tally, truth))
        noise = np.full(len(loss), noise + (added_noise or 0.0))
        name, answer = _LOSS_NAMES[knob.loss], "Prediction"
        if classes is not None:
            name = "Brier score" if knob.loss == "squared" else name
            answer = f"{'Vote for' if knob.loss == 'zero_one' else 'Probability of'} {listed(classes[-1:])}"
        is_known, loss = added_noise is not None, loss + (added_noise or 0.0)
        terms = (loss, bias + noise, variance, bias if is_known else None, noise if is_known else None)
        return cls(knob.name, knob.values, name, *terms, rounds, int(np.count_nonzero(shares)), fits, answer)

    @property
    def best(self) -> Any:
        """The value of least loss."""
        return self.values.tolist()[int(self.loss.argmin())]

    def to_columns(self) -> dict[str, Array]:
        names = ("bias2_plus_noise",) if self.noise is None else ("bias2", "noise")
        return {name: getattr(self, name) for name in ("loss", *names, "variance")}

    def to_frame(self) -> Any:
        """The table as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.to_columns(), index=pd.Index(self.values, name=self.knob))

    def _labelled(self) -> dict[str, Array]:
        bias = "Bias²" if self.loss_name in ("squared error", "Brier score") else "Bias"
        labels = {"loss": "Loss", "bias2": bias, "bias2_plus_noise": f"{bias} + noise", "noise": "Noise"}
        variance = "Net variance" if self.loss_name == "0-1 loss" else "Variance"
        return {labels.get(name, variance): values for name, values in self.to_columns().items()}

    def _labels(self) -> list[str]:
        return [
            f"{value:.3g}" if isinstance(value, float) else printable(value) for value in self.values.tolist()
        ]

    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure of the loss and its terms along the knob."""
        from minrisk.plots.resampling import plot_trade_off

        labels = self._labels() if self.knob else [""]
        return plot_trade_off(self.values, labels, self._labelled(), self.knob or "", self.loss_name, ax)

    def plot_fits(self, values: Any = None, axes: Any = None) -> Any:
        """Up to 20 of the fits around the average of all, at these values: by default the ends and the best.

        They are drawn against the table's one column, or if it has several against their average.
        """
        from minrisk.plots.resampling import plot_fits

        known, fits = self.values.tolist(), self.fits
        chosen = sorted({0, int(self.loss.argmin()), len(known) - 1})
        if values is not None:
            values = values if isinstance(values, list | tuple | np.ndarray) else [values]
            if not len(values) or any(value not in known for value in values):
                raise InputError(f"values must be among those that were fitted, {listed(known, 30)}.")
            chosen = [known.index(value) for value in values]
        titles = [f"{self.knob} = {self._labels()[a]}" if self.knob else "" for a in chosen]
        panels = (fits.each[chosen], fits.average[chosen], fits.truth, self.noise is not None)
        return plot_fits(fits.x, *panels, titles, fits.x_name, self.answer_name, axes)

    def __repr__(self) -> str:
        columns = [
            [name.lower().replace("²", "^2"), *map(format_number, v)] for name, v in self._labelled().items()
        ]
        labels = [[self.knob, *self._labels()]] if self.knob else []
        title = f"Mean {self.loss_name} of {counted(self.rounds, 'fit')}, on {counted(self.n_rows, 'row')}"
        return f"{title}\n\n{aligned(list(zip(*labels, *columns)), len(labels))}"
