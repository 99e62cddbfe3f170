"""rocdl. Where an old form has operands that are attributes today, `upgrades.py` converts them."""

from dataclasses import replace

from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.kinds import (
    ANY,
    BOOL,
    FALSE,
    INT16,
    INT32,
    ZERO32,
    Kind,
    instance_of,
    keyword,
    read_words,
    stripped,
)
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.scanner import INTEGER

_SCHEDULED = (
    "non_mem_non_sideeffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read ds_write "
    "transcendental ldsdma"
)
_SCHEDULE_WORDS = keyword("rocdl.sched_group_mask", cases="none")


def _schedule(value: Attribute) -> Attribute:
    if isinstance(value, int):
        value = "|".join(word for bit, word in enumerate(_SCHEDULED.split()) if value >> bit & 1) or "none"
    return _SCHEDULE_WORDS.normal(value)


def _read_cache_policy(parser: Parser) -> Attribute:
    """A number, or one generation's flags: `gfx942<sc0|nt>`."""
    if INTEGER.match(parser.text, parser.position):
        return INT32.read(parser)
    return Opaque(f"rocdl.{read_words(parser)}_cache_policy", parser.group("<"))


def _write_cache_policy(value: Attribute) -> str:
    if isinstance(value, Opaque):
        return f"{value.name.removeprefix('rocdl.').removesuffix('_cache_policy')}<{value.body}>"
    return INT32.write(value)


SCHEDULE = replace(_SCHEDULE_WORDS, normal=_schedule)
PERMUTE_B = keyword(
    "rocdl.mfma_perm_b",
    cases="none bcast_first_32 bcast_second_32 rotate_16_right bcast_first_16 bcast_second_16 bcast_third_16 "
    "bcast_fourth_16",
).defaults_to("none")
_NEGATE = keyword(
    "rocdl.mfma_neg_modifier", cases="none neg_a neg_b neg_a|neg_b neg_c neg_a|neg_c neg_b|neg_c neg_a|neg_b|neg_c"
)
_FORMAT = keyword("rocdl.matrix_format", cases="fp8_e4m3 fp8_e5m2 fp6_e2m3 fp6_e3m2 fp4_e2m1")
_POLICY = Kind(_read_cache_policy, _write_cache_policy, INT32.normal, fits=instance_of(Opaque, int))
_STAGES = replace(keyword("rocdl.async_stages"), fits=instance_of(Opaque, int)).defaults_to("all")

_CALL = "%args {<>} : (ARGS*) -> R", "args* -> R"
_ABC = "(A, B, C) -> R"
_BUFFER = "rsrc:!llvm.ptr<8> offset:i32 soffset:i32"
_VECTOR_BUFFER = "rsrc:vector<4xi32> offset:i32 soffset:i32"
_OLD_BUFFER = f"{_BUFFER} aux:i32"
_ATOMICS = "rocdl.raw.ptr.buffer.atomic.*"
_TO_LDS = {"size": INT32, "offset": INT32, "aux": _POLICY}
_SCALE = "scale:f32"

# fmt: off
form("rocdl.workitem.id.* workgroup.id.* workgroup.dim.* grid.dim.* cluster.id.* cluster.workgroup.id.* wave.id "
     "wavefrontsize", "`range $range` {} : R", "-> R", range=stripped("llvm.constant_range"))
form("rocdl.mbcnt.lo mbcnt.hi", *_CALL, arg_attrs=ANY, res_attrs=ANY)
form("rocdl.ds_bpermute ds_swizzle readlane", *_CALL)
form("rocdl.readfirstlane", "%src {} : SRC", "src -> SRC")
form("rocdl.ballot", "%if {} : R", "if:i1 -> R")
form("rocdl.update.dpp", "{} %old, %src with $dppCtrl, $rowMask, $bankMask, $boundCtrl : T", "old:T src:T -> T",
     dppCtrl=INT32, rowMask=INT32, bankMask=INT32, boundCtrl=BOOL)
