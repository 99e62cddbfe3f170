"""Trials whose expected results come from a stage of the kernel itself, where a log has no source to evaluate."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.protocol import Parameter
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.arithmetic import APPROXIMATIONS
from simgpu.program.steps import Elementwise
from simgpu.program.types import ComplexType, FloatType, IntegerType, element_of, shape_of
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.verify.inputs import WHOLE_NUMBERS, Recipe
from simgpu.verify.judge import measure
from simgpu.verify.liberties import fast_math_of
from simgpu.verify.perturbation import Reach
from simgpu.verify.rare import RareValues
from simgpu.verify.reference import Interval, Slot, Tolerance
from simgpu.verify.reference.fast_math import extreme
from simgpu.verify.reference.intervals import dtype_of, format_of, widen
from simgpu.verify.reference.storage import stored_width
from simgpu.verify.trials import RARE, Trial, contents

_PAIRS = 4
_MARGIN = 4  # later stages round in more places than the one that was nudged
_ASSUMED_TERMS = 256
_MAY_REDUCE = re.compile(
    r"addf|subf|fadd|fsub|fma|m(ax|in)num|fm(ax|in)|reduc|contract|mma|dot|linalg|inner_tiled|atomic"
)
_RANKS = re.compile(r"cmpf|fcmp|sort|topk|arg_compare")
_LOADS = re.compile(r"load|read|gather|tensor\.extract$|atomic")
_HEADROOM = 8  # partial sums may be this much larger than the results


def baseline_trials(executable: Executable, given: Sequence[Any] | None, seed: int, settings: Settings) -> list[Trial]:
    typed = executable.parameters
    if given is not None:
        inputs = {slot: value for at, each in enumerate(typed) for slot, value in _given(at, each, given[at])}
        return [_with_results(Trial("given", "--arg", inputs, {}), executable, settings, exact=False)]
    slots = [_slot(at, parameter) for at, parameter in enumerate(typed) if parameter.type or parameter.line]

    def drawn(kind: str, recipe: Recipe) -> Trial:
        random = np.random.default_rng([seed, kind == "exact"])
        return Trial(kind, str(recipe), {slot: recipe.draw(slot, random) for slot in slots}, {})

    def suits(recipe: Recipe) -> bool:
        findings = executable.execute(drawn("random", recipe).arguments(len(typed)), settings).findings
        return not any(finding.kind in ("out-of-bounds", "poison") for finding in findings)

    # A fault that other inputs avoid is the inputs' own: the integers may be indices, or amounts to shift by.
    recipes = [Recipe(), Recipe(positive=True), Recipe(distinct=True), Recipe(indices_below=2)]
    scatters = any(op.name.endswith(".scatter") for op in executable.frontend.entry.walk())
    plain = next(filter(suits, recipes[: 3 if scatters else None]), recipes[0])
    half = np.dtype(np.float16)
    positive = plain.positive or Tolerance(executable.target).cores(half, half).signs_matter
    wholes = (replace(plain, limit=each.limit, density=each.density, positive=positive) for each in WHOLE_NUMBERS[2::2])
    attempts = (_with_results(drawn("exact", recipe), executable, settings, exact=True) for recipe in wholes)
    random = _with_results(drawn("random", plain), executable, settings, exact=False)
    ordinary = [*islice((each for each in attempts if each.expected), 1), random]
    return [*ordinary, *_rare_trials(executable, random, plain, seed, settings)]


def _rare_trials(
    executable: Executable, random: Trial, plain: Recipe, seed: int, settings: Settings
) -> Iterator[Trial]:
    """Nothing says how many terms meet in a result, so a kernel that adds gets sparse rare values as well as dense."""
    function, slots = executable.frontend.entry, list(random.inputs)
    if _loops_on_data(function):
        return
    names = {op.name for op in function.walk()}
    reduces = any(map(_MAY_REDUCE.search, names))
    tolerance = Tolerance(signed_zeros=not reduces, own_flags=not fast_math_of(function))
    ranks = reduces and any(map(_RANKS.search, names))
    generator = np.random.default_rng([seed, 2])

    def trials(terms: int, integers: bool) -> list[Trial]:
        rare = RareValues(function, slots, plain, generator, terms, integers)
        rare.signalling &= not reduces
        made = (
            Trial("rare", RARE, _ordered(inputs, random) if ranks else inputs, {}, tolerance=tolerance)
            for inputs in rare.sets()
        )
        return [trial for trial in made if _is_clean(trial, executable, settings)]

    for terms in (1, _ASSUMED_TERMS)[: 1 + reduces]:
        for trial in trials(terms, plain == Recipe()) or trials(terms, False):
            trial = _with_results(trial, executable, settings, exact=False, slots=list(random.expected))
            yield replace(
                trial,
                within=cache(partial(_on_finite_inputs, trial, random, executable, settings)),
                checked=not reduces,
            )


def _ordered(inputs: dict[Slot, Array], ordinary: Trial) -> dict[Slot, Array]:
    """Without NaNs, among which no order of comparisons agrees with another."""
    return {slot: np.where(values != values, ordinary.inputs[slot], values) for slot, values in inputs.items()}


def _loops_on_data(function: Op) -> bool:
    """Whether what it loads may decide how long it runs, which a rare value could make for ever."""
    ops = list(function.walk())
    pending = [value for op in ops if op.successors or op.name == "scf.condition" for value in op.operands[:1]]
    pending += [value for op in ops if op.name == "scf.for" for value in op.operands[:3]]
    seen = set(pending)
    while pending:
        if (op := pending.pop().op) is None:
            continue
        if _LOADS.search(op.name) and op.name != "hal.interface.constant.load":
            return True
        pending += set(op.operands) - seen
        seen.update(op.operands)
    return False


def _is_clean(trial: Trial, executable: Executable, settings: Settings) -> bool:
    """Whether the reference stage takes these inputs. It is judged for its races on others."""
    try:
        outcome = executable.execute(trial.arguments(len(executable.parameters)), settings)
    except InputError:
        return False
    flags = fast_math_of(executable.frontend.entry)
    return all(finding.kind == "race" or (finding.kind == "poison" and flags) for finding in outcome.findings)


def _on_finite_inputs(
    trial: Trial, ordinary: Trial, executable: Executable, settings: Settings, _: Tolerance
) -> dict[Slot, Interval]:
    """For a stage that declares some liberty: only results that no unusual float reaches are still expected."""
    inputs = dict(trial.inputs)
    with np.errstate(all="ignore"):
        for slot, values in inputs.items():
            if isinstance(slot.element, FloatType):
                unusual = np.any([*extreme({"reassoc"}, Interval.point(values), values.dtype), values == 0], axis=0)
                inputs[slot] = np.where(unusual, ordinary.inputs[slot], values)
        arguments = replace(trial, inputs=inputs).arguments(len(executable.parameters))
        executable.execute(arguments, replace(settings, check=False))
        wrong = {slot: measure(contents(slot, arguments[slot.argument]), each) for slot, each in trial.expected.items()}
        return {
            slot: each.unless(wrong[slot].wrong | ~np.isfinite(widen(each.low)), slot.element).either_zero()
            for slot, each in trial.expected.items()
        }


def _slot(at: int, parameter: Parameter) -> Slot:
    type = parameter.type
    if isinstance(type, FloatType):
        return Slot(at, type, (), scalar=True)
    if not isinstance(type, MemRefType) or None in type.shape:
        raise InputError(f"no value can be made up for {parameter}: give every argument with --arg", parameter.line)
    element = element_of(type.element)
    whole = (*type.shape, *shape_of(type.element))
    if isinstance(element, ComplexType):
        element, whole = element.part, (*whole, 2)
    return Slot(at, element, whole if parameter.size else (8 * parameter.least_size // stored_width(element),))  # type: ignore[arg-type]


def _given(at: int, parameter: Parameter, value: Any) -> list[tuple[Slot, Any]]:
    if value is None or not parameter.is_buffer:
        return [] if value is None else [(Slot(at, parameter.type or IntegerType(64), (), scalar=True), value)]
    element = FloatType(FLOAT_NAMES[value.dtype]) if value.dtype in FLOAT_NAMES else IntegerType(8 * value.itemsize)
    slot = Slot(at, element, value.shape)
    if value.dtype.kind == "u" and parameter.size == value.nbytes:
        slot = _slot(at, parameter)
    return [(slot, contents(slot, value))]


def _with_results(
    trial: Trial, executable: Executable, settings: Settings, *, exact: bool, slots: Sequence[Slot] = ()
) -> Trial:
    """An exact trial gets none unless they are whole numbers, small enough to be the same in any order."""
    count = len(executable.parameters)
    arguments = trial.arguments(count)
    outcome = executable.execute(arguments, replace(settings, check=False))
    writable = [slot for slot in trial.inputs if not slot.scalar and not executable.parameters[slot.argument].read_only]
    changed = [
        slot for slot in writable if arguments[slot.argument].tobytes() != trial.buffers[slot.argument].tobytes()
    ]
    slots = [slot for slot in writable if slot in (*slots, *changed)] or writable

    def read(launched: Sequence[Any], _: list[Array]) -> list[Array]:
        return [contents(slot, launched[slot.argument]) for slot in slots]

    results = read(arguments, [])
    if exact:
        sure = not _approximates(outcome) and all(map(_is_whole, results))
        return replace(trial, expected=dict(zip(slots, map(Interval.point, results))) if sure else {})
    reach = Reach(executable, settings, lambda: trial.arguments(count), read, results)
    for _ in reach.explore(outcome.fidelity, everything=True, pairs=_PAIRS):
        pass
    # Matrix cores that this stage does not use yet may keep fewer bits than its own arithmetic.
    narrow = [
        dtype for slot in trial.inputs if (dtype := dtype_of(slot.element)) in FLOAT_NAMES and dtype.itemsize == 1
    ]
    bits = min((Tolerance(executable.target).cores(dtype, dtype).fraction_bits for dtype in narrow), default=24)
    margin = _MARGIN * 2.0 ** max(24 - bits, 0) if outcome.fidelity else _MARGIN
    with np.errstate(all="ignore"):
        expected = {s: _around(r, margin * d) for s, r, d in zip(slots, results, reach.distances)}
        for slot, doubt in zip(slots, reach.near_range_ends()) if trial.kind == "rare" else ():
            expected[slot] = expected[slot].unless(doubt, slot.element)
    return replace(trial, expected=expected)


def _is_whole(values: Array) -> bool:
    if values.dtype.kind == "i":
        return True
    wide = values.astype(np.float64)
    return bool(((wide == np.rint(wide)) & (np.abs(wide) * _HEADROOM <= 2 ** format_of(values.dtype).precision)).all())


def _around(values: Array, distance: Array) -> Interval:
    if values.dtype.kind == "i":
        steps = np.minimum(distance, 2**32).astype(np.int64)
        low, high = values - steps, values + steps
        return Interval.between(low, high).unless((low > high) | (steps == 2**32), IntegerType(8 * values.itemsize))
    return Interval.point(values).blurred(0, distance).rounded(values.dtype)


def _approximates(outcome: Outcome) -> bool:
    """Even where the bits of an approximation are known, another stage may use another one."""
    steps = outcome.launch.program.steps
    return any(record.level is Level.APPROXIMATE for record in outcome.fidelity) or any(
        isinstance(step, Elementwise) and step.opcode in APPROXIMATIONS for step in steps
    )
