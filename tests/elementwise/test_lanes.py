"""Cross-lane operations against loops over single lanes, with all lanes active and with some off."""

import operator
import random
from functools import reduce

import numpy as np
import pytest

import simgpu
from tests.elementwise.kernels import dtype_of, findings, launch

OLD = 7777


def run(body, model, target="gfx942", wave=64, selectors=range(64)):
    """`body` makes `%r` from `%x`, `%old` and `%s`. `model(lane, x, s, on)` gives it from one wave's lists."""
    generator, threads = random.Random(0), 4 * wave
    xs = [generator.getrandbits(32) for _ in range(threads)]
    ss = [generator.choice(selectors) for _ in range(threads)]
    text = f"""
      %old = arith.constant {OLD} : i32
      %out = scf.if %on -> i32 {{
        {body}
        scf.yield %r : i32
      }} else {{
        scf.yield %x : i32
      }}"""
    for share in (1.0, 0.6):
        on = [generator.random() < share for _ in range(threads)]
        arguments = {"%x: i32": xs, "%s: i32": ss, "%on: i1": on}
        got = launch(text, arguments, {"%out": "i32"}, target=target, wave=wave, block=2 * wave).results[0]
        waves = [[values[first : first + wave] for values in (xs, ss, on)] for first in range(0, threads, wave)]
        expected = [model(lane, x, s, on) if on[lane] else x[lane] for x, s, on in waves for lane in range(wave)]
        assert got.tolist() == expected


def reading(source, otherwise=0):
    def model(lane, x, s, on):
        other = source(lane, s[lane])
        return x[other] if other is not None and on[other] else otherwise

    return model


def in_row(lane, place):
    return lane // 16 * 16 + place if 0 <= place < 16 else None


