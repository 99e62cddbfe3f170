"""Integer arithmetic. A result is as wide as the first operand of its operator."""

from simgpu.frontends.amdgcn.meanings.vector.forms import each, packed, vector
from simgpu.frontends.amdgcn.terms import Bit, Signed, Unsigned, add_with_carry, subtract_with_borrow

# Sums


@vector(*each("v_add_{}", "u16 u32 nc_u16 nc_u32"), saturates=True)
@packed("v_pk_add_u16", saturates=True)
def add(a: Unsigned, b: Unsigned) -> Unsigned:
    return a + b


@vector(*each("v_add_{}", "i16 i32 nc_i16 nc_i32"), saturates=True)
@packed("v_pk_add_i16", saturates=True)
def add_signed(a: Signed, b: Signed) -> Signed:
    return a + b


@vector(*each("v_sub_{}", "u16 u32 nc_u16 nc_u32"), saturates=True)
@packed("v_pk_sub_u16", saturates=True)
def sub(a: Unsigned, b: Unsigned) -> Unsigned:
    return a - b


@vector(*each("v_sub_{}", "i16 i32 nc_i16 nc_i32"), saturates=True)
@packed("v_pk_sub_i16", saturates=True)
def sub_signed(a: Signed, b: Signed) -> Signed:
    return a - b


@vector(*each("v_subrev_{}", "u16 u32 nc_u32"), saturates=True)
def subrev(a: Unsigned, b: Unsigned) -> Unsigned:
    return b - a


@vector("v_add3_u32")
def add3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a + b + c


