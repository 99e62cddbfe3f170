import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgpu
from simgpu.ir.mlir import read_mlir
from simgpu.machine.matrix import instructions_of
from simgpu.machine.targets import all_targets, find_target
from simgpu.numerics.dtypes import FLOAT_DTYPES
from simgpu.testing import hard_floats
from simgpu.verify.judge import measure
from simgpu.verify.reference import Source, Tolerance, loops
from simgpu.verify.reference.intervals import round_to, widen
from simgpu.verify.trials import seeded_trials
from tests.lowering import sources
from tests.support import SHARED, iree

RANDOM = np.random.default_rng(0)


def source_of(text):
    module = read_mlir(text)
    return Source(module.body.ops[-1], module)


def evaluate(text, *inputs, target="gfx942"):
    source = source_of(text)
    results = source.evaluate(dict(zip(source.inputs, inputs, strict=True)), Tolerance(find_target(target))).results
    return next(iter(results.values()))


def holds(interval, values):
    return not measure(np.asarray(values), interval).wrong.any()


def test_floats_that_arrive_as_bytes_are_drawn_as_floats():
    """Whole numbers for bytes would be subnormals, and no sum of them exact unless nearly all were 0."""
    exact, _ = seeded_trials(source_of(sources.scaled_matmul(5, 3, 4, "f6E2M3FN")), Tolerance(find_target("gfx950")))
    (result,) = exact.expected.values()
    assert result.is_point
    assert len(np.unique(result.low)) > 12


@pytest.mark.parametrize(("name", "counts"), [("ctpop", [0, 2, 8]), ("ctlz", [8, 4, 0]), ("cttz", [8, 2, 0])])
def test_counting_bits(name, counts):
    source = sources.elementwise((3,), f"%r = math.{name} %x0 : i8", ("i8",), "i8")
    assert evaluate(source, np.int8([0, 12, -1])).low.tolist() == counts


def whole(*shape):
    return RANDOM.integers(-4, 5, shape).astype(np.float32)


def one_op(op, out, *ins):
    """`{ins}`, `{in0}` and `{out}` in the operation stand for types. The result starts as the last argument."""
    types = [sources.tensor(shape, "f32") for shape in (*ins, out)]
    line = op.format(ins=", ".join(types[:-1]), in0=types[0], out=types[-1])
    return sources.function(list(zip([*"ab"[: len(ins)], "c"], types)), types[-1], f"%result = {line}")


NAMED = {
    "matvec": ((3, 4), (4,), (3,)),
    "vecmat": ((4,), (4, 3), (3,)),
    "dot": ((4,), (4,), ()),
    "batch_vecmat": ((2, 4), (2, 4, 3), (2, 3)),
    "batch_reduce_matmul": ((2, 3, 4), (2, 4, 5), (3, 5)),
    "mmt4d": ((2, 3, 4, 5), (6, 3, 7, 5), (2, 6, 4, 7)),
    "conv_1d": ((8,), (3,), (6,)),
    "conv_1d_ncw_fcw {{strides = dense<2> : tensor<1xi64>}}": ((1, 2, 9), (3, 2, 3), (1, 3, 4)),
    "conv_2d_nhwc_hwcf {{strides = dense<[1, 2]> : tensor<2xi64>, dilations = dense<[2, 1]> : tensor<2xi64>}}": (
        (1, 7, 8, 2),
        (2, 2, 2, 3),
        (1, 5, 4, 3),
    ),
    "conv_2d_ngchw_fgchw": ((1, 2, 3, 5, 4), (4, 2, 3, 2, 3), (1, 2, 4, 4, 2)),
    "conv_2d_nhwgc_gfhwc": ((1, 5, 4, 2, 3), (2, 4, 2, 3, 3), (1, 4, 2, 2, 4)),
    "conv_3d_ncdhw_fcdhw": ((1, 2, 3, 4, 5), (3, 2, 2, 2, 3), (1, 3, 2, 3, 3)),
    "depthwise_conv_2d_nhwc_hwcm": ((1, 5, 4, 2), (2, 3, 2, 3), (1, 4, 2, 2, 3)),
    "pooling_nchw_max": ((1, 2, 5, 4), (2, 3), (1, 2, 4, 2)),
    "pooling_nhwc_sum": ((1, 5, 4, 2), (2, 3), (1, 4, 2, 2)),
}


def test_named_operations_mean_what_mlir_generalizes_them_to():
    texts = [
        one_op(f"linalg.{name} ins(%a, %b : {{ins}}) outs(%c : {{out}}) -> {{out}}", out, *ins)
        for name, (*ins, out) in NAMED.items()
    ]
    flags = "--split-input-file", "--linalg-generalize-named-ops", "--mlir-print-local-scope"
    generics = iree("iree-opt", *flags, text="// -----\n".join(texts)).stdout.split("// -----")
    for name, text, generic in zip(NAMED, texts, generics, strict=True):
        inputs = [whole(*shape) for shape in NAMED[name]]
        named, expected = evaluate(text, *inputs), evaluate(generic, *inputs)
        assert "linalg.generic" in generic
        assert named.is_point
        assert np.array_equal(named.low, expected.low), name


