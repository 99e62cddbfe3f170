"""Judges the stages that follow a kernel's last pass: its LLVM IR, and its machine code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.observer import Action, Observer
from simgpu.errors import InputError
from simgpu.fidelity import Inexact, Level
from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.ir.core import Op
from simgpu.ir.llvm import looks_like_llvm
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.positions import SourceFiles, own_position
from simgpu.program.inputs import Inputs, Scalar
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Indeterminate, Pure
from simgpu.runtime.arguments import bind
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.runtime.geometry import settle
from simgpu.verify.backend import Origin, judge_origin
from simgpu.verify.culprits import Culprit, Element, Launcher, find_culprit
from simgpu.verify.judge import judge, measure, mismatch, not_run
from simgpu.verify.liberties import Stage
from simgpu.verify.perturbation import Reach
from simgpu.verify.reference import Interval, Slot
from simgpu.verify.report import Instruction, Row, Verdict
from simgpu.verify.trials import Trial, contents

_MOST_TOLERANCE = 2**-13  # in telling whether the IR had a float


class Compiled(NamedTuple):
    """A stage in any language."""

    name: str
    load: Callable[[], Executable]


class Ready(NamedTuple):
    """A stage, with how it is launched."""

    executable: Executable
    settings: Settings
    liberties: Stage

    def on(self, trial: Trial) -> Launcher:
        return Launcher(self.executable, self.settings, partial(trial.arguments, len(self.executable.parameters)))


def judge_onwards(
    before: Ready | None, stages: Sequence[Compiled], trials: Sequence[Trial], settings: Settings, *, estimated: bool
) -> Iterator[Row]:
    """A row for each stage. `before` is the right stage that they follow, if any.

    `estimated` says that the trials' bounds come from a stage, and not from a source.
    """
    ran = before
    for name, load in stages:
        try:
            executable = load()
            stage = Ready(executable, _launch(executable, ran, trials[0], settings), _liberties(executable, ran))
            if is_machine_code(executable):
                trials = [_with_bits(trial, ran.executable) for trial in trials] if ran else trials
                row = _judge_machine_code(stage, before, trials, estimated)
                row = replace(row, from_backend=before is not None and _is_llvm(before.executable))
            else:
                row = judge(executable, trials, stage.settings, stage.liberties, {})
            before = stage if row.verdict is Verdict.RIGHT else before
            ran = ran if row.verdict is Verdict.NOT_RUN else stage
        except InputError as error:
            row = not_run(error)
        yield replace(row, name=name, is_pass=False)


def is_machine_code(executable: Executable) -> bool:
    return not isinstance(executable.frontend, MlirFrontend)


def _is_llvm(executable: Executable) -> bool:
    """LLVM IR, or MLIR's dialect of it."""
    return not is_machine_code(executable) and executable.frontend.entry.name == "llvm.func"


def _launch(executable: Executable, before: Ready | None, trial: Trial, settings: Settings) -> Settings:
    """LLVM IR and machine code state no grid, so they are launched as the stage before was."""
    if before is None or not (is_machine_code(executable) or _is_llvm(executable)):
        return settings
    kernel, own = before.executable.frontend, before.settings
    if kernel.needs.one_thread or kernel.needs.one_workgroup:
        return settings
    arguments = bind(kernel.parameters, before.on(trial).fresh_arguments())
    arguments += kernel.hidden_arguments(arguments)
    geometry = settle(kernel, arguments, grid=own.grid, block=own.block, wave=own.wave)
    shared_bytes = own.shared_bytes or kernel.stated_shared_bytes(Inputs(geometry, arguments))
    wave = None if is_machine_code(executable) else geometry.wave
    return replace(settings, grid=geometry.grid, block=geometry.block, wave=wave, shared_bytes=shared_bytes)


def _liberties(executable: Executable, before: Ready | None) -> Stage:
    """Machine code has those of its IR."""
    inherited = before.liberties if before else Stage(Op("none"))
    return inherited if is_machine_code(executable) else inherited._replace(function=executable.frontend.entry)


