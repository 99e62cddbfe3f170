"""How values are held in arrays: floats in their own dtype, integers unsigned and zero-extended, i1 as bool."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Entry = TypeVar("Entry")

MLIR_NAMES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "float8_e4m3fnuz": "f8E4M3FNUZ",
    "float8_e5m2fnuz": "f8E5M2FNUZ",
    "float8_e8m0fnu": "f8E8M0FNU",
    "float6_e2m3fn": "f6E2M3FN",
    "float6_e3m2fn": "f6E3M2FN",
    "float4_e2m1fn": "f4E2M1FN",
}
_NUMPY_NAMES = {mlir: numpy for numpy, mlir in MLIR_NAMES.items()}


def _library(numpy_name: str) -> ModuleType:
    """Importing ml_dtypes takes longer than most runs, so only a kernel that has its types pays for it."""
    return np if numpy_name in ("float64", "float32", "float16") else import_module("ml_dtypes")


@cache
def _dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(_library(_NUMPY_NAMES[name]), _NUMPY_NAMES[name]))


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return MLIR_NAMES.get(dtype.name, "") if dtype.isnative else ""


class _FloatDtypes(Mapping[str, np.dtype[Any]]):
    def __getitem__(self, name: str) -> np.dtype[Any]:
        return _dtype_named(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_NUMPY_NAMES)

    def __len__(self) -> int:
        return len(_NUMPY_NAMES)


class ByFloatDtype(Mapping[np.dtype[Any], Entry]):
    """Looks a dtype up in a table that goes by MLIR's names."""

    def __init__(self, by_name: dict[str, Entry]) -> None:
        self.by_name = by_name

    def __getitem__(self, dtype: np.dtype[Any]) -> Entry:
        return self.by_name[_name_of(dtype)]

    def __iter__(self) -> Iterator[np.dtype[Any]]:
        return map(_dtype_named, self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)


FLOAT_DTYPES = _FloatDtypes()
FLOAT_NAMES = ByFloatDtype({name: name for name in FLOAT_DTYPES})
UNSIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def integer_dtype(width: int) -> np.dtype[Any]:
    """Integers past 64 bits are plain bytes: they can be moved, but not computed with."""
    if width == 1:
        return np.dtype(np.bool_)
    size = -(-width // 8)
    return UNSIGNED[1 << (size - 1).bit_length()] if size <= 8 else np.dtype(f"V{size}")


def bits_of(values: Array) -> Array:
    """The same memory, as unsigned integers."""
    return values.view(UNSIGNED[values.itemsize])


def finfo(dtype: np.dtype[Any]) -> Any:
    return _library(dtype.name).finfo(dtype)
