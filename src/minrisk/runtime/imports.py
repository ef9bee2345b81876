"""Importing minrisk's modules without the libraries that scikit-learn and SciPy load just in case."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# `sklearn.base` imports these for helpers that minrisk never calls. They would double a first call's time.
_SELDOM_USED = ("scipy.stats", "pandas", "numpy.f2py", "numpy.testing")


class _StandIn(ModuleType):
    """Satisfies `import name`, and imports the real module when something is asked of it."""

    def __init__(self, spec: ModuleSpec) -> None:
        super().__init__(spec.name)
        self.__spec__ = spec

    def __getattr__(self, attribute: str) -> Any:
        _withdraw(self)
        return getattr(import_module(self.__name__), attribute)


def _places(name: str) -> list[tuple[dict[str, Any], str]]:
    """Where an import binds a module."""
    package, _, last = name.rpartition(".")
    return [(sys.modules, name), *([(vars(sys.modules[package]), last)] if package else [])]


def _withdraw(stand_in: _StandIn) -> None:
    for names, key in _places(stand_in.__name__):
        if names.get(key) is stand_in:
            names.pop(key, None)


def import_lightly(name: str) -> ModuleType:
    """`import_module`. Stand-ins are bound only until it returns, so later imports get the real modules."""
    wanted = () if "sklearn" in sys.modules else _SELDOM_USED
    specs = [find_spec(each) for each in wanted if each not in sys.modules]
    stand_ins = [_StandIn(spec) for spec in specs if spec is not None]
    for stand_in in stand_ins:
        for names, key in _places(stand_in.__name__):
            names.setdefault(key, stand_in)
    try:
        return import_module(name)
    finally:
        for stand_in in stand_ins:
            _withdraw(stand_in)
