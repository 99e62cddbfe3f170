"""Arithmetic on sizes that only a launch will know, as affine expressions. A truth value is 0 or 1."""

from collections.abc import Callable, Iterable
from functools import partial, reduce

from simgpu.ir.affine import Binary, Expr, evaluate, fold
from simgpu.ir.mlir.maps import combined
from simgpu.lowering.plan import MAX_SIZE

_HUGE = 2**62  # beyond any size


def apply(operator: str, left: Expr, right: Expr) -> Expr:
    if isinstance(left, int) and isinstance(right, int) and right:
        return int(evaluate(Binary(operator, left, right), ()))
    return 0 if operator == "*" and 0 in (left, right) else combined(operator, left, right)


add, multiply = partial(apply, "+"), partial(apply, "*")


def subtract(left: Expr, right: Expr) -> Expr:
    return 0 if left == right else add(left, multiply(right, -1))


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(multiply, [1, *factors])


def _bounds(expr: Expr) -> tuple[int, int]:
    def join(operator: str, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        if operator not in ("+", "*") and right[0] < 1:
            return -_HUGE, _HUGE
        corners = [evaluate(Binary(operator, a, b), ()) for a in left for b in right]
        return (0, right[1] - 1) if operator == "mod" else (min(corners), max(corners))

    return fold(expr, lambda leaf: (leaf, leaf) if isinstance(leaf, int) else (1, MAX_SIZE), join)


def less(left: Expr, right: Expr) -> Expr:
    """Most comparisons are settled now, since each symbol is at least 1. The rest take the sign of the difference."""
    difference = subtract(left, right)
    least, most = _bounds(difference)
    return 1 if most < 0 else 0 if least >= 0 else multiply(apply("floordiv", difference, _HUGE), -1)


def _differ(left: Expr, right: Expr) -> Expr:
    return add(less(left, right), less(right, left))


def select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    return chosen if condition == 1 else add(otherwise, multiply(condition, subtract(chosen, otherwise)))


# By the name of an operation of `arith`, or of a predicate.
SIGNED: dict[str, Callable[..., Expr]] = {
    "addi": add,
    "subi": subtract,
    "muli": multiply,
    "floordivsi": partial(apply, "floordiv"),
    "ceildivsi": partial(apply, "ceildiv"),
    "maxsi": lambda a, b: select(less(a, b), b, a),
    "minsi": lambda a, b: select(less(a, b), a, b),
    "select": select,
    "eq": lambda a, b: subtract(1, _differ(a, b)),
    "ne": _differ,
    "slt": less,
    "sgt": lambda a, b: less(b, a),
    "sle": lambda a, b: subtract(1, less(b, a)),
    "sge": lambda a, b: subtract(1, less(a, b)),
}
# These hold only if no operand is negative.
UNSIGNED: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("divsi", "divui"), SIGNED["floordivsi"]),
    **dict.fromkeys(("remsi", "remui"), partial(apply, "mod")),
    **{f"{name}ui": SIGNED[f"{name}si"] for name in ("ceildiv", "max", "min")},
    **{f"u{name}": SIGNED[f"s{name}"] for name in ("lt", "gt", "le", "ge")},
}
LOGICAL: dict[str, Callable[..., Expr]] = {
    "andi": multiply,
    "ori": lambda a, b: select(a, 1, b),
    "xori": _differ,
    "extui": lambda a: a,
}
