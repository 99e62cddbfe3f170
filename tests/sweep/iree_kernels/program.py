"""Writes a small linalg function beside its arguments, and makes a trial of it."""

from math import prod
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.sweep.runner import Trial, choose

CDNA, RDNA = ("gfx908", "gfx90a", "gfx942", "gfx950"), ("gfx1100", "gfx1151", "gfx1200", "gfx1201")
DTYPES = {
    "i1": np.dtype(bool),
    **{f"i{width}": np.dtype(getattr(ml_dtypes, f"int{width}")) for width in (2, 4)},
    **{f"i{width}": np.dtype(f"i{width // 8}") for width in (8, 16, 32, 64)},
    **{f"f{width}": np.dtype(f"f{width // 8}") for width in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
    **{
        f"f8{name}": np.dtype(getattr(ml_dtypes, f"float8_{name.lower()}"))
        for name in ("E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ", "E8M0FNU")
    },
    "complex<f32>": np.dtype(np.complex64),
}
FLOATS, INTEGERS = ("f16", "bf16", "f32", "f64"), ("i8", "i16", "i32", "i64")
EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-23, "f64": 2.0**-52}

_PACKED_WIDTHS = {"i2": 2, "i4": 4, "f4E2M1FN": 4}


def eight_bit_floats(target):
    return ("f8E4M3FNUZ", "f8E5M2FNUZ") if target == "gfx942" else ("f8E4M3FN", "f8E5M2")


def is_integer(element):
    return element[0] == "i"


def width(element):
    return _PACKED_WIDTHS.get(element, 1 if element == "i1" else 8 * DTYPES[element].itemsize)


def cast(value, source, target):
    """The operation that takes a scalar from one element type to another, as a signed number."""
    wider = width(target) > width(source)
    match is_integer(source), is_integer(target):
        case _ if source == target:
            name = "bitcast"
        case True, True:
            name = "extsi" if wider else "trunci"
        case False, False:
            name = "extf" if wider else "truncf"
        case from_integer, _:
            name = "sitofp" if from_integer else "fptosi"
    return f"arith.{name} {value} : {source} to {target}"


def literal(number, element):
    if is_integer(element):
        return str(int(number))
    return hex(int(np.array(number).astype(DTYPES[element]).view(f"u{DTYPES[element].itemsize}")))


class Dynamic(int):
    """A size that the compiler is not told."""