@pytest.mark.parametrize(
    ("op", "shapes", "numpy"),
    [
        (
            "linalg.conv_1d ins(%a, %b : {ins}) outs(%c : {out}) -> {out}",
            [(8,), (3,), (6,)],
            lambda a, b, c: np.correlate(a, b) + c,
        ),
        (
            "linalg.batch_matmul ins(%a, %b : {ins}) outs(%c : {out}) -> {out}",
            [(3, 5, 4), (3, 4, 6), (3, 5, 6)],
            lambda a, b, c: a @ b + c,
        ),
        (
            "linalg.transpose ins(%a : {ins}) outs(%c : {out}) permutation = [1, 2, 0]",
            [(2, 3, 4), (3, 4, 2)],
            lambda a, c: a.transpose(1, 2, 0),
        ),
        (
            "linalg.broadcast ins(%a : {ins}) outs(%c : {out}) dimensions = [1]",
            [(2, 4), (2, 3, 4)],
            lambda a, c: a[:, None] + 0 * c,
        ),
        (
            "linalg.reduce {{ arith.minimumf }} ins(%a : {ins}) outs(%c : {out}) dimensions = [0, 2]",
            [(2, 3, 4), (3,)],
            lambda a, c: np.minimum(a.min((0, 2)), c),
        ),
        (
            "linalg.pack %a outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2] into %c "
            ": {in0} -> {out}",
            [(4, 9), (3, 2, 3, 2)],
            lambda a, c: a.reshape(2, 2, 3, 3).transpose(2, 0, 3, 1),
        ),
        (
            "linalg.unpack %a inner_dims_pos = [0] inner_tiles = [4] into %c : {in0} -> {out}",
            [(2, 3, 4), (7, 3)],
            lambda a, c: a.transpose(0, 2, 1).reshape(8, 3)[:7],
        ),
        (
            "tensor.extract_slice %a[1, 2, 1] [2, 1, 2] [1, 1, 2] : {in0} to {out}",
            [(3, 4, 5), (2, 2)],
            lambda a, c: a[1:3, 2, 1:5:2],
        ),
        ("tensor.concat dim(1) %a, %b : ({ins}) -> {out}", [(2, 1), (2, 3), (2, 4)], lambda a, b, c: np.hstack([a, b])),
    ],
)
def test_against_numpy_a_few_elements_at_a_time(op, shapes, numpy, monkeypatch):
    monkeypatch.setattr(loops, "_BLOCK_ELEMENTS", 8)
    inputs = [whole(*shape) for shape in shapes]
    interval = evaluate(one_op(op, shapes[-1], *shapes[:-1]), *inputs)
    assert interval.is_point
    assert np.array_equal(interval.low, numpy(*inputs))


def test_softmax_is_bounded_closely():
    x = RANDOM.standard_normal((3, 50)).astype(np.float32)
    interval = evaluate(
        one_op("linalg.softmax dimension(1) ins(%a : {ins}) outs(%c : {out}) -> {out}", *[(3, 50)] * 2), x, x
    )
    weights = np.exp(x - x.max(1, keepdims=True))
    result = weights / weights.sum(1, keepdims=True)
    assert holds(interval, result)
    assert measure(result * np.float32(1 + 2**-16), interval).wrong.all()


@given(st.sampled_from([name for name in FLOAT_DTYPES if name not in ("f64", "f8E8M0FNU")]), hard_floats("f32"))
def test_rounding_is_that_of_ml_dtypes(name, value):
    with np.errstate(all="ignore"):
        expected = np.array(value).astype(FLOAT_DTYPES[name]).astype(np.float64)
        got = round_to(np.array(value, np.float64), FLOAT_DTYPES[name])
    assert np.array_equal(got, expected, equal_nan=True) or np.isnan(value)  # the narrowest formats have no NaN


FLOAT_INSTRUCTIONS = {
    (target.name, each.a, each.b, each.c, each.arithmetic): each
    for target in all_targets()
    if target.measured
    for each in instructions_of(target)
    if each.c != "i32" and each.a == each.b != "xf32" and each.blocks == 1 and not each.scaled
}


