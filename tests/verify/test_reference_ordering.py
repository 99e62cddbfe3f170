"""The reference's sorts, searches, scans, gathers and scatters, against plain Python."""

import operator
from itertools import accumulate, product

import numpy as np
import pytest

from simgpu.errors import InputError
from simgpu.verify.reference import Tolerance
from simgpu.verify.trials import all_trials, seeded_trials
from tests.lowering.sources import tensor
from tests.verify.test_reference import holds, source_of

NAMES = {"float32": "f32", "int32": "i32", "int8": "i8"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def type_of(array):
    return tensor(array.shape, NAMES[array.dtype.name])


def region(arguments, body, type):
    names = ", ".join(f"%{name}: {type}" for name, type in zip("abcd", arguments))
    return f"{{ ^bb0({names}):\n{body}\niree_linalg_ext.yield %r : {type} }}"


def comparing(predicate, *payload):
    return region(["f32", "f32", *payload, *payload], f"%r = arith.cmpf {predicate}, %a, %b : f32", "i1")


def program(head, ins, outs, tail, before=""):
    """One operation on the function's arguments. `before` may make %y of the first, to take its place."""
    arrays = [*ins, *outs]
    names = ["%y" if before else "%x0", *(f"%x{at}" for at in range(1, len(arrays)))]
    given, results = (", ".join(map(type_of, each)) for each in (ins, outs))
    return f"""func.func @f({", ".join(f"%x{at}: {type_of(each)}" for at, each in enumerate(arrays))}) -> ({results}) {{
      {before}
      %out:{len(outs)} = iree_linalg_ext.{head} ins({", ".join(names[: len(ins)])} : {given})
          outs({", ".join(names[len(ins) :])} : {results}) {tail} -> {results}
      return {", ".join(f"%out#{at}" for at in range(len(outs)))} : {results}\n}}"""


def results_of(text, *arrays):
    source = source_of(text)
    return list(source.evaluate(dict(zip(source.inputs, arrays, strict=True)), Tolerance()).results.values())


def run(head, ins, outs, tail="", before=""):
    return results_of(program(head, ins, outs, tail, before), *ins, *outs)


def exactly(interval):
    assert np.array_equal(interval.low, interval.high)
    return interval.low.tolist()


@pytest.mark.parametrize("length", [1, 2, 3, 7, 16, 37])
@pytest.mark.parametrize("predicate", ["ogt", "oge", "olt"])
def test_sort(random, length, predicate):
    keys, labels = random.standard_normal((length, 3), np.float32), random.integers(99, size=(length, 3), dtype="i4")
    got = run("sort dimension(0)", [keys, labels], [keys * 0, labels * 0], comparing(predicate, "i32"))
    for column in range(3):
        pairs = sorted(zip(keys[:, column].tolist(), labels[:, column].tolist()), reverse=predicate != "olt")
        assert list(zip(*(np.transpose(exactly(each))[column] for each in got))) == pairs


def test_only_what_ties_or_meets_a_nan_is_left_open_by_a_sort():
    keys, labels = np.float32([[5, 1, 5, 7], [1, np.nan, 0, 2]]), np.int32([[10, 20, 30, 40]] * 2)
    values, moved = run("sort dimension(1)", [keys, labels], [keys, labels], comparing("olt", "i32"))
    assert values.low[0].tolist() == values.high[0].tolist() == [1, 5, 5, 7] and values.unbounded[1].all()
    assert (moved.low.tolist(), moved.high.tolist()) == ([[20, 10, 10, 40], [10] * 4], [[20, 30, 30, 40], [40] * 4])


def test_keys_that_rounding_may_reorder_leave_their_labels_open():
    keys, labels = np.float32([3, 1 + 2**-23, 1, 0]), np.int32([0, 1, 2, 3])
    before = f"%y = math.exp %x0 : {type_of(keys)}"
    _, moved = run("sort dimension(0)", [keys, labels], [keys, labels], comparing("olt", "i32"), before)
    assert (moved.low.tolist(), moved.high.tolist()) == ([3, 1, 1, 0], [3, 2, 2, 0])


@pytest.mark.parametrize("is_filled", [True, False])
def test_top_k_takes_the_first_of_equals(random, is_filled):
    values = random.integers(9, size=(5, 21)).astype(np.float32)
    starts = np.full((5, 4), -np.inf, np.float32) if is_filled else random.uniform(0, 12, (5, 4)).astype(np.float32)
    best, where = run("topk dimension(1)", [values], [starts, np.full((5, 4), 99, np.int32)], comparing("ogt"))
    for row, start, got in zip(values.tolist(), starts.tolist(), zip(exactly(best), exactly(where))):
        kept = [(value, -99) for value in start]
        for at, value in enumerate(row):
            sinking = value, -at
            for place in range(4):
                sinking, kept[place] = sorted([sinking, kept[place]])
        assert got == ([value for value, _ in kept], [-at for _, at in kept])


def test_the_second_top_k_fixes_an_order_only_if_it_says_so():
    values, start = np.float32([2, 9, 4, 7, 1]), np.full(3, -np.inf, np.float32)
    assert exactly(run("topk_v2 dimension(0) is_sorted", [values], [start], comparing("ogt"))[0]) == [9, 7, 4]
    (best,) = run("topk_v2 dimension(0)", [values], [start], comparing("ogt"))
    assert holds(best, np.float32([4, 9, 7])) and not holds(best, np.float32([2, 9, 7]))


@pytest.mark.parametrize("length", [1, 6, 33])
def test_arg_compare_takes_the_first_of_equals(random, length):
    values = random.integers(9, size=(length, 7)).astype(np.float32)
    outs = [np.full(7, -np.inf, np.float32), np.zeros(7, np.int32)]
    best, where = run("arg_compare dimension(0)", [values], outs, comparing("ogt"))
    assert (exactly(best), exactly(where)) == (values.max(0).tolist(), values.argmax(0).tolist())


def test_arg_compare_allows_either_where_the_first_of_equals_has_the_higher_index():
    ins, outs = [np.float32([[3, 3], [3, 3]]), np.int32([[8, 5], [5, 8]])], [np.zeros(2, "f4"), np.zeros(2, "i4")]
    _, where = run("arg_compare dimension(1)", ins, outs, comparing("ogt"))
    assert (where.low.tolist(), where.high.tolist()) == ([5, 5], [8, 5])


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize(
    ("name", "function"), [("addf", operator.add), ("mulf", operator.mul), ("maximumf", max), ("subf", operator.sub)]
)
def test_scan(random, name, function, inclusive):
    values, start = random.standard_normal((3, 11), np.float32), random.standard_normal(3, np.float32)
    head, body = f"scan dimension(1) inclusive({str(inclusive).lower()})", f"%r = arith.{name} %a, %b : f32"
    totals, last = run(head, [values], [values * 0, start], region(["f32"] * 2, body, "f32"))
    rows = [row if inclusive else [first, *row[:-1]] for row, first in zip(values, start)]
    expected = np.float32([list(accumulate(row, function)) for row in rows])
    assert holds(totals, expected) and holds(last, expected[:, -1])
    assert not holds(totals, expected * np.float32(1.001))


@pytest.mark.parametrize("axes", [[0], [1, 0]])
@pytest.mark.parametrize("masked", [False, True])
def test_gather_and_scatter(random, axes, masked):
    table = random.integers(99, size=(4, 5, 3)).astype(np.float32)
    indices = np.stack([random.integers(table.shape[axis], size=(2, 6), dtype="i4") for axis in axes], -1)
    slices = random.integers(99, size=(2, 6, *table.shape[len(axes) :])).astype(np.float32)
    mask = random.integers(1 - masked, 2, (2, 6), dtype="i1")
    indices[mask == 0] = 1000
    gathered, scattered = slices.copy(), table.copy()
    for batch in filter(mask.item, product(range(2), range(6))):
        place = tuple(indices[batch][axes.index(axis)] for axis in range(len(axes)))
        gathered[batch], scattered[place] = table[place], slices[batch] - scattered[place]
    rest, combiner = [indices, *[mask] * masked], region(["f32"] * 2, "%r = arith.subf %a, %b : f32", "f32")
    assert exactly(run(f"gather dimension_map = {axes}", [table, *rest], [slices])[0]) == gathered.tolist()
    head = f"scatter dimension_map = {axes} unique_indices(false)"
    assert exactly(run(head, [slices, *rest], [table], combiner)[0]) == scattered.tolist()


OVERWRITE = "{ ^bb0(%a: f32, %b: f32):\niree_linalg_ext.yield %a : f32 }"
UNIQUE = "scatter dimension_map = [0] unique_indices(true)"


def test_a_scatter_leaves_open_what_breaks_its_promise_and_refuses_a_stray_index():
    updates, table = np.float32([1, 2, 3]), np.zeros(4, np.float32)
    (result,) = run(UNIQUE, [updates, np.int32([2, 0, 2])], [table], OVERWRITE)
    assert result.unbounded.tolist() == [False, False, True, False] and result.low[0] == 2
    with pytest.raises(InputError, match="out of bounds"):
        run(UNIQUE, [updates, np.int32([2, 0, -1])], [table], OVERWRITE)


def test_a_scatter_may_add_in_any_order():
    updates, adding = np.float32([2**24, 1, 1, -(2**24)]), region(["f32"] * 2, "%r = arith.addf %b, %a : f32", "f32")
    (total,) = run(UNIQUE.replace("true", "false"), [updates, np.zeros(4, "i4")], [np.float32([0, 5])], adding)
    assert holds(total, np.float32([0, 5])) and holds(total, np.float32([2, 5])) and total.low[1] == total.high[1]


def test_made_up_indices_differ_where_they_must_and_reach_every_row():
    ins, head = [np.zeros(24, "f4"), np.zeros((24, 2), "i4")], UNIQUE.replace("[0]", "[1, 0]")
    source = source_of(program(head, ins, [np.zeros((2, 12), "f4")], OVERWRITE))
    for trial in all_trials(source, Tolerance(), 0):
        assert sorted(map(tuple, trial.inputs[source.inputs[1]].tolist())) == list(product(range(12), range(2)))


def test_made_up_indices_shrink_until_what_is_computed_from_them_fits():
    ins = [np.zeros((8, 2), "f4"), np.zeros(30, "i4")]
    text = program("gather dimension_map = [0]", ins, [np.zeros((30, 2), "f4")], "")
    text = text.replace("%out:1", "%twice = arith.addi %x1, %x1 : tensor<30xi32>\n%out:1").replace(
        "%x1 : tensor<8", "%twice : tensor<8"
    )
    assert all("indices below 4" in trial.description for trial in seeded_trials(source_of(text), Tolerance()))


def test_stages_of_butterflies_make_a_fourier_transform(random):
    stages = "".join(
        f"""%s{n} = arith.constant {n + 1} : index
        %a{n + 1}, %b{n + 1} = iree_linalg_ext.fft ins(%s{n} : index) outs(%a{n}, %b{n} : !t, !t) : !t, !t\n"""
        for n in range(3)
    )
    text = f"func.func @f(%a0: !t, %b0: !t) -> (!t, !t) {{ {stages} return %a3, %b3 : !t, !t\n}}"
    parts = random.standard_normal((2, 5, 8), np.float32)
    got = results_of(text.replace("!t", "tensor<5x8xf32>"), *parts[..., [0, 4, 2, 6, 1, 5, 3, 7]])
    expected = np.fft.fft(parts[0].astype(float) + 1j * parts[1])
    for interval, part in zip(got, (expected.real, expected.imag)):
        assert holds(interval, part) and (interval.high - interval.low).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "last", "expected"),
    [("map_load", "%pad : index, f32", [3, 4, -1, -1]), ("map_store", "%fits : index, i1", [0, 0, 1, 2])],
)
def test_mapped_moves(name, last, expected):
    text = f"""func.func @f(%x: !t, %y: !t) -> !t {{
      %r = iree_linalg_ext.{name} %x into %y {{
      ^bb0(%i: index):
        %two = arith.constant 2 : index
        %pad = arith.constant -1.0 : f32
        %fits = arith.cmpi slt, %i, %two : index
        %j = arith.addi %i, %two : index
        iree_linalg_ext.yield %j, {last}
      }} : !t into !t -> !t
      return %r : !t\n}}""".replace("!t", "tensor<4xf32>")
    assert exactly(results_of(text, np.float32([1, 2, 3, 4]), np.zeros(4, np.float32))[0]) == expected
