"""Integer operations against Python's ints."""

import math
import operator
import random
from fractions import Fraction
from itertools import product

import pytest

import simgpu
from tests.elementwise.kernels import findings, launch, result_of, run_op, undefined_where

WIDTHS = [1, 4, 8, 16, 24, 32, 48, 64]
UNSIGNED = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul,
    "andi": operator.and_, "ori": operator.or_, "xori": operator.xor, "minui": min, "maxui": max,
    "divui": operator.floordiv, "remui": operator.mod, "ceildivui": lambda a, b: -(-a // b),
}  # fmt: skip
SIGNED = {
    "minsi": min, "maxsi": max, "floordivsi": operator.floordiv, "ceildivsi": lambda a, b: -(-a // b),
    "divsi": lambda a, b: math.trunc(Fraction(a, b)), "remsi": lambda a, b: a - b * math.trunc(Fraction(a, b)),
}  # fmt: skip


def pairs(width):
    generator, top = random.Random(width), 1 << width - 1
    edges = [0, 1, 2, 3, width - 1, width, -1, -2, top, top - 1, top + 1, 1 << width // 2]
    values = {value % 2**width for value in edges + [generator.getrandbits(width) for _ in range(4)]}
    return list(product(sorted(values), repeat=2))


def signed(value, width):
    return value - (value >> width - 1 << width)


def operands(rows, width):
    return [(f"i{width}", column) for column in zip(*rows)]


@pytest.mark.parametrize("width", WIDTHS)
def test_arithmetic(width):
    for name, model in (UNSIGNED | SIGNED).items():
        rows = [row for row in pairs(width) if row[1] or not ("div" in name or "rem" in name)]
        read = [[signed(x, width) for x in row] for row in rows] if name in SIGNED else rows
        got = result_of(f"arith.{name}", operands(rows, width), f"i{width}")
        assert got.tolist() == [model(*row) % 2**width for row in read], name


@pytest.mark.parametrize("width", WIDTHS)
def test_comparisons_shifts_and_extended_results(width):
    rows, type = pairs(width), f"i{width}"
    signs = [(signed(a, width), signed(b, width)) for a, b in rows]
    for number, name in enumerate(["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]):
        got = result_of("arith.cmpi", operands(rows, width), "i1", f"predicate = {number}")
        assert got.tolist() == [getattr(operator, name[-2:])(*row) for row in (signs if name[0] == "s" else rows)]

    shifts = [(a, b % width) for a, b in rows]
    models = {"shli": operator.lshift, "shrui": operator.rshift, "shrsi": lambda a, n: signed(a, width) >> n}
    for name, model in models.items():
        got = result_of(f"arith.{name}", operands(shifts, width), type)
        assert got.tolist() == [model(*row) % 2**width for row in shifts], name

    for name, exact, second in [
        ("addui", [a + b for a, b in rows], 1),
        ("subui", [a - b for a, b in rows], 1),
        ("mului", [a * b for a, b in rows], width),
        ("mulsi", [a * b for a, b in signs], width),
    ]:
        low, high = run_op(f"arith.{name}_extended", operands(rows, width), [type, f"i{second}"]).results
        assert low.tolist() == [x % 2**width for x in exact], name
        assert high.tolist() == [(x >> width) % 2**second for x in exact], name


@pytest.mark.parametrize("width", WIDTHS)
def test_math(width):
    rows = pairs(width)
    values = [(b,) for _, b in rows[:16]]
    models = {
        "ctlz": lambda x: width - x.bit_length(),
        "cttz": lambda x: (x & -x).bit_length() - 1 if x else width,
        "ctpop": int.bit_count,
        "absi": lambda x: abs(signed(x, width)),
    }
    for name, model in models.items():
        assert result_of(f"math.{name}", operands(values, width), f"i{width}").tolist() == [model(*x) for x in values]
    powers = [pow(a, b, 2**width) if signed(b, width) >= 0 or abs(signed(a, width)) == 1 else 0 for a, b in rows]
    assert result_of("math.ipowi", operands(rows, width), f"i{width}").tolist() == powers


@pytest.mark.parametrize(("narrow", "wide"), [(1, 8), (1, 4), (4, 32), (8, 24), (24, 32), (32, 64), (48, 64)])
def test_casts(narrow, wide):
    small, large = ([(b,) for _, b in pairs(width)[:16]] for width in (narrow, wide))
    extended = [signed(x, narrow) % 2**wide for (x,) in small]
    assert result_of("arith.extsi", operands(small, narrow), f"i{wide}").tolist() == extended
    assert result_of("arith.extui", operands(small, narrow), f"i{wide}").tolist() == [x for (x,) in small]
    assert result_of("arith.trunci", operands(large, wide), f"i{narrow}").tolist() == [x % 2**narrow for (x,) in large]
    for flag, read in (("nsw", signed), ("nuw", lambda x, _: x)):
        got = undefined_where("arith.trunci", operands(large, wide), f"i{narrow}", overflow(flag))
        assert got == [read(x % 2**narrow, narrow) != read(x, wide) for (x,) in large]
    negative = [signed(x, narrow) < 0 for (x,) in small]
    assert undefined_where("arith.extui", operands(small, narrow), f"i{wide}", "nonNeg") == negative


def overflow(flag):
    return f"overflowFlags = #arith.overflow<{flag}>"


@pytest.mark.parametrize("width", WIDTHS)
def test_broken_promises_are_undefined_exactly_where_they_are_broken(width):
    rows, type, top = pairs(width), f"i{width}", 1 << width - 1
    signs = [(signed(a, width), signed(b, width)) for a, b in rows]

    def undefined(name, properties=""):
        return undefined_where(f"arith.{name}", operands(rows, width), type, properties)

    for name in ("addi", "subi", "muli"):
        assert undefined(name, overflow("nuw")) == [not 0 <= UNSIGNED[name](*row) < 2 * top for row in rows], name
        assert undefined(name, overflow("nsw")) == [not -top <= UNSIGNED[name](*row) < top for row in signs], name
        assert not any(undefined(name))
    assert undefined("shli") == [n >= width for _, n in rows]
    assert undefined("shli", overflow("nuw")) == [n >= width or a << n >= 2 * top for a, n in rows]
    assert undefined("shli", overflow("nsw")) == [
        n >= width or not -top <= signed(a, width) << n < top for a, n in rows
    ]
    assert undefined("shrsi", "isExact") == [n >= width or a % 2**n != 0 for a, n in rows]
    assert undefined("divui", "isExact") == [b == 0 or a % b != 0 for a, b in rows]
    assert undefined("divsi") == [b == 0 or (a, b) == (-top, -1) for a, b in signs]
    assert undefined("remsi") == undefined("divsi")


def test_poison_is_a_fault_only_if_it_is_stored():
    body = "%r = arith.divui %a, %b : i32\n%zero = arith.constant 0 : i32\n%ok = arith.cmpi ne, %b, %zero : i32"
    arguments = {"%a: i32": [6, 6], "%b: i32": [3, 0]}
    assert findings(body, arguments, "%r", "i32") == ["poison"]
    assert findings(body, arguments, "%r", "i32", guard="%ok") == []


def test_the_index_dialect():
    body = """
      %x = "index.casts"(%a) : (i32) -> index
      %two = "index.constant"() <{value = 2 : index}> : () -> index
      %floor = "index.floordivs"(%x, %two) : (index, index) -> index
      %half = "index.shru"(%x, %two) : (index, index) -> index
      %less = "index.cmp"(%x, %two) <{pred = #index<cmp_predicate slt>}> : (index, index) -> i1
      %rest = arith.remui %x, %two : index"""
    run = launch(
        body, {"%a: i32": [2**32 - 7, 9]}, {"%floor": "index", "%half": "index", "%less": "i1", "%rest": "index"}
    )
    assert [result.tolist() for result in run.results] == [[2**64 - 4, 4], [2**62 - 2, 2], [True, False], [1, 1]]


def test_arithmetic_on_wider_integers_is_refused():
    with pytest.raises(simgpu.InputError, match=r"arith\.extui: .* more than 64 bits"):
        launch("%r = arith.extui %a : i64 to i128", {"%a: i64": [1]}, {"%r": "i128"})
