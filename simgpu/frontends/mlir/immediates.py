"""An instruction's immediates. Today's MLIR has them as attributes; LLVM IR and older MLIR, as constant operands."""

from collections.abc import Sequence

from simgpu.ir.attributes import UNIT, Attribute, Opaque
from simgpu.ir.core import Op
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

_PERMUTATIONS = (
    "none", "bcast_first_32", "bcast_second_32", "rotate_16_right",
    "bcast_first_16", "bcast_second_16", "bcast_third_16", "bcast_fourth_16",
)  # fmt: skip
_FORMATS = ("fp8_e4m3", "fp8_e5m2", "fp6_e2m3", "fp6_e3m2", "fp4_e2m1")
_CASES = {name: value for names in (_PERMUTATIONS, _FORMATS) for value, name in enumerate(names)}
_CASES |= {"neg_a": 1, "neg_b": 2, "neg_c": 4}


def immediates(op: Op, operands: Sequence[Value], *names: str, default: int | None = None) -> list[int]:
    """The values of these operands or, if there are none, of the attributes of those names."""
    if not operands:
        return [_number(op, name, op.attributes.get(name, default)) for name in names]
    if len(operands) != len(names):
        raise op.error(f"it needs constants for {', '.join(names)}")
    values = []
    for name, operand in zip(names, operands):
        if not isinstance(operand, Value) or operand.integer is None:
            raise op.error(f"its {name} must be a constant")
        values.append(operand.integer)
    return values


def number(op: Op, name: str, default: int = 0) -> int:
    return immediates(op, (), name, default=default)[0]


def flag(op: Op, name: str) -> bool:
    return number(op, name) != 0


def split_immediates(op: Op, operands: Sequence[Datum], signature: str) -> tuple[Op, list[Datum]]:
    """The operation with its immediates as attributes, and its other operands, which `signature` shows as `_`."""
    names = signature.split()
    if len(operands) == names.count("_"):
        return op, list(operands)
    if len(operands) != len(names):
        raise op.error(f"it takes {names.count('_')} operands, or {len(names)} with its modifiers, not {len(operands)}")
    given = {name: each for name, each in zip(names, operands) if name != "_"}
    attributes = op.attributes | dict(zip(given, immediates(op, list(given.values()), *given)))
    values = [each for name, each in zip(names, operands) if name == "_"]
    return Op(op.name, attributes=attributes, line=op.line), values


def _number(op: Op, name: str, attribute: Attribute) -> int:
    """The modifiers of matrix operations are numbers in some releases, and named cases in others."""
    if isinstance(attribute, Opaque) and set(attribute.words) <= _CASES.keys():
        return sum(_CASES[word] for word in attribute.words)
    if attribute == UNIT or isinstance(attribute, int):
        return 1 if attribute == UNIT else int(attribute)
    raise op.error(f"its {name} is {'missing' if attribute is None else 'not a number, or a case that is known'}")
