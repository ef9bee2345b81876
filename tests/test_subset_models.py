"""The subset estimators: choosing a size, invariances, limits, model files and bad input."""

import _thread
import signal
import subprocess
import sys
from itertools import count

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, TimeSeriesSplit
from synthetic import LogCosh, correlated, target

import minrisk as mr
from minrisk.runtime import progress
from minrisk.solvers.subsets import compiled_tree

SEARCHES = [
    {"search": "best"},
    {"search": "forward"},
    {"search": "backward"},
    {"search": "stagewise", "step": 0.05},
]
each_search = pytest.mark.parametrize("search", SEARCHES, ids=lambda options: options["search"])


def model_for(kind, **options):
    return (
        mr.SubsetClassifier(**options)
        if kind in ("logistic", "multinomial")
        else mr.SubsetRegressor(kind, **options)
    )


def table(rng, kind, n_rows=160):
    numbers = correlated(rng, n_rows, 4)
    X = pd.DataFrame(numbers, columns=list("abcd")).assign(g=rng.choice(list("uvw"), n_rows))
    return X, target(rng, kind, np.column_stack([numbers[:, :2], X.g == "v"]))


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson", "multinomial"])
def test_the_model_is_the_linear_model_of_its_columns(rng, kind):
    X, y = table(rng, kind)
    model = model_for(kind, size=3, keep="g").fit(X, y)
    linear = model.without_search().fit(X[model.selected_], y)
    assert (model.size_, model.optimal_, model.gap_, model.selected_[-1]) == (3, True, 0, "g")
    assert model.terms_ == ["a", "b", "c", "d", "g[v]", "g[w]"]
    assert_allclose(model.coef_[..., np.isin(model.terms_, linear.terms_)], linear.coef_, atol=1e-9)
    assert np.count_nonzero(np.atleast_2d(model.coef_)[0]) == 4
    assert_allclose(answers(model, X), answers(linear, X), atol=1e-9)
    assert_allclose(model.path_.coefs[-1], np.squeeze(model.coef_), atol=1e-6)
    assert_allclose(model.path_.intercepts[-1], model.intercept_, atol=1e-6)
    summary = model.summary()
    assert np.isnan([summary.p, summary.se, summary.low]).all()
    assert "p-values would mislead" in " ".join(str(summary).split())
    with pytest.raises(mr.InputError, match="standard errors"):
        model.predict_interval(X)


@pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")
@each_search
@pytest.mark.parametrize(
    ("kind", "twist"),
    [
        ("squared", None),
        ("squared", "gaps"),
        ("squared", "rare"),
        ("squared", "time"),
        ("logistic", "rare"),
        ("poisson", "gaps"),
    ],
)
def test_cross_validation_repeats_the_search_in_each_fold(rng, search, kind, twist):
    X, y = table(rng, kind, 90)
    weights, offset = rng.integers(1, 4, 90), rng.normal(0, 0.1, 90)
    X.loc[: 8 if twist == "gaps" else -1, "a"] = np.nan
    X.loc[: 1 if twist == "rare" else -1, "g"] = "rare"
    folds = list((TimeSeriesSplit(3) if twist == "time" else KFold(3)).split(X))
    model = model_for(kind, cv=folds, **search).fit(X, y, weights, offset)
    for size, found in zip(model.path_.values, model.path_.cv_loss):
        total = 0.0
        for train, test in folds:
            part = model_for(kind, size=size, **search).fit(
                X.iloc[train], y[train], weights[train], offset[train]
            )
            total += part.row_losses(X.iloc[test], y[test], offset[test]) @ weights[test]
        assert_allclose(found, total / sum(weights[test].sum() for _, test in folds), rtol=1e-6)
    assert model.size_ == model.path_.values[model.path_.cv_loss.argmin()]


