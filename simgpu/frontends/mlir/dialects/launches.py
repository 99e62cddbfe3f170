"""What the gpu dialect has for a whole launch or workgroup: `launch`, `all_reduce` and `printf`."""

import re

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects import views
from simgpu.frontends.mlir.dialects.combiners import combiner
from simgpu.frontends.mlir.entry import attribution
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Compute
from simgpu.program.ssa import Value
from simgpu.program.steps import Print
from simgpu.program.types import FloatType, vector_of, width_of
from simgpu.program.values import Datum

# Every thread runs the host's code around a launch, so that must only compute sizes and views.
_HARMLESS = (
    "arith.", "index.", "math.", "affine.apply", "affine.min", "affine.max", "func.return", "gpu.host_", "gpu.wait",
    "memref.dim", "memref.cast", "memref.subview", "memref.collapse_shape", "memref.expand_shape", "memref.view",
    "memref.reinterpret_cast", "memref.get_global", "memref.assume_alignment", "memref.extract_strided_metadata",
)  # fmt: skip
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(?:hh|h|ll|l|z|j|t)?(.?)", re.DOTALL)


@operation("gpu.launch")
def launch(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """The sizes that it names have been read already, and are the launch's unless the caller gave others."""
    host = [other for block in build.entry.regions[0].blocks for other in block.ops if other is not op]
    if other := next((other for other in host if not other.name.startswith(_HARMLESS)), None):
        raise other.error("host code is not modelled, but for one `gpu.launch` and the sizes and views that it uses")
    data = [identify(build, axis) for identify in (ids.workgroup_id, ids.thread_id) for axis in range(3)]
    data += [*(ids.grid_size(build, axis) for axis in range(3)), *build.each(build.workgroup.block)]
    build.inline(op.regions[0], [*data, *(attribution(build, value) for value in op.body.arguments[len(data) :])])
    return [None] * len(op.results)


@operation("gpu.wait", "gpu.host_register", "gpu.host_unregister")
def on_host(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """A launch always ends before its buffers are looked at, and they are all shared with the host."""
    return [None] * len(op.results)


@operation("gpu.launch_func")
def launch_function(op: Op, build: Translator, *_: Datum) -> None:
    raise op.error(f"host code is not modelled: choose the entry {op.attributes['kernel'].name}")


@operation("gpu.all_reduce")
def all_reduce(op: Op, build: Translator, value: Value) -> Value:
    """As it is lowered: a balanced tree, nearest threads first, with barriers on both sides."""
    threads = build.workgroup.threads
    gathered = views.allocate(build, op.name, Space.LDS, MemRefType((threads,), value.type), scratch=True)
    views.write(build, gathered, [ids.flat_thread_id(build)], value)
    build.emit("gpu.barrier", type=[])
    everyone = views.read(build, gathered, [0], vector_of((threads,), value.type))
    build.emit("gpu.barrier", type=[])
    join = _join_of(op, build, value)

    def tree(values: Array) -> Array:
        while (size := values.shape[-1]) > 1:
            pairs = join(values[..., : size - 1 : 2], values[..., 1::2])
            values = np.concatenate([pairs, values[..., size - size % 2 :]], axis=-1)
        return values[..., 0]

    return build.reduce(tree, everyone, type=value.type)


def _join_of(op: Op, build: Translator, value: Value) -> Compute:
    if kinds := op.flags("op"):
        return combiner(build, kinds[0], value.type)
    if isinstance(value.type, FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    join = build.function(lambda *pair: build.inline(op.regions[0], pair)[0], value.type, value.type)
    # The body is written for scalars, so the pairs take the place of the lanes.
    return lambda left, right: join(left.reshape(-1, 1, 1), right.reshape(-1, 1, 1)).reshape(left.shape)


@operation("gpu.printf")
def printf(op: Op, build: Translator, *values: Value) -> None:
    format = op.attributes["format"]
    kinds = [found[2] for found in _CONVERSION.finditer(format) if found[2] != "%"]
    for kind, value in zip(kinds, values):
        if value.shape or not kind or kind not in ("fFeEgG" if isinstance(value.type, FloatType) else "diuxXoc"):
            raise op.error(f"printing {value.type} with %{kind} is not modelled")
    if len(kinds) > len(values) or re.search(r"%[-+ #0]*(\d*\.)?\d{4}", format):
        raise op.error("its format asks for more values than it is given, or for a field of 1000 characters or more")
    template = _CONVERSION.sub(r"%\1\2", format)

    def number(kind: str, value: Value, held: float) -> float:
        width = width_of(value.type)
        if kind in "di" and width > 1 and held >= 1 << (width - 1):
            return held - (1 << width)
        return held % 256 if kind == "c" else held

    build.add(Print(operands=values, text=lambda *held: template % tuple(map(number, kinds, values, held))))
