"""Dual issue. Both halves read their sources before either writes, as all instructions do."""

from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.registry import meaning, meaning_of


@meaning("VOPD")
def dual(build: Lifter, instruction: Instruction) -> None:
    if build.wave != 32:
        raise InputError("dual issue needs a wave of 32 lanes")
    for half in filter(None, (instruction, instruction.second)):
        mnemonic, operands = half.mnemonic.replace("_dual", ""), half.operands
        if mnemonic == "v_cndmask_b32":
            operands += (replace(build.named("vcc"), role="src2"),)
        function = meaning_of(mnemonic)
        if function is None:
            raise InputError(f"{half.mnemonic} is not modelled")
        function(build, replace(half, mnemonic=mnemonic, operands=operands))
