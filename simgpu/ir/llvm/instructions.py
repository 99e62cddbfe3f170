"""Reads one instruction into a template."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.ir.attributes import UNIT, Attribute, Dense, DenseArray, Integer, Opaque, Symbol
from simgpu.ir.enumerations import ATOMIC_KINDS, FAST_MATH, FLOAT_PREDICATES, INTEGER_PREDICATES, ORDERINGS
from simgpu.ir.llvm.intrinsics import attribute_for, spelling_of
from simgpu.ir.llvm.lines import UNNAMED
from simgpu.ir.llvm.operands import (
    AGGREGATE,
    CASTS,
    CONSTANT,
    VALUE_WORDS,
    Operand,
    Operands,
    Template,
    integer_of,
    type_of,
)
from simgpu.ir.llvm.tokens import VOID, Definitions, unquoted
from simgpu.ir.types import ArrayType, OpaqueType, PointerType, StructType
from simgpu.program.graphs import reverse_postorder
from simgpu.program.types import I1, I32, Type, VectorType, with_element

PHI, NOTHING = "phi", "nothing"  # templates that become no operation
MAX_SHUFFLE = 1 << 20

_UNIT_FLAGS = {
    "exact": "isExact",
    "disjoint": "isDisjoint",
    "nneg": "nonNeg",
    "volatile": "volatile_",
    "weak": "weak",
    "samesign": "simgpu.samesign",
}
_OVERFLOW_FLAGS = {"nsw": 1, "nuw": 2}
_FLAGS = frozenset({*_UNIT_FLAGS, *_OVERFLOW_FLAGS, *FAST_MATH, "atomic", "inalloca", "elementwise"})
_TAKERS = {
    **dict.fromkeys(_OVERFLOW_FLAGS, "add sub mul shl trunc"),
    "exact": "udiv sdiv lshr ashr",
    "disjoint": "or",
    "nneg": "zext uitofp",
    "samesign": "icmp",
}
_METADATA = OpaqueType("metadata")
_TAG = re.compile(r'!\{\s*!("[^"]*"),\s*!("[^"]*")\s*\}')
_DOMAIN = re.compile(r'!\{\s*(?:!\d+|!"[^"]*")\s*,\s*(!\d+)')
_SCOPE_LISTS = {"!alias.scope": "alias_scopes", "!noalias": "noalias_scopes"}
_INTEGER_TYPE = re.compile(r'!"(?:short|int|long|long long)"')
_ULPS = re.compile(r"float (\d+\.\d*(?:e[-+]?\d+)?)")  # those that compilers allow are all printed in decimal
_COUNT = re.compile(r"i(?:32|64) *(\d{1,18})")
_UNIT_PROMISES = ("nonnull", "noundef")
_COUNTED_PROMISES = ("align", "dereferenceable", "dereferenceable_or_null")
_NODE = re.compile(r"!\d+")


class _Argument(NamedTuple):
    value: Operand | str  # metadata is given as its text
    promises: dict[str, Attribute]


class Instruction(Operands):
    def __init__(self, text: str, definitions: Definitions, constants: dict[tuple[str, Type], Template]) -> None:
        super().__init__(text, definitions)
        self.constants = constants
        self.names = []

    def read(self) -> Template:
        """The instruction after any `%name =`."""
        if self.next in ("tail", "musttail", "notail"):
            self.take()
        if self.next not in _READERS:
            raise self.unexpected("an instruction that is modelled")
        opcode = self.take()
        flags = self._flags(opcode) if self.next in _FLAGS and opcode != "getelementptr" else {}
        template = _READERS[opcode](self, f"llvm.{opcode}")
        template.attributes.update(flags)
        while self.accept(","):
            self._trailer(template.attributes)
        if self.next:
            raise self.unexpected("the end of the line")
        return template

    def _flags(self, opcode: str) -> dict[str, Attribute]:
        words = []
        while self.next in _FLAGS:
            if opcode not in _TAKERS.get(self.next, opcode).split():
                raise InputError(f"invalid IR: {opcode} cannot be `{self.next}`")
            words.append(self.take())
        flags: dict[str, Attribute] = {_UNIT_FLAGS[word]: UNIT for word in words if word in _UNIT_FLAGS}
        if overflow := sum(bit for word, bit in _OVERFLOW_FLAGS.items() if word in words):
            flags["overflowFlags"] = Integer(overflow, I32)
        if fast_math := [word for word in FAST_MATH if word in words]:
            flags["fastmathFlags"] = Opaque("llvm.fastmath", ", ".join(fast_math))
        return flags

    def _trailer(self, attributes: dict[str, Attribute]) -> None:
        if self.accept("align"):
            attributes["alignment"] = self.count()
            return
        if self.next[:1] != "!":
            raise self.unexpected("an alignment or metadata")
        kind, node = self.take(), self._metadata()
        if kind == "!fpmath":
            ulps = _ULPS.search(self.definitions.texts.get(node, node))
            attributes["simgpu.fpmath"] = ulps[1] if ulps else "0"
        elif kind == "!range":
            attributes["simgpu.range"] = " ".join(self.definitions.texts.get(node, node).strip("!{} ").split())
        elif kind[1:] in _UNIT_PROMISES:
            attributes[f"llvm.{kind[1:]}"] = UNIT
        elif kind[1:] in _COUNTED_PROMISES:
            for count in _COUNT.findall(self.definitions.texts.get(node, node))[:1]:
                attributes[f"llvm.{kind[1:]}"] = int(count)
        elif kind == "!nofpclass":
            attributes["simgpu.nofpclass"] = tuple(_COUNT.findall(self.definitions.texts.get(node, node)))
        elif kind == "!tbaa" and self._names_an_integer(node):
            attributes["simgpu.holds_integers"] = UNIT
        elif kind in _SCOPE_LISTS:
            attributes[_SCOPE_LISTS[kind]] = self._scopes(node)
        elif kind == "!mmra":
            texts = self.definitions.texts
            if node not in texts and node[1:].isdecimal():
                raise InputError(f"{node} is not defined, so the file was cut short")
            text = texts.get(node, node)
            text += "".join(texts.get(inner, "") for inner in _NODE.findall(text))
            tags = tuple(Opaque("llvm.mmra_tag", ":".join(pair)) for pair in _TAG.findall(text))
            attributes["llvm.mmra"] = tags[0] if len(tags) == 1 else tags

    def _scopes(self, node: str) -> tuple[Opaque, ...]:
        """A list of alias scopes, as MLIR spells them. The second member of each is its domain."""
        texts = self.definitions.texts
        domains = {scope: _DOMAIN.search(texts.get(scope, "")) for scope in _NODE.findall(texts.get(node, node))}
        return tuple(
            Opaque("llvm.alias_scope", f'id = "{scope}", domain = <id = "{domain[1]}">')
            for scope, domain in domains.items()
            if domain
        )

    def _names_an_integer(self, tag: str) -> bool:
        """Whether the source's type of an access, or a member of the struct that it lies in, is a wide integer."""
        nodes = reverse_postorder([tag], lambda node: _NODE.findall(self.definitions.texts.get(node, "")))
        return any(_INTEGER_TYPE.search(self.definitions.texts.get(node, "")) for node in nodes)

    def _metadata(self) -> str:
        if self.next[:1] != "!":
            raise self.unexpected("metadata")
        node = self.take()
        return f"{node}{{{''.join(self.group())}}}" if self.next in ("{", "(") else node

    def _several(self, count: int) -> tuple[Operand, ...]:
        operands = [self.typed()]
        while len(operands) < count:
            self.expect(",")
            operands.append(self.typed())
        return tuple(operands)

    def _more(self) -> bool:
        """Takes a comma that another operand follows."""
        following = self.tokens[self.at + 1] if self.next == "," else "!"
        return following[:1] != "!" and following not in ("align", "addrspace") and self.accept(",")

    def _keyword(self, words: tuple[str, ...], what: str) -> int:
        if self.next not in words:
            raise self.unexpected(what)
        return words.index(self.take())

    def _label(self) -> int:
        self.expect("label")
        return self.local()

    def _ordering(self, *names: str) -> dict[str, Attribute]:
        attributes: dict[str, Attribute] = {}
        if self.accept("syncscope"):
            self.expect("(")
            attributes["syncscope"] = self.string()
            self.expect(")")
        return attributes | {name: self._keyword(ORDERINGS, "an ordering") for name in names}

    # Arithmetic

    def unary(self, name: str) -> Template:
        operand = self.typed()
        return Template(name, operand.type, (operand,))

    def binary(self, name: str) -> Template:
        left = self.typed()
        self.expect(",")
        return Template(name, left.type, (left, self.value(type_of(left))))

    def compare(self, name: str) -> Template:
        predicate = self._keyword(INTEGER_PREDICATES if name == "llvm.icmp" else FLOAT_PREDICATES, "a predicate")
        operands = self.binary(name).operands
        return Template(name, with_element(type_of(operands[0]), I1), operands, {"predicate": predicate})

    def cast(self, name: str) -> Template:
        operand = self.typed()
        self.expect("to")
        return Template(name, self.type(), (operand,))

    def select(self, name: str) -> Template:
        operands = self._several(3)
        return Template(name, operands[1].type, operands)

    # Vectors, structs and arrays

    def extractelement(self, name: str) -> Template:
        operands = self._several(2)
        return Template(name, _vector(operands[0]).element, operands)

    def insertelement(self, name: str) -> Template:
        operands = self._several(3)
        return Template(name, _vector(operands[0]), operands)

    def shufflevector(self, name: str) -> Template:
        first, second, mask = self._several(3)
        (count,) = _vector(mask).shape
        if not isinstance(mask, Template) or count > MAX_SHUFFLE:
            raise InputError(f"a shuffle's mask must be a constant of at most {MAX_SHUFFLE:,} elements")
        if mask.name == AGGREGATE:
            order = [-1 if number is None else number for number in map(integer_of, mask.operands)]
        elif mask.name == CONSTANT:
            order = list(mask.attributes["value"].elements)
        else:
            order = [0 if mask.name == "llvm.mlir.zero" else -1]
        attributes = {"mask": DenseArray(order * (count // len(order)), I32)}
        return Template(name, VectorType((count,), _vector(first).element), (first, second), attributes)

    def part_of_aggregate(self, name: str) -> Template:
        operands, position = self._several(1 if name == "llvm.extractvalue" else 2), []
        type = type_of(operands[0])
        while self._more():
            position.append(index := self.count())
            if isinstance(type, StructType) and index < len(type.fields):
                type = type.fields[index]
            elif isinstance(type, ArrayType) and index < type.count:
                type = type.element
            else:
                raise InputError(f"{type} has no part {index}")
        if len(operands) == 2 and operands[1].type != type:
            raise InputError(f"it inserts {operands[1].type} where {type} belongs")
        return Template(name, operands[0].type if operands[1:] else type, operands, {"position": DenseArray(position)})

    # Memory

    def getelementptr(self, name: str) -> Template:
        return self.element_pointer()

    def alloca(self, name: str) -> Template:
        attributes: dict[str, Attribute] = {"elem_type": self.type()}
        count = self.typed() if self._more() else Template(CONSTANT, I32, (), {"value": Integer(1, I32)})
        space = 0
        while self.accept(","):
            if self.next == "addrspace":
                space = self.address_space()
            else:
                self._trailer(attributes)
        return Template(name, PointerType(space), (count,), attributes)

    def load(self, name: str) -> Template:
        type = self.type()
        self.expect(",")
        return Template(name, type, (self.typed(),), self._ordering_if_any())

    def store(self, name: str) -> Template:
        return Template(name, None, self._several(2), self._ordering_if_any())

    def _ordering_if_any(self) -> dict[str, Attribute]:
        return {} if self.next in (",", "") else self._ordering("ordering")

    def fence(self, name: str) -> Template:
        return Template(name, None, (), self._ordering("ordering"))

    def atomicrmw(self, name: str) -> Template:
        kind, operands = self._keyword(ATOMIC_KINDS, "an atomic operation"), self._several(2)
        return Template(name, operands[1].type, operands, {"bin_op": kind, **self._ordering("ordering")})

    def cmpxchg(self, name: str) -> Template:
        operands = self._several(3)
        type = StructType((type_of(operands[1]), I1))
        return Template(name, type, operands, self._ordering("success_ordering", "failure_ordering"))

    # Control

    def phi(self, name: str) -> Template:
        type, operands, labels = self.type(), [], []  # type: Type, list[Operand], list[int]
        while not operands or self._more():
            self.expect("[")
            operands.append(self.value(type))
            self.expect(",")
            labels.append(self.local())
            self.expect("]")
        return Template(PHI, type, tuple(operands), labels=tuple(labels))

    def br(self, name: str) -> Template:
        if self.next == "label":
            return Template(name, labels=(self._label(),))
        condition = self.typed()
        self.expect(",")
        then = self._label()
        self.expect(",")
        return Template("llvm.cond_br", None, (condition,), labels=(then, self._label()))

    def switch(self, name: str) -> Template:
        value = self.typed()
        self.expect(",")
        labels, cases = [self._label()], []
        self.expect("[")
        while not self.accept("]"):
            if (case := integer_of(constant := self.typed())) is None or constant.type != value.type:
                raise InputError("a switch's cases must be integers of its own type")
            self.expect(",")
            cases.append(case)
            labels.append(self._label())
        if len(set(cases)) < len(cases):
            raise InputError("invalid IR: a switch has the same case twice")
        attributes = {"case_values": Dense(tuple(cases), VectorType((len(cases),), type_of(value)))} if cases else {}
        return Template(name, None, (value,), attributes, tuple(labels))

    def ret(self, name: str) -> Template:
        return Template("llvm.return", None, () if self.accept("void") else (self.typed(),))

    def unreachable(self, name: str) -> Template:
        return Template(name)

    def call(self, name: str) -> Template:
        promises, type = self.attributes(), self.type()
        if self.next == "(":  # the callee's whole type
            self.group()
        template = Template(name, None if type == VOID else type)
        callee = unquoted(self.take()[1:]) if self.next[:1] == "@" else None
        if callee is None and self.accept("asm"):
            self._assembly(template)
        elif callee is None:
            template.operands = (self.value(PointerType()),)
        self.expect("(")
        arguments = [self._argument() for _ in self.items(")")]
        bundles: list[tuple[str, list[Operand]]] = []
        while self.next[:1] == "#" or self.next == "[":
            if callee == "llvm.assume" and self.accept("["):
                bundles += (self._bundle() for _ in self.items("]"))
            else:
                self.group() if self.next == "[" else self.take()
        self.attributes(UNNAMED | {"tail"})
        if callee == "llvm.experimental.noalias.scope.decl" and arguments:
            for scope in self._scopes(f"!{arguments[0].value}")[:1]:
                template.name, template.attributes = "llvm.intr.experimental.noalias.scope.decl", {"scope": scope}
                return template
        if callee is not None and callee.startswith("llvm."):
            _as_intrinsic(template, callee, arguments, promises)
            template.attributes |= promises_of(promises) | _bundled(template, bundles)
            return template
        template.operands += tuple(_operand(argument.value, callee) for argument in arguments)
        if template.name == name:
            sizes = DenseArray((len(template.operands), 0), I32)
            template.attributes = {"op_bundle_sizes": DenseArray((), I32), "operandSegmentSizes": sizes}
            template.attributes |= {} if callee is None else {"callee": Symbol(callee)}
            template.attributes |= _promises_at_call(arguments)
        template.attributes |= promises_of(promises)
        return template

    def _assembly(self, template: Template) -> None:
        template.name = "llvm.inline_asm"
        while self.next[:1].isalpha():
            if self.take() == "sideeffect":
                template.attributes["has_side_effects"] = UNIT
        template.attributes["asm_string"] = self.string()
        self.expect(",")
        template.attributes["constraints"] = self.string()

    def _bundle(self) -> tuple[str, list[Operand]]:
        tag = self.string()
        self.expect("(")
        return tag, [self.typed() for _ in self.items(")")]

    def _argument(self) -> _Argument:
        if (type := self.type()) == _METADATA:
            return _Argument(self._metadata_text(), {})
        promises = promises_of(self.attributes(VALUE_WORDS))
        return _Argument(self.value(type), promises)

    def _metadata_text(self) -> str:
        if self.next[:1] == "!":
            node = self._metadata()
            alone = re.fullmatch(r'\s*!\{\s*(!"[^"]*")\s*\}\s*', self.definitions.texts.get(node, node))  # a name
            return unquoted((alone[1] if alone else node)[1:])
        self.typed()
        return ""


def promises_of(words: dict[str, list[str]]) -> dict[str, Attribute]:
    """What the attributes of a result or an argument say of its value."""
    promises: dict[str, Attribute] = {f"llvm.{word}": UNIT for word in _UNIT_PROMISES if word in words}
    for word in _COUNTED_PROMISES:
        if re.fullmatch(r"\d{1,18}", count := "".join(words.get(word, ()))):
            promises[f"llvm.{word}"] = int(count)
    if "range" in words:
        promises["simgpu.range"] = " ".join(words["range"])
    if "nofpclass" in words:
        promises["simgpu.nofpclass"] = tuple(words["nofpclass"])
    return promises


def _promises_at_call(arguments: list[_Argument]) -> dict[str, Attribute]:
    promises = tuple(argument.promises for argument in arguments)
    return {"arg_attrs": promises} if any(promises) else {}


def _bundled(template: Template, bundles: list[tuple[str, list[Operand]]]) -> dict[str, Attribute]:
    """Adds their operands to the template, and gives the attributes that describe them."""
    template.operands += tuple(operand for _, operands in bundles for operand in operands)
    sizes, tags = DenseArray([len(operands) for _, operands in bundles], I32), tuple(tag for tag, _ in bundles)
    return {"op_bundle_sizes": sizes, "op_bundle_tags": tags} if bundles else {}


def _as_intrinsic(template: Template, callee: str, arguments: list[_Argument], promises: dict[str, list[str]]) -> None:
    template.name, parameters = spelling_of(callee, len(arguments))
    if template.name.startswith(("llvm.intr.dbg.", "llvm.intr.experimental.noalias")):
        template.name = NOTHING
        return
    template.attributes |= _promises_at_call([each for each, name in zip(arguments, parameters) if name is None])
    for parameter, (argument, _) in zip(parameters, arguments):
        if parameter is None:
            template.operands += (_operand(argument, callee),)
        elif (value := argument if isinstance(argument, str) else integer_of(argument)) is not None:
            template.attributes[parameter] = attribute_for(parameter, value)
        elif isinstance(argument, Template) and parameter == "prob":
            template.attributes[parameter] = argument.attributes.get("value")
        else:
            raise InputError(f"@{callee} needs a constant for {parameter}")
    if ".id." in template.name and re.fullmatch(r"i32 \d+ , \d{1,10}", " ".join(promises.get("range", ()))):
        template.attributes["range"] = Opaque("llvm.constant_range", "i32, {1}, {3}".format(*promises["range"]))
    if template.name == "llvm.intr.assume":
        template.attributes["op_bundle_sizes"] = DenseArray((), I32)


def _operand(argument: Operand | str, callee: str | None) -> Operand:
    if isinstance(argument, str):
        raise InputError(f"@{callee} takes metadata, and is not modelled")
    return argument


def _vector(operand: Operand) -> VectorType:
    if not isinstance(operand.type, VectorType):
        raise InputError(f"expected a vector, found {operand.type}")
    return operand.type


_BINARY = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
_OWN_READER = (
    "select extractelement insertelement shufflevector getelementptr alloca load store fence atomicrmw cmpxchg "
    "phi br switch ret unreachable call"
)
_READERS: dict[str, Callable[[Instruction, str], Template]] = {
    **dict.fromkeys(("fneg", "freeze"), Instruction.unary),
    **dict.fromkeys(_BINARY.split(), Instruction.binary),
    **dict.fromkeys(("icmp", "fcmp"), Instruction.compare),
    **dict.fromkeys(CASTS, Instruction.cast),
    **dict.fromkeys(("extractvalue", "insertvalue"), Instruction.part_of_aggregate),
    **{opcode: getattr(Instruction, opcode) for opcode in _OWN_READER.split()},
}
