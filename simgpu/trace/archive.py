"""A trace on disk: a zip file of `trace.json`, and of `arrays.bin`, which holds the arrays that it refers to."""

import json
import os
import types
import zipfile
import zlib
from dataclasses import is_dataclass
from functools import cache
from math import prod
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from simgpu.errors import InputError
from simgpu.files import replacing
from simgpu.numerics.dtypes import Array
from simgpu.trace.migration import from_format_1
from simgpu.trace.records import Recording

FORMAT, VERSION = "simgpu-trace", 2
MAX_BYTES = 1 << 31  # of a member, once unpacked, and of all the arrays

_DTYPES = ("b1", "u1", "u2", "u4", "u8", "i4", "i8", "f8")
_ALIGNMENT = 8


class Packer:
    """Equal arrays are stored once. Signed ones are ids and addresses, which compress far better as differences."""

    def __init__(self) -> None:
        self.table: list[list[Any]] = []
        self.data = bytearray()
        self._positions: dict[tuple[Any, ...], int] = {}

    def plain(self, value: Any) -> Any:
        """What JSON can hold, with each array replaced by its position in the table."""
        if isinstance(value, list):
            return [self.plain(each) for each in value]
        if isinstance(value, np.ndarray):
            return self._position(value)
        if isinstance(value, dict):
            return {name: self.plain(each) for name, each in value.items()}
        return self.plain(vars(value)) if is_dataclass(value) else value

    def _position(self, array: Array) -> int:
        key = (array.dtype.str[1:], array.shape, array.tobytes())
        if key not in self._positions:
            self._positions[key] = len(self.table)
            self.table.append([*key[:2], len(self.data)])
            flat = np.diff(array.ravel(), prepend=array.dtype.type(0)) if array.dtype.kind == "i" else array
            self.data.extend(flat.tobytes() + bytes(-flat.nbytes % _ALIGNMENT))
        return self._positions[key]


def write(recording: Recording, path: str | os.PathLike[str]) -> None:
    packer = Packer()
    description = {"format": FORMAT, "version": VERSION, "recording": packer.plain(recording), "arrays": packer.table}
    data = packer.data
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
            if (version := description["version"]) not in range(1, VERSION + 1):
                cause = f"its format is version {version}, and this simgpu reads up to {VERSION}: upgrade simgpu"
                raise InputError(cause, file=name)
            arrays = _arrays(description["arrays"], _member(archive, "arrays.bin"))
        recording: Recording = _rebuild(Recording, description["recording"], arrays)
        if version == 1:
            from_format_1(recording)
        return recording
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
        hints = _hints(kind).items()  # a field that is newer than the trace keeps its default
        return kind(**{name: _rebuild(hint, value[name], arrays) for name, hint in hints if name in value})
    raise TypeError(f"{value!r:.40} is out of place")
