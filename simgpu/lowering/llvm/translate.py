"""Writes what `convert-to-llvm` leaves as LLVM IR."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence

from simgpu.ir.attributes import Dense, Float, Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.enumerations import FLOAT_PREDICATES, INTEGER_PREDICATES, ORDERINGS
from simgpu.ir.types import ArrayType, PointerType
from simgpu.lowering.config import choose_target, wave_size
from simgpu.lowering.intrinsics.amdgpu_to_rocdl import FORMATS
from simgpu.lowering.llvm.arithmetic import bits_in
from simgpu.lowering.rewriter import functions
from simgpu.machine.targets import Target
from simgpu.program.types import BF16, F16, F32, F64, I1, FloatType, Type, VectorType, element_of, width_of

TRIPLE = "amdgcn-amd-amdhsa"
_CODE_OBJECT_VERSION = 500
_DROPPED_BY_LLVM = {"gfx940": "gfx942", "gfx941": "gfx942"}
_PLAIN_NAME = r"(?a)[A-Za-z_][\w.]*"
_FLOATS: dict[Type, str] = {F16: "half", BF16: "bfloat", F32: "float", F64: "double"}
_CASTS = ("bitcast", "trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp")

# By the start of an operation's name: its intrinsic's arguments, where `_` is an operand and a name is an attribute;
# and the types that the intrinsic's name ends in, where `r` is the result and a digit is an operand.
_INTRINSICS = {
    "llvm.intr.masked.load": ("_ _ _", "r0"),
    "llvm.intr.masked.store": ("_ _ _", "01"),
    "llvm.intr.ctlz": ("_ is_zero_poison", "r"),
    "llvm.intr.cttz": ("_ is_zero_poison", "r"),
    "llvm.intr.trap": ("", ""),
    "llvm.intr.": ("_ _ _", "r"),
    "rocdl.mfma.scale.": ("_ _ _ cbsz blgp opselA _ opselB _", "01"),
    "rocdl.mfma.": ("_ _ _ cbsz abid blgp", ""),
    "rocdl.wmma.": ("signA _ signB _ _ clamp opsel", "r0"),
    "rocdl.update.dpp": ("_ _ dppCtrl rowMask bankMask boundCtrl", "r"),
    "rocdl.readlane": ("_ _", "r"),
    "rocdl.": ("_ _ _ byteSel wordSel id mask count", ""),
}
_ENUMERATIONS = {"none": 0} | {name: number for number, name in enumerate(FORMATS.values())}


def processor_of(target: Target) -> str:
    return _DROPPED_BY_LLVM.get(target.name, target.name)


def to_llvm_ir(module: Op) -> str:
    declarations: dict[str, None] = {}
    metadata = {f'!{{i32 1, !"amdhsa_code_object_version", i32 {_CODE_OBJECT_VERSION}}}': 0}
    variables = [_variable(op) for op in module.walk() if op.name == "llvm.mlir.global"]
    kernels = ["\n".join(_Kernel(function, declarations, metadata).lines()) for function in functions(module)]
    nodes = ["!llvm.module.flags = !{!0}", *(f"!{number} = {node}" for node, number in metadata.items())]
    parts = [f'target triple = "{TRIPLE}"', "\n".join(variables), *kernels, "\n".join(declarations), "\n".join(nodes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _symbol(name: str) -> str:
    return f"@{name if re.fullmatch(_PLAIN_NAME, name) else _quoted(name)}"


def _quoted(text: str) -> str:
    return '"\\{}"'.format(text.encode(errors="surrogateescape").hex("\\").upper())


def _variable(op: Op) -> str:
    name, type, space, alignment = (
        op.attributes[key] for key in ("sym_name", "global_type", "addr_space", "alignment")
    )
    contents = op.attributes.get("value")
    kind = f"constant {_type(type)} c{_quoted(contents)}" if contents else f"global {_type(type)} poison"
    return f"{_symbol(name)} = internal addrspace({int(space)}) {kind}, align {alignment}"


def _type(type: Type) -> str:
    if isinstance(type, VectorType):
        return f"<{type.shape[0]} x {_type(type.element)}>"
    if isinstance(type, ArrayType):
        return f"[{type.count} x {_type(type.element)}]"
    return f"ptr addrspace({type.space})" if isinstance(type, PointerType) else _FLOATS.get(type, str(type))


def _suffix(type: Type) -> str:
    if isinstance(type, VectorType):
        return f"v{type.shape[0]}{type.element}"
    return f"p{type.space}" if isinstance(type, PointerType) else str(type)


def _number(number: float, type: Type) -> str:
    bits = bits_in(number, type)
    if type == F32:  # LLVM spells it as the f64 of the same value
        return f"0x{struct.pack('>d', *struct.unpack('>f', bits.to_bytes(4))).hex().upper()}"
    if isinstance(type, FloatType):
        return f"0x{'H' * (type == F16)}{'R' * (type == BF16)}{bits:0{type.width // 4}X}"
    return str(bool(bits)).lower() if type == I1 else str(bits - (bits >> width_of(type) - 1 << width_of(type)))


def _constant(op: Op) -> str:
    value, element = op.attributes["value"], element_of(op.result.type)
    if not isinstance(value, Dense):
        return _number(value.value if isinstance(value, Float) else value, element)
    elements = ", ".join(f"{_type(element)} {_number(each, element)}" for each in value.elements)
    return f"splat ({elements})" if len(value.elements) == 1 else f"<{elements}>"


def _literal(op: Op) -> str:
    """Of an `llvm.mlir` operation. LLVM IR has no instruction for one, and writes it where it is used."""
    if op.name == "llvm.mlir.addressof":
        return _symbol(op.attributes["global_name"].name)
    return _constant(op) if op.name == "llvm.mlir.constant" else op.name.removeprefix("llvm.mlir.")


def _immediate(attribute: object) -> tuple[str, str]:
    """Its type and its value."""
    if isinstance(attribute, Opaque):
        return "i32", str(_ENUMERATIONS[attribute.words[0]])
    assert isinstance(attribute, int)
    type = I1 if isinstance(attribute, bool) else attribute.type  # type: ignore[attr-defined]
    return _type(type), _number(attribute, type)


class _Kernel:
    def __init__(self, function: Op, declarations: dict[str, None], metadata: dict[str, int]) -> None:
        self.function, self.declarations, self.metadata = function, declarations, metadata
        self.blocks = function.regions[0].blocks
        self.names: dict[Value | Block, str] = {}
        self.edges: dict[Block, list[tuple[Block, Sequence[Value]]]] = defaultdict(list)
        for number, block in enumerate(self.blocks):
            self.names[block] = f"%bb{number}"
            for at, value in enumerate(block.arguments):
                self.names[value] = f"%v{len(self.names)}" if number else f"%arg{at}"
            for op in block.ops:
                self._name_result(op)
            end = block.ops[-1]
            passed = end.segments()[1:] if end.name == "llvm.cond_br" else [end.operands]
            for successor, values in zip(end.successors, passed):
                self.edges[successor].append((block, values))

    def _name_result(self, op: Op) -> None:
        if op.name.startswith("llvm.mlir."):
            self.names[op.result] = _literal(op)
        elif op.results:
            self.names[op.result] = f"%v{len(self.names)}"

    def _typed(self, *values: Value) -> str:
        return ", ".join(f"{_type(value.type)} {self.names[value]}" for value in values)

    def _node(self, contents: str) -> str:
        return f"!{self.metadata.setdefault(f'!{{{contents}}}', len(self.metadata))}"

    def lines(self) -> Iterator[str]:
        function = self.function
        target, block = choose_target(function), function.attributes["rocdl.reqd_work_group_size"]
        attributes = {
            "amdgpu-flat-work-group-size": f"{math.prod(block)},{math.prod(block)}",
            "uniform-work-group-size": "true",
            "target-cpu": processor_of(target),
            "target-features": f"+wavefrontsize{wave_size(function)}",
        }
        yield (
            f"define protected amdgpu_kernel void {_symbol(function.attributes['sym_name'])}"
            f"({self._typed(*function.body.arguments)}) "
            + "".join(f'"{name}"="{value}" ' for name, value in attributes.items())
            + f"!reqd_work_group_size {self._node(', '.join(f'i32 {size}' for size in block))} {{"
        )
        for each in self.blocks:
            yield f"{self.names[each][1:]}:"
            for at, value in enumerate(each.arguments if each in self.edges else ()):
                incoming = (f"[{self.names[values[at]]}, {self.names[source]}]" for source, values in self.edges[each])
                yield f"  {self.names[value]} = phi {_type(value.type)} {', '.join(incoming)}"
            for op in each.ops:
                if not op.name.startswith("llvm.mlir."):
                    yield f"  {f'{self.names[op.result]} = ' if op.results else ''}{self._instruction(op)}"
        yield "}"

    def _instruction(self, op: Op) -> str:
        name, operands, attributes = op.name.removeprefix("llvm."), op.operands, op.attributes
        if name.startswith(("intr.", "rocdl.")):
            return self._call(op)
        match name:
            case "return":
                return "ret void"
            case "br" | "cond_br":
                condition = [self._typed(operands[0])] if name == "cond_br" else []
                return f"br {', '.join([*condition, *(f'label {self.names[block]}' for block in op.successors)])}"
            case "fence":
                tags = attributes.get("llvm.mmra")
                relaxed = f", !mmra {self._node('!' + tags.body.replace(':', ', !'))}" if tags else ""
                return f'fence syncscope("{attributes["syncscope"]}") {ORDERINGS[attributes["ordering"]]}{relaxed}'
            case "load":
                return f"load {_type(op.result.type)}, {self._typed(*operands)}, align {attributes['alignment']}"
            case "store":
                return f"store {self._typed(*operands)}, align {attributes['alignment']}"
            case "getelementptr":
                return f"getelementptr {_type(attributes['elem_type'])}, {self._typed(*operands)}"
            case "shufflevector":
                mask = [f"i32 {pick}" for pick in attributes["mask"]]
                return f"shufflevector {self._typed(*operands)}, <{len(mask)} x i32> <{', '.join(mask)}>"
            case "select" | "extractelement" | "insertelement":
                return f"{name} {self._typed(*operands)}"
            case "icmp" | "fcmp":
                name += " " + (INTEGER_PREDICATES if name == "icmp" else FLOAT_PREDICATES)[attributes["predicate"]]
            case _ if name in _CASTS:
                return f"{name} {self._typed(*operands)} to {_type(op.result.type)}"
        return f"{name} {_type(operands[0].type)} {', '.join(self.names[operand] for operand in operands)}"

    def _call(self, op: Op) -> str:
        parameters, overloads = next(row for start, row in _INTRINSICS.items() if op.name.startswith(start))
        operands, arguments = list(op.operands), list[tuple[str, str]]()
        for parameter in parameters.split():
            if parameter in op.attributes:
                arguments.append(_immediate(op.attributes[parameter]))
            elif parameter == "_" and operands:
                operand = operands.pop(0)
                aligned = f"align {op.attributes['alignment']} " if isinstance(operand.type, PointerType) else ""
                arguments.append((_type(operand.type), aligned + self.names[operand]))
        suffixes = (_suffix((op.result if each == "r" else op.operands[int(each)]).type) for each in overloads)
        stem = op.name.replace("llvm.intr.", "llvm.").replace("rocdl.", "llvm.amdgcn.").replace("_", ".")
        callee = f"{_type(op.result.type) if op.results else 'void'} @{'.'.join([stem, *suffixes])}"
        self.declarations[f"declare {callee}({', '.join(type for type, _ in arguments)})"] = None
        return f"call {callee}({', '.join(map(' '.join, arguments))})"