@pytest.mark.parametrize("instruction", FLOAT_INSTRUCTIONS.values(), ids=lambda each: f"{each.target}-{each}")
def test_the_bound_holds_every_matrix_core_and_exact_inputs_are_exact(instruction):
    m, n, k, target = instruction.m, instruction.n, 2 * instruction.k, instruction.target
    text = sources.matmul(m, n, k, instruction.a, instruction.b, instruction.c, accumulate=True)
    exact, random = seeded_trials(source_of(text), Tolerance(target))
    assert exact.kind == "exact"
    assert all(interval.is_point for interval in exact.expected.values())
    # Magnitudes that differ widely, down to subnormals, are what alignment and flushing hurt most.
    spread = [(x * 2.0 ** RANDOM.integers(-16, 1, x.shape)).astype(x.dtype) for x in random.inputs.values()]
    for inputs in (exact.inputs.values(), random.inputs.values(), spread):
        result = simgpu.mma(instruction.mnemonic, *inputs, target=target.name)
        assert holds(evaluate(text, *inputs, target=target.name), result)


def test_one_misplaced_element_fails_even_with_a_narrow_accumulator():
    text = sources.matmul(16, 16, 64, "f16", c="f16")
    exact, _ = seeded_trials(source_of(text), Tolerance(find_target("gfx1100")))
    (a, b), (interval,) = (values.astype(np.float32) for values in exact.inputs.values()), exact.expected.values()
    assert holds(interval, (a @ b).astype(np.float16))
    other = np.flatnonzero(a[3] != a[3, 0])[0]
    a[3, 0] = a[3, other]
    assert measure((a @ b).astype(np.float16), interval).wrong[3].all()


def test_the_bound_tells_a_lost_precision_from_another_order():
    a, b = RANDOM.standard_normal((2, 64, 64)).astype(np.float16)
    interval = evaluate(sources.matmul(64, 64, 64), a, b)
    products = a.astype(np.float32)[:, :, None] * b
    assert holds(interval, np.cumsum(products, 1)[:, -1])
    assert holds(interval, np.cumsum(np.sort(products, 1), 1)[:, -1])
    rounded = a.astype(ml_dtypes.bfloat16).astype(np.float32) @ b.astype(np.float32)
    assert measure(rounded, interval).wrong.mean() > 0.9


def test_a_narrowing_must_round_to_nearest():
    x = RANDOM.standard_normal(100).astype(np.float32)
    narrow = "%result = arith.truncf %x : tensor<100xf32> to tensor<100xf16>"
    interval = evaluate(sources.function([("x", "tensor<100xf32>")], "tensor<100xf16>", narrow), x)
    assert np.array_equal(interval.low, x.astype(np.float16))
    assert interval.is_point


def test_what_it_cannot_evaluate_is_refused_by_name_and_line():
    text = one_op('"made.up"(%a) : ({in0}) -> {out}', (2,), (2,))
    with pytest.raises(simgpu.InputError, match=r"line 2: made\.up: the NumPy reference does not evaluate it"):
        evaluate(text, whole(2), whole(2))


@pytest.mark.conformance
@pytest.mark.parametrize("case", sorted((SHARED / "corpus").glob("iree-*/data.npz")), ids=lambda path: path.parent.name)
def test_the_corpus_expects_what_the_reference_allows(case, monkeypatch):
    description, data = json.loads(case.with_name("case.json").read_text()), np.load(case)
    buffers = {argument["name"]: argument for argument in description["args"] if argument["kind"] == "buffer"}
    *inputs, output = buffers
    arrays = [data[name].view("i1" if "packed" in buffers[name] else buffers[name]["dtype"]) for name in inputs]
    interval = evaluate(case.with_name("source.mlir").read_text(), *arrays, target=description["target"])
    assert holds(interval, data[f"expected_{output}"].astype(buffers[output]["dtype"]).reshape(interval.shape))
    assert not interval.unbounded.any()


def test_a_tiny_addend_breaks_a_tie():
    """The product lies halfway between two floats, and float64 cannot hold the sum."""
    source = sources.elementwise((1,), "%r = math.fma %x0, %x1, %x2 : f32", ("f32",) * 3)
    interval = evaluate(source, *np.float32([[1.5], [1 + 3 * 2.0**-23], [1e-30]]))
    assert holds(interval, np.float32([1.5 + 5 * 2.0**-23]))


def test_a_power_of_one_half_is_no_root():
    text = """func.func @f(%x: f32) -> f32 {
      %half = arith.constant 0.5 : f32
      %r = math.powf %x, %half : f32
      return %r : f32
    }"""
    assert evaluate(text, np.float32(-np.inf)).low == np.inf
    assert simgpu.parse(text, target="gfx942").launch(np.float32([-np.inf, 4])).results[0].tolist() == [np.inf, 2]


