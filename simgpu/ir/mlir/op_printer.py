"""Printing operations: in the custom form where the table has one that fits, else in the generic form."""

from __future__ import annotations

from simgpu.ir.attributes import DenseArray, Opaque
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.mlir.form import SEGMENTS, forms_of
from simgpu.ir.mlir.kinds import ARRAY32
from simgpu.ir.mlir.printer import Printer, values_of
from simgpu.ir.mlir.spelling import entries_text, llvm_function_text, quoted, results_text, types_text
from simgpu.ir.mlir.unread import BARE_NAMES, UNREAD
from simgpu.ir.types import FunctionType
from simgpu.program.types import I32

_BARE_WITHIN = {"builtin.module": "builtin.module", "func.func": "func."}


def print_mlir(op: Op) -> str:
    """Values keep their names, where those are valid and not taken."""
    printer = OpPrinter()
    printer.name_values([Block(ops=[op])], op)
    return printer.operation(op, "builtin.module") + "\n"


class OpPrinter(Printer):
    def operation(self, op: Op, parent: str) -> str:
        if UNREAD in op.attributes:
            raise op.error("its custom form is not known, so it cannot be printed")
        results = self.names(op.results)
        if "#" in results:
            results = f"{results.partition('#')[0]}:{len(op.results)}"
        return (f"{results} = " if results else "") + (self._custom(op, parent) or self._generic(op))

    def _custom(self, op: Op, parent: str) -> str | None:
        for form in forms_of(op.name):
            try:
                if form.printed:
                    name = op.name.partition(".")[2]
                    is_bare = name in BARE_NAMES and op.name.startswith(_BARE_WITHIN.get(parent, " "))
                    return (name if is_bare else op.name) + form.write(self, op)
            except (LookupError, TypeError, ValueError, AttributeError):  # it does not fit
                self._declared.difference_update(values_of(op))
        return None

    def _generic(self, op: Op) -> str:
        attributes, inherent = dict(op.attributes), [SEGMENTS]
        for form in forms_of(op.name)[:1]:
            form.normalise(attributes)
            inherent += form.kinds
        if ARRAY32.fits(attributes.get(SEGMENTS)):
            attributes[SEGMENTS] = DenseArray(attributes[SEGMENTS], I32)
        if op.name == "llvm.func" and isinstance(attributes.get("function_type"), FunctionType):
            attributes["function_type"] = Opaque("", llvm_function_text(attributes["function_type"]))
        text = f"{quoted(op.name)}({self.names(op.operands)})"
        if op.successors:
            text += f"[{self.names(op.successors)}]"
        if properties := {name: attributes.pop(name) for name in inherent if name in attributes}:
            text += f" <{{{entries_text(properties)}}}>"
        if op.regions:
            text += f" ({', '.join(self._generic_region(op, region) for region in op.regions)})"
        if attributes:
            text += f" {{{entries_text(attributes)}}}"  # MLIR sorts any other properties out of these
        operands = types_text(operand.type for operand in op.operands)
        return f"{text} : ({operands}) -> {results_text(result.type for result in op.results)}"

    def _generic_region(self, op: Op, region: Region) -> str:
        if len(region.blocks) == 1 and not (region.blocks[0].ops or region.blocks[0].arguments):
            return f"{{\n{self.indent}^bb0:\n{self.indent}}}"
        return self.region(op, region)