@pytest.mark.parametrize("rule", ["aic", "bic"])
@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson", "gamma"])
def test_information_criteria(rng, kind, rule):
    X, y = table(rng, kind)
    model, families = model_for(kind, size=rule).fit(X, y), sm.families
    family = {
        "logistic": families.Binomial(),
        "poisson": families.Poisson(),
        "gamma": families.Gamma(families.links.Log()),
    }
    expected = []
    for subset in model.path_.subsets:
        matrix = pd.get_dummies(X[subset].assign(one=1), drop_first=True).astype(float)
        fitted, has_scale = sm.GLM(y, matrix, family.get(kind)).fit(), kind in ("squared", "gamma")
        likelihood = fitted.family.loglike(y, fitted.mu, scale=fitted.deviance / len(y) if has_scale else 1.0)
        expected.append(
            -2 * likelihood + (2 if rule == "aic" else np.log(len(y))) * (matrix.shape[1] + has_scale)
        )
    assert_allclose(model.path_.criterion, expected, rtol=1e-7)
    assert model.size_ == np.argmin(expected)


def test_on_pure_noise_cross_validation_mostly_keeps_nothing(rng):
    sizes = [
        mr.SubsetRegressor().fit(rng.normal(size=(60, 12)), rng.normal(size=60)).size_ for _ in range(60)
    ]
    assert np.mean(np.equal(sizes, 0)) > 0.6


@pytest.mark.parametrize("size", ["cv", "aic"])
def test_a_perfect_fit_takes_no_more_columns_than_it_needs(rng, size):
    X = correlated(rng, 40, 7)
    assert mr.SubsetRegressor(size=size).fit(X, 3 + X[:, 1] - X[:, 4]).selected_ == [1, 4]
    assert mr.SubsetRegressor(size=size).fit(X, np.full(40, 0.1)).selected_ == []


def test_criteria_stay_away_from_one_coefficient_per_row(rng):
    X = rng.normal(size=(30, 60))
    model = mr.SubsetRegressor(search="forward", size="bic", max_size=29).fit(X, rng.normal(size=30))
    assert model.size_ <= 15


@each_search
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_weights_equal_repeated_rows(rng, search, kind):
    X, y = table(rng, kind)
    weights = rng.integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = model_for(kind, size="bic", **search).fit(X, y, weights)
    repeated = clone(weighted).fit(X.iloc[rows], y[rows])
    assert weighted.path_.subsets == repeated.path_.subsets
    assert_allclose(weighted.path_.criterion, repeated.path_.criterion)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-9)


@each_search
@pytest.mark.parametrize("kind", ["squared", "poisson"])
def test_units_offsets_and_storage_change_nothing(rng, search, kind, go_large):
    X = np.round(64 * correlated(rng, 150, 6)) * (rng.random((150, 6)) < 0.6)
    y = target(rng, kind, X[:, :3])
    plain = model_for(kind, **search).fit(X, y)
    moved = X * [1e-9, 1, 1e9, 1, 1, 3] + [0, 1.7e9, 0, 0, -1e6, 0]
    for other in (moved, X.astype(np.float32), scipy.sparse.csc_array(X), "large"):
        if isinstance(other, str):
            other = go_large() or X
        model = clone(plain).fit(other, y)
        assert model.path_.subsets == plain.path_.subsets
        assert_allclose(model.path_.cv_loss, plain.path_.cv_loss, rtol=1e-6)
        assert_allclose(model.predict(other), plain.predict(X), rtol=1e-6, atol=1e-7)


def test_threads_change_nothing(rng, monkeypatch):
    monkeypatch.setattr(compiled_tree, "_BUDGET", 1e4)
    X, y = correlated(rng, 300, 42), rng.normal(size=300)
    one, two = (mr.SubsetRegressor(n_jobs=n_jobs).path(X, y) for n_jobs in (1, 2))
    assert one.subsets == two.subsets
    assert_array_equal(one.coefs, two.coefs)


def test_of_two_copies_the_earlier_is_chosen(rng):
    X = correlated(rng, 80, 24)
    X[:, 20], X[:, 5] = 5 - 3 * X[:, 2], 1.0
    for search in ("best", "forward", "backward"):
        with pytest.warns(mr.AliasWarning, match="Constant.*'x5'"):
            model = mr.SubsetRegressor(search=search, size=2).fit(
                X, 3 * X[:, 2] + 3 * X[:, 9] + rng.normal(size=80)
            )
        assert model.selected_ == [2, 9]


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_without_an_intercept(rng, kind):
    X, y = table(rng, kind)
    X[list("abcd")] += 1
    path = model_for(kind, fit_intercept=False, max_size=2).path(X, y)
    linear = model_for(kind, fit_intercept=False).without_search()
    singles = [linear.fit(X[[name]], y).row_losses(X[[name]], y).mean() for name in X]
    assert_allclose(path.train_loss[:2], [np.mean(y**2) if kind == "squared" else np.log(2), min(singles)])
    assert not model_for(kind, fit_intercept=False, size=0).fit(X, y).coef_.any()


