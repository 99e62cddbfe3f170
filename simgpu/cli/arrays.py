"""Arrays as the command line names them, and as users save them."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from math import prod
from tokenize import TokenError
from typing import Any

import numpy as np

from simgpu.cli.formats import HEAD, format_of
from simgpu.errors import InputError
from simgpu.files import replacing
from simgpu.frontends.protocol import Parameter
from simgpu.ir.types import MemRefType
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import MLIR_NAMES, Array
from simgpu.numerics.integers import signed, wrap
from simgpu.program.packing import to_bytes
from simgpu.program.types import (
    BF16,
    FLOAT_WIDTHS,
    I1,
    FloatType,
    IntegerType,
    Type,
    element_of,
    numpy_dtype,
    shape_of,
    width_of,
)

MAX_ZEROS_BYTES = 1 << 36  # which cost nothing until they are touched
MAX_FILLED_BYTES = 1 << 33
MAX_STREAMED_BYTES = 1 << 30  # from a pipe or through gzip

_TYPED = re.compile(r"((?:\d{1,20}x){,32})([a-z]\w*)=(.+)")
_RAW = ".bin", ".raw"
_SAVE_AS = "save it as .npy, or as raw bytes in .bin"
_NOT_ARRAYS = ".txt", ".csv", ".tsv", ".json", ".pt", ".pth", ".pkl", ".safetensors", ".mlir", ".ll"
_CHUNK = 1 << 22  # random elements made at a time, which bounds the memory beyond the array itself
_FLOATS = {name.lower(): name for name in FLOAT_WIDTHS} | MLIR_NAMES


def arguments_from(specs: Sequence[str], parameters: Sequence[Parameter]) -> list[Any]:
    """With no specs at all: seeded inputs, from the kernel's types."""
    if not specs:
        buffers = [parameter for parameter in parameters if parameter.is_buffer]
        return [_made_up(parameter, seed, buffers) for seed, parameter in enumerate(parameters)]
    if len(specs) == sum(not parameter.is_result for parameter in parameters):
        specs = [*specs, *["zeros"] * (len(parameters) - len(specs))]
    if len(specs) != len(parameters):
        listed = f": {', '.join(map(str, parameters))}" if parameters else ""
        raise InputError(f"{len(specs)} --arg are given, but the kernel takes {len(parameters)}{listed}")
    return [_argument(spec, parameter, seed) for seed, (spec, parameter) in enumerate(zip(specs, parameters))]


def read_array(path: str, dtype: np.dtype[Any] | None, raw: np.dtype[Any] | None = None) -> Array:
    """Native and C-contiguous. `dtype` is for what NumPy saved as void (bf16, fp8), and by default for a raw file."""
    if path.lower().removesuffix(".gz").endswith(_NOT_ARRAYS):
        raise InputError(f"this is not a format of arrays that is read: {_SAVE_AS}", file=path)
    try:
        values, described = _read(path)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}", file=path) from None
    except (
        ValueError,
        EOFError,
        SyntaxError,
        OverflowError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
        TokenError,
    ) as error:
        raise InputError(f"it is not a whole .npy file of numbers ({str(error).split('. ')[0]})", file=path) from None
    values = np.asarray(values, values.dtype.newbyteorder("="), order="C")
    if dtype is not None and not described:
        dtype = dtype if raw is None else raw
        if values.size % dtype.itemsize:
            raise InputError(f"its {values.size} bytes are not a whole number of {dtype}", file=path)
        return values.view(dtype)
    if values.dtype.kind == "V" and values.itemsize in (1, 2, 4, 8):
        if dtype is not None and dtype.itemsize == values.itemsize and dtype != np.float16:
            return values.view(dtype)
        if dtype == np.float16 and values.itemsize == 2:
            raise InputError("NumPy saves bf16 as void, as this file is, but f16 is needed", file=path)
        return values.view(f"u{values.itemsize}")
    return values


def read_argument(path: str, parameter: Parameter) -> Array:
    """NumPy saves ml_dtypes' narrowest types as void, with a byte for each element."""
    if element := packed_element(parameter):
        values = read_array(path, np.dtype("V1"), raw=np.dtype(np.uint8))
        return _packed(values.view(np.uint8), element) if values.dtype.kind == "V" else values
    if parameter.type is None:  # of ml_dtypes' types, only bf16 has two bytes
        return read_array(path, numpy_dtype(BF16), raw=np.dtype(np.uint8))
    return read_array(path, dtype_held(parameter))


def read_result(path: str, type: Type) -> Array:
    """Results are not packed, and an i4 is held sign-extended, which ml_dtypes' int4 is not."""
    dtype = numpy_dtype(type)
    if dtype.kind == "i" and _is_packed(type):
        values = read_array(path, np.dtype("V1"), raw=dtype)
        return signed(values.view(np.uint8), width_of(type)) if values.dtype.kind == "V" else values
    return read_array(path, dtype)