class Tensor(NamedTuple):
    name: str
    shape: tuple
    element: str
    values: np.ndarray | None = None  # of an input, as float64 or int64

    @property
    def type(self):
        sizes = "".join("?x" if isinstance(size, Dynamic) else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


def typed(*tensors):
    return f"{', '.join(each.name for each in tensors)} : {', '.join(each.type for each in tensors)}"


def affine_maps(equation):
    """From "mk,kn->mn". Loops are in the order of the result, then of the other letters."""
    inputs, outputs = (part.split(",") for part in equation.split("->"))
    loops = ", ".join(dict.fromkeys("".join(outputs + inputs)))
    return ", ".join(f"affine_map<({loops}) -> ({', '.join(operand)})>" for operand in inputs + outputs)


class Program:
    def __init__(self, rng, compiler):
        targets = (*CDNA, *CDNA[2:], *RDNA) if compiler.release >= (3, 7) else (*CDNA[:3], "gfx942", "gfx1100")
        self.rng, self.compiler, self.target = rng, compiler, choose(rng, *targets)
        self.inputs, self.lines, self.flags = [], [], []
        self.earliest = (3, 0)  # the first release that is asked to compile it

    def choose(self, *options):
        return choose(self.rng, *options)

    def chance(self, probability):
        return self.rng.random() < probability

    def sizes(self, *options, dynamic=0.2):
        """One of the shapes, now and then with dynamic sizes."""
        shape, hidden = self.choose(*options), self.chance(dynamic)
        return tuple(Dynamic(size) if hidden and size > 1 and self.chance(0.6) else size for size in shape)

    def input(self, shape, element, values):
        wide = np.int64 if is_integer(element) else complex if "complex" in element else np.float64
        values = np.asarray(values).astype(DTYPES[element]).astype(wide)
        self.inputs.append(tensor := Tensor(f"%in{len(self.inputs)}", tuple(shape), element, values))
        return self._bitcast(_passed(tensor), tensor)._replace(values=values)

    def _bitcast(self, source, like):
        if source.element == like.element:
            return source
        dialect = "iree_tensor_ext" if self.compiler.release >= (3, 6) else "flow.tensor"
        return self.tensor(f"{dialect}.bitcast {typed(source)} ->", like.shape, like.element)

    def small(self, shape, element, most=3):
        """Whole numbers, whose sums are exact in any order. On RDNA3 that holds only while they have one sign."""
        least = 0 if self.target.startswith("gfx11") and not is_integer(element) else -most
        return self.input(shape, element, self.rng.integers(least, most + 1, shape))

    def random(self, shape, element):
        if not is_integer(element):
            return self.input(shape, element, self.rng.standard_normal(shape))
        half = 2 ** (width(element) - 1)
        return self.input(shape, element, self.rng.integers(-half, half, shape))

    def emit(self, text, results=1):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}:{results} = {text}")
        return [f"{name}#{number}" for number in range(results)]

    def constant(self, number, element):
        return self.emit(f"arith.constant {literal(number, element)} : {element}")[0]

    def size(self, size):
        for each in self.inputs:
            for axis in (axis for axis, own in enumerate(each.shape) if own is size):
                return self.emit(f"tensor.dim {each.name}, {self.constant(axis, 'index')} : {each.type}")[0]

    def tensor(self, text, shape, element):
        """The result of an operation whose text ends just before that result's type."""
        result = Tensor("", tuple(shape), element)
        return result._replace(name=self.emit(f"{text} {result.type}")[0])

    def empty(self, shape, element):
        sizes = [self.size(size) for size in shape if isinstance(size, Dynamic)]
        return self.tensor(f"tensor.empty({', '.join(sizes)}) :", shape, element)

    def full(self, shape, element, number=0):
        value, empty = self.constant(number, element), self.empty(shape, element)
        return self.tensor(f"linalg.fill ins({value} : {element}) outs({typed(empty)}) ->", shape, element)

    def structured(self, head, inputs, outputs, tail=""):
        """An operation with `ins` and `outs`. Gives its results."""
        ins, types = f"ins({typed(*inputs)})" if inputs else "", ", ".join(each.type for each in outputs)
        if head.startswith("linalg.generic"):
            types = f"({types})"
        names = self.emit(f"{head} {ins} outs({typed(*outputs)}) {tail} -> {types}", len(outputs))
        return [Tensor(name, each.shape, each.element) for name, each in zip(names, outputs)]

    def generic(self, equation, inputs, outputs, body, attributes=""):
        """The body's statements are separated by `;`. It takes %a, %b, ... and %y, %z, and yields %r and %s."""
        loops = dict.fromkeys(letter for letter in "".join(equation.split("->")[::-1]) if letter != ",")
        kinds = ", ".join('"parallel"' if letter in equation.split("->")[1] else '"reduction"' for letter in loops)
        scalars = ", ".join(f"%{x}: {each.element}" for x, each in [*zip("abcdef", inputs), *zip("yz", outputs)])
        yields = f"{', '.join(['%r', '%s'][: len(outputs)])} : {', '.join(each.element for each in outputs)}"
        head = f"linalg.generic {{indexing_maps = [{affine_maps(equation)}], iterator_types = [{kinds}]}}"
        region = "\n".join([f"{{ ^bb0({scalars}):", *body.split(";"), f"linalg.yield {yields} }}"])
        return self.structured(head, inputs, outputs, f"attrs = {{{attributes}}} {region}" if attributes else region)

    def map(self, inputs, element, body, equation=None):
        """An elementwise operation in the shape of its first input."""
        letters = "ijklmn"[: len(inputs[0].shape)]
        equation = equation or f"{','.join([letters] * len(inputs))}->{letters}"
        return self.generic(equation, inputs, [self.empty(inputs[0].shape, element)], body)[0]

    def trial(self, name, *results, **comparison):
        """Each result is a tensor and the values that it should have."""
        tensors, count = [self._bitcast(tensor, _passed(tensor)) for tensor, _ in results], len(self.inputs)
        parameters = ", ".join(f"{each.name}: {_passed(each).type}" for each in self.inputs)
        head = f"func.func @main({parameters}) -> ({', '.join(each.type for each in tensors)}) {{"
        source = "\n".join([head, *self.lines, f"return {typed(*tensors)}", "}\n"])
        flags = [*self.flags, *["input-demote-f64-to-f32=false"] * ("f64" in source)]
        outputs = [stored(np.zeros(each.shape), each.element) for each, _ in results]
        return Trial(
            " ".join([name, *(each.type[len("tensor<") : -1] for each in self.inputs), *self.flags]),
            self.target,
            lambda: self.compiler.compile(source, self.target, flags, self.earliest),
            [stored(each.values, each.element) for each in self.inputs] + outputs,
            {count + at: _comparable(values, tensor.element) for at, (tensor, values) in enumerate(results)},
            views={count + at: lambda x: x.view(np.float32) for at, each in enumerate(tensors) if "<" in each.element},
            **comparison,
        )


def _passed(tensor):
    """IREE's interface has no 4-bit float, so those go as bytes."""
    if tensor.element != "f4E2M1FN":
        return tensor
    return tensor._replace(shape=(*tensor.shape[:-1], tensor.shape[-1] // 2), element="i8")


def stored(values, element):
    """As IREE holds it in memory: types of less than a byte are packed, low bits first."""
    array = np.array(values, order="C").astype(DTYPES[element])
    if bits := _PACKED_WIDTHS.get(element):
        parts = (array.view(np.uint8) & (2**bits - 1)).reshape(prod(array.shape) * bits // 8, -1)
        return np.bitwise_or.reduce(parts << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return array


def _comparable(values, element):
    return stored(values, element).view(np.float32) if "<" in element else stored(values, element)
