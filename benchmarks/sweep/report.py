"""The sweep's results as Markdown."""

from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

from benchmarks.sweep.tables import FORMS
from benchmarks.sweep.task import Case

HEADER = ("Case", "Table", "minrisk", "Fastest peer", "Times as fast", "Memory")


class Row(NamedTuple):
    ratio: float
    cells: tuple[str, ...]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def row(case: Case, record: dict[str, Any]) -> Row:
    """If no peer came within the gap, the least time that one spent makes a lower bound."""
    ours, max_gap, (n_rows, n_columns) = record["minrisk"], case.task.max_gap, case.shape
    table = f"{n_rows:,} \N{MULTIPLICATION SIGN} " + (
        "mixed" if FORMS[case.form][0] == "mixed" else f"{n_columns:,}"
    )
    if "failed" in ours:
        return Row(0.0, (case.name, table, ours["failed"], "", "", ""))
    own = "over " * ("overran" in ours) + duration(ours["seconds"])
    peers = {name: peer for name, peer in record["peers"].items() if "seconds" in peer}
    if max(ours.get("gap", 0), -min((p.get("gap", 0) for p in peers.values()), default=0)) > max_gap:
        own += ", less accurate"
    memory = "" if ours.get("bytes") is None else f"{ours['bytes'] / 1e6:.0f} MB"
    if not peers:
        return Row(inf, (case.name, table, own, "none", "", memory))
    accurate = [name for name, peer in peers.items() if peer.get("gap", inf) <= max_gap]
    name = min(accurate or peers, key=lambda name: peers[name]["seconds"])
    ratio, peer = peers[name]["seconds"] / ours["seconds"], peers[name]
    note = "" if accurate else ", stopped" if "overran" in peer else f", gap {peer['gap']:.1g}"
    shown = "over " * (not accurate) + (f"{ratio:.2g}" if ratio < 10 else f"{ratio:.0f}")
    return Row(ratio, (case.name, table, own, f"{name}, {duration(peer['seconds'])}{note}", shown, memory))


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown(rows: Iterable[Row]) -> str:
    return "\n".join(map(line, [HEADER, ["---"] * len(HEADER), *(each.cells for each in rows)]))
