"""A model file: an uncompressed zip of one JSON document and NumPy arrays. It holds no code."""

import json
import os
import zipfile
import zlib
from math import prod
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from minrisk import __version__, limits
from minrisk.errors import InputError, ModelFileError
from minrisk.store.atomic import replacing
from minrisk.store.codec import ESTIMATORS, decode, encode

FORMAT_VERSION = 1
_DOCUMENT = "model.json"

FilePath = str | os.PathLike[str]


def save(model: Any, path: FilePath, about: dict[str, Any] | None = None) -> None:
    """Write a fitted model, and `about`, plain data to keep with it. A failure leaves an old file whole."""
    if type(model) not in ESTIMATORS.values():
        raise InputError(
            f"save takes a fitted {' or '.join(ESTIMATORS)}, then a path; got {type(model).__name__}."
        )
    check_is_fitted(model)
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def keep_array(array: np.ndarray) -> str:
        return arrays.setdefault(id(array), (f"arrays/{len(arrays)}.npy", array))[0]

    document = {
        "format": "minrisk",
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encode(model, keep_array),
        "about": encode(about or {}, keep_array),
    }
    document["about_checksum"] = _checksum(document["about"])
    text = json.dumps(document, allow_nan=False)
    _check_size("The model", len(text), len(text) + sum(array.nbytes + 256 for _, array in arrays.values()))
    # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: FilePath) -> Any:
    """Read a model that `save` or the command line wrote. Nothing in the file is run."""
    return load_with_about(path)[0]


def load_with_about(path: FilePath) -> tuple[Any, dict[str, Any]]:
    name = repr(os.fspath(path))
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive, np.errstate(all="ignore"):
                return _read(archive, name, stream.seek(0, os.SEEK_END))
        except ModelFileError:
            raise
        except Exception as error:  # Damage can surface as an error of any type, from any part.
            raise ModelFileError(f"{name} is damaged, or is not a minrisk model file: {error}.") from error


def _checksum(about: Any) -> int:
    """A model's parts are checked against each other. Notes have no such check, so an edit must show."""
    return zlib.crc32(json.dumps(about).encode())


def _check_size(subject: str, document_size: int, size: int) -> None:
    try:
        limits.check_limit(subject, size, "bytes", limits.MOST_MODEL_BYTES)
        limits.check_limit(subject, document_size, "bytes of names and options", limits.MOST_DOCUMENT_BYTES)
    except InputError as error:
        raise ModelFileError(str(error)) from None


def _read_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    with archive.open(member) as stream:
        npy = np.lib.format
        is_first_version = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(
            stream
        )
        # Before any memory is taken. It also makes reading reach the end, where the checksum is verified.
        size = stream.tell() + prod(shape) * dtype.itemsize
        if not dtype.hasobject and (size != archive.getinfo(member).file_size or not dtype.itemsize):
            raise ValueError(f"{member} is not of the size that its header says")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read(archive: zipfile.ZipFile, name: str, file_size: int) -> tuple[Any, dict[str, Any]]:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")  # So a file can never unpack to more than its own size.
    size = sum(member.file_size for member in archive.infolist())
    _check_size(name, archive.getinfo(_DOCUMENT).file_size, size)
    if size > file_size:
        raise ValueError("its parts are larger than the whole")
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] != "minrisk" or document["format_version"] < 1:
        raise ValueError("it is of another format")
    if document["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {document['format_version']}, from a newer minrisk. This release "
            f"reads up to version {FORMAT_VERSION}: upgrade minrisk to open it."
        )
    if "about_checksum" in document and document["about_checksum"] != _checksum(document["about"]):
        raise ValueError("its notes were changed")
    arrays: dict[str, np.ndarray] = {}

    def read_array(member: str) -> np.ndarray:
        if member not in arrays:
            arrays[member] = _read_array(archive, member)
        return arrays[member]

    model, about = decode(document["model"], read_array), decode(document["about"], read_array)
    if type(model) not in ESTIMATORS.values() or not isinstance(about, dict):
        raise ValueError("it holds no model")
    check_is_fitted(model)
    return model, about
