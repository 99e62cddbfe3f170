"""Where memrefs come from: allocations and globals."""

from math import prod
from typing import Any

import numpy as np

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.constants import elements_of
from simgpu.frontends.mlir.row_swizzles import swizzled
from simgpu.frontends.mlir.structured import bounds
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View, memref_result
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.buffers import MAX_GLOBAL_BYTES, Space
from simgpu.program.packing import to_bytes
from simgpu.program.ssa import Value
from simgpu.program.values import UNIFORM, Datum


@operation("memref.alloc", "memref.alloca")
def allocate(op: Op, build: Translator, *sizes: Value) -> View:
    """Every thread gets the same buffer in workgroup memory, and its own anywhere else."""
    type = memref_result(op)
    space = Space.LDS if views.space_of(type.space) is Space.LDS else Space.PRIVATE
    name, sizes = op.result.name or op.name, sizes[: type.shape.count(None)]
    if all(build.fix(size).constant is not None for size in sizes):
        view, swizzle = views.allocate(build, name, space, type, sizes), op.attributes.get("iree_codegen.swizzle")
        views.discard(build, view.base)
        return swizzled(op, view, swizzle) if swizzle else view  # IREE parks its hint here while it pipelines
    room = [most for size in sizes if (most := bounds.largest(build, size)) is not None]
    if len(room) < len(sizes):
        raise op.error("an allocation whose size has no bound until run time is not modelled")
    base = views.allocate(build, name, space, type, room).base
    views.discard(build, base)
    return views.view_of(build, base, type, sizes)


@operation("memref.get_global")
def get_global(op: Op, build: Translator) -> View:
    definition, type = build.symbol(op.attributes["name"]), memref_result(op)
    if definition not in build.globals:
        name, initial = f"@{definition.attributes['sym_name']}", definition.attributes.get("initial_value")
        space, constant, contents = views.space_of(type.space), "constant" in definition.attributes, None
        if space is Space.GLOBAL and not isinstance(initial, Dense):
            raise op.error(f"the contents of {name} are not in this file")
        count = prod(size or 0 for size in type.shape)
        if count * views.stored_bits(type.element) > 8 * MAX_GLOBAL_BYTES:
            raise op.error(f"{name} is past the limit of {MAX_GLOBAL_BYTES:,} bytes for a global")
        if isinstance(initial, Dense):
            if space is not Space.GLOBAL:
                raise op.error(f"{space} memory cannot have an initial value")
            elements = np.broadcast_to(elements_of(initial, type), (*UNIFORM, count))
            contents = to_bytes(elements, views.stored_bits(type.element)).ravel()
        details: dict[str, Any] = {
            "read_only": constant,
            "contents": contents,
            "symbol": name * (space is Space.GLOBAL and not constant),
        }
        build.globals[definition] = views.allocate(build, name, space, type, **details)
    return build.globals[definition]


@operation("memref.dealloc", "memref.prefetch")
def no_effect(op: Op, build: Translator, *_: Datum) -> None:
    """Changes nothing that a kernel can see."""


@operation("memref.alloca_scope")
def alloca_scope(op: Op, build: Translator) -> list[Datum]:
    return build.inline(op.regions[0])
