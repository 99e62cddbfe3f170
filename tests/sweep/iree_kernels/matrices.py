"""Families with matrix products."""

import re

import numpy as np

from tests.sweep.iree_kernels import bugs
from tests.sweep.iree_kernels.program import CDNA, RDNA, Dynamic, cast, eight_bit_floats, is_integer

ALIGNED = ((64, 64, 64), (32, 96, 128), (128, 64, 32), (48, 80, 192), (16, 128, 256))
UNALIGNED = ((37, 70, 101), (100, 36, 52), (65, 33, 17), (24, 200, 40), (130, 66, 64))
SKINNY = ((1, 48, 512), (4, 32, 1024), (8, 64, 256), (40, 1, 384), (64, 2, 128), (3, 5, 700), (64, 64, 2))
TRANSPOSITIONS = ("mk,kn->mn", "mk,nk->mn", "km,kn->mn", "km,nk->mn", "mk,nk->nm")


def matrix_types(p):
    """Of lhs, rhs and the result."""
    options = [("f16", "f16", "f32"), ("bf16", "bf16", "f32"), ("i8", "i8", "i32"), ("f32", "f32", "f32")]
    if p.target in ("gfx942", "gfx950", "gfx1200", "gfx1201"):
        options += [(*(p.choose(*eight_bit_floats(p.target)) for _ in "ab"), "f32")] * 2
    return p.choose(*options)


def multiply_add(a, b, c):
    kind = "i" if is_integer(c) else "f"
    widened = f"%u = {cast('%a', a, c)}; %w = {cast('%b', b, c)}"
    return f"{widened}; %p = arith.mul{kind} %u, %w : {c}; %r = arith.add{kind} %y, %p : {c}"


def contract(p, equation, sizes, types, accumulate=False, attributes="", most=3):
    """Gives the tensor and its values."""
    shapes = [[sizes[letter] for letter in operand] for operand in re.split(",|->", equation)]
    a, b = (p.small(shape, type, most) for shape, type in zip(shapes, types[:2]))
    c = p.small(shapes[2], types[2]) if accumulate else p.full(shapes[2], types[2])
    product = p.generic(equation, [a, b], [c], multiply_add(*types), attributes)[0]
    return product, np.einsum(equation, a.values, b.values, optimize=True) + (c.values if accumulate else 0)


def matmul(p, name, shape, types=None, **options):
    equation = p.choose(*TRANSPOSITIONS)
    result = contract(p, equation, dict(zip("mnk", shape)), types or matrix_types(p), p.chance(0.25), **options)
    adds_to_a_vector = len(p.inputs) == 3 and 1 in shape[:2]
    known = [bugs.REPEATED] * (adds_to_a_vector and p.compiler.release < (3, 8))
    return p.trial(f"{name} {equation}", result, bugs=known)


def aligned(p):
    return matmul(p, "aligned", p.choose(*ALIGNED))


def unaligned(p):
    return matmul(p, "unaligned", p.choose(*UNALIGNED))


def skinny(p):
    return matmul(p, "skinny", p.sizes(*SKINNY))


def dynamic(p):
    shape = list(p.sizes((32, 48, 64), (19, 32, 40), (16, 16, 130), dynamic=1))
    axis = p.choose(0, 1, 2)
    shape[axis] = Dynamic(shape[axis])
    return matmul(p, "dynamic", shape)


def rare_types(p):
    """Narrow accumulators hold these sums exactly: terms are 0 or ±1, and there are at most 256."""
    types = p.choose(*((type,) * 3 for type in ("f16", "bf16", "f64", "i32", "i64")), ("i16", "i16", "i32"),
                     ("i4", "i4", "i32"), ("i8", "f16", "f32"), ("f16", "f32", "f32"))  # fmt: skip
    return matmul(p, "rare types", p.choose(*ALIGNED[:2], UNALIGNED[1], SKINNY[2]), types, most=1)


