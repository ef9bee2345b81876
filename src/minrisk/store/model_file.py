"""A model file: an uncompressed zip of one JSON document and NumPy arrays. It holds no code."""

import json
import os
import zipfile
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from minrisk import __version__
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
    # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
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
                return _read(archive, name)
        except ModelFileError:
            raise
        except Exception as error:  # Damage can surface as an error of any type, from any part.
            raise ModelFileError(f"{name} is damaged, or is not a minrisk model file: {error}.") from error


def _read(archive: zipfile.ZipFile, name: str) -> tuple[Any, dict[str, Any]]:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")  # So a file can never unpack to more than its own size.
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] != "minrisk" or document["format_version"] < 1:
        raise ValueError("it is of another format")
    if document["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {document['format_version']}, from a newer minrisk. This release "
            f"reads up to version {FORMAT_VERSION}: upgrade minrisk to open it."
        )
    arrays: dict[str, np.ndarray] = {}

    def read_array(member: str) -> np.ndarray:
        if member not in arrays:
            with archive.open(member) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
                if stream.read(1):  # Only at a member's end is its checksum verified.
                    raise ValueError(f"{member} is longer than its header says")
            arrays[member] = array.astype(array.dtype.newbyteorder("="), copy=False)
        return arrays[member]

    model, about = decode(document["model"], read_array), decode(document["about"], read_array)
    if type(model) not in ESTIMATORS.values() or not isinstance(about, dict):
        raise ValueError("it holds no model")
    check_is_fitted(model)
    return model, about
