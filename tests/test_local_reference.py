"""Local fits against R's exact loess, and against weighted logistic fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import cases, table

import minrisk as mr

pytestmark = pytest.mark.usefixtures("both_routes")


def fitted(kind, case, **options):
    settings, frame = case["settings"], table(case["data"])
    model = kind(span=settings["span"], degree=settings["degree"], standardize=settings["normalize"], tol=0)
    X = frame[case["features"]].to_numpy()
    return model.set_params(**options).fit(X, frame[case["target"]]), X, np.array(settings["points"])


def compare(case, found):
    for name, expected in case["expected"].items():
        assert_allclose(found[name], expected, rtol=case["rtol"], atol=case["atol"], err_msg=name)


@pytest.mark.parametrize("case", cases("loess"))
def test_loess(case):
    model, X, points = fitted(
        mr.LocalRegressor, case, robust_iterations=case["settings"]["robust_iterations"]
    )
    found = dict(zip(("predicted", "se"), model.predict(points, return_std=True)))
    found |= {"residual_scale": model.residual_scale_, "fitted": model.predict(X[:10])}
    compare(case, found | {"trace_hat": model.effective_df_, "df": model.summary().df_resid})


@pytest.mark.parametrize("case", cases("local_logistic"))
def test_local_logistic(case):
    model, _, points = fitted(mr.LocalClassifier, case)
    compare(case, {"logit": model.decision_function(points), "predicted": model.predict_proba(points)[:, 1]})
