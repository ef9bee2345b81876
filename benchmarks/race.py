"""Run a job's contenders one at a time, each in its own process, on the same data."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib

from benchmarks.job import Contender, Job
from benchmarks.measure import Measurement

BLAS_SETTINGS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # They can pin BLAS to slower kernels.
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Race:
    job: Job
    measurements: dict[str, Measurement]
    memory_limit: int | None


def race(job: Job, contenders: Sequence[Contender], scale: float, seed: int, env: dict[str, str]) -> Race:
    with tempfile.TemporaryDirectory(prefix="minrisk-race-") as folder:
        input_file = Path(folder, "input.joblib")
        _show_progress(f"{job.name}: data and reference")
        data = job.data(scale, seed)
        memory_limit = job.memory_limit(data) if job.memory_limit else None
        # Unlike pickle, joblib loads arrays into NumPy's own memory, with its alignment and huge pages.
        joblib.dump((data, job.reference(data)), input_file)
        del data
        measurements = {each.name: _run_child(job, each, input_file, env) for each in contenders}
    return Race(job, measurements, memory_limit)


def child_environment(keep_blas_settings: bool) -> dict[str, str]:
    env = {key: value for key, value in os.environ.items() if keep_blas_settings or key not in BLAS_SETTINGS}
    search_path = [Path(__file__).parent.parent, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    return env | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, search_path))}


def _run_child(job: Job, contender: Contender, input_file: Path, env: dict[str, str]) -> Measurement:
    _show_progress(f"{job.name}: {contender.name}")
    scratch = tempfile.mkdtemp(dir=input_file.parent)
    output_file = Path(scratch, "measurement.json")
    command = [sys.executable, "-m", "benchmarks.child", job.name, contender.name, input_file, output_file]
    try:
        child = subprocess.run(
            command, cwd=scratch, env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Measurement(f"failed: not done after {TIMEOUT_SECONDS} s")
    if output_file.exists():
        return Measurement(**json.loads(output_file.read_text()))
    print(child.stderr, file=sys.stderr)
    last_line = child.stderr.strip().rpartition("\n")[-1]
    return Measurement(f"failed with status {child.returncode}: {last_line}")


def _show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
