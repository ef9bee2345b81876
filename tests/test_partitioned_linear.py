import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import N_ROWS, PREDICTORS, cut, dask, fit_both, mixed_table, small_sample  # noqa: F401
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

import minrisk as mr

da = pytest.importorskip("dask.array")
TABLE = mixed_table()
PLAIN = ["a", "b", "stamp"]


def assert_same_fit(local, spread, rtol=1e-6):
    assert spread.terms_ == local.terms_
    assert spread.converged_
    assert_allclose(spread.coef_, local.coef_, rtol=rtol, atol=rtol * 1e-3)
    expected, found = local.summary(), spread.summary()
    assert_allclose(found.se, expected.se, rtol=rtol)
    for name in ("deviance", "null_deviance", "aic", "dispersion", "df_resid"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=rtol)


GLMS = {
    "least squares": (mr.LinearRegressor(), "amount"),
    "no intercept": (mr.LinearRegressor(fit_intercept=False, columns=mr.Columns(ignore=["stamp"])), "amount"),
    "logistic": (mr.LinearClassifier(), "event"),
    "probit": (mr.LinearClassifier(link="probit"), "event"),
    "multinomial": (mr.LinearClassifier(), "kind"),
    "poisson": (mr.LinearRegressor("poisson", standard_errors="quasi"), "count"),
    "gamma": (mr.LinearRegressor("gamma"), "size"),
    "negative binomial": (mr.LinearRegressor("negative_binomial"), "count"),
    "sandwich": (mr.LinearClassifier(standard_errors="hc1"), "event"),
    "multinomial sandwich": (mr.LinearClassifier(standard_errors="hc0"), "kind"),
    "formula": (mr.LinearClassifier(formula="bs(a, df=5) + poly(gappy, 2) + b * C(colour)"), "event"),
    "natural spline": (mr.LinearRegressor(formula="ns(exp(a), df=4) + scale(stamp)"), "amount"),
    "ridge": (mr.LinearClassifier(alpha=0.05), "kind"),
    "lasso": (mr.LinearClassifier(penalty="lasso", alpha=0.02), "event"),
    "bounds": (mr.LinearRegressor(constraint=mr.Bounds(0, 0.3)), "amount"),
    "coordinate": (mr.LinearRegressor("poisson", solver="coordinate"), "count"),
    "near the median": (
        mr.LinearRegressor(mr.Quantile(0.5137), columns=mr.Columns(ignore=["colour"])),
        "amount",
    ),
    "quantile": (mr.LinearRegressor(mr.Quantile(0.87)), "amount"),
    "huber": (mr.LinearRegressor(mr.Huber(1.0)), "amount"),
    "hinge": (mr.LinearClassifier("hinge", alpha=0.01), "event"),
    "hinge classes": (mr.LinearClassifier("squared_hinge", alpha=0.01), "kind"),
}


