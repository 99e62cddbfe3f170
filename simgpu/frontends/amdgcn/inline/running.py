"""Runs assembly on SSA values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.inline.constraints import Constraint, names_in, read_constraints
from simgpu.frontends.amdgcn.inline.declarations import Declarations
from simgpu.frontends.amdgcn.inline.lifter import InlineLifter
from simgpu.frontends.amdgcn.inline.statement import Statement, Wish, assemble
from simgpu.frontends.amdgcn.orderings import find_fences, state_orderings
from simgpu.frontends.amdgcn.owners import resolve_buffers
from simgpu.frontends.amdgcn.registers import Name
from simgpu.frontends.amdgcn.timing.checking import check_timing
from simgpu.frontends.amdgcn.timing.footprints import destinations
from simgpu.frontends.amdgcn.timing.pending import Entry
from simgpu.frontends.amdgcn.timing.results import Results, Unawaited
from simgpu.frontends.amdgcn.translation import lift_code
from simgpu.frontends.amdgcn.values import WORD
from simgpu.hardware import pointers
from simgpu.program.builder import Builder
from simgpu.program.graphs import reverse_postorder
from simgpu.program.packing import bit_size
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import MemoryStep, Wait
from simgpu.program.types import I1, FloatType, IntegerType, Type
from simgpu.program.values import Pointer


@dataclass
class _Left:
    """What statements have left in the registers that they name."""

    block: BasicBlock | None = None  # in which the last one ended
    kept: dict[Name, Value] = field(default_factory=dict)
    written: set[Name] = field(default_factory=set)  # by any so far


def run_assembly(
    build: Builder,
    text: str,
    constraints: str,
    inputs: Sequence[Value | Pointer] = (),
    types: Sequence[Type] = (),
    lds_start: Callable[[], Pointer | None] = lambda: None,
) -> list[Value]:
    """Builds the steps of some instructions, and gives their outputs, which have those types.

        (product,) = run_assembly(build, "v_mul_f32 $0, $1, $2", "=v,v,v", [a, b], [F32])

    The text and the constraints are as in LLVM. A pointer stands for its 64 bits. Give one into LDS as an i32.
    `lds_start` gives what lies at address 0 of LDS, if that is known.
    """
    declared = read_constraints(constraints, build.target)
    operands, outputs = declared.operands, declared.outputs
    if (outputs, len(operands) - outputs) != (len(types), len(inputs)):
        raise InputError(f"its constraints are for {outputs} results and {len(operands) - outputs} operands")
    wishes = [_registers_for(build, constraint.file, type) for constraint, type in zip(operands, types)]
    wishes += [_wish(build, operands, number, given) for number, given in enumerate(inputs, outputs)]
    statement = assemble(text, declared, tuple(wishes), build.target, build.wave)
    left, running = _still_left(build), build.active()

    def begin() -> InlineLifter:
        declarations = Declarations(declared, statement.places, left.kept, left.written)
        lifter = InlineLifter(build, statement, declarations, running, types, lds_start)
        lifter.start({number: _bits(lifter, given) for number, given in enumerate(inputs, outputs)}, left.kept)
        build.state(Results).handovers.update(lifter.block.steps)
        return lifter

    lifter = lift_code(statement, begin)
    if remark := lifter.declarations.remark:
        build.note(kind="inline-assembly", message=remark)
    build.inexact(Level.ASSUMED if lifter.declarations.inherits else Level.EXACT)
    pending = _link(build, lifter)
    _hand_on(build, lifter, statement, pending)
    left.block, left.kept = build.block, left.kept | lifter.left
    left.written.update(lifter.left)
    return lifter.results if lifter.last else [build.zeros(type) for type in types]


def _wish(build: Builder, operands: Sequence[Constraint], number: int, given: Value | Pointer) -> Wish:
    constraint = operands[number]
    file = constraint.file if constraint.tied is None else operands[constraint.tied].file
    if file == "exec":
        raise InputError("EXEC as an input is not modelled")
    if isinstance(given, Pointer):
        wish: Wish = 2
    elif constraint.takes_immediate and (given.literal or not file) and (immediate := _immediate(build, given)):
        return immediate
    else:
        wish = _registers_for(build, file, given.type)
    if not file:
        raise InputError(f"operand ${number} must be a constant")
    return wish


def _immediate(build: Builder, value: Value) -> str | None:
    """An integer is signed, and anything else stands for its bits."""
    if not isinstance(value.type, IntegerType):
        bits = build.repack(value, IntegerType(bit_size(value.type))).constant
        return None if bits is None or bits.size != 1 else str(bits.item())
    return None if value.integer is None else str(value.integer)


def _registers_for(build: Builder, file: str, type: Type) -> Wish:
    if type == I1:
        return 1 if file in ("v", "a", "scc") else build.wave // WORD
    if bit_size(type) % 8 or (file == "scc" and isinstance(type, FloatType)):
        raise InputError(f"{type} does not go in a register")
    return -(-bit_size(type) // WORD)


def _bits(build: Builder, given: Value | Pointer) -> Value:
    return given if isinstance(given, Value) else pointers.address_of(build, given)


def _still_left(build: Builder) -> _Left:
    """Registers are kept from one statement to the next only along straight code, in which barriers may lie."""
    left = build.state(_Left)
    while left.block and isinstance(getattr(left.block, "end", None), Wait):
        (left.block,) = left.block.successors
    if left.block is not build.block:
        left.kept = {}
    return left


def _link(build: Builder, lifter: InlineLifter) -> Mapping[Entry, int]:
    """Makes the statement's basic blocks part of the program. Gives the loads that may still be pending."""
    blocks, first = reverse_postorder([lifter.entry_block], lambda block: block.successors), len(build.hazards)
    pending = check_timing(lifter, blocks, last=lifter.last) if build.observed else {}
    if has_accesses := any(isinstance(step, MemoryStep) for block in blocks for step in block.steps):
        resolve_buffers(lifter, blocks)
    find_fences(blocks, build.buffers)
    if has_accesses and build.observed:
        state_orderings(blocks, build.target, shares_cache=False)
    if lifter.last is lifter.entry_block:
        for step in lifter.entry_block.steps:
            step.block = build.block
        build.block.steps += lifter.entry_block.steps
        build.block.inexact |= lifter.entry_block.inexact
        build.block.operations = lifter.entry_block.operations
        build.hazards[first:] = [each._replace(path=frozenset({build.block})) for each in build.hazards[first:]]
        return pending
    build.block.operations = 0  # the statement's first block counts them
    build.jump(lifter.entry_block)
    if lifter.last:
        del lifter.last.end
    build.block = lifter.last or BasicBlock(parameters=[])
    return pending


def _hand_on(build: Builder, lifter: InlineLifter, statement: Statement, pending: Mapping[Entry, int]) -> None:
    """What those loads will write is now among the program's values."""
    outputs = [names_in(place) for place in statement.places if not isinstance(place, str)]
    values = [*zip(outputs, lifter.results), *(([name], value) for name, value in lifter.left.items())]
    for (load, issued), newer in pending.items():
        instruction = load.footprint.instruction
        written = {name for register in destinations(instruction) for name in lifter.names_of(register)}
        for value in dict.fromkeys(value for names, value in values if written & {*names} and not value.invariant):
            build.state(Results).add(build, Unawaited(value, build.location, instruction.mnemonic, issued, newer))