def save_array(path: str, values: Array) -> None:
    """In the format that the name says."""
    name, contents = path.lower(), values if values.dtype.isbuiltin == 1 else values.view(f"V{values.itemsize}")
    with replacing(path) as whole, gzip.open(whole, "wb", 1) if name.endswith(".gz") else nullcontext(whole) as file:
        if name.removesuffix(".gz").endswith(_RAW):
            file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        else:  # as void, NumPy can load again the types that it does not know
            (np.savez if name.endswith(".npz") else np.save)(file, contents)


def dtype_held(parameter: Parameter) -> np.dtype[Any] | None:
    """Packed types are held as their bytes."""
    if parameter.type is None:
        return None
    return np.dtype(np.uint8) if packed_element(parameter) else numpy_dtype(_scalar_of(parameter.type))


def packed_element(parameter: Parameter) -> Type | None:
    """A buffer's element type, if several share a byte."""
    if parameter.is_buffer and parameter.type and _is_packed(element := _scalar_of(parameter.type)):
        return element
    return None


def _read(path: str) -> tuple[Array, bool]:
    """Its contents, and whether it is NumPy's. A plain file is mapped, so that only the pages in use cost anything."""
    name = path.lower()
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
        start = file.readline(1 << 16)
        described = start.startswith(np.lib.format.MAGIC_PREFIX) or name.removesuffix(".gz").endswith((".npy", ".npz"))
        mended = _mended(start)
        mappable = start and mended == start and os.path.isfile(path) and not name.endswith(".gz")
        contents = b"" if mappable else mended + file.read(MAX_STREAMED_BYTES)
        if not mappable and file.read(1):
            raise InputError(f"it has more than {MAX_STREAMED_BYTES:,} bytes: give it as a plain file", file=path)
    if not described:
        raw = np.memmap(path, np.uint8, "c") if mappable else np.frombuffer(contents, np.uint8).copy()
        if format := format_of(raw[:HEAD].tobytes(), name.removesuffix(".gz").endswith(_RAW)):
            raise InputError(f"it holds {format}, not the bytes of an array: {_SAVE_AS}", file=path)
        return raw, False
    if not start.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
        raise InputError("it does not start as NumPy's files do: raw bytes go in .bin, and gzip's in .gz", file=path)
    stream = io.BytesIO(contents)
    loaded = np.load(path, mmap_mode="c") if mappable else np.load(stream)  # neither unpickles
    if isinstance(loaded, np.ndarray):
        end = loaded.offset + loaded.nbytes if isinstance(loaded, np.memmap) else stream.tell()
        if extra := (os.path.getsize(path) if mappable else len(contents)) - end:
            raise InputError(f"{extra:,} bytes follow its array: it holds several, or was damaged as text", file=path)
        return _in_order(loaded, start), True
    with loaded:
        if len(loaded.files) != 1:
            raise InputError(f"it holds several arrays ({', '.join(loaded.files)}): save one by itself", file=path)
        with loaded.zip.open(loaded.zip.namelist()[0]) as member:
            start = member.readline(1 << 16)
            if (mended := _mended(start)) != start:
                return np.load(io.BytesIO(mended + member.read(MAX_STREAMED_BYTES))), True
        return _in_order(np.asarray(loaded[loaded.files[0]]), start), True


def _in_order(values: Array, start: bytes) -> Array:
    """NumPy writes a void type's byte order into the header, as for a big-endian bf16, and ignores it on loading."""
    if values.dtype.names is None and re.search(rb"'descr': '>V[248]'", start):
        return values.view(f">u{values.itemsize}").astype(f"u{values.itemsize}").view(values.dtype)
    return values


def _mended(start: bytes) -> bytes:
    """NumPy saves ml_dtypes' E5M2 under a name that it cannot load."""
    return re.sub(rb"'[<>]f1'", b"'|V1'", start) if start.startswith(np.lib.format.MAGIC_PREFIX) else start


def _made_up(parameter: Parameter, seed: int, buffers: Sequence[Parameter]) -> Any:
    type = parameter.type
    if type is None and parameter.line is None:  # a binding that the kernel never uses
        return None
    if buffers and not parameter.is_buffer and type is not None and not isinstance(element_of(type), FloatType):
        raise InputError(f"{parameter} may be a size, so it is not made up: give every argument with --arg")
    if type is None and parameter.size is not None:
        raise InputError(f"{parameter} may hold sizes, so it is not made up: give every argument with --arg")
    is_output = parameter.is_buffer and not parameter.read_only and any(buffer.read_only for buffer in buffers)
    return _argument("zeros" if is_output else "random", parameter, seed)


