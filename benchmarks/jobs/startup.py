"""How long a person waits for a fresh process. A command counts if it exits with status 0."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.job import Call, Contender, Job, Speedup, Within
from benchmarks.jobs.glm import small_data

MINRISK = str(Path(sysconfig.get_path("scripts"), "minrisk"))
TABLE, MODEL = "table.csv", "model.minrisk"
DEMO = (MINRISK, "demo")
FIT = (MINRISK, "fit", TABLE, "--target", "outcome", "--model", "linear", "--out", MODEL)
PREDICT = (MINRISK, "predict", MODEL, TABLE, "--out", "predictions.csv")
TWICE_THE_IMPORT = Speedup(0.5)


def small_csv(rng: np.random.Generator, scale: float) -> str:
    import polars as pl

    problem = small_data(rng, scale)
    region = rng.choice(["north", "south", "east", "west"], len(problem.y))
    outcome = np.where(problem.y, "yes", "no")
    return pl.DataFrame(problem.X).with_columns(region=region, outcome=outcome).write_csv()


def run(command: Sequence[str], **env: str) -> None:
    subprocess.run(command, env=os.environ | env, stdout=subprocess.DEVNULL, check=True)


def first_demo() -> None:
    with tempfile.TemporaryDirectory() as empty_cache:
        run(DEMO, NUMBA_CACHE_DIR=empty_cache)


def command(
    name: str, call: Call, target: Speedup | Within | None = None, set_up: Call = lambda: None
) -> Contender:
    def prepare(csv: str, tol: None) -> Call:
        Path(TABLE).write_text(csv)
        set_up()
        return call

    return Contender(name, prepare, is_peer=target is None, target=target)


def importing(module: str) -> Call:
    return partial(run, (sys.executable, "-c", f"import {module}"))


JOBS = (
    Job(
        "startup",
        "fresh processes, beside `import sklearn.linear_model`",
        small_csv,
        [
            command("import-minrisk", importing("minrisk"), Within(0.3)),
            command("help", partial(run, (MINRISK, "--help")), Within(0.3)),
            command("first-demo", first_demo, Within(30)),
            command("later-demo", partial(run, DEMO), TWICE_THE_IMPORT),
            command("fit", partial(run, FIT), TWICE_THE_IMPORT),
            command("predict", partial(run, PREDICT), TWICE_THE_IMPORT, set_up=partial(run, FIT)),
            command("import-sklearn", importing("sklearn.linear_model")),
        ],
        measures_memory=False,
    ),
)
