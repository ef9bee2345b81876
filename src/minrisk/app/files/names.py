"""Matching what a user or a file spells one way to a name that is spelt another."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_TRUTH_VALUES = {"false": 0, "true": 1}


def label_key(label: object) -> Hashable:
    """Equal for labels that differ only as a spreadsheet rewrites them: 'TRUE' and 'true', '07' and '7.0'."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    return Decimal(text.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(text) else _TRUTH_VALUES.get(text, text)


def column_key(name: object) -> str:
    """Equal for 'Blood Pressure' and 'blood_pressure'."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def matcher(known: Iterable[Any], key: Callable[[Any], Hashable] = label_key) -> Callable[[str], Any]:
    """A function from a spelling to the known name: the exact one, else the only similar one, else None."""
    exact = {str(name): name for name in known}
    similar = defaultdict(list)
    for name in exact.values():
        similar[key(name)].append(name)

    def match(spelling: str) -> Any:
        if spelling in exact:
            return exact[spelling]
        candidates = similar.get(key(spelling), [])
        return candidates[0] if len(candidates) == 1 else None

    return match
