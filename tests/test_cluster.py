"""On worker processes that the tests start, on the loopback address."""

import os
import signal
from functools import partial
from itertools import count

import pytest
from numpy.testing import assert_allclose
from partitioned import cut, dask, mixed_table, small_sample  # noqa: F401

import minrisk as mr

distributed = pytest.importorskip("distributed")
TABLE = mixed_table().dropna()
PREDICTORS = ["a", "b", "colour"]
EDGES = (0, 500, 1000, 1500, 2000, len(TABLE))


def end_a_worker_in_the_third_pass(monkeypatch, marker):
    from minrisk.runtime.partitions import Partitions

    reduce, passes = Partitions.reduce, count(1)

    def deadly(function, number, *partition):
        if number == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return function(number, *partition)

    def patched(partitions, function, combine):
        return reduce(partitions, partial(deadly, function) if next(passes) == 3 else function, combine)

    monkeypatch.setattr(Partitions, "reduce", patched)


def test_a_cluster_gives_the_same_answers_though_a_worker_dies(tmp_path, monkeypatch):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "local_directory": tmp_path,
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
        dask.config.set(scheduler=client.get),
    ):
        before = set(client.run(os.getpid).values())
        table = cut(TABLE, EDGES).persist()
        end_a_worker_in_the_third_pass(monkeypatch, tmp_path / "ended")
        spread = mr.LinearClassifier().fit(table[PREDICTORS], table.event)
        assert len(before - set(client.run(os.getpid).values())) == 1
        local = mr.LinearClassifier().fit(TABLE[PREDICTORS], TABLE.event)
        assert_allclose(spread.coef_, local.coef_, rtol=1e-6)
        assert_allclose(spread.summary().se, local.summary().se, rtol=1e-6)

        # Whatever goes to a worker must survive pickling.
        table = cut(TABLE, (0, 1000, len(TABLE))).persist()
        model = mr.LinearRegressor(mr.Quantile(0.713), formula="bs(a, df=4) + b")
        assert_allclose(
            model.fit(table, table.amount).summary().se,
            model.fit(TABLE, TABLE.amount).summary().se,
            rtol=1e-6,
        )
        rule = mr.DecisionRule(mr.LinearClassifier(alpha=[0.1, 0.001], cv=2), max_reject_rate=0.1)
        found = rule.fit(table[PREDICTORS], table.kind, groups=table.group).evaluate(table, table.kind)
        assert found.mean_cost == pytest.approx(rule.evaluate(TABLE, TABLE.kind).mean_cost)
        assert (rule.predict(table).compute() == rule.predict(TABLE)).all()
