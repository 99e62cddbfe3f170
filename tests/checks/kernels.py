"""Short kernels, and what the checks make of them."""

import numpy as np

from tests.kernels import LDS, execute, kernel_text

GLOBAL, SHARED_TYPE = "memref<256xi32>", f"memref<256xi32, {LDS}>"


def outcome(body, target="gfx942", waves=2, grid=1, arguments=None, **settings):
    """The body starts on line 3, and `;` breaks a line. It has the buffers %in, %out and %lds, with the types G and L.

    %v differs from thread to thread, %one does not, and %far is this lane's thread in the neighbouring wave.
    """
    wave = 64 if target.startswith("gfx9") else 32
    start = (
        f"%lds = memref.alloc() : {SHARED_TYPE}  %far = arith.xori %tid, %c{wave} : index"
        f"  %one = arith.constant 1 : i32  %id = arith.index_cast %gid : index to i32  %v = arith.addi %id, %one : i32"
        f"  %first = arith.cmpi ult, %tid, %c{wave} : index  %few = arith.cmpi ult, %tid, %c16 : index"
    )
    lines = "\n".join(line.strip() for line in body.strip().replace(";", "\n").splitlines())
    lines = lines.replace(": G", f": {GLOBAL}").replace(": L", f": {SHARED_TYPE}").replace(", L", f", {SHARED_TYPE}")
    text = kernel_text(f"%in: {GLOBAL}, %out: {GLOBAL}", f"{start}\n{lines}")
    arguments = arguments or [np.arange(1, 257, dtype=np.int32), np.zeros(256, np.int32)]
    return execute(text, arguments, target, **{"grid": grid, "block": waves * wave} | settings)


def llvm_outcome(body, target="gfx942", waves=2, grid=1, declarations=""):
    """Likewise in LLVM IR, where %mine and %theirs point into LDS; %source, %my_out and %their_out, elsewhere."""
    wave = 64 if target.startswith("gfx9") else 32
    text = f"""@lds = internal addrspace(3) global [256 x i32] undef
define amdgpu_kernel void @kernel(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %far = xor i32 %tid, {wave}
  %v = add i32 %tid, 1
  %mine = getelementptr i32, ptr addrspace(3) @lds, i32 %tid
  %theirs = getelementptr i32, ptr addrspace(3) @lds, i32 %far
  %source = getelementptr i32, ptr addrspace(1) %in, i32 %tid
  %my_out = getelementptr i32, ptr addrspace(1) %out, i32 %tid
  %their_out = getelementptr i32, ptr addrspace(1) %out, i32 %far
{body}
  ret void
}}
{declarations}
!0 = !{{!"amdgpu-synchronize-as", !"local"}}
!1 = !{{!"amdgpu-synchronize-as", !"global"}}
!2 = !{{!0, !1}}
!3 = !{{!"amdgpu-as", !"local"}}
"""
    arguments = [np.arange(1, 257, dtype=np.int32), np.zeros(256, np.int32)]
    return execute(text, arguments, target, grid=grid, block=waves * wave)


def verdict(result):
    """The kinds of its findings; else "note" or "clean"."""
    return " ".join(sorted({finding.kind for finding in result.findings})) or ("note" if result.notes else "clean")
