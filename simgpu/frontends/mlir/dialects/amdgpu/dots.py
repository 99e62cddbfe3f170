"""`amdgpu.dot`, which names an instruction by its types."""

from simgpu.frontends.mlir.dialects.rocdl.dots import FLOAT_DOTS
from simgpu.frontends.mlir.flags import is_set
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import conversions
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType


@operation("amdgpu.dot")
def dot(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    (count,), clamp = a.shape, is_set(op, "clamp")
    if not isinstance(a.element, FloatType):
        signs = not is_set(op, "unsignedA"), not is_set(op, "unsignedB")
        name = f"rocdl.{'s' * any(signs)}{'u' * (not all(signs))}dot{count}"
        return build.emit(name, a, b, c, type=c.type, signA=signs[0], signB=signs[1], clamp=clamp)
    if count == 4:
        name = f"rocdl.dot4.f32.{conversions.flavour_of(build, a.element)}.{conversions.flavour_of(build, b.element)}"
        return build.emit(name, a, b, c, type=c.type)
    for name, types in FLOAT_DOTS.items():
        if types == (a.element, c.type):
            return build.emit(name, a, b, c, type=c.type, clamp=clamp)
    raise op.error(f"no instruction adds products of {a.element} to {c.type}")
