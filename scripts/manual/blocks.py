"""Runs a page's code, and puts what it prints and draws under each block.

docs/contributing.md says how blocks are marked.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt

SAMPLES = Path(__file__).parents[2] / "examples" / "loans"
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*) ?(?P<mark>.*)\n(?P<body>(?s:.*?))^ *```$", re.M)
_NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
_MARKS = {("python", "no-run"), ("sh", "run"), ("text", "output")}


class PageError(Exception):
    """A block failed, or printed something other than what its page shows."""


class Session:
    """The blocks of one page share their variables, and a folder that starts with the sample tables."""

    def __init__(self, name: str) -> None:
        self.name, self.variables, self.printed = name, {"__name__": "page"}, ""
        self.figures: dict[str, bytes] = {}

    def run(self, markdown: str) -> str:
        plt.switch_backend("agg")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for table in SAMPLES.glob("*.csv"):
                shutil.copy(table, folder)
            return FENCE.sub(self._block, markdown)

    def _block(self, block: re.Match[str]) -> str:
        indent, language, mark, body = block.groups()
        line = block.string.count("\n", 0, block.start()) + 1
        where, code = f"{self.name}, line {line}", re.sub(f"(?m)^{indent}", "", body)
        if mark and (language, mark) not in _MARKS:
            raise PageError(f"{where}: a {language} block cannot be marked {mark!r}.")
        parts = [f"```{language}\n{code}```"]
        if mark == "output":
            check_output(code, self.printed, where)
            parts = [_as_printed(code)]
        elif mark == "run" or (language == "python" and not mark):
            self.printed = self._shell(code, where) if mark else self._python(code, line)
            following = block.string[block.end() :].lstrip()
            if self.printed.strip() and not following.startswith("```text output"):
                parts.append(_as_printed(self.printed))
            if not following.startswith("!["):
                parts += [self._keep(plt.figure(number)) for number in plt.get_fignums()]
            plt.close("all")
        return re.sub(r"(?m)^(?=.)", indent, "\n\n".join(parts))

    def _python(self, code: str, line: int) -> str:
        with redirect_stdout(printed := io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
            try:
                exec(compile("\n" * line + code, self.name, "exec"), self.variables)
            except Exception:
                raise PageError(f"{self.name}, line {line}:\n{traceback.format_exc()}") from None
        return printed.getvalue()

    def _shell(self, code: str, where: str) -> str:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"PATH": path, "COLUMNS": "100"}
        done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, env=environment)
        if done.returncode:
            raise PageError(f"{where}: the exit status was {done.returncode}.\n{done.stderr}")
        return done.stdout

    def _keep(self, figure: plt.Figure) -> str:
        figure.savefig(stream := io.BytesIO(), format="png", dpi=100)
        name = f"{Path(self.name).stem}-figure-{len(self.figures) + 1}.png"
        self.figures[name] = stream.getvalue()
        return f"![What the code above draws]({name})"


def _as_printed(text: str) -> str:
    return f"```{{.text .printed .no-copy}}\n{text.rstrip()}\n```"


def check_output(shown: str, printed: str, where: str) -> None:
    """Every line that is shown was printed, in that order. A page may leave lines out, as `...` says."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "...") and not any(_agree(line, other) for other in remaining):
            raise PageError(f"{where}: the code did not print {line!r}. It printed:\n{printed}")


def _agree(shown: str, printed: str) -> bool:
    """Words must be equal. Numbers may be off by 1% or in their last decimal, as between processors."""
    first, second = (_NUMBER.split(re.sub(r"\s+", " ", line.strip())) for line in (shown, printed))
    return first[::2] == second[::2] and all(map(_are_close, first[1::2], second[1::2]))


def _are_close(shown: str, printed: str) -> bool:
    first, second = (float(number.replace(",", "")) for number in (shown, printed))
    last_decimal = 10.0 ** -len(shown.partition(".")[2]) if "." in shown and "e" not in shown else 0.0
    return abs(first - second) <= max(0.01 * abs(first), 1.01 * last_decimal)
