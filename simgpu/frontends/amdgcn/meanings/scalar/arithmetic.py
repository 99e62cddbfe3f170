"""Integer arithmetic, shifts and comparisons."""

import operator
from collections.abc import Callable
from typing import Any

from simgpu.frontends.amdgcn.meanings.scalar.forms import scalar
from simgpu.frontends.amdgcn.terms import Bit, Signed, Unsigned, add_with_carry, subtract_with_borrow

_ORDERS = {
    "eq": operator.eq,
    "lg": operator.ne,
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
}


@scalar("s_add_u32", "s_add_co_u32")
def add_u32(a: Unsigned, b: Unsigned) -> tuple[Unsigned, Bit]:
    return add_with_carry(a, b)


@scalar("s_sub_u32", "s_sub_co_u32")
def sub_u32(a: Unsigned, b: Unsigned) -> tuple[Unsigned, Bit]:
    return subtract_with_borrow(a, b)


@scalar("s_addc_u32", "s_add_co_ci_u32")
def addc(a: Unsigned, b: Unsigned, carry: Bit) -> tuple[Unsigned, Bit]:
    return add_with_carry(a, b, carry)


@scalar("s_subb_u32", "s_sub_co_ci_u32")
def subb(a: Unsigned, b: Unsigned, borrow: Bit) -> tuple[Unsigned, Bit]:
    return subtract_with_borrow(a, b, borrow)


@scalar("s_add_i32", "s_add_co_i32")
@scalar("s_addk_i32", "s_addk_co_i32", accumulates=True)
def add_i32(a: Signed, b: Signed) -> tuple[Signed, Bit]:
    total = a + b
    return total, (total < a) ^ (b < 0)


@scalar("s_sub_i32", "s_sub_co_i32")
def sub_i32(a: Signed, b: Signed) -> tuple[Signed, Bit]:
    difference = a - b
    return difference, (difference > a) ^ (b < 0)


@scalar("s_add_nc_u64")
def add_u64(a: Unsigned, b: Unsigned) -> Unsigned:
    return a + b


@scalar("s_sub_nc_u64")
def sub_u64(a: Unsigned, b: Unsigned) -> Unsigned:
    return a - b


@scalar("s_mul_i32", "s_mul_u64")
@scalar("s_mulk_i32", accumulates=True)
def mul(a: Signed, b: Signed) -> Signed:
    return a * b


@scalar("s_mul_hi_u32")
def mul_hi_u32(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.high_product(b)


@scalar("s_mul_hi_i32")
def mul_hi_i32(a: Signed, b: Signed) -> Signed:
    return a.high_product(b)


@scalar("s_min_i32")
def min_i32(a: Signed, b: Signed) -> tuple[Signed, Bit]:
    return a.min(b), a < b


@scalar("s_min_u32")
def min_u32(a: Unsigned, b: Unsigned) -> tuple[Unsigned, Bit]:
    return a.min(b), a < b


@scalar("s_max_i32")
def max_i32(a: Signed, b: Signed) -> tuple[Signed, Bit]:
    return a.max(b), a >= b


@scalar("s_max_u32")
def max_u32(a: Unsigned, b: Unsigned) -> tuple[Unsigned, Bit]:
    return a.max(b), a >= b


@scalar("s_abs_i32", tests=True)
def absolute(a: Signed) -> Signed:
    return a.max(-a)


@scalar("s_absdiff_i32", tests=True)
def absdiff(a: Signed, b: Signed) -> Signed:
    return absolute(a - b)


@scalar("s_lshl_b32", "s_lshl_b64", tests=True)
def lshl(a: Unsigned, amount: Unsigned) -> Unsigned:
    return a << amount


@scalar("s_lshr_b32", "s_lshr_b64", tests=True)
def lshr(a: Unsigned, amount: Unsigned) -> Unsigned:
    return a >> amount


@scalar("s_ashr_i32", "s_ashr_i64", tests=True)
def ashr(a: Signed, amount: Unsigned) -> Signed:
    return a >> amount


def _shift_and_add(amount: int) -> None:
    @scalar(f"s_lshl{amount}_add_u32")
    def lshl_add(a: Unsigned, b: Unsigned) -> tuple[Unsigned, Bit]:
        total, carry = add_with_carry(a << amount, b)
        return total, carry | (a >> 32 - amount != 0)


def _comparison(name: str, holds: Callable[[Any, Any], Bit]) -> None:
    @scalar(f"s_cmp_{name}_i32")
    @scalar(f"s_cmpk_{name}_i32", accumulates=True)
    def signed(a: Signed, b: Signed) -> Bit:
        return holds(a, b)

    @scalar(f"s_cmp_{name}_u32", *[f"s_cmp_{name}_u64"] * (name in ("eq", "lg")))
    @scalar(f"s_cmpk_{name}_u32", accumulates=True)
    def unsigned(a: Unsigned, b: Unsigned) -> Bit:
        return holds(a, b)


for _amount in range(1, 5):
    _shift_and_add(_amount)
for _name, _holds in _ORDERS.items():
    _comparison(_name, _holds)
