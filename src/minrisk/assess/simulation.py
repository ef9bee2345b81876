"""Bias and variance against a known truth, on fresh training sets."""

import sys
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from minrisk.assess.decomposition import BiasVariance, Fits
from minrisk.assess.knob import Knob
from minrisk.assess.notices import Heard, overhear, pass_on
from minrisk.assess.refitting import Labelled, readied
from minrisk.assess.running import run_each
from minrisk.assess.tally import Tally
from minrisk.data.picking import take_rows
from minrisk.data.vectors import as_numbers
from minrisk.decisions.costs import as_probabilities
from minrisk.decisions.rows import count_rows
from minrisk.errors import InputError, counted, notify
from minrisk.runtime.threads import check_jobs, chunks
from minrisk.selection.bootstrap import round_seeds, stream_of

Array = np.ndarray
_GRID, _TEST_ROWS = 500, 2000
_MOST_WAITING_ENTRIES = 2**24


def _frame_library(X: Any) -> Any:
    """pandas or Polars, if X is theirs."""
    name = type(X).__module__.partition(".")[0]
    return sys.modules[name] if name in ("pandas", "polars") else None


class _World:
    """Where training sets come from. Truths are rows by one mean, or by the classes' probabilities."""

    def __init__(self, truth: Any, noise_sd: Any, n: Any, inputs: Any, classifies: bool) -> None:
        if not callable(truth):
            raise InputError(f"truth must be a function of X; got {type(truth).__name__}.")
        if not (isinstance(noise_sd, Real) and 0 <= float(noise_sd) < 1e150):
            raise InputError(f"noise_sd must be a number of 0 or more; got {noise_sd!r}.")
        self.is_fixed = inputs is not None and not callable(inputs)
        if self.is_fixed:
            inputs = inputs if hasattr(inputs, "shape") else np.asarray(inputs)
            if len(inputs.shape) != 2:
                raise InputError(f"inputs must be a table of rows and columns; its shape is {inputs.shape}.")
            n = inputs.shape[0]
        if not (isinstance(n, Integral) and int(n) >= 2):
            raise InputError(f"n must be a whole number of 2 or more; got {n!r}.")
        self.truth, self.noise_sd, self.n, self.inputs = truth, float(noise_sd), int(n), inputs
        self.classifies = classifies
        self.fixed_truth = self.truth_at(inputs) if self.is_fixed else None

    def truth_at(self, X: Any) -> Array:
        values, n_rows = np.asarray(self.truth(X)), count_rows(X)
        if self.classifies and values.ndim == 2 and values.shape[1] > 1 and len(values) == n_rows:
            return as_probabilities(values, values.shape[1])
        values = as_numbers(np.full(n_rows, values) if values.ndim == 0 else values, "truth(X)", n_rows)
        if self.classifies and not 0 <= values.min() <= values.max() <= 1:
            raise InputError("For a classifier, truth(X) must be the probability of class 1, from 0 to 1.")
        return np.column_stack([1 - values, values]) if self.classifies else values[:, None]

    def draw_inputs(self, rng: np.random.Generator, n: int) -> Any:
        if self.inputs is None or self.is_fixed:
            return self.inputs if self.is_fixed else rng.random((n, 1))
        X = self.inputs(rng, n)
        X = X if _frame_library(X) else np.asarray(X)
        if len(X.shape) != 2 or len(X) != n:
            raise InputError(f"inputs(rng, {n}) must give a table of {n} rows by columns; got {X.shape}.")
        return X

    def draw(self, seed: int) -> tuple[Any, Array]:
        X = self.draw_inputs(rng := stream_of(seed), self.n)
        truth = self.truth_at(X) if self.fixed_truth is None else self.fixed_truth
        if self.classifies:
            return X, (rng.random((self.n, 1)) >= truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return X, truth[:, 0] + self.noise_sd * rng.standard_normal(self.n)

    def joined(self, sets: list[tuple[Any, Array]]) -> Labelled:
        """The sets as one table, of which each round fits its own rows."""
        tables, targets = zip(*sets)
        origin = np.tile(np.arange(self.n), len(sets))
        join = library.concat if (library := _frame_library(tables[0])) else np.concatenate
        X = take_rows(self.inputs, origin) if self.is_fixed else join(list(tables))
        data = Labelled.of(X, np.concatenate(targets), None, None, None, self.classifies)
        return data._replace(origin=origin, n_given=self.n)


def simulate_bias_variance(
    model: Any,
    truth: Callable[[Any], Any],
    noise_sd: float = 0.3,
    n: int = 25,
    over: Any = None,
    rounds: int = 100,
    *,
    loss: str = "auto",
    inputs: Any = None,
    test: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BiasVariance:
    """Split the expected loss into noise, bias and variance, over `rounds` training sets of `n` rows.

    truth: from X to each row's mean, to which normal noise is added. For a classifier it gives the
        probability of class 1, or rows by the probabilities of classes 0, 1, 2 and so on.
    inputs: `inputs(rng, n)` draws X, by default one column, uniform on [0, 1]. A table is a fixed design.
    test: the X that judges the fits. By default an even grid, 2,000 rows from `inputs`, or the fixed design.
    over, loss: as in `bias_variance`.
    """
    check_jobs(n_jobs)
    knob, seeds = Knob(model, over, loss), round_seeds(rounds, random_state, least=2).tolist()
    world = _World(truth, noise_sd, n, inputs, knob.classifies)
    if test is None:
        grid = (np.arange(_GRID)[:, None] + 0.5) / _GRID
        test = grid if inputs is None else world.draw_inputs(np.random.default_rng([seeds[0], 3]), _TEST_ROWS)
    test = test if hasattr(test, "shape") else np.asarray(test)
    if len(test.shape) != 2 or not test.shape[0]:
        raise InputError(f"test must be a table of rows and columns, without y; its shape is {test.shape}.")
    true, table = world.truth_at(test), readied(model, test)
    classes = np.arange(true.shape[1]) if knob.classifies else None
    tally, fits = Tally(len(knob.models), *true.shape), Fits(knob, rounds, test, len(true))
    heard: list[Heard] = []

    def one(place: tuple[int, int]) -> tuple[Array, Heard]:
        fitted, said = overhear(knob.fit, place[0] * world.n + np.arange(world.n), None, place[1])
        return knob.answers(fitted, table, None, classes), said

    per_round = tally.mean.size + world.n * test.shape[1]
    for batch in chunks(slice(0, rounds), max(_MOST_WAITING_ENTRIES // per_round, 2)):
        drawn = [(seed, world.draw(seed)) for seed in seeds[batch]]
        if not (drawn := [(seed, own) for seed, own in drawn if classes is None or np.ptp(own[1])]):
            continue
        knob.use(world.joined([own for _, own in drawn]))
        places = list(enumerate(seed for seed, _ in drawn))
        for answers, said in run_each(one, places, knob.models, n_jobs):
            tally.add(slice(None), answers)
            fits.keep(len(heard), slice(None), answers)
            heard.append(said)
    if len(heard) < 2:
        raise InputError("Hardly any training set has two classes. Raise n, or check truth.")
    pass_on(heard, "round")
    if len(heard) < rounds:
        notify(
            f"{rounds - len(heard):,} of {counted(rounds, 'training set')} had one class, and are left out."
        )
    noise = 0.0 if knob.classifies else world.noise_sd**2
    return BiasVariance.of(knob, tally, fits, true, classes, len(heard), added_noise=noise)
