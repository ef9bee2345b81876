"""The estimators as scikit-learn sees them, a user's own loss, and bad input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import LogCosh, correlated, target

import minrisk as mr


def test_searches_and_pipelines(rng):
    X = correlated(rng, 200, 4)
    pipeline = make_pipeline(StandardScaler(), mr.LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__alpha": [1e-3, 1e3]}, scoring="neg_log_loss")
    assert search.fit(X, target(rng, "logistic", X)).best_params_ == {"linearclassifier__alpha": 1e-3}


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("size", [1, 1000])
def test_a_users_own_loss(rng, size):
    X = correlated(rng, 300, 3)
    y = size * (X @ [1, 2, 3] + 40) + rng.standard_t(2, 300)
    model = mr.LinearRegressor(LogCosh()).fit(X, y)
    start = size * np.array([40, 1, 2, 3.0])
    best = minimize(lambda b: LogCosh().value(y, b[0] + X @ b[1:]).mean(), start, tol=1e-10, jac="3-point")
    assert_allclose(model.summary().coef, best.x, atol=1e-3)
    assert "robust" in str(model.summary())


def test_small_fits_never_load_the_compiler():
    code = "import minrisk, sys; minrisk.LinearClassifier().fit([[1], [2], [3]], [0, 1, 0]).predict([[1]]);"
    subprocess.run([sys.executable, "-c", code + "assert 'numba' not in sys.modules"], check=True)


X4, Y4 = pd.DataFrame({"a": [1.0, 2, 3, 5], "g": list("uvuv")}), [1.0, 0, 2, 3]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, {"X": X4[:0], "y": []}, "X is empty"),
        ({}, {"X": X4[[]]}, "X is empty"),
        ({}, {"y": Y4[:3]}, "X has 4 rows but y has 3"),
        ({}, {"sample_weight": [1, 1]}, "sample_weight has 2"),
        ({}, {"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({}, {"groups": [1, None, 2, 2]}, "groups is missing"),
        ({}, {"groups": [1, 1, 1, 1]}, "at least 2 groups"),
        ({}, {"offset": [0, 0, np.inf, 0]}, "offset holds infinity"),
        ({}, {"X": X4.assign(a=[1, np.inf, np.nan, 4])}, "'a' holds infinity in 1 row"),
        ({}, {"X": X4.assign(a=[1, 1e200, 3, 4])}, "'a' are too large"),
        ({}, {"X": X4.set_axis(["a", "a"], axis=1)}, "several columns named 'a'"),
        ({}, {"y": [1, np.nan, 2, 3]}, "y is missing"),
        ({}, {"y": list("abcd")}, "y must hold numbers"),
        ({"loss": "poisson"}, {"y": [1, -1, 2, 3]}, "Poisson family needs targets of 0 or more"),
        ({"loss": "poisson"}, {"y": [0, 0, 0, 0]}, "0 in every row"),
        ({"loss": "gamma"}, {}, "gamma family needs positive targets"),
        ({"loss": "binomial"}, {}, "from 0 to 1"),
        ({"loss": "possion"}, {}, "loss must be one of"),
        ({"loss": "poisson", "link": "logit"}, {}, "link of the Poisson family"),
        ({"alpha": -1.0}, {}, "alpha must be"),
        ({"standard_errors": "cluster"}, {}, "needs groups"),
        ({"columns": mr.Columns(ignore=["b"])}, {}, "column 'b'"),
        ({"columns": mr.Columns(base={"g": "w"})}, {}, "base level 'w'"),
        ({"columns": mr.Columns(exposure="a")}, {}, "needs a log link"),
        (
            {"columns": mr.Columns(exposure="a"), "loss": "poisson"},
            {"X": X4.assign(a=Y4)},
            "must be positive",
        ),
        ({"columns": mr.Columns(missing="error")}, {"X": X4.assign(a=[1, None, 3, 4])}, "'a' is missing"),
    ],
)
def test_bad_input_to_fit_names_its_cause(options, arguments, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearRegressor(**options).fit(**({"X": X4, "y": Y4} | arguments))


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["a"] * 4, "only one class, 'a'"),
        ([1] * 4, "only one class, '1'"),
        (["a", None, "b", "a"], "y is missing"),
        (pd.array(["a", pd.NA, "b", "a"]), "y is missing"),
        ([0.1, 0.2, 0.3, 0.4], "continuous"),
    ],
)
def test_bad_classes_name_their_cause(y, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearClassifier().fit(X4, y)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (X4[["g"]], "lacks 1 column that the model needs: 'a'"),
        (X4.assign(a=-np.inf), "'a' holds infinity"),
        (X4.assign(a="many"), "'a' must hold numbers"),
        (X4.assign(g="w"), "levels that training did not have: 'w'"),
        (np.ones((2, 3)), "X has 3 features"),
    ],
)
def test_bad_input_to_predict_names_its_cause(X, cause):
    model = mr.LinearRegressor(columns=mr.Columns(unseen="error"))
    with pytest.raises(NotFittedError):
        model.predict(X4)
    with pytest.raises(mr.InputError, match=cause):
        model.fit(X4, Y4).predict(X)