def test_keeping_an_interaction_keeps_its_main_effects(rng):
    X, y = table(rng, "squared")
    model = mr.SubsetRegressor(formula="bs(a, df=4) + b * g + c", keep=["g:b"], size=4).fit(X, y)
    assert sorted(model.path_.subsets[0]) == ["b", "b:g", "g"]
    assert "bs(a, df=4)" in model.selected_


def test_separation_is_named_and_stays_finite(rng):
    X = correlated(rng, 60, 5)
    with pytest.warns(mr.SeparationWarning, match="'x1', 'x3'"):
        model = mr.SubsetClassifier(size="bic").fit(X, X[:, 1] > X[:, 3])
    assert (model.selected_, model.optimal_) == ([1, 3], True)
    assert np.abs(model.path_.coefs).max() < 50


def test_a_separated_base_level_changes_no_subset(rng):
    X, y = table(rng, "logistic")
    X.loc[np.flatnonzero(y)[:5], "g"] = "a"
    with pytest.warns(mr.SeparationWarning, match="g.u"):
        model = mr.SubsetClassifier(size=5).fit(X, y)
    other = mr.SubsetClassifier(columns=mr.Columns(base={"g": "v"})).path(X, y)
    assert model.path_.subsets == other.subsets
    assert_allclose(model.path_.train_loss, other.train_loss, rtol=1e-8)
    assert_allclose(model.path_.coefs[-1], model.coef_[0])


@pytest.fixture
def ticking(monkeypatch):
    """A clock that gains a second whenever it is read."""
    ticks = count()
    monkeypatch.setattr(progress, "monotonic", lambda: float(next(ticks)))


@pytest.mark.parametrize(("kind", "n_columns"), [("squared", 44), ("logistic", 13)])
def test_past_the_time_limit_the_bounds_hold(rng, kind, n_columns, ticking, capsys):
    X = correlated(rng, 200, n_columns)
    y = target(rng, kind, X + 4 * rng.normal(size=X.shape))
    exact = model_for(kind, time_limit=None, progress=False).path(X, y)
    assert capsys.readouterr().err == ""
    with pytest.warns(mr.ConvergenceWarning, match="time limit.*at most [0-9.]+% lower") as caught:
        model = model_for(kind, size="aic", time_limit=10).fit(X, y)
    path = model.path_
    assert (exact.optimal, model.optimal_, caught[0].filename) == (True, False, __file__)
    assert np.all(path.lower_bounds <= exact.train_loss + 1e-12)
    assert np.all(exact.train_loss <= path.train_loss + 1e-12)
    assert_allclose(path.train_loss[path.gaps == 0], exact.train_loss[path.gaps == 0])
    forward, unhurried = (
        model_for(kind, search="forward", time_limit=limit).path(X, y) for limit in (0, None)
    )
    assert_array_equal(forward.coefs, unhurried.coefs)
    assert np.all(path.train_loss <= forward.train_loss * 1.001)
    assert 0 < path.gaps.max() < 0.3
    assert "Searching: " in capsys.readouterr().err


