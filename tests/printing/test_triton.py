"""What Triton makes of `device_print`, `device_assert` and `inline_asm_elementwise`."""

import numpy as np
import pytest

import simgpu

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def doubles(x, out):
    at = tl.arange(0, 256)
    values = tl.load(x + at)
    tl.device_assert(values < 600, "too big")
    tl.device_print("sum", tl.sum(values))
    twice = tl.inline_asm_elementwise("v_pk_add_f16 $0, $1, $1", "=v,v", [values.to(tl.float16)], tl.float16, True, 2)
    tl.store(out + at, twice)


def test_a_kernel_prints_asserts_and_runs_assembly(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = triton.compiler.ASTSource(doubles, {"x": "*i32", "out": "*fp16"})
    target = triton.backends.compiler.GPUTarget("hip", "gfx942", 64)
    compiled = triton.compile(source, target, {"debug": True, "num_warps": 2, "enable_fp_fusion": False})
    kernel, x, out = simgpu.parse(compiled.asm["llir"]), np.arange(256, dtype=np.int32), np.zeros(256, np.float16)
    run = kernel.launch(x, out, None, None, grid=1, shared_bytes=compiled.metadata.shared)
    assert (out == 2 * x).all() and run.notes == []
    assert capsys.readouterr().out == f"pid (0, 0, 0) idx () sum: {x.sum()}\n" * 128
    x[100] = 600
    with pytest.raises(simgpu.KernelFault) as fault:
        kernel.launch(x, out, None, None, grid=1, shared_bytes=compiled.metadata.shared)
    (finding,) = fault.value.findings  # though one lane of one wave reaches a barrier before it traps
    assert finding.kind == "assertion" and "device assertion failed: 'too big'" in finding.message
