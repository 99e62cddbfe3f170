"""Other libraries' CPU arrays as NumPy arrays over the same memory, in the types that NumPy's own import lacks too."""

import ctypes
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, Array

_CPU, _UNSIGNED = 1, 1  # DLDeviceType, DLDataTypeCode
_NARROW_FLOATS = {4: "bf16", 10: "f8E4M3FN", 11: "f8E4M3FNUZ", 12: "f8E5M2", 13: "f8E5M2FNUZ", 14: "f8E8M0FNU"}
_PACKED_FP4 = 17
_TENSOR_AT = {b"dltensor": 0, b"dltensor_versioned": 32}  # where each kind of capsule keeps its DLTensor

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class _AsUnsigned:
    """Passes an array on, with a narrow float relabelled as unsigned."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype: np.dtype[Any] | None = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        name = _capsule_name(capsule)
        tensor = _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_AT[name])
        if tensor.code in _NARROW_FLOATS:
            self.dtype, tensor.code = FLOAT_DTYPES[_NARROW_FLOATS[tensor.code]], _UNSIGNED
        elif (tensor.code, tensor.bits * tensor.lanes) == (_PACKED_FP4, 8):
            tensor.code, tensor.bits, tensor.lanes = _UNSIGNED, 8, 1
        return capsule


def as_numpy(array: Any) -> Array:
    """Raises BufferError where the memory cannot be shared."""
    if array.__dlpack_device__()[0] != _CPU:
        raise BufferError("it is not in CPU memory")
    relabelled = _AsUnsigned(array)
    shared = np.from_dlpack(relabelled)
    return shared if relabelled.dtype is None else shared.view(relabelled.dtype)
