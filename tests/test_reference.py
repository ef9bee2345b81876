"""Agreement with R and with NIST's certified values, at default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import cases, table
from sklearn.metrics import pairwise_kernels

import minrisk as mr


def check(case, key, got):
    want = case["expected"].get(key)
    if want is not None:
        tolerance = case.get("tol_by_key", {}).get(key, case)
        want = list(want.values()) if isinstance(want, dict) else want
        assert_allclose(got, want, rtol=tolerance["rtol"], atol=tolerance["atol"], err_msg=key)


def fit_glm(case, **options):
    data, settings = table(case["data"]), case["settings"]
    y = data[case["target"]]
    if pd.api.types.is_numeric_dtype(y):
        loss = {"gaussian": "squared", "tweedie": mr.Tweedie(settings["power"] or 1.5)}
        model = mr.LinearRegressor(loss.get(settings["family"], settings["family"]))
    else:
        model = mr.LinearClassifier()
    weights, offset = (data[settings[key]] if settings[key] else None for key in ("weights", "offset"))
    model.set_params(link=settings["link"], **options).fit(data[case["features"]], y, weights, offset)
    head = data[:10], None if offset is None else offset[:10]
    return model, model.predict_proba(*head)[:, 1] if hasattr(model, "classes_") else model.predict(*head)


@pytest.mark.parametrize("case", cases("glm"))
def test_glms_match_r(case):
    model, fitted = fit_glm(case)
    summary = model.summary()
    assert model.converged_
    assert summary.terms == list(case["expected"]["coef"])
    for key in ("coef", "se", "p", "deviance", "null_deviance", "df_resid", "dispersion", "aic"):
        check(case, key, getattr(summary, key))
    check(case, "fitted", fitted)
    check(case, "theta", getattr(model, "theta_", None))
    for kind in ("hc0", "hc1"):
        check(case, f"se_{kind}", fit_glm(case, standard_errors=kind)[0].summary().se)


@pytest.mark.parametrize("case", cases("multinomial"))
def test_multinomial_models_match_r(case):
    data = table(case["data"])
    X, y = data[case["features"]], data[case["target"]]
    model = mr.LinearClassifier().fit(X, y)
    summary = model.summary()
    assert model.classes_.tolist() == case["expected"]["classes"]
    check(case, "proba", model.predict_proba(X[:10]))
    check(case, "log_loss", model.row_losses(X, y).mean())
    check(case, "n_correct", np.sum(model.predict(X) == y))
    check(case, "deviance", summary.deviance)
    want = [list(case["expected"]["coef"][label].values()) for label in summary.classes]
    assert_allclose(summary.coef, want, **case["tol_by_key"]["coef"])
    assert_allclose((model.coef_ - model.coef_[0])[1:], summary.coef[:, 1:], atol=1e-12)


@pytest.mark.parametrize("by_formula", [False, True])
@pytest.mark.parametrize("case", cases("nist"))
def test_least_squares_matches_nist(case, by_formula):
    data, degree = table(case["data"]), case["settings"]["degree"]
    X, model = data[case["features"]], mr.LinearRegressor(fit_intercept=case["settings"]["intercept"])
    if by_formula:
        model.formula = " + ".join([*case["features"], *(f"I(x**{k})" for k in range(2, degree + 1))])
    elif degree > 1:
        X = X.to_numpy(dtype=float) ** np.arange(1, degree + 1)
    summary = model.fit(X, data[case["target"]]).summary()
    check(case, "coef", summary.coef)
    check(case, "se", summary.se)
    check(case, "residual_sd", np.sqrt(summary.dispersion))
    check(case, "r_squared", 1 - summary.deviance / summary.null_deviance)


@pytest.mark.parametrize("case", cases("quantile"))
def test_quantile_regression_matches_r(case):
    data = table(case["data"])
    X, y = data[case["features"]], data[case["target"]]
    model = mr.LinearRegressor(mr.Quantile(case["settings"]["tau"])).fit(X, y)
    check(case, "objective", model.row_losses(X, y).sum())
    check(case, "coef", model.summary().coef)
    check(case, "fitted", model.predict(X[:10]))


@pytest.mark.parametrize("case", cases("constrained_ls"))
def test_constrained_least_squares_matches_r(case):
    data, settings = table(case["data"]), case["settings"]
    X, y, total = data[case["features"]], data[case["target"]], settings["sum_to"]
    constraint = mr.Simplex(total) if total else mr.Bounds(settings["lower"], settings["upper"])
    model = mr.LinearRegressor(constraint=constraint, fit_intercept=settings["intercept"]).fit(X, y)
    check(case, "coef", model.summary().coef)
    check(case, "rss", model.row_losses(X, y).sum())
    check(case, "fitted", model.predict(X[:10]))


@pytest.mark.parametrize("case", cases("svm"))
def test_support_vector_machines_match_the_reference(case):
    data = table(case["data"])
    (kernel, C, gamma) = (case["settings"][key] for key in ("kernel", "C", "gamma"))
    X, y = data[case["features"]], data[case["target"]]
    model = mr.SVMClassifier(kernel, C=C, gamma=gamma or "scale", standardize=False).fit(X, y)
    (pulls,), rows = model.dual_coef_, X.to_numpy()[model.support_]
    norm = pulls @ pairwise_kernels(rows, metric=kernel, filter_params=True, gamma=gamma) @ pulls
    assert model.classes_.tolist() == case["expected"]["classes"]
    check(case, "decision", model.decision_function(X[:10]))
    check(case, "objective", norm / 2 + C * model.budget_)
    check(case, "dual_objective", np.abs(pulls).sum() - norm / 2)
    check(case, "n_correct", np.sum(model.predict(X) == y))
    check(case, "coef", model.summary().coef)