def test_the_bits_of_a_nan_are_open():
    cast = "%result = flow.tensor.bitcast %x : tensor<2xf32> -> tensor<4xi16>"
    interval = evaluate(sources.function([("x", "tensor<2xf32>")], "tensor<4xi16>", cast), np.float32([np.nan, 1]))
    assert (interval.low.tolist(), interval.high.tolist()) == ([-32768, -32768, 0, 0x3F80], [32767, 32767, 0, 0x3F80])


def test_f64_may_reach_fp8_through_f32():
    """In f32 it is the midpoint of 1 and 1.125, which rounds to even."""
    allowed = evaluate(sources.truncation((2,), "f8E4M3FN", "f64"), np.array([1.0625 + 2**-40, 1.0625 + 2**-20]))
    assert (allowed.wide().low.tolist(), allowed.wide().high.tolist()) == ([1, 1.125], [1.125, 1.125])


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_widens_without_a_warning():
    assert np.isnan(widen(np.uint32([0x7F800001]).view(np.float32))).all()


@pytest.mark.parametrize(
    ("operation", "inputs", "fast"),
    [("math.sqrt %x0", [2.0**-130], 0), ("arith.divf %x0, %x1", [2.0**126, 1.5 * 2**127], 0)],
)
def test_afn_allows_the_bare_instructions_range_and_no_more(operation, inputs, fast):
    def allowed(flags, *values):
        source = sources.elementwise((1,), f"%r = {operation} {flags} : f32", ("f32",) * len(inputs))
        return evaluate(source, *(np.float32([value]) for value in values))

    assert holds(allowed("fastmath<afn>", *inputs), np.float32([fast]))
    assert not holds(allowed("", *inputs), np.float32([fast]))
    ordinary = allowed("fastmath<afn>", *[9, 3][: len(inputs)])
    assert holds(ordinary, np.float32([3])) and not holds(ordinary, np.float32([3.0001]))


@pytest.mark.parametrize(
    ("body", "function"),
    [
        ("%low, %r = arith.mulsi_extended %x0, %x1 : i64", lambda a, b: a * b >> 64),
        ("%low, %r = arith.mului_extended %x0, %x1 : i64", lambda a, b: (a % 2**64) * (b % 2**64) >> 64),
        (
            "%sum, %carry = arith.addui_extended %x0, %x1 : i64, i1\n%r = arith.extui %carry : i1 to i64",
            lambda a, b: a % 2**64 + b % 2**64 >> 64,
        ),
        ("%r = math.ipowi %x0, %x1 : i64", lambda a, b: pow(a, abs(b), 2**64) * (b >= 0 or abs(a) == 1)),
        (
            """%less = arith.cmpi slt, %x0, %x1 : i64
            %r = scf.if %less -> i64 { scf.yield %x0 : i64 } else { scf.yield %x1 : i64 }""",
            min,
        ),
    ],
)
def test_wide_integers(body, function):
    values = [-(2**63), -3, -1, 1, 2, 7, 2**40 + 1, 2**63 - 1]
    a, b = np.repeat(values, 8), np.tile(values, 8)
    result = evaluate(sources.elementwise((64,), body, ("i64", "i64"), "i64"), a, b)
    assert result.is_point
    assert [each % 2**64 for each in result.low.tolist()] == [function(int(x), int(y)) % 2**64 for x, y in zip(a, b)]


@pytest.mark.parametrize(
    ("name", "holders"), [("isnan", [0]), ("isinf", [1]), ("isfinite", [2, 3, 4]), ("isnormal", [4])]
)
def test_classes_of_floats(name, holders):
    source = sources.elementwise((5,), f"%r = math.{name} %x0 : f32", ("f32",), "i1")
    result = evaluate(source, np.float32([np.nan, -np.inf, 0, 1e-40, -3]))
    assert result.is_point and np.flatnonzero(result.low).tolist() == holders


def test_loops_and_single_elements():
    """Counts the halvings of each element."""
    source = """func.func @f(%x: tensor<3xi32>) -> tensor<3xi32> {
      %first = arith.constant 0 : index
      %step = arith.constant 1 : index
      %end = arith.constant 3 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %r = scf.for %i = %first to %end step %step iter_args(%all = %x) -> tensor<3xi32> {
        %own = tensor.extract %all[%i] : tensor<3xi32>
        %left, %count = scf.while (%a = %own, %n = %zero) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi sgt, %a, %zero : i32
          scf.condition(%more) %a, %n : i32, i32
        } do {
        ^bb0(%a: i32, %n: i32):
          %half = arith.shrsi %a, %one : i32
          %next = arith.addi %n, %one : i32
          scf.yield %half, %next : i32, i32
        }
        %new = tensor.insert %count into %all[%i] : tensor<3xi32>
        scf.yield %new : tensor<3xi32>
      }
      return %r : tensor<3xi32>\n}"""
    assert evaluate(source, np.int32([0, 5, 1024])).low.tolist() == [0, 3, 11]
