"""Hypothesis strategies. Each shrinks towards what is small and plain."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from simgpu.api.kernel import Kernel
from simgpu.errors import InputError
from simgpu.frontends.protocol import Parameter
from simgpu.ir.types import MemRefType
from simgpu.machine.matrix import instructions_of, type_bits
from simgpu.machine.targets import all_targets, find_target
from simgpu.numerics.dtypes import FLOAT_DTYPES, MLIR_NAMES, Array
from simgpu.program.types import FloatType, element_of, shape_of, width_of
from simgpu.testing import problems
from simgpu.testing.networks import ACTIVATIONS, Layer
from simgpu.testing.problems import Problem
from simgpu.verify.reference.intervals import dtype_of, format_of
from simgpu.verify.reference.storage import to_bytes

try:
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays
except ImportError:
    raise ImportError("simgpu's strategies need Hypothesis: pip install '.[testing]' in simgpu's folder") from None


def targets() -> st.SearchStrategy[str]:
    """The name of any chip."""
    return st.sampled_from([target.name for target in all_targets()])


def matrix_instructions(target: str) -> st.SearchStrategy[str]:
    """The mnemonic of any of its matrix instructions, as `simgpu.mma` and `simgpu.layout` take it."""
    return st.sampled_from([instruction.mnemonic for instruction in instructions_of(find_target(target))])


def hard_floats(dtype: Any, *, finite: bool = False) -> st.SearchStrategy[Any]:
    """Values of a float dtype that find bugs.

    These are zeros of both signs, subnormals, the ends of the range, near neighbours that cancel, ties and near-ties
    of every narrower format and, unless `finite`, infinities and NaNs (that of FNUZ has the bits of -0).
    """
    named = FLOAT_DTYPES.get(MLIR_NAMES.get(dtype, dtype)) if isinstance(dtype, str) else None
    dtype = np.dtype(dtype if named is None else named)
    own = format_of(dtype)
    landmarks = [1.0, 0.0, 2.0, own.spacing, own.normal, own.largest] + [np.inf, np.nan] * (not finite)
    for other in map(format_of, FLOAT_DTYPES.values()):
        if 1 < other.precision < own.precision:
            ties = 1 + other.unit, 1 + 3 * other.unit, other.spacing / 2, other.spacing * 1.5
            last_tie = other.largest + other.unit * 2.0 ** np.frexp(other.largest)[1] / 2
            landmarks += [*ties, other.normal, other.largest, last_tie]
    unsigned = np.dtype(f"u{dtype.itemsize}")
    patterns = 1 << min(width_of(FloatType(name)) for name, each in FLOAT_DTYPES.items() if each == dtype)

    def from_bits(bits: int) -> Any:
        return np.array(bits % patterns, unsigned).view(dtype)[()]

    def near(landmark: float, steps: int, sign: int) -> Any:
        with np.errstate(all="ignore"):
            return from_bits(int(np.array(sign * landmark).astype(dtype).view(unsigned)) + steps)

    nearby = st.builds(near, st.sampled_from(landmarks), st.sampled_from((0, 1, -1)), st.sampled_from((1, -1)))
    values = nearby | st.integers(0, patterns - 1).map(from_bits)
    return values.filter(lambda value: not finite or np.isfinite(float(value)))


def kernel_arguments(kernel: Kernel) -> st.SearchStrategy[tuple[Any, ...]]:
    """Arguments for `kernel.launch`, where its IR gives every type and size. Floats are finite."""
    return st.tuples(*map(_argument, kernel._executable.parameters))


def _argument(parameter: Parameter) -> st.SearchStrategy[Any]:
    type = parameter.type
    if type is None or (isinstance(type, MemRefType) and parameter.size is None):
        raise InputError(f"the IR does not give the size of {parameter}, so it cannot be drawn", parameter.line)
    shape = (*type.shape, *shape_of(type.element)) if isinstance(type, MemRefType) else shape_of(type)
    element = element_of(element_of(type))
    dtype, half = dtype_of(element), 2 ** (width_of(element) - 1)
    values = hard_floats(dtype, finite=True) if isinstance(element, FloatType) else st.integers(-half, half - 1)

    def stored(drawn: Array) -> Array:
        return to_bytes(drawn, element) if parameter.is_buffer and width_of(element) < 8 else drawn

    return arrays(dtype, shape, elements=values, fill=values).map(stored)  # type: ignore[arg-type]


def matmul_problems(
    target: str, *, types: Sequence[str] | None = None, multiple_of: int = 1, max_size: int = 64
) -> st.SearchStrategy[Problem]:
    """An M x K by K x N `linalg.matmul`, in `types` (of A, B and C) or in any that the target's matrix cores take.

    A problem has `shape` (M, N, K), `types`, `target`, `source`, `inputs` and `output()`.
    """
    own = [(each.a, each.b, each.c) for each in instructions_of(find_target(target)) if each.a != "xf32"]
    own = sorted(
        {each for each in own if type_bits(each[0]) >= 8}, key=lambda each: (each != ("f16", "f16", "f32"), each)
    )
    size = st.integers(1, max(max_size // multiple_of, 1)).map(lambda count: count * multiple_of)
    chosen = st.sampled_from([tuple(types)] if types else own)
    return _drawn(problems.matmul, target, st.tuples(size, size, size), chosen)


def reduction_problems(target: str, *, max_rows: int = 8, max_length: int = 1024) -> st.SearchStrategy[Problem]:
    """The sum, maximum or minimum of each row of a matrix. Its `shape` is (rows, length)."""
    shape = st.tuples(st.integers(1, max_rows), st.integers(1, max_length))
    combiner, type = st.sampled_from(problems.COMBINERS), st.sampled_from(("f32", "f16"))
    return _drawn(problems.reduction, target, combiner, shape, type)


def network_problems(
    target: str, *, max_layers: int = 4, max_size: int = 40, dynamic: bool = True, without: Collection[str] = ()
) -> st.SearchStrategy[Problem]:
    """A small network, which shrinks to few layers and small static sizes. Its `operation` lists the layers.

    It starts with a `matrix`, a `convolution`, a `batch_matmul` or a `quantized_matmul`. Each layer after that is a
    `matmul`, `bias`, `activation`, `residual`, `transpose`, `softmax`, `subtract`, `layer_norm`, `attention` or `pad`.
    `without` names those to leave out.
    """

    def maybe_dynamic(sizes: st.SearchStrategy[int]) -> st.SearchStrategy[int]:
        return st.builds(operator.mul, sizes, st.sampled_from((1, 1, -1) if dynamic else (1,)))

    def any_of(**kinds: Sequence[st.SearchStrategy[Any]]) -> st.SearchStrategy[Layer]:
        return st.one_of([st.tuples(st.just(name), *parts) for name, parts in kinds.items() if name not in without])

    static, few, axis, zero = (
        st.integers(1, max_size),
        st.integers(1, 3),
        st.sampled_from((1, 0)),
        st.integers(-128, 127),
    )
    size, batch, element = maybe_dynamic(static), maybe_dynamic(few), st.sampled_from(("f16", "f32", "bf16"))
    stem = any_of(
        matrix=(size, size),
        convolution=(element, batch, static, static, static, few, few, few),
        batch_matmul=(element, batch, static, size, size),
        quantized_matmul=(size, size, size, zero, zero),
    )
    layer = any_of(
        matmul=(element, size, st.booleans()),
        bias=(axis,),
        activation=(st.sampled_from(list(ACTIVATIONS)),),
        residual=(),
        transpose=(),
        softmax=(axis,),
        subtract=(st.sampled_from(("addf", "maximumf", "minimumf")), axis),
        layer_norm=(),
        attention=(st.sampled_from(("f16", "bf16")), size, static),
        pad=(few, few),
    )
    rest, last = (
        st.lists(layer, min_size=1, max_size=max_layers),
        st.sampled_from(([], [("narrow", "f16")], [("narrow", "bf16")])),
    )
    return _drawn(problems.network, target, st.builds(lambda stem, rest, last: [stem, *rest, *last], stem, rest, last))


@st.composite
def _drawn(draw: st.DrawFn, make: Callable[..., Problem], target: str, *parts: st.SearchStrategy[Any]) -> Problem:
    return make(*map(draw, parts), target, exact=not draw(st.booleans()), seed=draw(st.integers(0, 2**16)))
