"""The sections that set the model's answers beside the truth: calibration or residuals, and costs."""

from typing import Any

import numpy as np

from minrisk.app import wording
from minrisk.app.probabilities import probability_sentences
from minrisk.app.records import Record
from minrisk.app.report import scales
from minrisk.app.report.blocks import Chart, Grid, Notes, Section
from minrisk.app.report.scales import number
from minrisk.assess.residuals import Bins, Residuals
from minrisk.decisions.evaluation import Evaluation
from minrisk.plots.decisions import wilson_interval

_MOST_CLASSES = 30  # Of a confusion table.
_LEAST_ROWS = 5  # Of a point in a plot of calibration.


def _shown(evaluation: Evaluation, record: Record) -> dict[int, Any]:
    labels = evaluation.classes.tolist()
    places = [labels.index(record["positive"])] if record.get("positive") in labels else evaluation.shown()
    return {k: labels[k] for k in places}


def calibration_section(evaluation: Evaluation, record: Record) -> Section:
    title = "Can the probabilities be trusted?"
    if evaluation.outcomes is None:
        return Section(title, ["This model gives no probabilities."])
    bins, charts = evaluation.reliability, []
    sides = [scales.linear(name, 0, 1, padding=0.02) for name in ("Predicted probability", "Observed share")]
    for k, label in _shown(evaluation, record).items():
        x, y, n = (
            values[k][bins.rows[k] > _LEAST_ROWS - 0.5]
            for values in (bins.probability, bins.frequency, bins.rows)
        )
        chart = Chart(f"Probability of {label!r}", sides[0], sides[1]).line([0, 1], [0, 1], "dotted")
        charts.append(chart.points(x, y, "s0", wilson_interval(y, n)))
    guide = (
        "Of the rows that are given a probability of 30%, about 30% should be of that class, so the points "
        "should lie on the diagonal, within their 95% bars. On average they are "
        f"{100 * evaluation.calibration:.1f} percentage points from it. Points of fewer than "
        f"{_LEAST_ROWS} rows are not drawn."
    )
    return Section(title, [guide, charts, *probability_sentences(record)])


def costs_section(evaluation: Evaluation | None, scores: Record | None, record: Record) -> Section:
    costs = record.get("costs")
    free = "No costs were given, so each mistake costs 1 and the decision is the likeliest class."
    blocks: list[Any] = [Notes(wording.cost_sentences(costs)) if costs else free]
    if evaluation is None or scores is None:
        return Section("Decisions and costs", blocks)
    if max(evaluation.confusion.shape) <= _MOST_CLASSES:
        rows = wording.confusion_rows(scores["confusion"])
        blocks.append(Grid(rows, "<" + ">" * len(evaluation.decisions)))
    if evaluation.outcomes is not None:
        blocks.append([_threshold_chart(evaluation, record), _rejection_chart(evaluation)])
    return Section("Decisions and costs", blocks)


def _threshold_chart(evaluation: Evaluation, record: Record) -> Chart:
    assert evaluation.outcomes is not None
    shown = _shown(evaluation, record)
    curves = [evaluation.cost_curve(label) for label in shown.values()]
    costs = np.concatenate([*(curve.y for curve in curves), [evaluation.mean_cost]])
    costs, label = costs[np.isfinite(costs)], "Mean cost" if record.get("costs") else "Error rate"
    chart = Chart(
        "Cost by threshold" if record.get("costs") else "Error by threshold",
        scales.log_odds("Act on the class above this probability", curves[0].x),
        scales.suiting(label, costs) if costs.min() > 0 else scales.linear(label, costs),
    )
    for place, (name, curve) in enumerate(zip(shown.values(), curves)):
        chart.line(*curve, f"s{place}", str(name))
    chart.level(evaluation.mean_cost, "dashed", "this model's decisions")
    if (even := evaluation.outcomes.break_even) is not None:
        even = even if 1 in shown else 1 - even
        chart.upright(even, "dotted", f"break-even, {even:.4g}")
    return chart


def _rejection_chart(evaluation: Evaluation) -> Chart:
    shares, errors = evaluation.rejection_curve()
    chart = Chart(
        "If the least sure rows are left undecided",
        scales.linear("Share of rows rejected", 0, 1, padding=0),
        scales.linear("Error rate of the likeliest class on the rest", 0, errors, 0.01),
    ).line(shares, errors, "s0")
    if rate := evaluation.reject_rate:
        chart.upright(rate, "dashed", f"this model rejects {rate:.1%}")
    return chart


def residuals_section(residuals: Residuals, loss_name: str) -> Section:
    title = "How far off are the predictions?"
    if (bins := residuals.bins()) is None:
        return Section(title, ["The rows are too few to draw their residuals."])
    guide = "A residual is the truth less the prediction. Rows are grouped by their prediction."
    aims_at_mean = not any(word in loss_name.lower() for word in ("quantile", "absolute", "huber"))
    charts = [_means_chart(bins)] * aims_at_mean
    if not aims_at_mean:
        guide += f" {residuals.share_covered:.1%} of rows are at or below their prediction."
    if not (aims_at_mean and residuals.is_lumpy):
        low, high = residuals.quantiles((0.1, 0.9))
        guide += f" Four in five residuals lie between {number(low)} and {number(high)}."
        charts += [_spread_chart(bins)] * (len(bins.mean) > 1) + [_histogram(residuals)]
    return Section(title, [guide, charts])


def _means_chart(bins: Bins) -> Chart:
    x, y = bins.predicted, bins.predicted + bins.mean
    ends = y - 2 * bins.se, y + 2 * bins.se
    chart = Chart(
        "Truth against prediction",
        scales.linear("Mean prediction", x),
        scales.linear("Mean truth", x, y, *ends),
        "The points should lie on the dotted line, within their bars of two standard errors.",
    )
    diagonal = [chart.x.low, chart.x.high]
    return chart.line(diagonal, diagonal, "dotted").points(x, y, "s0", ends)


def _spread_chart(bins: Bins) -> Chart:
    x, (lowest, low, middle, high, highest) = bins.predicted, bins.quantiles.T
    chart = Chart(
        "Residuals against prediction",
        scales.linear("Prediction", x, padding=0),
        scales.linear("Residual", 0, lowest, highest),
        "The line is the median. The bands hold a half and four fifths of the rows.",
    )
    return chart.level(0).band(x, lowest, highest, "s0").band(x, low, high, "s0").line(x, middle, "s0")


def _histogram(residuals: Residuals) -> Chart:
    edges, shares = residuals.histogram()
    x, y = edges.repeat(2), np.r_[0, 100 * shares.repeat(2), 0]
    chart = Chart(
        "The residuals' distribution",
        scales.linear("Residual", edges),
        scales.linear("Per cent of rows", 0, 1.05 * y, padding=0),
        "The outer 1% is not drawn.",
    )
    return chart.band(x, 0 * y, y, "s0").line(x, y, "s0").upright(0, "dotted")
