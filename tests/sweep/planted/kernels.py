"""The kernels that get the faults: one that llvmlite's backend compiles, and those of `../shared`."""

import gzip

import llvmlite.binding as llvm
import numpy as np

from tests.amdgcn.kernels import _machine
from tests.corpus import cases
from tests.sweep.planted import Subject

TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201")

_TRANSPOSE = """@tile = internal addrspace(3) global [272 x float] poison
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %g = call i32 @llvm.amdgcn.workgroup.id.x()
  %row = lshr i32 %t, 4
  %column = and i32 %t, 15
  %left = shl i32 %g, 4
  %top = mul i32 %row, 48
  %corner = add i32 %top, %left
  %i = add i32 %corner, %column
  %from = getelementptr float, ptr addrspace(1) %in, i32 %i
  %x = load float, ptr addrspace(1) %from
  %scaled = fmul float %x, 3.0
  %own = getelementptr [17 x float], ptr addrspace(3) @tile, i32 %row, i32 %column
  store float %scaled, ptr addrspace(3) %own
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %other = getelementptr [17 x float], ptr addrspace(3) @tile, i32 %column, i32 %row
  %y = load float, ptr addrspace(3) %other
  %sum = fadd float %y, %x
  %first = shl i32 %g, 8
  %j = add i32 %first, %t
  %to = getelementptr float, ptr addrspace(1) %out, i32 %j
  store float %sum, ptr addrspace(1) %to
  ret void
}"""


def assembly_of(ir, target="gfx942"):
    machine = _machine(target, 2, "")
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{ir}')
    module.triple = "amdgcn-amd-amdhsa"
    return machine.emit_assembly(module)


def transpose(target):
    def arguments():
        return [np.random.default_rng(0).standard_normal(4096, np.float32), np.zeros(4096, np.float32)]

    sizes = {"grid": 2, "block": 256}
    return Subject(f"transpose-{target}", _TRANSPOSE, assembly_of(_TRANSPOSE, target), "k", arguments, sizes)


def corpus():
    for case in (*cases(), *cases("corpus-clang")):
        files = [case.folder / name for name in ("kernel.ll.gz", "kernel.s.gz")]
        if all(file.exists() for file in files):
            texts = (gzip.decompress(file.read_bytes()).decode() for file in files)
            yield Subject(str(case), *texts, case.spec["entry"], case.arguments, case.sizes)
