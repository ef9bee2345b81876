"""What the checks of every kind of model share: arrays, and the schema."""

from itertools import pairwise

import numpy as np

from minrisk.data.expressions import evaluate
from minrisk.data.formula import Formula
from minrisk.data.schema import Schema
from minrisk.data.smooths import MOST_SMOOTH_TERMS, Smooth


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} do not fit the rest")


def are_floats(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return array.dtype == np.float64 and array.shape == shape and bool(np.isfinite(array).all())


def check_schema(schema: Schema) -> int:
    """Returns the number of terms."""
    require(schema.names is None or len(schema.names) == schema.n_columns, "column names")
    require(0 < schema.n_columns < 2**27, "columns")
    predictors = [*schema.numbers.tolist(), *(c.position for c in schema.categories)]
    predictors += [text.position for text in schema.texts]
    used = [*predictors, *(j for j in (schema.exposure, schema.offset) if j is not None)]
    require(all(isinstance(j, int) and 0 <= j < schema.n_columns for j in used), "columns")
    require(len(set(predictors)) == len(predictors) and set(schema.n_missing) <= set(predictors), "columns")
    require(
        np.all(np.diff(schema.numbers) > 0) and are_floats(schema.means, schema.numbers.shape),
        "column means",
    )
    for category in schema.categories:
        n_levels = len(category.levels)
        require(are_floats(category.shares, (n_levels,)) and 0 <= category.base < n_levels, "levels")
    for text in schema.texts:
        require(all(isinstance(word, str) for word in text.words), "words")
        require(all(a < b for a, b in pairwise(text.words)), "words")
    if schema.formula is not None:
        _check_formula(schema.formula, schema)
    return schema.n_terms


def _check_smooth(basis: Smooth) -> None:
    knots, width = basis.knots, basis.width
    require(are_floats(knots, (len(knots),)) and len(knots) <= MOST_SMOOTH_TERMS + 1, "knots")
    shape = (len(knots) - 1, 4, width) if basis.centre is None else (len(knots) + 1, 4, width - 1)
    if shape[2] or len(basis.table):
        require(len(knots) > 1 and np.all(np.diff(knots) > 0) and are_floats(basis.table, shape), "knots")
    require(are_floats(basis.roughness, (width,)) and are_floats(basis.spreads, (width,)), "smooth terms")


def _check_formula(formula: Formula, schema: Schema) -> None:
    levels = {category.position: len(category.levels) for category in schema.categories}
    one_row = {j: np.ones(1) for j in schema.numbers.tolist()}
    for factor in formula.factors:
        if factor.base is not None:
            width = levels[factor.expression[1]]
            if (merged := factor.merged) is not None:
                require(merged.shape == (width,) and merged.dtype.kind == "i" and merged.min() == 0, "levels")
                width = merged.max() + 1
        else:
            require(evaluate(factor.expression, one_row).shape == (1,), "formula terms")  # The allow-list.
            if isinstance(factor.basis, Smooth):
                _check_smooth(factor.basis)
            width = 1 if factor.basis is None else factor.basis(np.ones(1)).shape[1]
        require(width == len(factor.suffixes), "formula terms")
    require(all(term and min(term) >= 0 for term in formula.terms), "formula terms")
