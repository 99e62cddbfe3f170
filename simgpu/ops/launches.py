"""What the gpu dialect has for a whole launch or workgroup: `launch`, `all_reduce` and `printf`."""

import re

import numpy as np

from simgpu.engine.buffers import Space
from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Print
from simgpu.engine.values import Datum, Register, vector_of
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import FloatType, MemRefType, width_of
from simgpu.numerics.dtypes import Array
from simgpu.ops import ids, views
from simgpu.ops.combiners import combiner
from simgpu.ops.entry import attribution
from simgpu.ops.registry import operation

# Every thread runs the host's code around a launch, so that must only compute sizes and views.
_HARMLESS = (
    "arith.", "index.", "math.", "affine.apply", "affine.min", "affine.max", "func.return", "gpu.host_", "gpu.wait",
    "memref.dim", "memref.cast", "memref.subview", "memref.collapse_shape", "memref.expand_shape", "memref.view",
    "memref.reinterpret_cast", "memref.get_global", "memref.assume_alignment", "memref.extract_strided_metadata",
)  # fmt: skip
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(?:hh|h|ll|l|z|j|t)?(.?)", re.DOTALL)


@operation("gpu.launch")
def launch(op: Op, code: Code, *_: Datum) -> list[Datum]:
    """The sizes that it names have been read already, and are the launch's unless the caller gave others."""
    host = [other for block in code.entry.regions[0].blocks for other in block.ops if other is not op]
    if other := next((other for other in host if not other.name.startswith(_HARMLESS)), None):
        raise other.error("host code is not modelled, but for one `gpu.launch` and the sizes and views that it uses")
    geometry = code.geometry
    data = [identify(code, axis) for identify in (ids.workgroup_id, ids.thread_id) for axis in range(3)]
    data += code.each([*geometry.grid, *geometry.block])
    code.inline(op.regions[0], [*data, *(attribution(code, value) for value in op.body.arguments[len(data) :])])
    return [None] * len(op.results)


@operation("gpu.wait", "gpu.host_register", "gpu.host_unregister")
def on_host(op: Op, code: Code, *_: Datum) -> list[Datum]:
    """A launch always ends before its buffers are looked at, and they are all shared with the host."""
    return [None] * len(op.results)


@operation("gpu.launch_func")
def launch_function(op: Op, code: Code, *_: Datum) -> None:
    raise op.error(f"host code is not modelled: choose the entry {op.attributes['kernel'].name}")


@operation("gpu.all_reduce")
def all_reduce(op: Op, code: Code, value: Register) -> Register:
    """As it is lowered: a balanced tree, nearest threads first, with barriers on both sides."""
    threads = code.geometry.threads
    gathered = views.allocate(code, op.name, Space.LDS, MemRefType((threads,), value.type), scratch=True)
    views.write(code, gathered, [ids.flat_thread_id(code)], value)
    code.emit("gpu.barrier", type=[])
    everyone = views.read(code, gathered, [0], vector_of((threads,), value.type))
    code.emit("gpu.barrier", type=[])
    join = _join_of(op, code, value)

    def tree(values: Array) -> Array:
        while (size := values.shape[-1]) > 1:
            pairs = join(values[..., : size - 1 : 2], values[..., 1::2])
            values = np.concatenate([pairs, values[..., size - size % 2 :]], axis=-1)
        return values[..., 0]

    return code.reduce(tree, everyone, type=value.type)


def _join_of(op: Op, code: Code, value: Register) -> Compute:
    if kinds := op.flags("op"):
        return combiner(code, kinds[0], value.type)
    if isinstance(value.type, FloatType):
        code.inexact(Level.ORDER_DEPENDENT)
    join = code.function(lambda *pair: code.inline(op.regions[0], pair)[0], value.type, value.type)
    # The body is written for scalars, so the pairs take the place of the lanes.
    return lambda left, right: join(left.reshape(-1, 1, 1), right.reshape(-1, 1, 1)).reshape(left.shape)


@operation("gpu.printf")
def printf(op: Op, code: Code, *values: Register) -> None:
    format = op.attributes["format"]
    kinds = [found[2] for found in _CONVERSION.finditer(format) if found[2] != "%"]
    for kind, value in zip(kinds, values):
        if value.shape or not kind or kind not in ("fFeEgG" if isinstance(value.type, FloatType) else "diuxXoc"):
            raise op.error(f"printing {value.type} with %{kind} is not modelled")
    if len(kinds) > len(values) or re.search(r"%[-+ #0]*(\d*\.)?\d{4}", format):
        raise op.error("its format asks for more values than it is given, or for a field of 1000 characters or more")
    template = _CONVERSION.sub(r"%\1\2", format)

    def number(kind: str, value: Register, held: float) -> float:
        width = width_of(value.type)
        if kind in "di" and width > 1 and held >= 1 << (width - 1):
            return held - (1 << width)
        return held % 256 if kind == "c" else held

    code.add(Print(operands=values, text=lambda *held: template % tuple(map(number, kinds, values, held))))