def _with_bits(trial: Trial, typed: Executable) -> Trial:
    """Machine code does not say that an argument is a float, so it is given the bits that the IR made of each."""
    if not trial.constants and not any(slot.scalar for slot in trial.inputs):
        return trial
    bound = bind(typed.parameters, trial.arguments(len(typed.parameters)))
    bits = {
        at: np.array(each.values).view(f"u{each.values.itemsize}")[()]
        for at, each in enumerate(bound)
        if isinstance(each, Scalar)
    }
    inputs = {slot: bits.get(slot.argument, values) for slot, values in trial.inputs.items()}
    return replace(
        trial, inputs=inputs, constants=[bits[at] for at in range(len(bound) - len(trial.constants), len(bound))]
    )


def _judge_machine_code(stage: Ready, before: Ready | None, trials: Sequence[Trial], estimated: bool) -> Row:
    row = judge(stage.executable, trials, stage.settings, stage.liberties, {})
    if row.verdict is Verdict.FAULT:
        return replace(row, instruction=_instruction(stage.executable, Culprit(row.findings[0].line, "")))
    if before is None or row.verdict is Verdict.NOT_RUN:
        return row
    ordered = sorted(trials, key=lambda trial: trial.kind != "random")  # on which the fewest values agree by chance
    is_of_llvm = _is_llvm(before.executable) and looks_like_llvm(before.executable.source.text)
    if is_of_llvm and (row.verdict is Verdict.RIGHT or (estimated and trials[0].kind == "given")):
        for trial in (trial for trial in ordered if trial.kind != "rare"):
            is_defined = estimated or not (trial.seen.undefined or trial.unchecked)  # or the IR may store poison
            if is_defined and (difference := _beyond_freedom(before.on(trial), stage.on(trial), trial)):
                wrong = replace(row, verdict=Verdict.WRONG, evidence=difference.evidence, digest="")
                return replace(wrong, instruction=_first_to_matter(before, stage, trial, difference))
        return replace(row, verdict=Verdict.RIGHT, evidence=())
    for trial in ordered if row.verdict is Verdict.WRONG else ():
        arguments, _ = stage.on(trial).run()
        for slot, interval in trial.expected.items():
            got = contents(slot, arguments[slot.argument])
            if (measured := measure(got, interval, trial.tolerance.signed_zeros)).wrong.any():
                difference = _Difference(slot, got, measured.middle, measured.wrong, ())
                return replace(row, instruction=_first_to_matter(before, stage, trial, difference))
    return row


class _Difference(NamedTuple):
    slot: Slot
    got: Array
    expected: Array
    wrong: Array
    evidence: tuple[str, ...]


def _beyond_freedom(ir: Launcher, machine_code: Launcher, trial: Trial) -> _Difference | None:
    """LLVM IR fixes every bit but those that its run reports as inexact. That is far less than a source leaves open."""
    slots = [slot for slot in {**trial.expected, **trial.inputs} if not slot.scalar]

    def read(arguments: Sequence[Any], _: object = None) -> list[Array]:
        return [contents(slot, arguments[slot.argument]) for slot in slots]

    arguments, outcome = ir.run(observers=[Observer()])
    own, got = read(arguments), read(machine_code.run(observers=[Observer()])[0])
    if not any(_differ(*pair).any() for pair in zip(own, got)):
        return None
    inexact = _freedoms(outcome)
    reach = Reach(ir.executable, ir.settings, ir.fresh_arguments, read, own)
    for _ in reach.explore(inexact, everything=False, pairs=1):
        pass
    either_zero = any(_opcode(step) in (Opcode.FMAXNUM, Opcode.FMINNUM) for step in outcome.launch.program.steps)
    others = read(ir.run(observers=[_OtherUndefinedBits()])[0])
    got = [
        np.where(doubt | _differ(a, other) | (either_zero & (a == b)), a, b)
        for a, b, other, doubt in zip(own, got, others, reach.near_range_ends())
    ]
    judgement = judge_origin(own, got, inexact, reach, from_gpu=True)
    if judgement.origin is Origin.UNDECIDED and not judgement.rounding_accounts:
        raise InputError(f"its results differ from the IR's, and that may be legal. {judgement.text}")
    if judgement.origin is not Origin.IMPOSSIBLE:
        return None
    return next(_differences(trial, slots, own, got, reach.distances))