def test_ctrl_c_stops_a_search_without_a_limit(rng, monkeypatch, request):
    # A job in a shell's background starts with Ctrl-C ignored, and this search would never end.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    explore, turns = compiled_tree.CompiledTree.explore, count()

    def interrupted(*arguments):
        if next(turns) == 10:
            _thread.interrupt_main()
        return explore(*arguments)

    monkeypatch.setattr(compiled_tree.CompiledTree, "explore", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mr.SubsetRegressor(time_limit=None).fit(correlated(rng, 300, 90), rng.normal(size=300))
    assert next(turns) < 40


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_the_default_call_on_many_columns_says_what_it_did(rng, kind):
    X = rng.normal(size=(300, 2100 if kind == "squared" else 130))
    y = 2 * X[:, 7] - 2 * X[:, 99] + rng.normal(size=300)
    with pytest.warns(mr.ConvergenceWarning, match="Forward search, a heuristic, was used|time limit"):
        model = model_for(kind, time_limit=0, cv=3).fit(X, y if kind == "squared" else y > 0)
    assert (model.selected_, model.optimal_) == ([7, 99], False)
    assert "were not searched" in " ".join(model.summary().notes)


def test_sizes_are_searched_as_far_as_they_help(rng):
    X = rng.normal(size=(600, 200))
    model = mr.SubsetRegressor(search="forward", size="bic").fit(
        X, X[:, :90].sum(axis=1) + rng.normal(size=600)
    )
    assert set(range(90)) <= set(model.selected_)


def test_small_searches_never_load_the_compiler():
    code = "import minrisk, sys, numpy; X = numpy.random.default_rng(0).normal(size=(99, 13));"
    code += "minrisk.SubsetRegressor().fit(X[:, 1:], X[:, 0]); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("size", ["cv", "bic", 0])
def test_the_plot_shows_which_columns_each_size_holds(rng, size):
    matplotlib.use("Agg")
    X, y = table(rng, "squared")
    path = mr.SubsetRegressor(size=size).fit(X.rename(columns={"a": "$\\a$"}), y).path_
    figure = path.plot()
    figure.canvas.draw()
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    drawn = {
        (round(bar.get_center()[0]), names[round(bar.get_center()[1])]) for bar in figure.axes[0].patches
    }
    assert drawn == {(len(subset), name) for subset in path.subsets for name in subset}
    assert_allclose(figure.axes[1].lines[0].get_ydata(), path.train_loss)
    matplotlib.pyplot.close(figure)


@pytest.mark.parametrize("kind", ["squared", "multinomial"])
def test_model_files(rng, kind, tmp_path):
    X, y = table(rng, kind)
    model = model_for(kind, keep=["c"], size=range(1, 4)).fit(X, y)
    mr.save(model, tmp_path / "model")
    loaded = mr.load(tmp_path / "model")
    assert (loaded.selected_, loaded.optimal_, loaded.path_.subsets) == (
        model.selected_,
        True,
        model.path_.subsets,
    )
    assert_array_equal(answers(loaded, X), answers(model, X))
    assert str(loaded.summary()) == str(model.summary())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"search": "lasso"}, "search must be one of"),
        ({"size": -1}, "size must be"),
        ({"size": 2.5}, "size must be"),
        ({"size": "mallows"}, "size must be"),
        ({"size": 6}, "X has 5 feature"),
        ({"size": 3, "max_size": 2}, "above max_size"),
        ({"size": 1, "keep": ["a", "b"]}, "what keep holds"),
        ({"max_size": 0, "keep": "a"}, "what keep holds"),
        ({"max_size": 1.5}, "max_size must be"),
        ({"keep": ["z"]}, "keep names the column 'z'"),
        ({"keep": "a", "columns": mr.Columns(ignore="a")}, "no predictor"),
        ({"keep": "a:c", "formula": "a * b"}, "no term of the formula"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"step": 0.1}, "for search='stagewise'"),
        ({"search": "stagewise", "step": 0}, "step must be"),
        ({"search": "stagewise", "step": 0.1, "per_step": 2}, "not both"),
        ({"cv_rule": "max"}, "cv_rule must be"),
        ({"loss": LogCosh(), "size": "aic"}, "needs a likelihood"),
        ({"loss": "absolute"}, "a GLM's loss"),
        ({"loss": mr.Huber(1.0)}, "a GLM's loss"),
        ({"search": "backward", "formula": "a * b * c * d * g"}, "needs more rows"),
    ],
)
def test_bad_options_name_their_cause(rng, options, cause):
    model = mr.SubsetRegressor(**options)
    with pytest.raises(mr.InputError, match=cause):
        model.fit(*table(rng, "squared", 30))
    with pytest.raises(NotFittedError):
        _ = model.selected_


def test_keep_tells_apart_names_that_differ_by_a_space(rng):
    X = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a b", "ab", "c"])
    model = mr.SubsetRegressor(formula="`a b` + ab + I(c + 1)", keep=["ab", "I(c+1)"], size=2)
    assert model.fit(X, rng.normal(size=30)).selected_ == ["ab", "I(c + 1)"]
