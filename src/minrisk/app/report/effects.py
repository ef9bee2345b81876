"""The section on what each column and word does."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from minrisk.app.records import Record
from minrisk.app.report import scales
from minrisk.app.report.blocks import Chart, Ladder, Section
from minrisk.assess import dependence
from minrisk.errors import counted, listed
from minrisk.plots.effects import Axis, Effect, arranged, common_limits, moving_most, rug_of, straight_below

MOST_PANELS, MOST_SERIES = 36, 8
_MOST_WORDS = 15


def effects_section(model: Any, X: pl.DataFrame, record: Record) -> Section:
    model = getattr(model, "linear_", model)
    has_own = hasattr(model, "effects")
    effects = model.effects(X) if has_own else dependence.partial_dependence(model, X)
    classes = record["classes"] or []
    is_flipped = len(classes) == 2 and record.get("positive") == classes[0]
    strongest = max((effect.strength for effect in effects), default=0.0)
    moving = [effect for effect in effects if np.ptp(effect.values) > 1e-9 * strongest]
    shown = [_about(classes, effect) if is_flipped else effect for effect in moving[:MOST_PANELS]]
    blocks: list[Any] = []
    if shown:
        limits = common_limits(shown)
        blocks += [_guide(shown, has_own or dependence.is_additive(model))]
        blocks += [[_panel(effect, limits) for effect in shown]]
    if weaker := [effect.name for effect in moving[MOST_PANELS:]]:
        blocks.append(f"Weaker effects are not drawn: {listed(weaker, 30)}.")
    names = {effect.name for effect in moving}
    if idle := [effect.name for effect in effects if effect.name not in names]:
        blocks.append(f"These do not move the model's answer: {listed(idle, 30)}.")
    n_columns = sum(column.role in ("number", "category") for column in model.schema_.inputs)
    if (n_unread := n_columns - sum(len(effect.axes) == 1 for effect in effects)) > 0:
        blocks.append(f"The model reads {counted(n_unread, 'more column')}, which the report passes over.")
    for words in dependence.word_effects(model, X):
        blocks += _word_blocks(words, classes, dependence.score_name(model))
    if model.schema_.texts and not hasattr(model, "explain"):
        blocks.append("This model does not weigh words one by one, so none is shown.")
    return Section("What each column does", blocks or ["The model uses no column."])


def _about(classes: list[Any], effect: Effect) -> Effect:
    """For the first of two classes."""
    scale = effect.scale.removesuffix(str(classes[1])) + str(classes[0])
    return replace(effect, values=-effect.values, scale=scale)


def _guide(effects: list[Effect], is_exact: bool) -> str:
    scale = effects[0].scale
    others = "with the other columns held fixed" if is_exact else "averaged over a sample of rows"
    text = (
        f"Each plot shows how the {scale}{' of each class' * bool(effects[0].classes)} moves from its "
        f"average as a column changes, {others}. The strongest come first, and they share one scale."
    )
    if scale.startswith("log-odds") and not effects[0].classes:
        text += " A rise of 0.7 doubles the odds."
    if scale.startswith("log of"):
        text += " A rise of 0.1 adds about 10% to the prediction, and one of 0.7 doubles it."
    if any(len(effect.axes) == 2 for effect in effects):
        text += " A pair's plot has its own scale, and shows both columns and their interaction together."
    if any(effect.margin is not None for effect in effects):
        text += " Bands and bars are 95% intervals."
    if any(not effect.axes[0].has_levels for effect in effects):
        text += " Marks along the bottom show where the rows lie."
    return text + " These are associations, and need not be causes."


def _scale_of(axis: Axis, label: str = "") -> scales.Scale:
    if axis.has_dates:
        return scales.dates(label, axis.points)
    if (below := straight_below(axis)) is not None:
        return scales.logarithmic(label, axis.points, straight_below=below)
    is_flag = len(axis.points) <= 2
    is_whole = is_flag and bool(np.all(axis.points % 1 == 0))
    return scales.linear(label, axis.points, padding=0.1 * is_flag, is_whole=is_whole)


def _panel(effect: Effect, limits: tuple[float, float]) -> Chart | Ladder:
    axes, values, margin, names, label = arranged(effect)
    title, axis = " and ".join(axis.column for axis in axes[::-1]), axes[-1]
    if len(axes) == 2 and names is None:
        across, up = (_scale_of(axis, axis.column) for axis in axes)
        chart = Chart(title, across, up, f"Colour is the {label[0].lower()}{label[1:]}.")
        return chart.surface(axes[0].points, axes[1].points, values)
    lines = np.atleast_2d(values)
    margins = None if margin is None else np.atleast_2d(margin)
    kept = moving_most(lines, MOST_SERIES)
    if len(axes) == 2:
        limits = common_limits([replace(effect, values=values, margin=margin)])
    caption = f"Colours are values of {axes[0].column}. " * (len(axes) == 2)
    caption += f"The {len(kept)} of {len(lines)} that move most. " * (len(kept) < len(lines))
    caption += f"Not drawn: {counted(axis.n_left_out, 'rarer level')}." * bool(axis.n_left_out)
    scale = scales.linear(label, limits, padding=0)
    series = [
        (lines[k], f"s{place}", None if margins is None else margins[k], None if names is None else names[k])
        for place, k in enumerate(kept)
    ]
    if axis.has_levels:
        ladder = Ladder(title, scale, axis.points.tolist(), caption)
        for each in series:
            ladder.points(*each)
        return ladder
    x, chart = axis.points, Chart(title, _scale_of(axis), scale, caption).level(0)
    for line, style, reach, name in series:
        ends = None if reach is None else (line - reach, line + reach)
        if len(x) <= 2:
            chart.points(x, line, style, ends)
        elif ends is not None:
            chart.band(x, *ends, style)
        chart.line(x, line, style, name)
    if axis.shares is not None:
        chart.rug = np.unique(chart.x(rug_of(axis))).tolist()
    return chart


def _word_blocks(words: dependence.WordEffects, classes: list[Any], score: str) -> list[Any]:
    if len(classes) > 2:
        clearest = np.argsort(-words.pushes.max(axis=1, initial=0.0), kind="stable")[: MOST_PANELS // 3]
        sides = [(k, 1, classes[k]) for k in sorted(clearest.tolist())]
    else:
        sides = [(0, sign, name) for sign, name in zip((1, -1), classes[::-1] or (None, None))]
    chosen = [(words.most_telling(k, sign, _MOST_WORDS), k, sign, name) for k, sign, name in sides]
    if not (chosen := [side for side in chosen if len(side[0])]):
        return [f"No common word of {words.column!r} moves the model's answer."]
    sizes = [np.abs(words.pushes[k, best]) for best, k, _, _ in chosen]
    scale, ladders = scales.linear(f"Push on the {score}", 0, *sizes), []
    for (best, _, sign, name), size in zip(chosen, sizes):
        way = f"point to {name!r}" if classes else f"{'raise' if sign > 0 else 'lower'} the prediction"
        ladder = Ladder(f"Words that {way}", scale, words.words[best].tolist())
        ladders.append(ladder.points(size, "s1" if sign > 0 else "s0"))
    return [
        f"The most telling words of {words.column!r} are those that push hard and occur often. Each has its "
        "mean push on the rows that hold it. Words in fewer than "
        f"{dependence.LEAST_ROWS_OF_A_WORD} rows are not shown.",
        ladders,
    ]
