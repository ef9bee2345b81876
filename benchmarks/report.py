"""A race's ratios and verdicts, as plain values and as a table."""

from dataclasses import asdict
from typing import Any

from benchmarks.race import Race

HEADINGS = ("contender", "time", "runs", "tolerance", "gap", "speed-up", "target", "memory", "limit")
VERDICTS = {True: " met", False: " MISSED", None: ""}


def summarise(race: Race) -> dict[str, Any]:
    peer_seconds = {
        name: measurement.seconds
        for name, measurement in race.measurements.items()
        if race.job.contender(name).is_peer and measurement.seconds
    }
    fastest_peer = min(peer_seconds, key=peer_seconds.__getitem__, default=None)
    best_seconds = min(peer_seconds.values(), default=None)
    return {
        "job": race.job.name,
        "description": race.job.description,
        "max_gap": race.job.max_gap if race.job.gap else None,
        "fastest_peer": fastest_peer,
        "contenders": [_judge(race, name, best_seconds) for name in race.measurements],
    }


def _judge(race: Race, name: str, peer_seconds: float | None) -> dict[str, Any]:
    contender, measurement = race.job.contender(name), race.measurements[name]
    seconds, peak, target = measurement.seconds, measurement.peak_bytes, contender.target
    speedup = peer_seconds / seconds if peer_seconds and seconds else None
    memory_limit = None if contender.is_peer else race.memory_limit
    return {
        "name": name,
        **asdict(measurement),
        "speedup": speedup,
        "target": str(target) if target else None,
        "target_met": target.is_met(seconds, speedup) if target and seconds else None,
        "memory_limit_bytes": memory_limit,
        "memory_limit_met": peak <= memory_limit if memory_limit and peak is not None else None,
    }


def render(summary: dict[str, Any]) -> str:
    contenders = summary["contenders"]
    rows = [HEADINGS, *map(_cells, contenders)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [f"{summary['job']}: {summary['description']}"]
    for name, *cells in rows:
        lines.append("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
    lines += [f"  {each['name']}: {each['problem']}" for each in contenders if each["problem"]]
    if summary["max_gap"]:
        lines.append(f"  Each at its loosest tolerance within a gap of {summary['max_gap']:g}.")
    if summary["fastest_peer"]:
        lines.append(f"  Speed-ups are over the fastest peer, {summary['fastest_peer']}.")
    return "\n".join(lines) + "\n"


def _cells(result: dict[str, Any]) -> tuple[str, ...]:
    return (
        result["name"],
        _duration(result["seconds"]),
        _optional(result["runs"] or None, "{}"),
        _optional(result["tolerance"], "{:.0e}"),
        _optional(result["gap"], "{:.1e}"),
        _optional(result["speedup"], "{:.2f}x"),
        _optional(result["target"], "{}") + VERDICTS[result["target_met"]],
        _megabytes(result["peak_bytes"]),
        _megabytes(result["memory_limit_bytes"]) + VERDICTS[result["memory_limit_met"]],
    )


def _optional(value: Any, template: str) -> str:
    return "-" if value is None else template.format(value)


def _megabytes(size: int | None) -> str:
    return "-" if size is None else f"{size / 1e6:.1f} MB"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