form("rocdl.permlanex16", "{} %old, %src, %low, %high, $fi, $boundControl : T, S", "old:T src:T low:S high:S -> T",
     fi=BOOL, boundControl=BOOL)
form("rocdl.permlane16.swap permlane32.swap", "{} %old, %src, $fi, $boundControl : (OLD, SRC) -> @Stripped(R)",
     "old src -> R", fi=BOOL, boundControl=BOOL)
form("rocdl.permlane16.var permlanex16.var", "{} %old, %src, %lane, $fi, $boundControl : (OLD, SRC, LANE) -> R",
     "old src lane -> R", fi=BOOL, boundControl=BOOL)

form("rocdl.barrier s.barrier wave.barrier", "{}")
form("rocdl.s.barrier.signal", "id = $id {}", id=INT32)
old_form("rocdl.s.barrier.signal", "$id {}")
form("rocdl.s.barrier.wait s.barrier.leave", "id = $id {}", id=INT16)
old_form("rocdl.s.barrier.wait", "$id {}")
form("rocdl.s.barrier.signal.isfirst s.get.barrier.state", "id = $id {} -> R", "-> R", id=INT32)
form("rocdl.s.barrier.init s.barrier.signal.var", "%barrier member_cnt = $memberCnt {} : BARRIER", "barrier",
     memberCnt=INT32)
form("rocdl.s.barrier.join s.wakeup.barrier ds.atomic.async.barrier.arrive.b64", "%barrier {} : BARRIER", "barrier")
form("rocdl.s.get.named.barrier.state", "%barrier {} : BARRIER -> R", "barrier -> R")
form("rocdl.ds.atomic.barrier.arrive.rtn.b64", "%barrier, %value {} : BARRIER, VALUE -> R", "barrier value -> R")
form("rocdl.s.waitcnt waitcnt", "$bitfield {}", bitfield=INT32)
form("rocdl.s.nop s.wait.*", "$count {}", count=INT16)
form("rocdl.s.sleep", "$count {}", count=INT32)
form("rocdl.s.setprio", "$priority {}", priority=INT16)
form("rocdl.iglp.opt", "$variant {}", variant=INT32)
form("rocdl.sched.barrier", "$mask {}", mask=SCHEDULE)
form("rocdl.sched.group.barrier", "$mask, $size, $groupId {}", mask=SCHEDULE, size=INT32, groupId=INT32)
form("rocdl.asyncmark", "{()}", stages=_STAGES)
form("rocdl.wait.asyncmark", "$count {()}", count=INT16, stages=_STAGES)

form("rocdl.mfma.f64.*", f"%a, %b, %c, $cbsz, $abid, $blgp {{}} : {_ABC}", "a b c -> R",
     cbsz=ZERO32, abid=ZERO32, blgp=_NEGATE.defaults_to("none"))
form("rocdl.mfma.*", f"%a, %b, %c, $cbsz, $abid, $blgp {{}} : {_ABC}", "a b c -> R",
     cbsz=ZERO32, abid=ZERO32, blgp=PERMUTE_B)
form("rocdl.mfma.scale.*", "%a, %b, %c, $cbsz, $blgp, $opselA, %sa, $opselB, %sb {} : (A, B, C, SA, SB) -> R",
     "a b c sa sb -> R", cbsz=_FORMAT, blgp=_FORMAT, opselA=INT32, opselB=INT32)
form("rocdl.smfmac.*", "%a, %b, %c, %index, $cbsz, $abid {} : (A, B, C, INDEX) -> R", "a b c index -> R",
     cbsz=INT32, abid=INT32)
for _family in ("rocdl.mfma.f64.*", "rocdl.mfma.*", "rocdl.mfma.scale.*", "rocdl.smfmac.*"):
    old_form(_family, *_CALL)
