"""amdgpu and rocdl. Whether a target has an instruction of those types is for its meaning to say."""

from simgpu.ir.core import Op
from simgpu.ir.mlir.kinds import tuple_of
from simgpu.ir.types import MemRefType, StructType, TensorType
from simgpu.ir.verifier.rules import (
    INTEGER,
    Invalid,
    attributes,
    between,
    expect,
    expect_element,
    expect_shape,
    indexes,
    need,
    one_of,
    optional,
    rank,
    rule,
    same_element,
    same_shape,
    sizes,
    types,
)
from simgpu.program.types import I1, I32, VectorType

# fmt: off
types("amdgpu.mfma", "NUMBER NUMBER2 NUMBER3 -> NUMBER3")
types("amdgpu.wmma dot", "VECTOR VECTOR2 NUMBER -> NUMBER")
types("amdgpu.sparse_mfma sparse_wmma", "NUMBER NUMBER2 NUMBER3 INT -> NUMBER3")
types("amdgpu.scaled_mfma", "NUMBER NUMBER2 NUMBER3 NUMBER4 NUMBER5 -> NUMBER3")
attributes("amdgpu.mfma wmma sparse_mfma sparse_wmma scaled_mfma", m=INTEGER, n=INTEGER, k=INTEGER)
types("amdgpu.dpp", "NUMBER NUMBER -> NUMBER")
types("amdgpu.swizzle_bitmode permlane_swap", "NUMBER -> NUMBER")
attributes("amdgpu.permlane_swap", row_length=lambda length: length in (16, 32))
attributes("amdgpu.swizzle_bitmode", **dict.fromkeys(("and_mask", "or_mask", "xor_mask"), between(0, 31)))
types("amdgpu.fat_raw_buffer_cast", "MEMREF COUNT* -> MEMREF2", same_element)
types("amdgpu.raw_buffer_load", "MEMREF i32* -> NUMBER")
types("amdgpu.raw_buffer_store raw_buffer_atomic_fadd raw_buffer_atomic_fmax raw_buffer_atomic_smax "
      "raw_buffer_atomic_umin", "NUMBER MEMREF i32* -> NUMBER?")
types("amdgpu.raw_buffer_atomic_cmpswap", "NUMBER NUMBER MEMREF i32* -> NUMBER")
types("amdgpu.transpose_load global_transpose_load", "MEMREF index* -> VECTOR",
      lambda op: indexes(op.operands[0], op.operands[1:]))
types("amdgpu.ext_packed_fp8", "FLOAT -> f32 | FLOAT -> vector<2xf32>")
types("amdgpu.scaled_ext_packed", "FLOAT f32 -> FLOAT2")
types("amdgpu.packed_trunc_2xfp8", "f32 f32? -> FLOAT | f32 f32? FLOAT -> FLOAT")
types("amdgpu.packed_stoch_round_fp8", "f32 i32 FLOAT? -> FLOAT")
types("amdgpu.packed_scaled_trunc", "FLOAT f32 FLOAT2? -> FLOAT2")
attributes("amdgpu.ext_packed_fp8", index=between(0, 3))
attributes("amdgpu.scaled_ext_packed packed_scaled_trunc", index=between(0, 7))
rule("amdgpu.packed_trunc_2xfp8 packed_stoch_round_fp8")(lambda op: expect_shape(op.result, [4]))
attributes("amdgpu.wmma", subwordOffset=optional(between(0, 1)))
attributes("amdgpu.packed_trunc_2xfp8", wordIndex=between(0, 1))
attributes("amdgpu.packed_stoch_round_fp8", storeIndex=between(0, 3))

