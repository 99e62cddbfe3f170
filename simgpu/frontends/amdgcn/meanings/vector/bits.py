"""Logic, shifts, bit fields and counts.

A shift's amount is cut to the bits that count, since the others may well be undefined.
"""

from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.meanings.vector.forms import each, packed, vector
from simgpu.frontends.amdgcn.terms import AnyInteger, Signed, Unsigned
from simgpu.hardware import lanes, octets
from simgpu.numerics.convert import PRNG_TAPS
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I1, I16, I32, VectorType

_HALVES = {0x0100: (1, 0), 0x0302: (1, 16), 0x0504: (0, 0), 0x0706: (0, 16)}  # by selectors: a source and a first bit

# Logic


@vector("v_not_b16", "v_not_b32")
def not_(a: Unsigned) -> Unsigned:
    return ~a


@vector("v_and_b16", "v_and_b32")
def and_(a: Unsigned, b: Unsigned) -> Unsigned:
    return a & b


@vector("v_or_b16", "v_or_b32")
def or_(a: Unsigned, b: Unsigned) -> Unsigned:
    return a | b


@vector("v_xor_b16", "v_xor_b32")
def xor(a: Unsigned, b: Unsigned) -> Unsigned:
    return a ^ b


@vector("v_xnor_b32")
def xnor(a: Unsigned, b: Unsigned) -> Unsigned:
    return ~(a ^ b)


@vector("v_or3_b32")
def or3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a | b | c


