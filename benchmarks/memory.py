"""The peak of a process's resident memory during one call."""

import ctypes
import gc
import platform
import re
from pathlib import Path

from benchmarks.job import Call

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
RESET_PEAK = "5"  # See proc_pid_clear_refs(5).


def peak_bytes(call: Call) -> int | None:
    """How far resident memory rises during `call`, or None without Linux and glibc.

    This slows the allocator for good, so time first. Pages pooled by a library's own allocator
    (TBB, jemalloc) cannot be released from here, so such a library can read too low.
    """
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    # Pages kept from earlier calls would be reused unseen. malloc_trim spares the top of each worker
    # thread's heap, which only shrinks when a call frees memory under these settings.
    libc.mallopt(M_TRIM_THRESHOLD, 0)
    libc.mallopt(M_MMAP_THRESHOLD, 128 * 1024)
    call()
    gc.collect()
    libc.malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    except OSError:
        return None
    before = _status_bytes("VmRSS")
    call()
    return max(_status_bytes("VmHWM") - before, 0)


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)