def batched(p):
    equation = p.choose("bmk,bkn->bmn", "bmk,bnk->bmn", "bmk,kn->bmn", "mbk,nbk->bmn", "mbk,bkn->mn", "bmk,bk->bm")
    sizes = dict(zip("bmnk", p.sizes((3, 32, 48, 64), (2, 17, 40, 36), (5, 16, 16, 32), (4, 1, 32, 128))))
    return p.trial(f"batched {equation}", contract(p, equation, sizes, matrix_types(p), p.chance(0.2)))


def epilogue(p):
    (m, n, k), types = p.choose(*ALIGNED, *UNALIGNED[:2]), matrix_types(p)
    product, values = contract(p, p.choose(*TRANSPOSITIONS[:2]), {"m": m, "n": n, "k": k}, types)
    along, result = p.choose("n", "m", "mn"), p.choose("f32", "f16", "bf16")
    bias = p.small([{"m": m, "n": n}[letter] for letter in along], "f32")
    name, operation, function = p.choose(
        ("relu", "%k = arith.constant 0.0 : f32; %u = arith.maximumf %t, %k : f32", lambda x: np.maximum(x, 0)),
        ("abs", "%u = math.absf %t : f32", np.abs),
        ("square", "%u = arith.mulf %t, %b : f32", None),
    )
    body = f"%x = {cast('%a', types[2], 'f32')}; %t = arith.addf %x, %b : f32; {operation}"
    output = p.map([product, bias], result, f"{body}; %r = {cast('%u', 'f32', result)}", f"mn,{along}->mn")
    added = bias.values[:, None] if along == "m" else bias.values
    return p.trial(f"epilogue {name}", (output, function(values + added) if function else (values + added) * added))


def configuration(p, config, waves, pipeline="TileAndFuse", options="", wave=None):
    wave = wave or (64 if p.target in CDNA else 32)
    name = (
        f"pipeline = #iree_gpu.pipeline<{pipeline}>"
        if p.compiler.release >= (3, 12)
        else f"pipeline = LLVMGPU{pipeline}"
    )
    options = options and f", {{gpu_pipeline_options = #iree_gpu.pipeline_options<{options}>}}"
    translation = f"{name} workgroup_size = [{waves * wave}, 1, 1] subgroup_size = {wave}{options}"
    return (
        f"compilation_info = #iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{{{config}}}>,"
        f" translation_info = #iree_codegen.translation_info<{translation}>>"
    )


_CDNA3 = "MFMA_F32_32x32x8_F16 MFMA_F32_32x32x8_BF16 MFMA_I32_32x32x16_I8 MFMA_F32_16x16x4_F32 MFMA_F64_16x16x4_F64"
_RDNA3 = "WMMAR3_F32_16x16x16_F16 WMMAR3_F16_16x16x16_F16 WMMAR3_BF16_16x16x16_BF16 WMMAR3_I32_16x16x16_I8"
_RDNA4 = f"{_RDNA3.replace('R3', 'R4')} WMMAR4_F32_16x16x16_F8E5M2_F8E4M3FN WMMAR4_F32_16x16x16_BF16"
_INTRINSICS = {
    "gfx908": "MFMA_F32_32x32x8_F16 MFMA_I32_32x32x8_I8 MFMA_I32_16x16x16_I8 MFMA_F32_16x16x4_F32",
    "gfx90a": "MFMA_F32_32x32x4_BF16 MFMA_F32_16x16x8_BF16 MFMA_I32_32x32x8_I8 MFMA_F64_16x16x4_F64",
    "gfx942": f"{_CDNA3} MFMA_F32_32x32x16_F8E4M3FNUZ_F8E5M2FNUZ MFMA_F32_16x16x32_F8E5M2FNUZ",
    "gfx950": f"{_CDNA3} MFMA_F32_32x32x16_BF16 MFMA_I32_16x16x64_I8 MFMA_I32_32x32x32_I8 MFMA_F32_32x32x16_F8E5M2 "
    "MFMA_F32_32x32x64_F8E4M3FN_F8E5M2 MFMA_F32_16x16x128_F8E5M2",
    **dict.fromkeys(RDNA[:2], _RDNA3),
    **dict.fromkeys(RDNA[2:], _RDNA4),
}


