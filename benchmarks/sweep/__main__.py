"""python -m benchmarks.sweep: measure what is not yet in the results file, and print the table."""

import argparse
import os
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.race import child_environment
from benchmarks.sweep import report
from benchmarks.sweep.plan import CASES
from benchmarks.sweep.runner import Sweep


def use_race_environment() -> None:
    """For the workers, which inherit it."""
    environment = child_environment(keep_blas_settings=False)
    os.environ.clear()
    os.environ.update(environment)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of task/size/form, such as '*/large/*'")
    parser.add_argument("--folder", type=Path, default=Path("build/sweep"), help="for results and tables")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after so long")
    parser.add_argument("--forget", choices=["minrisk", "peers", "all"], help="drop these results first")
    parser.add_argument("--worst", type=int, metavar="N", help="print only the N lowest ratios")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    options = parser.parse_args(arguments)
    cases = [case for name, case in CASES.items() if any(fnmatch(name, p) for p in options.patterns)]
    if not cases:
        parser.error("no case matches. --list names them.")
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    use_race_environment()
    sweep, deadline = Sweep(options.folder), time.monotonic() + options.seconds
    for case in cases if options.forget else ():
        kept = sweep.records.get(case.name, {}).items() if options.forget != "all" else ()
        sweep.records[case.name] = {key: value for key, value in kept if key != options.forget}
    sweep.save()
    try:
        for case in cases:
            if not sweep.is_done(case) and time.monotonic() < deadline:
                sweep.measure(case)
                print(report.line(report.row(case, sweep.records[case.name]).cells), file=sys.stderr)
    finally:
        sweep.close()
    rows = [report.row(case, sweep.records[case.name]) for case in cases if sweep.is_done(case)]
    print(report.markdown(sorted(rows)[: options.worst] if options.worst else rows))
    if len(rows) < len(cases):
        print(f"{len(cases) - len(rows)} cases are left. Run this again for them.", file=sys.stderr)


if __name__ == "__main__":
    main()
