"""Versioned, checksummed msgpack files of plain records, which may hold NumPy arrays. Nothing is pickled."""

import os
import zlib
from typing import Any

import msgpack
import numpy as np

from rayjt.formats.atomic import replacing
from rayjt.formats.source import named
from rayjt.model.errors import InputError

_ARRAY, _LONG_INTEGER = 1, 2  # msgpack extension codes
_SIGNATURE = msgpack.packb("format") + msgpack.packb("rayjt")
_DTYPES = {np.dtype(order + code).str for code in "?bBhHiIqQefd" for order in "<>"}


def write_record(path: str | os.PathLike[str], kind: str, version: int, record: Any) -> None:
    """Replace `path` atomically. Tuples come back as lists, and NumPy scalars as Python's."""
    with replacing(path) as temporary:
        temporary.write_bytes(pack(kind, version, record))


def read_record(path: str | os.PathLike[str], kind: str, newest_version: int) -> Any:
    """The record in a file. One of another kind, from a newer version or damaged is an `InputError`."""
    try:
        with open(path, "rb") as file:
            return unpack(file.read(), kind, newest_version)
    except OSError as error:
        raise InputError(f"{path}: Cannot read the file: {error.strerror}.") from None
    except InputError as error:
        raise named(path, error) from None


def pack(kind: str, version: int, record: Any) -> bytes:
    body = msgpack.packb(record, default=_encode)
    envelope = {"format": "rayjt", "kind": kind, "version": version, "crc32": zlib.crc32(body), "record": body}
    return msgpack.packb(envelope)


def unpack(data: bytes, kind: str, newest_version: int) -> Any:
    if not data.startswith(_SIGNATURE, 1):
        raise InputError(f"This is not a rayjt {kind} file, or its start is damaged.")
    try:
        envelope = msgpack.unpackb(data)
        if envelope["kind"] != kind:
            raise InputError(f"This file holds a rayjt {envelope['kind']!r:.40}, not a {kind}.")
        if envelope["version"] > newest_version:
            versions = f"it has version {envelope['version']}, and this rayjt reads up to {newest_version}"
            raise InputError(f"This {kind} file is from a newer rayjt: {versions}. Upgrade rayjt.")
        if envelope["version"] < 1 or zlib.crc32(envelope["record"]) != envelope["crc32"]:
            raise InputError(f"This {kind} file is damaged: its checksum or version is wrong.")
        return msgpack.unpackb(envelope["record"], ext_hook=_decode, strict_map_key=False)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        raise InputError(f"This {kind} file is truncated or damaged.") from None


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):  # past 64 bits, as in a random generator's state
        return msgpack.ExtType(_LONG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
    raise TypeError(f"A record cannot hold {type(value).__name__}.")


def _decode(code: int, data: bytes) -> Any:
    if code == _LONG_INTEGER:
        return int.from_bytes(data, "little", signed=True)
    dtype, shape, entries = msgpack.unpackb(data)
    if code != _ARRAY or dtype not in _DTYPES:
        raise ValueError("unknown extension")
    return np.frombuffer(entries, dtype).reshape(shape).copy()
