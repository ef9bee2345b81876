"""Reading a formula's text. formulaic expands its operators; nothing in it is ever evaluated."""

import ast
import re
from collections.abc import Collection
from typing import Any

from minrisk.data.expressions import function_name, positions_in, translate
from minrisk.data.factors import LEARNERS, Request
from minrisk.data.formula import Parsed
from minrisk.data.formula_size import check_formula_size
from minrisk.data.table import Table
from minrisk.errors import InputError

_SMOOTH_DOT = re.compile(r"(?:^|\+)\s*s\(\s*\.\s*(?:,\s*df\s*=\s*(\d+)\s*)?\)\s*(?=$|[-+])")
_TOKEN = re.compile(r"""`([^`]*)`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\^""")
_POWER_OF_A_NAME = re.compile(r"([\w.]+|`[^`]*`)\s*(?:\*\*|\^)\s*(\d+)")


def parse(
    text: str | Parsed, table: Table, predictors: list[int], categorical: Collection[int] = ()
) -> Parsed:
    """`predictors` are what a dot stands for, and `categorical` those declared to be labels."""
    if isinstance(text, Parsed):
        return text
    if not isinstance(text, str):
        raise InputError(f"formula must be text, such as 'age + sex * dose'; got {text!r}.")
    parsed, chosen = Parsed([], [], True, [], set()), predictors
    if (dot := _SMOOTH_DOT.search(text)) is None:
        return parsed if text == "1" else _parse_terms(text, table, predictors)
    if rest := (text[: dot.start()] + text[dot.end() :]).strip():
        rest = rest if rest[0] in "+-" else f"+ {rest}"
        parsed = _parse_terms(f"1 {rest}", table, predictors)
        chosen = sorted(_lone_columns(_parse_terms(f". {rest}", table, predictors)) - _lone_columns(parsed))
    return _with_smooths(parsed, table, chosen, categorical, {"df": int(dot[1])} if dot[1] else {})


def _lone_columns(parsed: Parsed) -> set[int]:
    used = (set(positions_in(parsed.requests[k].expression)) for k, *others in parsed.terms if not others)
    return {positions.pop() for positions in used if len(positions) == 1}


def _with_smooths(
    parsed: Parsed, table: Table, chosen: list[int], categorical: Collection[int], options: dict[str, int]
) -> Parsed:
    """`s(.)` is a smooth of each number, and each other column as it is, unless it has a term of its own."""
    requests, terms = list(parsed.requests), []
    for j in chosen:
        request = Request(table.name(j), ["column", j])
        if not (j in categorical or j in parsed.categorical or table.holds_text(j)):
            request = request._replace(name=f"s({request.name})", basis="s", options=options)
        terms.append((requests.index(request) if request in requests else len(requests),))
        requests += [request] * (request not in requests)
    positions = sorted({*parsed.positions, *chosen})
    return parsed._replace(requests=requests, terms=terms + parsed.terms, positions=positions)


def _parse_terms(text: str, table: Table, predictors: list[int]) -> Parsed:
    from formulaic import Formula as Expansion  # It loads pandas, which `1` or `s(.)` need not wait for.
    from formulaic.errors import FormulaicError

    available = {"__formulaic_variables_available__": [table.name(j) for j in predictors]}
    try:
        check_formula_size(text, len(predictors))
        expansion = Expansion(text, _context=available)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"The formula {text!r} cannot be read: {str(error).splitlines()[0]}") from None
    if hasattr(expansion, "lhs") or not all(hasattr(term, "factors") for term in expansion):
        raise InputError(f"Give only the formula's right-hand side, without '~' or '|'; got {text!r}.")
    if "`1`" in text:  # The parser would merge it with the intercept.
        raise InputError("In a formula, write a column named 1 as Q('1').")
    requests: dict[str, Request] = {}
    terms, intercept = [], False
    for term in expansion:
        factors = [f for f in term.factors if f.eval_method.name != "LITERAL"]
        if not factors:
            intercept = True
            continue
        for factor in factors:
            if factor.expr not in requests:
                requests[factor.expr] = _request(factor, table)
        terms.append(tuple(list(requests).index(factor.expr) for factor in factors))
    _refuse_power_of_a_name(text)
    found = list(requests.values())
    positions = sorted({j for request in found for j in positions_in(request.expression)})
    categorical = {request.expression[1] for request in found if request.basis == "C"}
    return Parsed(found, terms, intercept, positions, categorical)


def _refuse_power_of_a_name(text: str) -> None:
    """Among formula operators x**2 means x crossed with itself, which is plain x: never what was meant."""
    outside_calls, previous = _TOKEN.sub(lambda m: m[0] if m[0] == "^" else "x", text), None
    while outside_calls != previous:
        previous, outside_calls = outside_calls, re.sub(r"\w\([^()]*\)|\{[^{}]*\}", "f", outside_calls)
        if outside_calls == previous:
            outside_calls = re.sub(r"(\w\([^()]*)\([^()]*\)", r"\1f", outside_calls)
    if (match := _POWER_OF_A_NAME.search(outside_calls)) and match[1] != ".":
        raise InputError(
            f"In a formula, ** and ^ cross terms and do not take powers. Write I(x**{match[2]})."
        )


def _request(factor: Any, table: Table) -> Request:
    def position_of(name: str) -> int:
        return table.position(name, "The formula")

    if factor.eval_method.name == "LOOKUP":
        return Request(factor.expr, ["column", position_of(factor.expr)])
    # Outside backticks and quotes, ^ means a power here, as in R.
    code = _TOKEN.sub(
        lambda m: "**" if m[0] == "^" else m[0] if m[1] is None else f"Q({m[1]!r})", factor.expr
    )
    try:
        node = ast.parse(code, mode="eval").body
        basis = function_name(node)
        if not (isinstance(node, ast.Call) and node.args and (basis in LEARNERS or basis == "C")):
            request = Request(factor.expr, translate(node, position_of))
        else:
            request = Request(
                factor.expr,
                translate(node.args[0], position_of),
                basis,
                tuple(ast.literal_eval(argument) for argument in node.args[1:]),
                {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords},
            )
    except InputError:
        raise
    except (SyntaxError, ValueError):
        raise InputError(
            f"The formula term {factor.expr!r} cannot be read. Options must be plain values, and an "
            "interaction is written with a colon, as in group:s(x)."
        ) from None
    if not positions_in(request.expression):
        raise InputError(f"The formula term {factor.expr!r} uses no column.")
    if basis == "C" and (request.expression[0] != "column" or request.arguments or request.options):
        raise InputError(
            f"C takes one column and no options; got {factor.expr!r}. Columns(base=...) sets a base."
        )
    return request
