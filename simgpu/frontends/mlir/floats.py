"""How float operations come by their mode: from the entry's attributes, and from their own."""

import re
from collections.abc import Iterator

from simgpu.frontends.mlir.flags import fast_math_flags
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import Mode, float_mode
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.numerics.rounding import Rounding
from simgpu.program.arithmetic import float_format
from simgpu.program.builder import How
from simgpu.program.floats import Flushing
from simgpu.program.ssa import Value
from simgpu.program.types import Type


def float_step(
    op: Op,
    build: Translator,
    how: How,
    *operands: Value,
    type: Type | None = None,
    immediate: object = None,
    rounding: Rounding = Rounding.NEAREST_EVEN,
) -> Value:
    """An elementwise step on floats of one type, under the function's denormal mode and the operation's flags."""
    float_format(*(operand.type for operand in operands))
    mode = float_mode(build, operands[0].type, type or operands[0].type)._replace(rounding=rounding)
    return build.elementwise(how, *operands, type=type, immediate=immediate, mode=mode, flags=fast_math_flags(op))


def set_denormal_modes(build: Translator) -> None:
    """From the entry's attributes. Each compiler and version has its own spelling of them."""
    modes: dict[str, Flushing] = {}
    for setting in _settings(build.entry.attributes):
        text = re.sub(r'[-_"\s]', "", setting).lower()
        for single, output, input in re.findall(
            r"denormalfpmath(f32)?(?:=#\w+\.\w+<|=)(\w+)(?:,(\w+)(?![\w.=]))?", text
        ):
            modes["float" if single else "default"] = _mode(output, input)
        if text.startswith("denormalfpenv"):
            for kind, output, input in re.findall(r"(default|float)outputmode=(\w+),\w+inputmode=(\w+)", text):
                modes[kind] = _mode(output, input)
            for single, output, input in re.findall(r"[(,](float:)?(\w+)(?:\|(\w+))?(?=[,)])", text):
                modes["float" if single else "default"] = _mode(output, input)
    mode = build.state(Mode)
    mode.half_and_double = modes.get("default", Flushing())
    mode.single = modes.get("float", mode.half_and_double)


def _mode(output: str, input: str) -> Flushing:
    """The backend acts on `preserve-sign` alone."""
    return Flushing(output == "preservesign", (input or output) == "preservesign")


def _settings(attributes: dict[str, object]) -> Iterator[str]:
    """Each attribute as `name=value`, those of LLVM's `passthrough` list included."""
    for name, value in attributes.items():
        if name == "passthrough" and isinstance(value, tuple):
            yield from ("=".join(entry) if isinstance(entry, tuple) else entry for entry in value)
        elif isinstance(value, str | Opaque):
            yield f"{name}={value}"
