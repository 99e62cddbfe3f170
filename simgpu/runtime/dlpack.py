"""Other libraries' CPU arrays as NumPy arrays over the same memory, in the types that NumPy's own import lacks too."""

import ctypes
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, Array

_CPU, _UNSIGNED = 1, 1  # DLDeviceType, DLDataTypeCode
_NARROW_FLOATS = {4: "bf16", 10: "f8E4M3FN", 11: "f8E4M3FNUZ", 12: "f8E5M2", 13: "f8E5M2FNUZ", 14: "f8E8M0FNU"}
_PACKED_FP4 = 17
_TENSOR_AT = {b"dltensor": 0, b"dltensor_versioned": 32}  # where each kind of capsule keeps its DLTensor
_FLAGS_AT, _IS_COPIED = 24, 2  # in a versioned capsule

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
        self.is_legacy = False  # it predates DLPack 1.0, and with that the flags for copies and for read-only memory
        self.is_copy = False

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        try:
            capsule = self.array.__dlpack__(**options)
        except TypeError:
            capsule, self.is_legacy = self.array.__dlpack__(), True
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name)
        if name == b"dltensor_versioned":
            self.is_copy = bool(ctypes.c_uint64.from_address(address + _FLAGS_AT).value & _IS_COPIED)
        tensor = _Tensor.from_address(address + _TENSOR_AT[name])
        if tensor.code in _NARROW_FLOATS:
            self.dtype, tensor.code = FLOAT_DTYPES[_NARROW_FLOATS[tensor.code]], _UNSIGNED
        elif (tensor.code, tensor.bits * tensor.lanes) == (_PACKED_FP4, 8):
            tensor.code, tensor.bits, tensor.lanes = _UNSIGNED, 8, 1
        return capsule


class _Writable:
    """NumPy takes a legacy capsule for read-only, since it cannot say otherwise."""

    def __init__(self, array: Array) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def as_numpy(array: Any, *, in_place: bool = False) -> Array:
    """Raises BufferError where the array cannot be had or, `in_place`, its memory cannot be shared."""
    if array.__dlpack_device__()[0] != _CPU:
        raise BufferError("it is not in CPU memory")
    if hasattr(array, "is_neg") and array.is_neg():  # PyTorch would export the bits as they are stored
        if in_place:
            raise BufferError("its memory holds the negatives of its values: call resolve_neg() on it")
        array = array.resolve_neg()
    producer = _AsUnsigned(array)
    shared = np.from_dlpack(producer, copy=False if in_place else None)
    if in_place and producer.is_copy:
        raise BufferError("its library gives only a copy, which the kernel's writes would not reach")
    if producer.is_legacy:
        shared = np.asarray(_Writable(shared))
    return shared if producer.dtype is None else shared.view(producer.dtype)
