"""Builds a function's blocks from its lines. Phis become block arguments, and constants become operations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from simgpu.errors import InputError
from simgpu.ir.attributes import DenseArray, Integer
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.llvm.instructions import NOTHING, PHI
from simgpu.ir.llvm.lines import statements_in
from simgpu.ir.llvm.operands import AGGREGATE, CONSTANT, Local, Operand, Template, type_of
from simgpu.ir.llvm.templates import Templates
from simgpu.ir.llvm.tokens import NAME
from simgpu.program.types import I32, Type, VectorType

_LABEL = re.compile(rf"({NAME}):", re.ASCII)
_INDETERMINATE = ("llvm.mlir.poison", "llvm.mlir.undef")  # made anew at each use, so that findings name its line
_TERMINATORS = frozenset({"llvm.br", "llvm.cond_br", "llvm.switch", "llvm.return", "llvm.unreachable"})


class Body:
    def __init__(self, templates: Templates, arguments: Sequence[Value] = ()) -> None:
        self._templates = templates
        self._block = Block(list(arguments))
        self._label = f"%{sum(argument.name[1:].isdecimal() for argument in arguments)}"
        self._blocks: dict[str, Block] = {}
        self._values = {argument.name: argument for argument in arguments}
        self._awaited: dict[str, int] = {}  # values used and not yet defined, with the line of the first use
        self._constants: dict[Template, Value] = {}
        self._preamble: list[Op] = []
        self._branches: list[tuple[str, Op, list[str]]] = []
        self._phis: dict[str, list[tuple[int, dict[str, tuple[Operand, list[str]]]]]] = {}
        self._line = 0

    def read(self, lines: Iterable[tuple[int, str]]) -> Region:
        try:
            for self._line, text in lines:
                self._statement(text)
            self._end_block()
            for source, op, labels in self._branches:
                self._connect(source, op, labels)
        except InputError as error:
            raise InputError(error.cause, self._line) from None
        for name, line in self._awaited.items():
            raise InputError(f"{name} is never defined", line)
        blocks = list(self._blocks.values())
        blocks[0].ops[:0] = self._preamble
        return Region(blocks)

    def initializer(self, constant: Template, line: int) -> Region:
        """A region that returns the constant."""
        self._line = line
        value = self._make(constant, self._preamble)
        return Region([Block(ops=[*self._preamble, Op("llvm.return", [value], line=line)])])

    def _start_block(self, label: str) -> None:
        if self._blocks or self._block.ops:
            self._end_block()
            self._block = Block()
        if label in self._blocks:
            raise InputError(f"{label} is defined twice")
        self._label = label

    def _end_block(self) -> None:
        if not self._block.ops or self._block.ops[-1].name not in _TERMINATORS:
            raise InputError(f"block {self._label} ends without a terminator")
        self._blocks[self._label] = self._block

    def _statement(self, text: str) -> None:
        if label := ":" in text and _LABEL.fullmatch(text):
            self._start_block(f"%{label[1]}")
        elif not text.startswith(("#dbg_", "uselistorder")):
            try:
                shape, names = self._templates.read(text)
            except InputError:
                if len(statements := statements_in(text)) < 2:
                    raise
                for statement in statements:
                    self._statement(statement)
            else:
                self._instruction(*shape, names)

    def _instruction(self, template: Template, named: bool, names: list[str]) -> None:
        ops, name, type = self._block.ops, template.name, template.type
        if ops and ops[-1].name in _TERMINATORS:
            raise InputError("expected a label after the block's terminator")
        if type is None and named:
            raise InputError(f"{names[0]} names an instruction that gives no value")
        results = [] if type is None else [self._define(names[0], type) if named else Value(type)]
        if name == PHI:
            self._phi(template, names, results[0])
        elif name != NOTHING:
            operands = [self._use(operand, names, ops) for operand in template.operands]
            ops.append(Op(name, operands, results, template.attributes.copy(), [], [], self._line))
            if template.labels:
                self._branches.append((self._label, ops[-1], [names[label] for label in template.labels]))

    def _phi(self, template: Template, names: list[str], result: Value) -> None:
        if not self._blocks:
            raise InputError("the first block cannot have a phi")
        flags = template.attributes.get("fastmathFlags")
        if flags and not {"nnan", "ninf", "fast"}.isdisjoint(
            flags.words
        ):  # an argument has no flags, so a copy takes them
            copy = Op("llvm.intr.ssa.copy", [Value(result.type)], [result], {"fastmathFlags": flags}, line=self._line)
            self._block.ops.append(copy)
            result = copy.operands[0]
        self._block.arguments.append(result)
        incoming = {names[label]: (operand, names) for label, operand in zip(template.labels, template.operands)}
        self._phis.setdefault(self._label, []).append((self._line, incoming))

    def _define(self, name: str, type: Type) -> Value:
        value = self._values.get(name)
        if value is None:
            value = self._values[name] = Value(type, name)
        elif name not in self._awaited:
            raise InputError(f"{name} is defined twice")
        elif value.type != type:
            raise InputError(f"{name} is {type}, but line {self._awaited[name]} uses it as {value.type}")
        else:
            del self._awaited[name]
        return value

    def _use(self, operand: Operand, names: list[str], ops: list[Op]) -> Value:
        if not isinstance(operand, Local):
            return self._make(operand, ops) if operand.name in _INDETERMINATE else self._constant(operand)
        name = names[operand.position]
        value = self._values.get(name)
        if value is None:
            value = self._values[name] = Value(operand.type, name)
            self._awaited[name] = self._line
        elif value.type is not operand.type and value.type != operand.type:
            raise InputError(f"{name} is {value.type}, but is used as {operand.type}")
        return value

    def _constant(self, constant: Template) -> Value:
        value = self._constants.get(constant)
        if value is None:
            value = self._constants[constant] = self._make(constant, self._preamble)
        return value

    def _make(self, constant: Template, ops: list[Op]) -> Value:
        type = type_of(constant)
        operands = [self._use(operand, [], ops) for operand in constant.operands]
        if constant.name not in (AGGREGATE, "splat"):
            ops.append(Op(constant.name, operands, [Value(type)], constant.attributes.copy(), [], [], self._line))
            return ops[-1].results[0]

        def add(name: str, operands: list[Value], type: Type = type, **attributes: object) -> Value:
            ops.append(Op(name, operands, [Value(type)], attributes, line=self._line))
            return ops[-1].result

        whole = add("llvm.mlir.poison", [])
        for index, part in enumerate(operands):
            if isinstance(type, VectorType):
                whole = add("llvm.insertelement", [whole, part, add(CONSTANT, [], I32, value=Integer(index, I32))])
            else:
                whole = add("llvm.insertvalue", [whole, part], position=DenseArray((index,)))
        if isinstance(type, VectorType) and constant.name == "splat":
            return add("llvm.shufflevector", [whole, whole], mask=DenseArray((0,) * type.shape[0], I32))
        return whole

    def _connect(self, source: str, op: Op, labels: list[str]) -> None:
        """Gives a branch its successors, and the operands that their phis take from it."""
        ops, sizes = self._blocks[source].ops, []
        ops.pop()
        for label in labels:
            self._line = op.line
            if label not in self._blocks:
                raise InputError(f"there is no block {label}")
            op.successors.append(self._blocks[label])
            sizes.append(len(self._phis.get(label, ())))
            for line, incoming in self._phis.get(label, ()):
                self._line = line
                if source not in incoming:
                    raise InputError(f"this phi has no value for block {source}")
                op.operands.append(self._use(*incoming[source], ops))
        ops.append(op)
        if op.name == "llvm.switch":
            op.attributes["case_operand_segments"] = DenseArray(sizes[1:], I32)
        if op.name != "llvm.br":
            op.attributes["operandSegmentSizes"] = DenseArray((1, sizes[0], sum(sizes[1:])), I32)
