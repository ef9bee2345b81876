"""Every search against brute force, which shares no code with it, and against R."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from synthetic import LogCosh, correlated

import minrisk as mr
from minrisk.models.subset_validation import Validation
from minrisk.solvers.subsets import compiled_tree, enumeration, fetching

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.AliasWarning")


@pytest.fixture(params=["enumerated", "branched"])
def both_methods(request, monkeypatch):
    """Small problems are enumerated. Send them down the tree too, in many short turns."""
    if request.param == "branched":
        monkeypatch.setattr(enumeration, "MOST_ENTRIES", -1)
        monkeypatch.setattr(compiled_tree, "_FIRST_BUDGET", 500.0)
        monkeypatch.setattr(compiled_tree, "_BUDGET", 500.0)


def awkward_table(seed, n_rows=70):
    """Correlated numbers, a copy, a sum, a constant, and categories of which one is nested and one copied."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(correlated(rng, n_rows, 4), columns=list("abcd"))
    town = rng.integers(0, 6, n_rows)
    X["town"], X["region"] = town.astype(str), (town // 2).astype(str)
    X["copy"], X["sum"], X["one"] = 3 - 2 * X.b, X.a + X.c, 1.0
    X["place"] = (9 - town).astype(str)
    X = X[rng.permutation(X.columns)]
    signal = X["sum"] / X["sum"].std() + 0.5 * X.b / X.b.std() + 0.4 * (town // 2)
    return X, (signal - signal.mean()).to_numpy(), rng


def blocks_of(X):
    return {
        c: pd.get_dummies(X[c]).to_numpy(float) if X[c].dtype.kind == "O" else X[[c]].to_numpy() for c in X
    }


def matrix_of(blocks, names):
    return np.column_stack([np.ones(len(next(iter(blocks.values())))), *(blocks[name] for name in names)])


def squared_error(blocks, y, weights=None):
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)

    def loss(names):
        matrix = matrix_of(blocks, names) * roots[:, None]
        fitted = matrix @ np.linalg.lstsq(matrix, y * roots, rcond=1e-11)[0]
        return np.sum((y * roots - fitted) ** 2) / np.sum(roots**2)

    return loss


def mean_deviance(blocks, y, family, weights=None, offset=None):
    def loss(names):
        basis, sizes, _ = np.linalg.svd(matrix_of(blocks, names), full_matrices=False)
        model = sm.GLM(y, basis[:, sizes > 1e-10 * sizes[0]], family, offset=offset, var_weights=weights)
        return model.fit(tol=1e-12).deviance / (len(y) if weights is None else weights.sum())

    return loss


def check_is_best(path, names, loss, allowed=lambda subset: True, factor=1.0):
    assert path.optimal
    for size, subset, found in zip(path.values, path.subsets, factor * path.train_loss):
        assert len(subset) == size
        assert allowed(subset)
        least = min(loss(some) for some in combinations(names, size) if allowed(some))
        assert_allclose([found, loss(subset)], least, rtol=1e-7, atol=1e-11)


def check_is_greedy(path, names, loss, search, allowed=lambda subset: True):
    subsets = [set(subset) for subset in path.subsets][:: 1 if search == "forward" else -1]
    for before, after in pairwise(subsets):
        moves = [before ^ {name} for name in names if len(before ^ {name}) == len(after)]
        assert after in moves
        assert allowed(after)
        assert_allclose(loss(after), min(map(loss, filter(allowed, moves))), rtol=1e-7, atol=1e-11)


@pytest.mark.usefixtures("both_methods")
@pytest.mark.parametrize("case", reference.cases("subset"))
def test_reference_cases(case):
    table, settings, expected = reference.table(case["data"]), case["settings"], case["expected"]
    kind, factor = (mr.SubsetRegressor, 1) if settings["family"] == "gaussian" else (mr.SubsetClassifier, 2)
    search = settings["method"].replace("exhaustive", "best")
    path = kind(search=search).path(table[case["features"]], table[case["target"]], expected["sizes"])
    assert path.subsets == expected["columns"]
    assert_allclose(factor * len(table) * path.train_loss, expected["deviance"], rtol=case["rtol"])


@pytest.mark.usefixtures("both_methods")
@pytest.mark.parametrize("seed", range(4))
def test_best_least_squares_on_awkward_columns(seed):
    X, signal, rng = awkward_table(seed)
    y, weights = signal + rng.normal(size=len(X)), rng.uniform(0.2, 3, len(X)) if seed % 2 else None
    keep = ["a", "region"] if seed == 3 else []
    path = mr.SubsetRegressor(keep=keep).path(X, y, sample_weight=weights)
    assert path.values.tolist() == list(range(len(keep), 11))
    check_is_best(path, X.columns, squared_error(blocks_of(X), y, weights), set(keep).issubset)


@pytest.mark.usefixtures("both_methods")
@pytest.mark.parametrize("n_rows", [7, 11, 14, 60])
def test_best_least_squares_on_few_rows_and_close_columns(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 12)) + 30 * rng.normal(size=(n_rows, 1))
    y = X[:, 3] - X[:, 7] + rng.normal(size=n_rows)
    path = mr.SubsetRegressor().path(X, y)
    check_is_best(path, range(12), squared_error(dict(enumerate(X.T)), y))


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_agrees_with_enumeration_on_twenty_columns(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(correlated(rng, 120, 20) @ (np.eye(20) + 0.3 * rng.normal(size=(20, 20))))
    y = (X / X.std()).to_numpy() @ rng.normal(size=20) * 0.1 * (seed % 3) + rng.normal(size=120)
    for j in range(seed // 3 * 3):
        X[j] = pd.qcut(X[j], 4, labels=list("pqrs"))
    X.columns = X.columns.astype(str)
    branched = mr.SubsetRegressor().path(X, y)
    monkeypatch.setattr(enumeration, "MOST_ENTRIES", 2**30)
    assert branched.subsets == mr.SubsetRegressor().path(X, y).subsets


@pytest.mark.usefixtures("both_methods")
@pytest.mark.parametrize("search", ["best", "forward", "backward"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_an_interaction_never_stands_without_its_main_effects(rng, search, loss):
    X = pd.DataFrame(
        {"a": rng.normal(size=150), "b": rng.normal(size=150), "g": rng.choice(list("uvw"), 150)}
    )
    y = rng.poisson(np.exp(1 + 0.5 * X.a * X.b + 0.4 * X.a * (X.g == "v"))).astype(float)
    blocks = blocks_of(X)
    for name in ("a:b", "a:g", "b:g", "a:b:g"):
        blocks[name] = blocks[name[0]] * blocks[name[2:]]

    def allowed(subset):
        parts = (combinations(name.split(":"), k) for name in subset for k in range(1, name.count(":") + 1))
        return all(":".join(part) in subset for some in parts for part in some)

    path = mr.SubsetRegressor(loss, search=search, formula="a * b * g").path(X, y)
    brute = squared_error(blocks, y) if loss == "squared" else mean_deviance(blocks, y, sm.families.Poisson())
    if search == "best":
        check_is_best(path, list(blocks), brute, allowed)
    else:
        check_is_greedy(path, list(blocks), brute, search, allowed)


FAMILIES = {
    "logistic": (mr.SubsetClassifier(), sm.families.Binomial()),
    "probit": (mr.SubsetClassifier(link="probit"), sm.families.Binomial(sm.families.links.Probit())),
    "poisson": (mr.SubsetRegressor("poisson"), sm.families.Poisson()),
    "gamma": (mr.SubsetRegressor("gamma"), sm.families.Gamma(sm.families.links.Log())),
    "tweedie": (mr.SubsetRegressor(mr.Tweedie(1.5)), sm.families.Tweedie(var_power=1.5)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_best_glm_on_awkward_columns(name):
    X, signal, rng = awkward_table(len(name), 200)
    X, (model, family) = X.drop(columns=["one", "place", "d"]), FAMILIES[name]
    weights, offset = rng.uniform(0.2, 3, len(X)), rng.normal(0, 0.2, len(X))
    if isinstance(model, mr.SubsetClassifier):
        y, factor = (0.6 * signal > rng.logistic(size=len(X))).astype(float), 2
    else:
        y, factor = rng.poisson(np.exp(1 + 0.3 * signal)) + 0.5 * (name == "gamma"), 1
    path = model.path(X, y, sample_weight=weights, offset=offset)
    check_is_best(path, X.columns, mean_deviance(blocks_of(X), y, family, weights, offset), factor=factor)


@pytest.mark.parametrize("name", ["multinomial", "negative_binomial", "identity", "own"])
def test_best_subsets_of_other_losses_are_the_best_linear_models(rng, name):
    X = rng.standard_t(4, size=(150, 5)) + rng.normal(size=(150, 1))
    scores = 0.3 * X[:, 0] - 0.25 * X[:, 3]
    kinds, options = (mr.SubsetRegressor, mr.LinearRegressor), {"loss": "negative_binomial"}
    y = rng.poisson(np.exp(1 + scores) * rng.gamma(3, 1 / 3, 150))
    if name == "multinomial":
        kinds, options, y = (mr.SubsetClassifier, mr.LinearClassifier), {}, np.digitize(y, [2, 4])
    elif name != "negative_binomial":
        options, y = {"loss": LogCosh()} if name == "own" else {"loss": "poisson", "link": "identity"}, y + 5

    def loss(columns):
        formula = " + ".join(["1", *(f"x{j}" for j in columns)])
        return kinds[1](**options, formula=formula).fit(X, y).row_losses(X, y).mean()

    check_is_best(kinds[0](**options).path(X, y), range(5), loss)


@pytest.mark.parametrize("search", ["forward", "backward"])
@pytest.mark.parametrize("name", ["squared", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_each_step_is_the_best_single_move(search, name, seed):
    X, signal, rng = awkward_table(seed, 120)
    y, weights = rng.poisson(np.exp(1 + 0.3 * signal)).astype(float), rng.uniform(0.2, 3, len(X))
    path = mr.SubsetRegressor(name, search=search).path(X, y, sample_weight=weights)
    blocks = blocks_of(X)
    loss = (
        squared_error(blocks, y, weights)
        if name == "squared"
        else mean_deviance(blocks, y, FAMILIES[name][1], weights)
    )
    check_is_greedy(path, X.columns, loss, search)
    assert_allclose(path.train_loss, list(map(loss, path.subsets)), rtol=1e-8)
    assert not path.optimal


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_forward_search_of_more_columns_than_rows(rng, storage):
    X = rng.normal(size=(30, 400)) * (rng.random((30, 400)) < 0.5)
    y = 4 * X[:, 17] - 3 * X[:, 300] + 0.3 * rng.normal(size=30)
    path = mr.SubsetRegressor(search="forward", max_size=5).path(storage(X), y)
    check_is_greedy(path, range(400), squared_error(dict(enumerate(X.T)), y), "forward")
    assert_allclose(np.mean((y - path.intercepts[5] - X @ path.coefs[5]) ** 2), path.train_loss[5])
    assert {17, 300} <= set(mr.SubsetRegressor(search="forward").fit(storage(X), y).selected_)


def test_stagewise_adds_the_few_best_columns_but_no_copy(rng):
    X = correlated(rng, 100, 9)
    X[:, 8] = X[:, 2]
    y = X[:, 2] / X[:, 2].std() + rng.normal(size=100)
    path = mr.SubsetRegressor(search="stagewise", per_step=3).path(X, y)
    loss = squared_error(dict(enumerate(X.T)), y)
    assert path.values.tolist() == [0, 3, 6, 9]
    for before, after in zip(path.subsets[:2], path.subsets[1:]):
        ranked = sorted(set(range(8)) - set(before), key=lambda j: loss([*before, j]))
        assert after == sorted(before + ranked[:3])
    assert_allclose(path.train_loss, list(map(loss, path.subsets)))


@pytest.mark.parametrize("logistic", [False, True])
def test_small_steps_follow_the_textbook(rng, logistic):
    X = correlated(rng, 200, 6)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = Z @ [1, 0, -0.7, 0, 0.4, 0] + rng.normal(size=200)
    y, coef = (y > 0).astype(float) if logistic else y, np.zeros(6)
    while True:
        fitted = y.mean() + Z @ coef
        if logistic:
            fitted = sm.GLM(y, np.ones(200), sm.families.Binomial(), offset=Z @ coef).fit().mu
        slopes = Z.T @ (y - fitted)
        if coef[j := np.abs(slopes).argmax()] == 0 and np.count_nonzero(coef) == 3:
            break
        coef[j] += 0.02 * np.sign(slopes[j]) * (1 if logistic else y.std())
    kind = mr.SubsetClassifier if logistic else mr.SubsetRegressor
    model = kind(search="stagewise", step=0.02, size=3).fit(X, y)
    assert_allclose(model.coef_.ravel() * X.std(axis=0), coef, atol=1e-10)


@pytest.mark.parametrize(("n_rows", "copies"), [(4000, 1), (4000, 20), (2000, 20)])
def test_forward_steps_on_fetched_rows_are_those_of_a_sweep(rng, n_rows, copies):
    """Groups of near copies spread a batch out or, with few rows to sample, take many passes."""
    shared, weights = rng.normal(size=(n_rows, 320 // copies)), rng.integers(1, 4, n_rows)
    X = shared.repeat(copies, axis=1) + 0.3 * rng.normal(size=(n_rows, 320)) + 5
    y = shared[:, :15] @ 0.8 ** np.arange(15) + rng.normal(size=n_rows)
    model = mr.SubsetRegressor(search="forward", size=14).fit(X, y, sample_weight=weights)
    products, chosen = np.cov(X, y, rowvar=False, fweights=weights), []
    for subset in model.path_.subsets[1:]:
        chosen.append(j := np.argmax(products[-1, :-1] ** 2 / np.maximum(products.diagonal()[:-1], 1e-9)))
        products = products - np.outer(products[j], products[j]) / products[j, j]
        assert subset == sorted(chosen)
    expected = sm.WLS(y, sm.add_constant(X[:, chosen]), weights).fit().params
    assert_allclose([model.intercept_, *model.coef_[chosen]], expected, rtol=1e-10)


def test_a_long_forward_search_of_correlated_terms_soon_stops_fetching(rng, monkeypatch):
    """Few of each batch enter, so the passes would cost more than all of X'X."""
    passes, gram_rows = [], fetching.gram_rows
    monkeypatch.setattr(fetching, "gram_rows", lambda *arguments: passes.append(1) or gram_rows(*arguments))
    X = rng.normal(size=(8000, 300)).cumsum(axis=1)
    y = X[:, ::20] @ rng.normal(size=15) + rng.normal(size=len(X))
    model = mr.SubsetRegressor(search="forward", size=26).fit(X, y)
    assert 1 <= len(passes) <= 3
    assert_allclose(model.predict(X), sm.OLS(y, sm.add_constant(X[:, model.coef_ != 0])).fit().fittedvalues)


def test_folds_of_a_longer_forward_search_share_cross_products_and_copy_no_rows(rng, monkeypatch):
    monkeypatch.delattr(Validation, "_refit")
    X = rng.normal(size=(2000, 1200))
    model = mr.SubsetRegressor(search="forward", max_size=16, cv=3).fit(X, X[:, :2].sum(axis=1))
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]
