"""IREE's swizzles, which permute a buffer's elements so that lanes reach different banks of LDS."""

import re
from dataclasses import dataclass

from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value


@dataclass(frozen=True)
class RowSwizzle:
    """Moves each run of a row to a column that depends on the row."""

    rotates: bool  # adds the row to the column, rather than XORing it
    row_width: int
    run: int
    row_stride: int = 0
    rows_per_phase: int = 0

    def __call__(self, build: Translator, offset: Value) -> Value:
        def digit(unit: int, base: int) -> Value:
            return indices.combine(build, Opcode.UREM, indices.combine(build, Opcode.UDIV, offset, unit), base)

        columns = self.row_width // self.run
        column, phase = (
            digit(self.run, columns),
            digit((self.row_stride or self.row_width) * (self.rows_per_phase or 1), columns),
        )
        if self.rotates:
            moved = indices.combine(build, Opcode.UREM, indices.add(build, column, phase), columns)
        else:
            moved = indices.combine(build, Opcode.XOR, column, phase)
        return indices.linear(build, (offset,), (moved, self.run), (column, -self.run))


def swizzled(op: Op, view: View, swizzle: Opaque) -> View:
    if swizzle.name not in ("iree_codegen.rotate_rows", "iree_codegen.xor_shuffle"):
        raise op.error(f"{swizzle} is not modelled")
    numbers = map(int, re.findall(r"\b\d+", swizzle.body or ""))
    return view._replace(swizzle=RowSwizzle(swizzle.name.endswith("rotate_rows"), *numbers))
