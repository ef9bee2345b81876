"""Support vector machines, checked by the duality gap and against LIBSVM."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from synthetic import correlated, mixed_frame, one_hot, target

import minrisk as mr

KERNELS = ["linear", "rbf", "poly"]


def curved(rng, n_rows, n_columns=4):
    X = correlated(rng, n_rows, n_columns)
    return X, np.where(np.sin(2 * X[:, 0]) + X[:, 1] ** 2 - 1 + 0.7 * rng.normal(size=n_rows) > 0, 1, -1)


def duality_gap(model, X, y, weights=1.0):
    """Relative, from the dual coefficients alone, which must be feasible."""
    (pulls,) = model.dual_coef_
    options = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    sums = pairwise_kernels(X, X[model.support_], model.kernel, filter_params=True, **options) @ pulls
    norm, limits = pulls @ sums[model.support_], model.C_ * np.broadcast_to(weights, len(y))
    assert np.all((pulls * y[model.support_] > 0) & (np.abs(pulls) <= limits[model.support_] * (1 + 1e-12)))
    assert abs(pulls.sum()) <= 1e-6 * np.abs(pulls).sum() if model.fit_intercept else model.intercept_ == 0
    primal = norm / 2 + limits @ np.maximum(1 - y * (sums + model.intercept_), 0)
    return 1 - (np.abs(pulls).sum() - norm / 2) / primal


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [0.01, 1, 300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_duality_gap_closes(rng, kernel, C, fit_intercept):
    (X, y), weights = curved(rng, 300), rng.integers(0, 4, 300)
    model = mr.SVMClassifier(kernel, C=C, standardize=False, fit_intercept=fit_intercept).fit(X, y, weights)
    assert abs(duality_gap(model, X, y, weights)) <= (1e-6 if model.n_iter_ > 10_000 else 1e-8)
    assert model.budget_ == pytest.approx(weights @ model.row_losses(X, y), rel=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tol": 1e-9},
        {"memory_mb": 16},
        {"fit_intercept": False},
        {"kernel": "poly", "C": 0.1},
        {"kernel": "linear"},
    ],
    ids=str,
)
def test_so_it_does_on_thousands_of_rows_whatever_the_threads(rng, options):
    (X, y) = curved(rng, 4000)
    model = mr.SVMClassifier(**{"kernel": "rbf", "C": 3, "standardize": False, **options})
    assert duality_gap(model.fit(X, y), X, y) <= 1.5 * options.get("tol", 1e-5)
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X, y).dual_coef_, model.dual_coef_)
    exact = pairwise_kernels(X[:50], X[model.support_], model.kernel, filter_params=True, gamma=model.gamma_)
    assert_allclose(
        model.decision_function(X[:50]), exact @ model.dual_coef_[0] + model.intercept_, atol=1e-4
    )


def test_the_memory_budget_is_kept(rng):
    (X, y), model = curved(rng, 6000), mr.SVMClassifier("rbf", C=[0.5, 1], cv=2, memory_mb=16)
    clone(model).fit(X[:3000], y[:3000])  # The compiler's memory is not the solver's.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 * 2**20  # The whole kernel would take 144 MB.


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_levels", [4, 300])
def test_frames_equal_libsvm_on_scaled_columns(rng, kernel, n_levels):
    frame, _ = mixed_frame(rng, 700, n_levels)
    X = one_hot(frame)
    y = target(rng, "logistic", X)
    is_number = np.isin(np.arange(X.shape[1]), [0, X.shape[1] - 4, X.shape[1] - 1])
    Z = (X - X.mean(axis=0)) / np.where(is_number, X.std(axis=0), 1)
    model = mr.SVMClassifier(kernel, C=1)
    peer = SVC(kernel=kernel, gamma=1 / Z.var(axis=0).sum(), coef0=1, tol=1e-5)
    assert_allclose(
        model.fit(frame, y).decision_function(frame), peer.fit(Z, y).decision_function(Z), atol=1e-3
    )
    Z[:5, 1:-4] = 0  # An unseen level is the average one.
    with pytest.warns(mr.DataWarning, match="region"):
        assert_allclose(
            model.decision_function(frame[:5].assign(region="new")), peer.decision_function(Z[:5]), atol=1e-3
        )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("standardize", [True, False])
def test_sparse_equals_dense(rng, kernel, standardize):
    X = scipy.sparse.random_array((200, 400), density=0.06, rng=rng).toarray()
    X[:, 0] = rng.normal(50, 1, 200)
    y, model = target(rng, "logistic", X), mr.SVMClassifier(kernel, C=2, degree=2, standardize=standardize)
    dense, sparse = clone(model).fit(X, y), clone(model).fit(scipy.sparse.csr_array(X), y)
    for new in (X, scipy.sparse.csr_array(X)):
        assert_allclose(sparse.decision_function(new), dense.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_dual_solver_on_wide_sparse_rows(rng, fit_intercept, solver):
    X = scipy.sparse.random_array((4500, 6000), density=0.003, rng=rng, format="csr")
    y = 2 * (target(rng, "squared", X) > 0.5) - 1
    model = mr.SVMClassifier(C=1, standardize=False, fit_intercept=fit_intercept, solver=solver).fit(X, y)
    assert duality_gap(model, X, y) <= 1e-6
    assert_allclose(model.coef_, model.dual_coef_ @ X[model.support_], atol=1e-9)


def test_the_linear_machine_is_the_hinge_under_another_parameter(rng):
    (X, y), weights = curved(rng, 200), rng.uniform(0.5, 2, 200)
    hinge = mr.LinearClassifier("hinge", alpha=1 / (3 * weights.sum())).fit(X, y, weights)
    assert_array_equal(mr.SVMClassifier(C=3).fit(X, y, weights).coef_, hinge.coef_)


@pytest.mark.parametrize("kernel", KERNELS)
def test_units_offsets_and_row_order_change_nothing(rng, kernel):
    (X, y), order, model = curved(rng, 150), rng.permutation(150), mr.SVMClassifier(kernel, C=1)
    moved = X * [1e-6, 1e6, 1, 1] + [0, 0, 1.7e9, 0]
    scores = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(moved[order], y[order]).decision_function(moved), scores, atol=1e-4)


def test_far_clusters_keep_their_short_distances(rng):
    X, y = curved(rng, 100)
    model = mr.SVMClassifier("rbf", C=1, gamma=0.5, standardize=False)
    near, far = (X + shift * (np.arange(100) % 2)[:, None] for shift in (50, 1e7))
    assert_allclose(
        model.fit(far, y).decision_function(far), model.fit(near, y).decision_function(near), atol=1e-6
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_classes_stand_against_the_rest_also_where_a_fold_lacks_one(kernel):
    x, y = np.r_[0:4, 10:14, 20:24][:, None] * 1.0, np.repeat(list("abc"), 4)
    # Under a small C, many intercepts are equally good.
    model = mr.SVMClassifier(kernel, C=[8, 64], cv=KFold(2)).fit(x, y)
    own = [mr.SVMClassifier(kernel, C=model.C_).fit(x, y == k).decision_function(x) for k in "abc"]
    assert_allclose(model.decision_function(x), np.transpose(own), atol=1e-5)
    assert list(mr.SVMClassifier(kernel).fit(x, y).predict([[1], [11], [21]])) == list("abc")


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_path_equals_separate_fits_and_its_budget_falls(rng, kernel):
    (X, y), values = curved(rng, 150), [4, 0.25, 64]
    model = mr.SVMClassifier(kernel, C=values, gamma=0.3, standardize=False, cv=KFold(3), tol=1e-10).fit(X, y)
    for C, train_loss, cv_loss in zip(values, model.path_.train_loss, model.path_.cv_loss):
        single = model.settled().set_params(C=C)
        scores = cross_val_predict(single, X, y, cv=KFold(3), method="decision_function")
        assert cv_loss == pytest.approx(np.maximum(1 - y * scores, 0).mean(), rel=1e-4)
        assert train_loss == pytest.approx(single.fit(X, y).budget_ / 150, rel=1e-4)
    assert values[model.path_.cv_loss.argmin()] == model.C_
    path = mr.SVMClassifier(kernel).path(X, y)
    assert_array_equal(path.values, 2.0 ** np.arange(-4, 11))
    assert np.all(np.diff(path.train_loss) <= 1e-5)
    assert path.plot().axes[-1].get_xlabel() == "C"


@pytest.mark.parametrize("C", [1, [1, 8]])
def test_gamma_is_cross_validated(rng, C):
    (X, y), gammas = curved(rng, 200), [1e-3, 0.3, 300]
    model = mr.SVMClassifier("rbf", C=C, gamma=gammas).fit(X, y)
    alone = [
        mr.SVMClassifier("rbf", C=np.atleast_1d(C), gamma=gamma).fit(X, y).path_.cv_loss.min()
        for gamma in gammas
    ]
    assert_allclose(model.gamma_path_.cv_loss, alone)
    assert model.gamma_ == 0.3


def test_a_low_rank_nears_the_exact_kernel_and_says_how_far_it_is(rng):
    X, y = curved(rng, 400, 2)
    exact = mr.SVMClassifier("rbf", C=1).fit(X, y).decision_function(X)
    rough, fine = (mr.SVMClassifier("rbf", C=1, rank=rank).fit(X, y) for rank in (8, 400))
    assert_allclose(fine.decision_function(X), exact, atol=1e-4)
    assert "approximation" in str(rough.summary())
    columns = mr.LowRankKernel(rank=8, standardize=False, gamma=0.4).fit(X)
    missed = pairwise_kernels(X, metric="rbf", gamma=0.4) - columns.transform(X) @ columns.transform(X).T
    assert columns.kernel_error_ == pytest.approx(np.linalg.norm(missed, "nuc") / 400)


def test_kernel_logistic_regression(rng):
    X, y = curved(rng, 300)
    model = mr.SVMClassifier("rbf", C=2, rank=60, loss="log_loss").fit(X, y)
    steps = make_pipeline(mr.LowRankKernel(rank=60), mr.LinearClassifier(alpha=1 / 600, standardize=False))
    assert_allclose(model.predict_proba(X), steps.fit(X, y).predict_proba(X), atol=1e-8)
    assert model.row_losses(X, y).mean() < 0.8 * mr.LinearClassifier().fit(X, y).row_losses(X, y).mean()


@pytest.mark.parametrize("C", [1e6, 1e15])
def test_a_hard_margin_closes_its_gap_too(rng, C):
    X = correlated(rng, 200, 4)
    model = mr.SVMClassifier("rbf", C=C).fit(X, X[:, 0] > X[:, 1] ** 2)
    assert model.gap_ <= 1e-6
    assert model.row_losses(X, X[:, 0] > X[:, 1] ** 2).max() < 1e-9


@pytest.mark.parametrize("n_rows", [1400, 4000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_rare_class_on_two_columns_leaves_a_singular_problem(rng, n_rows, fit_intercept):
    X, y = rng.lognormal(0, 0.5, (n_rows, 2)), np.where(rng.random(n_rows) < 0.07, 1, -1)
    model = mr.SVMClassifier("rbf", C=100, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    assert duality_gap(model, X, y) <= 1.5e-5


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_polynomial_of_degree_one_is_the_linear_kernel(rng, fit_intercept):
    X, y = curved(rng, 100)
    models = [
        mr.SVMClassifier(kernel, C=1, degree=1, gamma=1, coef0=0, fit_intercept=fit_intercept)
        for kernel in ("linear", "poly")
    ]
    assert_allclose(*(model.fit(X + 3, y).decision_function(X + 3) for model in models), atol=1e-4)


def test_work_is_bounded(rng):
    X, y = curved(rng, 500)
    with pytest.warns(mr.ConvergenceWarning, match="duality gap"):
        model = mr.SVMClassifier("poly", C=1e6, gamma=1e4, degree=5, standardize=False, max_iter=5000).fit(
            X, y
        )
    assert model.n_iter_ < 5500
    with pytest.raises(mr.InputError, match="rank=1000"):
        mr.SVMClassifier("rbf").fit(np.zeros((300_001, 1)), np.arange(300_001) % 2)


def test_a_rule_gives_scores_their_probabilities(rng):
    X, y = curved(rng, 3000)
    rule = mr.DecisionRule(mr.SVMClassifier("rbf", C=30, gamma=1), reject_cost=0.2).fit(X[:600], y[:600])
    frozen = mr.DecisionRule(FrozenEstimator(rule.classifier_)).fit(X[600:1200], y[600:1200])
    for proba in (rule.predict_proba(X[1200:])[:, 1], frozen.predict_proba(X[1200:])[:, 1]):
        for part in np.array_split(np.argsort(proba), 3):
            assert proba[part].mean() == pytest.approx(np.mean(y[1200:][part] > 0), abs=0.07)
    sure = mr.DecisionRule(mr.SVMClassifier(C=1)).fit(X[:100], X[:100, 0] > 0)
    assert 1e-4 < np.median(sure.predict_proba(X[:100]).min(axis=1)) < 0.05


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "sigmoid"}, "kernel must be"),
        ({"C": 0}, "C must be"),
        ({"C": [1, np.inf]}, "C must be"),
        ({"kernel": "rbf", "gamma": "auto"}, "gamma must be"),
        ({"kernel": "poly", "coef0": -1}, "coef0"),
        ({"kernel": "poly", "gamma": 1e99}, "overflow"),
        ({"kernel": "rbf", "loss": "log_loss"}, "give a rank"),
        ({"kernel": "rbf", "rank": 0}, "rank must be"),
        ({"random_state": -1}, "random_state"),
        ({"C": [[1], [1, 2]]}, "C must be"),
        ({"rank": 5}, "linear one needs none"),
        ({"solver": "newton"}, "These can: .*'dual'"),
    ],
)
def test_bad_options_are_named(rng, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.SVMClassifier(**options).fit(*curved(rng, 20))


def test_classes_that_lie_among_the_others_are_flat_but_still_ranked(rng):
    y = np.arange(1200) % 40
    centres = 0.3 * rng.normal(size=(40, 6))
    X, X_new = centres[y] + rng.normal(size=(2, 1200, 6))
    model = mr.SVMClassifier(C=1, standardize=False).fit(X, y == 0)
    assert model.n_iter_ == 1
    assert np.abs(model.coef_).max() < 1e-12
    assert abs(duality_gap(model, X, np.where(y == 0, 1, -1))) < 1e-10
    assert mr.SVMClassifier(C=1).fit(X, y).score(X_new, y) > 2 / 40


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_newton_steps_settle_hundreds_of_free_rows(rng, fit_intercept):
    X, y = curved(rng, 1600, 8)
    model = mr.SVMClassifier("rbf", C=300, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    assert duality_gap(model, X, y) <= 1.5e-5
    assert model.n_iter_ < 20_000


def test_a_flat_hinge_stays_flat_along_repeated_columns(rng):
    for _ in range(25):
        X, y = rng.normal(size=(100, 1))[:, [0, 0]], np.where(np.arange(100) < 10, 1, -1)
        first, second = mr.SVMClassifier(C=1, standardize=False).fit(X, y).coef_.ravel()
        assert first == pytest.approx(second, abs=1e-9)


def test_repeated_rows_of_both_classes_keep_their_dual_coefficients_balanced(rng):
    for _ in range(25):
        X, y = rng.normal(size=(16, 40))[rng.integers(16, size=100)], rng.choice([1, -1], 100)
        model = mr.SVMClassifier(C=1e4, standardize=False).fit(X, y)
        assert_allclose(model.dual_coef_ @ X[model.support_], np.atleast_2d(model.coef_), atol=0.05)


@pytest.mark.parametrize("n_rows", [600, 5000])
def test_a_few_heavy_rows_neither_stall_a_linear_fit_nor_end_it_early(rng, n_rows):
    for _ in range(3):
        X, weights = rng.normal(size=(n_rows, 40)), np.where(rng.random(n_rows) < 0.03, 1e5, 1.0)
        y = np.sign(5 * X @ rng.normal(size=40) + rng.logistic(size=n_rows))
        exact, loose = (
            mr.SVMClassifier(C=100, standardize=False, tol=tol).fit(X, y, weights) for tol in (None, 1e-4)
        )
        assert abs(duality_gap(exact, X, y, weights)) < 1e-3
        assert loose.linear_.history_[-1] == pytest.approx(exact.linear_.history_[-1], rel=1e-4)


def test_the_dual_solver_finds_the_intercept_under_a_tiny_cost(rng):
    X, y = (
        scipy.sparse.random_array((300, 50), density=0.1, rng=rng, format="csr"),
        np.r_[[1] * 40, [-1] * 260],
    )
    model = mr.SVMClassifier(C=1e-5, solver="dual", standardize=False).fit(X, y)
    assert model.converged_
    assert model.intercept_ == pytest.approx(-1, abs=1e-3)
