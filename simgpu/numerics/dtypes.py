"""How values are held in arrays: floats in their own dtype, integers unsigned and zero-extended, i1 as bool."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

FLOAT_DTYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f6E2M3FN": np.dtype(ml_dtypes.float6_e2m3fn),
    "f6E3M2FN": np.dtype(ml_dtypes.float6_e3m2fn),
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
}
FLOAT_NAMES = {dtype: name for name, dtype in FLOAT_DTYPES.items()}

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
