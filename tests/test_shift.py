"""`detect_shift`, and the summaries that stand in for the training rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import minrisk as mr
from minrisk.assess.shift import binning, detection, permutation
from minrisk.assess.shift.profile import Profile

WORDS = np.array([f"word{k}" for k in range(300)])
KINDS = {
    "a": "number",
    "b": "number",
    "count": "number",
    "town": "category",
    "code": "category",
    "note": "text",
}


def mixed(rng, n_rows):
    a, words = rng.normal(size=n_rows), WORDS[rng.zipf(1.4, (n_rows, 5)) % 300].tolist()
    return pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(a + rng.normal(size=n_rows))),
            "count": rng.poisson(0.3, n_rows),
            "town": rng.choice(np.array(["Ayr", "Bath", "Cork", None]), n_rows, p=[0.6, 0.3, 0.02, 0.08]),
            "code": rng.integers(200, size=n_rows).astype(str),
            "note": list(map(" ".join, words)),
        }
    )


def counts(rng, n_rows):
    return scipy.sparse.csr_array(rng.poisson(0.5 / np.arange(1, 401), (n_rows, 400)))


CHANGES = {
    "level": ("a", lambda rng, t: t.assign(a=t.a + 0.6)),
    "spread": ("a", lambda rng, t: t.assign(a=t.a * 1.8)),
    "shape": ("a", lambda rng, t: t.assign(a=np.sign(t.a) * 0.95 + 0.3 * rng.normal(size=len(t)))),
    "gaps": ("b", lambda rng, t: t.assign(b=t.b.mask(rng.random(len(t)) < 0.3))),
    "dependence": ("a", lambda rng, t: t.assign(a=-t.a)),
    "new level": ("town", lambda rng, t: t.assign(town=t.town.mask(rng.random(len(t)) < 0.15, "Deal"))),
    "new words": ("note", lambda rng, t: t.assign(note=t.note.str.replace("word2 ", "other "))),
}


def test_false_alarms_come_about_5_percent_of_the_time(rng):
    """Other sizes and kinds of table by turns; `benchmarks/shift_alarms.py` has each on its own."""
    table, p_values = mixed(rng, 5000), []
    for _ in range(100):
        rows = table.iloc[rng.choice(5000, 140, replace=False)]
        p_values.append(mr.detect_shift(rows[:100], rows[100:]).p_value)
        for n_train, n_new in ((12, 9), (40, 40), (60, 5), (30, 50)):
            X = rng.standard_cauchy((n_train + n_new, 2)).cumsum(axis=1)
            p_values.append(mr.detect_shift(X[:n_train], X[n_train:], level=1e-9).p_value)
    assert 0.03 <= np.mean(np.less_equal(p_values, 0.05)) <= 0.07
    assert 0.44 <= np.mean(np.less_equal(p_values, 0.5)) <= 0.56


def test_shuffling_blocks_of_rows_keeps_the_level(rng, monkeypatch):
    monkeypatch.setattr(permutation, "_BLOCKS", 50)
    tables = (np.sort(rng.exponential(size=(2, 500)), axis=1) for _ in range(400))
    p_values = np.array([mr.detect_shift(old, new, level=1e-9).p_value for old, new in tables])
    assert 0.02 <= np.mean(p_values <= 0.05) <= 0.08


@pytest.mark.filterwarnings("ignore:About .* unlike any")
@pytest.mark.parametrize("kind", CHANGES)
def test_each_kind_of_change_is_found_and_named(rng, kind):
    column, change = CHANGES[kind]
    shift = mr.detect_shift(mixed(rng, 600), pl.from_pandas(change(rng, mixed(rng, 500)))[:, ::-1])
    assert shift.p_value < 0.001
    assert set(shift.columns) == ({"a", "b"} if kind == "dependence" else {column})
    assert shift.changes[0].kind == ("level" if kind.startswith("new") else kind)
    assert f"{column}: " in repr(shift)


def test_a_change_that_only_three_columns_together_show(rng):
    X, X_new = rng.normal(size=(2, 400, 6))
    X_new[:, 2] = np.abs(X_new[:, 2]) * np.sign(X_new[:, 0] * X_new[:, 1])
    assert mr.detect_shift(X, X_new).p_value < 0.01


def test_columns_come_most_shifted_first_whatever_their_units(rng):
    X, X_new = rng.normal(size=(2, 1500, 6))
    X_new += [0, 0.3, 0, 1, 0, 0.6]
    shift = mr.detect_shift(X, X_new)
    assert shift.columns == ["x3", "x5", "x1"]
    rescaled = mr.detect_shift(
        *(table * [1, 1e9, 1, 1e-9, 1, 1] + [1.7e9, 0, 0, 0, 0, 0] for table in (X, X_new))
    )
    assert rescaled.columns == shift.columns
    assert_allclose(rescaled.weights, shift.weights, rtol=0.05)


def test_without_a_shift_nothing_is_named_and_every_weight_is_1(rng):
    table = mixed(rng, 300).assign(constant=1.0, empty=np.nan)
    for shift in (mr.detect_shift(table, table), mr.detect_shift(table[["constant"]], table[:1])):
        assert (shift.p_value > 0.9, shift.columns) == (True, [])
        assert_array_equal(shift.weights, np.ones(300))


@pytest.mark.parametrize("most_rows", [100_000, 2500])
def test_weights_follow_the_true_density_ratio(rng, monkeypatch, most_rows):
    monkeypatch.setattr(detection, "MOST_ROWS", most_rows)
    covariance, move = np.array([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]]), np.array([0.5, 0, 0])
    X, X_new = rng.multivariate_normal(np.zeros(3), covariance, (2, 5000))
    shift = mr.detect_shift(X, X_new + move)
    assert shift.columns == ["x0"]
    assert shift.weights.mean() == pytest.approx(1)
    assert np.corrcoef(np.log(shift.weights), X @ np.linalg.solve(covariance, move))[0, 1] > 0.97
    assert_allclose(np.average(X, axis=0, weights=shift.weights), move, atol=0.08)


def test_a_weighted_refit_does_better_on_the_new_rows(rng):
    X, X_new = rng.normal(0, 1, (2000, 1)), rng.normal(1, 0.5, (2000, 1))
    errors = [
        np.mean((mr.LinearRegressor().fit(X, X[:, 0] ** 2, weights).predict(X_new) - X_new[:, 0] ** 2) ** 2)
        for weights in (None, mr.detect_shift(X, X_new).weights)
    ]
    assert errors[1] < errors[0] / 5


def test_rows_that_training_has_nothing_like_are_pointed_out(rng):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=400), "x": rng.normal(size=400)})
    with pytest.warns(mr.MinriskWarning, match="unlike any training rows"):
        assert mr.detect_shift(days[:300], days[300:]).columns == ["day"]
    assert not mr.detect_shift(days[:300], days[300:][["x"]], columns=mr.Columns(ignore=["day"])).shifted


def test_sparse_oddities_give_the_dense_result_and_stay_as_they_are(rng, monkeypatch):
    X, X_new = counts(rng, 800), counts(rng, 800).toarray()
    X_new[:, 300] += rng.random(800) < 0.06
    dense = mr.detect_shift(X.toarray(), X_new)
    monkeypatch.setattr("minrisk.data.table.SMALL", 0)
    parts = X.data.repeat(2) / 2, X.indices.repeat(2).astype(np.int64), 2 * X.indptr.astype(np.int64)
    for part in parts:
        part.flags.writeable = False
    halves = scipy.sparse.csr_array(parts, shape=X.shape)
    sparse = mr.detect_shift(halves, scipy.sparse.coo_matrix(X_new))
    assert sparse.columns == dense.columns == ["x300"]
    assert sparse.p_value == pytest.approx(dense.p_value)
    assert_allclose(sparse.weights, dense.weights, rtol=1e-4)
    assert halves.nnz == 2 * X.nnz


@pytest.mark.filterwarnings("ignore:About .* unlike any")
def test_lists_of_texts_and_codes_that_are_declared_categories(rng):
    texts = mixed(rng, 600).note
    assert mr.detect_shift(texts[:300].tolist(), texts[300:].str.replace("word2 ", "other ")).p_value < 0.001
    codes, columns = rng.integers(100, size=(2, 3000, 1)), mr.Columns(categorical=[0])
    assert mr.detect_shift(codes[0], codes[1] | 1, columns=columns).columns == ["x0"]


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (pd.DataFrame({"a": [1.0]}), "lacks 'b'"),
        (np.ones((2, 3)), "2 columns but X_new has 3"),
        (pd.DataFrame({"a": [1.0], "b": [np.inf]}), "'b' holds infinity"),
        (pd.DataFrame({"a": [1.0], "b": ["high"]}), "'b' must hold numbers"),
        (np.ones((0, 2)), "0 rows"),
    ],
)
def test_faults_are_named(new, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.detect_shift(pd.DataFrame({"a": [1.0, 2], "b": [3.0, 1]}), new)


def test_summaries_raise_no_false_alarm_on_small_or_huge_tables(rng):
    table = pl.from_pandas(mixed(rng, 60_000))
    for n_train in (3, 30, 300, 3000, 20_000):
        profile = Profile.learn(table[:n_train], KINDS)
        for n_new in (1, 1, 2, 5, 5, 20, 20, 100, 100, 1000, 40_000):
            assert profile.departures(table[20_000:].sample(n_new, seed=int(rng.integers(1e6)))) == []
    slightly = table[20_000:].with_columns(pl.col("a") + 0.1)
    assert profile.departures(slightly) == []
    assert mr.detect_shift(table[:20_000, :1], slightly[:, :1]).shifted


@pytest.mark.parametrize("kind", CHANGES)
def test_summaries_find_each_kind_of_change(rng, kind):
    column, change = CHANGES[kind]
    found = Profile.learn(mixed(rng, 1500), KINDS).departures(change(rng, mixed(rng, 1000)))
    assert [departure.column for departure in found] == [column]


def test_summaries_count_a_group_once_and_single_precision_as_double(rng):
    def visits():
        return pd.DataFrame({"a": rng.normal(size=30).repeat(200), "b": rng.integers(4, size=6000) / 10})

    profile = Profile.learn(visits(), dict.fromkeys("ab", "number"), np.arange(30).repeat(200))
    assert not any(profile.departures(visits().astype(np.float32)) for _ in range(5))


def test_summaries_hold_no_rows_value_and_no_rare_label(rng):
    table = mixed(rng, 200)
    table.loc[0, ["a", "town", "note"]] = 1e6, "Secret", "secret"
    profile = Profile.learn(table, KINDS)
    assert not np.isin(profile.cuts[:2], table[["a", "b"]]).any()
    assert profile.cuts.max() < 100
    assert "secret" not in str(profile.labels).lower()


def test_shift_sees_the_words_that_a_model_sees(rng):
    old, new = (
        pd.DataFrame({"note": ["".join(rng.choice(list(signs), 12)) for _ in range(300)]})
        for signs in ("你好世界天气很不错今", "你好世界天气很不错钱")
    )
    assert mr.NaiveBayes().fit(old, np.arange(300) % 2).likelihoods_ == {"note": "multinomial"}
    with pytest.warns(mr.MinriskWarning, match="unlike any training rows"):
        assert mr.detect_shift(old, new).columns == ["note"]
    assert [found.values for found in Profile.learn(old, {"note": "text"}).departures(new)] == [("今",)]


def test_a_text_may_have_no_words():
    marks, gaps = pd.DataFrame({"note": ["!", "?"] * 20}), pd.DataFrame({"note": [None] * 40})
    assert not mr.detect_shift(marks, marks, columns=mr.Columns(text="note")).shifted
    with pytest.warns(mr.MinriskWarning, match="unlike any training rows"):
        assert mr.detect_shift(marks, gaps, columns=mr.Columns(text="note")).shifted
    assert [found.kind for found in Profile.learn(marks, {"note": "text"}).departures(gaps)] == ["missing"]


@pytest.mark.parametrize("n_new", [2, 4])
def test_every_split_is_drawn_equally_often(rng, n_new):
    splits = permutation.draw_splits(np.arange(6) < n_new, 30_000, rng)
    kinds, counts = np.unique(splits, axis=1, return_counts=True)
    assert kinds.shape[1] == 15
    assert np.all(kinds.sum(axis=0) == n_new)
    assert np.abs(counts - 2000).max() < 180


@pytest.mark.parametrize("scale", [1e-300, 1e-42, 1.0, 1e300])
def test_bins_agree_with_a_binary_search(rng, scale):
    values = rng.standard_t(1.5, 40_000)
    for column in (
        values,
        values.round(),
        1e6 + values,
        np.where(values > 0, np.nan, values),
        np.fmax(values, -0.0),
    ):
        edges, counts = binning.quantile_bins(column := column * scale)
        expected = np.where(np.isnan(column), len(edges) + 1, edges.searchsorted(column))
        assert np.array_equal(binning.bins(column, edges), expected)
        assert np.array_equal(counts, np.bincount(expected, minlength=len(edges) + 2))