def _argument(spec: str, parameter: Parameter, seed: int) -> Any:
    if spec == "null":
        return None
    typed = None if os.path.exists(spec) else _TYPED.fullmatch(spec)
    content = typed[3] if typed else spec
    number = _number(content)
    is_file = number is None and content not in ("random", "zeros")
    if is_file and not re.search(r"[./\\]", content) and not os.path.exists(content):
        forms = "a file, random, zeros, null or a number, or is like 64x32xf16=random"
        raise InputError(f"{parameter} is given {spec!r:.60}, but an --arg is {forms}")
    if not typed and is_file:
        return read_argument(spec, parameter)
    if not typed and number is not None:
        if parameter.is_buffer:
            raise InputError(f"{parameter} is a buffer, but is given the number {spec}", parameter.line)
        return number
    if typed:
        shape, element = tuple(map(int, typed[1].split("x")[:-1])), _element_named(typed[2])
    else:
        shape, element = _stated_shape(parameter)
    if is_file:
        return _shaped(read_argument(content, Parameter("", True, element)), shape, element, content)
    limit = MAX_ZEROS_BYTES if content == "zeros" else MAX_FILLED_BYTES
    if prod(shape) * numpy_dtype(element).itemsize > limit:
        raise InputError(f"{parameter} would take more than {limit >> 30} GiB of {content:.40}: give it as a file")
    if number is not None and not _can_hold(element, number):
        raise InputError(f"{parameter}: {element} cannot hold {content:.40}", parameter.line)
    values = _filled(shape, element, content, number, seed)
    if parameter.is_buffer and _is_packed(element):
        return _packed(values, element)
    return values


def _packed(values: Array, element: Type) -> Array:
    return to_bytes(values.reshape(1, 1, 1, -1), width_of(element)).ravel()


def _can_hold(element: Type, number: float) -> bool:
    if isinstance(element, FloatType):
        return isinstance(number, float) or abs(number) < 2**1023
    return number % 1 == 0 and -(2 ** (width_of(element) - 1)) <= number < 2 ** width_of(element)


def _filled(shape: tuple[int, ...], element: Type, content: str, number: float | None, seed: int) -> Array:
    try:
        values = np.zeros(shape, numpy_dtype(element))
    except (MemoryError, ValueError) as error:
        raise InputError(f"cannot make {prod(shape):,} elements of {element}: {error}") from None
    flat, random = values.reshape(-1), np.random.default_rng(seed)
    for start in range(0, flat.size if content != "zeros" else 0, _CHUNK):
        part = flat[start : start + _CHUNK]
        if not isinstance(element, FloatType):
            drawn = random.integers(-8, 8, part.size) if number is None else np.array([int(number) % 2**64], np.uint64)
            part[:] = wrap(drawn, width_of(element)).view(part.dtype)
        elif number is None:
            normal = random.standard_normal(part.size, np.float32)
            part[:] = convert(np.abs(normal) if element.name == "f8E8M0FNU" else normal, part.dtype)
        else:
            part[:] = convert(np.array([number], np.float64), part.dtype)
    return values


def _stated_shape(parameter: Parameter) -> tuple[tuple[int, ...], Type]:
    type = parameter.type
    if type is not None and not parameter.is_buffer:
        return shape_of(type), element_of(type)
    if type is None and parameter.size is not None:
        return (parameter.size,), IntegerType(8, "u")
    if not isinstance(type, MemRefType) or None in type.shape:
        advice = "give every argument with --arg, this one as a file or like 64x32xf16=random"
        raise InputError(f"the file does not give the size of {parameter}: {advice}", parameter.line)
    element = _scalar_of(type)
    if parameter.size is None and parameter.least_size:
        return (parameter.least_size * 8 // (8 if element == I1 else width_of(element)),), element
    return (*(size or 0 for size in type.shape), *shape_of(type.element)), element


def _shaped(values: Array, shape: tuple[int, ...], element: Type, path: str) -> Array:
    if _is_packed(element):
        return values
    if values.dtype.kind == "u" and values.itemsize == numpy_dtype(element).itemsize:
        values = values.view(numpy_dtype(element))
    if values.dtype != numpy_dtype(element) or values.size != prod(shape):
        raise InputError(f"it holds {values.size} of {values.dtype}, not {prod(shape)} of {element}", file=path)
    return values.reshape(shape)


def _scalar_of(type: Type) -> Type:
    return element_of(element_of(type))


def _is_packed(element: Type) -> bool:
    return 1 < width_of(element) < 8


def _element_named(name: str) -> Type:
    if name.lower() in _FLOATS:
        return FloatType(_FLOATS[name.lower()])
    if integer := re.fullmatch(r"(?:[su]?i|u|u?int)(1|2|4|8|16|32|64)", "i64" if name == "index" else name):
        return IntegerType(int(integer[1]), "u" * name.startswith("u"))
    raise InputError(f"{name!r} is not an element type; there are i1 to i64, and {', '.join(FLOAT_WIDTHS)}")


def _number(text: str) -> int | float | None:
    for parse in (int, lambda text: int(text, 0), float, lambda text: ["false", "true"].index(text)):
        try:
            return parse(text)
        except ValueError:
            continue
    return None
