"""Inference after choosing columns, by sample splitting."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from synthetic import correlated

import minrisk as mr


@pytest.mark.parametrize(
    "estimator", [mr.SubsetClassifier(size=2), mr.LinearClassifier(penalty="lasso", alpha=0.06)]
)
def test_the_tests_are_those_of_rows_that_chose_nothing(rng, estimator):
    X = pd.DataFrame(correlated(rng, 400, 3), columns=["a b", "c`", "d"]).assign(
        g=rng.choice(list("uvw"), 400)
    )
    y = np.where(X["a b"] + 3 * (X.g == "v") - 1 > rng.logistic(size=400), "yes", "no")
    weights, offset = rng.integers(0, 3, 400), rng.normal(0, 0.1, 400)
    result = mr.split_inference(estimator, X, y, weights, offset, share=0.4)
    choosing, testing = result.choosing_rows, result.testing_rows
    assert sorted([*choosing, *testing]) == np.flatnonzero(weights).tolist()
    assert len(choosing) / np.count_nonzero(weights) == pytest.approx(0.4, abs=0.02)
    assert_allclose(
        result.selector.coef_,
        estimator.fit(X.iloc[choosing], y[choosing], weights[choosing], offset[choosing]).coef_,
    )
    assert result.selected == ["a b", "g"]
    matrix = sm.add_constant(pd.get_dummies(X[["a b", "g"]], drop_first=True).astype(float)).iloc[testing]
    expected = sm.GLM(
        y[testing] == "yes",
        matrix,
        sm.families.Binomial(),
        offset=offset[testing],
        var_weights=weights[testing],
    ).fit(tol=1e-13)
    assert result.summary().terms == ["intercept", "a b", "g[v]", "g[w]"]
    assert_allclose(
        [result.summary().coef, result.summary().p], [expected.params, expected.pvalues], rtol=1e-5
    )


def test_groups_stay_on_one_side_and_cluster_the_errors(rng):
    X, groups = scipy.sparse.random_array((300, 40), density=0.3, rng=rng), rng.integers(0, 60, 300)
    y = 5 * X.toarray()[:, 4] + rng.normal(size=300)
    result = mr.split_inference(mr.SubsetRegressor(search="forward", size=1), X, y, groups=groups)
    assert not set(groups[result.choosing_rows]) & set(groups[result.testing_rows])
    assert result.selected == [4]
    assert f"clustered by {len(set(groups[result.testing_rows]))} groups" in str(result)
    assert result.model.predict(X).shape == (300,)


def test_an_interaction_that_the_lasso_keeps_is_tested_with_its_main_effects(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b c", "d"])
    lasso = mr.LinearRegressor(penalty="lasso", alpha=0.6, formula="a * `b c` + bs(d, df=4)")
    result = mr.split_inference(lasso, X, 2 * X.a * X["b c"] + rng.normal(size=300))
    assert np.count_nonzero(result.selector.coef_) == 1
    assert result.summary().terms == ["intercept", "a", "b c", "a:b c"]


def test_choosing_nothing_leaves_the_intercept(rng):
    result = mr.split_inference(mr.SubsetRegressor(size=0), rng.normal(size=(20, 2)), np.arange(20.0))
    assert_allclose(result.summary().coef, [result.testing_rows.mean()])


@pytest.mark.parametrize(
    ("estimator", "options", "cause"),
    [
        (mr.LinearRegressor(penalty="ridge"), {}, "takes a SubsetRegressor"),
        (mr.SubsetRegressor(), {"share": 1}, "share must be"),
        (mr.SubsetRegressor(cv=[([0], [1])]), {}, "count or a splitter"),
    ],
)
def test_bad_arguments_name_their_cause(rng, estimator, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.split_inference(estimator, rng.normal(size=(20, 2)), rng.normal(size=20), **options)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a`b", "it's", "c"]])
def test_chosen_columns_are_tested_whatever_their_names(rng, names):
    X = rng.normal(size=(80, 3))
    y = X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=80)
    result = mr.split_inference(mr.SubsetRegressor(size=2), pd.DataFrame(X, columns=names), y)
    rows, summary = result.testing_rows, result.summary()
    assert list(summary.terms) == ["intercept", *map(str, names[:2])]
    assert_allclose(summary.se, sm.OLS(y[rows], sm.add_constant(X[rows, :2])).fit().bse)


def test_an_error_says_which_part_it_is_about(rng):
    with pytest.raises(mr.InputError, match=r"20 rows set aside to (choose|test): y has only one class"):
        mr.split_inference(mr.SubsetClassifier(size=0), rng.normal(size=(40, 2)), np.arange(40) == 0)
