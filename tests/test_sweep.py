"""The sweep's plan, its accuracy check and its cache. Nothing here depends on a time."""

import json

from benchmarks.sweep import report
from benchmarks.sweep.__main__ import main
from benchmarks.sweep.plan import CASES, PLAN, TASKS


def test_every_task_is_in_the_plan():
    assert PLAN.keys() == TASKS.keys()


def test_a_faster_peer_counts_only_if_it_is_accurate():
    peers = {"rough": {"seconds": 0.1, "gap": 1e-3}, "close": {"seconds": 3.0, "gap": 1e-7}}
    row = report.row(CASES["ols/small/C"], {"minrisk": {"seconds": 1.0, "gap": 0.0}, "peers": peers})
    assert row.ratio == 3
    assert row.cells[3] == "close, 3 s"


def test_a_peer_with_a_better_answer_is_reported():
    record = {"minrisk": {"seconds": 1.0, "gap": 0.0}, "peers": {"peer": {"seconds": 3.0, "gap": -1e-3}}}
    assert "less accurate" in report.row(CASES["ols/small/C"], record).cells[2]


def test_a_case_is_measured_once(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.sweep.__main__.use_race_environment", lambda: None)
    main(["nnls/small/C", "--folder", str(tmp_path)])
    first = (tmp_path / "results.json").read_text()
    (peer,) = json.loads(first)["nnls/small/C"]["peers"].values()
    assert abs(peer["gap"]) < 1e-6
    main(["nnls/small/C", "--folder", str(tmp_path)])
    assert (tmp_path / "results.json").read_text() == first
