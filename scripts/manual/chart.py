"""A chart of the races in docs/speed.md, read from its tables so that each figure stands once."""

import io
import re
from typing import NamedTuple

from matplotlib.figure import Figure

_MET, _MISSED = "#0072b2", "#d55e00"


class Race(NamedTuple):
    section: str
    job: str
    ratio: float
    target: float | None
    is_missed: bool


def read_races(markdown: str) -> list[Race]:
    """The rows that name a job and give a ratio, in every table with a column "Times as fast"."""
    races, section, header = [], "", []
    for line in markdown.splitlines():
        if line.startswith("## "):
            section = line.removeprefix("## ")
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")] if line.startswith("|") else []
        if not (cells and header):
            header = cells
            continue
        row, job = dict(zip(header, cells)), re.match(r"`(\w+)`", cells[0])
        if job and (ratio := _first_number(row.get("Times as fast", ""))):
            target = row.get("Target", "")
            races.append(Race(section, job[1], ratio, _first_number(target), "missed" in target))
    return races


def _first_number(cell: str) -> float | None:
    number = re.match(r"\d[\d,]*(\.\d+)?", cell)
    return float(number[0].replace(",", "")) if number else None


def draw_races(races: list[Race]) -> bytes:
    """An SVG with a bar from 1 to each ratio."""
    figure = Figure((8, 1.2 + 0.2 * (len(races) + 1.4 * len({race.section for race in races}))))
    figure.set_layout_engine("constrained")
    ax, place, places, section = figure.subplots(), 0.0, [], None
    for race in races:
        if race.section != section:
            section, place = race.section, place + 1.4
            ax.text(1.06, place - 1, section, weight="bold", size=9, va="center", parse_math=False)
        ax.barh(place, race.ratio - 1, 0.7, left=1, color=_MISSED if race.is_missed else _MET)
        ax.text(1.1 * max(race.ratio, race.target or 1, 1), place, f"{race.ratio:g}", size=9, va="center")
        if race.target:
            ax.plot(race.target, place, "|", color="black", markersize=11, markeredgewidth=1.5)
        places.append(place)
        place += 1
    ratios = [race.ratio for race in races]
    ax.set(xscale="log", xlim=(0.7 * min(*ratios, 1), 2 * max(ratios)), ylim=(place, -0.5))
    ax.set_xlabel("Times as fast as the peer. A black tick is the target, and orange bars miss it.")
    ax.set_yticks(places, [race.job for race in races], size=9, family="monospace")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    ax.tick_params(labeltop=True, left=False)
    ax.axvline(1, color="gray", linewidth=0.8)
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    ax.spines[["left", "right", "top"]].set_visible(False)
    figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return stream.getvalue()
