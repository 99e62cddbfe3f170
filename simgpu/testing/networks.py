"""Writes a small network in linalg, from a list of its layers. Between the layers runs a matrix of f32."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

Layer = tuple[Any, ...]  # the name of a method of `Network`, and its arguments

# Each makes %r of %x0.
ACTIVATIONS = {
    "relu": "%zero = arith.constant 0.0 : f32; %r = arith.maximumf %x0, %zero : f32",
    "square": "%r = arith.mulf %x0, %x0 : f32",
    "tanh": "%r = math.tanh %x0 : f32",
    "silu": "%one = arith.constant 1.0 : f32; %n = arith.negf %x0 : f32; %e = math.exp %n : f32; "
    "%d = arith.addf %one, %e : f32; %r = arith.divf %x0, %d : f32",
    "gelu": "%half = arith.constant 0.5 : f32; %k = arith.constant 0.70710678 : f32; %s = arith.mulf %x0, %k : f32; "
    "%e = math.erf %s : f32; %h = arith.mulf %x0, %half : f32; %r = math.fma %h, %e, %h : f32",
}
_IDENTITIES = {"addf": "0.0", "maximumf": "0xFF800000", "minimumf": "0x7F800000"}


class Size(NamedTuple):
    length: int
    name: str = ""  # of the SSA value that holds it, if it is dynamic


class Tensor(NamedTuple):
    name: str
    shape: tuple[Size, ...]
    element: str = "f32"

    @property
    def type(self) -> str:
        return f"tensor<{''.join('?x' if size.name else f'{size.length}x' for size in self.shape)}{self.element}>"


def _typed(*tensors: Tensor) -> str:
    return f"{', '.join(each.name for each in tensors)} : {', '.join(each.type for each in tensors)}"


def _maps(*operands: str) -> str:
    loops = ", ".join(dict.fromkeys(operands[-1] + "".join(operands)))
    maps = (f"affine_map<({loops}) -> ({', '.join(axes)})>" for axes in operands)
    return f"indexing_maps = [{', '.join(maps)}]"


class Network:
    """The first layer is one of the stems, which make the matrix. A size below 0 is dynamic."""

    x: Tensor  # as the last layer left it

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.arguments: list[Tensor] = []
        self._lines: list[str] = []
        self._numbers = count()
        self._earlier: list[Tensor] = []
        for name, *arguments in layers:
            self.x = getattr(self, name)(*arguments)
            self._earlier.append(self.x)

    @property
    def source(self) -> str:
        signature = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        body = "".join(f"  {line}\n" for line in (*self._lines, f"return {_typed(self.x)}"))
        return f"func.func @network({signature}) -> {self.x.type} {{\n{body}}}\n"

    # Stems

    def matrix(self, rows: int, columns: int) -> Tensor:
        return self._argument("f32", rows, columns)

    def convolution(
        self, element: str, batch: int, size: int, channels: int, filters: int, window: int, stride: int, dilation: int
    ) -> Tensor:
        """`size` is the result's width, and its height is 2."""
        height, width = ((each - 1) * stride + (window - 1) * dilation + 1 for each in (2, size))
        image = self._argument(element, batch, height, width, channels)
        weights = self._argument(element, window, window, channels, filters)
        start = self._filled((image.shape[0], Size(2), Size(size), weights.shape[3]), "f32", "0.0")
        steps = f"{{strides = dense<{stride}> : tensor<2xi64>, dilations = dense<{dilation}> : tensor<2xi64>}}"
        return self._flattened(self._named(f"conv_2d_nhwc_hwcf {steps}", [image, weights], start))

    def batch_matmul(self, element: str, batch: int, m: int, n: int, k: int) -> Tensor:
        a = self._argument(element, batch, m, k)
        b = self._argument(element, a.shape[0], a.shape[2], n)
        return self._flattened(
            self._named("batch_matmul", [a, b], self._filled((*a.shape[:2], b.shape[2]), "f32", "0.0"))
        )

    def quantized_matmul(self, m: int, n: int, k: int, a_zero: int, b_zero: int) -> Tensor:
        a = self._argument("i8", m, k)
        b = self._argument("i8", a.shape[1], n)
        zeros = ", ".join(self._value(f"arith.constant {zero} : i32") for zero in (a_zero, b_zero))
        start = self._filled((a.shape[0], b.shape[1]), "i32", "0")
        operands = f"ins({a.name}, {b.name}, {zeros} : {a.type}, {b.type}, i32, i32) outs({_typed(start)})"
        sums = start._replace(name=self._value(f"linalg.quantized_matmul {operands} -> {start.type}"))
        scaled = (
            "%k = arith.constant 0.0009765625 : f32; %f = arith.sitofp %x0 : i32 to f32; %r = arith.mulf %f, %k : f32"
        )
        return self._elementwise([sums], ["ij"], scaled)

    # Layers

    def matmul(self, element: str, columns: int, transposed: bool) -> Tensor:
        x = self.narrow(element)
        weights = self._argument(element, *(x.shape[1], columns)[:: -1 if transposed else 1])
        start = self._filled((x.shape[0], weights.shape[not transposed]), "f32", "0.0")
        return self._named(f"matmul {_maps('ik', 'jk', 'ij')}" if transposed else "matmul", [x, weights], start)

    def bias(self, axis: int) -> Tensor:
        bias = self._argument("f32", self.x.shape[axis])
        return self._elementwise([self.x, bias], ["ij", "ij"[axis]], "%r = arith.addf %x0, %x1 : f32")

    def activation(self, name: str) -> Tensor:
        return self._elementwise([self.x], ["ij"], ACTIVATIONS[name])

    def residual(self) -> Tensor:
        """Adds the first matrix that had this shape."""
        first = next(each for each in self._earlier if each.shape == self.x.shape)
        return self._elementwise([self.x, first], ["ij", "ij"], "%r = arith.addf %x0, %x1 : f32")

    def transpose(self) -> Tensor:
        out = self._empty(self.x.shape[::-1], "f32")
        return out._replace(
            name=self._value(f"linalg.transpose ins({_typed(self.x)}) outs({_typed(out)}) permutation = [1, 0]")
        )

    def softmax(self, axis: int) -> Tensor:
        return self._named(f"softmax dimension({axis})", [self.x], self._empty(self.x.shape, "f32"))

    def subtract(self, combiner: str, axis: int) -> Tensor:
        """Takes the sum, the maximum or the minimum of each row or column from it."""
        total = self._reduced(combiner, axis, [self.x], ["ij"], f"%r = arith.{combiner} %x0, %out : f32")
        return self._elementwise([self.x, total], ["ij", "ji"[axis]], "%r = arith.subf %x0, %x1 : f32")

    def layer_norm(self) -> Tensor:
        x, size = self.x, self.x.shape[1]
        length = self._value(f"arith.index_cast {self._index(size)} : index to i32")
        length = self._value(f"arith.sitofp {length} : i32 to f32")
        centred = f"%mean = arith.divf %x1, {length} : f32; %d = arith.subf %x0, %mean : f32; "
        total = self._reduced("addf", 1, [x], ["ij"], "%r = arith.addf %x0, %out : f32")
        body = centred + "%q = arith.mulf %d, %d : f32; %r = arith.addf %q, %out : f32"
        squares = self._reduced("addf", 1, [x, total], ["ij", "i"], body)
        body = centred + f"%v = arith.divf %x2, {length} : f32; %e = arith.constant 1.0e-3 : f32; "
        body += "%p = arith.addf %v, %e : f32; %s = math.rsqrt %p : f32; %r = arith.mulf %d, %s : f32"
        return self._elementwise([x, total, squares], ["ij", "i", "i"], body)

    def attention(self, element: str, keys: int, columns: int) -> Tensor:
        """The matrix is the queries."""
        q = self.narrow(element)
        k = self._argument(element, keys, q.shape[1])
        v = self._argument(element, k.shape[0], columns)
        scale, out = self._value(f"arith.constant 0.125 : {element}"), self._empty((q.shape[0], v.shape[1]), "f32")
        operands = f"ins({q.name}, {k.name}, {v.name}, {scale} : {q.type}, {k.type}, {v.type}, {element})"
        body = "{\n  ^bb0(%score: f32):\n    iree_linalg_ext.yield %score : f32\n  }"
        maps = _maps("md", "nd", "ne", "", "me")
        text = f"iree_linalg_ext.attention <{maps}>\n      {operands} outs({_typed(out)}) {body}"
        return out._replace(name=self._value(f"{text} -> {out.type}"))

    def pad(self, before: int, after: int) -> Tensor:
        """With columns of zeros."""
        x, zero = self.x, self._value("arith.constant 0.0 : f32")
        out = x._replace(shape=(x.shape[0], self._combined("addi", x.shape[1], Size(before + after))))
        body = f"{{\n  ^bb0(%i: index, %j: index):\n    tensor.yield {zero} : f32\n  }}"
        return out._replace(
            name=self._value(f"tensor.pad {x.name} low[0, {before}] high[0, {after}] {body} : {x.type} to {out.type}")
        )

    def narrow(self, element: str) -> Tensor:
        body = f"%r = arith.truncf %x0 : f32 to {element}"
        return self.x if element == "f32" else self._elementwise([self.x], ["ij"], body, element)

    # What they are made of

    def _value(self, text: str) -> str:
        name = f"%{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _index(self, size: Size) -> str:
        return size.name or self._value(f"arith.constant {size.length} : index")

    def _combined(self, operation: str, a: Size, b: Size) -> Size:
        name = (a.name or b.name) and self._value(f"arith.{operation} {self._index(a)}, {self._index(b)} : index")
        return Size(a.length + b.length if operation == "addi" else a.length * b.length, name)

    def _argument(self, element: str, *sizes: int | Size) -> Tensor:
        shape = [size if isinstance(size, Size) else Size(abs(size), "?" * (size < 0)) for size in sizes]
        tensor = Tensor(f"%arg{len(self.arguments)}", tuple(shape), element)
        for axis, size in enumerate(shape):
            if size.name == "?":
                text = f"tensor.dim {tensor.name}, {self._index(Size(axis))} : {tensor.type}"
                shape[axis] = size._replace(name=self._value(text))
        self.arguments.append(tensor._replace(shape=tuple(shape)))
        return self.arguments[-1]

    def _empty(self, shape: Sequence[Size], element: str) -> Tensor:
        tensor, dynamic = Tensor("", tuple(shape), element), ", ".join(size.name for size in shape if size.name)
        return tensor._replace(name=self._value(f"tensor.empty({dynamic}) : {tensor.type}"))

    def _filled(self, shape: Sequence[Size], element: str, number: str) -> Tensor:
        out, value = self._empty(shape, element), self._value(f"arith.constant {number} : {element}")
        return out._replace(name=self._value(f"linalg.fill ins({value} : {element}) outs({_typed(out)}) -> {out.type}"))

    def _named(self, head: str, inputs: Sequence[Tensor], out: Tensor, body: str = "") -> Tensor:
        text = f"linalg.{head}\n      ins({_typed(*inputs)}) outs({_typed(out)}){body} -> {out.type}"
        return out._replace(name=self._value(text))

    def _generic(self, inputs: Sequence[Tensor], axes: Sequence[str], out: Tensor, body: str) -> Tensor:
        kinds = ", ".join(['"parallel"'] * len(out.shape) + ['"reduction"'] * (2 - len(out.shape)))
        arguments = ", ".join(f"%x{at}: {each.element}" for at, each in enumerate(inputs))
        lines = "\n    ".join(
            [f"^bb0({arguments}, %out: {out.element}):", *body.split("; "), f"linalg.yield %r : {out.element}"]
        )
        return self._named(
            f"generic {{{_maps(*axes)}, iterator_types = [{kinds}]}}", inputs, out, f" {{\n  {lines}\n  }}"
        )

    def _elementwise(self, inputs: Sequence[Tensor], axes: Sequence[str], body: str, element: str = "f32") -> Tensor:
        return self._generic(inputs, [*axes, "ij"], self._empty(inputs[0].shape, element), body)

    def _reduced(self, combiner: str, axis: int, inputs: Sequence[Tensor], axes: Sequence[str], body: str) -> Tensor:
        start = self._filled([inputs[0].shape[1 - axis]], "f32", _IDENTITIES[combiner])
        return self._generic(inputs, [*axes, "ji"[axis]], start, body)

    def _flattened(self, tensor: Tensor) -> Tensor:
        rows, *others, columns = tensor.shape
        for size in others:
            rows = self._combined("muli", rows, size)
        out, groups = tensor._replace(shape=(rows, columns)), [[*range(len(others) + 1)], [len(others) + 1]]
        return out._replace(
            name=self._value(f"tensor.collapse_shape {tensor.name} {groups} : {tensor.type} into {out.type}")
        )