form("rocdl.wmma.* swmmac.* dot4.* fdot2.bf16.bf16 fdot2.f16.f16", *_CALL)
form("rocdl.wmma.f16.16x16x16.f16 wmma.bf16.16x16x16.bf16", *_CALL, opsel=FALSE)
form("rocdl.wmma.i32.* swmmac.i32.* sudot4 sudot8", *_CALL, signA=FALSE, signB=FALSE, clamp=FALSE)
_REUSE = {"reuseA": FALSE, "reuseB": FALSE}
_SIGNED = {"signA": FALSE, "signB": FALSE, **_REUSE}
_MODIFY_C = keyword("rocdl.wmma_c_modifier").defaults_to("none")
form("rocdl.wmma.f32.16x16x4.* wmma.f32.16x16x32.* wmma.f32.16x16x64.* wmma.f32.16x16x128.* wmma.f16.16x16x32.* "
     "wmma.f16.16x16x64.* wmma.f16.16x16x128.* wmma.bf16.16x16x32.* wmma.bf16f32.*",
     "%args, modC = $modC {<>} : (ARGS*) -> R", "args* -> R", modC=_MODIFY_C, **_REUSE)
form("rocdl.wmma.i32.16x16x64.iu8 swmmac.i32.16x16x128.iu8", *_CALL, **_SIGNED, clamp=FALSE)
form("rocdl.swmmac.f32.16x16x64.* swmmac.f16.16x16x64.* swmmac.bf16.16x16x64.* swmmac.bf16f32.*", *_CALL, **_SIGNED)
form("rocdl.swmmac.f32.16x16x128.* swmmac.f16.16x16x128.*", *_CALL, **_REUSE)
_SCALES = {
    **dict.fromkeys(("scaleAType", "scaleBType"), keyword("rocdl.wmma_matrix_scale").defaults_to("row0")),
    **dict.fromkeys(("fmtScaleA", "fmtScaleB"), keyword("rocdl.wmma_matrix_scale_format").defaults_to("e8")),
    "modC": _MODIFY_C, **_REUSE,
}
_SCALED = "".join(f", {name} = ${name}" for name in ("modC", "scaleAType", "fmtScaleA", "scaleBType", "fmtScaleB"))
form("rocdl.wmma.scale.f32.32x16x128.f4 wmma.scale16.f32.32x16x128.f4", f"%args{_SCALED} {{<>}} : (ARGS*) -> R",
     "args* -> R", **_SCALES)
form("rocdl.wmma.scale.* wmma.scale16.*", f"%args, fmtA = $fmtA, fmtB = $fmtB{_SCALED} {{<>}} : (ARGS*) -> R",
     "args* -> R", **_SCALES, fmtA=_FORMAT, fmtB=_FORMAT)
form("rocdl.fdot2 fdot2.f32.bf16 sdot2 sdot4 sdot8 udot2 udot4 udot8", *_CALL, clamp=FALSE)

form("rocdl.make.buffer.rsrc", "%base, %stride, %size, %flags {} : @Stripped(BASE), SIZE to @Stripped(R)",
     "base stride:i16 size flags:i32 -> R")
old_form("rocdl.make.buffer.rsrc", "%base, %stride, %size, %flags {} : @Stripped(BASE) to @Stripped(R)")
form("rocdl.raw.ptr.buffer.load", "%rsrc, %offset, %soffset, $aux {<>} : R", f"{_BUFFER} -> R", aux=_POLICY)
old_form("rocdl.raw.ptr.buffer.load", "%rsrc, %offset, %soffset, %aux {} : R", f"{_OLD_BUFFER} -> R")
form("rocdl.raw.ptr.buffer.store", "%value, %rsrc, %offset, %soffset, $aux {<>} : VALUE", f"value {_BUFFER}",
     aux=_POLICY)
old_form("rocdl.raw.ptr.buffer.store", "%value, %rsrc, %offset, %soffset, %aux {} : VALUE", f"value {_OLD_BUFFER}")
form(_ATOMICS, "%value, %rsrc, %offset, %soffset, $aux {<>} : VALUE", f"value {_BUFFER} -> VALUE", aux=_POLICY)
old_form(_ATOMICS, "%value, %rsrc, %offset, %soffset, %aux {} : VALUE", f"value {_OLD_BUFFER} -> VALUE")
form("rocdl.raw.ptr.buffer.atomic.cmpswap", "%value, %old, %rsrc, %offset, %soffset, $aux {<>} : T",
     f"value:T old:T {_BUFFER} -> T", aux=_POLICY)
