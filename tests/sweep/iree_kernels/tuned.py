"""Families large enough for IREE's tuned schedules and its hand-written microkernels."""

from tests.sweep.iree_kernels import bugs, matrices, reductions
from tests.sweep.iree_kernels.program import eight_bit_floats


def ping_pong(p):
    """Asked for by name, because IREE picks these only for far larger matrices."""
    p.target, p.earliest = p.choose("gfx942", "gfx950"), (3, 7)
    p.flags += [f"{name}-enable-tensor-ukernels" for name in ("rocm", "hip")]
    type = p.choose("f16", "bf16", eight_bit_floats(p.target)[0])
    name, rows = p.choose(("medium_{}_expanded", [1, 128]), ("large_{}_expanded", [1, 256]), ("large_{}", [256]))
    config = f"workgroup = {[*rows, 256, 0]}"
    attributes = [
        f'iree_codegen.ukernel = #iree_codegen.ukernel_descriptor<"pingpong_{name.format(type)}", tensor>',
        f'rocm.builtin_name = "iree_uk_amdgpu_matmul_{type}.mlir"',
        matrices.configuration(p, config, 8, options="no_reduce_shared_memory_bank_conflicts = true"),
    ]
    equation, sizes = "bmk,nk->bmn" if rows[1:] else "mk,nk->mn", {"b": 2, "m": rows[-1], "n": 256, "k": 512}
    product = matrices.contract(p, equation, sizes, (type, type, "f32"), attributes=", ".join(attributes))
    return p.trial(f"ping-pong {name.format(type)}", product)


def large(p):
    shape = p.choose((512, 256, 256), (256, 1024, 128), (8, 512, 2048), (6, 256, 1024), (384, 320, 640), (1, 640, 4096))
    return matrices.matmul(p, "large", shape)


def tiled_microkernel(p):
    p.target, p.flags = p.choose("gfx942", "gfx950"), matrices.data_tiling_flags(p)
    if p.chance(0.3):
        p.target, types = "gfx942", ("i8", "i8", "i32")
        p.flags += [f"{name}-enable-ukernels=multi_mma" for name in ("rocm", "hip")]
    else:
        types = (*[eight_bit_floats(p.target)[0]] * 2, "f32")
        p.flags += [f"{name}-enable-tensor-ukernels" for name in ("rocm", "hip")]
    return matrices.matmul(p, "tiled microkernel", p.choose((128, 256, 256), (64, 2048, 512)), types)


def tiled_scales(p):
    p.flags = [*matrices.data_tiling_flags(p), "dispatch-creation-test-set-scaled-matmul-encodings"]
    p.flags += ["rocm-enable-tensor-ukernels"] * p.chance(0.4)
    return matrices.scaled(p, "data-tiled scaled fp4", ("f4E2M1FN", "f4E2M1FN"), bugs.SHARED_NIBBLES)


def long_attention(p):
    shape = p.choose((1, 128, 256, 128), (3, 64, 192, 64), (4, 1, 512, 128), (1, 100, 130, 80))
    return reductions.attention_of(p, p.choose("f16", "bf16"), shape)


FAMILIES = [ping_pong, large, tiled_microkernel, tiled_scales, long_attention]
