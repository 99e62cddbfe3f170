"""Keeps the record of which bytes of the device hold a value, as torch's operators write them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload

from simgpu.drivers.triton.cuda.storages import Mirror, tensors_in
from simgpu.numerics.dtypes import Array
from simgpu.program.heap import Allocation

# Operators that only move values into some elements of `self`, each with the parameter that gives the values.
_MOVERS = {
    "aten::copy_": "src",
    "aten::_index_put_impl_": "values",
    "aten::index_copy_": "source",
    "aten::index_fill_.int_Scalar": "value",
    "aten::index_fill_.int_Tensor": "value",
    "aten::masked_fill_.Scalar": "value",
    "aten::masked_fill_.Tensor": "value",
    "aten::masked_scatter_": "source",
    "aten::put_": "source",
    "aten::scatter_.src": "src",
    "aten::scatter_.value": "value",
}
_WHOLE = -1  # an element's record, read as an integer, if all its bits hold a value
_WIDEST = 8  # bytes of an integer


def note(operator: OpOverload, named: dict[str, Any], changed: list[str], mirror: Mirror) -> None:
    """Any other operator than a mover writes all of the tensors that it has `changed`."""
    source = _MOVERS.get(operator.name())
    if source and not named.get("accumulate") and _move_records(operator, named, source, mirror):
        return
    for tensor in tensors_in([named.get(name) for name in changed]):
        if not (allocation := _allocation_of(tensor)) or allocation.written is None:
            continue
        if tensor.is_contiguous():
            start = tensor.storage_offset() * tensor.itemsize
            allocation.note_write(start, start + tensor.nbytes)
        else:
            _part_of(allocation.written, tensor).fill(_WHOLE)
            allocation.settle()


def _move_records(operator: OpOverload, named: dict[str, Any], source: str, mirror: Mirror) -> bool:
    """Runs the operator again, on the records of its tensors. False if it may as well have written all of `self`."""
    target, values = named["self"], named[source]
    if not (allocation := _allocation_of(target)) or target.itemsize > _WIDEST:
        return False
    gaps = _gaps_in(values)
    if gaps is None and (allocation.written is None or operator is torch.ops.aten.copy_.default):
        return False
    record = _integers(allocation.written if gaps is None else allocation.record(), target)
    moved: Any = gaps
    if gaps is None:
        moved = record.new_tensor(_WHOLE).expand(values.shape) if isinstance(values, Tensor) else _WHOLE
    elif values.dtype != target.dtype:  # a conversion needs every bit
        moved = (gaps == _WHOLE).to(record.dtype) * _WHOLE
    others = {name: mirror.to_host(each) for name, each in named.items()}
    operator.overloadpacket(**others | {"self": record, source: moved})
    allocation.settle()
    return True


def _gaps_in(values: Any) -> Tensor | None:
    """The record of a tensor that is not wholly written."""
    if not (allocation := _allocation_of(values)) or allocation.written is None or values.itemsize > _WIDEST:
        return None
    record = _integers(allocation.written, values)
    return None if (record == _WHOLE).all() else record


def _allocation_of(value: Any) -> Allocation | None:
    if not (isinstance(value, Tensor) and value.is_cuda and value.numel()):
        return None
    allocation = value.untyped_storage().allocation
    return allocation if allocation and allocation.is_watched else None


def _part_of(record: Any, tensor: Tensor) -> Array:
    """It has one more axis than the tensor, for the bytes of an element."""
    size = tensor.itemsize
    strides = *(size * each for each in tensor.stride()), 1
    return np.ndarray((*tensor.shape, size), np.int8, record, size * tensor.storage_offset(), strides)


def _integers(record: Any, tensor: Tensor) -> Tensor:
    return torch.from_numpy(_part_of(record, tensor).view(f"i{tensor.itemsize}")[..., 0])
