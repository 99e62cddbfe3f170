"""How rules are declared. They say what an operation's form leaves unsaid, and run in the order of their declaration.

    types("arith.extsi extui", "INT -> INT2", same_shape, widens)
    attributes("vector.transfer_read", permutation_map=MAP, in_bounds=optional(BOOLS))

In a signature, a word in capitals is any type of that class, and the same type wherever it is repeated; a digit makes
another of the class. The rest is as in a form's signature. `|` separates alternatives. After the first of the names,
the dialect may be left out, and a name that ends in `.*` stands for a family.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from simgpu.ir.affine import AffineMap
from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.mlir.form import qualified, stated_type
from simgpu.ir.mlir.kinds import ARRAY64, instance_of, tuple_of
from simgpu.ir.types import MemRefType, PointerType, TensorType
from simgpu.program.types import (
    I1,
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    Shaped,
    Type,
    VectorType,
    element_of,
)

Rule: TypeAlias = Callable[[Op], None]
Fits: TypeAlias = Callable[[Attribute], bool]
Shape: TypeAlias = Sequence[int | None]


class Invalid(Exception):
    """Says what is wrong with the operation that is being verified."""


def need(holds: object, cause: str) -> None:
    if not holds:
        raise Invalid(cause)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def ill_typed(name: str) -> Invalid:
    return Invalid(f"its attribute {name} does not hold what it should")


_RULES: dict[str, list[Rule]] = defaultdict(list)


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(check: Rule) -> Rule:
        for name in qualified(names):
            _RULES[name].append(check)
        return check

    return register


@lru_cache(maxsize=4096)
def rules_for(name: str) -> list[Rule]:
    """Those of its families, from the widest, and then its own."""
    words = name.split(".", 8)
    families = [f"{'.'.join(words[:count])}.*" for count in range(1, len(words))]
    return [check for each in (*families, name) for check in _RULES.get(each, ())]


# Types


def _of(*elements: type) -> Callable[[Type], bool]:
    """Such a scalar, or a vector or a tensor of them."""
    return lambda type: isinstance(element_of(type), elements) and not isinstance(type, MemRefType)


_CLASSES: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "ANY": ("any type", lambda type: True),
    "INT": ("an integer", _of(IntegerType, IndexType)),
    "SIZED": ("an integer other than index", _of(IntegerType)),
    "BOOL": ("i1", lambda type: element_of(type) == I1 and not isinstance(type, MemRefType)),
    "FLOAT": ("a float", _of(FloatType)),
    "NUMBER": ("an integer or a float", _of(IntegerType, IndexType, FloatType)),
    "COMPLEX": ("a complex number", instance_of(ComplexType)),
    "COUNT": ("one integer", instance_of(IntegerType, IndexType)),
    "POINTER": ("a pointer", instance_of(PointerType)),
    "POINTERS": ("a pointer", _of(PointerType)),
    "VECTOR": ("a vector", instance_of(VectorType)),
    "MEMREF": ("a memref", instance_of(MemRefType)),
    "TENSOR": ("a tensor", instance_of(TensorType)),
    "ARRAY": ("a memref or a tensor", instance_of(MemRefType, TensorType)),
    "SHAPED": ("a vector, a memref or a tensor", instance_of(Shaped)),
}


class _Slot(NamedTuple):
    type: str
    many: str  # "", "?" or "*"; a list has at most one that is not ""


def types(names: str, signature: str, *more: Rule) -> None:
    alternatives = [
        [[_Slot(*slot) for slot in re.findall(r"([^\s*?]+)([*?]?)", side)] for side in f"{each}->".split("->")[:2]]
        for each in signature.split("|")
    ]

    def check(op: Op) -> None:
        misfits = []
        for operands, results in alternatives:
            try:
                return _match([*_paired(operands, op.operands, "operand"), *_paired(results, op.results, "result")])
            except Invalid as misfit:
                misfits.append(misfit)
        raise misfits[0]

    for each in (check, *more):
        rule(names)(each)


def _paired(slots: list[_Slot], values: list[Value], noun: str) -> list[tuple[_Slot, Value]]:
    spare = len(values) - sum(not slot.many for slot in slots)
    slots = [each for slot in slots for each in [slot] * {"": 1, "?": min(spare, 1), "*": spare}[slot.many]]
    need(len(slots) == len(values), f"it cannot have {counted(len(values), noun)}")
    return list(zip(slots, values))


def _match(pairs: list[tuple[_Slot, Value]]) -> None:
    variables: dict[str, Type] = {}
    for slot, value in pairs:
        if slot.type.isupper():
            what, fits = _CLASSES[slot.type.rstrip("23456")]
            if not fits(value.type):
                raise Invalid(f"{value.name or 'a value'} is {value.type}, where {what} belongs")
            if slot.many != "*":
                variables.setdefault(slot.type, value.type)
    for slot, value in pairs:
        if not (slot.many == "*" and slot.type.isupper()):
            expect(value, stated_type(slot.type, variables))


def expect(value: Value, type: Type) -> None:
    if value.type is not type and value.type != type:
        raise Invalid(f"{value.name or 'a value'} is {value.type}, where {type} belongs")


def sizes(value: Value) -> tuple[Any, ...]:
    """Its shape, which for a scalar is empty."""
    return value.type.shape if isinstance(value.type, Shaped) else ()


def rank(value: Value) -> int:
    return len(sizes(value))


def element(value: Value) -> Type:
    return element_of(value.type)


def agree(first: Shape, second: Shape) -> bool:
    """A dynamic size agrees with any."""
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in zip(first, second))


def expect_shape(value: Value, shape: Shape) -> None:
    if not agree(sizes(value), shape):
        wanted = "x".join("?" if size is None else str(size) for size in shape) or "a scalar's"
        raise Invalid(f"{value.name or 'a value'} is {value.type}, but its shape must be {wanted}")


def expect_element(value: Value, like: Value) -> None:
    if element(value) != element(like):
        raise Invalid(f"{value.type} and {like.type} must have the same type of element")


def same_shape(op: Op) -> None:
    first, *others = op.operands + op.results
    for value in others:
        if isinstance(value.type, Shaped) != isinstance(first.type, Shaped) or not agree(sizes(value), sizes(first)):
            raise Invalid(f"{first.type} and {value.type} must have the same shape")


def same_element(op: Op) -> None:
    """Of its first operand and its results."""
    for result in op.results:
        expect_element(result, op.operands[0])


def indexes(array: Value, indices: Sequence[object]) -> None:
    if len(indices) != rank(array):
        raise Invalid(f"{array.type} needs an index for each of its {rank(array)} dimensions, and has {len(indices)}")


def fills_dynamic_sizes(value: Value, given: Sequence[Value]) -> None:
    need(sizes(value).count(None) == len(given), f"it needs an operand for each dynamic size of {value.type}")


def distinct_axes(axes: Sequence[int], count: int, name: str) -> None:
    holds = len(set(axes)) == len(axes) and all(0 <= axis < count for axis in axes)
    need(holds, f"{name} must name different dimensions, each less than {count}")


def permutes(axes: Sequence[int], count: int, name: str) -> None:
    need(sorted(axes) == list(range(count)), f"{name} is not a permutation of {counted(count, 'dimension')}")


# Attributes

INTEGER, TYPE, MAP, OPAQUE, STRING = (instance_of(kind) for kind in (int, Type, AffineMap, Opaque, str))
INTEGERS, BOOLS, MAPS = ARRAY64.fits, tuple_of(instance_of(bool)), tuple_of(MAP)


def optional(fits: Fits) -> Fits:
    return lambda value: value is None or fits(value)


def between(least: int, most: int) -> Fits:
    return lambda value: isinstance(value, int) and least <= value <= most


def one_of(cases: str) -> Fits:
    """An enumeration, in either spelling."""
    return lambda value: isinstance(value, Opaque) and len(value.words) == 1 and value.words[0] in cases.split()


def some_of(cases: str) -> Fits:
    """A set of flags."""
    known = frozenset(cases.split())
    return lambda value: isinstance(value, Opaque) and known.issuperset(value.words)


def is_power_of_two(value: Attribute) -> bool:
    return isinstance(value, int) and value > 0 and value & (value - 1) == 0


def attributes(names: str, /, **wanted: Fits) -> None:
    @rule(names)
    def check(op: Op) -> None:
        for name, fits in wanted.items():
            if not fits(op.attributes.get(name)):
                raise ill_typed(name) if name in op.attributes else Invalid(f"its attribute {name} is missing")


# Regions


def body(
    op: Op, takes: Sequence[Type] | None, terminator: str, gives: Sequence[Type] | None = None, region: int = 0
) -> Block:
    """A region of one block, with the types of its arguments and of what its terminator passes on, where not None."""
    need(region < len(op.regions) and len(op.regions[region].blocks) == 1, "it needs a region of one block")
    (block,) = op.regions[region].blocks
    need(block.ops and block.ops[-1].name == terminator, f"its region must end in {terminator}")
    for wanted, values, verb in (takes, block.arguments, "takes"), (gives, block.ops[-1].operands, "yields"):
        if wanted is not None and types_of(values) != list(wanted):
            raise Invalid(f"its region {verb} ({_listed(types_of(values))}), where ({_listed(wanted)}) belongs")
    return block


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _listed(types: Sequence[Type]) -> str:
    return ", ".join(map(str, types))
