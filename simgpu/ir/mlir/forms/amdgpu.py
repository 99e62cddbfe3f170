"""amdgpu."""

from __future__ import annotations

import re
from dataclasses import dataclass

from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.rocdl import PERMUTE_B, SCHEDULE
from simgpu.ir.mlir.kinds import ANY, BOOL, FALSE, INT32, PRESENT, TYPE, ZERO32, flag, keyword
from simgpu.ir.mlir.reader import Reader

_SHAPE = re.compile(r"(\d{1,9})x(\d{1,9})x(\d{1,9})")


@directive
class Shape(Element):
    """`16x16x4`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes |= zip("mnk", map(int, reader.take(_SHAPE, "a shape, MxNxK").groups()))

    def write(self, sheet: Sheet) -> str:
        return "x".join(f"{sheet.attributes.pop(size):d}" for size in "mnk")


@directive
@dataclass
class OrUndef(Element):
    """An optional operand, whose absence is written `undef`."""

    group: str

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.groups[self.group] = [] if reader.accept_word("undef") else [reader.use()]

    def write(self, sheet: Sheet) -> str:
        return sheet.names(self.group) or "undef"


_MNK = dict.fromkeys("mnk", INT32)
_TRUE = BOOL.defaults_to(True)
_BUFFER = {"boundsCheck": _TRUE, "indexOffset": INT32}
_CHECK, _OFFSETS = "boundsCheck($boundsCheck)", "`indexOffset($indexOffset)` `sgprOffset(%sgpr)` {}"
_OLD_OFFSET = "`sgprOffset %sgpr`"
_WRITES = "amdgpu.raw_buffer_store"
_ATOMICS = "amdgpu.raw_buffer_atomic_fadd raw_buffer_atomic_fmax raw_buffer_atomic_smax raw_buffer_atomic_umin"

# fmt: off
form("amdgpu.mfma", "`blocks($blocks)` @Shape %a * %b + %c {()} : A, B, C", "a b c -> C", **_MNK,
     blocks=INT32.defaults_to(1), abid=ZERO32, blgp=PERMUTE_B, cbsz=ZERO32,
     reducePrecision=PRESENT, negateA=PRESENT, negateB=PRESENT, negateC=PRESENT)
old_form("amdgpu.mfma", "%a * %b + %c {()} : A, B, C")
form("amdgpu.wmma", "@Shape %a * %b + %c {()} : A, B, C", "a b c -> C", **_MNK,
     subwordOffset=ZERO32, unsignedA=PRESENT, unsignedB=PRESENT, clamp=PRESENT)
old_form("amdgpu.wmma", "%a * %b + %c {} : A, B, C")
_SCALED = "(%sa[$scalesIdxA] * %a) * (%sb[$scalesIdxB] * %b) + %c {} : SA, A, SB, B, C"
form("amdgpu.scaled_mfma", f"@Shape {_SCALED}", "a b c sa sb -> C", **_MNK, scalesIdxA=INT32, scalesIdxB=INT32)
old_form("amdgpu.scaled_mfma", _SCALED)
form("amdgpu.scaled_wmma", "@Shape (%sa * %a) * (%sb * %b) + %c a_first_scale_lane = $a_first_scale_lane "
     "b_first_scale_lane = $b_first_scale_lane {} : SA, A, SB, B, C", "a b c sa sb -> C", **_MNK,
     a_first_scale_lane=INT32, b_first_scale_lane=INT32)
form("amdgpu.sparse_mfma", "@Shape %a * %b + %c sparse(%index : INDEX) {()} : A, B, C", "a b c index -> C", **_MNK,
     abid=ZERO32, cbsz=ZERO32)
form("amdgpu.sparse_wmma", "@Shape %a * %b + %c sparse(%index : INDEX) {()} : A, B, C", "a b c index -> C", **_MNK,
     **dict.fromkeys(("clamp", "reuseA", "reuseB", "unsignedA", "unsignedB", "wave64"), PRESENT))
form("amdgpu.dot", "%a * %b + %c {()} : A, B, C", "a b c -> C", unsignedA=PRESENT, unsignedB=PRESENT, clamp=PRESENT)

form("amdgpu.dpp", "%old %src $kind`($permArgument)` {()} : T", "old:T src:T -> T", kind=keyword("amdgpu.dpp_perm"),
     permArgument=ANY, row_mask=INT32.defaults_to(15), bank_mask=INT32.defaults_to(15), bound_ctrl=FALSE)
form("amdgpu.swizzle_bitmode", "%src $and_mask $or_mask $xor_mask {} : SRC", "src -> SRC",
     and_mask=INT32, or_mask=INT32, xor_mask=INT32)
form("amdgpu.permlane_swap", "%src $row_length {()} : SRC", "src -> SRC",
     row_length=INT32, fetch_inactive=FALSE, bound_ctrl=FALSE)
form("amdgpu.permlane_var", "%src, %selector {()} : SRC", "src selector:i32 -> SRC",
     cross=FALSE, fetch_inactive=FALSE, bound_ctrl=FALSE)

form("amdgpu.lds_barrier", "{}")
form("amdgpu.sched_barrier", "allow = $opts {}", opts=SCHEDULE)
form("amdgpu.memory_counter_wait", "{()}", **dict.fromkeys(("load", "store", "ds", "exp", "tensor"), INT32))

form("amdgpu.fat_raw_buffer_cast", "%src `validBytes(%bytes)` `cacheSwizzleStride(%stride)` {()} : SRC to R",
     "src bytes? stride?:i14 -> R", boundsCheck=_TRUE, resetOffset=PRESENT)
form("amdgpu.raw_buffer_load", f"{_CHECK} %base[%at] {_OFFSETS} : BASE`, AT*` -> R", "base at* sgpr?:i32 -> R",
     **_BUFFER)
old_form("amdgpu.raw_buffer_load", f"{{}} %base[%at] {_OLD_OFFSET} : BASE`, AT*` -> R")
form(_WRITES, f"{_CHECK} %value -> %base[%at] {_OFFSETS} : VALUE -> BASE`, AT*`", "value base at* sgpr?:i32", **_BUFFER)
form(_ATOMICS, f"{_CHECK} %value -> %base[%at] {_OFFSETS} : VALUE -> BASE`, AT*`", "value base at* sgpr?:i32 -> VALUE",
     **_BUFFER)
for _names in (_WRITES, _ATOMICS):
    old_form(_names, f"{{}} %value -> %base[%at] {_OLD_OFFSET} : VALUE -> BASE`, AT*`")
form("amdgpu.raw_buffer_atomic_cmpswap", f"{_CHECK} %value, %old -> %base[%at] {_OFFSETS} : T -> BASE`, AT*`",
     "value:T old:T base at* sgpr?:i32 -> T", **_BUFFER)
old_form("amdgpu.raw_buffer_atomic_cmpswap", f"{{}} %value, %old -> %base[%at] {_OLD_OFFSET} : T -> BASE`, AT*`")
form("amdgpu.gather_to_lds", "`$async` %src[%from], %dst[%to] {} : $transferType, SRC, DST",
     "src from*:index dst to*:index", transferType=TYPE, **{"async": flag("async")})
form("amdgpu.global_load_async_to_lds", "%src[%from], %dst[%to]`, %mask` {} : $transferType, SRC, DST",
     "src from*:index dst to*:index mask?:i1", transferType=TYPE)
form("amdgpu.transpose_load global_transpose_load", "%src[%at] {} : SRC -> R", "src at*:index -> R")

form("amdgpu.ext_packed_fp8", "{} %src[$index] : SRC to R", "src -> R", index=INT32)
form("amdgpu.scaled_ext_packed", "{} %src[$index], %scale : SRC to R", "src scale:f32 -> R", index=INT32)
form("amdgpu.packed_scaled_trunc", "{} %src into @OrUndef(old)[$index], %scale : SRC to R `into OLD`",
     "src scale:f32 old? -> R", index=INT32)
form("amdgpu.packed_stoch_round_fp8", "{} %src + %random into @OrUndef(old)[$storeIndex] : SRC to R `into OLD`",
     "src random:i32 old? -> R", storeIndex=INT32)
form("amdgpu.packed_trunc_2xfp8", "{} %a, @OrUndef(b) into @OrUndef(old)[word $wordIndex] : A to R `into OLD`",
     "a b?:A old? -> R", wordIndex=INT32)
form("amdgpu.scaled_ext_packed_matrix", "%src scale(%scale) {()} : SRC, SCALE -> R", "src scale -> R",
     blockSize=INT32, firstScaleLane=INT32, firstScaleByte=INT32)

form("amdgpu.ds_barrier_init", "%base[%at], %count {} : BASE, COUNT", "base at*:index count")
form("amdgpu.ds_barrier_arrive", "%base[%at], %count {} : BASE, COUNT -> R", "base at*:index count -> R")
form("amdgpu.ds_async_barrier_arrive", "%base[%at] {} : BASE", "base at*:index")
form("amdgpu.ds_barrier_poll_state", "%base[%at] {} : BASE -> R", "base at*:index -> R")
form("amdgpu.ds_barrier_state_init_count ds_barrier_state_pending_count ds_barrier_state_phase "
     "ds_barrier_state_phase_parity", "%state {} : STATE -> R", "state -> R")
form("amdgpu.make_dma_base make_gather_dma_base", "%src[%from], %dst[%to] {} : SRC, DST -> R",
     "src from*:index dst to*:index -> R")
form("amdgpu.tensor_load_to_lds tensor_store_from_lds", "%descriptor {} : DESCRIPTOR", "descriptor")
