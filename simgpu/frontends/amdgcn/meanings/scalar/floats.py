"""gfx12's scalar floats. Each computes what its vector twin does."""

from dataclasses import replace
from functools import partial

from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.compares import ON_FLOATS
from simgpu.frontends.amdgcn.registers import SCC
from simgpu.frontends.amdgcn.registry import meaning, meaning_of
from simgpu.program.types import F16, F32

_OF_BOTH_WIDTHS = "add sub mul min max min_num max_num minimum maximum fmac ceil floor trunc rndne"
_OF_ONE = (
    "fmaak_f32 fmamk_f32 cvt_pk_rtz_f16_f32 cvt_f32_i32 cvt_f32_u32 cvt_i32_f32 cvt_u32_f32 cvt_f16_f32 cvt_f32_f16"
)


@meaning(
    *(f"s_{name}_{type}" for name in _OF_BOTH_WIDTHS.split() for type in (F16, F32)),
    *(f"s_{name}" for name in _OF_ONE.split()),
)
def as_its_twin(build: Lifter, instruction: Instruction) -> None:
    twin = meaning_of(f"v{instruction.mnemonic[1:]}")
    assert twin
    twin(build, instruction)


@meaning("s_cvt_hi_f32_f16")
def cvt_hi(build: Lifter, instruction: Instruction) -> None:
    destination, source = instruction.operands
    Float(build, build.read(replace(source, half=1), F16)).converted(F32).write(destination)


def _compare(comparison: str, build: Lifter, instruction: Instruction) -> None:
    a, b = (Float.read(build, source) for source in instruction.sources)
    build.write_named(SCC, a.compare(comparison, b).value)


for _name, _comparison in ON_FLOATS.items():
    meaning(f"s_cmp_{_name}_f16", f"s_cmp_{_name}_f32")(partial(_compare, _comparison))
