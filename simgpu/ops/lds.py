"""Loads in which a wave's lanes work together: straight into LDS, and transposing."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.packing import bit_size, byte_size
from simgpu.engine.steps import Undefined
from simgpu.engine.values import Datum, Pointer, Register, map_registers
from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import I8, VectorType, width_of
from simgpu.machine.lanes import lds_slot_bytes
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.lanes import read_first_lane
from simgpu.ops.registry import operation
from simgpu.ops.views import View


def load_to_lds(code: Code, source: Pointer, destination: Pointer, size: int, *, asynchronous: bool) -> None:
    """Each lane loads `size` bytes from its own address; they land side by side at the wave's one destination."""
    if size not in code.target.direct_to_lds_sizes:
        sizes = ", ".join(map(str, code.target.direct_to_lds_sizes)) or "none"
        raise InputError(f"{code.target.name} cannot load {size} bytes a lane straight into LDS (its sizes: {sizes})")
    copy, slot = "async" if asynchronous else "plain", lds_slot_bytes(size)
    data = code.load(source, VectorType((size,), I8), copy=copy)
    if size < 4:
        data = code.move(lambda octets: _zero_extend(octets, slot), data, type=VectorType((slot,), I8))
    elif size != slot:
        code.inexact(Level.ASSUMED)  # that the rest of the slot is left alone
    base = map_registers(lambda register: _first_active(code, register), destination)
    code.store(base._replace(offset=indices.linear(code, (base.offset,), (code.lane_ids(), slot))), data, copy=copy)


def transposed(code: Code, loaded: Register, lanes: int = 16) -> Register:
    """In each group of lanes, lays what they loaded end to end as rows of `lanes`, and gives each lane a column."""
    (count,) = loaded.shape
    lane, element = np.ogrid[: code.wave, :count]
    place = element * lanes + lane % lanes
    source_lane, source_element = lane - lane % lanes + place // count, place % count
    if width_of(loaded.type) != 16:
        code.inexact(Level.ASSUMED)

    def route(values: Array, active: Array) -> Array:
        moved = np.broadcast_to(values, (*values.shape[:2], code.wave, count))[:, :, source_lane, source_element]
        return moved if active.all() else np.where(active[:, :, source_lane], moved, np.zeros_like(moved))

    idle = Undefined(lambda _, active: ~active[:, :, source_lane], "an inactive lane was to load it", "inactive-lanes")
    return code.move(route, loaded, controls=[code.active()], type=loaded.type, undefined=idle, across_lanes=True)


@operation("amdgpu.gather_to_lds")
def gather_to_lds(op: Op, code: Code, *_: Datum) -> None:
    (source,), source_position, (destination,), position = map(code.each, op.segments())
    load_to_lds(
        code,
        views.pointer_to(code, source, source_position),
        views.pointer_to(code, destination._replace(swizzle=None), position),
        byte_size(op.attributes["transferType"]),
        asynchronous=bool(op.attributes.get("async")),
    )


@operation("amdgpu.transpose_load")
def transpose_load(op: Op, code: Code, view: View, *position: Register) -> Register:
    type = op.result.type
    code.target.require("ds_read_tr", "transposing loads from LDS")
    if bit_size(type) != (96 if width_of(type) == 6 else 64):
        raise op.error(f"no transposing load gives {type}")
    return transposed(code, views.read(code, view, position, type))


@operation("amdgpu.global_transpose_load")
def global_transpose_load(op: Op, code: Code, view: View, *position: Register) -> Register:
    type = op.result.type
    code.target.require("global_load_tr", "transposing loads from global memory")
    if (code.wave, width_of(type), bit_size(type)) != (32, 16, 128):
        raise op.error("it is modelled only for eight 16-bit elements in wave32")
    code.inexact(Level.ASSUMED)
    return transposed(code, views.read(code, view, position, type), lanes=8)


def _zero_extend(octets: Array, size: int) -> Array:
    extended = np.zeros_like(octets, shape=(*octets.shape[:-1], size))
    extended[..., : octets.shape[-1]] = octets
    return extended


def _first_active(code: Code, value: Register) -> Register:
    if value.known is not None and (value.known == value.known[:, :, :1]).all():
        return value
    return read_first_lane(code, value)
