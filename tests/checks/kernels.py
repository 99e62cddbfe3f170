"""Short kernels, and what the checks make of them."""

import re

import numpy as np

from tests.kernels import LDS, execute, kernel_text

GLOBAL, SHARED_TYPE = "memref<256xi32>", f"memref<256xi32, {LDS}>"
_START = """%tid = call i32 @llvm.amdgcn.workitem.id.x(); %wg = call i32 @llvm.amdgcn.workgroup.id.x()
    %leads = icmp eq i32 %tid, 0; %wg0 = icmp eq i32 %wg, 0; %wg1 = icmp eq i32 %wg, 1; %lane = and i32 %tid, 63"""
_GLOBALS = '@lds = addrspace(3) global [256 x i32] undef\n!0 = !{!"amdgpu-synchronize-as", !"local"}'
_BARRIERS = {
    name: [
        f'fence syncscope("workgroup") release{tag}',
        "call void @llvm.amdgcn.s.barrier()",
        f'fence syncscope("workgroup") acquire{tag}',
    ]
    for name, tag in (("barrier", ""), ("lds barrier", ", !mmra !0"))
}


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


def compact_outcome(body, *arguments, target="gfx942", grid=1, block=64, **settings):
    """Of LLVM IR with the arrays %a, %b, %flags and @lds. `;` ends a line, and `G` and `L` are pointer types.

    `if %c {; ...; }` is a branch, `%a[%i]` is the address of an i32, and `barrier` is a fenced one.
    """
    lines, open_branches = [], []
    for number, line in enumerate(filter(None, map(str.strip, re.split("[;\n]", f"{_START};{body}")))):
        for place, (base, index) in enumerate(re.findall(r"([%@]\w+)\[([^\]]+)\]", line)):
            pointer = "L" if base == "@lds" else "G"
            lines.append(f"%p{number}.{place} = getelementptr i32, {pointer} {base}, i32 {index}")
            line = line.replace(f"{base}[{index}]", f"{pointer} %p{number}.{place}", 1)
        if line.startswith("if "):
            open_branches.append(number)
            lines += [f"br i1 {line.split()[1]}, label %then{number}, label %end{number}", f"then{number}:"]
        elif line == "}":
            lines += [f"br label %end{open_branches[-1]}", f"end{open_branches.pop()}:"]
        else:
            lines += _BARRIERS.get(line, [line])
    text = "\n".join(["define amdgpu_kernel void @kernel(G %a, G %b, G %flags) {", *lines, "ret void", "}", _GLOBALS])
    text = re.sub(r"\bL\b", "ptr addrspace(3)", re.sub(r"\bG\b", "ptr addrspace(1)", text))
    arrays = [*arguments, *(np.zeros(max(grid, 256), np.int32) for _ in range(3 - len(arguments)))]
    return execute(text, arrays, target, grid=grid, block=block, **settings)
