"""Refuses a kernel whose IR is invalid, or too large to translate. What it cannot reach does not matter."""

from simgpu.frontends.mlir.dialects import meaning_of
from simgpu.frontends.mlir.symbols import members_of, ops_reached, scopes_around, symbols_around
from simgpu.frontends.mlir.translator import MAX_OPERATIONS
from simgpu.ir.core import Op
from simgpu.ir.verifier import SYMBOL_USES, callee_of, verify, verify_uses
from simgpu.program.graphs import reverse_postorder

_INTRINSICS = ("rocdl.", "llvm.intr.")
_DESCRIPTIONS = ("memref.global", "llvm.mlir.global", "hal.executable.export", "iree_codegen.dispatch_config")


def verify_kernel(module: Op, entry: Op) -> None:
    """With the globals around it, and whatever says how it is launched."""
    reached = ops_reached(module, entry)
    if "gpu.container_module" in module.attributes:
        ops = list(module.walk())
    else:
        around = (op for scope in scopes_around(entry, module)[1:] for op in members_of(scope))
        ops = reached + [op for each in around if each.name in _DESCRIPTIONS for op in each.walk()]
    # LLVM's own spelling of an intrinsic is known only where it is modelled. Any other is refused once it is reached.
    verify(op for op in ops if not op.name.startswith(_INTRINSICS) or meaning_of(op.name))
    symbols = symbols_around(entry, module)
    uses = [op for op in reached if op.name in SYMBOL_USES]
    verify_uses(uses, symbols)
    if uses and _inlined_size(entry, symbols) > MAX_OPERATIONS:
        raise entry.error(f"the kernel has more than {MAX_OPERATIONS:,} operations once its calls are inlined")


def _inlined_size(entry: Op, symbols: dict[str, Op]) -> int:
    """A recursive call counts as one operation, and so does one through a pointer."""

    def callees(function: Op) -> list[Op]:
        return [callee for op in function.walk() if (callee := callee_of(op, symbols))]

    sizes: dict[Op | None, int] = {}
    for function in reversed(reverse_postorder([entry], callees)):
        size = sum(1 + sizes.get(callee_of(op, symbols), 0) for op in function.walk()) - 1
        sizes[function] = min(size, MAX_OPERATIONS + 1)
    return sizes[entry]
