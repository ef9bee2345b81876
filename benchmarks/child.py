"""The process in which one contender runs: `python -m benchmarks.child JOB CONTENDER INPUT OUTPUT`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import joblib

from benchmarks.jobs import JOBS
from benchmarks.measure import Measurement, measure


def main(job_name: str, contender_name: str, input_file: str, output_file: str) -> None:
    job = JOBS[job_name]
    data, reference = joblib.load(input_file)
    try:
        measurement = measure(job, job.contender(contender_name), data, reference)
    except ModuleNotFoundError as error:
        measurement = Measurement(f"not installed: {error.name}")
    Path(output_file).write_text(json.dumps(asdict(measurement)))


if __name__ == "__main__":
    main(*sys.argv[1:])
