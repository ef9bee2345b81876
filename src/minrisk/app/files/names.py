"""Matching what a user or a file spells one way to a name that is spelt another."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_TRUTH_VALUES = {"false": 0, "true": 1}
_YES = {
    *("true", "t", "yes", "y", "1", "1.0", "1,0"),
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "ja", "oui", "sí", "sì", "sim"),
}
_NO = {
    *("false", "f", "no", "n", "0", "0.0", "0,0"),
    *("falsch", "faux", "falso", "onwaar", "nein", "nee", "nej", "non", "não"),
}


def text_key(label: object) -> str:
    """Equal for labels that differ only in case, spacing, the width of letters or a period after a word."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def truth_of(label: object) -> bool | None:
    """What a label says, if it is a spelling of yes or no."""
    key = text_key(label)
    return True if key in _YES else False if key in _NO else None


def label_key(label: object) -> Hashable:
    """Equal for labels that differ only as a spreadsheet rewrites them: 'TRUE' and 'true', '07' and '7.0'."""
    text = text_key(label)
    return Decimal(text.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(text) else _TRUTH_VALUES.get(text, text)


def column_key(name: object) -> str:
    """Equal for 'Blood Pressure' and 'blood_pressure'."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def names_an_index(name: str) -> bool:
    """Whether it is a name that pandas gives to row numbers when it saves or reads them."""
    return bool(re.fullmatch(r"|unnamed:0\d?|indexlevel\d|level0", column_key(name)))


def matcher(known: Iterable[Any], key: Callable[[Any], Hashable] = label_key) -> Callable[[str], Any]:
    """A function from a spelling to the known name: the exact one, else the only similar one, else None."""
    exact = {str(name): name for name in known}
    if key is label_key and len(exact) == 2 and set(map(truth_of, exact)) == {True, False}:
        key = truth_of
    similar = defaultdict(list)
    for name in exact.values():
        similar[key(name)].append(name)

    def match(spelling: str) -> Any:
        if spelling in exact:
            return exact[spelling]
        candidates = similar.get(key(spelling), [])
        return candidates[0] if len(candidates) == 1 else None

    return match
