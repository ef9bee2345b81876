"""Input past each stated limit. `python tests/past_limits.py FOLDER` tries each under a memory cap."""

import gzip
import io
import json
import os
import resource
import struct
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
from command_line import FIT_LINEAR, run
from saved_forms import workbook, zipped, zstd

MEMORY_CAP, CPU_SECONDS_CAP = 3 << 29, 60
FIT = (*FIT_LINEAR, "input", "--target", "y")


def table(columns):
    return pl.DataFrame(columns).write_csv().encode()


def thirty_columns():
    return table({name: np.arange(9.0) for name in [*(f"x{j}" for j in range(30)), "y"]})


def with_stated_size(archive, size):
    """A zip archive whose last member claims to unpack to `size`."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def model_file(sizes, array=b""):
    """`sizes` are what the members claim."""
    document = {
        "format": "minrisk",
        "format_version": 1,
        "model": {"type": "array", "file": "a"},
        "about": {},
    }
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("a", array)
        for name, size in sizes.items():
            archive.getinfo(name).file_size = size
    return stream.getvalue()


def huge_array_header():
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)})
    return stream.getvalue()


def constant_parquet():
    stream = io.BytesIO()
    piece = pl.DataFrame({"y": pl.repeat(None, 10**7, dtype=pl.Boolean, eager=True)})
    pl.concat([piece] * 11, rechunk=False).write_parquet(stream, row_group_size=10**7, statistics=False)
    return stream.getvalue()


def far_cell(_, sheet):
    sheet.write_column("A1", ["y", 1, 2])
    sheet.write("XFD1048576", "stray")


CASES = {
    "columns": (lambda: ",".join(["y", *(f"x{j}" for j in range(200_000))]).encode() + b"\n1", FIT),
    "line": (lambda: b"x,y\n" + b"a" * 2**23, FIT),
    "short lines": (lambda: b",".join(b"x%d" % j for j in range(5000)) + b"\n" * 500_000, FIT),
    "levels": (lambda: table({"x": np.arange(1_000_001), "y": 1.5}), (*FIT, "--categorical", "x")),
    "classes": (lambda: table({"x": 1, "y": np.arange(30_003) // 3}), (*FIT, "--task", "classification")),
    "formula length": (thirty_columns, (*FIT, "--formula", "x1 + " * 20_000 + "x2")),
    "formula stars": (thirty_columns, (*FIT, "--formula", "*".join(f"x{j}" for j in range(30)))),
    "formula power": (thirty_columns, (*FIT, "--formula", ".**30")),
    "coefficients": (
        lambda: table({name: np.arange(900) // 3 for name in "abcy"}),
        (*FIT, "--formula", "C(a):C(b):C(c)"),
    ),
    "gzip": (lambda: gzip.compress(bytes(2**24)) * 50, FIT),
    "zstd": (lambda: zstd.compress(bytes(2**24)) * 1000, FIT),
    "zip": (lambda: with_stated_size(zipped({"t.csv": "x,y\n"}), 2**31), FIT),
    "workbook": (lambda: with_stated_size(workbook(lambda *_: None), 2**31), FIT),
    "sheet": (lambda: workbook(far_cell), FIT),
    "parquet": (constant_parquet, FIT),
    "costs": (lambda: bytes(2**26 + 1), (*FIT_LINEAR, "classes", "--target", "y", "--costs", "input")),
    "model": (lambda: model_file({"a": 2**33 + 1}), ("show", "input")),
    "model names": (lambda: model_file({"model.json": 2**28 + 1}), ("show", "input")),
    "model parts": (lambda: model_file({"a": 2**32}), ("show", "input")),
    "model array": (lambda: model_file({}, huge_array_header()), ("show", "input")),
}


def main(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    Path("classes").write_text("x,y\n1,a\n2,b\n3,a\n4,b\n")
    for name, (content, args) in CASES.items():
        Path("input").write_bytes(content())
        start = time.perf_counter()
        result = run(*args)
        seconds = round(time.perf_counter() - start, 2)
        print(json.dumps({"case": name, "seconds": seconds, "status": result.status, "message": result.err}))


if __name__ == "__main__":
    main(sys.argv[1])
