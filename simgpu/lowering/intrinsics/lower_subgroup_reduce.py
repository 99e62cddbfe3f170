"""lower-subgroup-reduce: a balanced tree, nearest lanes first, of DPP moves within a row of 16 and shuffles beyond.

Every lane of a cluster must be active, and each ends with the result.
"""

from functools import partial

from simgpu.ir.attributes import UNIT, Attribute, Opaque
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, i32, length_of
from simgpu.lowering.combiners import combiner_of_kind
from simgpu.lowering.config import wave_size
from simgpu.lowering.intrinsics.words import by_words
from simgpu.lowering.rewriter import functions, rewrite
from simgpu.program.types import I1, I32, VectorType, element_of

# By the distance between partners. A mirror serves, because all the lanes nearer than that already agree.
DPP_STEPS: dict[int, tuple[str, Attribute]] = {
    1: ("quad_perm", tuple(map(i32, (1, 0, 3, 2)))),
    2: ("quad_perm", tuple(map(i32, (2, 3, 0, 1)))),
    4: ("row_half_mirror", UNIT),
    8: ("row_mirror", UNIT),
}


def lower_subgroup_reduce(module: Op, *, chipset: str = "", dpp: bool = True) -> None:
    for function in functions(module):
        rewrite(function, {"gpu.subgroup_reduce": partial(_reduce, function=function, chipset=chipset, dpp=dpp)})


def _reduce(op: Op, build: Builder, function: Op, chipset: str, dpp: bool) -> Value:
    (value,), wave = op.operands, wave_size(function, chipset)
    stride = op.attributes.get("cluster_stride", 1)
    span = op.attributes.get("cluster_size", wave) * stride
    combiner = combiner_of_kind(op.flags("op")[0], element_of(value.type))
    if combiner is None:
        raise op.error(f"{op.flags('op')[0]} does not combine {value.type}")
    if not 0 < span <= wave or span.bit_count() > 1:
        raise op.error(f"a cluster that spans {span} lanes does not divide a wave of {wave}")

    def tree(value: Value) -> Value:
        for level in range(stride.bit_length() - 1, span.bit_length() - 1):
            distance = 1 << level
            if stride == 1 and distance == 32:  # on RDNA3, no shuffle crosses from one half of a wave to the other
                pair = [by_words(build, partial(_read_lane, build, lane), value) for lane in (0, 32)]
            elif stride == 1 and dpp and distance in DPP_STEPS:
                pair = [value, by_words(build, partial(_dpp, build, distance), value)]
            else:
                pair = [value, by_words(build, partial(_shuffle, build, distance, wave), value)]
            value = build.binary(combiner.op, *pair)
        return value

    if not isinstance(value.type, VectorType):
        return tree(value)
    return build.concatenate([build.broadcast(tree(build.extract(value, at)), 1) for at in range(length_of(value))])


def _dpp(build: Builder, distance: int, word: Value) -> Value:
    kind, argument = DPP_STEPS[distance]
    return build.value(
        "amdgpu.dpp", [word, word], I32, kind=Opaque("amdgpu.dpp_perm", kind), permArgument=argument, bound_ctrl=True
    )


def _shuffle(build: Builder, distance: int, wave: int, word: Value) -> Value:
    operands = [word, build.constant(distance, I32), build.constant(wave, I32)]
    return build.op("gpu.shuffle", operands, [I32, I1], mode=Opaque("gpu.shuffle_mode", "xor")).results[0]


def _read_lane(build: Builder, lane: int, word: Value) -> Value:
    return build.value("rocdl.readlane", [word, build.constant(lane, I32)], I32)
