"""What LLVM's backend selects for an operation must give what the IR does. That checks the operands and modifiers."""

import re

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import compiled

LANES, SLOT = 64, 128  # the bytes that each lane has for each operand, and for its result
FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}
H2, B2, F2, I2 = "<2 x half>", "<2 x bfloat>", "<2 x float>", "<2 x i16>"


def kernel(result, expression, types, lanes):
    """`expression` has `%0`, `%1`... for the operands."""
    loads = "".join(
        f"%p{at} = getelementptr [{SLOT} x i8], ptr addrspace(1) %mine, i32 {at * LANES}\n"
        f"%x{at} = load {type}, ptr addrspace(1) %p{at}, align 16\n"
        for at, type in enumerate(types)
    )
    return f"""
        define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
        %id = call i32 @llvm.amdgcn.workitem.id.x()
        %lane = urem i32 %id, {lanes}
        %mine = getelementptr [{SLOT} x i8], ptr addrspace(1) %in, i32 %lane
        {loads}
        %result = {expression}
        %to = getelementptr [{SLOT} x i8], ptr addrspace(1) %out, i32 %id
        store {result} %result, ptr addrspace(1) %to, align 16
        ret void
        }}"""


def inputs(types, random):
    """Floats are of moderate size; of other types, no byte is an 8-bit NaN."""
    operands = []
    for type in types:
        dtype = FLOATS.get(type.strip("<>").split()[-1].replace("bfloat", "half"))
        if dtype:
            operands.append(random.normal(0, 3, LANES * SLOT // dtype().itemsize).astype(dtype).view(np.uint8))
        else:
            operands.append(random.integers(256, size=LANES * SLOT, dtype=np.uint8) & 0xBF | 1)
    return np.concatenate(operands)


def outputs(program, operands, wave):
    out = np.zeros(LANES * SLOT, np.uint8)
    program.launch(operands, out, grid=1, block=wave, wave=wave, check=False)
    return out.reshape(LANES, SLOT)


def call(target, result, name, *arguments, wave=64, known=range(SLOT)):
    """An argument is a type, whose values are loaded, or a type and a constant. Only `known` bytes are compared."""
    return pytest.param(target, result, name, arguments, wave, known, id=f"{target} {name} wave{wave}")


def vector(count, element):
    return f"<{count} x {element}>"


F4, F8, F16 = (vector(count, "float") for count in (4, 8, 16))
W2, W4, W6, W8 = (vector(count, "i32") for count in (2, 4, 6, 8))
H4, H8, H16, H32 = (vector(count, "half") for count in (4, 8, 16, 32))

CALLS = [
    call("gfx942", "float", "cvt.f32.bf8", "i32", "i32 2"),
    call("gfx1201", "float", "cvt.f32.fp8", "i32", "i32 1", wave=32),
    call("gfx942", F2, "cvt.pk.f32.fp8", "i32", "i1 true"),
    call("gfx1201", F2, "cvt.pk.f32.bf8", "i32", "i1 true"),
    call("gfx942", "i32", "cvt.pk.fp8.f32", "float", "float", "i32", "i1 true"),
    call("gfx1201", "i32", "cvt.pk.bf8.f32", "float", "float", "i32", "i1 true", wave=32),
    call("gfx942", "i32", "cvt.sr.bf8.f32", "float", "i32", "i32", "i32 1"),
    call("gfx1201", "i32", "cvt.sr.fp8.f32", "float", "i32", "i32", "i32 2", wave=32),
    call("gfx950", "float", "cvt.scalef32.f32.fp8", "i32", "float", "i32 1"),
    call("gfx950", H2, "cvt.scalef32.f16.bf8", H2, "i32", "float", "i32 2", "i1 true"),
    call("gfx950", F2, "cvt.scalef32.pk.f32.bf8", "i32", "float", "i1 true"),
    call("gfx950", B2, "cvt.scalef32.pk.bf16.fp4", "i32", "float", "i32 1"),
    call("gfx950", H32, "cvt.scalef32.pk32.f16.fp6", W6, "float"),
    call("gfx950", I2, "cvt.scalef32.pk.fp8.f32", I2, "float", "float", "float", "i1 true"),
    call("gfx950", I2, "cvt.scalef32.pk.bf8.bf16", I2, B2, "float", "i1 true"),
    call("gfx950", "i32", "cvt.scalef32.pk.fp4.f16", "i32", H2, "float", "i32 1"),
    call("gfx950", "i32", "cvt.scalef32.sr.fp8.f16", "i32", "half", "i32", "float", "i32 2"),
    # LLVM 22 forgets this one's old word, and leaves whatever the register held.
    call("gfx950", "i32", "cvt.scalef32.sr.pk.fp4.f32", "i32", F2, "i32", "float", "i32 1", known=[1]),
    call("gfx950", W6, "cvt.scalef32.pk32.bf6.f16", H32, "float"),
    call("gfx950", W6, "cvt.scalef32.sr.pk32.fp6.f32", vector(32, "float"), "i32", "float"),
    call("gfx950", W6, "cvt.scalef32.2xpk16.fp6.f32", F16, F16, "float"),
    call("gfx90a", "float", "fdot2", H2, H2, "float", "i1 false"),
    call("gfx1100", "float", "fdot2", H2, H2, "float 1.0", "i1 true", wave=32),
    call("gfx950", "float", "fdot2", H2, H2, "float 0.5", "i1 true"),
    call("gfx1100", "half", "fdot2.f16.f16", H2, H2, "half", wave=32),
    call("gfx1201", "float", "dot4.f32.fp8.bf8", "i32", "i32", "float", wave=32),
    call("gfx1100", "i32", "sudot8", "i1 true", "i32", "i1 false", "i32", "i32", "i1 true", wave=32),
    call("gfx942", "double", "trig.preop.f64", "double", "i32 1"),
    call("gfx908", F4, "mfma.f32.16x16x16f16", H4, H4, F4, "i32 0", "i32 0", "i32 3"),
    call("gfx942", F16, "mfma.f32.16x16x1f32", "float", "float", F16, "i32 1", "i32 1", "i32 2"),
    call("gfx942", F4, "mfma.f32.16x16x16f16", H4, H4, f"{F4} splat (float 1.0)", "i32 0", "i32 0", "i32 0"),
    call("gfx942", "double", "mfma.f64.4x4x4f64", "double", "double", "double", "i32 0", "i32 0", "i32 5"),
    call("gfx950", F4, "mfma.scale.f32.16x16x128.f8f6f4", W8, W4, F4, "i32 1", "i32 4",
         "i32 1", "i32 2139062144", "i32 2", "i32"),
    call("gfx942", F4, "smfmac.f32.16x16x32.f16", H4, H8, F4, "i32", "i32 0", "i32 2"),
    call("gfx1100", F8, "wmma.f32.16x16x16.f16", H16, H16, F8, wave=32),
    call("gfx1100", H8, "wmma.f16.16x16x16.f16.tied", H16, H16, H8, "i1 true"),
    call("gfx1201", W8, "wmma.i32.16x16x16.iu8", "i1 false", W2, "i1 true", W2, W8, "i1 true", wave=32),
    call("gfx1201", H8, "wmma.f16.16x16x16.f16", H8, H8, f"{H8} splat (half 1.0)", "i1 false", wave=32),
]  # fmt: skip


@pytest.mark.parametrize(("target", "result", "name", "arguments", "wave", "known"), CALLS)
def test_intrinsics(target, result, name, arguments, wave, known):
    types, texts = [], []
    for argument in arguments:
        is_loaded = re.fullmatch(r"\w+|<.*>", argument)
        texts.append(f"{argument} %x{len(types)}" if is_loaded else argument)
        types += [argument] * bool(is_loaded)
    lanes = 16 if target == "gfx1100" and "wmma" in name else LANES  # each 16 must hold the same factors
    ir = kernel(result, f"call {result} @llvm.amdgcn.{name}({', '.join(texts)})", types, lanes)
    operands = inputs(types, np.random.default_rng(0))
    wanted = outputs(simgpu.parse(ir, target=target), operands, wave)
    got = outputs(compiled(ir, target, features=f"+wavefrontsize{wave}"), operands, wave)
    assert wanted.any() and (got == wanted)[:, known].all()


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
@pytest.mark.parametrize("type", ["float", "double"])
def test_a_division_is_correctly_rounded(target, type):
    """Over the whole range, where its operands have to be scaled."""
    dtype, random = FLOATS[type], np.random.default_rng(1)
    info, size = np.finfo(dtype), 4096
    ir = f"""
        define amdgpu_kernel void @k(ptr addrspace(1) %n, ptr addrspace(1) %d) {{
        %lane = call i32 @llvm.amdgcn.workitem.id.x()
        %group = call i32 @llvm.amdgcn.workgroup.id.x()
        %first = mul i32 %group, 64
        %id = add i32 %first, %lane
        %pn = getelementptr {type}, ptr addrspace(1) %n, i32 %id
        %pd = getelementptr {type}, ptr addrspace(1) %d, i32 %id
        %a = load {type}, ptr addrspace(1) %pn
        %b = load {type}, ptr addrspace(1) %pd
        %q = fdiv {type} %a, %b
        store {type} %q, ptr addrspace(1) %pn
        ret void
        }}"""
    ends = [
        *range(info.minexp - info.nmant, info.minexp + 30),
        *range(-30, 30),
        *range(info.maxexp - 30, info.maxexp - 1),
    ]
    n, d = np.ldexp(random.uniform(-2, 2, (2, size)), random.choice(ends, (2, size))).astype(dtype)
    specials = np.array([0, -0.0, np.inf, -np.inf, 1, info.max, info.smallest_subnormal, np.nan], dtype)
    n[:64], d[:64] = specials.repeat(8), np.tile(specials, 8)
    with np.errstate(all="ignore"):
        wanted = n / d
    compiled(ir, target).launch(n, d, grid=size // 64, block=64)
    assert (np.isnan(n) == np.isnan(wanted)).all() and n[n == n].tobytes() == wanted[n == n].tobytes()
