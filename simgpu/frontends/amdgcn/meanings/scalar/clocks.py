"""The clocks, and the hardware registers that can only be read."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import mode
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.mode import Field
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Unsigned
from simgpu.hardware import clocks
from simgpu.machine.encodings import encodings_of
from simgpu.program import indices
from simgpu.program.types import I32

# By register: the bits that tell compute units apart, the lowest of which number them within a shader array.
_PLACES = {"HW_ID": Field(8, 8), "HW_ID1": Field(10, 11)}


@meaning("s_memtime", "s_memrealtime")
def memtime(build: Lifter, instruction: Instruction) -> None:
    build.write(instruction.operands[0], clocks.clock(build))


@meaning("s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64")
def sendmsg_rtn(build: Lifter, instruction: Instruction) -> None:
    result, message = instruction.operands
    if mode.number_in(message) != clocks.GET_REALTIME:
        raise InputError("of the messages that give an answer, only MSG_RTN_GET_REALTIME is modelled")
    time = clocks.clock(build)
    build.write(result, time if instruction.mnemonic.endswith("64") else build.part(time, 0, I32))


def read_only_register(build: Lifter, id: int, bits: Field) -> Unsigned:
    """It is right at least in those bits."""
    named = (name for name, number in encodings_of(build.target).names["hwreg"].items() if number == id)
    name = next(named, f"hardware register {id}")
    short = name.removeprefix("HW_REG_").removeprefix("WAVE_")
    if short.startswith("SHADER_CYCLES"):
        return Unsigned(build, build.part(clocks.cycles(build), 32 if short.endswith("HI") else 0, I32))
    if short == "XCC_ID":
        return Unsigned(build, indices.resize(build, clocks.die(build), I32))
    if (place := _PLACES.get(short)) and not bits.set(0, -1) & ~place.set(0, -1):
        return Unsigned(build, indices.resize(build, clocks.compute_unit(build), I32)) << place.low
    raise InputError(f"{'those bits of ' * bool(place)}{name} {'are' if place else 'is'} not modelled")
