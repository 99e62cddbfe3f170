"""Runs machine code with every load completing as late as it may. It shares nothing with the check of waits.

A load puts its results in registers of its own, beside an age for each lane: 0 if nothing is pending, and otherwise one
more than the number of newer instructions in its queue. A wait moves those that are old enough to where they belong.
A load to LDS keeps its operands instead, and runs at the wait.
"""

import re
from typing import NamedTuple

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.frontends.amdgcn.registers import M0, Name, Word
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I32

_OLD_NAMES = {"loadcnt": "vmcnt", "dscnt": "lgkmcnt"}


class Load(NamedTuple):
    instruction: Instruction
    names: list  # that it writes; or, if it goes to LDS, reads
    queues: dict  # by counter, whether it keeps its order there
    is_copy: bool


def counts_in(instruction, target):
    """What it waits for, by the counters' own names."""
    name = instruction.mnemonic
    if name == "s_waitcnt":
        return {
            counter: n
            for counter, n in target.wait_counts(instruction.operands[0].value).items()
            if "exp" not in counter
        }
    if counters := re.findall(r"(?:load|store|ds|km|vm|vs|lgkm)cnt", name):
        number = instruction.operands[-1].value
        return dict(zip(counters, (number >> 8, number & 63) if len(counters) == 2 else [number]))
    return {}


def _queues(instruction, target):
    name, family = instruction.mnemonic, instruction.family
    if family == "SMEM":
        return {"kmcnt" if target.major == 12 else "lgkmcnt": False}
    returns = "load" in name or name.endswith("_inv") or ("atomic" in name and instruction.returns)
    in_memory = {"vmcnt": True} if returns or target.major == 9 else {}
    if family == "FLAT":
        return dict.fromkeys([*in_memory, "lgkmcnt"], target.major > 9)
    return {"DS": {"lgkmcnt": True}, "GLOBAL": in_memory, "SCRATCH": in_memory, "MUBUF": in_memory}.get(family, {})


class LateLoads:
    """Stands in for the function that lifts an instruction."""

    def __init__(self, lift):
        self._lift = lift
        self._loads = {}  # by address

    def __call__(self, build, instruction):
        queues = _queues(instruction, build.target)
        for counter in (counter for counter, in_order in queues.items() if in_order):
            for age in self._ages(build, counter, in_order_only=True):
                old = build.read_named(age)
                more = indices.resize(build, indices.compare(build, "ne", old, build.constant(0, I32)), I32)
                build.put(age, Word(build.elementwise(Opcode.ADD, old, more)))
        for counter, count in counts_in(instruction, build.target).items():
            self._wait(build, _OLD_NAMES.get(counter, counter), count)
        load = self._load(build, instruction, queues) if queues else None
        if load is None:
            return self._lift(build, instruction)
        # The registers hold one result of each instruction, so an earlier one has to finish now.
        for counter in queues:
            self._finish(build, build.address, counter, 0)
        before = dict(build.cells)
        if not load.is_copy:
            self._lift(build, instruction)
        lanes = build.constant(1, I32)
        if instruction.family != "SMEM":
            lanes = indices.resize(build, build.lanes_of(build.exec), I32)
        for place, name in enumerate(load.names):
            build.put(_own(build.address, place), Word(build.read_named(name)))
            build.put(name, before.get(name) or Word(build.constant(0, I32)))
        for counter in queues:
            build.put(_own(build.address, counter), Word(lanes))

    def _load(self, build, instruction, queues):
        name, registers = instruction.mnemonic, [each for each in instruction.operands if isinstance(each, Register)]
        is_copy = "_lds_" in name or bool(instruction.modifier("lds"))
        gives = "load" in name or ("atomic" in name and instruction.returns) or instruction.operand("vdst")
        if not gives:
            return None
        names = [name for each in (registers if is_copy else registers[:1]) for name in build.names_of(each)]
        return self._loads.setdefault(build.address, Load(instruction, names + [M0] * is_copy, queues, is_copy))

    def _ages(self, build, counter, *, in_order_only):
        for address, load in self._loads.items():
            age = _own(address, counter)
            if counter in load.queues and (load.queues[counter] or not in_order_only) and age in build.cells:
                yield age

    def _wait(self, build, counter, count):
        for age in list(self._ages(build, counter, in_order_only=bool(count))):
            self._finish(build, age.number, counter, count)

    def _finish(self, build, address, counter, count):
        load, zero = self._loads[address], build.constant(0, I32)
        if _own(address, counter) not in build.cells:
            return
        age = build.read_named(_own(address, counter))
        due = indices.compare(build, "ugt", age, build.constant(count, I32))
        if due.integer == 0:
            return
        left = indices.select(build, due, zero, age) if count else zero
        build.put(_own(address, counter), Word(left))
        for other in load.queues:
            if other != counter:
                is_done = indices.compare(build, "eq", build.read_named(_own(address, other)), zero)
                due = build.elementwise(Opcode.AND, due, is_done)
        held = [build.read_named(_own(address, place)) for place in range(len(load.names))]
        if load.is_copy:
            cells, lanes = dict(build.cells), build.exec
            build.cells.update(zip(load.names, map(Word, held)))
            build.exec = masks.of(due)
            self._lift(build, load.instruction)
            build.cells, build.exec = cells, lanes
        else:
            mnemonic = load.instruction.mnemonic
            bits = build.constant(0xFFFF << 16 * ("_hi" in mnemonic), I32)
            for name, value in zip(load.names, held):
                old = build.read_named(name)
                new = build.elementwise(Opcode.BFI, old, value, bits) if "d16" in mnemonic else value
                build.put(name, Word(indices.select(build, due, new, old)))


def _own(address, which):
    return Name(f"late {which}", address)
