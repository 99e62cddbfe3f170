"""What linalg's named operations leave unsaid: their indexing maps and their bodies."""

from __future__ import annotations

from collections.abc import Sequence

from simgpu.ir.affine import AffineMap, Dim, Expr
from simgpu.ir.attributes import Attribute, Float
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.mlir.form import forms_of
from simgpu.ir.mlir.maps import combined
from simgpu.program.types import I1, FloatType, IndexType, IntegerType, Type

# The loops, then the subscripts of each operand; `-` is a scalar. Where an image has `h`, and a window `H`, the first
# operand's `h` stands for h * stride + H * dilation.
SUBSCRIPTS = {
    "dot": "k: k k -",
    "matvec": "mk: mk k m",
    "vecmat": "nk: k kn n",
    "matmul": "mnk: mk kn mn",
    "matmul_transpose_a": "mnk: km kn mn",
    "matmul_transpose_b": "mnk: mk nk mn",
    "quantized_matmul": "mnk: mk kn - - mn",
    "mmt4d": "mnkabc: mkac nkbc mnab",
    "batch_matvec": "bmk: bmk bk bm",
    "batch_vecmat": "bnk: bk bkn bn",
    "batch_matmul": "bmnk: bmk bkn bmn",
    "batch_matmul_transpose_a": "bmnk: bkm bkn bmn",
    "batch_matmul_transpose_b": "bmnk: bmk bnk bmn",
    "batch_reduce_matmul": "bmnk: bmk bkn mn",
    "quantized_batch_matmul": "bmnk: bmk bkn - - bmn",
    "batch_mmt4d": "zmnkabc: zmkac znkbc zmnab",
    "conv_1d": "wW: w W w",
    "conv_2d": "hwHW: hw HW hw",
    "conv_3d": "dhwDHW: dhw DHW dhw",
    "conv_1d_nwc_wcf": "nwfWc: nwc Wcf nwf",
    "conv_1d_ncw_fcw": "nfwcW: ncw fcW nfw",
    "conv_2d_nhwc_hwcf": "nhwfHWc: nhwc HWcf nhwf",
    "conv_2d_nhwc_fhwc": "nhwfHWc: nhwc fHWc nhwf",
    "conv_2d_nchw_fchw": "nfhwcHW: nchw fcHW nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcHW: ngchw fgcHW ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcHW: ngchw gfcHW ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgfHWc: nhwgc gfHWc nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwfDHWc: ndhwc DHWcf ndhwf",
    "conv_3d_ncdhw_fcdhw": "nfdhwcDHW: ncdhw fcDHW nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwcW: nwc Wc nwc",
    "depthwise_conv_1d_ncw_cw": "nwcW: ncw cW ncw",
    "depthwise_conv_1d_nwc_wcm": "nwcmW: nwc Wcm nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwcHW: nhwc HWc nhwc",
    "depthwise_conv_2d_nchw_chw": "nhwcHW: nchw cHW nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW: nhwc HWcm nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc: ndhwc DHWc ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc: ncdhw cDHW ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc: ndhwc DHWcm ndhwcm",
}
SUBSCRIPTS |= {
    f"{name}_q": " - - ".join(SUBSCRIPTS[name].rsplit(" ", 1))
    for name in SUBSCRIPTS
    if name.startswith(("conv_2d_", "conv_3d_ndhwc", "depthwise_conv_2d_nhwc")) and name != "conv_2d_ngchw_fgchw"
}
SUBSCRIPTS |= {
    f"pooling_{layout}_{reduction}": subscripts
    for layout, subscripts in {
        "nwc": "nwcW: nwc W nwc",
        "ncw": "ncwW: ncw W ncw",
        "nhwc": "nhwcHW: nhwc HW nhwc",
        "nchw": "nchwHW: nchw HW nchw",
        "ndhwc": "ndhwcDHW: ndhwc DHW ndhwc",
    }.items()
    for reduction in ("sum", "max", "min", "max_unsigned", "min_unsigned")
}

# For floats, for integers, and for i1.
_BINARY = {
    "add": "addf addi ori", "sum": "addf addi ori", "sub": "subf subi subi", "mul": "mulf muli andi",
    "div": "divf divsi divsi", "div_unsigned": "divf divui divui",
    "max": "maximumf maxsi maxsi", "max_signed": "maximumf maxsi maxsi", "max_unsigned": "maximumf maxui maxui",
    "min": "minimumf minsi minsi", "min_signed": "minimumf minsi minsi", "min_unsigned": "minimumf minui minui",
}  # fmt: skip


