"""Assertions whose failures explain themselves."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from simgpu.errors import InputError, InternalError
from simgpu.frontends.mlir.symbols import find_entry
from simgpu.frontends.source import is_text, text_or_file
from simgpu.ir.mlir import read_mlir
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.verify.cases import Case, on_executor, verify_case
from simgpu.verify.explain import explain
from simgpu.verify.judge import measure, mismatch
from simgpu.verify.reference import Slot, Tolerance
from simgpu.verify.reference.intervals import dtype_of
from simgpu.verify.report import Verdict
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import contents, given_trial
from simgpu.verify.wording import report_lines

Program = str | os.PathLike[str]  # a path, or the text itself


def assert_equal_bits(got: Array, expected: Array) -> None:
    """The sign of a zero and the payload of a NaN count. An unsigned array stands for raw bits."""
    __tracebackhide__ = True
    got, expected = np.atleast_1d(got, expected)
    if got.itemsize == expected.itemsize and "u" in (got.dtype.kind, expected.dtype.kind):
        typed = expected.dtype if got.dtype.kind == "u" else got.dtype
        got, expected = got.view(typed), expected.view(typed)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        raise AssertionError(f"got {got.dtype}{list(got.shape)}, but expected {expected.dtype}{list(expected.shape)}")
    if (wrong := bits_of(got) != bits_of(expected)).any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        one, other = (f"{values[at]} ({int(bits_of(values)[at]):#x})" for values in (got, expected))
        lines = [f"{list(at)} is {one}, and should be {other}", *explain(got, expected, wrong)]
        raise AssertionError("\n  ".join([f"{wrong.sum()} of {wrong.size} elements differ", *lines]))


def assert_close(got: Array | Sequence[Array], source: Program, *inputs: Any, target: str) -> None:
    """`got` is a result, or the list of results, that a correct compilation of `source` could give on `inputs`."""
    __tracebackhide__ = True
    module = read_mlir(_text_of(source))
    entry = find_entry(module, None)
    function = source_of(entry, module, inputs)
    if len(inputs) != len(function.inputs):
        raise InputError(f"{len(inputs)} inputs are given, but the source takes {len(function.inputs)}")
    arguments = [value if slot.scalar else _held(slot, value) for slot, value in zip(function.inputs, inputs)]
    trial = given_trial(function, Tolerance(find_target(target)), arguments, "the test's own")
    results = [got] if isinstance(got, np.ndarray) else got
    for (slot, expected), result in zip(trial.expected.items(), results, strict=True):
        values = contents(slot, _held(slot, result))
        if lines := mismatch(slot, values, measure(values, expected), trial):
            raise AssertionError("\n".join(lines))


def _held(slot: Slot, values: Array) -> Array:
    values = np.ascontiguousarray(values)
    values = values.view(np.uint8) if values.dtype == bool else values
    if values.nbytes != slot.size or (values.dtype.kind != "u" and values.dtype != dtype_of(slot.element)):
        wanted = "x".join(map(str, (*slot.shape, slot.element)))
        raise InputError(f"{slot} is {wanted}, but is given {values.dtype}{list(values.shape)}")
    return values


def verify(
    sources: Program | Sequence[Program],
    targets: str | Sequence[str],
    *,
    compiler: str = "simgpu",
    flags: Sequence[str] = (),
    executor: Executor | None = None,
) -> None:
    """Asserts what `simgpu verify` checks, for every source on every target: here, or on any executor."""
    __tracebackhide__ = True
    if compiler not in ("simgpu", "iree") or (flags and compiler != "iree"):
        raise InputError('the compiler is "simgpu", or "iree", which alone takes flags')
    case = partial(Case, compiler=compiler, flags=tuple(flags), threads=1 if executor else None)
    cases = [
        case("<source>" if is_text(source) else os.fspath(source), _text_of(source), name)
        for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)
        for name in ([targets] if isinstance(targets, str) else targets)
    ]
    reports = dict(on_executor(cases, executor) if executor else enumerate(map(verify_case, cases)))
    if crashes := [report.crash for report in reports.values() if report.crash]:
        raise InternalError(crashes[0])
    if failed := [reports[at] for at in sorted(reports) if reports[at].verdict is not Verdict.RIGHT]:
        raise AssertionError("\n\n".join("\n".join(report_lines(report)) for report in failed))


def _text_of(source: Program) -> str:
    return text_or_file(source).text
