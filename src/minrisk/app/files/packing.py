"""Compressed files, in and out."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from minrisk import limits
from minrisk.errors import InputError, listed

_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh\d(?:1AY&SY|\x17rE8P)",
    ".xz": rb"\xfd7zXZ\x00",
    ".zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    ".zip": rb"PK(?:\x03\x04|\x05\x06)",
}
ENDINGS = tuple(_SIGNATURES)
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def packing_of(head: bytes) -> str | None:
    """The usual ending of the kind of compressed file that starts so."""
    return next((ending for ending, start in _SIGNATURES.items() if re.match(start, head)), None)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@contextmanager
def naming_damage(source: str, *others: type[BaseException]) -> Iterator[None]:
    failures: tuple[type[BaseException], ...] = (*_DAMAGE, *others)
    try:
        yield
    except InputError:
        raise
    except failures as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "it ends too soon"
        raise InputError(f"{source} is damaged or locked: {cause}.") from None


def check_unpacked(source: str, size: int, packed_size: int) -> None:
    most = max(limits.FREELY_UNPACKED_BYTES, limits.MOST_UNPACKING_RATIO * packed_size)
    if size > most:
        raise InputError(
            f"{source} unpacks to more than {most:,} bytes, the limit for a file of its size. "
            "If you trust it, give the table as plain CSV."
        )


def unpack(source: str, data: bytes, ending: str, member: str | None = None) -> bytes:
    """`member` chooses among the files of a zip archive."""
    unpacked = io.BytesIO()
    unpacked.writelines(unpacking(source, io.BytesIO(data), len(data), ending, member))
    return unpacked.getvalue()


def unpacking(source: str, file: BinaryIO, size: int, ending: str, member: str | None) -> Iterator[bytes]:
    """Block by block, from a file of `size` bytes."""
    with naming_damage(source, *[_zstd().ZstdError] if ending == ".zst" else []):
        if ending == ".zip":
            archive = zipfile.ZipFile(file)
            stream = open_member(source, archive, _choose_member(source, archive, member), size)
        else:
            stream = ({".gz": gzip, ".bz2": bz2, ".xz": lzma}.get(ending) or _zstd()).open(file)
        with stream:
            n_bytes = 0
            while block := stream.read(1 << 22):
                check_unpacked(source, n_bytes := n_bytes + len(block), size)
                yield block


def open_member(source: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo, packed_size: int) -> Any:
    check_unpacked(source, member.file_size, packed_size)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack unbounded.
        raise InputError(f"{source} is zipped by an unusual method. Unpack it first.")
    return archive.open(member)


def _choose_member(source: str, archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    files = {
        member.filename: member
        for member in archive.infolist()
        if not (member.filename.endswith("/") or PurePosixPath(member.filename).name.startswith("."))
    }
    if "model.json" in files:
        raise InputError(f"{source} is a model file, where a table is needed.")
    if not files:
        raise InputError(f"{source} is an empty archive.")
    if wanted is None:
        chosen = [name for name in files if re.search(r"(?i)\.(csv|tsv|parquet|xlsx)$", name)] or list(files)
    else:
        chosen = [name for name in files if wanted in (name, PurePosixPath(name).name)]
    if len(files) > 1 and len(chosen) != 1:
        raise InputError(f"{source} holds the files {listed(files)}. Name one with --sheet, or unpack it.")
    return files[(chosen or list(files))[0]]


@contextmanager
def packed(stream: BinaryIO, path: Path) -> Iterator[Any]:
    """A stream that compresses into `stream` as the ending of `path` says, if it says so."""
    ending = path.suffix.lower()
    if ending == ".zip":
        name = path.stem if "." in path.stem else f"{path.stem}.csv"
        with (
            zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
            archive.open(name, "w", force_zip64=True) as member,
        ):
            yield member
    elif ending in ENDINGS:
        with _compressor(stream, ending) as compressor:
            yield compressor
    else:
        yield stream


def _compressor(stream: BinaryIO, ending: str) -> Any:
    """At quick levels: the default ones take several times as long, and save little."""
    if ending == ".gz":
        return gzip.GzipFile("", "wb", 3, stream, mtime=0)
    if ending == ".xz":
        return lzma.open(stream, "wb", preset=1)
    return (bz2 if ending == ".bz2" else _zstd()).open(stream, "wb")
