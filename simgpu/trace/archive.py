"""A trace on disk: a zip file of `trace.json`, and of `arrays.bin`, which holds the arrays that it refers to."""

import json
import os
import types
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from math import prod
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from simgpu.errors import InputError
from simgpu.files import replacing
from simgpu.numerics.dtypes import Array
from simgpu.trace.records import Recording

FORMAT, VERSION = "simgpu-trace", 1
MAX_BYTES = 1 << 31  # of a member, once unpacked, and of all the arrays

_DTYPES = ("b1", "u1", "u2", "u4", "u8", "i4", "i8", "f8")
_ALIGNMENT = 8


def pack(recording: Recording) -> tuple[dict[str, Any], bytes]:
    """Equal arrays are stored once. Signed ones are ids and addresses, which compress far better as differences."""
    table: list[list[Any]] = []
    positions: dict[tuple[Any, ...], int] = {}
    data = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(each) for each in value]
        if is_dataclass(value):
            return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
        if not isinstance(value, np.ndarray):
            return value
        key = (value.dtype.str[1:], value.shape, value.tobytes())
        if key not in positions:
            positions[key] = len(table)
            table.append([*key[:2], len(data)])
            flat = np.diff(value.ravel(), prepend=value.dtype.type(0)) if value.dtype.kind == "i" else value
            data.extend(flat.tobytes() + bytes(-flat.nbytes % _ALIGNMENT))
        return positions[key]

    return {"format": FORMAT, "version": VERSION, "recording": plain(recording), "arrays": table}, bytes(data)


def write(recording: Recording, path: str | os.PathLike[str]) -> None:
    description, data = pack(recording)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, contents in (("trace.json", json.dumps(description, separators=(",", ":"))), ("arrays.bin", data)):
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, compresslevel=3)


def read(path: str | os.PathLike[str]) -> Recording:
    name = os.fspath(path)
    try:
        with zipfile.ZipFile(path) as archive:
            description = json.loads(_member(archive, "trace.json"))
            if description["format"] != FORMAT:
                raise ValueError("it is of another format")
            if (version := description["version"]) != VERSION:
                cause = f"its format is version {version}, and this simgpu reads up to {VERSION}: upgrade simgpu"
                raise InputError(cause, file=name)
            arrays = _arrays(description["arrays"], _member(archive, "arrays.bin"))
        return _rebuild(Recording, description["recording"], arrays)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read it: {error.strerror}", file=name) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        raise InputError("it is not a trace, or has been truncated or damaged", file=name) from None
    except (LookupError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"it is not a trace, or has been damaged ({error!s:.100})", file=name) from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise ValueError(f"{name} is past the limit of {MAX_BYTES:,} bytes")
    return archive.read(name)


def _arrays(table: list[list[Any]], data: bytes) -> list[Array]:
    arrays, end = [], 0
    for dtype, shape, start in table:
        if dtype not in _DTYPES or start < end or min(shape, default=0) < 0:
            raise ValueError("its table of arrays is wrong")
        flat = np.frombuffer(data, f"<{dtype}", prod(shape), start)
        arrays.append((flat.cumsum(dtype=flat.dtype) if flat.dtype.kind == "i" else flat).reshape(shape))
        end = start + flat.nbytes
    return arrays


_hints = cache(get_type_hints)


def _rebuild(kind: Any, value: Any, arrays: list[Array]) -> Any:
    """Reads JSON as the records' annotations say, and refuses what they do not allow."""
    if type(value) is kind:
        return value
    origin = get_origin(kind)
    if origin is types.UnionType:
        return None if value is None else _rebuild(get_args(kind)[0], value, arrays)
    if origin is list and isinstance(value, list):
        return [_rebuild(get_args(kind)[0], each, arrays) for each in value]
    if origin is np.ndarray:
        return arrays[value]
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _rebuild(hint, value[name], arrays) for name, hint in _hints(kind).items()})
    raise TypeError(f"{value!r:.40} is out of place")
