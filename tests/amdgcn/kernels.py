"""Whole kernels of machine code: written in assembly, or compiled from LLVM IR by llvmlite's AMDGPU backend."""

import tempfile
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

import simgpu

LAYOUTS = {"p": ("global_buffer", 8), "4": ("by_value", 4), "8": ("by_value", 8), "2": ("by_value", 2)}


def assembly(body, target="gfx942", arguments="pp", **directives):
    """The body starts on line 2. s[0:1] points at the arguments, which `LAYOUTS` spells; s2 is the workgroup."""
    defaults = {"next_free_vgpr": 32, "next_free_sgpr": 40, "user_sgpr_kernarg_segment_ptr": 1}
    defaults |= {"accum_offset": 32, "next_free_vgpr": 64} if target in ("gfx90a", "gfx942", "gfx950") else {}
    defaults |= {"wavefront_size32": 1} if target.startswith("gfx1") else {}
    listed, offset = [], 0
    for kind, size in (LAYOUTS.get(each) or ("by_value", each) for each in arguments):
        offset += -offset % min(size, 8)
        listed.append(f"{{.offset: {offset}, .size: {size}, .value_kind: {kind}}}")
        offset += size
    fields = "".join(f"  .amdhsa_{name} {value}\n" for name, value in (defaults | directives).items())
    return f"""k:
{body.strip()}
s_endpgm
.amdgcn_target "amdgcn-amd-amdhsa--{target}"
.rodata
.p2align 6
.amdhsa_kernel k
{fields}.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .args: [{", ".join(listed)}], .kernarg_segment_size: {offset},
     .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 40, .vgpr_count: 32, .max_flat_workgroup_size: 1024}}
...
.end_amdgpu_metadata
"""


def assembled(body, target="gfx942", arguments="pp", **directives):
    return simgpu.parse(assembly(body, target, arguments, **directives))


def loaded(code, **options):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.hsaco")).write_bytes(code)
        return simgpu.load(path, **options)


@cache
def _machine(target, level, features):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    chip = llvm.Target.from_triple("amdgcn-amd-amdhsa")
    return chip.create_target_machine(cpu=target, features=features, opt=level, reloc="pic", codemodel="small")


def object_code(ir, target="gfx942", level=2, features=""):
    machine = _machine(target, level, features)
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{ir}')
    module.triple = "amdgcn-amd-amdhsa"
    return machine.emit_object(module)


def compiled(ir, target="gfx942", level=2, features=""):
    return loaded(object_code(ir, target, level, features))
