"""Cache bits and cache controls. `orderings` says which of them add up to a release or an acquire."""

from collections.abc import Callable

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import counting
from simgpu.frontends.amdgcn.orderings import Control
from simgpu.frontends.amdgcn.registry import Meaning, meaning
from simgpu.program.ordering import Fence, Scope

_GFX12_SCOPES = (Scope.WAVE, Scope.WORKGROUP, Scope.AGENT, Scope.AGENT)  # a compute unit, a shader engine, and wider


def scope_of(instruction: Instruction) -> Scope:
    """Among whom its bits make a load, a store or an invalidation coherent, whichever caches they share."""
    if "scope" in instruction.modifiers:
        return _GFX12_SCOPES[instruction.modifier("scope")]
    if instruction.modifier("sc1") or instruction.modifier("glc"):
        return Scope.AGENT
    return Scope.WORKGROUP if instruction.modifier("sc0") else Scope.WAVE


def _control(*mnemonics: str) -> Callable[[Meaning], Meaning]:
    """Registers a meaning. A control counts as an access does: an invalidation as a load, and any other as a store."""

    def register(function: Meaning) -> Meaning:
        @meaning(*mnemonics)
        def counted(build: Lifter, instruction: Instruction) -> None:
            counting.issue(build, instruction, gives=instruction.mnemonic.endswith("_inv"))
            function(build, instruction)

        return function

    return register


def _acquire(build: Lifter, scope: Scope) -> None:
    if scope > Scope.WAVE:
        build.notice(Fence(release=False, acquire=True, scope=scope))


@_control("buffer_wbinvl1", "buffer_wbinvl1_vol")
def invalidate(build: Lifter, instruction: Instruction) -> None:
    _acquire(build, Scope.AGENT)


@_control("buffer_gl0_inv")
def invalidate_nearest(build: Lifter, instruction: Instruction) -> None:
    build.notice(Control.INVALIDATE_L0)


@_control("buffer_gl1_inv", "s_gl1_inv")
def invalidate_shared(build: Lifter, instruction: Instruction) -> None:
    build.notice(Control.INVALIDATE_L1)


@_control("s_dcache_inv", "s_dcache_inv_vol")
def invalidate_scalar(build: Lifter, instruction: Instruction) -> None:
    build.notice(Control.INVALIDATE_SCALAR)


@_control("buffer_wbl2")
def write_back(build: Lifter, instruction: Instruction) -> None:
    if scope_of(instruction) is Scope.AGENT:
        build.notice(Control.WRITE_BACK)


@_control("buffer_inv", "global_inv", "global_wbinv")
def invalidate_in_scope(build: Lifter, instruction: Instruction) -> None:
    _acquire(build, scope_of(instruction))


@_control(
    "buffer_invl2", "global_wb", "s_dcache_wb", "s_dcache_wb_vol", "s_dcache_discard", "s_dcache_discard_x2", "ds_nop",
)  # fmt: skip
def changes_no_value(build: Lifter, instruction: Instruction) -> None:
    pass
