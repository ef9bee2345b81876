"""Where values fall along the side of a chart, from 0 to 100, and the ticks that say so."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from math import ceil, floor, log10
from typing import Any

import numpy as np
from scipy.special import logit

from minrisk.plots.canvas import log_scale_from

Array = np.ndarray
_LETTER, _SPACE = 2.9, 5.0  # In hundredths of the narrowest chart.
_DAY = np.timedelta64(86_400, "s")


@dataclass(frozen=True)
class Scale:
    """ticks: values and their labels, in the order in which they get a place.

    is_even: whether they are equally far apart, and should stay so when some have no room.
    """

    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]] = field(default_factory=list)
    forward: Callable[[Any], Any] = np.positive
    is_even: bool = False

    def __call__(self, values: Any) -> Array:
        """What is far outside, or no number, stays within what a browser can draw."""
        low, high = self.forward(self.low), self.forward(self.high)
        places = 100 * (self.forward(np.asarray(values, dtype=np.float64)) - low) / (high - low)
        return np.clip(np.nan_to_num(places), -1000, 1100).round(2)

    def placed_ticks(self, is_upright: bool = False, share: float = 1.0) -> list[tuple[float, str]]:
        """Those whose labels have room, even on a phone, if the scale has this share of the width."""
        kept: list[tuple[float, str]] = []
        least = max((len(label) for _, label in self.ticks), default=0) * self.is_even
        for value, label in self.ticks:
            place = float(self(value))
            letters = (max(least, len(label + text) / 2) for _, text in kept)
            needs = (12 if is_upright else _SPACE + _LETTER / share * count for count in letters)
            if 0 <= place <= 100 and all(abs(place - p) >= need for (p, _), need in zip(kept, needs)):
                kept.append((place, label))
        return sorted(kept)

    def reversed(self) -> "Scale":
        return replace(self, low=self.high, high=self.low)


def number(value: float, digits: int = 3) -> str:
    if not np.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e12 else f"{value + 0.0:,.{digits}g}"


def _tick(value: float, largest: float = 0.0) -> tuple[float, str]:
    """In the unit that suits the `largest` tick, or itself."""
    for least, size, unit in ((1e9, 1e9, "bn"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if value and least <= (largest or abs(value)) < 1e12:
            return value, f"{value / size:.12g}{unit}"
    return value, f"{value + 0.0:.12g}".replace("e-0", "e-")


def _span(values: Iterable[Any], padding: float = 0.0) -> tuple[float, float]:
    known = np.concatenate([np.ravel(part) for part in values]).astype(np.float64)
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    if high - low <= 1e-12 * max(abs(low), abs(high), 1e-280):
        return low - (room := abs(low) / 10 or 1.0), high + room
    return low - padding * (high - low), high + padding * (high - low)


def _round_values(low: float, high: float, least_step: float = 0.0) -> list[float]:
    unit = 10.0 ** floor(log10((high - low) / 6))
    step = max(next(unit * k for k in (1, 2, 5, 10) if (high - low) / (unit * k) <= 6), least_step)
    return [step * k for k in range(ceil(low / step - 1e-9), floor(high / step + 1e-9) + 1)]


def linear(label: str, *values: Any, padding: float = 0.05, is_whole: bool = False) -> Scale:
    low, high = _span(values, padding)
    ticks = sorted(_round_values(low, high, float(is_whole)), key=abs)
    return Scale(label, low, high, [_tick(value, abs(ticks[-1])) for value in ticks], is_even=True)


def logarithmic(label: str, *values: Any, straight_below: float | None = None) -> Scale:
    """Zero has a place too, on a scale that turns straight near it."""
    low, high = _span(values)
    least = low if low > 0 else straight_below or high / 1000
    powers = np.arange(floor(log10(least)), ceil(log10(high)) + 1)
    if len(powers) > 8:
        powers = powers[powers % ceil(len(powers) / 6) == 0]
    steps = (1, 2, 5) if high < 30 * least else (1, 3) if high < 1000 * least else (1,)
    ticks = [_tick(0.0), *(_tick(step * 10.0**power) for step in steps for power in powers)]
    forward: Any = np.log if low > 0 else lambda x: np.arcsinh(x / least)
    return Scale(" ".join([label, "(log scale)"]).strip(), low, high, ticks[bool(low > 0) :], forward)


def suiting(label: str, values: Array, is_whole: bool = False) -> Scale:
    """Logarithmic, where the positive values are of very different sizes."""
    if (below := log_scale_from(values)) is not None:
        return logarithmic(label, values / 1.15, values * 1.15, straight_below=below)
    return linear(label, values, is_whole=is_whole)


def log_odds(label: str, values: Array) -> Scale:
    """For probabilities, where much happens near 0 and 1."""
    tail = 10.0 ** -np.arange(1, 8)
    ticks = [(p, f"{p:.8g}") for p in (0.5, *np.column_stack([tail, 1 - tail]).ravel())]
    return Scale(label, *_span([values]), ticks, logit)


def dates(label: str, days: Array) -> Scale:
    """Of days since 1970. Ticks are at the coarsest unit of which there are a few."""
    low, high = _span([days])
    first, last = (np.datetime64(round(86_400 * end), "s") for end in (low, high))
    for unit in "YMDm":
        starts = np.arange(first.astype(f"M8[{unit}]"), last.astype(f"M8[{unit}]") + 1)
        if len(starts := starts[starts >= first]) >= 2:
            break
    starts = starts[:: max(ceil(len(starts) / (5 if unit == "Y" else 3)), 1)]
    values = (starts.astype("M8[s]") - np.datetime64(0, "s")) / _DAY
    return Scale(label, low, high, [(value, str(t).rpartition("T")[2]) for value, t in zip(values, starts)])
