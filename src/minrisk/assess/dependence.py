"""Effects that are read off a model's answers, for models and columns that have no `effects`."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from minrisk.data.schema import Schema
from minrisk.models.effects import level_axis, number_axis
from minrisk.plots.effects import Effect
from minrisk.selection.folds import thinned

Array = np.ndarray
MOST_COLUMNS, LEAST_ROWS_OF_A_WORD = 60, 5
_POINTS, _MOST_ROWS, _MOST_CELLS, _MOST_TEXTS = 40, 100, 20_000_000, 20_000


class WordEffects(NamedTuple):
    """pushes: scores by words; the mean push on the rows that have the word. rows: how many do."""

    column: str
    words: Array
    pushes: Array
    rows: Array

    def most_telling(self, score: int, sign: int, most: int) -> Array:
        """The positions of words that push this way, hard and often; the hardest first."""
        push = sign * self.pushes[score]
        best = np.argsort(-push * np.sqrt(self.rows), kind="stable")[: min(most, np.sum(push > 0))]
        return best[np.argsort(-push[best], kind="stable")]


def _sample(X: pl.DataFrame, most: int) -> pl.DataFrame:
    return X if X.height <= most else X[thinned(np.arange(X.height), most)]


def word_effects(model: Any, X: pl.DataFrame) -> list[WordEffects]:
    """For each text column. A word that few rows have is left out: it could be somebody's name or number."""
    schema: Schema = model.schema_
    if not schema.texts or not hasattr(model, "explain"):
        return []
    entries, names = model.explain(_sample(X, _MOST_TEXTS)).tocoo(), model.explained_columns_
    n_scores = 1 if entries.ndim == 2 else entries.shape[1]
    cells = entries.coords[-1] + (0 if entries.ndim == 2 else len(names) * entries.coords[1].astype(np.intp))
    sums, rows = (
        np.bincount(cells, values, n_scores * len(names)).reshape(n_scores, -1)
        for values in (entries.data, entries.data != 0)
    )
    rows, place_of, found = rows.max(axis=0), {name: k for k, name in enumerate(names)}, []
    for text in schema.texts:
        column = schema.name(text.position)
        places = np.array([place_of[f"{column}[{word}]"] for word in text.words], dtype=np.intp)
        is_common = rows[places] >= LEAST_ROWS_OF_A_WORD
        words, places = np.array(text.words, dtype=object)[is_common], places[is_common]
        found.append(WordEffects(column, words, sums[:, places] / rows[places], rows[places]))
    return found


def is_additive(model: Any) -> bool:
    """Whether a column's effect on the score is the same whatever the other columns hold."""
    return hasattr(model, "explain") and getattr(model, "boundary", "linear") == "linear"


def score_name(model: Any) -> str:
    """What `partial_dependence` measures. Averaged log-odds would be ruled by the most certain rows."""
    if not hasattr(model, "classes_"):
        return "prediction"
    if not hasattr(model, "predict_proba"):
        return "score"
    return "log-odds" if is_additive(model) else "probability"


def _scores(model: Any, X: pl.DataFrame) -> Array:
    """Rows by scores, of which two classes have one."""
    if score_name(model) == "probability":
        proba = model.predict_proba(X)
        return proba[:, 1:] if proba.shape[1] == 2 else proba
    answer = model.decision_function if hasattr(model, "classes_") else model.predict
    return np.asarray(answer(X), dtype=np.float64).reshape(X.height, -1)


def _likeliest_to_matter(model: Any, X: pl.DataFrame) -> list[int]:
    """Categories, and then the numbers that go most closely with the score."""
    schema: Schema = model.schema_
    positions, numbers = [category.position for category in schema.categories], schema.numbers
    if len(positions) + len(numbers) > MOST_COLUMNS and len(numbers):
        rows = _sample(X, 2000)
        scores, table = _scores(model, rows), schema.align(rows)
        values = np.array([table.numbers(j) for j in numbers.tolist()], dtype=np.float64)
        values = np.nan_to_num(values - schema.means[:, None])
        closeness = np.sum((values @ (scores - scores.mean(axis=0))) ** 2, axis=1) / np.sum(values**2, axis=1)
        numbers = numbers[np.argsort(-np.nan_to_num(closeness), kind="stable")]
        positions = positions[: max(MOST_COLUMNS // 2, MOST_COLUMNS - len(numbers))]
    return [*positions, *numbers.tolist()][:MOST_COLUMNS]


@np.errstate(all="ignore")
def partial_dependence(model: Any, X: pl.DataFrame) -> list[Effect]:
    """The mean score of a sample of rows, as one column is set to each value in turn. The strongest first."""
    schema: Schema = model.schema_
    positions, table = _likeliest_to_matter(model, X), schema.align(X)
    n_rows = _MOST_CELLS // (max(len(positions), 1) * _POINTS * X.width)
    rows = _sample(X, 1 if is_additive(model) else int(np.clip(n_rows, 2, _MOST_ROWS)))
    classes, scale = [str(label) for label in getattr(model, "classes_", ())], score_name(model)
    found = []
    for j in positions:
        name = schema.name(j)
        if j in schema.named_terms:
            axis, codes = level_axis(name, schema.category(j))
            points = pl.Series(name, [schema.category(j).levels[code] for code in codes], dtype=pl.String)
        elif (along := number_axis(name, table.numbers(j), _POINTS, table.holds_dates(j))) is not None:
            axis, points = along, pl.Series(name, along.points)
        else:
            continue
        point, row = np.divmod(np.arange(len(points) * rows.height), rows.height)
        scores = _scores(model, rows[row].with_columns(points.gather(point)))
        values = scores.reshape(len(points), rows.height, -1).mean(axis=1).T
        values -= np.average(values, 1, axis.shares, keepdims=True)
        if len(classes) > 2:
            found.append(Effect((axis,), values, None, classes, scale))
        else:
            found.append(Effect((axis,), values[0], None, None, " of ".join([scale, *classes[1:]])))
    return sorted(found, key=lambda effect: -effect.strength)
