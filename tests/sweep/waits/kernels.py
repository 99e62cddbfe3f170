"""Kernels with many kinds of wait, which llvmlite's backend compiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import simgpu
from tests.amdgcn.kernels import compiled

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
THREADS = 128

_KERNEL = """
@lds = addrspace(3) global [256 x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out, i32 %n) {{
start:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %in, i32 %id
  %slot = getelementptr i32, ptr addrspace(3) @lds, i32 %id
  %mirror = sub i32 127, %id
  %across = getelementptr i32, ptr addrspace(3) @lds, i32 %mirror
  {}
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %r, ptr addrspace(1) %to
  ret void
}}
define i32 @fetch(ptr %p, i32 %x) noinline norecurse {{
  %y = load i32, ptr %p
  %q = getelementptr i32, ptr %p, i32 128
  %z = load i32, ptr %q
  %a = mul i32 %y, %x
  %b = sub i32 %a, %z
  ret i32 %b
}}"""
_BARRIER = """fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire"""

BODIES = {
    "loop": """br label %loop
        loop:
        %i = phi i32 [0, %start], [%next, %loop]
        %sum = phi i32 [1, %start], [%r, %loop]
        %row = mul i32 %i, 200
        %p = getelementptr i32, ptr addrspace(1) %own, i32 %row
        %q = getelementptr i32, ptr addrspace(1) %p, i32 100
        %u = getelementptr i32, ptr addrspace(1) %in, i32 %row
        %a = load i32, ptr addrspace(1) %p
        %b = load i32, ptr addrspace(1) %q
        %c = load i32, ptr addrspace(1) %u
        %d = mul i32 %sum, %a
        %e = xor i32 %d, %b
        %r = mul i32 %e, %c
        %next = add i32 %i, 1
        %more = icmp ult i32 %next, %n
        br i1 %more, label %loop, label %end
        end:""",
    "lds": f"""%a = load i32, ptr addrspace(1) %own
        store i32 %a, ptr addrspace(3) %slot
        {_BARRIER}
        %b = load i32, ptr addrspace(3) %across
        %lane = shl i32 %mirror, 2
        %c = call i32 @llvm.amdgcn.ds.bpermute(i32 %lane, i32 %a)
        %d = mul i32 %b, %n
        %r = sub i32 %d, %c""",
    "calls": """%a = load i32, ptr addrspace(1) %own
        %flat = addrspacecast ptr addrspace(1) %own to ptr
        %b = call i32 @fetch(ptr %flat, i32 %a)
        %bit = and i32 %b, 4
        %is = icmp eq i32 %bit, 0
        br i1 %is, label %some, label %end
        some:
        %c = atomicrmw add ptr addrspace(1) %own, i32 %n syncscope("agent") monotonic
        br label %end
        end:
        %r = phi i32 [%b, %start], [%c, %some]""",
    "copy": f"""%first = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %id)
        %base = getelementptr i32, ptr addrspace(3) @lds, i32 %first
        call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %own, ptr addrspace(3) %base, i32 4, i32 0, i32 0)
        {_BARRIER}
        %r = load i32, ptr addrspace(3) %across""",
}


class Subject(NamedTuple):
    name: str
    kernel: simgpu.Kernel
    arguments: Callable[[], list]
    sizes: dict


def names():
    return [(body, target) for body in BODIES for target in TARGETS if body != "copy" or target in TARGETS[2:4]]


def subject(body, target):
    def arguments():
        return [np.random.default_rng(0).integers(0, 2**31, 1024, np.uint32) | 1, np.zeros(THREADS, np.uint32), 3]

    kernel = compiled(_KERNEL.format(BODIES[body]), target)
    return Subject(f"{body}-{target}", kernel, arguments, {"grid": 1, "block": THREADS})
