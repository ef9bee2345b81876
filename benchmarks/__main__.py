"""Race minrisk beside its peers at equal accuracy, and print times, ratios and peak memory."""

import argparse
import json
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.race import BLAS_SETTINGS, child_environment, race
from benchmarks.report import render, summarise


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="jobs:\n" + "\n".join(f"  {job.name:25}{job.description}" for job in JOBS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="JOB", help="all of them by default")
    parser.add_argument("--scale", type=float, default=1.0, metavar="F", help="multiply the rows by F")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="draw other data of the same shape")
    parser.add_argument("--only", nargs="+", default=[], metavar="CONTENDER", help="race only these")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    parser.add_argument(
        "--keep-blas-settings", action="store_true", help=f"do not unset {' and '.join(BLAS_SETTINGS)}"
    )
    arguments = parser.parse_args()

    def require_known(kind: str, names: list[str], known: set[str]) -> None:
        if unknown := set(names) - known:
            parser.error(f"unknown {kind} {min(unknown)!r}; choose from {', '.join(sorted(known))}")

    require_known("job", arguments.jobs, set(JOBS))
    contenders = {contender.name for name in arguments.jobs for contender in JOBS[name].contenders}
    require_known("contender", arguments.only, contenders)
    if not arguments.scale > 0 or arguments.seed < 0:
        parser.error("--scale must be positive, and --seed must not be negative")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    env = child_environment(arguments.keep_blas_settings)
    summaries = []
    for name in arguments.jobs:
        job = JOBS[name]
        contenders = [each for each in job.contenders if not arguments.only or each.name in arguments.only]
        if not contenders:
            continue
        summaries.append(summarise(race(job, contenders, arguments.scale, arguments.seed, env)))
        print(render(summaries[-1]), flush=True)
        if arguments.json:  # After each job, so that an interrupted run keeps what it has.
            results = {"scale": arguments.scale, "seed": arguments.seed, "jobs": summaries}
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
