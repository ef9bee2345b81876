"""Bias and variance on real data, by the bootstrap."""

from typing import Any

import numpy as np

from minrisk.assess.decomposition import MOST_KEPT_FITS, BiasVariance, Fits
from minrisk.assess.knob import Knob
from minrisk.assess.measures import answer_of_scores
from minrisk.assess.notices import overhear, pass_on
from minrisk.assess.refitting import Labelled, readied
from minrisk.assess.resampled_fits import resampled
from minrisk.assess.rounds import Rounds
from minrisk.assess.scoring import Sample
from minrisk.assess.tally import Tally, linear_spread
from minrisk.data.picking import take_rows
from minrisk.data.table import refuse_partitions
from minrisk.data.vectors import as_numbers
from minrisk.decisions.rows import class_positions
from minrisk.models.held_out import HeldOut, unpack_judging_rows
from minrisk.models.rows import read_rows

Array = np.ndarray


def bias_variance(
    model: Any,
    X: Any,
    y: Any,
    over: Any = None,
    test: Any = None,
    rounds: int = 100,
    *,
    loss: str = "auto",
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BiasVariance:
    """Split any estimator's loss into what its central answer loses and what its variance adds.

    over: `{parameter: values}`. Every value is fitted to the same `rounds` resamples.
    test: `(X, y)`, and then their weights and offset if they have any. Without it, each row judges the fits
        that did not draw it.
    loss: "squared", or for a classifier also "log_loss" or "zero_one", which is its default.
    groups: they are drawn whole.
    """
    for table in (X, test[0] if isinstance(test, tuple | list) and test else None):
        refuse_partitions(
            table, "bias_variance", "a linear model's path_, which has training and held-out losses"
        )
    knob = Knob(model, over, loss)
    data = Labelled.of(X, y, sample_weight, offset, groups, knob.classifies)
    runs = Rounds(data, rounds, random_state, n_jobs, least=2)
    judges = data.sample if test is None else _test_sample(test, data)
    n_rows = len(judges.y)
    if data.classes is None:
        truth = as_numbers(judges.y, "The test's y", n_rows)[:, None]
    else:
        truth = 1.0 * (class_positions(data.classes, judges.y)[:, None] == np.arange(len(data.classes)))
    knob.use(data)
    tally, fits = Tally(len(knob.models), *truth.shape), Fits(knob, rounds, judges.X, n_rows)
    with runs.threads():
        _tally_shared(knob, runs, None if test is None else judges, tally, fits)
    table = readied(model, judges.X)

    def answer(fitted: list[Any], rows: Array) -> tuple[Array, Any]:
        if test is not None:
            return overhear(knob.answers, fitted, table, judges.offset, data.classes)
        offset = None if judges.offset is None else judges.offset[rows]
        return knob.answers(fitted, take_rows(table, rows), offset, data.classes), []

    heard = []
    for k, _, rows, result in runs.refitted(
        knob.refitters, knob.fit, answer, tally.mean.size, False, test is None
    ):
        if result is not None:
            judging = rows if test is None else slice(None)
            tally.add(judging, result[0])
            fits.keep(k, judging, result[0])
            heard.append(result[1])
    runs.report()
    pass_on(heard, "round", ", on the test rows")
    return BiasVariance.of(knob, tally, fits, truth, data.classes, rounds, judges.weights)


def _test_sample(test: Any, data: Labelled) -> Sample:
    sample = Sample.of(*unpack_judging_rows(test, "test", data.sample.offset is not None))
    return sample if sample.weights is None else sample.take(np.flatnonzero(sample.weights))


def _tally_shared(knob: Knob, runs: Rounds, test: Sample | None, tally: Tally, fits: Fits) -> None:
    """The rounds that a linear model can settle at once, if that is the model."""
    if (shared := resampled(knob.refitters[0], knob.alphas)) is None:
        return
    storage, offset, schema = shared.design.storage, shared.design.offset, shared.training.schema
    centres = storage.term_centres()
    if test is not None:
        rows = read_rows(schema.align(test.X), np.zeros(len(test.y)), None, test.offset, None, False)
        held_out = HeldOut(shared.training, rows, schema.numbers)
        if held_out.gaps:  # Each fit fills them in its own way.
            return
        storage, offset = held_out.storage, held_out.offset
    answer = answer_of_scores(shared.training.loss, knob.classifies, knob.loss)
    shown = storage.take(fits.rows).expand()
    for numbers, counts, solved in runs.solved_by(shared):
        coefs = np.array([each.coefs for each in solved])
        coefs = storage.adapted(coefs, centres)
        tally.merge(
            slice(None), *linear_spread(coefs, storage, offset, counts if test is None else None, answer)
        )
        for k, coef, own in zip(numbers[numbers < MOST_KEPT_FITS], coefs, counts):
            scores = coef @ shown + (0.0 if offset is None else offset[fits.rows])
            answers = scores[..., None] if answer is None else np.moveaxis(answer(scores), 0, -1)
            judging = np.flatnonzero((own[fits.rows] == 0) if test is None else np.ones(len(fits.rows)))
            fits.keep(k, fits.rows[judging], answers[:, judging])