@pytest.mark.parametrize("weights", [{}, {"sample_weight": "weight"}], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", GLMS)
def test_a_fit_in_partitions_is_the_fit_in_memory(name, weights):
    model, target = GLMS[name]
    assert_same_fit(*fit_both(model, TABLE, target, **weights))


@pytest.mark.parametrize("column", ["event", "a", "colour", "gappy"])
@pytest.mark.parametrize("edges", [(0, N_ROWS), range(0, N_ROWS + 1, 250)])
def test_neither_sorting_nor_partitioning_changes_a_fit(column, edges):
    local = fit_both(mr.LinearClassifier(), TABLE, "event")[0]
    spread = fit_both(mr.LinearClassifier(), TABLE.sort_values(column), "event", edges=edges)[1]
    assert_same_fit(local, spread)


@pytest.mark.parametrize("target", ["event", "kind"])
def test_clusters_may_lie_in_many_partitions(target, monkeypatch):
    monkeypatch.setattr("minrisk.inference.covariance._MOST_CLUSTER_SUMS", 1000)
    assert_same_fit(*fit_both(mr.LinearClassifier(), TABLE, target, groups="group", sample_weight="weight"))


def test_offsets_exposure_declared_levels_and_text():
    words = np.random.default_rng(0).choice(
        ["late", "calm", "storm", "ice", "fog", "dry", "wet"], (N_ROWS, 4)
    )
    table = TABLE.assign(note=[" ".join(row) for row in words], code=TABLE.group % 4)
    table.loc[N_ROWS - 1, "note"], table.loc[5, "note"] = "hail and ice", None
    columns = mr.Columns(exposure="exposure", categorical=["code"], text=["note"], base={"code": 2})
    model = mr.LinearRegressor("poisson", columns=columns, alpha=0.01)
    assert_same_fit(*fit_both(model, table, "count", ["a", "note", "code", "exposure"], offset="size"))


@pytest.mark.parametrize("target", ["event", "kind"])
@pytest.mark.parametrize("how", ["level", "mix", "alias"])
def test_degenerate_terms_are_named_as_in_memory(how, target):
    table = TABLE.assign(copy=2 * TABLE.a - TABLE.b, flat=3.0)
    if how == "level":
        table.loc[table.colour == "ochre", target] = table[target].iloc[0]
    if how == "mix":
        table["copy"] += np.where(table[target] == table[target].max(), np.arange(N_ROWS) % 7 == 0, 0)
    local, spread = fit_both(mr.LinearClassifier(), table, target, [*PREDICTORS, "copy", "flat"])
    assert_array_equal(spread.fitted_.status, local.fitted_.status)
    assert_same_fit(local, spread)


PATHS = {
    "lasso": (mr.LinearRegressor(penalty="lasso"), "amount", [*PLAIN, "colour"], {}),
    "imputed": (mr.LinearRegressor(penalty="elastic_net"), "amount", PREDICTORS, {"sample_weight": "weight"}),
    "logistic": (
        mr.LinearClassifier(penalty="lasso", alpha=np.geomspace(0.1, 1e-3, 10)),
        "event",
        PREDICTORS,
        {},
    ),
    "groups": (mr.LinearClassifier(alpha=[0.3, 0.01, 0.001]), "kind", PREDICTORS, {"groups": "group"}),
    "splitter": (mr.LinearRegressor(penalty="ridge", cv=TimeSeriesSplit(3)), "amount", PLAIN, {}),
    "shuffled": (
        mr.LinearRegressor("poisson", alpha=[1, 0.01], cv=KFold(3, shuffle=True, random_state=1)),
        "count",
        PREDICTORS,
        {"sample_weight": "weight"},
    ),
    "quantile": (
        mr.LinearRegressor(mr.Quantile(0.7), penalty="lasso", alpha=[0.1, 0.01], cv=2),
        "amount",
        PLAIN,
        {},
    ),
}


@pytest.mark.parametrize("name", PATHS)
def test_cross_validation_has_the_same_folds_and_choice(name):
    model, target, predictors, vectors = PATHS[name]
    local, spread = fit_both(model, TABLE, target, predictors, **vectors)
    assert_allclose(spread.path_.values, local.path_.values, rtol=1e-7)
    assert_allclose(spread.path_.cv_loss, local.path_.cv_loss, rtol=1e-5)
    assert spread.path_.chosen == local.path_.chosen
    assert_same_fit(local, spread)


@pytest.mark.parametrize("C", [0.1, [0.001, 1.0]])
def test_the_linear_svm(C):
    local, spread = fit_both(mr.SVMClassifier(C=C, cv=2), TABLE, "event")
    assert spread.C_ == local.C_
    assert_allclose(spread.coef_, local.coef_, rtol=1e-6, atol=1e-9)
    assert_allclose(spread.budget_, local.budget_, rtol=1e-6)


@pytest.mark.parametrize("solver", ["stochastic", "gradient", "quasi_newton", "subgradient"])
@pytest.mark.parametrize("target", ["event", "kind"])
def test_first_order_fits_agree_within_their_tolerance(solver, target):
    model = mr.LinearClassifier(alpha=1e-3, solver=solver, tol=1e-2 if solver == "subgradient" else 1e-3)
    table = TABLE.sort_values(target)
    exact = fit_both(mr.LinearClassifier(alpha=1e-3), table, target)[0]
    spread = fit_both(model, table, target)[1]
    assert spread.converged_
    assert spread.history_[-1] <= exact.history_[-1] * (1 + model.tol)


def test_ties_that_are_too_many_to_gather_still_give_the_minimum(monkeypatch):
    monkeypatch.setattr("minrisk.data.partitioned_design.MOST_GATHERED_ENTRIES", 100)
    table = TABLE.assign(amount=TABLE.amount.clip(lower=0.8))
    local, spread = fit_both(mr.LinearRegressor("absolute", standard_errors=None), table, "amount", PLAIN)
    assert_allclose(spread.fitted_.deviance, local.fitted_.deviance, rtol=2e-6)


def test_curves_are_close_to_those_in_memory():
    local, spread = fit_both(
        mr.LinearClassifier(formula="s(a) + s(b) + s(colour)"), TABLE, "event", groups="group"
    )
    rows = TABLE.dropna()[PREDICTORS]
    assert_allclose(spread.predict_proba(rows), local.predict_proba(rows), atol=0.02)


@pytest.mark.parametrize("form", ["blocks", "other chunks", "in memory", "unknown", "sparse", "float32"])
def test_arrays_may_be_cut_in_any_way(form):
    X, y = TABLE[["a", "b"]].to_numpy(np.float32 if form == "float32" else float), TABLE["count"].to_numpy()
    spread_X, spread_y = da.from_array(X, chunks=(700, 1)), da.from_array(y, chunks=700)
    if form == "other chunks":
        spread_y = spread_y.rechunk(450)
    if form == "in memory":
        spread_y = y
    if form == "unknown":
        spread_X, spread_y = cut(TABLE)[["a", "b"]].to_dask_array(), cut(TABLE, (0, 5, N_ROWS))["count"]
    if form == "sparse":
        spread_X = spread_X.rechunk({1: -1}).map_blocks(scipy.sparse.csr_matrix)
    model = mr.LinearRegressor("poisson")
    assert_same_fit(mr.LinearRegressor("poisson").fit(X, y), model.fit(spread_X, spread_y))
    assert_allclose(model.predict(spread_X).compute(), model.predict(X))


def test_predictions_stay_lazy_and_keep_their_model():
    reads = []
    table = cut(TABLE.dropna().reset_index(), (0, 0, 900, 2000)).map_partitions(
        lambda p: reads.append(1) or p
    )
    rows = table.compute()
    model = mr.LinearClassifier().fit(rows[PREDICTORS], rows.kind)
    methods = [
        "predict",
        "predict_proba",
        "predict_log_proba",
        "decision_function",
        "predict_interval",
        "explain",
    ]
    reads.clear()
    lazy = [getattr(model, name)(table) for name in methods] + [model.row_losses(table, table.kind)]
    expected = [getattr(model, name)(rows) for name in methods] + [model.row_losses(rows, rows.kind)]
    assert not reads
    model.fit(rows[PLAIN], rows.event)
    for found, wanted in zip(dask.compute(*lazy), expected):
        assert_allclose(found, wanted)


@pytest.mark.parametrize(
    ("model", "target", "most"),
    [
        (mr.LinearClassifier(), "event", 6),
        (mr.LinearRegressor(), "amount", 5),
        (mr.LinearRegressor(penalty="lasso"), "amount", 4),
        (mr.LinearClassifier(penalty="lasso", alpha=np.geomspace(0.1, 1e-3, 12), cv=3), "event", 14),
    ],
)
def test_passes_are_few_and_only_a_sample_of_rows_returns(model, target, most):
    big = mixed_table(1, 20_000)
    table = cut(big, (0, 8000, 20_000))
    with mr.count_passes() as passes:
        model.fit(table[PLAIN], table[target])
    assert passes.count <= most
    assert passes.bytes_returned < big[PLAIN].to_numpy().nbytes / 4


def test_a_table_within_the_sample_is_read_once():
    table = cut(TABLE[:500], (0, 250, 500))
    with mr.count_passes() as passes:
        spread = mr.LinearRegressor(penalty="lasso").fit(table[PLAIN], table.amount)
    assert passes.count == 1
    assert_allclose(
        spread.coef_, mr.LinearRegressor(penalty="lasso").fit(TABLE[PLAIN][:500], TABLE.amount[:500]).coef_
    )


@pytest.mark.parametrize(
    "model",
    [
        mr.LocalClassifier(),
        mr.SVMClassifier("rbf"),
        mr.BaggedClassifier(mr.LinearClassifier()),
        mr.LinearClassifier(early_stopping=True),
    ],
)
def test_a_model_that_needs_all_rows_says_so_before_any_work(model):
    table = cut(TABLE).map_partitions(lambda _: 1 / 0, meta=TABLE[:0])
    with pytest.raises(mr.InputError, match=r"needs all rows at once.*Use"):
        model.fit(table[PLAIN], table.event)


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        ({"a": np.inf}, mr.LinearRegressor(), "In partition 4: The column 'a' holds infinity"),
        ({"amount": np.nan}, mr.LinearRegressor(), "In partition 4: y is missing"),
        ({"amount": -1.0}, mr.LinearRegressor("poisson"), "In partition 4: .* negative in 1 row"),
        (
            {"a": np.nan},
            mr.LinearRegressor(columns=mr.Columns(missing="error")),
            "partition 4: .*'a' is missing",
        ),
        ({}, mr.LinearRegressor(alpha=[1, 2], cv=StratifiedKFold()), "needs all rows at once"),
    ],
)
def test_a_fault_is_named_with_its_partition(change, model, message):
    table = TABLE.assign(amount=TABLE["size"])
    for column, value in change.items():
        table.loc[2000, column] = value
    with pytest.raises(mr.InputError, match=message):
        model.fit(cut(table)[PLAIN], cut(table).amount)


