"""Runs a few instructions, with no branch among them, on given registers."""

import re
from dataclasses import dataclass

import numpy as np

from simgpu.engine import dispatch
from simgpu.engine.launch import Launch
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.mode import ModeRegister
from simgpu.frontends.amdgcn.registers import SCC, Name, Word
from simgpu.frontends.amdgcn.registry import lift
from simgpu.hardware import ids
from simgpu.machine.targets import find_target
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Inputs
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I1, I32

USUAL_MODE = 0x3F0  # subnormals are kept; DX10_CLAMP and IEEE are set


def names_in(register):
    """Of `v3`, `s[4:5]`, `vcc`, `exec_lo`, `m0` or `scc`."""
    if match := re.fullmatch(r"(v|a|s|ttmp)\[?(\d+)(?::(\d+)\])?", register):
        return [Name(match[1], number) for number in range(int(match[2]), int(match[3] or match[2]) + 1)]
    file, _, half = register.partition("_")
    if file in ("vcc", "exec"):
        return [Name(file, number) for number in {"": (0, 1), "lo": (0,), "hi": (1,)}[half]]
    return [Name(register)]


@dataclass
class After:
    """`after["v[0:1]"]` has an unsigned number for each lane, and `after["s4"]` is one. Neither may pass 64 bits."""

    words: dict
    fidelity: list

    def __getitem__(self, register):
        names = names_in(register)
        parts = [self.words[name].astype(np.uint64) << np.uint64(32 * place) for place, name in enumerate(names)]
        lanes = np.bitwise_or.reduce(parts)
        if names[0].is_vector:
            return lanes if len(names) > 1 else lanes.astype(np.uint32)
        assert (lanes == lanes[0]).all(), f"{register} differs between lanes"
        return int(lanes[0])


def run(instructions, target, registers=None, *, wave=None, mode=USUAL_MODE, constant=False):
    """A vector register takes bits for its first lanes, and zeros for the rest; or one number for all. EXEC is whole.

    The registers are computed as the kernel runs, unless they are to be `constant`.
    """
    target = find_target(target)
    wave = target.wave_size(wave)
    inputs = Inputs(Geometry((wave, 1, 1), wave))
    build = Lifter(target, inputs, Location(1, "the test"))
    build.mode = ModeRegister(mode)
    given = _words(registers or {}, wave)
    for name, bits in (_words({"exec": (1 << wave) - 1, "vcc": 0}, wave) | given).items():
        type = I1 if name == SCC else I32
        value = build.constant_array(bits.astype(bool if name == SCC else np.uint32).reshape(1, 1, -1), type)
        if name in given and not constant:
            value = build.move(Opcode.COPY, value, type=type, controls=[ids.flat_workgroup_id(build)])
        build.put(name, Word(value))
    build.refresh_exec()
    with np.errstate(all="ignore"):
        for instruction in instructions if isinstance(instructions, list) else [instructions]:
            build.location = Location(1, instruction.mnemonic)
            lift(build, instruction)
            build.address += instruction.size
        results = {name: build.read_named(name) for name in list(build.cells)}
        program = build.finish(list(results.values()))
    launch = Launch(program, inputs, program.bind(inputs), range(1))
    dispatch.run(launch)
    return After({name: values[0] for name, values in zip(results, launch.results)}, launch.inexact)


def _words(registers, wave):
    words = {}
    for register, given in registers.items():
        bits = np.array(given, np.uint64).reshape(-1)
        if np.ndim(given):
            bits = np.pad(bits, (0, wave - len(bits)))
        words |= {name: bits >> np.uint64(32 * place) for place, name in enumerate(names_in(register))}
    return words
