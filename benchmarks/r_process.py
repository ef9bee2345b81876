"""Peers written in R. One R process holds the data, so neither start-up nor transfer is timed."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Call, Contender

DONE, FAILED = "<done>", "<failed>"
SERVER = f"""
local({{
    requests <- file("stdin", "r")
    while (length(code <- readLines(requests, 1))) {{
        reply <- tryCatch(
            {{ eval(parse(text = code), globalenv()); "{DONE}" }},
            error = function(e) paste("{FAILED}", gsub("\\n", " ", conditionMessage(e)))
        )
        cat("\\n", reply, "\\n", sep = "")
        flush(stdout())
    }}
}})
"""


class RProcess:
    """R with a package loaded. It ends with `close`, or when this process does."""

    def __init__(self, package: str) -> None:
        # The harness reports a ModuleNotFoundError as "not installed".
        if not (rscript := shutil.which("Rscript")):
            raise ModuleNotFoundError("Rscript is not on PATH.", name="Rscript")
        self._folder = tempfile.TemporaryDirectory(prefix="minrisk-r-")
        self._transfer = Path(self._folder.name, "transfer")
        script = self._transfer.with_name("server.R")
        script.write_text(SERVER)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([rscript, script], cwd=self._folder.name, text=True, **pipes)
        if not self.get(f"suppressMessages(require({package}))").all():
            self.close()
            raise ModuleNotFoundError(f"R has no package {package}.", name=f"R's {package}")

    def run(self, code: str) -> None:
        """Evaluate one line of R and wait for it. The round trip takes some tens of microseconds."""
        print(code, file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith(DONE):
                return
            if line.startswith(FAILED):
                raise RuntimeError(f"R failed: {line.removeprefix(FAILED).strip()}")
        raise RuntimeError(f"R ended while it ran {code}")

    def put(self, name: str, value: Any) -> None:
        """Copy a number, vector or matrix to R, as doubles."""
        array = np.asarray(value, np.float64)
        array.ravel(order="F").tofile(self._transfer)
        shape = f"; dim({name}) <- c{array.shape}" if array.ndim > 1 else ""
        self.run(f'{name} <- readBin("transfer", "double", {array.size}){shape}')

    def get(self, expression: str) -> np.ndarray:
        """The value of an expression as a vector of doubles. A matrix comes column by column."""
        self.run(f'writeBin(as.double({expression}), "transfer")')
        return np.fromfile(self._transfer)

    def close(self) -> None:
        self._process.communicate()
        self._folder.cleanup()


def r_peer(
    name: str,
    package: str,
    variables: Callable[[Any], Mapping[str, Any]],
    code: str,
    read: Callable[[RProcess], Any],
    tolerances: Sequence[float | None] = (None,),
) -> Contender:
    """Times `code`, a line of R that sees `variables(data)` and `tol`. Then `read` fetches the answer."""

    def prepare(data: Any, tol: float | None) -> Call:
        r = RProcess(package)
        for variable, value in {**variables(data), **({} if tol is None else {"tol": tol})}.items():
            r.put(variable, value)

        def call() -> RProcess:
            r.run(code)
            return r

        return call

    return Contender(name, prepare, read, tolerances)
