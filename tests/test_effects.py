"""Each column's effect agrees with predictions on rows that differ in that column alone."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import minrisk as mr

matplotlib.use("Agg")
import matplotlib.pyplot as plt

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(
        {"a": rng.uniform(1, 5, 500), "b": rng.normal(size=500), "g": rng.choice(list("pqr"), 500)}
    )
    y = 3 * np.sin(frame.a) + frame.b * (frame.g == "q") + 0.3 * rng.normal(size=500)
    frame.loc[::20, "a"] = np.nan
    return frame, y


@pytest.mark.parametrize("formula", [None, "s(.)", "log(a) + b + g"])
@pytest.mark.parametrize("has_rows", [True, False])
def test_an_effect_is_what_explain_credits_to_the_column(table, formula, has_rows):
    frame, y = table
    model = mr.LinearRegressor(formula=formula).fit(frame, y)
    effects = model.effects(frame if has_rows else None)
    assert effects[0].name == "a"
    for effect in effects:
        (axis,) = effect.axes
        rows = frame.iloc[[1] * len(axis.points)].assign(**{axis.column: axis.points})
        assert_allclose(effect.values, model.explain(rows)[:, model.explained_columns_.index(axis.column)])


def test_a_lines_band_is_its_slopes_interval(table):
    model = mr.LinearRegressor().fit(*table)
    (effect,), summary = model.effects(columns="b"), model.summary()
    k = summary.terms.index("b")
    assert_allclose(
        effect.margin, np.abs(effect.axes[0].points - table[0].b.mean()) * (summary.high - summary.coef)[k]
    )


def test_a_pair_shows_both_columns_together(table):
    frame, y = table
    model = mr.LinearRegressor(formula="s(a) + b * g").fit(frame, y)
    (effect,) = (each for each in model.effects(frame) if each.name == "b:g")
    grid = pd.MultiIndex.from_product([axis.points for axis in effect.axes], names=["b", "g"]).to_frame(
        index=False
    )
    assert np.ptp(model.predict(grid.assign(a=2.0)) - effect.values.ravel()) < 1e-10
    with pytest.raises(mr.InputError, match="no predictor"):
        model.effects(columns=["a:z"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_kind_of_panel_draws_and_names_stay_text(table, rng, n_classes):
    frame, y = table
    frame = frame.assign(h=rng.choice([r"$\bad{$", "_x"], 500)).rename(columns={"a": "$a^$"})
    labels = np.array(["$^$", "_b", "c"])[pd.qcut(y + 3 * rng.normal(size=500), n_classes, labels=False)]
    model = mr.LinearClassifier(formula="s(.) + b:`$a^$` + b:g + g:h").fit(frame, labels)
    figure = model.plot_effects(frame)
    figure.canvas.draw()
    assert sum(bool(ax.get_title()) for ax in figure.axes) == 7
    plt.close(figure)
