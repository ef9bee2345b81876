"""Whether a column holds dates, in which order, and their values."""

from typing import Any

from minrisk.app import terminal
from minrisk.app.files import dates
from minrisk.app.files.cells import Cells, Parsed
from minrisk.app.options import DATE_ORDERS
from minrisk.errors import InputError


def looks_dated(cells: Cells) -> bool:
    if cells.is_dated:
        return True
    if (values := cells.plain_numbers) is not None:
        first = (values.drop_nulls() if len(values) and values[0] is None else values).head(50)
        if (
            first.is_empty()
            or not 19e6 < first[0] < 22e6
            or dates.from_eight_digits(first).count() < first.count()
        ):
            return False
        distinct = values.unique().drop_nulls()
        return len(distinct) > 5 and not dates.from_eight_digits(distinct).has_nulls()
    share: Any = cells.date_text.str.contains(dates.LIKE_A_DATE).mean()
    return (share or 0) > 0.5


def day_order(cells: Cells, earlier: str | None = None) -> str:
    """Whether years, days or months come first. `earlier` is what `fit` found, and settles a tie."""
    if cells.is_dated or cells.plain_numbers is not None:
        return "ymd"
    if (named := cells.table.layout.dialect.dates) is not None:
        return named
    if cells.date_text.str.contains(r"^\d{4}").all():
        return "ymd"
    read = {order: dates.parse(cells.date_text, order) for order in DATE_ORDERS}
    most = max(found.count() for found in read.values())
    best = [order for order, found in read.items() if found.count() == most]
    if rivals := [order for order in best if not read[order].equals(read[best[0]])]:
        example = cells.cite(cells.spread(read[best[0]].ne_missing(read[rivals[0]])))
        # Those who write 01.02.2024 put the day first, whatever the training file did.
        is_foreign = earlier == "mdy" and cells.date_text.str.contains(r"^\d\d?\.").any()
        if earlier in best and earlier != "ymd" and not is_foreign:
            terminal.notice(
                f"In {cells.name!r}, dates such as {example} were read with the "
                f"{'day' if earlier == 'dmy' else 'month'} first, as at fit. --dates names another order."
            )
            return earlier
        doubt = "the year first or last" if "ymd" in best else "the day or the month first"
        raise InputError(
            f"Column {cells.name!r} has {example}, which may have {doubt}. Name the order: "
            f"{' or '.join(f'--dates {order}' for order in best)}."
        )
    return earlier if earlier in best else best[0]


def read_dates(cells: Cells, order: str) -> Parsed:
    if cells.is_dated:
        return Parsed.clean(cells.raw)
    if cells.plain_numbers is not None:
        serial = dates.from_serial_numbers(cells.plain_numbers)
        if serial.count():
            terminal.notice(f"In {cells.name!r}, numbers were read as Excel's dates: 45322 is 2024-01-31.")
        values = dates.from_eight_digits(cells.plain_numbers).fill_null(serial)
        return Parsed(values, values.is_null() & cells.plain_numbers.is_not_null())
    if cells.spellings.str.contains(dates.SHORT_YEAR).any():
        terminal.notice(f"In {cells.name!r}, years of two digits were read as 1930 to 2029.")
    return cells.spread_parsed(cells.parsed(dates.parse(cells.date_text, order)))