old_form("rocdl.raw.ptr.buffer.atomic.cmpswap", "%value, %old, %rsrc, %offset, %soffset, %aux {} : T",
         f"value:T old:T {_OLD_BUFFER} -> T")
_BUFFER_TO_LDS = "rsrc:!llvm.ptr<8> lds:!llvm.ptr<3> size:i32 voffset:i32 soffset:i32 offset:i32"
form("rocdl.raw.ptr.buffer.load.lds raw.ptr.buffer.load.async.lds",
     "%rsrc, %lds, %size, %voffset, %soffset, %offset, $aux {<>}", _BUFFER_TO_LDS, aux=_POLICY)
old_form("rocdl.raw.ptr.buffer.load.lds raw.ptr.buffer.load.async.lds",
         "%rsrc, %lds, %size, %voffset, %soffset, %offset, %aux {}", f"{_BUFFER_TO_LDS} aux:i32")
form("rocdl.load.to.lds", "%src, %dst, $size, $offset, $aux {<>} : @Stripped(SRC)", "src dst:!llvm.ptr<3>", **_TO_LDS)
form("rocdl.load.async.to.lds global.load.async.lds", "%src, %dst, $size, $offset, $aux {<>} : SRC, DST", "src dst",
     **_TO_LDS)
form("rocdl.global.load.lds", "%src, %dst, $size, $offset, $aux {<>}", "src:!llvm.ptr<1> dst:!llvm.ptr<3>", **_TO_LDS)
old_form("rocdl.global.load.lds", "%src, %dst, %size, %offset, %aux {}", "src dst size:i32 offset:i32 aux:i32")
form("rocdl.global.load.async.to.lds.* global.store.async.from.lds.*", "%src, %dst, $offset, $aux {<>} : SRC, DST",
     "src dst", offset=INT32, aux=_POLICY)
form("rocdl.cluster.load.async.to.lds.*", "%src, %dst, $offset, $cpol, %mask {<>} : SRC, DST", "src dst mask:i32",
     offset=INT32, cpol=_POLICY)
form("rocdl.tensor.load.to.lds rocdl.tensor.store.from.lds", "%a, %b, %c, %d, %e, $cachePolicy {<>} : A, B",
     "a b c:A d:A e:B", cachePolicy=_POLICY)
form("rocdl.flat.prefetch global.prefetch", "%src, $cachePolicy {<>} : SRC", "src", cachePolicy=_POLICY)
form("rocdl.ptr.s.buffer.load", "%rsrc, %offset, $aux {<>} : R", "rsrc:!llvm.ptr<8> offset:i32 -> R", aux=_POLICY)
form("rocdl.raw.buffer.load", "%rsrc, %offset, %soffset, $aux {} : R", f"{_VECTOR_BUFFER} -> R", aux=_POLICY)
form("rocdl.raw.buffer.store", "%value, %rsrc, %offset, %soffset, $aux {} : VALUE", f"value {_VECTOR_BUFFER}",
     aux=_POLICY)
form("rocdl.raw.buffer.atomic.*", "%value, %rsrc, %offset, %soffset, $aux {} : VALUE",
     f"value {_VECTOR_BUFFER} -> VALUE", aux=_POLICY)
form("rocdl.raw.buffer.atomic.cmpswap", "{}(%value, %old, %rsrc, %offset, %soffset, $aux) : T, RSRC",
     "value:T old:T rsrc offset:i32 soffset:i32 -> T", aux=_POLICY)
form("rocdl.ds.read.*", "%src {<>} : @Stripped(SRC) -> R", "src -> R")
form("rocdl.ds.load.* global.load.tr.* global.load.tr4.* global.load.tr6.*", "%src {<>} : PTR -> R", "src:PTR -> R")

