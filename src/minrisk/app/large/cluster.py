"""An existing Dask cluster, checked before any work goes to it."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import distributed

from minrisk import __version__
from minrisk.app.files.pieces import Piece
from minrisk.errors import InputError

PATIENCE_SECONDS = 4.0
_VERSION = "minrisk:__version__"


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client, through which Dask computes until the block ends."""
    try:
        client = distributed.Client(address or "?", timeout=PATIENCE_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        cause = "nothing answers there" if isinstance(error, OSError) else str(error).rstrip(".")
        raise InputError(
            f"The scheduler {address} cannot be reached: {cause}. `dask scheduler` prints its address, such "
            "as tcp://127.0.0.1:8786."
        ) from None
    try:
        _check_software(client, address)
        yield client
    except (CancelledError, distributed.comm.CommClosedError):
        raise InputError(f"The scheduler {address} went away, or cancelled the work.") from None
    except distributed.KilledWorker:
        raise InputError(f"Workers of {address} keep dying on one piece. Try a lower --memory.") from None
    finally:
        client.close()


def _check_software(client: Any, address: str) -> None:
    """By a function of Python's own, which a machine without minrisk can run."""
    try:
        client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The scheduler {address} has no workers. Start some with `dask worker {address}`."
        ) from None
    answers = client.run(resolve_name, _VERSION, on_error="return")
    versions = {f"The worker {worker}": answers[worker] for worker in sorted(answers)}
    try:
        versions[f"The scheduler {address}"] = client.run_on_scheduler(resolve_name, _VERSION)
    except ImportError as error:
        versions[f"The scheduler {address}"] = error
    for machine, version in versions.items():
        if version != __version__:
            fault = (
                f"has minrisk {version}" if isinstance(version, str) else f"cannot import minrisk ({version})"
            )
            raise InputError(f"{machine} {fault}. Install minrisk {__version__} there, and restart it.")


def check_files(client: Any, pieces: Sequence[Piece]) -> None:
    runs = {str(run.path): run for piece in pieces for run in piece.runs}
    answers = client.run(_first_unlike, {path: run.size for path, run in runs.items()})
    for worker, path in sorted(answers.items()):
        if path is not None:
            source = runs[path].layout.source
            remedy = "Every worker needs the table's files at the same paths."
            if os.path.abspath(source) != os.path.abspath(path):
                remedy = f"It is {source}, unpacked. Unpack that yourself, or set TMPDIR to a shared folder."
            raise InputError(f"The worker {worker} cannot read {path}, or has another file there. {remedy}")


def _first_unlike(sizes: dict[str, int]) -> str | None:
    unlike = (
        path for path, size in sizes.items() if not os.access(path, os.R_OK) or os.path.getsize(path) != size
    )
    return next(unlike, None)


def in_order(client: Any, function: Callable[[Piece], Any], pieces: Sequence[Piece]) -> Iterator[Any]:
    """The workers run only a little ahead of the caller, so that results do not pile up."""
    ahead, most = deque[Any](), sum(client.nthreads().values()) + 1
    for piece in pieces:
        ahead.append(client.submit(function, piece, pure=False))
        if len(ahead) > most:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()
