"""Penalised paths, judged by their optimality conditions and by glmnet's results."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import cases, table
from scipy.optimize import LinearConstraint, minimize
from sklearn.model_selection import PredefinedSplit
from synthetic import KINDS, LogCosh, correlated, gradient, mixed_frame, model_for, one_hot, target
from test_reference import check

import minrisk as mr
from minrisk.models import linear_path
from minrisk.solvers import coordinate, wide_lasso

pytestmark = pytest.mark.filterwarnings("ignore:Constant terms")


def assert_optimal_path(kind, path, X, y, l1_ratio, scales=1.0, weights=1.0, atol=1e-5, **rows):
    """The largest failure of the conditions, for each term on the scale of its own spread."""
    X = X.toarray() if scipy.sparse.issparse(X) else X
    coefs = path.coefs.toarray() if scipy.sparse.issparse(path.coefs) else path.coefs
    spreads = np.maximum(X.std(axis=0), 0.1)
    for alpha, coef, intercept in zip(path.values, coefs, path.intercepts):
        fit = type("Fit", (), {"coef_": coef, "intercept_": intercept})
        intercepts, slopes = gradient(kind, fit, X, y, rows.get("sample_weight"), rows.get("offset", 0.0))
        slopes = slopes + alpha * (1 - l1_ratio) * weights * scales**2 * coef
        threshold = alpha * l1_ratio * weights * scales
        failure = np.where(coef != 0, np.abs(slopes + threshold * np.sign(coef)), np.abs(slopes) - threshold)
        assert np.max(failure / spreads) < atol, alpha
        assert_allclose(intercepts, 0, atol=atol)


def problem(rng, kind, shape):
    """The table as given, the same as a plain matrix, and a target."""
    if shape == "categories":
        given, _ = mixed_frame(rng, 900, n_levels=30)
        X = one_hot(given)
    elif shape == "sparse":
        given = scipy.sparse.random_array((500, 1500), density=0.01, rng=rng, format="csr")
        X = given.toarray()
    else:
        given = X = correlated(rng, *{"tall": (400, 15), "wide": (60, 250)}[shape])
        X[:, 1], X[:, 2] = X[:, 0], -X[:, 0]
    return given, X, target(rng, kind, X[:, :40])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse", "categories"])
@pytest.mark.parametrize("kind", KINDS)
def test_optimality_conditions_hold_along_whole_paths(rng, kind, shape, l1_ratio):
    given, X, y = problem(rng, kind, shape)
    rows = {"sample_weight": rng.exponential(size=len(y))}
    if kind != "multinomial":
        rows["offset"] = rng.normal(0, 0.2, len(y))
    path = model_for(kind, penalty="elastic_net", l1_ratio=l1_ratio, standardize=False).path(given, y, **rows)
    assert_optimal_path(kind, path, X, y, l1_ratio, **rows)
    if l1_ratio:
        assert not path.coefs[0].any()
        assert path.coefs[1].any()


@pytest.mark.parametrize("shape", ["tall", "wide", "categories"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_compiled_route_and_random_order_are_optimal_too(rng, go_large, kind, shape):
    given, X, y = problem(rng, kind, shape)
    go_large()
    model = model_for(kind, penalty="lasso", standardize=False, solver=mr.Coordinate(order="random"))
    path = model.path(given, y, [0.003, 0.1, 0.02])
    assert path.values.tolist() == [0.003, 0.1, 0.02]
    assert_optimal_path(kind, path, X, y, 1.0)
    assert_array_equal(model.path(given, y, path.values).coefs, path.coefs)


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_a_large_path_in_raw_units_reaches_the_same_objective_as_a_tight_one(rng, outlier):
    X = correlated(rng, 30_000, 20)
    y = target(rng, "logistic", X)
    X[:, 0] += 1.7e9
    X[7, 1], y[7] = outlier, np.corrcoef(X[:, 1], y)[0, 1] > 0
    alphas = np.geomspace(0.05, 1e-4, 12)
    usual, tight = (
        mr.LinearClassifier(penalty="lasso", standardize=False, tol=tol).path(X, y, alphas)
        for tol in (None, 1e-15)
    )
    assert_allclose(usual.coefs, tight.coefs, atol=1e-4)
    assert_allclose(*(p.train_loss + alphas * np.abs(p.coefs).sum(axis=1) for p in (usual, tight)), rtol=1e-8)


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_working_set_may_outgrow_its_gram_matrix(rng, monkeypatch, kind):
    monkeypatch.setattr(coordinate, "MOST_GRAM_TERMS", 120)
    monkeypatch.setattr(wide_lasso, "MOST_GRAM_TERMS", 120)
    _, X, y = problem(rng, kind, "wide")
    path = model_for(kind, penalty="elastic_net", l1_ratio=0.05).path(X, y)
    assert np.count_nonzero(path.coefs[-1]) > 120
    assert_optimal_path(kind, path, X, y, 0.05, X.std(axis=0))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("kind", KINDS)
def test_penalty_weights_scale_each_term_and_zero_frees_it(rng, kind, shape, l1_ratio):
    _, X, y = problem(rng, kind, shape)
    X, weights = X * rng.uniform(0.1, 30, X.shape[1]), rng.uniform(0.5, 2, X.shape[1])
    weights[[3, 7]] = 0
    path = model_for(kind, penalty="elastic_net", l1_ratio=l1_ratio, penalty_weights=weights).path(X, y)
    assert_optimal_path(kind, path, X, y, l1_ratio, X.std(axis=0), weights)
    assert np.all(path.coefs[0][..., [3, 7]] != 0)


def test_free_columns_are_treated_as_in_an_unpenalised_fit(rng):
    frame, X = mixed_frame(rng, 500)
    y = target(rng, "logistic", X)
    frame.loc[np.flatnonzero(y == 0)[:2], "region"] = "rare"
    with pytest.warns(mr.SeparationWarning, match=r"'region\[rare\]'"):
        model = mr.LinearClassifier(penalty="lasso", alpha=9.0, penalty_weights={"region": 0}).fit(frame, y)
    with pytest.warns(mr.SeparationWarning):
        alone = mr.LinearClassifier().fit(frame[["region"]], y)
    assert model.terms_[1:5] == alone.terms_
    assert_allclose(model.predict_proba(frame), alone.predict_proba(frame), atol=1e-7)


def test_an_infinite_weight_excludes_a_column(rng):
    X = correlated(rng, 100, 3)
    model = mr.LinearRegressor(penalty="lasso", penalty_weights=[np.inf, 1, 1]).fit(X, X[:, 0])
    assert not model.path_.coefs[:, 0].any()


@pytest.mark.parametrize("alpha", [0.0, 0.05])
@pytest.mark.parametrize("kind", KINDS)
def test_coordinate_descent_agrees_with_newton(rng, kind, alpha):
    frame, X = mixed_frame(rng, 400)
    y = target(rng, kind, X)
    by_coordinate, by_newton = (
        model_for(kind, alpha=alpha, solver=s).fit(frame, y) for s in ("coordinate", "newton")
    )
    assert_allclose(by_coordinate.coef_, by_newton.coef_, atol=1e-6)
    assert_allclose(by_coordinate.summary().se, by_newton.summary().se, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "link"),
    [
        ("gamma", None),
        ("gamma", "inverse"),
        ("inverse_gaussian", None),
        (mr.Tweedie(1.5), None),
        (LogCosh(), None),
    ],
)
def test_other_losses_reach_a_point_that_no_small_move_improves(rng, loss, link):
    X = rng.uniform(size=(300, 6))
    y = target(rng, "gamma", X)
    model = mr.LinearRegressor(loss, link=link, penalty="lasso", alpha=0.02, standardize=False).fit(X, y)

    def objective(coef):
        return model.fitted_.loss.value(y, coef[0] + X @ coef[1:]).mean() + 0.02 * np.abs(coef[1:]).sum()

    best = np.r_[model.intercept_, model.coef_]
    assert all(objective(best + move) > objective(best) for move in 1e-5 * np.r_[np.eye(7), -np.eye(7)])


def test_theta_is_estimated_along_the_path(rng):
    X = correlated(rng, 400, 4)
    y = rng.poisson(4 * target(rng, "gamma", X))
    model = mr.LinearRegressor("negative_binomial", penalty="lasso", alpha=[1e-9, 1.0]).fit(X, y)
    plain = mr.LinearRegressor("negative_binomial").fit(X, y)
    assert_allclose([model.theta_, *model.coef_], [plain.theta_, *plain.coef_], rtol=1e-5)
    assert_allclose(model.path_.train_loss[0], plain.row_losses(X, y).mean())


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
@pytest.mark.parametrize("kind", KINDS)
def test_without_an_intercept_there_is_none(rng, kind, shape):
    given, X, y = problem(rng, kind, shape)
    model = model_for(kind, penalty="lasso", alpha=0.005, standardize=False, fit_intercept=False).fit(
        given, y
    )
    slopes = gradient(kind, model, X, y)[1].reshape(model.coef_.shape)
    assert_allclose(model.intercept_, 0)
    assert_allclose(slopes[model.coef_ != 0], -0.005 * np.sign(model.coef_[model.coef_ != 0]), atol=1e-6)
    assert np.abs(slopes).max() < 0.005 + 1e-6


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_path_ignores_units_and_offsets(rng, kind, shape):
    _, X, y = problem(rng, kind, shape)
    X, units = np.round(X[:, 2:] * 64) / 64, 2.0 ** rng.integers(-40, 40, X.shape[1] - 2)
    model = model_for(kind, penalty="elastic_net")
    plain, moved = model.path(X, y), model.path((X + 1.7e9) * units, y)
    assert_allclose(moved.values, plain.values)
    assert_allclose(moved.coefs * units, plain.coefs, atol=1e-5)


@pytest.mark.parametrize("kind", ["logistic", "multinomial"])
def test_a_very_wide_path_is_sparse_and_can_be_saved(rng, monkeypatch, tmp_path, kind):
    monkeypatch.setattr(linear_path, "MOST_DENSE_TERMS", 100)
    given, X, y = problem(rng, kind, "sparse")
    model = model_for(kind, penalty="lasso", alpha=[0.03, 0.01], cv=2).fit(given, y)
    mr.save(model, tmp_path / "m")
    loaded = mr.load(tmp_path / "m")
    assert_allclose(loaded.path_.coefs.toarray()[loaded.path_.chosen], model.coef_.squeeze(), atol=1e-12)
    assert_allclose(loaded.decision_function(X), (X @ model.coef_.T + model.intercept_).squeeze(), atol=1e-9)
    assert len(loaded.path_.plot().axes) == 2


def test_a_lasso_summary_lists_what_was_kept_and_no_p_values(rng):
    X = rng.normal(size=(50, 20))
    summary = (
        mr.LinearRegressor(penalty="lasso", alpha=0.5).fit(X, 3 * X[:, 4] + rng.normal(size=50)).summary()
    )
    assert np.isnan(summary.p).all()
    assert "kept 1 of 20 terms" in str(summary)
    assert [term for term in summary.terms[1:] if f"{term} " in str(summary)] == ["x4"]


def test_the_plot_shows_both_losses_and_the_choice(rng):
    frame = pd.DataFrame(correlated(rng, 100, 3), columns=["$a_", "_b$$", "c"])
    model = mr.LinearRegressor(penalty="lasso").fit(frame, target(rng, "squared", frame.to_numpy()))
    figure = model.path_.plot()
    figure.canvas.draw()
    names, losses = ([text.get_text() for text in ax.get_legend().get_texts()] for ax in figure.axes)
    assert sorted(names) == sorted(frame.columns)
    assert {"Training", f"Chosen: {model.alpha_:.3g}"} < set(losses)


def test_newton_refuses_the_lasso_and_names_what_works():
    with pytest.raises(mr.InputError, match="'coordinate'"):
        mr.LinearRegressor(penalty="lasso", solver="newton").fit([[1], [2]], [1, 2])


def reference_problem(case):
    data, settings = table(case["data"]), case["settings"]
    X = pd.concat([pd.get_dummies(data[[name]], drop_first=True) for name in case["features"]], axis=1)
    kind = {"gaussian": "squared", "binomial": "logistic"}.get(settings["family"], settings["family"])
    model = model_for(kind, penalty="elastic_net", l1_ratio=settings["l1_ratio"])
    return model, X, data[case["target"]], data[settings["offset"]] if settings.get("offset") else None


@pytest.mark.parametrize("case", cases("enet"))
def test_elastic_nets_match_glmnet(case):
    model, X, y, offset = reference_problem(case)
    path = model.path(X, y, case["settings"]["alphas"], offset=offset)
    for k, alpha in enumerate(path.values):
        one = case | {"expected": {key: values[k] for key, values in case["expected"].items()}}
        model.set_params(alpha=alpha).fit(X, y, offset=offset)
        head, scaled = (
            (X[:10], None if offset is None else offset[:10]),
            model.coef_ * X.std(ddof=0).to_numpy(),
        )
        penalty = model.l1_ratio * np.abs(scaled).sum() + (1 - model.l1_ratio) / 2 * np.sum(scaled**2)
        check(one, "coef", model.summary().coef)
        check(one, "coef", np.r_[path.intercepts[k], path.coefs[k]])
        check(one, "n_nonzero", np.count_nonzero(model.coef_))
        check(one, "deviance", model.summary().deviance)
        check(one, "objective", model.summary().deviance / (2 * len(y)) + alpha * penalty)
        check(
            one,
            "fitted",
            model.predict_proba(*head)[:, 1] if hasattr(model, "classes_") else model.predict(*head),
        )


@pytest.mark.parametrize("case", cases("enet_cv"))
def test_cross_validation_matches_glmnet(case):
    model, X, y, _ = reference_problem(case)
    model.set_params(alpha=case["settings"]["alphas"], cv=PredefinedSplit(case["settings"]["fold_ids"])).fit(
        X, y
    )
    check(case, "cv_mean", model.path_.cv_loss)
    check(case, "cv_se", model.path_.cv_se)
    check(case, "alpha_min", model.alpha_)
    check(case, "alpha_1se", model.set_params(cv_rule="1se").fit(X, y).alpha_)


def test_the_grid_reaches_a_mild_elastic_net_in_any_units(rng):
    X = correlated(rng, 200, 5)
    y = 1e5 * (X.sum(axis=1) + rng.normal(size=200))
    assert mr.LinearRegressor(penalty="elastic_net").fit(X, y).score(X, y) > 0.99 * mr.LinearRegressor().fit(
        X, y
    ).score(X, y)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("kind", ["squared", "poisson"])
def test_the_grid_counts_weights_as_rows_and_ignores_constant_columns(rng, kind, penalty):
    X, weights = correlated(rng, 30, 40), rng.integers(1, 5, 30)
    y, rows, model = target(rng, kind, X), np.repeat(np.arange(30), weights), model_for(kind, penalty=penalty)
    padded = np.c_[X, np.zeros((30, 99))]
    assert_allclose(model.path(padded, y, sample_weight=weights).values, model.path(X[rows], y[rows]).values)


def test_one_huge_column_does_not_hide_the_others_from_a_wide_ridge(rng):
    X = rng.normal(size=(50, 400))
    y = X[:, :5].sum(axis=1)
    X[:, 0] *= 1e8
    model = mr.LinearRegressor(alpha=0.1, standardize=False)
    assert_allclose(model.path(X, y, [1, 0.1]).coefs[1], model.fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_path_reaches_optima_on_the_edge_of_the_range(rng, l1_ratio):
    X = rng.normal(size=(100, 3))
    y, full = rng.poisson(np.exp(1 + X[:, 0])), np.c_[np.ones(100), X]

    def objective(b):
        penalty = l1_ratio * np.abs(b[1:]).sum() + (1 - l1_ratio) / 2 * b[1:] @ b[1:]
        return np.mean(full @ b - y * np.log(np.maximum(full @ b, 1e-12))) + 0.01 * penalty

    best = minimize(objective, [5, 0.1, 0.1, 0.1], constraints=LinearConstraint(full, 0), tol=1e-12)
    model = mr.LinearRegressor(
        "poisson", link="identity", penalty="elastic_net", l1_ratio=l1_ratio, standardize=False
    )
    path = model.path(X, y, [1, 0.1, 0.01])
    assert_allclose(np.r_[path.intercepts[2], path.coefs[2]], best.x, atol=1e-4)