types("rocdl.workitem.id.* workgroup.id.* workgroup.dim.* grid.dim.* wave.id wavefrontsize", "-> COUNT")
types("rocdl.dispatch.ptr implicitarg.ptr", "-> POINTER")
types("rocdl.is.shared is.private", "POINTER -> i1")
types("rocdl.mbcnt.lo mbcnt.hi ds_bpermute ds_permute ds_swizzle", "i32 i32 -> i32")
types("rocdl.readlane", "ANY i32 -> ANY")
types("rocdl.writelane", "ANY i32 ANY -> ANY")
types("rocdl.permlane64", "ANY -> ANY")
types("rocdl.permlane16", "ANY ANY i32 i32 -> ANY")
types("rocdl.permlane16.var permlanex16.var", "i32 i32 i32 -> i32")
types("rocdl.permlane16.swap permlane32.swap", "i32 i32 -> ANY", lambda op: expect(op.result, StructType((I32, I32))))
types("rocdl.ballot", "i1 -> COUNT")
types("rocdl.inverse.ballot", "COUNT -> i1")
types("rocdl.wave.reduce.*", "NUMBER i32 -> NUMBER")
types("rocdl.cos exp exp2 log rcp rsq sin sqrt tanh fract frexp.mant", "FLOAT -> FLOAT")
types("rocdl.frexp.exp", "FLOAT -> COUNT", same_shape)
types("rocdl.ldexp trig.preop", "FLOAT COUNT -> FLOAT")
types("rocdl.class", "FLOAT i32 -> i1", same_shape)
types("rocdl.fmed3", "FLOAT FLOAT FLOAT -> FLOAT")
types("rocdl.mul.i24 mul.u24 mulhi.i24 mulhi.u24", "i32 i32 -> COUNT")
types("rocdl.alignbit alignbyte perm sad.u8 sad.hi.u8 msad.u8 sad.u16", "i32 i32 i32 -> i32")
types("rocdl.ubfe sbfe", "COUNT i32 i32 -> COUNT")
types("rocdl.sdot4 sdot8 udot4 udot8 sudot4 sudot8", "i32 i32 i32 -> i32")
types("rocdl.sdot2 udot2", "vector<2xi16> vector<2xi16> i32 -> i32")
types("rocdl.fdot2 fdot2.*", "VECTOR VECTOR NUMBER -> NUMBER")
types("rocdl.dot4.*", "i32 i32 f32 -> f32")
types("rocdl.mfma.* smfmac.* wmma.* swmmac.*", "NUMBER NUMBER2 NUMBER3 NUMBER4* -> NUMBER5")
types("rocdl.cvt.*", "NUMBER NUMBER2* -> NUMBER3")
types("rocdl.cvt.pkrtz", "f32 f32 -> vector<2xf16>")
types("rocdl.cvt.f32.fp8 cvt.f32.bf8", "i32 -> f32")
types("rocdl.cvt.pk.f32.fp8 cvt.pk.f32.bf8", "i32 -> vector<2xf32>")
types("rocdl.cvt.pk.fp8.f32 cvt.pk.bf8.f32 cvt.sr.fp8.f32 cvt.sr.bf8.f32", "f32 NUMBER i32 -> i32")
types("rocdl.icmp", "COUNT COUNT i32? -> COUNT2")
types("rocdl.fcmp", "FLOAT FLOAT i32? -> COUNT", same_shape)
types("rocdl.mov.dpp mov.dpp8", "NUMBER COUNT* -> NUMBER")
types("rocdl.global.atomic.fadd global.atomic.fmin global.atomic.fmax flat.atomic.fadd flat.atomic.fmin "
      "flat.atomic.fmax ds.fadd ds.fmin ds.fmax", "POINTER FLOAT COUNT* -> FLOAT")
types("rocdl.atomic.inc atomic.dec", "POINTER COUNT COUNT2* -> COUNT")
types("rocdl.make.buffer.rsrc", "POINTER i16 COUNT i32 -> POINTER2")
types("rocdl.kernarg.segment.ptr", "-> POINTER")
types("rocdl.addrspacecast.nonnull", "POINTER -> POINTER2")
types("rocdl.dispatch.id", "-> i64")
types("rocdl.groupstaticsize", "-> i32")
types("rocdl.dead", "-> ANY")
types("rocdl.s.getreg prng.b32 sffbh", "i32 -> i32")
types("rocdl.s.setreg", "i32 i32")
types("rocdl.s.bitreplicate", "i32 -> i64")
types("rocdl.s.quadmask s.wqm", "COUNT -> COUNT")
types("rocdl.lerp", "i32 i32 i32 -> i32")
types("rocdl.ashr.pk.*", "i32 i32 i32 -> i16")
types("rocdl.qsad.pk.u16.u8 mqsad.pk.u16.u8", "i64 i32 i64 -> i64")
types("rocdl.mqsad.u32.u8", "i64 i32 vector<4xi32> -> vector<4xi32>")
types("rocdl.bitop3", "COUNT COUNT COUNT i32 -> COUNT")
types("rocdl.cubeid cubema cubesc cubetc fma.legacy", "f32 f32 f32 -> f32")
types("rocdl.fmul.legacy fdiv.fast", "f32 f32 -> f32")
types("rocdl.rsq.clamp", "f32 -> f32 | f64 -> f64")
types("rocdl.div.fixup fmad.ftz", "f32 f32 f32 -> f32 | f16 f16 f16 -> f16 | f64 f64 f64 -> f64")
types("rocdl.div.fmas", "FLOAT FLOAT FLOAT i1 -> FLOAT")
types("rocdl.div.scale", "FLOAT FLOAT i1 -> ANY", lambda op: expect(op.result, StructType((op.operands[0].type, I1))))
types("rocdl.cvt.off.f32.i4", "i32 -> f32")
types("rocdl.cvt.pk.i16 cvt.pk.u16", "i32 i32 -> vector<2xi16>")
types("rocdl.cvt.pknorm.*", "f32 f32 -> vector<2xi16>")
types("rocdl.cvt.pk.u8.f32", "f32 i32 i32 -> i32")
types("rocdl.cvt.sr.f16.f32", "vector<2xf16> f32 i32 i1 -> vector<2xf16>")
types("rocdl.cvt.sr.bf16.f32", "vector<2xbf16> f32 i32 i1 -> vector<2xbf16>")
types("rocdl.set.inactive", "NUMBER NUMBER -> NUMBER")
types("rocdl.wwm strict.wwm", "NUMBER -> NUMBER")
types("rocdl.wave.shuffle", "NUMBER i32 -> NUMBER")
types("rocdl.ds.bpermute.fi.b32", "i32 i32 -> i32")
types("rocdl.ds.append ds.consume", "POINTER i1 -> i32")
types("rocdl.s.buffer.load ptr.s.buffer.load", "ANY i32 -> NUMBER")
types("rocdl.global.atomic.fmin.num global.atomic.fmax.num flat.atomic.fmin.num flat.atomic.fmax.num",
      "POINTER FLOAT -> FLOAT")
