"""Refuses an array whose type contradicts what the kernel does with it, where a bare pointer states no type.

The type of a load proves little, since compilers move f16 as i32 and i8 as float4. So the loaded bits are followed
through moves, casts and LDS to the arithmetic that takes them as numbers, and stored bits back to what made them.
An array is refused only if some such use contradicts it, and no use fits it or might.

Signed integers also carry other types' bits on purpose, as in `__int_as_float`. Their values tell which is meant.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import Finding, InputError
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.buffers import Space
from simgpu.program.dataflow import behind, buffers_reached, incoming, moved
from simgpu.program.graphs import reverse_postorder
from simgpu.program.inputs import Inputs, Memory
from simgpu.program.local_variables import buffers_through_variables, local_variables
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Atomic, Indeterminate, Load, MemoryStep, OffsetAt, Pure, Repack, Store
from simgpu.program.types import FloatType, IntegerType, Type, element_of, numpy_dtype, width_of

# Other integer operations may be picking bits apart, or putting them together.
_ARITHMETIC = {
    Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.UDIV, Opcode.UREM, Opcode.SDIV, Opcode.SREM, Opcode.SMIN, Opcode.SMAX,
    Opcode.ICMP, Opcode.SEXT, Opcode.SITOF, Opcode.UITOF, Opcode.FTOSI, Opcode.FTOUI, Opcode.MATRIX,
}  # fmt: skip
_KEEP_STEPS = (Opcode.ADD, Opcode.SUB, Opcode.OR, Opcode.ZEXT, Opcode.SEXT, Opcode.TRUNC)
# By size. As floats, integers below this would all be subnormals or NaNs.
_LEAST_BITS = {2: 1 << 10, 4: 1 << 23, 8: 1 << 52}
_WIDENED_BY_A_MOVE = ({"bf16", "f32"}, {"f8E5M2", "f16"})  # each is the upper half of the other


class _Use(NamedTuple):
    access: MemoryStep
    element: Type | None  # what the bits are taken for; None if only for bits


def check_element_types(program: Program, inputs: Inputs) -> list[Finding]:
    """Gives notes on the arrays of which it cannot tell whether their bits are meant."""
    notes = []
    for position, given in enumerate(inputs.arguments):
        if not isinstance(given, Memory) or given.dtype is None:
            continue
        use = program.analysis(_Uses).contradiction(position, given.dtype)
        if use is None or use.element is None:
            continue
        line = use.access.location.line
        cause = (
            f"arg{position} is given an array of {given.dtype}, but the kernel {use.access.verb} it as {use.element}"
        )
        advice = f"give {numpy_dtype(use.element)} or, if the bits are meant, an unsigned view"
        may_be_bits = given.dtype.kind == "i" and width_of(use.element) >= 8 * given.dtype.itemsize
        largest = _largest(given.bytes.view(given.dtype)) if may_be_bits else None
        if largest is None or (not use.access.writes and 0 < largest < _LEAST_BITS[given.dtype.itemsize]):
            raise InputError(f"{cause}: {advice}", line)
        if largest < _LEAST_BITS[given.dtype.itemsize]:
            notes.append(Finding("element-type", line, cause, advice=advice))
    return notes


def _largest(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


class _Uses:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._verdicts: dict[tuple[int, np.dtype[Any]], _Use | None] = {}
        self._accesses: dict[int | None, list[MemoryStep]] = defaultdict(list)  # by argument; LDS's are under None
        self._variables = program.analysis(local_variables)
        for step, ids in (program.analysis(buffers_reached) | buffers_through_variables(program)).items():
            for buffer in (program.buffers[id] for id in ids if 0 <= id < len(program.buffers)):
                if buffer.argument is not None or buffer.space is Space.LDS:
                    self._accesses[buffer.argument].append(step)

    def contradiction(self, position: int, dtype: np.dtype[Any]) -> _Use | None:
        if (position, dtype) not in self._verdicts:
            self._verdicts[position, dtype] = self._judged(self._accesses[position], dtype)
        return self._verdicts[position, dtype]

    def _judged(self, accesses: list[MemoryStep], dtype: np.dtype[Any]) -> _Use | None:
        dtype = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
        is_bits = dtype not in FLOAT_NAMES and (dtype.kind != "i" or dtype.itemsize == 1)
        if is_bits or any(_is_own(element_of(access.type), dtype) for access in accesses):
            return None
        first = None
        for use in self._uses(accesses):
            if use.element is None and self._walks_parts(use.access, dtype):
                continue  # which neither accuses nor excuses
            if not self._contradicts(use, dtype):
                return None
            first = first or use
        return first

    def _contradicts(self, use: _Use, dtype: np.dtype[Any]) -> bool:
        element, moved_as, bits = use.element, element_of(use.access.type), 8 * dtype.itemsize
        if element is None or _is_own(element, dtype):
            return False
        if isinstance(element, FloatType):
            if use.access.holds_integers and dtype.kind == "i" and element.width == bits:
                return False
            own = FLOAT_NAMES.get(dtype, "bf16" if dtype == np.int16 else None)  # compilers hold bf16 as i16
            is_widened = {own, element.name} in _WIDENED_BY_A_MOVE and moved_as != element
            is_packed = dtype.kind == "i" and element.width < bits <= min(8 * use.access.size, 32)
            return not (own == element.name or is_widened or is_packed)
        if width_of(element) < bits:
            return 8 * use.access.size == width_of(element) and self._walks_parts(use.access, dtype)
        # Integer arithmetic on a float's bits is an old trick, and so is one atomic for a pair.
        return width_of(element) > bits and dtype.kind == "i" and not isinstance(use.access, Atomic)

    def _walks_parts(self, access: MemoryStep, dtype: np.dtype[Any]) -> bool:
        """A compiler may load only the part of each element that it needs, but then it skips the other parts."""
        return 1 < access.size < dtype.itemsize and access.size == self._step_of(access.pointer.offset)

    def _uses(self, accesses: list[MemoryStep]) -> Iterator[_Use]:
        alike: dict[Type, list[Load]] = defaultdict(list)  # loads of one type are followed together
        for access in accesses:
            if isinstance(access, Load):
                alike[access.type].append(access)
            elif isinstance(access, Atomic):
                yield _Use(access, _number(element_of(access.type), access.opcode))
        for loads in alike.values():
            yield from (_Use(loads[0], element) for element in self._taken_for(loads))
        for store in (access for access in accesses if isinstance(access, Store)):
            yield from (_Use(store, element) for element in self._made_as(store))

    def _taken_for(self, loads: list[Load]) -> set[Type | None]:
        values = self._ahead(load.result for load in loads)
        found = set(self._numbers(values))
        in_lds = self._accesses[None]
        if any(stored in values for step in in_lds for stored in step.values):
            # Other arrays pass through the same LDS, so a load that names a float is taken at its word.
            staged = self._ahead(step.result for step in in_lds if step.result)
            later, named = set(self._numbers(staged)), element_of(loads[0].type)
            if isinstance(named, FloatType) and named in later:
                return found | {named}
            leaves = any(
                v in staged for at, steps in self._accesses.items() if at is not None for s in steps for v in s.values
            )
            found |= later | ({None} if leaves else set())
        return found

    def _numbers(self, values: set[Value]) -> Iterator[Type | None]:
        for value in values:
            for step in self._users[value]:
                if isinstance(step, Pure) and value not in _passed_on(step):
                    yield _number(value.element, step.opcode)

    def _made_as(self, store: Store) -> set[Type | None]:
        makers = [value for value in behind(self._program, store.values, self._givers) if value.constant is None]
        return {
            _number(value.element, step.opcode) if isinstance(step, Pure) else None
            for value in makers
            if (step := value.step) and not self._givers(step) and not isinstance(step, Indeterminate)
        }

    def _givers(self, step: Step) -> Sequence[Value]:
        return self._variables.get(step) or _passed_on(step)

    def _ahead(self, values: Iterable[Value]) -> set[Value]:
        """Those values, and all that get their bits."""

        def takers(value: Value) -> list[Value]:
            results = [step.result for step in self._users[value] if step.result and value in _passed_on(step)]
            return results + self._parameters[value]

        return set(reverse_postorder(values, takers))

    def _step_of(self, offset: Value, depth: int = 0) -> int:
        """A number that divides every change of an offset, as far as sums and multiples show; 0 if it is fixed."""
        step = offset.step
        if offset.constant is not None:
            known = offset.constant.ravel()
            return int(np.gcd.reduce(known - known.min()))
        if isinstance(step, OffsetAt):  # a pointer from a variable, to which an index is added
            return 0
        if not isinstance(step, Pure) or depth > 8:
            return 1
        steps = [self._step_of(operand, depth + 1) for operand in step.operands]
        factor = next((operand.integer for operand in step.operands[::-1] if operand.integer is not None), None)
        if step.opcode is Opcode.MUL and factor is not None:
            return abs(factor) * gcd(*steps)
        if step.opcode is Opcode.SHL and (amount := step.operands[1].integer) is not None:
            return steps[0] << amount % 64
        if step.opcode is Opcode.COPY:
            return steps[0]
        if step.opcode is Opcode.SELECT:  # a masked lane's offset is put out of range
            return gcd(*steps[:2])
        return gcd(*steps) if step.opcode in _KEEP_STEPS else 1

    @cached_property
    def _users(self) -> dict[Value, list[Step]]:
        users = defaultdict(list)
        for step in self._program.steps:
            for operand in step.operands:
                users[operand].append(step)
        return users

    @cached_property
    def _parameters(self) -> dict[Value, list[Value]]:
        """Of blocks, by the values that edges give them. Loads of local variables count as such."""
        parameters = defaultdict(list)
        for parameter, sources in self._program.analysis(incoming).items():
            for source in sources:
                parameters[source].append(parameter)
        for load, sources in self._variables.items():
            for source in sources:
                parameters[source] += filter(None, [load.result])
        return parameters


def _passed_on(step: Step) -> tuple[Value, ...]:
    is_cast = isinstance(step, Repack) or (isinstance(step, Pure) and step.opcode is Opcode.FREEZE)
    return step.operands if is_cast else moved(step)


def _number(element: Type, opcode: Opcode) -> Type | None:
    if isinstance(element, FloatType):
        return None if opcode in (Opcode.KEEP, Opcode.EXCHANGE) else element
    return element if opcode in _ARITHMETIC else None


def _is_own(element: Type, dtype: np.dtype[Any]) -> bool:
    if isinstance(element, IntegerType):
        return dtype.kind == "i" and element.width == 8 * dtype.itemsize
    return isinstance(element, FloatType) and element.name == FLOAT_NAMES.get(dtype)
