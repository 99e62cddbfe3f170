"""`llvm.fence`."""

import re

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.fences import FENCE_ORDERINGS, fence_of
from simgpu.ir.core import Op
from simgpu.ops.registry import operation

_SPACE_TAG = re.compile(r'"amdgpu-(?:synchronize-)?as"\s*:\s*"(\w+)"')


@operation("llvm.fence")
def llvm_fence(op: Op, build: Translator) -> None:
    ordering = str(FENCE_ORDERINGS.get(op.attributes["ordering"], op.attributes["ordering"]))
    if ordering not in FENCE_ORDERINGS.values():
        raise op.error(f"its ordering must be one of {', '.join(FENCE_ORDERINGS.values())}")
    tags = op.attributes.get("llvm.mmra", ())
    spaces = _SPACE_TAG.findall(" ".join(map(str, tags if isinstance(tags, tuple) else (tags,))))
    if fence := fence_of(ordering, op.attributes.get("syncscope", ""), spaces):
        build.notice(fence)
