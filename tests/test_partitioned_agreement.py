"""Cases in which a fit on partitions once differed from the fit in memory, or took many passes."""

import signal
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from partitioned import N_ROWS, cut, dask, dd, fit_both, mixed_table, small_sample  # noqa: F401

import minrisk as mr
from minrisk.data import value_tally
from minrisk.models import penalised
from minrisk.runtime.lockstep import Lockstep

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.MinriskWarning")
TABLE, PLAIN, HALVES = mixed_table(), ["a", "b"], (0, 1700, N_ROWS)


@pytest.mark.parametrize(
    ("loss", "link"), [("inverse_gaussian", None), ("gamma", "inverse_squared"), ("squared", "log")]
)
def test_steps_that_converge_slowly_go_as_far_as_in_memory(loss, link):
    local, spread = fit_both(mr.LinearRegressor(loss, link=link), TABLE, "size", [*PLAIN, "colour"], HALVES)
    assert_allclose(spread.coef_, local.coef_, rtol=1e-6)


@pytest.mark.parametrize("vectors", [{}, {"sample_weight": "weight"}])
def test_a_smooth_of_few_values_has_the_same_coefficients(vectors):
    table = TABLE.assign(a=TABLE.a.round(2), amount=TABLE.amount + 3 * np.sin(2 * TABLE.a))
    local, spread = fit_both(
        mr.LinearRegressor(formula="s(a) + b"), table, "amount", PLAIN, HALVES, **vectors
    )
    assert_allclose(spread.coef_, local.coef_, rtol=1e-6, atol=1e-9)


def test_a_smooth_of_many_values_has_nearly_the_same_curve(monkeypatch):
    monkeypatch.setattr(value_tally, "MOST_VALUES", 2000)
    table = TABLE.assign(amount=TABLE.amount + 3 * np.sin(2 * TABLE.a))
    local, spread = fit_both(mr.LinearRegressor(formula="s(a) + b"), table, "amount", PLAIN, HALVES)
    assert np.std(spread.predict(table[PLAIN]) - local.predict(table[PLAIN])) < 0.03


def test_a_negative_binomial_path_shares_its_passes():
    model = mr.LinearRegressor("negative_binomial", alpha=np.geomspace(1, 1e-3, 8), cv=2)
    with mr.count_passes() as passes:
        local, spread = fit_both(model, TABLE, "count", PLAIN, HALVES)
    assert_allclose(spread.path_.cv_loss, local.path_.cv_loss, rtol=1e-6)
    assert passes.count < 45


def test_a_hinge_with_few_rows_for_each_term():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 70))).add_prefix("x")
    table["y"] = table.x0 + table.pop("x1") > 0
    local, spread = fit_both(mr.SVMClassifier(C=0.1), table, "y", list(table)[:-1], (0, 300, 700))
    assert_allclose(spread.coef_, local.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "target"),
    [(mr.LinearRegressor(), "amount"), (mr.LinearClassifier(), "event"), (mr.NaiveBayes(), "kind")],
)
def test_score_takes_one_pass(model, target):
    model, table = model.fit(TABLE[PLAIN], TABLE[target]), cut(TABLE)
    with mr.count_passes() as passes:
        found = model.score(table[PLAIN], table[target], table.weight)
    assert found == pytest.approx(model.score(TABLE[PLAIN], TABLE[target], TABLE.weight), rel=1e-12)
    assert passes.count == 1


def shuffled(seed):
    """After a real shuffle, whose order a real scheduler varies only now and then."""
    rng = np.random.default_rng(seed)
    table = cut(TABLE[[*PLAIN, "amount", "event", "group", "weight"]], HALVES)
    table = table.shuffle("group", shuffle_method="disk")
    return table.map_partitions(
        lambda part: part.iloc[rng.permutation(len(part))], meta=table._meta, enforce_metadata=False
    )


def test_folds_do_not_move_when_a_shuffle_reorders_the_rows():
    model = mr.LinearClassifier(alpha=[0.1, 0.01], cv=2)
    first, second = (model.fit(t[PLAIN], t.event, t.weight).path_.cv_loss for t in map(shuffled, (0, 1)))
    assert_allclose(first, second, rtol=1e-8)


def test_a_quantile_of_reordered_rows():
    model, table = mr.LinearRegressor(mr.Quantile(0.8), alpha=0.01), shuffled(0)
    assert_allclose(model.fit(table[PLAIN], table.amount).coef_, model.fit(TABLE[PLAIN], TABLE.amount).coef_)


def test_rows_that_are_shuffled_apart_are_refused():
    table = cut(TABLE, HALVES).shuffle("group", shuffle_method="disk")
    with pytest.raises(mr.InputError, match="X and y cannot be paired"):
        mr.LinearRegressor().fit(table[PLAIN].to_dask_array(), table.amount.to_dask_array())
    both = table[[*PLAIN, "amount"]].to_dask_array()
    expected = mr.LinearRegressor().fit(TABLE[PLAIN], TABLE.amount)
    assert_allclose(mr.LinearRegressor().fit(both[:, :2], both[:, 2]).coef_, expected.coef_)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_leaves_no_task_waiting():
    lockstep, was_heard, ended = Lockstep(list), threading.Event(), threading.Semaphore(0)

    def task(k):
        try:
            if not lockstep.waiting:  # Whichever has the first turn.
                lockstep.ask(k)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            was_heard.wait(5)
        finally:
            ended.release()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            lockstep.together(task, [0, 1], 2)
    finally:
        signal.signal(signal.SIGINT, before)
    was_heard.set()
    assert all(ended.acquire(timeout=5) for _ in range(2))


def test_ctrl_c_just_as_requests_fall_due_leaves_no_task_waiting(monkeypatch):
    lockstep, ended = Lockstep(list), threading.Semaphore(0)

    def interrupt(_):
        raise KeyboardInterrupt

    def task(k):
        try:
            lockstep.ask(k)
        finally:
            ended.release()

    monkeypatch.setattr(lockstep, "_answer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lockstep.together(task, [0, 1], 2)
    assert all(ended.acquire(timeout=5) for _ in range(2))


@pytest.mark.parametrize("target", ["amount", "event", "quarter"])
def test_equal_lasso_solutions_are_settled_alike(target, monkeypatch):
    """Four levels, or four classes, can move together at no cost."""
    rng = np.random.default_rng(3)
    codes = rng.integers(4, size=N_ROWS)
    amount = TABLE.a + codes + rng.normal(size=N_ROWS)
    table = TABLE[PLAIN].assign(
        site=np.array(list("nesw"))[codes],
        amount=amount,
        event=amount > 1.5,
        quarter=pd.qcut(amount, 4, labels=False),
    )
    kind, columns = mr.LinearRegressor if target == "amount" else mr.LinearClassifier, [*PLAIN, "site"]
    local, spread = fit_both(kind(alpha=0.002, l1_ratio=1), table, target, columns, HALVES)
    backwards = kind(alpha=0.002, l1_ratio=1).fit(table[columns][::-1], table[target][::-1])
    assert_allclose(spread.coef_, local.coef_, atol=2e-6)
    assert_allclose(backwards.coef_, local.coef_, atol=2e-6)

    monkeypatch.setattr(penalised, "settle_ties", lambda coefs, *_: coefs)
    unsettled = kind(alpha=0.002, l1_ratio=1).fit(table[columns], table[target])
    method = "predict" if target == "amount" else "predict_proba"
    assert_allclose(getattr(unsettled, method)(table[columns]), getattr(local, method)(table[columns]))
    assert abs(unsettled.coef_).sum() == pytest.approx(abs(local.coef_).sum())
