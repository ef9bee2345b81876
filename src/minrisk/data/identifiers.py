"""Telling a column that only names the rows."""

import re

_KEY = re.compile(r"(?i:(.*[\s_.-])?(uu|gu)?id)|.*[a-z](Id|ID)")
_COUNTER = re.compile(r"(?i:index|idx|rown?(ames?|um|umber|id)?|unnamed: 0|(.*[\s_.-])(no|nr|number|key)\.?)")
_FEW = 20


def names_a_key(name: str) -> bool:
    return bool(_KEY.fullmatch(name))


def is_identifier(name: str, n_distinct: int, n_filled: int, is_number: bool) -> bool:
    """Whole numbers that all differ may be a measurement, so they need a name that says otherwise."""
    if n_distinct <= 0.9 * n_filled:
        return False
    if is_number:
        return names_a_key(name) or bool(_COUNTER.fullmatch(name))
    return n_distinct > _FEW or n_distinct == n_filled > 5
