"""A run's outputs, by the names that `--save` and `--expect` give them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simgpu.cli.arrays import dtype_held, packed_element, read_argument, read_array, read_result, save_array
from simgpu.cli.footprint import Footprint
from simgpu.errors import InputError
from simgpu.files import check_writable
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.runtime.executable import Executable, Outcome
from simgpu.verify.compare import Comparison, compare


class Expectation(NamedTuple):
    name: str
    path: str
    got: Array
    expected: Array
    comparison: Comparison


class Outputs:
    """Made before the launch, so that a mistyped option does not cost a run."""

    def __init__(self, executable: Executable, arguments: list[Any], saves: Sequence[str], expects: Sequence[str]):
        self.arrays = {
            parameter.name: _typed(value, dtype_held(parameter))
            for parameter, value in zip(executable.parameters, arguments)
            if parameter.is_buffer and isinstance(value, np.ndarray)
        }
        self._packed = {each.name: each for each in executable.parameters if packed_element(each)}
        values = [result.type for result in executable.frontend.results if not result.is_array]
        self._result_types = {f"result{position}": type for position, type in enumerate(values)}
        receivers = [parameter.name for parameter in executable.parameters if parameter.is_result]  # of tensors
        self._aliases = {} if values else {f"result{position}": name for position, name in enumerate(receivers)}
        self._saves = [self._named(spec, "--save") for spec in saves]
        for _, path in self._saves:
            check_writable(path)
        self._expected = [
            (name, path, self._read(name, path)) for name, path in (self._named(spec, "--expect") for spec in expects)
        ]
        for name, path, expected in self._expected:
            if name in self.arrays:
                _aligned(name, self.arrays[name], expected, path)

    def add_results(self, results: Sequence[Array]) -> None:
        self.arrays |= dict(zip(self._result_types, results))

    def save(self) -> None:
        for name, path in self._saves:
            save_array(path, self.arrays[name])

    def written(self, outcome: Outcome) -> dict[str, Array]:
        """The results, and the buffers that some step may write."""
        writes = (buffers for step, buffers in outcome.launch.reached.items() if step.writes)
        names = {buffer.name for buffers in writes for buffer in buffers if not buffer.read_only}
        return {name: values for name, values in self.arrays.items() if name in names or name in self._result_types}

    def compare(self, rtol: float, atol: float, footprint: Footprint | None = None) -> list[Expectation]:
        expectations = []
        for name, path, expected in self._expected:
            got, wanted = _aligned(name, self.arrays[name], expected, path)
            raw = expected.dtype.kind == "u" and got.dtype in FLOAT_NAMES
            among = footprint.elements(name, got) if footprint else None
            if among is not None and not len(among):
                raise InputError(f"the chosen workgroups write nothing to {name}, so there is nothing to compare")
            # A tolerance on a byte of several elements would let any value of the low one pass.
            bitwise = name in self._packed or (raw and not (rtol or atol))
            comparison = compare(got, wanted, rtol, atol, bitwise=bitwise, among=among)
            expectations.append(Expectation(name, path, got, wanted, comparison))
        return expectations

    def _read(self, name: str, path: str) -> Array:
        if name in self._result_types:
            return read_result(path, self._result_types[name])
        if name in self._packed:
            return read_argument(path, self._packed[name])
        return read_array(path, self.arrays[name].dtype)

    def _named(self, spec: str, option: str) -> tuple[str, str]:
        found = re.fullmatch(r"(arg|result)?(\d+)=(.+)", spec)
        names = [*self.arrays, *self._result_types]
        name = f"{found[1] or 'arg'}{found[2]}" if found else ""
        if not found or (name := self._aliases.get(name, name)) not in names:
            raise InputError(f"{option} takes I=FILE, where I is one of {', '.join(names)}, or an argument's number")
        return name, found[3]


def _typed(values: Array, dtype: np.dtype[Any] | None) -> Array:
    """Raw bits, in the type that the kernel gives them."""
    if dtype is None or values.dtype.kind != "u" or values.nbytes % dtype.itemsize:
        return values
    return (values if values.itemsize == dtype.itemsize else values.reshape(-1)).view(dtype)


def _aligned(name: str, got: Array, expected: Array, path: str) -> tuple[Array, Array]:
    """Both in one shape. Either may be raw bits, which take the other's type."""
    if expected.dtype.kind not in "biu" and expected.dtype not in FLOAT_NAMES:
        raise InputError(f"it holds {expected.dtype}, which cannot be compared with {name}", file=path)
    if got.nbytes == expected.nbytes:
        got, expected = _typed(got, expected.dtype), _typed(expected, got.dtype)
    if got.size != expected.size:
        raise InputError(f"it has {expected.size} elements, but {name} has {got.size}", file=path)
    shape = got.shape if got.ndim >= expected.ndim else expected.shape
    return got.reshape(shape), expected.reshape(shape)
