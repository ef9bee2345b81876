"""Local fits against brute force, and the rules that hold for every model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, LeaveOneOut
from synthetic import LogCosh

import minrisk as mr

pytestmark = pytest.mark.filterwarnings("ignore:Outside the training range")


def wavy(rng, n_rows, n_columns=1):
    X = rng.uniform(-2, 2, (n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, 1:].sum(axis=1) / 2


def tricube_weights(X, point, span):
    distances = np.linalg.norm(X - point, axis=1)
    return np.maximum(1 - (distances / np.sort(distances)[int(len(X) * span + 1e-5) - 1]) ** 3, 0) ** 3


def polynomial(X, degree):
    linear = np.column_stack([np.ones(len(X)), X])
    pairs = zip(*np.triu_indices(linear.shape[1]))
    return X if degree == 1 else np.column_stack([linear[:, i] * linear[:, j] for i, j in pairs])[:, 1:]


@pytest.mark.parametrize(
    ("loss", "link", "n_columns", "degree"),
    [
        ("squared", None, 3, 2),
        ("poisson", None, 1, 2),
        ("gamma", "inverse", 1, 1),
        (mr.Tweedie(1.5), None, 1, 1),
        ("binomial", "probit", 2, 1),
        (LogCosh(), None, 1, 2),
    ],
)
def test_a_local_fit_is_a_weighted_linear_fit(rng, go_large, loss, link, n_columns, degree):
    X, signal = wavy(rng, 400, n_columns)
    y = rng.binomial(4, 0.5 + signal / 5) / 4 if loss == "binomial" else rng.gamma(9, np.exp(signal / 3) / 3)
    offset, options = rng.uniform(0, 0.1, 400), {"link": link, "standardize": False}
    model = mr.LocalRegressor(loss, span=0.5, degree=degree, tol=0, **options)
    expected = []
    for point in X[:3]:
        terms = polynomial(X - point, degree)
        linear = mr.LinearRegressor(loss, **options).fit(terms, y, tricube_weights(X, point, 0.5), offset)
        expected.append(linear.predict(0 * terms[:1], [0])[0])
    for _ in ("in NumPy", "compiled"):
        assert_allclose(model.fit(X, y, offset=offset).predict(X[:3], np.zeros(3)), expected, rtol=1e-6)
        go_large()


@pytest.mark.usefixtures("both_routes")
def test_three_classes_are_a_weighted_multinomial_fit(rng):
    X, signal = wavy(rng, 500, 2)
    y = (np.column_stack([signal, -signal, 0 * signal]) + rng.gumbel(size=(500, 3))).argmax(axis=1)
    proba = mr.LocalClassifier(0.6, standardize=False, tol=0).fit(X, y).predict_proba(X[:3])
    for point, found in zip(X, proba):
        linear = mr.LinearClassifier().fit(X, y, tricube_weights(X, point, 0.6))
        assert_allclose(found, linear.predict_proba([point])[0], rtol=1e-6)


@pytest.mark.parametrize("kind", ["squared", "poisson", "classes"])
def test_standard_errors_match_the_scatter_of_repeated_fits(rng, kind):
    (X, signal), weights, found = wavy(rng, 300), rng.uniform(0.5, 3, 300), []
    for _ in range(80):
        if kind == "classes":
            model = mr.LocalClassifier(0.6).fit(X, rng.choice(3, 300))
            found.append([part[0, 1] for part in model.predict_proba([[0.0]], return_std=True)])
        else:
            noisy = signal + rng.normal(size=300) / np.sqrt(weights)
            y = noisy if kind == "squared" else rng.poisson(weights * np.exp(signal)) / weights
            model = mr.LocalRegressor(kind, span=0.4).fit(X, y, weights)
            found.append([part[0] for part in model.predict([[0.5]], return_std=True)])
    assert np.mean(found, axis=0)[1] == pytest.approx(np.std(found, axis=0)[0], rel=0.2)


@pytest.mark.usefixtures("both_routes")
def test_separated_neighbourhoods_stay_finite_and_are_named():
    x = np.arange(60.0)[:, None]
    with pytest.warns(mr.SeparationWarning, match="'x0'"):
        model = mr.LocalClassifier(0.3).fit(x, x[:, 0] >= 30)
    proba, errors = model.predict_proba(x, return_std=True)
    assert np.all((proba > 0) & (proba < 1))
    assert_array_equal(model.predict(x), x[:, 0] >= 30)
    assert np.isnan(errors[0]).all()
    with pytest.warns(mr.SeparationWarning):
        counts = mr.LocalRegressor("poisson", span=0.3, degree=1).fit(x, np.where(x[:, 0] < 30, 0, 5))
    assert 0 < counts.predict([[3]])[0] < 1e-4
    assert counts.predict([[55]])[0] == pytest.approx(5)


@pytest.mark.filterwarnings("ignore::minrisk.errors.SeparationWarning")
def test_a_class_may_be_missing_from_a_fold():
    x = np.add.outer([0.0, 10, 20], range(4)).reshape(-1, 1)
    model = mr.LocalClassifier(cv=KFold(2)).fit(x, np.repeat([0, 1, 2], 4))
    assert model.predict([[1], [11], [21]]).tolist() == [0, 1, 2]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("n_columns", [1, 2])
def test_whole_weights_are_repeats_and_others_are_shares(rng, n_columns):
    (X, signal), counts = wavy(rng, 120, n_columns), rng.integers(0, 4, 120)
    y, model = signal + rng.standard_t(2, 120), mr.LocalRegressor(span=0.4, robust_iterations=2, tol=0)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert_allclose(model.fit(X, y, counts).predict(X), repeated, atol=1e-8)
    assert_allclose(model.fit(X, y, np.full(120, 0.003)).predict(X), model.fit(X, y).predict(X), atol=1e-8)


def test_units_order_and_storage_change_nothing(rng):
    X, signal = wavy(rng, 200, 2)
    X, y, model = X.round(2), signal + rng.normal(size=200), mr.LocalRegressor(span=0.5)
    expected, order = model.fit(X, y).predict(X), rng.permutation(200)
    moved = X * [1e7, 100] + [0, 1.7e9]
    assert_allclose(model.fit(moved[order], y[order] + 1e8).predict(moved) - 1e8, expected, atol=1e-6)
    assert_allclose(model.fit(scipy.sparse.csr_array(X), y).predict(scipy.sparse.csc_array(X)), expected)
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert_allclose(model.fit(frame[["b", "a"]], y).predict(frame), expected)
    with pytest.warns(mr.AliasWarning, match="'c', 'd'"):
        model.fit(wider := frame.assign(c=1 - frame.a, d=7), y)
    assert_allclose(model.predict(wider), expected)


def test_outside_the_data_the_polynomial_goes_on_with_a_notice(rng):
    x = rng.uniform(0, 1, (100, 1))
    with pytest.warns(mr.DataWarning, match=r"extrapolated: 'x0' \(2 rows"):
        found = mr.LocalRegressor(span=0.3).fit(x, x[:, 0] ** 2).predict([[-2], [0.5], [30]])
    assert_allclose(found, [4, 0.25, 900], rtol=1e-6)


def test_missing_numbers_and_levels_have_their_own_fits(rng):
    frame = pd.DataFrame({"x": rng.uniform(0, 1, 300), "g": rng.choice(list("abc"), 300)})
    frame.loc[::10, "x"] = np.nan
    y = frame.x.fillna(5) * 2 + frame.g.map({"a": 0, "b": 3, "c": -1})
    with pytest.warns(mr.DataWarning, match=r"training mean: 'x' \(30 rows"):
        assert_allclose(mr.LocalRegressor(span=0.75).fit(frame, y).predict(frame), y, atol=1e-6)


@pytest.mark.parametrize("degree", [0, 1])
def test_an_unseen_level_gets_the_average_effect(rng, degree):
    frame = pd.DataFrame({"x": rng.random(400), "g": rng.choice(list("abc"), 400, p=[0.6, 0.2, 0.2])})
    frame["h"] = rng.choice(list("uv"), 400, p=[0.8, 0.2])
    g, h = frame.g.map({"a": 0, "b": 3, "c": 10}), 20 * (frame.h == "v")
    model = mr.LocalRegressor(span=0.03, degree=degree).fit(frame, g + h + rng.normal(0, 0.01, 400))
    new = pd.DataFrame({"x": 0.5, "g": ["z", "b", "c", "z"], "h": ["u", "z", "u", "z"]})
    with pytest.warns(mr.DataWarning, match="average effect"):
        means, errors = model.predict(new, return_std=True)
    assert_allclose(means, [g.mean(), 3 + h.mean(), 10, g.mean() + h.mean()], atol=0.05)
    assert_array_equal(errors > 0, [True] * 4)


def test_an_unseen_level_averages_the_scores_of_classes(rng):
    frame = pd.DataFrame({"x": rng.random(300), "g": rng.choice(list("ab"), 300, p=[0.7, 0.3])})
    model, share = mr.LocalClassifier(0.3).fit(frame, rng.integers(0, 3, 300)), (frame.g == "b").mean()
    with pytest.warns(mr.DataWarning, match="average effect"):
        a, unseen, b = model.decision_function(pd.DataFrame({"x": 0.5, "g": list("azb")}))
    assert_allclose(unseen, (1 - share) * a + share * b, atol=1e-12)


def test_free_text_is_refused(rng):
    frame = pd.DataFrame({"x": rng.random(60), "note": rng.choice(["a good film", "a bad film"], 60)})
    with pytest.raises(mr.InputError, match="free text in 'note'"):
        mr.LocalRegressor(columns=mr.Columns(text=["note"])).fit(frame, frame.x)


def test_exposure_and_offsets(rng):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 50), "years": rng.uniform(1, 9, 50)})
    y = frame.years * np.exp(frame.x)
    model = mr.LocalRegressor("poisson", span=0.5, columns=mr.Columns(exposure="years")).fit(frame, y)
    assert_allclose(model.predict(frame), y)
    with pytest.raises(mr.InputError, match="needs one here"):
        mr.LocalRegressor("poisson", span=0.5).fit(frame[["x"]], y, offset=np.log(frame.years)).predict(frame)


def test_theta_is_estimated(rng):
    X, signal = wavy(rng, 800)
    y = rng.poisson(np.exp(2 + signal) * rng.gamma(3, 1 / 3, 800))
    assert mr.LocalRegressor("negative_binomial", span=0.4).fit(X, y).theta_ == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(("n_columns", "decimals"), [(1, 9), (1, 0), (2, 9)])
def test_leaving_one_out_equals_refitting(rng, n_columns, decimals):
    X, signal = wavy(rng, 50, n_columns)
    X, y, spans = X.round(decimals), signal + rng.normal(0, 0.3, 50), [0.9, 0.3, 0.5]
    X[0] = 2.6
    quick, slow = (
        mr.LocalRegressor(span=spans, standardize=False, cv=cv).fit(X, y)
        for cv in (None, list(LeaveOneOut().split(X)))
    )
    assert_allclose(quick.path_.cv_loss, slow.path_.cv_loss, rtol=1e-7)
    assert_allclose(quick.path_.cv_se, slow.path_.cv_se, rtol=1e-7)
    assert quick.span_ == spans[quick.path_.cv_loss.argmin()]


def test_the_path_has_each_spans_own_losses(rng):
    X, signal = wavy(rng, 200, 2)
    y, folds = signal + rng.normal(0, 0.3, 200), list(KFold(4).split(X))
    path = mr.LocalRegressor(cv=folds, cv_rule="1se").fit(X, y).path_
    assert path.values.tolist() == [0.1, 0.25, 0.5, 0.75, 0.9]
    assert path.chosen >= path.cv_loss.argmin()
    model = mr.LocalRegressor(span=0.5)
    held_out = [model.fit(X[train], y[train]).row_losses(X[test], y[test]) for train, test in folds]
    assert path.cv_loss[2] == pytest.approx(np.mean(held_out))
    assert model.path(X, y).train_loss == pytest.approx([np.mean((model.fit(X, y).predict(X) - y) ** 2)])


def test_outliers_move_neither_a_robust_fit_nor_its_span(rng):
    X, signal = wavy(rng, 300)
    y = signal + rng.normal(0, 0.1, 300) + 1000 * (np.arange(300) % 40 == 0)
    assert np.abs(mr.LocalRegressor(robust_iterations=4).fit(X, y).predict(X) - signal).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "shape", "cause"),
    [
        ({}, (500, 7), r'up to 6 predictors.*formula="s\(x\) \+ \.\.\.".*--model additive'),
        ({"span": 0.1}, (30, 1), "a span of 0.14 or more, a lower degree.*--model additive"),
        ({}, (4, 1), "a span of 1, a lower degree"),
        ({}, (6, 2), "Too few rows.*--model additive"),
        ({"span": 1.5}, (50, 1), "span must be"),
        ({"degree": 3}, (50, 1), "degree must be"),
        ({"loss": "absolute"}, (50, 1), "robust_iterations=3"),
        ({"loss": "poisson", "robust_iterations": 1}, (50, 1), "for the squared loss"),
    ],
)
def test_mistakes_are_named(rng, options, shape, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LocalRegressor(**options).fit(rng.normal(size=shape), rng.uniform(size=shape[0]))


def test_too_many_classes_are_refused(rng):
    with pytest.raises(mr.InputError, match="up to 20 classes"):
        mr.LocalClassifier().fit(rng.normal(size=(300, 1)), np.arange(300) % 30)


def test_figures(rng):
    X, signal = wavy(rng, 150, 2)
    frame, y = pd.DataFrame(X, columns=["$a^$", "b"]), signal + rng.normal(0, 0.3, 150)
    model = mr.LocalRegressor(span=0.5).fit(frame[["$a^$"]], y)
    figure = model.plot()
    grid, curve = figure.axes[0].lines[0].get_data()
    assert_allclose(curve, model.predict(grid[:, None]))
    assert len(model.plot("cv").axes) == 5
    classifier = mr.LocalClassifier(0.9).fit(frame, rng.choice(["$u", "v$", "_w"], 150))
    for each in (figure, classifier.plot(), classifier.plot(columns="b")):
        each.canvas.draw()
    with pytest.raises(mr.InputError, match="one or two of"):
        model.plot(columns="b")


def test_pickles_hold_no_caches(rng, go_large):
    go_large()
    X, y = wavy(rng, 600)
    model = mr.LocalRegressor(span=0.3).fit(X, y)
    before, expected = pickle.dumps(model), model.predict(X)
    assert len(pickle.dumps(model)) < 1.2 * len(before)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