def named_maps(name: str, attributes: dict[str, Attribute]) -> tuple[AffineMap, ...]:
    loops, operands = SUBSCRIPTS[name].split(": ")
    spatial = [loop.lower() for loop in loops if loop.isupper()]

    def factor(attribute: str, loop: str) -> int:
        elements = getattr(attributes.get(attribute), "elements", (1,))
        if len(elements) not in (1, len(spatial)):
            raise ValueError(f"it needs {len(spatial)} {attribute}")
        return int(elements[spatial.index(loop) % len(elements)])

    def subscript(loop: str, of_image: bool) -> Expr:
        position: Expr = Dim(loops.index(loop))
        if not (of_image and loop in spatial):
            return position
        within = combined("*", Dim(loops.index(loop.upper())), factor("dilations", loop))
        return combined("+", combined("*", position, factor("strides", loop)), within)

    return tuple(
        AffineMap(len(loops), 0, tuple(subscript(loop, index == 0) for loop in operand.strip("-")))
        for index, operand in enumerate(operands.split())
    )


class BodyBuilder:
    def __init__(self, types: Sequence[Type], line: int) -> None:
        self.block = Block([Value(type) for type in types])
        self.line = line

    def op(self, name: str, operands: list[Value], type: Type | None, **attributes: Attribute) -> Op:
        for form in forms_of(name)[:1]:
            form.normalise(attributes)
        self.block.ops.append(Op(name, operands, [Value(type)] if type else [], attributes, line=self.line))
        return self.block.ops[-1]

    def yielding(self, value: Value) -> Block:
        self.op("linalg.yield", [value], None)
        return self.block

    def cast(self, value: Value, type: Type, unsigned: bool = False) -> Value:
        source, sign = value.type, "u" if unsigned else "s"
        if source == type:
            return value
        if not isinstance(source, IntegerType | FloatType | IndexType) or not isinstance(type, IntegerType | FloatType):
            raise ValueError(f"cannot convert {source} to {type}")
        if isinstance(source, IndexType):
            name = "index_cast"
        elif isinstance(source, FloatType) != isinstance(type, FloatType):
            name = f"fpto{sign}i" if isinstance(source, FloatType) else f"{sign}itofp"
        elif isinstance(type, FloatType):
            name = "extf" if type.width > source.width else "truncf" if type.width < source.width else "convertf"
        else:
            name = f"ext{sign}i" if type.width > source.width else "trunci"
        return self.op(f"arith.{name}", [value], type).result

    def apply(self, function: str, *operands: Value) -> Value:
        """One of the functions that `linalg.elementwise` names."""
        type = operands[-1].type
        if str(type).startswith("complex<"):
            name = f"complex.{function}"
        elif function in _BINARY:
            name = "arith." + _BINARY[function].split()[0 if isinstance(type, FloatType) else 1 + (type == I1)]
        elif function == "square":
            return self.apply("mul", *operands, *operands)
        elif function == "reciprocal":
            return self.apply("div", self.op("arith.constant", [], type, value=Float(1.0, type)).result, *operands)
        else:
            name = {"abs": "math.absf", "negf": "arith.negf", "select": "arith.select"}.get(
                function, f"math.{function}"
            )
        return self.op(name, list(operands), type).result


def named_body(name: str, types: Sequence[Type], unsigned: bool, line: int) -> Block:
    """`types` are those of the operands' elements."""
    builder = BodyBuilder(types, line)
    *inputs, output = builder.block.arguments

    def cast(value: Value) -> Value:
        return builder.cast(value, output.type, unsigned or name.endswith("unsigned"))

    if name in ("fill", "copy"):
        return builder.yielding(cast(inputs[0]))
    if name.startswith("pooling"):
        return builder.yielding(builder.apply(name.split("_", 2)[2], output, cast(inputs[0])))
    if len(inputs) == 4:  # quantized: each input has a zero point
        factors = [builder.apply("sub", cast(value), cast(zero)) for value, zero in zip(inputs, inputs[2:])]
    else:
        factors = [cast(value) for value in inputs]
    return builder.yielding(builder.apply("add", output, builder.apply("mul", *factors)))
