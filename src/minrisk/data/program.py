"""The work of one pass over one partition: many recipes, flattened so that they share their steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Step:
    """A call whose arguments may be steps. The one without a function is the partition itself.

    A step that `is_kept` remembers its value for the sample, which the client asks for again and again.
    """

    function: Callable[..., Any] | None
    arguments: Sequence[Any]
    known: dict[Any, Any]
    is_kept = False


class _Result(NamedTuple):
    place: int


class Program:
    """A value is dropped after its last use, so a hundred fits need no more memory than one."""

    def __init__(self, outputs: Sequence[Step]) -> None:
        self.steps, place_of = list[Step](), dict[int, int]()
        stack = list(reversed(outputs))
        while stack:
            unplaced = [a for a in stack[-1].arguments if isinstance(a, Step) and id(a) not in place_of]
            if unplaced:
                stack += unplaced
            elif id(step := stack.pop()) not in place_of:
                place_of[id(step)] = len(self.steps)
                self.steps.append(step)
        self.calls = [
            (step.function, [_Result(place_of[id(a)]) if isinstance(a, Step) else a for a in step.arguments])
            for step in self.steps
        ]
        self.outputs = [place_of[id(step)] for step in outputs]
        self.last_uses = {
            a.place: place for place, (_, arguments) in enumerate(self.calls) for a in _results(arguments)
        } | dict.fromkeys(self.outputs, -1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"steps": []}

    def __call__(self, *partition: Any) -> list[Any]:
        return self.run(partition, False)

    def run(self, partition: Any, is_sample: bool) -> list[Any]:
        values: list[Any] = []
        for place, (function, arguments) in enumerate(self.calls):
            kept = self.steps[place].known if is_sample and self.steps[place].is_kept else {}
            needs = _results(arguments)
            if "sample" not in kept and all(values[need.place] is not None for need in needs):
                given = (values[a.place] if isinstance(a, _Result) else a for a in arguments)
                kept["sample"] = partition if function is None else function(*given)
            values.append(kept.get("sample"))
            for need in needs:
                if self.last_uses[need.place] == place:
                    values[need.place] = None
        return [values[place] for place in self.outputs]


def _results(arguments: list[Any]) -> list[_Result]:
    return [argument for argument in arguments if isinstance(argument, _Result)]
