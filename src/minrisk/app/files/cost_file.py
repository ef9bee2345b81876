"""Reading costs: a line per pair of truth and action, or a matrix with a row per truth."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from minrisk import limits
from minrisk.app import terminal
from minrisk.app.files.cells import Cells
from minrisk.app.files.margins import is_total
from minrisk.app.files.names import column_key, matcher, names_an_index, text_key
from minrisk.app.files.numbers import is_money
from minrisk.app.files.table import Table
from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect
from minrisk.errors import InputError, listed

_TRUTH = ("actual", "truth", "true")
_ACTION = ("predicted", "action", "decision", "prediction")
_COST = ("cost", "costs")
_FILLER = re.compile(r"(?:class|label|value)$|[(\[].*[)\]]$|[$€£]$")
_NAMES_TRUTH = re.compile(r"(?i)\b(?:actuals?|truth|true|observed|reference)\b")
_MULTIPLES = ("k", "m", "mn", "mio", "b", "bn", "x")
_COUNTER = re.compile(r"index|x|1|row|#|n[or]|id")
_REMARKS = re.compile(r".*(?:note|comment|remark)s?|description|why")
_FORMS = "A cost file has the columns actual,predicted,cost; or a row per true class and a column per action."

AsClass = Callable[[str], Any]
Entry = tuple[int, str | None, str | None, float | str | None]  # Its row, truth, action and cost.


def read_costs(
    path: Path, classes: list[Any], data: Table, dialect: Dialect
) -> dict[Any, dict[Any, float | str]]:
    """`costs[truth][action]`, with classes spelt as in `classes`. A cost may name a column of `data`."""
    if path.is_file():
        limits.check_limit(str(path), path.stat().st_size, "bytes", limits.MOST_COST_BYTES)
    file = read_table(path, dialect, as_text=True, expected=[*_TRUTH, *map(str, classes)])
    as_class = matcher(classes)
    costs: dict[Any, dict[Any, float | str]] = {}
    spellings: dict[str, str] = {}  # Of the actions that are no classes.
    for row, truth_text, action_text, cost in _entries(file, data, as_class):
        where = f"{file.place(row).capitalize()} of {path}"
        if any(text and is_total(text) and as_class(text) is None for text in (truth_text, action_text)):
            terminal.notice(f"The totals in {path} were skipped.")
            continue
        if truth_text is None or action_text is None or cost is None:
            lacking = "true class" if truth_text is None else "action" if action_text is None else "cost"
            raise InputError(f"{where} lacks its {lacking}. {_FORMS}")
        truth, action = _class_in(truth_text, _TRUTH, as_class), _class_in(action_text, _ACTION, as_class)
        if truth is None:
            raise InputError(
                f"{where} names the unknown class {truth_text!r}. The classes are {listed(classes)}."
            )
        action = spellings.setdefault(text_key(action_text), action_text) if action is None else action
        if action in costs.setdefault(truth, {}):
            raise InputError(
                f"{where} gives a second cost for {action!r} when the truth is {truth!r}. {_FORMS}"
            )
        costs[truth][action] = cost
    actions = {action for row in costs.values() for action in row}
    never, others = [label for label in classes if label not in actions], actions.difference(classes)
    if never and others and len(never) < len(classes):
        terminal.notice(
            f"{path} has the action {listed(sorted(others))}, which is no class, and lacks the action "
            f"{listed(never)}. Check the spelling."
        )
    return costs


def _class_in(text: str, roles: tuple[str, ...], as_class: AsClass) -> Any:
    """The class that 'bad' or, with its role, 'Actual: bad' names."""
    found = as_class(text)
    return as_class(re.sub(rf"(?i)^(?:{'|'.join(roles)})[\s:=_]+", "", text)) if found is None else found


def _numbers_the_rows(file: Table, name: str) -> bool:
    if not _COUNTER.fullmatch(column_key(name)) or (values := Cells(file, name).plain_numbers) is None:
        return False
    return any(values.to_list() == list(range(first, first + len(values))) for first in (0, 1))


def _first_named(names: Iterable[str], words: tuple[str, ...]) -> str | None:
    return next((name for name in names if _FILLER.sub("", column_key(name)) in words), None)


def _entries(file: Table, data: Table, as_class: AsClass) -> Iterator[Entry]:
    names = file.frame.columns
    truth, action, cost = (_first_named(names, words) for words in (_TRUTH, _ACTION, _COST))
    if truth is not None and cost is None and as_class(truth) is not None:  # The class "true" of a matrix.
        truth = None
    if truth is not None or action is not None:  # Otherwise the first column has the classes, named or not.
        names = [name for name in names if not names_an_index(name)]
    if truth is not None and action is not None and cost is not None:
        columns = Cells(file, truth).labels(), Cells(file, action).labels(), _costs(file, cost, data)
        yield from ((row, *entry) for row, entry in enumerate(zip(*columns)) if entry != (None, None, None))
        return
    if len(names) < 2 or cost is not None:
        raise InputError(
            f"{file.source} has the columns {listed(names)}. {file.header_hint('actual') or _FORMS}"
        )
    if truth is None and (hint := file.header_hint("actual")):
        raise InputError(f"{file.source} has the columns {listed(names)}. {hint}")
    _check_orientation(file, names, truth, as_class)
    truth = names[0] if truth is None else truth
    if names[0] != truth and _numbers_the_rows(file, names[0]):
        names = names[1:]
    actions = [name for name in names if name != truth and not _REMARKS.fullmatch(column_key(name))]
    by_action = {name: _costs(file, name, data) for name in actions}
    _check_one_unit(file, actions)
    for row, label in enumerate(Cells(file, truth).labels()):
        if label is not None or any(values[row] is not None for values in by_action.values()):
            yield from ((row, label, name, values[row]) for name, values in by_action.items())


def _check_orientation(file: Table, names: list[str], truth: str | None, as_class: AsClass) -> None:
    """The rows of a matrix must be the true classes. `truth` is the column that says so, if one does."""
    corner, titles = column_key(names[0]), file.layout.titles
    if corner.startswith(_ACTION):
        raise InputError(f"The rows of {file.source} are headed {names[0]!r}, so it is transposed. {_FORMS}")
    for name in names[1:]:
        if as_class(name) is None and _class_in(name, _TRUTH, as_class) is not None:
            raise InputError(f"{file.source} has the column {name!r}, so it is transposed. {_FORMS}")
    heads_both = _first_named(titles[-2:-1], _TRUTH) and _first_named(titles[-1:], _ACTION)
    if truth is not None or corner.startswith(_TRUTH) or heads_both:
        return
    if heading := next(filter(_NAMES_TRUTH.search, titles), None):
        raise InputError(
            f"{file.source} has {heading[:60]!r} above its columns, so it may be transposed. {_FORMS} "
            "If its rows are the true classes, write 'actual' in the corner."
        )
    if titles:
        terminal.notice(f"In {file.source}, the rows were read as true classes and the columns as actions.")


def _costs(file: Table, name: str, data: Table) -> list[float | str | None]:
    cells = Cells(file, name)
    values, strays = cells.numbers()
    if (cells.unit or "").lower() in _MULTIPLES:
        raise InputError(f"{file.source} has the cost {cells.cite(values.is_not_null())}. Write it in full.")
    costs, labels = values.to_list(), cells.labels()
    if (endless := values.is_infinite().fill_null(False)).any():
        raise InputError(
            f"{file.source} has the cost {cells.cite(endless)}. To rule an action out, give a large one."
        )
    for row in strays.arg_true():
        costs[row] = data.find(labels[row])
        if costs[row] is None:
            raise InputError(
                f"{file.place(row).capitalize()} of {file.source} has the cost {labels[row]!r}, which is "
                f"neither a number like the others nor a column of {data.source}. {_FORMS}"
            )
    return costs


def _check_one_unit(file: Table, names: list[str]) -> None:
    columns = [Cells(file, name) for name in names]
    units = {cells.unit for cells in columns if (cells.numbers().values != 0).any()}
    if len(units - {None} if all(unit is None or is_money(unit) for unit in units) else units) > 1:
        raise InputError(
            f"{file.source} has costs in {listed(sorted(u or 'no unit' for u in units))}. Use one unit."
        )
