"""Binaries of our own making: llvmlite compiles them, and IREE's linker links them."""

import hashlib
import struct
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import zstandard

# Constants, a variable, a stored pointer, a call, a loop, and two kernels.
PROGRAM = """
@table = internal addrspace(4) constant [4 x i32] [i32 11, i32 22, i32 33, i32 44]
@counter = addrspace(1) global i32 7
@zeroed = protected addrspace(1) global [8 x i32] zeroinitializer
@pointer = protected addrspace(1) global ptr addrspace(1) getelementptr (i8, ptr addrspace(1) @zeroed, i64 12)
@tile = internal addrspace(3) global [64 x float] poison

define internal float @twice(float %x) noinline {
  %y = fmul float %x, 2.5
  ret float %y
}

define amdgpu_kernel void @look_up(ptr addrspace(1) %out, i32 %n) !reqd_work_group_size !1 {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %entry = getelementptr i32, ptr addrspace(4) @table, i32 %id
  %value = load i32, ptr addrspace(4) %entry
  %count = load i32, ptr addrspace(1) @counter
  %sum = add i32 %value, %count
  store i32 %sum, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @grow(ptr addrspace(1) %out, float %start, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %i = phi i32 [%id, %entry], [%next, %loop]
  %x = phi float [%start, %entry], [%y, %loop]
  %y = call float @twice(float %x)
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  %at = getelementptr float, ptr addrspace(3) @tile, i32 %id
  store volatile float %y, ptr addrspace(3) %at
  store float %y, ptr addrspace(1) %out
  ret void
}

declare i32 @llvm.amdgcn.workitem.id.x()
!1 = !{i32 64, i32 2, i32 1}
"""


@cache
def compiled(target, features="", version=5, program=PROGRAM):
    """An object that is not linked."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    flags = f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {100 * version}}}'
    machine = llvm.Target.from_triple("amdgcn-amd-amdhsa").create_target_machine(target, features, codemodel="small")
    heading = f'target triple = "amdgcn-amd-amdhsa"\ntarget datalayout = "{machine.target_data}"\n'
    return machine.emit_object(llvm.parse_assembly(heading + program + flags))


@cache
def linked(*objects):
    from iree.compiler.tools.binaries import find_tool

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for path, data in zip(paths, objects):
            path.write_bytes(data)
        output = Path(folder, "linked.hsaco")
        subprocess.run([find_tool("iree-lld"), "-flavor", "gnu", "-shared", *paths, "-o", output], check=True)
        return output.read_bytes()


def bundled(objects):
    """From a code object for each target."""
    entries = {"host-x86_64-unknown-linux--": b""} | {f"hipv4-amdgcn-amd-amdhsa--{t}": o for t, o in objects.items()}
    offset, header = 32 + sum(24 + len(name) for name in entries), struct.pack("<Q", len(entries))
    for name, data in entries.items():
        header += struct.pack("<QQQ", offset, len(data), len(name)) + name.encode()
        offset += len(data)
    return b"__CLANG_OFFLOAD_BUNDLE__" + header + b"".join(entries.values())


def compressed(bundle, version=3, method=1):
    data, sizes = (zlib, zstandard)[method].compress(bundle), "II" if version == 2 else "QQ"
    header = struct.Struct(f"<4sHH{sizes}8s")
    return (
        header.pack(b"CCOB", version, method, header.size + len(data), len(bundle), hashlib.md5(bundle).digest()) + data
    )


def library(kernels, target="gfx942"):
    """One code object, whose kernels are `kernel0`, `kernel1`... and have some 400 instructions each."""
    steps = "".join(
        f"  %a{i} = fmul float %x{i}, {i + 3}.0\n  %x{i + 1} = fadd float %a{i}, %x{i // 2}\n" for i in range(200)
    )
    kernel = f"(ptr addrspace(1) %out, float %x0) {{\n{steps}  store float %x200, ptr addrspace(1) %out ret void }}\n"
    return linked(
        compiled(target, program="".join(f"define amdgpu_kernel void @kernel{i}{kernel}" for i in range(kernels)))
    )