def _forced(p, intrinsic):
    c, *tile, a, b = re.fullmatch(r"\w+?_(\w+?)_(\d+)x(\d+)x(\d+)(?:x\d)?_([^_]+)_?(.*)", intrinsic).groups()
    types = [name[0].lower() + name[1:] if name[:2] == "F8" else name.lower() for name in (a, b or a, c)]
    each, waves = p.choose((1, 1), (2, 1), (1, 2)), p.choose((1, 1), (2, 2), (1, 2), (2, 1))
    m, n = (int(size) * count * wave for size, count, wave in zip(tile, each, waves))
    steps, col_major = p.choose(1, 2), p.chance(0.4) and p.compiler.release >= (3, 4) and "VD" not in intrinsic
    if p.compiler.release < (3, 3):
        intrinsic = re.sub("R[34]_", "_", intrinsic)
    virtual = "virtual_" * intrinsic.startswith("V")
    kind = f"#iree_gpu.{virtual}mma_layout<{'intrinsic = ' * bool(virtual and p.compiler.release < (3, 7))}"
    kind += f"{intrinsic}{', col_major = true' * col_major}>"
    config = f"mma_kind = {kind}, promote_operands = [0, 1], workgroup = [{m}, {n}, 0], reduction = [0, 0, {steps}]"
    config += f", subgroup = [{each[0]}, {each[1]}, 0]"
    attributes = configuration(p, config, waves[0] * waves[1])
    sizes = {"m": m * p.choose(1, 2), "n": n, "k": int(tile[2]) * steps * 2}
    equation = p.choose(*TRANSPOSITIONS[:4])
    result = contract(p, equation, sizes, types, p.chance(0.3), attributes, most=1 if "16" in c else 3)
    known = [bugs.HALF_ACCUMULATORS] * (p.compiler.release < (3, 11))
    if col_major and "WMMA" in intrinsic and p.compiler.release < (3, 12):
        known.append(bugs.unswapped_wmma(equation, result[1], *(x.values for x in p.inputs[:2])))
    if "x1_" in intrinsic:
        known.append(bugs.wide_sparse_layout(equation, int(tile[2]), result[1], *(x.values for x in p.inputs[:2])))
    return p.trial(f"forced {intrinsic}{' col_major' * col_major} {equation}", result, bugs=known)


def forced_intrinsic(p):
    return _forced(p, p.choose(*_INTRINSICS[p.target].split()))


def virtual_intrinsic(p):
    p.target = "gfx942"
    shape, type = p.choose("16x16x32", "32x32x16"), p.choose("F16", "F8E4M3FNUZ")
    return _forced(p, f"VMFMA_F32_{shape}_{type}")


def sparse_trick(p):
    """IREE's virtual dense intrinsics, which give eight rows to a sparse instruction."""
    p.target = p.choose("gfx942", "gfx950")
    parts, small = 2 if p.target == "gfx942" else 1, p.choose(*eight_bit_floats(p.target)).upper()
    name = p.choose("F32_8x16x64x{}_F16", "F32_8x16x64x{}_BF16", "I32_8x16x128x{}_I8", "F32_8x16x128x{}_" + small)
    return _forced(p, f"VDMFMA_{name.format(parts)}")


def split_k(p):
    p.flags.append("dispatch-creation-enable-split-reduction")
    return matmul(p, "split k", p.choose((16, 16, 32768), (32, 16, 24576)), ("f16", "f16", "f32"), most=1)


def data_tiling_flags(p):
    """The compiler's own dispatches then pack and unpack the operands."""
    if p.compiler.release < (3, 7):
        early = "global-opt-enable-early-materialization"
        return ["opt-data-tiling", "global-opt-experimental-rocm-data-tiling", early]
    flags = ["opt-data-tiling=false", "dispatch-creation-data-tiling", "llvmgpu-test-combine-layout-transformation"]
    return flags + [f"{name}-encoding-layout-resolver=data-tiling" for name in ("hip", "rocm")]


def data_tiled(p):
    p.target, p.flags = p.choose("gfx90a", "gfx942", "gfx942", "gfx950", "gfx1100", "gfx1201"), data_tiling_flags(p)
    return matmul(p, "data-tiled", p.choose((64, 64, 64), (100, 36, 52), (16, 128, 128)))


