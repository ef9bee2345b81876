"""The reference pages, from the package's signatures, docstrings and help texts."""

import dataclasses
import inspect
import io
import re
from contextlib import redirect_stdout, suppress
from functools import cached_property
from typing import Any

import minrisk
from minrisk.app import cli

# By the start of a name's module. The first that fits wins.
SECTIONS = {
    "Optimisers": ("solvers", "plots", "models.minimize", "objective.derivatives", "objective.taylor"),
    "Models": ("auto", "models"),
    "Columns, losses and constraints": ("data", "objective"),
    "Decisions": ("decisions",),
    "Assessment": ("assess",),
    "Summaries and paths": ("inference", "selection"),
    "Files": ("store",),
    "Errors and warnings": ("errors",),
    "Other names": ("",),
}
ORDER = ["Models", "Columns, losses and constraints", "Summaries and paths", "Decisions", "Assessment"]

# Classes also have methods that are public only to the package's other layers.
METHODS = re.findall(
    r"\w+",
    """fit partial_fit path predict predict_proba predict_log_proba decision_function predict_interval
    transform score expected_costs evaluate with_priors estimate_priors summary explain effects row_losses
    difference contains project cost_curve rejection_curve to_frame to_columns to_dict""",
)
# Users get these from minrisk, and never build them.
RESULTS = ["BiasVariance", "Comparison", "History", "Minimum", "Path", "Shift", "SplitInference", "Summary"]
_DEFINITION = re.compile(r"([a-z_A-Z]\w*(?:, \w+)*): (.*)")


def python_reference() -> str:
    sections: dict[str, list[str]] = {title: [] for title in [*ORDER, *SECTIONS]}
    for name in minrisk.__all__:
        thing = getattr(minrisk, name)
        module = thing.__module__.removeprefix("minrisk.")
        title = next(title for title, starts in SECTIONS.items() if module.startswith(starts))
        sections[title].append(_entry(name, thing))
    return "\n\n".join("\n\n".join([f"## {title}", *parts]) for title, parts in sections.items() if parts)


def _entry(name: str, thing: Any) -> str:
    parts = [f"### {name}"]
    if not inspect.isclass(thing):
        return "\n\n".join([*parts, _call_block(f"mr.{name}", thing), _prose(thing)])
    if issubclass(thing, Exception):
        bases = " and ".join(f"`{base.__name__}`" for base in thing.__bases__)
        return "\n\n".join([*parts, f"{_prose(thing)} It derives from {bases}."])
    if name not in RESULTS:
        parts.append(_call_block(f"mr.{name}", thing))
    elif dataclasses.is_dataclass(thing) or issubclass(thing, tuple):
        parts.append(f"A result, with the fields `{'`, `'.join(inspect.signature(thing).parameters)}`.")
    parts.append(_prose(thing))
    if members := [f"- `{usage}`" + f"<br>{text}" * bool(text) for usage, text in _members(thing)]:
        parts += ["**Methods and attributes**", "\n".join(members)]
    return "\n\n".join(parts)


def _members(kind: type) -> list[tuple[str, str]]:
    own = {name for base in kind.__mro__ if base.__module__.startswith("minrisk.") for name in vars(base)}
    methods = [*METHODS, *sorted(name for name in own if name.startswith("plot"))]
    methods += ["value", "derivatives", "mean"] * (kind is minrisk.Loss)
    found = [(name, getattr(kind, name, None)) for name in methods if name in own]
    members = [(f"{name}({', '.join(_arguments(each))})", each) for name, each in found if callable(each)]
    for name in sorted(own - {"fitted_"}):
        member = inspect.getattr_static(kind, name)
        is_computed = isinstance(member, property | cached_property) or "cached" in type(member).__name__
        if is_computed and re.fullmatch(r"[a-z]\w*_", name) and member.__doc__:
            members.append((name, member))
    return [(usage, " ".join((inspect.getdoc(each) or "").split())) for usage, each in members]


def _arguments(function: Any) -> list[str]:
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {each.name: each.default_factory() for each in fields if callable(each.default_factory)}
    bare = [
        each.replace(annotation=each.empty, default=made.get(each.name, each.default))
        for each in inspect.signature(function).parameters.values()
    ]
    shown = [each for each in bare if each.name != "self" and not each.name.startswith("_")]
    return re.findall(r"(?:\(.*?\)|[^,\s])+", str(inspect.Signature(shown))[1:-1].replace("'", '"'))


def _call_block(name: str, function: Any) -> str:
    lines, arguments = [f"{name}("], _arguments(function)
    for position, argument in enumerate(arguments, 1):
        if len(lines[-1] + argument) > 88:
            lines[-1:] = lines[-1].rstrip(), "    "
        lines[-1] += argument + ", " * (position < len(arguments))
    return "```python\n" + "\n".join(lines) + ")\n```"


def _prose(thing: Any) -> str:
    """A docstring's `name: meaning` lines become a list."""
    lines, is_in_list, text = [], False, re.sub(r"\n {4}", " ", inspect.cleandoc(thing.__doc__ or ""))
    for line in re.sub(r"\. (?=[a-z_]+: )", ".\n", text).splitlines():
        line = re.sub(r"(`.*?`)|([*<])", lambda found: found[1] or f"&#{ord(found[2])};", line)
        definition = _DEFINITION.fullmatch(line)
        if definition and definition[1] != "Fitted":
            names = ", ".join(f"`{name}`" for name in definition[1].split(", "))
            line = "\n" * (not is_in_list) + f"- {names}: {definition[2]}"
        lines.append(line)
        is_in_list = line.lstrip().startswith("- ") or (is_in_list and bool(line))
    return "\n".join(lines)


def command_reference() -> str:
    parts = []
    for name in cli.app.commands:
        with redirect_stdout(printed := io.StringIO()), suppress(SystemExit):
            cli.app([name, "--help"], prog_name="minrisk", terminal_width=96)
        parts.append(f"## minrisk {name}\n\n```text\n{printed.getvalue()}```")
    return "\n\n".join(parts)
