"""The modifiers of matrix operations, which are numbers in some releases of MLIR and named cases in others."""

from collections.abc import Sequence

from simgpu.ir.attributes import UNIT, Opaque
from simgpu.ir.core import Op
from simgpu.program.ssa import Value

_PERMUTATIONS = (
    "none", "bcast_first_32", "bcast_second_32", "rotate_16_right",
    "bcast_first_16", "bcast_second_16", "bcast_third_16", "bcast_fourth_16",
)  # fmt: skip
_FORMATS = ("fp8_e4m3", "fp8_e5m2", "fp6_e2m3", "fp6_e3m2", "fp4_e2m1")
_CASES = {name: value for names in (_PERMUTATIONS, _FORMATS) for value, name in enumerate(names)}
_CASES |= {"neg_a": 1, "neg_b": 2, "neg_c": 4}


def number(op: Op, name: str, default: int = 0) -> int:
    attribute = op.attributes.get(name, default)
    if isinstance(attribute, Opaque):
        return sum(_CASES[word] for word in attribute.words)
    return 1 if attribute == UNIT else int(attribute)


def flag(op: Op, name: str) -> bool:
    return number(op, name) != 0


def split_immediates(op: Op, operands: Sequence[Value], signature: str) -> tuple[Op, list[Value]]:
    """The operation with its immediates as attributes, and its other operands, which `signature` shows as `_`."""
    names = signature.split()
    if len(operands) == names.count("_"):
        return op, list(operands)
    if len(operands) != len(names):
        raise op.error(f"it takes {names.count('_')} operands, or {len(names)} with its modifiers, not {len(operands)}")
    immediates = {name: each.integer if each.literal else None for name, each in zip(names, operands) if name != "_"}
    for name, value in immediates.items():
        if value is None:
            raise op.error(f"its {name} must be a constant")
    values = [each for name, each in zip(names, operands) if name == "_"]
    return Op(op.name, attributes=op.attributes | immediates, line=op.line), values
