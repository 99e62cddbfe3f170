"""What the meanings of single hardware instructions share."""

from collections.abc import Sequence

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.machine.targets import all_targets, who_has
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, Type


def immediates(op: Op, trailing: Sequence[Value], *names: str, default: int | None = None) -> list[int]:
    """These attributes. LLVM IR, and MLIR of 2024, give them as constant operands after the others."""
    if not trailing:
        return [int(op.attributes[name] if default is None else op.attributes.get(name, default)) for name in names]
    values = [operand.integer for operand in trailing if operand.integer is not None]
    if not len(values) == len(trailing) == len(names):
        raise op.error(f"it needs constants for {', '.join(names)}")
    return values


def small_float(op: Op, build: Translator, name: str, feature: str) -> Type:
    """The type that an instruction's `fp8` or `bf8` stands for on this target."""
    build.target.require(feature)
    return FloatType(getattr(build.target, name))


def flavour_of(op: Op, build: Translator, element: Type) -> str:
    """Whether an 8-bit type is the target's `fp8` or its `bf8`."""
    for name in ("fp8", "bf8"):
        if str(element) == getattr(build.target, name):
            return name
    others = [target for target in all_targets() if str(element) in (target.fp8, target.bf8)]
    raise op.error(f"{build.target} does not have {element}; {who_has(others) if others else 'no target does'}")
