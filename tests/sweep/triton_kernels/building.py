"""Makes a trial of a Triton kernel, compiled ahead of time with seeded options."""

import ml_dtypes
import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tests.sweep.runner import CODE_OBJECT, LLVM_IR, Compiled, NotCompiled, Trial, choose

TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
DTYPES = {
    **{f"{kind}{width}": np.dtype(f"{kind}{width // 8}") for kind in "iu" for width in (8, 16, 32, 64)},
    **{f"fp{width}": np.dtype(f"f{width // 8}") for width in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
INTEGERS, FLOATS = tuple(DTYPES)[:8], ("fp16", "bf16", "fp32", "fp64")

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_SCRATCH_POINTERS = [None, None]


def eight_bit_floats(target):
    return ("fp8e4b8", "fp8e5b16") if target == "gfx942" else ("fp8e4nv", "fp8e5")


def normal(rng, shape, type):
    return rng.standard_normal(shape).astype(DTYPES[type])


def any_bits(rng, shape, type):
    limits = np.iinfo(DTYPES[type])
    return rng.integers(limits.min, limits.max, shape, DTYPES[type], endpoint=True)


def small(rng, shape, type, most=4):
    """Whole numbers, whose sums are exact in any order."""
    return rng.integers(0 if type[0] == "u" else -most, most + 1, shape).astype(DTYPES[type])


def values(rng, shape, type):
    return any_bits(rng, shape, type) if type in INTEGERS else normal(rng, shape, type)


def rubbish(like):
    return np.full(like.nbytes, 0x5A, np.uint8).view(like.dtype).reshape(like.shape)


def trial(rng, kernel, arguments, expected, constants, *, target=None, grid=1, options=None, **comparison):
    """`arguments` holds arrays and ints, in the kernel's order; `constants`, its `constexpr`s."""
    target = target or choose(rng, *TARGETS)
    options = {"num_warps": choose(rng, 1, 2, 4, 8), "num_stages": choose(rng, 1, 2, 2, 3)} | (options or {})
    aligned, short = (rng.random() < 0.7 for _ in range(2))  # what a launch would find out about the arguments
    signature, facts = {}, {}
    for position, (name, argument) in enumerate(zip(kernel.arg_names, arguments)):
        is_array = isinstance(argument, np.ndarray)
        signature[name] = f"*{_NAMES[argument.dtype]}" if is_array else "i32"
        facts[(position,)] = [["tt.divisibility", 16]] * (aligned and (is_array or argument % 16 == 0))
        facts[(position,)] += [["tt.pointer_range", 32]] * (short and is_array)
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, facts)

    def compile():
        gpu = GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)
        try:
            compiled = triton.compile(source, target=gpu, options={"enable_fp_fusion": True} | options)
        except (triton.CompilationError, RuntimeError) as error:
            raise NotCompiled(str(error)[-200:]) from None
        if compiled.metadata.shared > (160 if target == "gfx950" else 64) << 10:
            raise NotCompiled("it needs more LDS than the target has")
        sizes = {"grid": grid, "block": options["num_warps"] * gpu.warp_size, "shared_bytes": compiled.metadata.shared}
        return Compiled({LLVM_IR: compiled.asm["llir"], CODE_OBJECT: compiled.asm["hsaco"]}, sizes, source=kernel.src)

    settings = [f"{name}={value}" for name, value in (constants | options).items()]
    name = " ".join([kernel.__name__, ",".join(type[1:] for type in signature.values() if type[0] == "*"), *settings])
    return Trial(name, target, compile, [*arguments, *_SCRATCH_POINTERS], expected, **comparison)
