"""Functions and quotients in IR give the bits of the machine code that LLVM makes of them."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import compiled
from tests.exactness.support import run

FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
DTYPES = {"half": np.dtype("f2"), "float": np.dtype("f4"), "double": np.dtype("f8")}
COUNT = 4096


def calls(type, names, flags=("", "afn")):
    suffix = f"f{8 * DTYPES[type].itemsize}"
    return [f"call {flag} {type} @llvm.{name}.{suffix}({type} %a)" for name in names.split() for flag in flags]


def quotients(type, *forms):
    return [f"fdiv {flags} {type} {n}, %a{allowed}" for flags, allowed in forms for n in ("%b", "1.0")]


SINGLES = [
    *calls("float", "exp exp2 exp10 log log2 log10 sqrt sin cos"),
    *(f"call float @llvm.sqrt.f32(float %a), !fpmath !{node}" for node in (0, 1)),
    *quotients("float", ("", ""), ("afn", ""), ("arcp", ""), ("", ", !fpmath !0"), ("", ", !fpmath !1")),
    *quotients("float", ("arcp", ", !fpmath !0")),
    "fdiv afn float %a, 3.0",
    "fdiv arcp float %a, 3.0",
    "call float @llvm.amdgcn.rcp.f32(float 1.5)",
]
HALVES = [*calls("half", "exp exp2 exp10 log log2 log10 sqrt", [""]), *quotients("half", ("", ""), ("arcp", ""))]


def operands(dtype, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 256, COUNT * dtype.itemsize, np.uint8).view(dtype)
    values[:2000] = random.uniform(-1, 1, 2000) * random.choice([2, 20, 50, 160], 2000)
    values[2000:2006] = random.permutation([0.0, -0.0, 1.0, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal])
    return values


@pytest.mark.parametrize(
    ("target", "type", "lines", "attributes"),
    [
        ("gfx942", "float", SINGLES, ""),
        ("gfx1100", "float", SINGLES, FLUSH),
        ("gfx1201", "half", HALVES, ""),
        ("gfx90a", "double", quotients("double", ("", ""), ("afn", "")), ""),
    ],
    ids=["f32", "flushed f32", "f16", "f64"],
)
def test_ir_agrees_with_its_machine_code(target, type, lines, attributes):
    body = "".join(
        f"""%a{n} = load volatile {type}, ptr addrspace(1) %pa
        %r{n} = {line.replace("%a", f"%a{n}")}
        %q{n} = getelementptr [{COUNT} x {type}], ptr addrspace(1) %out, i32 {n}, i32 %i
        store {type} %r{n}, ptr addrspace(1) %q{n}
        """
        for n, line in enumerate(lines)
    )
    parameters = "ptr addrspace(1) %x, ptr addrspace(1) %y, ptr addrspace(1) %out"
    text = f"""define amdgpu_kernel void @k({parameters}) {attributes} {{
        %t = call i32 @llvm.amdgcn.workitem.id.x()
        %g = call i32 @llvm.amdgcn.workgroup.id.x()
        %first = shl i32 %g, 8
        %i = add i32 %first, %t
        %pa = getelementptr {type}, ptr addrspace(1) %x, i32 %i
        %pb = getelementptr {type}, ptr addrspace(1) %y, i32 %i
        %b = load {type}, ptr addrspace(1) %pb
        {body}ret void
    }}
    !0 = !{{float 2.5}}
    !1 = !{{float 1.0}}"""
    dtype = DTYPES[type]
    results = np.zeros((2, len(lines), COUNT), dtype)
    for kernel, out in zip((simgpu.parse(text, target=target), compiled(text, target)), results):
        kernel.launch(operands(dtype, 0), operands(dtype, 1), out, grid=COUNT // 256, block=256, check=False)
    ours, theirs = np.where(np.isnan(results), np.nan, results).view(f"u{dtype.itemsize}")
    assert {line: count for line, count in zip(lines, (ours != theirs).sum(axis=1)) if count} == {}


@pytest.mark.parametrize(
    ("target", "call", "levels"),
    [
        ("gfx1100", "float @llvm.amdgcn.rcp.f32(float %a)", set()),
        ("gfx950", "float @llvm.exp2.f32(float %a)", set()),
        ("gfx942", "float @llvm.amdgcn.rcp.f32(float %a)", {"assumed"}),
        ("gfx942", "float @llvm.exp2.f32(float %a)", {"assumed"}),
        ("gfx1100", "float @llvm.exp.f32(float %a)", {"assumed"}),
        ("gfx1100", "afn float @llvm.exp.f32(float %a)", {"approximate"}),
        ("gfx1100", "float @llvm.exp2.f32(float 0.5)", {"approximate"}),
        ("gfx1100", "float @llvm.tanh.f32(float %a)", {"approximate"}),
    ],
)
def test_fidelity(target, call, levels):
    assert run("float", "float %a", f"%r = call {call}", 1.5, target=target)[1] == levels
