"""Every estimator follows scikit-learn's conventions, and gives one result wherever it runs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from every_estimator import ESTIMATORS, answers, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import minrisk as mr

AROUND_OTHERS = [
    mr.BaggedClassifier(DecisionTreeClassifier(), rounds=3),
    mr.DecisionRule(LogisticRegression(tol=1e-10, max_iter=2000)),
]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
WIDE_CHECKS = [
    *WEIGHT_CHECKS,
    "check_dtype_object",
    "check_regressor_data_not_an_array",
    "check_regressors_int",
    "check_regressors_train",
]
SHORT_CHECKS = [
    "check_estimators_dtypes",
    "check_n_features_in_after_fitting",
    "check_regressors_no_decision_function",
]

every_estimator = pytest.mark.parametrize("model", ESTIMATORS, ids=repr)


def checks_that_cannot_apply(model):
    if isinstance(model, mr.BaggedRegressor | mr.BaggedClassifier):
        return dict.fromkeys(WEIGHT_CHECKS, "A row is drawn whole, and its repeats one by one.")
    if isinstance(model, mr.LowRankKernel):
        return dict.fromkeys(WEIGHT_CHECKS, "Landmarks are drawn at random.")
    if isinstance(model, mr.LocalRegressor | mr.LocalClassifier):
        short = dict.fromkeys(SHORT_CHECKS * (model.degree == 2), "It has too few rows for a quadratic.")
        return short | dict.fromkeys(WIDE_CHECKS, "It fits on 10 columns or more.")
    if isinstance(model, mr.NaiveBayes) and model.likelihood == "multinomial":
        return {"check_decision_proba_consistency": "It passes negative counts."}
    return {}


def test_no_public_estimator_is_left_out():
    public = [getattr(mr, name) for name in mr.__all__]
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert {type(model) for model in ESTIMATORS} == estimators


@pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")
@parametrize_with_checks(ESTIMATORS + AROUND_OTHERS, expected_failed_checks=checks_that_cannot_apply)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@every_estimator
@pytest.mark.usefixtures("both_routes")
@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_callers_on_several_threads_get_what_one_would(model):
    tables = [problem(model, seed) for seed in range(3)]
    X = tables[0][0]
    expected = [answers(clone(model).fit(*table), X) for table in tables]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda table: clone(model).fit(*table), tables))
        # Three threads meet in each model's first prediction, which may fill its caches.
        found = list(pool.map(lambda fit: answers(fit, X), [fit for fit in fits for _ in range(3)]))
    assert_array_equal(found, [each for each in expected for _ in range(3)])


@every_estimator
@pytest.mark.usefixtures("both_routes")
def test_pickles_and_the_number_of_jobs_change_no_digit(model):
    X, y = problem(model)
    fitted = clone(model).fit(X, y)
    unused, expected = pickle.dumps(fitted), answers(fitted, X)
    for stored in (unused, pickle.dumps(fitted)):
        assert_array_equal(answers(pickle.loads(stored), X), expected)
    for n_jobs in (1, 2):
        unfitted = pickle.loads(pickle.dumps(model)).set_params(n_jobs=n_jobs)
        assert_array_equal(answers(unfitted.fit(X, y), X), expected)


@every_estimator
def test_other_processes_fit_and_predict_alike(model):
    X, y = problem(model)
    fitted = clone(model).fit(X, y)
    # With max_nbytes=0 every array, the model's own too, arrives as a read-only memory map.
    fitted_there, predicted_there = joblib.Parallel(2, backend="loky", max_nbytes=0)(
        [joblib.delayed(clone(model).fit)(X, y), joblib.delayed(answers)(fitted, X)]
    )
    # A memory map takes the general route to the scores, which rounds in another order.
    assert_allclose(predicted_there, answers(fitted, X), rtol=1e-13, atol=1e-14)
    assert_array_equal(answers(fitted_there, X), answers(fitted, X))
