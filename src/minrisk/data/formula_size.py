"""Bounding a formula's expansion before it is done: 30 columns between stars make a billion terms."""

from typing import Any

from minrisk import limits


def check_formula_size(text: str, n_predictors: int) -> None:
    """`n_predictors` is the number of columns that a dot stands for."""
    from formulaic.parser import DefaultFormulaParser

    limits.check_limit("The formula", len(text), "characters", limits.MOST_FORMULA_CHARACTERS)
    if not set(text).intersection(":*^/%"):
        return
    root = DefaultFormulaParser().get_ast(text)
    nodes = [] if root is None else [root]
    for node in nodes:  # Not by recursion: a sum of a thousand columns is a thousand nodes deep.
        nodes += getattr(node, "args", ())
    sizes: dict[int, int] = {}
    products = 0
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        sizes[id(node)], formed = _expansion(node, parts, n_predictors)
        products += formed
        remedy = "Cross fewer columns."
        limits.check_limit(
            "The formula", products, "products of terms, or more", limits.MOST_FORMULA_PRODUCTS, remedy
        )


def _expansion(node: Any, parts: list[int], n_predictors: int) -> tuple[int, int]:
    """At most how many terms a node gives, and how many products are formed on the way."""
    if not hasattr(node, "operator"):
        return 1, 0
    symbol = node.operator.symbol
    if symbol == ".":
        return n_predictors, 0
    if len(parts) != 2 or symbol not in (":", "*", "**", "^", "/", "in"):
        return (parts[0] if symbol == "-" else sum(parts)), 0
    left, right = parts
    if symbol in ("**", "^"):
        written = str(node.args[1])
        power = int(written[:9]) if written.isdecimal() else 1
        products = min(max(left ** min(power, 20), power), 10**9)
        return min(products, 2 ** min(left, 64)), products
    if symbol in ("/", "in"):
        return left + right, left + right
    return left * right + (left + right) * (symbol == "*"), left * right