types("rocdl.ds.read.* global.load.tr.*", "POINTER -> NUMBER")
# fmt: on


def _scaled_conversions(wide: str) -> None:
    """Each name says its types."""

    def each(spelling: str, smalls: str, signature: str) -> None:
        types(" ".join(f"rocdl.cvt.scalef32.{spelling.format(small)}" for small in smalls.split()), signature)

    pair, block, packed = f"vector<2x{wide}>", f"vector<32x{wide}>", "vector<6xi32>"
    sources = "f32 f32" if wide == "f32" else pair
    each(f"pk.{wide}.{{}}", "fp8 bf8 fp4", f"i32 f32 -> {pair}")
    each(f"pk.{{}}.{wide}", "fp8 bf8", f"vector<2xi16> {sources} f32 -> vector<2xi16>")
    each(f"pk.{{}}.{wide}", "fp4", f"i32 {sources} f32 -> i32")
    each(f"sr.{{}}.{wide}", "fp8 bf8", f"i32 {wide} i32 f32 -> i32")
    each(f"sr.pk.{{}}.{wide}", "fp4", f"i32 {pair} i32 f32 -> i32")
    each(f"pk32.{wide}.{{}}", "fp6 bf6", f"{packed} f32 -> {block}")
    each(f"pk32.{{}}.{wide}", "fp6 bf6", f"{block} f32 -> {packed}")
    each(f"sr.pk32.{{}}.{wide}", "fp6 bf6", f"{block} i32 f32 -> {packed}")
    each(f"2xpk16.{{}}.{wide}", "fp6 bf6", f"vector<16x{wide}> vector<16x{wide}> f32 -> {packed}")
    each(f"{wide}.{{}}", "fp8 bf8", "i32 f32 -> f32" if wide == "f32" else f"{pair} i32 f32 -> {pair}")


for _wide in ("f32", "f16", "bf16"):
    _scaled_conversions(_wide)


@rule("amdgpu.*")
def _has_flat_vectors(op: Op) -> None:
    for value in op.operands + op.results:
        if isinstance(value.type, TensorType) or (isinstance(value.type, VectorType) and rank(value) != 1):
            raise Invalid(f"it does not take or give {value.type}")


@rule(
    "amdgpu.raw_buffer_load raw_buffer_store raw_buffer_atomic_fadd raw_buffer_atomic_fmax raw_buffer_atomic_smax "
    "raw_buffer_atomic_umin raw_buffer_atomic_cmpswap"
)
def _raw_buffer(op: Op) -> None:
    *_, (memref,), indices, _ = op.segments()
    indexes(memref, indices)
    expect_element((op.results or op.operands)[0], memref)


@rule("amdgpu.fat_raw_buffer_cast")
def _fat_cast(op: Op) -> None:
    expect_shape(op.result, sizes(op.operands[0]))


@rule("amdgpu.gather_to_lds")
def _gather_to_lds(op: Op) -> None:
    groups = op.segments()
    for (memref,), indices in groups[:2], groups[2:]:
        need(isinstance(memref.type, MemRefType), f"{memref.type} is not a memref")
        indexes(memref, indices)


_SHIFTS = "row_shl row_shr row_ror"
_PLAIN = "wave_shl wave_shr wave_ror wave_rol row_mirror row_half_mirror row_bcast_15 row_bcast_31"
attributes("amdgpu.dpp", kind=one_of(f"quad_perm {_SHIFTS} {_PLAIN}"))


@rule("amdgpu.dpp")
def _dpp(op: Op) -> None:
    (kind,), argument = op.flags("kind"), op.attributes.get("permArgument", ())
    if kind == "quad_perm":
        need(tuple_of(between(0, 3))(argument) and len(argument) == 4, "quad_perm takes four lanes, from 0 to 3")
    elif kind in _SHIFTS.split():
        need(between(0, 15)(argument), f"{kind} takes a number of lanes, up to 15")


@rule("rocdl.icmp fcmp")
def _predicate(op: Op) -> None:
    constant = op.operands[2].op if len(op.operands) == 3 else None
    predicate = constant.attributes.get("value", 0) if constant else op.attributes.get("predicate")
    need(
        (between(32, 41) if op.name == "rocdl.icmp" else between(0, 15))(predicate),
        "its predicate is not one of LLVM's",
    )
