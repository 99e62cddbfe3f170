"""The packed conversions and the dot instructions, in kernels."""

import json
import math

import ml_dtypes
import numpy as np
import pytest

import simgpu
from simgpu.numerics.dtypes import FLOAT_DTYPES
from tests.elementwise.kernels import dtype_of, findings, launch, result_of, run_op
from tests.numerics.rational import assert_same_values, awkward, bits, floats, round_exactly
from tests.support import SHARED

SMALL = {"fp8": "f8E4M3FN", "bf8": "f8E5M2", "fp6": "f6E2M3FN", "bf6": "f6E3M2FN", "fp4": "f4E2M1FN"}


def code_of(value, name):
    return int(bits(np.array(value, FLOAT_DTYPES[name])))


def words(values, name):
    width = int(name[1])
    number = sum(code_of(value, name) << width * place for place, value in enumerate(values))
    return [number >> low & 0xFFFFFFFF for low in range(0, width * len(values), 32)]


def test_pkrtz_on_every_f16_with_its_neighbours_and_midpoints():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    midpoints = np.append(halves[:-2] / 2 + halves[1:-1] / 2, np.float32(65520))
    sizes = np.concatenate([np.nextafter(x, to) for x in (halves, midpoints) for to in (x, np.float32(0), np.inf)])
    sizes = np.resize(sizes, -(-sizes.size // 1024) * 1024)
    below = np.searchsorted(halves, sizes, side="right") - 1
    got = bits(result_of("rocdl.cvt.pkrtz", [("f32", sizes), ("f32", -sizes)], "vector<2xf16>"))
    assert (got[:, 0] == below).all() and (got[:, 1] == below | 0x8000).all()


def test_pkrtz_keeps_a_nans_sign_and_the_top_of_its_payload():
    nans = np.array([[0x7F800001], [0xFFA02000]], np.uint32).view(np.float32)
    got = result_of("rocdl.cvt.pkrtz", [("f32", nans[0]), ("f32", nans[1])], "vector<2xf16>")
    assert bits(got).tolist() == [[0x7E00, 0xFF01]]


@pytest.mark.parametrize("wide", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("small", ["fp8", "bf8", "fp4"])
def test_scaled_pairs(small, wide):
    name, pair, scale = SMALL[small], f"vector<2x{wide}>", ("f32", [-5.0])
    selector, index, count = ("SelIndex = 2 : i32", 2, 8) if small == "fp4" else ("LoHiSel = true", 1, 4)
    kept = [0.5, 1.0, -2.0, 3.0, 4.0, -6.0, 0.0, 1.5][:count]
    placed = [*kept[: 2 * index], 1.5, -3.0, *kept[2 * index + 2 :]]
    vector, on = f"vector<{count}x{name}>", {"target": "gfx950"}

    expected = [[4 * x for x in kept[2 * index : 2 * index + 2]]]
    source = [("i32", words(kept, name)), scale]
    assert result_of(f"rocdl.cvt.scalef32.pk.{wide}.{small}", source, pair, f"src{selector}", **on).tolist() == expected
    wrapped = result_of("amdgpu.scaled_ext_packed", [(vector, [kept]), scale], pair, f"index = {index} : i32", **on)
    assert wrapped.tolist() == expected

    old = ("i32", words(kept, name))
    if small != "fp4":
        old = ("vector<2xi16>", np.array([old[1]], np.uint32).view(np.uint16))
    sources = [("f32", [6.125]), ("f32", [-12.0])] if wide == "f32" else [(pair, [[6.125, -12.0]])]
    got = result_of(f"rocdl.cvt.scalef32.pk.{small}.{wide}", [old, *sources, scale], old[0], f"dst{selector}", **on)
    assert got.ravel().view(np.uint32).tolist() == words(placed, name)
    operands = [(pair, [[6.125, -12.0]]), scale, (vector, [kept])]
    assert floats(result_of("amdgpu.packed_scaled_trunc", operands, vector, f"index = {index} : i32", **on)) == placed


@pytest.mark.parametrize("small", ["fp6", "bf6"])
def test_scaled_blocks_of_six_bits(small):
    name, packed, scale, on = SMALL[small], "vector<6xi32>", ("f32", [0.5]), {"target": "gfx950"}
    values = floats(np.arange(1, 64, 2, dtype=np.uint8).view(FLOAT_DTYPES[name]))
    halved, expected = [x / 2 for x in values], [words(values, name)]
    widened = result_of(f"rocdl.cvt.scalef32.pk32.f32.{small}", [(packed, expected), scale], "vector<32xf32>", **on)
    assert widened.tolist() == [halved]
    for spelling, operands in {
        f"pk32.{small}.f16": [("vector<32xf16>", [halved])],
        f"sr.pk32.{small}.f32": [("vector<32xf32>", [halved]), ("i32", [0xFFFFFFFF])],
        f"2xpk16.{small}.f32": [("vector<16xf32>", [halved[0::2]]), ("vector<16xf32>", [halved[1::2]])],
    }.items():
        assert result_of(f"rocdl.cvt.scalef32.{spelling}", [*operands, scale], packed, **on).tolist() == expected


def test_a_scaled_byte_replaces_one_half():
    operands = [("vector<2xf16>", [[7.0, 9.0]]), ("i32", words([0, 0, -1.5, 0], "f8E5M2")), ("f32", [2.0])]
    properties = "srcSelIndex = 2 : i32, dstLoHiSel = true"
    got = result_of("rocdl.cvt.scalef32.f16.bf8", operands, "vector<2xf16>", properties, target="gfx950")
    assert got.tolist() == [[7.0, -3.0]]


def test_the_second_element_of_a_stochastic_pair_takes_the_next_seed():
    operands = [("i32", [0, 0]), ("vector<2xf32>", [[2.5, 2.5]] * 2), ("i32", [1 << 31, 1 << 30]), ("f32", [1.0] * 2)]
    run = run_op("rocdl.cvt.scalef32.sr.pk.fp4.f32", operands, "i32", "dstSelIndex = 0 : i32", target="gfx950")
    assert run.results[0].tolist() == words([3.0, 2.0], "f4E2M1FN") + words([2.0, 3.0], "f4E2M1FN")
    assert [str(record.level) for record in run.fidelity] == ["assumed"]


@pytest.mark.parametrize(("target", "type"), [("gfx942", "f8E4M3FNUZ"), ("gfx950", "f8E5M2"), ("gfx1201", "f8E4M3FN")])
def test_the_fp8_wrappers(target, type):
    word = f"vector<4x{type}>"
    body = f"""
      %pair = amdgpu.packed_trunc_2xfp8 %a, %b into %old[word 1] : f32 to {word} into {word}
      %random = amdgpu.packed_stoch_round_fp8 %a + %seed into %old[0] : f32 to {word} into {word}
      %one = amdgpu.ext_packed_fp8 %old[3] : {word} to f32
      %two = amdgpu.ext_packed_fp8 %old[1] : {word} to vector<2xf32>"""
    arguments = {"%a: f32": [1.01], "%b: f32": [-3.0], "%seed: i32": [2**32 - 1], f"%old: {word}": [[5, 6, 7, 8]]}
    results = {"%pair": word, "%random": word, "%one": "f32", "%two": "vector<2xf32>"}
    above = round_exactly(1.01, dtype_of(type), "upward")
    got = list(map(floats, launch(body, arguments, results, target=target).results))
    assert got == [[5, 6, 1, -3], [above, 6, 7, 8], [8], [7, 8]]


@pytest.mark.parametrize(
    ("body", "count", "defined"),
    [
        ("%v = rocdl.cvt.pkrtz %a, %none : vector<2xf16>", "2xf16", [0]),
        ("%v = amdgpu.packed_trunc_2xfp8 %a, undef into undef[word 1] : f32 to vector<4xf8E5M2>", "4xf8E5M2", [2]),
        (
            """%old = llvm.mlir.undef : i32
            %w = rocdl.cvt.pk.fp8.f32 %a, %none -> %old[false] : i32
            %v = llvm.bitcast %w : i32 to vector<4xi8>""",
            "4xi8",
            [0],
        ),
    ],
)
def test_an_undefined_operand_spoils_only_its_own_elements(body, count, defined):
    size, element = count.split("x")
    for place in range(int(size)):
        text = (
            f"%none = llvm.mlir.poison : f32\n{body}\n%r = vector.extract %v[{place}] : {element} from vector<{count}>"
        )
        got = findings(text, {"%a: f32": [1.0, 2.0]}, "%r", element, target="gfx950")
        assert got == ["poison"] * (place not in defined)


@pytest.mark.parametrize(
    ("name", "operand", "properties", "target", "message"),
    [
        ("rocdl.cvt.f32.fp8", "i32", "byteSel = 0 : i32", "gfx90a", "gfx90a does not have this instruction; gfx940"),
        ("rocdl.cvt.f32.fp8", "i32", "byteSel = 4 : i32", "gfx942", "selector is 4"),
        ("amdgpu.ext_packed_fp8", "f8E4M3FN", "index = 0 : i32", "gfx942", "gfx942 does not have f8E4M3FN; gfx950"),
    ],
)
def test_refusals(name, operand, properties, target, message):
    with pytest.raises(simgpu.InputError, match=message):
        result_of(name, [(operand, [1])], "f32", properties, target=target)


@pytest.mark.parametrize("clamp", [False, True])
@pytest.mark.parametrize(
    ("count", "signs", "target"),
    [(2, "ss", "gfx942"), (2, "uu", "gfx908"), (4, "ss", "gfx1100"), (4, "uu", "gfx950"), (4, "us", "gfx1201"),
     (8, "ss", "gfx90a"), (8, "uu", "gfx942"), (8, "su", "gfx1100")],
)  # fmt: skip
def test_integer_dots(count, signs, target, clamp):
    width, random = 32 // count, np.random.default_rng(0)
    a, b = random.integers(2**width, size=(2, 64, count)).tolist()
    c = (random.choice([0, 2**31], 64) + random.integers(-50, 50, 64)) % 2**32

    def read(value, width, sign):
        return value - (value >> width - 1 << width) * (sign == "s")

    low = 0 if signs == "uu" else -(2**31)
    sums = [
        read(int(z), 32, "s" if low else "u")
        + sum(read(x, width, signs[0]) * read(y, width, signs[1]) for x, y in zip(*xy))
        for *xy, z in zip(a, b, c)
    ]
    flags = [f"unsigned{side}" for side, sign in zip("AB", signs) if sign == "u"] + ["clamp"] * clamp
    operands = [(f"vector<{count}xi{width}>", a), (f"vector<{count}xi{width}>", b), ("i32", c)]
    got = result_of("amdgpu.dot", operands, "i32", ", ".join(flags), target=target)
    assert got.tolist() == [(min(max(x, low), low + 2**32 - 1) if clamp else x) % 2**32 for x in sums]


def test_fdot2_is_each_generations_own():
    def dot(target, a, b, c):
        return result_of(
            "amdgpu.dot", [("vector<2xf16>", [a]), ("vector<2xf16>", [b]), ("f32", [c])], "f32", target=target
        )

    assert bits(dot("gfx1100", [3, 8], [8, 4], -1)) == 0x425C0001
    assert dot("gfx942", [3, 8], [8, 4], -1) == 55
    assert dot("gfx950", [1, 1], [1, 1], 2.0**24) == 2.0**24 + 2
    assert dot("gfx950", [2.0**-24, 0], [1, 0], 0) == 2.0**-24
    assert dot("gfx90a", [2.0**-24, 0], [1, 0], 0) == 0


@pytest.mark.parametrize(
    ("a", "b", "c"), [("2xf16",) * 2 + ("f16",), ("2xbf16",) * 2 + ("f32",), ("4xf8E5M2", "4xf8E4M3FN", "f32")]
)
@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
def test_other_float_dots(a, b, c, target):
    factors = [[1.5, 2.0, 0.5, 3.0][: int(a[0])]]
    operands = [(f"vector<{a}>", factors), (f"vector<{b}>", factors), (c, [10.0])]
    if "f8" in a and target == "gfx1100":
        with pytest.raises(simgpu.InputError, match="gfx1100 does not have"):
            result_of("amdgpu.dot", operands, c, target=target)
    else:
        assert floats(result_of("amdgpu.dot", operands, c, target=target)) == [10 + sum(x * x for x in factors[0])]


def witnessed(case):
    """The bits that a case of conversions.json gives, and the format of the elements that it converts."""
    name, options, on = case["op"], case["options"], {"target": case["target"]}
    inputs = [np.array([int(word, 16)], np.uint32) for word in case["input"]]
    x, *rest = singles = [("f32", word.view(np.float32)) for word in inputs]
    integers = [("i32", word) for word in inputs]
    byte, word = f"= {options.get('byte_sel')} : i32", f"= {'true' if options.get('word_sel') else 'false'}"
    if name == "truncf":
        return truncated(x[1], options["to"], options.get("saturate"), **on)
    if name == "cvt.pkrtz":
        return result_of("rocdl.cvt.pkrtz", singles, "vector<2xf16>", **on)
    halves = ("vector<2xi16>", inputs[-1].view(np.uint16)[None])
    operands, result, properties = {
        "cvt.pk.fp8.f32": ([*singles[:2], integers[-1]], "i32", f"wordSel {word}"),
        "cvt.sr.fp8.f32": ([x, *integers[1:]], "i32", f"byteSel {byte}"),
        "cvt.f32.fp8": (integers, "f32", f"byteSel {byte}"),
        "cvt.scalef32.pk.fp8.f32": ([halves, *singles[:3]], halves[0], f"dstLoHiSel {word}"),
        "cvt.scalef32.pk.fp4.f32": ([integers[-1], *singles[:3]], "i32", f"dstSelIndex {byte}"),
        "cvt.scalef32.f32.fp8": ([integers[0], *rest], "f32", f"srcSelIndex {byte}"),
    }[name.replace("bf8", "fp8")]
    return result_of(f"rocdl.{name}", operands, result, properties, **on)


def truncated(values, type, saturate, target):
    """With `saturate`, finite values are clamped first, as `saturate-fp8-truncf` has it."""
    body = f"%r = arith.truncf %x : f32 to {type}"
    if saturate:
        largest = float(ml_dtypes.finfo(dtype_of(type)).max)
        body = f"""
          %high = arith.constant {largest} : f32
          %low = arith.negf %high : f32
          %finite = math.isfinite %x : f32
          %clamped = math.clampf %x to [%low, %high] : f32
          %y = arith.select %finite, %clamped, %x : f32
          %r = arith.truncf %y : f32 to {type}"""
    return launch(body, {"%x: f32": values}, {"%r": type}, target=target).results[0]


@pytest.mark.conformance
def test_every_witnessed_conversion():
    """Bit for bit, even where any NaN would do."""
    cases = json.loads((SHARED / "conformance/conversions.json").read_text())
    wrong = [case for case in cases if int.from_bytes(witnessed(case).tobytes(), "little") != int(case["output"], 16)]
    assert cases and not wrong


@pytest.mark.conformance
@pytest.mark.parametrize(
    ("entry", "shape"), [("scalar_trunc", ()), ("vector_trunc_short", (2,)), ("vector_trunc_long", (9,))]
)
def test_the_truncf_sample(entry, shape):
    values = awkward(np.float32, 64 * math.prod(shape)).reshape(64, *shape)
    kernel = simgpu.load(SHARED / "samples/truncf-to-pkrtz.mlir", target="gfx942", entry=entry)
    expected = [round_exactly(x, np.float16) if x and math.isfinite(x) else x for x in floats(values)]
    assert_same_values(kernel.launch(values, grid=1, block=64).results[0], expected)


def test_the_overflow_mode_stops_finite_values_at_the_largest():
    body = """
      %field = arith.constant 1473 : i32
      %one = arith.constant 1 : i32
      "rocdl.s.setreg"(%field, %one) : (i32, i32) -> ()
      %bytes = amdgpu.packed_trunc_2xfp8 %a, %b into undef[word 0] : f32 to vector<4xf8E5M2>
      %half = arith.truncf %a : f32 to f16
      %other = arith.truncf %b : f32 to f16
      %quotient = arith.divf %half, %other : f16"""
    arguments = {"%a: f32": [-1e6, 1e6, math.inf], "%b: f32": [0.5, 0.0, 1.0]}
    run = launch(body, arguments, {"%bytes": "vector<4xf8E5M2>", "%half": "f16", "%quotient": "f16"}, target="gfx1201")
    assert floats(run.results[0][:, 0]) == [-57344, 57344, math.inf]
    assert run.results[1].tolist() == [-65504, 65504, math.inf]
    assert run.results[2].tolist() == [-65504, math.inf, math.inf]
    with pytest.raises(simgpu.InputError, match="a constant FP16_OVFL in the kernel's first block"):
        launch(body.replace("1473", "1409"), arguments, {"%half": "f16"}, target="gfx1201")
