"""The sizes past which input is refused before the work starts. docs/limits.md lists them."""

from minrisk.errors import InputError

MOST_COLUMNS = 200_000
MOST_LEVELS = 1_000_000
MOST_FORMULA_CHARACTERS = 100_000
MOST_FORMULA_PRODUCTS = 100_000
MOST_MODEL_BYTES = 2**33
MOST_DOCUMENT_BYTES = 2**28
MOST_SHEET_CELLS = 50_000_000
MOST_COST_BYTES = 2**26
# A packed file may always unpack to the first figure, and beyond it to so many times its own size.
FREELY_UNPACKED_BYTES, MOST_UNPACKING_RATIO = 2**28, 200
FREELY_UNPACKED_CELLS, MOST_CELLS_PER_BYTE = 100_000_000, 1000


def check_limit(subject: str, size: int, unit: str, most: int, remedy: str = "") -> None:
    if size > most:
        raise InputError(f"{subject} has {size:,} {unit}; the limit is {most:,}. {remedy}".rstrip())