@vector("v_xor3_b32")
def xor3(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a ^ b ^ c


@vector("v_and_or_b32")
def and_or(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    return a & b | c


@vector("v_bfi_b32")
def bfi(mask: Unsigned, new: Unsigned, old: Unsigned) -> Unsigned:
    return old.like(old.build.elementwise(Opcode.BFI, old.value, new.value, mask.value))


@vector("v_bitop3_b16", "v_bitop3_b32")
def bitop3(a: Unsigned, b: Unsigned, c: Unsigned, *, bitop3: int) -> Unsigned:
    """The modifier is a truth table, whose index has a's bit on top."""
    return _from_table([a, b, c], bitop3)


def _from_table(terms: Sequence[Unsigned], table: int) -> Unsigned:
    """Splits on the first term. A term that makes no difference is not read."""
    first, *others = terms
    size = 1 << len(others)
    ones = (1 << size) - 1
    when_set, when_clear = table >> size, table & ones
    if not others:
        return ~first if table == 1 else first if table == 2 else first.like(first.beside(-when_set))
    if when_set == when_clear:
        return _from_table(others, when_set)
    if when_set ^ when_clear == ones:
        return first ^ _from_table(others, when_clear)
    then, otherwise = _from_table(others, when_set), _from_table(others, when_clear)
    if when_clear == 0 or when_set == ones:
        return first | otherwise if when_clear else first & then
    return bfi(first, then, otherwise)


# Shifts


def _amount(amount: Unsigned, value: AnyInteger) -> Unsigned:
    return amount & value.width - 1


@vector(*each("v_lshlrev_{}", "b16 b32 b64"))
@packed("v_pk_lshlrev_b16")
def lshlrev(amount: Unsigned, a: Unsigned) -> Unsigned:
    return a << _amount(amount, a)


@vector(*each("v_lshrrev_{}", "b16 b32 b64"))
@packed("v_pk_lshrrev_b16")
def lshrrev(amount: Unsigned, a: Unsigned) -> Unsigned:
    return a >> _amount(amount, a)


@vector(*each("v_ashrrev_{}", "i16 i32 i64"))
@packed("v_pk_ashrrev_i16")
def ashrrev(amount: Unsigned, a: Signed) -> Signed:
    return a >> _amount(amount, a)


@vector("v_lshl_or_b32")
def lshl_or(a: Unsigned, amount: Unsigned, c: Unsigned) -> Unsigned:
    return lshlrev(amount, a) | c


@vector("v_alignbit_b32")
def alignbit(high: Unsigned, low: Unsigned, amount: Unsigned, *, op_sel: int) -> Unsigned:
    if op_sel and amount.width == 32:
        raise InputError("its op_sel is not modelled on gfx9")
    amount = amount.low(5)
    if known := amount.value.integer:
        return high << 32 - known | low >> known
    return high << 1 << 31 - amount | low >> amount


@vector("v_alignbyte_b32")
def alignbyte(high: Unsigned, low: Unsigned, amount: Unsigned, *, op_sel: int) -> Unsigned:
    return alignbit(high, low, amount << 3, op_sel=op_sel)


# Fields


@vector("v_bfe_u32")
def bfe(a: Unsigned, offset: Unsigned, length: Unsigned) -> Unsigned:
    return a.like(a.build.elementwise(Opcode.UBFE, a.value, offset.low(5).value, length.low(5).value))


@vector("v_bfe_i32")
def bfe_signed(a: Signed, offset: Unsigned, length: Unsigned) -> Signed:
    return a.like(a.build.elementwise(Opcode.SBFE, a.value, offset.low(5).value, length.low(5).value))


@vector("v_bfm_b32")
def bfm(length: Unsigned, offset: Unsigned) -> Unsigned:
    return (1 << length.low(5)) - 1 << offset.low(5)


@vector("v_perm_b32")
def perm(high: Unsigned, low: Unsigned, selectors: Unsigned) -> Unsigned:
    """Compilers pack halves with it, which then stay what they were."""
    build, known = high.build, selectors.value.integer or 0
    halves = [_HALVES.get(known >> start & 0xFFFF) for start in (0, 16)]
    if all(halves):
        parts = [build.part((high, low)[source].value, start, I16) for source, start in filter(None, halves)]
        return high.like(build.concatenate(parts, I32))
    return high.like(octets.permute(build, high.value, low.value, selectors.value))


@vector("v_bfrev_b32")
def bfrev(a: Unsigned) -> Unsigned:
    bits = a.build.repack(a.value, VectorType((32,), I1))
    return a.like(a.build.repack(indices.shuffle(a.build, range(31, -1, -1), bits), I32))


# Counts. A search that finds nothing gives -1.


def _counted(opcode: Opcode, a: Unsigned) -> Unsigned:
    return a.like(a.build.elementwise(opcode, a.value))


def _found(count: Unsigned) -> Unsigned:
    """It goes by the count, since the bits past the one that is found may be undefined."""
    return (count != 32).where(count, -1)


@vector("v_bcnt_u32_b32")
def bcnt(a: Unsigned, b: Unsigned) -> Unsigned:
    return _counted(Opcode.CTPOP, a) + b


@vector("v_mbcnt_lo_u32_b32")
def mbcnt_lo(mask: Unsigned, b: Unsigned) -> Unsigned:
    return b.like(lanes.count_lanes_below(b.build, mask.value, b.value, 0))


@vector("v_mbcnt_hi_u32_b32")
def mbcnt_hi(mask: Unsigned, b: Unsigned) -> Unsigned:
    return b.like(lanes.count_lanes_below(b.build, mask.value, b.value, 32))


@vector("v_ffbh_u32", "v_clz_i32_u32")
def clz(a: Unsigned) -> Unsigned:
    return _found(_counted(Opcode.CTLZ, a))


@vector("v_ffbl_b32", "v_ctz_i32_b32")
def ctz(a: Unsigned) -> Unsigned:
    return _found(_counted(Opcode.CTTZ, a))


@vector("v_ffbh_i32", "v_cls_i32")
def cls(a: Signed) -> Unsigned:
    return clz((a ^ a >> 31).unsigned)


@vector("v_prng_b32")
def prng(a: Signed) -> Signed:
    return a << 1 ^ a >> 31 & PRNG_TAPS