form("rocdl.cos exp exp2 log rcp rsq sin sqrt tanh", "%src SRC {} -> R", "src -> R")
form("rocdl.fmed3", "%a, %b, %c {} : T", "a:T b:T c:T -> T")
form("rocdl.cvt.pkrtz", "{} %a, %b : R", "a:f32 b:f32 -> R")
form("rocdl.cvt.f32.fp8 cvt.f32.bf8", "{} %src[$byteSel] : R", "src:i32 -> R", byteSel=INT32)
form("rocdl.cvt.pk.f32.fp8 cvt.pk.f32.bf8", "{} %src[$wordSel] : R", "src:i32 -> R", wordSel=BOOL)
form("rocdl.cvt.pk.fp8.f32 cvt.pk.bf8.f32", "{} %a, %b -> %old[$wordSel] : R", "a:f32 b:f32 old:i32 -> R", wordSel=BOOL)
form("rocdl.cvt.sr.fp8.f32 cvt.sr.bf8.f32", "{} %a, %b -> %old[$byteSel] : R", "a:f32 b:i32 old:i32 -> R",
     byteSel=INT32)
for _names in ("rocdl.cvt.f32.fp8 cvt.f32.bf8", "rocdl.cvt.pk.f32.fp8 cvt.pk.f32.bf8"):
    old_form(_names, "{} %src[%part] : R", "src:i32 part -> R")
for _names in ("rocdl.cvt.pk.fp8.f32 cvt.pk.bf8.f32", "rocdl.cvt.sr.fp8.f32 cvt.sr.bf8.f32"):
    old_form(_names, "{} %a, %b -> %old[%part] : R", "a:f32 b old:i32 part -> R")
form("rocdl.cvt.scale.*", "{} %src, %scale[$scaleSel] : R", "src scale:i32 -> R", scaleSel=INT32)
form("rocdl.cvt.scalef32.*", "{} %src, %scale : R", f"src {_SCALE} -> R")
form("rocdl.cvt.scalef32.2xpk16.* cvt.scalef32.sr.pk8.* cvt.scalef32.sr.pk16.* cvt.scalef32.sr.pk32.*",
     "{} %a, %b, %scale : R", f"a b {_SCALE} -> R")
form("rocdl.cvt.scalef32.f16.*", "{} %src[$srcSelIndex], %scale -> %old[$dstLoHiSel] : R",
     f"old:R src:i32 {_SCALE} -> R", srcSelIndex=INT32, dstLoHiSel=BOOL)
form("rocdl.cvt.scalef32.f32.* cvt.scalef32.pk.f32.fp4 cvt.scalef32.pk.f16.fp4 cvt.scalef32.pk.bf16.fp4",
     "{} %src[$srcSelIndex], %scale : R", f"src:i32 {_SCALE} -> R", srcSelIndex=INT32)
form("rocdl.cvt.scalef32.pk.f32.* cvt.scalef32.pk.f16.* cvt.scalef32.pk.bf16.*", "{} %src[$srcLoHiSel], %scale : R",
     f"src:i32 {_SCALE} -> R", srcLoHiSel=BOOL)
form("rocdl.cvt.scalef32.pk.fp8.* cvt.scalef32.pk.bf8.*", "{} %src, %scale -> %old[$dstLoHiSel] : R",
     f"old:R src {_SCALE} -> R", dstLoHiSel=BOOL)
form("rocdl.cvt.scalef32.pk.fp8.f32 cvt.scalef32.pk.bf8.f32", "{} %a, %b, %scale -> %old[$dstLoHiSel] : R",
     f"old:R a:f32 b:f32 {_SCALE} -> R", dstLoHiSel=BOOL)
form("rocdl.cvt.scalef32.pk.fp4.*", "{} %src, %scale -> %old[$dstSelIndex] : R", f"old:R src {_SCALE} -> R",
     dstSelIndex=INT32)
form("rocdl.cvt.scalef32.pk.fp4.f32 cvt.scalef32.sr.*", "{} %a, %b, %scale -> %old[$dstSelIndex] : R",
     f"old:R a b {_SCALE} -> R", dstSelIndex=INT32)