def direct_to_lds(p):
    p.target, type = p.choose("gfx950", "gfx950", "gfx942"), p.choose("f16", "bf16", "f32", "i8")
    p.flags.append("llvmgpu-use-direct-load")
    shape = p.choose((64, 64, 256), (128, 64, 128), (32, 128, 512), (100, 72, 136))
    return matmul(p, "direct to LDS", shape, (type, type, "i32" if type == "i8" else "f32"))


def pipelined(p):
    p.flags.append(p.choose("llvmgpu-prefetch-num-stages=3", "llvmgpu-prefetch-num-stages=0",
                            "codegen-llvmgpu-use-tile-and-fuse-matmul=false",
                            "codegen-reorder-workgroups-strategy=transpose"))  # fmt: skip
    return matmul(p, "pipelined", p.choose((64, 64, 768), (128, 128, 512)))


def scaled(p, name, types, *known):
    p.target, p.earliest = "gfx950", (3, 8)  # 3.7 transposes the scales of rhs, and so reads past their end
    m, n, blocks = p.choose((32, 32, 8), (64, 32, 16), (16, 64, 4), (40, 24, 8))
    a, b = (p.small((rows, blocks, 32), type) for rows, type in zip((m, n), types))
    scales = [p.input((rows, blocks), "f8E8M0FNU", 2.0 ** p.rng.integers(-1, 2, (rows, blocks))) for rows in (m, n)]
    body = f"""%u = arith.scaling_extf %a, %c : {types[0]}, f8E8M0FNU to f32
        %w = arith.scaling_extf %b, %d : {types[1]}, f8E8M0FNU to f32
        %p = arith.mulf %u, %w : f32; %r = arith.addf %y, %p : f32"""
    product = p.generic("mkj,nkj,mk,nk->mn", [a, b, *scales], [p.full((m, n), "f32")], body)[0]
    expected = np.einsum("mkj,nkj,mk,nk->mn", *(each.values for each in p.inputs))
    values = [each.values for each in p.inputs]
    known += tuple(bugs.scaled_fp8_layout(blocks, *values) for blocks in (4, 2) if "8" in types[0])
    return p.trial(name, (product, expected), bugs=known)


def scaled_fp4(p):
    if p.chance(0.3):
        p.flags.append("llvmgpu-use-direct-load")
    return scaled(p, "scaled fp4", ("f4E2M1FN", "f4E2M1FN"))


def scaled_fp8(p):
    """IREE takes the scaled instruction only where both types are the same."""
    return scaled(p, "scaled fp8", (p.choose("f8E4M3FN", "f8E5M2"), p.choose("f8E4M3FN", "f8E5M2", "f4E2M1FN")))


def dequantized(p):
    """Weights of a few bits, with a scale for each group."""
    weight, type = p.choose("i4", "i4", "i2", "i8"), p.choose("f16", "f32", "bf16")
    m, n, groups, size = p.choose((1, 32, 4, 128), (32, 32, 4, 32), (4, 16, 8, 64))
    weights, scales = p.random((n, groups, size), weight), p.small((n, groups), type, 1)
    body = f"%u = {cast('%a', weight, 'i32')}; %w = {cast('%u', 'i32', type)}; %r = arith.mulf %w, %b : {type}"
    if p.target.startswith("gfx11"):
        p.target = "gfx1200"  # these weights have both signs
    b, a = p.map([weights, scales], type, body, "ngk,ng->ngk"), p.small((m, groups, size), type)
    product = p.generic("mgk,ngk->mn", [a, b], [p.full((m, n), "f32")], multiply_add(type, type, "f32"))[0]
    expected = np.einsum("mgk,ngk,ng->mn", a.values, weights.values, scales.values)
    return p.trial("dequantized", (product, expected), bugs=[bugs.narrow_overread(weights)])


FAMILIES = [
    aligned, unaligned, skinny, dynamic, rare_types, batched, epilogue, forced_intrinsic, virtual_intrinsic,
    sparse_trick, split_k, data_tiled, direct_to_lds, pipelined, scaled_fp4, scaled_fp8, dequantized,
]  # fmt: skip