def test_a_damaged_file_is_named(tmp_path):
    for k in range(5):
        TABLE[600 * k : 600 * (k + 1)].to_parquet(tmp_path / f"part.{k}.parquet")
    table = dask.dataframe.read_parquet(tmp_path)
    (tmp_path / "part.3.parquet").write_bytes(b"PAR1 not really")
    with pytest.raises(mr.InputError, match=r"Partition 3, from .*part\.3\.parquet, cannot be read"):
        mr.LinearRegressor().fit(table[PLAIN], table.amount)


def test_a_target_in_other_partitions_is_matched_by_position():
    X = cut(TABLE, (0, 1000, N_ROWS))[PLAIN]
    spread = mr.LinearRegressor().fit(X, cut(TABLE, (0, 2000, N_ROWS)).amount)
    assert_same_fit(mr.LinearRegressor().fit(TABLE[PLAIN], TABLE.amount), spread)
    with pytest.raises(mr.InputError, match="X has 3,000 rows but y has 2,500"):
        mr.LinearRegressor().fit(X, cut(TABLE, (0, 2000, 2500)).amount)


def test_categories_may_differ_between_partitions():
    parts = [TABLE[:1500].astype({"colour": "category"}), TABLE[1500:].astype({"colour": "category"})]
    table = dask.dataframe.from_map(lambda k: parts[k], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    with pytest.warns(mr.DataWarning):
        spread = mr.LinearRegressor().fit(table[PREDICTORS], table.amount)
    assert_same_fit(fit_both(mr.LinearRegressor(), pd.concat(parts), "amount")[0], spread)


def test_a_number_may_be_missing_in_a_whole_partition_of_another_type():
    table = TABLE.assign(gappy=TABLE.gappy.where(TABLE.index >= 1000))
    parts = [table[:1000].assign(gappy=None), table[1000:]]
    spread = dask.dataframe.from_map(lambda k: parts[k], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    with pytest.warns(mr.DataWarning):
        found = mr.LinearRegressor().fit(spread[["a", "gappy"]], spread.amount)
    assert_same_fit(fit_both(mr.LinearRegressor(), table, "amount", ["a", "gappy"])[0], found)


def test_rounding_does_not_move_a_knot_under_fractional_weights():
    model = mr.LinearClassifier(formula="a + bs(b, df=5)")
    assert_same_fit(*fit_both(model, TABLE, "event", sample_weight="weight"))
