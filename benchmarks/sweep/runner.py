"""Measuring cases in worker processes, which are replaced if they overrun, and keeping the results."""

import json
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

from benchmarks.sweep import worker
from benchmarks.sweep.tables import FORMS
from benchmarks.sweep.task import Case

OUR_LIMIT, PEER_LIMIT = 60, 8  # Seconds for one rung, with its repeats.
Record = dict[str, Any]


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder, self.pool, self.pid = folder, None, 0

    def run(self, limit: float, function: Any, name: str, *arguments: Any) -> Any:
        if self.pool is None:
            context = multiprocessing.get_context("spawn")
            self.pool = ProcessPoolExecutor(1, context, worker.begin, (str(self.folder),))
            self.pid = self.pool.submit(os.getpid).result()
        try:
            self.pool.submit(worker.load, name).result()
            return self.pool.submit(function, name, *arguments).result(limit)
        except (TimeoutError, BrokenProcessPool):
            self.stop()
            raise

    def stop(self) -> None:
        if self.pool is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)  # The worker leads a group, with any children of its own.
            self.pool.shutdown()
            self.pool = None


class Sweep:
    """`records[case]` has the "reference", and a record each for "minrisk" and for the "peers" by name."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.file = folder / "results.json"
        self.records: dict[str, Record] = json.loads(self.file.read_text()) if self.file.exists() else {}
        # Measuring memory slows the allocator for good, so it has a process of its own.
        self.workers = {role: Worker(folder.resolve()) for role in ("minrisk", "peers", "memory")}

    def close(self) -> None:
        for each in self.workers.values():
            each.stop()

    def save(self) -> None:
        (draft := self.file.with_suffix(".tmp")).write_text(json.dumps(self.records))
        draft.replace(self.file)

    def is_done(self, case: Case) -> bool:
        return self.records.get(case.name, {}).keys() >= {"minrisk", "peers"}

    def measure(self, case: Case) -> None:
        """Whatever the case's record still lacks."""
        record, task = self.records.setdefault(case.name, {}), case.task
        if "minrisk" not in record:
            record["minrisk"] = self._ours(case, record)
            self.save()
        if "peers" not in record:
            peers, best = {}, inf
            for k, first in self._worth_racing(case):
                found = peers[task.peers[k].name] = self._climb(case, k, record.get("reference"), best, first)
                found.pop("scores", None)
                best = min(best, found["seconds"]) if found.get("gap", inf) <= task.max_gap else best
            record["peers"] = peers
            self.save()

    def _worth_racing(self, case: Case) -> list[tuple[int, int]]:
        """Peers and their first rungs. Other forms and the large size learn from the usual table's race."""
        peers, kind = case.task.peers, FORMS[case.form][0]
        form = next(form for form in FORMS if FORMS[form][0] == kind)
        known = self.records.get(Case(case.task, "usual", form).name, {}).get("peers", {})
        known = {name: peer for name, peer in known.items() if peer.get("gap", inf) <= case.task.max_gap}
        if case.size in ("small", "wide") or not known:
            return [(k, 0) for k in range(len(peers))]
        best = min(peer["seconds"] for peer in known.values())
        return [
            (k, max(peer.tolerances.index(known[peer.name]["tolerance"]) - (case.size == "large"), 0))
            for k, peer in enumerate(peers)
            if peer.name in known and known[peer.name]["seconds"] < 1.5 * best
        ]

    def _ours(self, case: Case, record: Record) -> Record:
        if "reference" not in record and len(case.task.ours.tolerances) > 1:
            with suppress(TimeoutError):
                record["reference"] = self.workers["minrisk"].run(OUR_LIMIT, worker.reference, case.name)
        found = self._climb(case, None, record.get("reference"), inf)
        if "scores" in found:
            record.setdefault("reference", found["scores"])
            del found["scores"]
            if case.size == "large" and case.form != "csv":
                arguments = (worker.memory, case.name, found["tolerance"])
                found["bytes"] = self.workers["memory"].run(2 * OUR_LIMIT, *arguments)
        return found

    def _climb(self, case: Case, peer: int | None, reference: Any, best: float, first: int = 0) -> Record:
        """Down the tolerances, until one is accurate or the contender can no longer beat `best`."""
        contender = case.task.ours if peer is None else case.task.peers[peer]
        role, limit = ("minrisk", OUR_LIMIT) if peer is None else ("peers", PEER_LIMIT)
        tried, failure = list[Record](), {}
        for tol in contender.tolerances[first:]:
            try:
                found = self.workers[role].run(limit, worker.attempt, case.name, peer, tol, reference, best)
            except TimeoutError:
                return {"seconds": max(limit / 2, *(each["seconds"] for each in tried), 0), "overran": True}
            except Exception as error:  # A peer may be missing, or may not take this form or tolerance.
                failure = {"failed": f"{type(error).__name__}: {error}"[:200]}
                continue
            if found["gap"] <= case.task.max_gap or found["seconds"] > best:
                return found
            tried.append(found)
        return min(tried, key=lambda each: each["gap"], default=failure)