@vector("v_xad_u32")
def xad(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return (a ^ b) + c


@vector("v_add_lshl_u32")
def add_lshl(a: Unsigned, b: Unsigned, amount: Unsigned) -> Unsigned:
    return a + b << amount.low(5)


@vector("v_lshl_add_u32")
def lshl_add(a: Unsigned, amount: Unsigned, c: Unsigned) -> Unsigned:
    return (a << amount.low(5)) + c


@vector("v_lshl_add_u64")
def lshl_add_u64(a: Unsigned, amount: Unsigned, c: Unsigned) -> Unsigned:
    return (a << amount.low(3)) + c


# Carries


def _stopping(at: int, clamp: int, result: Unsigned, carry: Bit) -> tuple[Unsigned, Bit]:
    return (~carry).where(result, at) if clamp else result, carry


@vector("v_add_co_u32")
def add_co(a: Unsigned, b: Unsigned, *, clamp: int) -> tuple[Unsigned, Bit]:
    return _stopping(-1, clamp, *add_with_carry(a, b))


@vector("v_addc_co_u32", "v_add_co_ci_u32")
def add_co_ci(a: Unsigned, b: Unsigned, carry: Bit, *, clamp: int) -> tuple[Unsigned, Bit]:
    return _stopping(-1, clamp, *add_with_carry(a, b, carry))


@vector("v_sub_co_u32")
def sub_co(a: Unsigned, b: Unsigned, *, clamp: int) -> tuple[Unsigned, Bit]:
    return _stopping(0, clamp, *subtract_with_borrow(a, b))


@vector("v_subb_co_u32", "v_sub_co_ci_u32")
def sub_co_ci(a: Unsigned, b: Unsigned, borrow: Bit, *, clamp: int) -> tuple[Unsigned, Bit]:
    return _stopping(0, clamp, *subtract_with_borrow(a, b, borrow))


@vector("v_subrev_co_u32")
def subrev_co(a: Unsigned, b: Unsigned, *, clamp: int) -> tuple[Unsigned, Bit]:
    return sub_co(b, a, clamp=clamp)


@vector("v_subbrev_co_u32", "v_subrev_co_ci_u32")
def subrev_co_ci(a: Unsigned, b: Unsigned, borrow: Bit, *, clamp: int) -> tuple[Unsigned, Bit]:
    return sub_co_ci(b, a, borrow, clamp=clamp)


# Products


@vector("v_mul_lo_u16", "v_mul_lo_u32")
@packed("v_pk_mul_lo_u16")
def mul_lo(a: Unsigned, b: Unsigned) -> Unsigned:
    return a * b


@vector("v_mul_hi_u32")
def mul_hi(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.high_product(b)


@vector("v_mul_hi_i32")
def mul_hi_signed(a: Signed, b: Signed) -> Signed:
    return a.high_product(b)


@vector("v_mul_u32_u24", saturates=True)
def mul_u24(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.low(24) * b.low(24)


@vector("v_mul_i32_i24", saturates=True)
def mul_i24(a: Signed, b: Signed) -> Signed:
    return a.low(24) * b.low(24)


@vector("v_mul_hi_u32_u24")
def mul_hi_u24(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.low(24).high_product(b.low(24))


@vector("v_mul_hi_i32_i24")
def mul_hi_i24(a: Signed, b: Signed) -> Signed:
    return a.low(24).high_product(b.low(24))


@vector("v_mad_u32_u24", saturates=True)
def mad_u24(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.low(24) * b.low(24) + c


@vector("v_mad_i32_i24", saturates=True)
def mad_i24(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.low(24) * b.low(24) + c


@vector("v_mad_u16", "v_mad_legacy_u16", "v_mad_u32_u16", saturates=True)
@packed("v_pk_mad_u16", saturates=True)
def mad(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.resized(c.width) * b.resized(c.width) + c


@vector("v_mad_i16", "v_mad_legacy_i16", "v_mad_i32_i16", saturates=True)
@packed("v_pk_mad_i16", saturates=True)
def mad_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.resized(c.width) * b.resized(c.width) + c


@vector("v_mad_u64_u32", "v_mad_co_u64_u32")
def mad_u64(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> tuple[Unsigned, Bit]:
    return add_co(a.resized(64) * b.resized(64), c, clamp=clamp)


@vector("v_mad_i64_i32", "v_mad_co_i64_i32")
def mad_i64(a: Signed, b: Signed, c: Signed, *, clamp: int) -> tuple[Signed, Bit]:
    """The mask takes bit 64 of the sum, which is its true sign."""
    product = a.resized(64) * b.resized(64)
    total = product + c
    overflows = (total ^ product) & (total ^ c) < 0
    return overflows.where(c >> 63 ^ (1 << 63) - 1, total) if clamp else total, (total < 0) ^ overflows


# The least and the greatest


@vector("v_min_u16", "v_min_u32")
@packed("v_pk_min_u16")
def min2(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.min(b)


@vector("v_max_u16", "v_max_u32")
@packed("v_pk_max_u16")
def max2(a: Unsigned, b: Unsigned) -> Unsigned:
    return a.max(b)


@vector("v_min3_u16", "v_min3_u32")
def min3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.min(b).min(c)


@vector("v_max3_u16", "v_max3_u32")
def max3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.max(b).max(c)


@vector("v_med3_u16", "v_med3_u32")
def med3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.min(b).max(a.max(b).min(c))


@vector("v_minmax_u32")
def minmax(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.min(b).max(c)


@vector("v_maxmin_u32")
def maxmin(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a.max(b).min(c)


@vector("v_min_i16", "v_min_i32")
@packed("v_pk_min_i16")
def min2_signed(a: Signed, b: Signed) -> Signed:
    return a.min(b)


@vector("v_max_i16", "v_max_i32")
@packed("v_pk_max_i16")
def max2_signed(a: Signed, b: Signed) -> Signed:
    return a.max(b)


@vector("v_min3_i16", "v_min3_i32")
def min3_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.min(b).min(c)


@vector("v_max3_i16", "v_max3_i32")
def max3_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.max(b).max(c)


@vector("v_med3_i16", "v_med3_i32")
def med3_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.min(b).max(a.max(b).min(c))


@vector("v_minmax_i32")
def minmax_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.min(b).max(c)


@vector("v_maxmin_i32")
def maxmin_signed(a: Signed, b: Signed, c: Signed) -> Signed:
    return a.max(b).min(c)
