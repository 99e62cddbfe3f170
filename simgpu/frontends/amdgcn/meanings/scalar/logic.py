"""Moves, selections and bitwise logic. On lane masks they work lane by lane, so that nothing is packed into bits."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self, TypeAlias

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Constant, Instruction, Operand, Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.scalar.forms import scalar, scc
from simgpu.frontends.amdgcn.registers import M0, SCC, Word, is_mask
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Bit, Signed, Unsigned
from simgpu.program.types import I32

Logic: TypeAlias = Callable[..., Any]

_BINARY: dict[tuple[str, ...], Logic] = {
    ("and",): lambda a, b: a & b,
    ("or",): lambda a, b: a | b,
    ("xor",): lambda a, b: a ^ b,
    ("nand",): lambda a, b: ~(a & b),
    ("nor",): lambda a, b: ~(a | b),
    ("xnor",): lambda a, b: ~(a ^ b),
    ("andn2", "and_not1"): lambda a, b: a & ~b,
    ("orn2", "or_not1"): lambda a, b: a | ~b,
}
_ONLY_OF_EXEC: dict[tuple[str, ...], Logic] = {
    ("andn1", "and_not0"): lambda a, b: ~a & b,
    ("orn1", "or_not0"): lambda a, b: ~a | b,
}


@dataclass(frozen=True)
class _Lanes:
    mask: masks.Mask

    def __and__(self, other: Self) -> "_Lanes":
        return _Lanes(masks.both(self.mask, other.mask))

    def __or__(self, other: Self) -> "_Lanes":
        return _Lanes(masks.either(self.mask, other.mask))

    def __xor__(self, other: Self) -> "_Lanes":
        return _Lanes(masks.differing(self.mask, other.mask))

    def __invert__(self) -> "_Lanes":
        return _Lanes(masks.inverse(self.mask))


def _holds_lanes(build: Lifter, operand: Operand) -> bool:
    if not isinstance(operand, Register) or build.width_of(operand) != build.wave:
        return False
    return (operand.file, operand.number) == ("exec", 0) or all(map(is_mask, build.cells_of(operand)))


def _apply(build: Lifter, logic: Logic, destinations: Sequence[Operand], sources: Sequence[Operand]) -> None:
    if any(_holds_lanes(build, operand) for operand in sources):
        mask = logic(*(_Lanes(build.read_mask(source)) for source in sources)).mask
        for destination in destinations:
            build.write_mask(destination, mask)
        return build.write_named(SCC, build.any_lane(mask))
    results = _by_word(build, logic, sources)
    for destination in destinations:
        build.write_cells(destination, [Word(result.value) for result in results])
    build.write_named(SCC, (reduce(operator.or_, results) != 0).value)


def _by_word(build: Lifter, logic: Logic, sources: Sequence[Operand]) -> list[Unsigned]:
    """A spilled mask may be undefined in single bits, which the checks follow only in values of up to 32."""
    columns = zip(*map(build.cells_of, sources))
    return [logic(*(Unsigned(build, build.gather([cell], I32)) for cell in column)) for column in columns]


def _plain(logic: Logic, build: Lifter, instruction: Instruction) -> None:
    _apply(build, logic, instruction.operands[:1], instruction.sources)


def _on_exec(logic: Logic, build: Lifter, instruction: Instruction) -> None:
    """The destination takes EXEC as it was or, for `wrexec`, as it becomes."""
    destination, source = instruction.operands
    exec = Register(role="exec", type=destination.type, file="exec", count=build.width_of(destination) // 32)
    if "saveexec" in instruction.mnemonic:
        build.copy(destination, exec)
    _apply(build, logic, [exec] if "saveexec" in instruction.mnemonic else [exec, destination], [source, exec])


def _spellings(names: Sequence[str], suffix: str = "") -> list[str]:
    return [f"s_{name}{suffix}_b{width}" for name in names for width in (32, 64)]


meaning(*_spellings(["not"]))(partial(_plain, lambda a: ~a))
for _names, _logic in _BINARY.items():
    meaning(*_spellings(_names))(partial(_plain, _logic))
for _names, _logic in (_BINARY | _ONLY_OF_EXEC).items():
    meaning(*_spellings(_names, "_saveexec"))(partial(_on_exec, _logic))
    if _names[0].startswith("andn"):
        meaning(*_spellings(_names, "_wrexec"))(partial(_on_exec, _logic))


@meaning("s_mov_b32", "s_mov_b64")
def mov(build: Lifter, instruction: Instruction) -> None:
    build.copy(*instruction.operands)


@scalar("s_movk_i32")
def movk(immediate: Signed) -> Signed:
    return immediate


@scalar("s_cmovk_i32", accumulates=True)
def cmovk(d: Signed, immediate: Signed, condition: Bit) -> Signed:
    return condition.where(immediate, d)


@meaning("s_cselect_b32", "s_cselect_b64", "s_cmov_b32", "s_cmov_b64")
def cselect(build: Lifter, instruction: Instruction) -> None:
    """Compilers make a mask of SCC by choosing between -1 and 0."""
    destination, *sources = instruction.operands
    a, b, *_ = *sources, destination
    numbers = {each.bits for each in (a, b) if isinstance(each, Constant)}
    is_boolean = numbers == {0, (1 << build.wave) - 1} and build.width_of(destination) == build.wave
    if is_boolean or _holds_lanes(build, a) or _holds_lanes(build, b):
        build.write_mask(destination, masks.choose(masks.of(scc(build).value), build.read_mask(a), build.read_mask(b)))
    else:
        build.write_cells(destination, [Word(each.value) for each in _by_word(build, scc(build).where, [a, b])])


@meaning("s_movrels_b32", "s_movrels_b64", "s_movreld_b32", "s_movreld_b64", "s_movrelsd_2_b32")
def movrel(build: Lifter, instruction: Instruction) -> None:
    """M0 is added to the number of the source, of the destination or, in two fields, of both."""
    (destination, source), m0 = instruction.operands, Unsigned(build, build.read_named(M0))
    reading, writing = {
        "movrels": (m0.value, None),
        "movreld": (None, m0.value),
        "movrelsd": (m0.low(10).value, (m0 >> 16).low(10).value),
    }[instruction.mnemonic.split("_")[1]]
    build.write_cells(destination, build.cells_of(source, reading), index=writing)