def _differences(
    trial: Trial, slots: Sequence[Slot], own: Sequence[Array], got: Sequence[Array], distances: Sequence[Array]
) -> Iterator[_Difference]:
    """Those that no rounding accounts for come first, then the others, then the signs of zeros."""
    for margin, signed_zeros in ((2, False), (0, False), (0, True)):
        for slot, expected, values, distance in zip(slots, own, got, distances):
            bound = Interval.point(expected)
            with np.errstate(all="ignore"):
                bound = bound.blurred(0, margin * distance) if margin and not bound.is_integer else bound
            if (measured := measure(values, bound, signed_zeros)).wrong.any():
                lines = [line for line in mismatch(slot, values, measured, trial) if "rounding does" not in line]
                evidence = (*lines, "  the IR allows no such result")
                yield _Difference(slot, values, measured.middle, measured.wrong, evidence)


def _freedoms(outcome: Outcome) -> list[Inexact]:
    """A product may be fused wherever it goes, since the backend can look through memory and branches."""
    steps = outcome.launch.program.steps
    adds = any(_opcode(step) in (Opcode.FADD, Opcode.FSUB) for step in steps)
    products = {step.location for step in steps if adds and _opcode(step) is Opcode.FMUL}
    return [*outcome.fidelity, *(Inexact(each.line, each.name, Level.ORDER_DEPENDENT) for each in products)]


def _opcode(step: Step) -> Opcode | None:
    return step.opcode if isinstance(step, Pure) else None


def _differ(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray((bits_of(a) != bits_of(b)) & ~((a != a) & (b != b)))


class _OtherUndefinedBits(Observer):
    """The backend may give any bits for `undef`, or for poison that is frozen."""

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, Indeterminate):
            return None
        return lambda group: group.give(step.result, np.ones_like(group.values[step.result.slot]))


def _first_to_matter(before: Ready, stage: Ready, trial: Trial, difference: _Difference) -> Instruction | None:
    slot, flat = difference.slot, int(difference.wrong.argmax())
    index = [*map(int, np.unravel_index(flat, difference.wrong.shape))]
    offset, size = slot.offset + flat * slot.size // difference.wrong.size, -(-slot.size // difference.wrong.size)
    element = Element(f"{slot}{index}", slot.argument, offset, size, lambda given: contents(slot, given[slot.argument]))
    with np.errstate(all="ignore"):
        got, expected = (each[difference.wrong].astype(np.float64) for each in (difference.got, difference.expected))
        error = np.abs(got - expected).max() / np.abs(expected).max()
    is_exact = not _freedoms(before.on(trial).run()[1])
    tolerance = 0.0 if is_exact else float(np.fmin(error / 16, _MOST_TOLERANCE))
    culprit = find_culprit(before.on(trial), stage.on(trial), element, tolerance)
    return culprit and _instruction(stage.executable, culprit)


def _instruction(executable: Executable, culprit: Culprit) -> Instruction:
    source, (line, reason, *around) = executable.source, culprit
    if line is None:
        return Instruction(None, "", reason)
    position = own_position(source.frames_at(line))
    quoted = SourceFiles(source.name).text_at(position) if position else ""
    feeding, onward = (tuple((each, source.line(each)) for each in lines) for lines in around)
    return Instruction(line, source.line(line), reason, position and str(position), quoted, feeding, onward)
