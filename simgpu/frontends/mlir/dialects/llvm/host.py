"""What needs the host, as `printf` and a failed `assert` do. It is refused only if a lane gets there."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.program.ssa import Value
from simgpu.program.types import Type


def refused_if_reached(build: Translator, cause: str, type: Type) -> Value:
    build.refuse(f"{cause}: printf, malloc and a failed assert need the host")
    return build.zeros(type)