DPP = {
    0x1B: ("quad_perm([3 : i32, 2 : i32, 1 : i32, 0 : i32])", lambda n: n // 4 * 4 + 3 - n % 4),
    0x103: ("row_shl(3 : i32)", lambda n: in_row(n, n % 16 + 3)),
    0x11F: ("row_shr(15 : i32)", lambda n: in_row(n, n % 16 - 15)),
    0x125: ("row_ror(5 : i32)", lambda n: in_row(n, (n - 5) % 16)),
    0x130: ("wave_shl", lambda n: n + 1 if n < 63 else None),
    0x134: ("wave_rol", lambda n: (n + 1) % 64),
    0x138: ("wave_shr", lambda n: n - 1 if n else None),
    0x13C: ("wave_ror", lambda n: (n - 1) % 64),
    0x140: ("row_mirror", lambda n: in_row(n, 15 - n % 16)),
    0x141: ("row_half_mirror", lambda n: n // 8 * 8 + 7 - n % 8),
    0x142: ("row_bcast_15", lambda n: [None, 15, 31, 47][n // 16]),
    0x143: ("row_bcast_31", lambda n: [None, 31][n // 32]),
    0x159: (None, lambda n: in_row(n, 9)),
    0x166: (None, lambda n: n ^ 6),
}


@pytest.mark.parametrize("control", DPP)
@pytest.mark.parametrize(("rows", "banks", "bound"), [(15, 15, "true"), (10, 7, "false"), (13, 14, "true")])
def test_dpp(control, rows, banks, bound):
    spelling, source = DPP[control]
    read = reading(lambda lane, _: source(lane), 0 if bound == "true" else OLD)

    def model(lane, *wave):
        return read(lane, *wave) if rows >> lane // 16 & 1 and banks >> lane % 16 // 4 & 1 else OLD

    target = "gfx942" if spelling else "gfx1100"
    run(f"%r = rocdl.update.dpp %old, %x with {control}, {rows}, {banks}, {bound} : i32", model, target)
    if spelling:
        run(f"%r = amdgpu.dpp %old %x {spelling} row_mask({rows}) bank_mask({banks}) bound_ctrl({bound}) : i32", model)


def swizzle(offset):
    return f"%c = arith.constant {offset} : i32\n%r = rocdl.ds_swizzle %x, %c : (i32, i32) -> i32"


def shuffle(mode, width, offset="%s"):
    return f"%w = arith.constant {width} : i32\n%r, %valid = gpu.shuffle {mode} %x, {offset}, %w : i32\n"


def selected(name):
    return f"""%lo = arith.constant 0x01234567 : i32\n%hi = arith.constant 0x79ABCDEF : i32
      %r = "rocdl.{name}"(%old, %x, %lo, %hi) <{{fi = false, boundControl = false}}> : (i32, i32, i32, i32) -> i32"""


def nibble(lane):
    return int("76543210FEDCBA97"[lane % 16], 16)


BPERMUTE = "%r = rocdl.ds_bpermute %s, %x : (i32, i32) -> i32"
READS = [
    (swizzle(0x041F), "gfx942", 64, lambda n, s: n ^ 1, 0),
    (swizzle(0x03E0), "gfx942", 64, lambda n, s: [31, 63][n // 32], 0),
    (swizzle(0x8055), "gfx1100", 32, lambda n, s: n // 4 * 4 + 1, 0),
    (swizzle(0xC060), "gfx942", 64, lambda n, s: n // 32 * 32 + (n + 3) % 32, 0),
    (swizzle(0xC430), "gfx942", 64, lambda n, s: in_row(n, (n - 1) % 16), 0),
    ("%r = amdgpu.swizzle_bitmode %x 28 1 16 : i32", "gfx942", 64, lambda n, s: (n // 4 * 4 + 1) ^ 16, 0),
    (BPERMUTE, "gfx942", 64, lambda n, s: s // 4 % 64, 0),
    (BPERMUTE, "gfx1100", 64, lambda n, s: n // 32 * 32 + s // 4 % 32, 0),
    (BPERMUTE, "gfx1201", 32, lambda n, s: s // 4 % 32, 0),
    (selected("permlane16"), "gfx1100", 32, lambda n, s: in_row(n, nibble(n)), OLD),
    (selected("permlanex16"), "gfx1100", 64, lambda n, s: in_row(n ^ 16, nibble(n)), OLD),
    (
        '%r = "amdgpu.permlane_var"(%x, %s) <{cross = true, bound_ctrl = true}> : (i32, i32) -> i32',
        *("gfx1201", 32, lambda n, s: in_row(n ^ 16, s % 16), 0),
    ),
    ('%r = "rocdl.permlane64"(%x) : (i32) -> i32', "gfx1100", 64, lambda n, s: n ^ 32, 0),
    ('%r = "rocdl.permlane64"(%x) : (i32) -> i32', "gfx1100", 32, lambda n, s: n, 0),
    (
        '%r = "amdgpu.permlane_swap"(%x) <{row_length = 32 : i32, bound_ctrl = true}> : (i32) -> i32',
        *("gfx950", 64, lambda n, s: n ^ 32, 0),
    ),
    ("%c = arith.constant 69 : i32\n%r = rocdl.readlane %x, %c : (i32, i32) -> i32", "gfx942", 64, lambda n, s: 5, 0),
    (
        "%c = arith.constant 9 : i32\n%r = gpu.subgroup_broadcast %x, specific_lane %c : i32",
        *("gfx1100", 32, lambda n, s: 9, 0),
    ),
    ("%r, %valid = gpu.rotate %x, 5, 64 : i32", "gfx942", 64, lambda n, s: (n + 5) % 64, 0),
]


@pytest.mark.parametrize(("body", "target", "wave", "source", "otherwise"), READS)
def test_reads(body, target, wave, source, otherwise):
    run(body, reading(source, otherwise), target, wave, range(600))


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("mode", ["xor", "down", "up", "idx"])
def test_shuffle(mode, width):
    def wanted(lane, offset):
        other = {"xor": lane ^ offset, "down": lane + offset, "up": lane - offset, "idx": offset}[mode]
        return other % 64, other < (lane // width + 1) * width

    run(shuffle(mode, width), reading(lambda *both: wanted(*both)[0] if wanted(*both)[1] else both[0]))
    validity = shuffle(mode, width).replace("%r", "%value") + "%r = arith.extui %valid : i1 to i32"
    run(validity, lambda lane, x, s, on: wanted(lane, s[lane])[1])


@pytest.mark.parametrize("row", [16, 32])
@pytest.mark.parametrize("field", [0, 1])
def test_permlane_swaps_exchange_odd_rows_for_even_ones(row, field):
    body = f"""%both = "rocdl.permlane{row}.swap"(%x, %s) <{{fi = false, boundControl = false}}>
                 : (i32, i32) -> !llvm.struct<(i32, i32)>
               %r = llvm.extractvalue %both[{field}] : !llvm.struct<(i32, i32)>"""

    def model(lane, x, s, on):
        own, other = (x, s) if field == 0 else (s, x)
        return other[lane ^ row] if lane // row % 2 != field and on[lane ^ row] else own[lane]

    run(body, model, "gfx950")


@pytest.mark.parametrize(("target", "wave"), [("gfx942", 64), ("gfx1201", 32)])
def test_operations_that_depend_on_the_mask(target, wave):
    def pushed(lane, x, s, on):
        return [0, *(x[n] for n in range(wave) if on[n] and s[n] // 4 % wave == lane)][-1]

    def vote(x, on):
        return sum(1 << n for n in range(wave) if on[n] and x[n] & 1)

    run('%r = "rocdl.ds_permute"(%s, %x) : (i32, i32) -> i32', pushed, target, wave, range(300))
    for first in ("rocdl.readfirstlane %x", "gpu.subgroup_broadcast %x, first_active_lane"):
        run(f"%r = {first} : i32", lambda lane, x, s, on: x[on.index(True)], target, wave)
    for name, shift in (("rocdl", 0), ("gpu", 32)):
        body = f"""%p = arith.trunci %x : i32 to i1\n%b = "{name}.ballot"(%p) : (i1) -> i64
          %n = arith.constant {shift} : i64\n%h = arith.shrui %b, %n : i64\n%r = arith.trunci %h : i64 to i32"""
        run(body, lambda lane, x, s, on, shift=shift: (vote(x, on) >> shift) % 2**32, target, wave)
    body = "%l = rocdl.mbcnt.lo %x, %s : (i32, i32) -> i32\n%r = rocdl.mbcnt.hi %x, %l : (i32, i32) -> i32"
    run(body, lambda lane, x, s, on: s[lane] + sum(x[lane] >> n % 32 & 1 for n in range(lane)), target, wave)


def as_signed(value):
    return value - (value >> 31 << 32)


KINDS = {
    "add": operator.add, "mul": operator.mul, "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "minui": min, "maxui": max,
    "minsi": lambda *both: min(both, key=as_signed), "maxsi": lambda *both: max(both, key=as_signed),
}  # fmt: skip
CLUSTERS = [(64, 1), (1, 1), (8, 1), (4, 16), (2, 4)]


def cluster_of(lane, size, stride):
    first = lane // (size * stride) * (size * stride) + lane % stride
    return range(first, first + size * stride, stride)


def reduced(kind, type, values, size, stride):
    body = f"%r = gpu.subgroup_reduce {kind} %x cluster(size = {size}, stride = {stride}) : ({type}) -> {type}"
    return launch(body, {f"%x: {type}": values}, {"%r": type}, block=128).results[0]


@pytest.mark.parametrize(("size", "stride"), CLUSTERS)
def test_integer_reductions(size, stride):
    values = (np.random.default_rng(0).integers(2**32, size=256) | 0x11).tolist()
    for kind, model in KINDS.items():
        expected = [reduce(model, [values[n] for n in cluster_of(lane, size, stride)]) % 2**32 for lane in range(256)]
        assert reduced(kind, "i32", values, size, stride).tolist() == expected, kind


@pytest.mark.parametrize(("size", "stride"), CLUSTERS)
@pytest.mark.parametrize("type", ["vector<3xf16>", "vector<3xf32>"])
def test_float_reductions_are_balanced_trees(size, stride, type):
    values = (1 + np.random.default_rng(0).standard_normal((128, 3)) / 4).astype(dtype_of(type))

    def tree(model, lanes):
        half = len(lanes) // 2
        return model(tree(model, lanes[:half]), tree(model, lanes[half:])) if half else values[lanes[0]]

    for kind, model in {"add": np.add, "mul": np.multiply, "maxnumf": np.maximum, "minimumf": np.minimum}.items():
        expected = [tree(model, cluster_of(lane, size, stride)).tolist() for lane in range(128)]
        assert reduced(kind, type, values, size, stride).tolist() == expected, kind


@pytest.mark.parametrize(
    ("body", "faulty"),
    [
        (shuffle("xor", 64, "%one"), False),
        (shuffle("down", 64, "%one"), True),
        (shuffle("down", 64, "%one").replace("%r", "%unused") + "%r = arith.addi %x, %x : i32", False),
        ("%r = gpu.subgroup_reduce add %x : (i32) -> i32", True),
        ("%r = gpu.subgroup_reduce add %x cluster(size = 8) : (i32) -> i32", False),
        ("%r = gpu.subgroup_reduce add %x cluster(size = 16) : (i32) -> i32", True),
        ("%c = arith.constant 63 : i32\n%r = rocdl.readlane %x, %c : (i32, i32) -> i32", True),
        ("%r = rocdl.readfirstlane %x : i32", False),
        ("%r = amdgpu.dpp %x %x row_mirror bound_ctrl(true) : i32", True),
        ("%r = amdgpu.dpp %one %x row_mirror : i32", False),
        ("%r = amdgpu.dpp %x %x row_shr(1 : i32) bound_ctrl(true) : i32", False),
    ],
)
def test_reading_an_inactive_lane_is_a_fault_if_it_matters(body, faulty):
    text = f"""%one = arith.constant 1 : i32
      %v = scf.if %on -> i32 {{\n{body}\nscf.yield %r : i32\n}} else {{\nscf.yield %x : i32\n}}"""
    arguments = {"%x: i32": range(64), "%on: i1": np.arange(64) < 40}
    assert findings(text, arguments, "%v", "i32") == ["inactive-lanes"] * faulty


def test_the_lane_to_read_must_be_uniform():
    body = "%r = rocdl.readlane %x, %n : (i32, i32) -> i32"
    assert findings(body, {"%x: i32": range(64), "%n: i32": [3] * 64}, "%r", "i32") == []
    assert findings(body, {"%x: i32": range(64), "%n: i32": [3] * 63 + [4]}, "%r", "i32") == ["poison"]


@pytest.mark.parametrize(
    ("body", "target", "message"),
    [
        ("%r = amdgpu.dpp %x %x row_bcast_15 : i32", "gfx1100", "gfx1100 does not have DPP's row_bcast_15; gfx908"),
        ("%r = amdgpu.permlane_swap %x 16 : i32", "gfx942", "gfx950 does"),
        ("%r = rocdl.update.dpp %x, %x with 256, 15, 15, true : i32", "gfx942", "0x100 is not a DPP control"),
        ("%r = gpu.subgroup_reduce add %x cluster(size = 64) : (i32) -> i32", "gfx1100", "does not fit a wave of 32"),
        ("%r = rocdl.ds_swizzle %x, %x : (i32, i32) -> i32", "gfx942", "its offset must be a constant"),
    ],
)
def test_refusals(body, target, message):
    with pytest.raises(simgpu.InputError, match=message):
        launch(body, {"%x: i32": range(64)}, {"%r": "i32"}, target=target)


@pytest.mark.parametrize("inclusive", [True, False])
def test_a_scan_runs_along_each_cluster(inclusive):
    head = "inclusive (%x)" if inclusive else "(%x, identity = %zero : i32)"
    text = f"""func.func @f(%x: i32) -> (i32, i32) {{
        %zero = arith.constant 0 : i32
        %scan, %total = iree_gpu.subgroup_scan {head} cluster(size = 8, stride = 2) {{
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          iree_gpu.yield %sum : i32
        }} : i32
        return %scan, %total : i32, i32 }}"""
    x = np.arange(64, dtype=np.int32).reshape(4, 8, 2) ** 2
    scan, total = simgpu.parse(text, target="gfx942").launch(x.ravel()).results
    np.testing.assert_array_equal(scan.reshape(x.shape), x.cumsum(1) - x * (not inclusive))
    np.testing.assert_array_equal(total.reshape(x.shape), x.sum(1, keepdims=True).repeat(8, 1))
