"""Each formula gives the interpreter's bits, NaN payloads included, on the edges of its types and at random."""

from functools import partial

import numpy as np
import pytest

from simgpu.engine.native.routines import floats, integers
from simgpu.hardware import ids, pointers
from simgpu.numerics import expansions
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.rounding import Rounding
from simgpu.program import indices
from simgpu.program.arithmetic import FLOAT_COMPARISONS
from simgpu.program.floats import IEEE, FloatMode, Flushing, Nans
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.types import BF16, F16, F32, F64, I1, I8, I16, I32, I64, FloatType, IntegerType, dtype_of, width_of
from simgpu.runtime.native import Native
from tests.native.building import launch_in_both

COUNT = 1 << 14
FLUSHED = FloatMode(flushing=Flushing(True, True))
OLD_NANS = FloatMode(nans=Nans(signalling_wins=True, last_wins=True))


def edges(type):
    width = width_of(type)
    if not isinstance(type, FloatType):
        return [
            0,
            1,
            2,
            3,
            width - 1,
            width,
            126,
            128,
            200,
            *(each + (1 << width - 1) for each in (-1, 0, 1)),
            -127,
            -2,
            -1,
        ]
    format = FORMATS[dtype_of(type)]
    unit, one = 1 << format.fraction_bits, format.bias << format.fraction_bits
    sizes = [0, 1, unit - 1, unit, unit + 1, 24 * unit, one - 1, one, one + unit // 2, one - unit, format.largest]
    sizes += [format.overflow, format.overflow + 1, format.overflow | format.quiet_bit | 2]
    return [size | sign for size in sizes for sign in (0, format.sign_bit)]


def samples(type, rng):
    """In a quarter every lane is ordinary, so that the quick ways are taken too."""
    dtype, width = dtype_of(type), width_of(type)
    bits = rng.integers(0, 1 << 64, COUNT, np.uint64)
    special = np.array([each % (1 << 64) for each in edges(type)], np.uint64)
    bits = np.where(rng.random(COUNT) < 0.7, rng.choice(special, COUNT), bits) & np.uint64((1 << width) - 1)
    values = bits.astype(f"u{dtype.itemsize}").view(dtype)
    values[: COUNT // 4] = rng.uniform(1, 7, COUNT // 4).astype(dtype)
    return values


def compare(cases, check=False):
    """A case is an opcode, its operands' types, its result's, and options. All make one kernel."""
    rng = np.random.default_rng(len(cases))
    arrays = [[*(samples(each, rng) for each in types), np.zeros(COUNT, dtype_of(type))] for _, types, type, _ in cases]

    def write(build, *buffers):
        buffers = iter(buffers)
        thread = indices.linear(build, (ids.flat_workgroup_id(build), 64), (ids.flat_thread_id(build),))

        def own(type):
            return pointers.moved(build, next(buffers), indices.multiply(build, thread, dtype_of(type).itemsize))

        for opcode, types, type, options in cases:
            operands = [build.load(own(each), each) for each in types]
            build.store(own(type), build.elementwise(opcode, *operands, type=type, **options))

    launch, is_native = launch_in_both(write, [each for own in arrays for each in own], grid=COUNT // 64, check=check)
    assert is_native
    return Native.of(launch.program, check)._code.host_calls


def operand_count(opcode):
    one = "CTPOP CTLZ CTTZ FSQRT FNEG FABS"
    return (
        1
        if opcode.name in one.split()
        else 3
        if opcode.name in ("UBFE", "SBFE", "BFI", "FMA", "COMPARE_EXCHANGE")
        else 2
    )


@pytest.mark.parametrize("type", [I8, I32, I64], ids=str)
def test_integers(type):
    assert not compare([(opcode, [type] * operand_count(opcode), type, {}) for opcode in integers.FORMULAS])


def test_truths_and_widths():
    cases = [(opcode, [I1, I1], I1, {}) for opcode in (Opcode.AND, Opcode.OR, Opcode.XOR, Opcode.ADD, Opcode.SMIN)]
    cases += [(Opcode.ICMP, [type] * 2, I1, {"immediate": name}) for type in (I1, I16) for name in ("slt", "uge")]
    for narrow, wide in (I1, I32), (IntegerType(4), I16), (I16, I64):
        cases += [
            (Opcode.ZEXT, [narrow], wide, {}),
            (Opcode.SEXT, [narrow], wide, {}),
            (Opcode.TRUNC, [wide], narrow, {}),
        ]
    assert not compare(cases)


ARITHMETIC = [
    Opcode[name]
    for name in [
        "FADD",
        "FSUB",
        "FMUL",
        "FDIV",
        "FMA",
        "FSQRT",
        "FMAXIMUM",
        "FMINIMUM",
        "FMAXNUM",
        "FMINNUM",
        "FNEG",
        "FABS",
        "COPYSIGN",
    ]
]


@pytest.mark.parametrize("type", [F16, BF16, F32, F64], ids=str)
def test_floats(type):
    cases = [(opcode, [type] * operand_count(opcode), type, {}) for opcode in ARITHMETIC]
    cases += [(Opcode.FCLASS, [type, I32], I1, {}), (Opcode.FMAXNUM, [type] * 2, type, {"mode": OLD_NANS})]
    cases += [(each, [type] * operand_count(each), type, {"mode": FLUSHED}) for each in (Opcode.FMUL, Opcode.FMA)]
    assert not compare(cases)


def test_what_only_f32_has_formulas_for():
    cases = [(Opcode.FCMP, [F32] * 2, I1, {"immediate": name}) for name in list(FLOAT_COMPARISONS)[::3]]
    cases += [(Opcode.FROUND, [F32], F32, {"immediate": rounding}) for rounding in Rounding]
    cases += [(Opcode.TRANSCENDENTAL, [F32], F32, {"immediate": name, "mode": FLUSHED}) for name in ("rsq", "log")]
    for expansion in (
        partial(expansions.exp2, flushes=False),
        partial(expansions.exp, base="e", flushes=False, fast=False),
    ):
        cases.append((Opcode.EXPANSION, [F32], F32, {"immediate": expansion}))
    cases += [(Opcode.LDEXP, [F32, I32], F32, {}), (Opcode.DIV_FLAG, [F32] * 2, I1, {})]
    for mode in IEEE, FLUSHED:
        cases += [(opcode, [F32] * 3, F32, {"mode": mode}) for opcode in (Opcode.DIV_SCALE, Opcode.DIV_FIXUP)]
        cases += [(Opcode.DIV_FMAS, [F32, F32, F32, I1], F32, {"mode": mode})]
    assert {case[0] for case in cases} >= floats.ONLY_F32
    assert not compare(cases)


def test_conversions():
    narrow = [F16, BF16, *map(FloatType, ("f8E4M3FN", "f8E5M2FNUZ", "f8E5M2", "f4E2M1FN"))]
    pairs = [
        *((F32, each) for each in (*narrow, F64)),
        *((each, F32) for each in (*narrow, F64)),
        (BF16, F16),
        (F16, F64),
    ]
    cases = [(Opcode.FCONVERT, [source], type, {}) for source, type in pairs]
    for integer, real in (I32, F32), (I64, F32), (I32, F16), (I8, BF16), (I64, F64):
        cases += [(opcode, [integer], real, {}) for opcode in (Opcode.SITOF, Opcode.UITOF)]
        cases += [(opcode, [real], integer, {}) for opcode in (Opcode.FTOSI, Opcode.FTOUI)]
    assert not compare(cases)


def test_what_has_no_formula_is_computed_in_python():
    upward = FloatMode(Rounding.UPWARD)
    cases = [(Opcode.FREM, [F32] * 2, F32, {}), (Opcode.FADD, [F32] * 2, F32, {"mode": upward})]
    cases += [(Opcode.SITOF, [I64], BF16, {}), (Opcode.ICMP, [IntegerType(5)] * 2, I1, {"immediate": "sgt"})]
    assert len(compare(cases)) == len(cases)


@pytest.mark.parametrize(
    ("opcode", "flag", "kept", "broken"),
    [
        (Opcode.ADD, Flag.NSW, (126, 1), (127, 1)),
        (Opcode.ADD, Flag.NUW, (254, 1), (255, 1)),
        (Opcode.SUB, Flag.NSW, (129, 1), (128, 1)),
        (Opcode.SUB, Flag.NUW, (1, 1), (0, 1)),
        (Opcode.MUL, Flag.NSW, (192, 2), (64, 2)),
        (Opcode.MUL, Flag.NUW, (127, 2), (128, 2)),
        (Opcode.SHL, Flag.NSW, (192, 1), (64, 1)),
        (Opcode.SHL, Flag.NUW, (64, 1), (128, 1)),
        (Opcode.LSHR, Flag.IN_RANGE, (1, 7), (1, 8)),
        (Opcode.ASHR, Flag.EXACT, (132, 2), (130, 2)),
        (Opcode.SDIV, Flag.IN_RANGE, (129, 255), (128, 255)),
        (Opcode.UDIV, Flag.EXACT, (255, 3), (254, 3)),
        (Opcode.OR, Flag.DISJOINT, (4, 3), (5, 3)),
    ],
)
def test_a_flag_stops_the_native_tier_just_where_it_is_broken(opcode, flag, kept, broken):
    def write(build, operands, out):
        a, b = (build.load(pointers.moved(build, operands, at), I8) for at in (0, 1))
        build.store(out, build.elementwise(opcode, a, b, flags=flag))

    for operands, is_kept in (kept, True), (broken, False):
        launch, is_native = launch_in_both(write, [np.uint8(operands), np.zeros(1, np.uint8)], block=1, check=True)
        assert (is_native, not launch.findings.sorted()) == (is_kept, is_kept)
