"""Knows the languages that users bring and that are not read, so as to say what to give instead."""

import re
import shlex

from simgpu.errors import InputError
from simgpu.ir.prefixes import ASSEMBLY, has_function

MACHINE_CODE = (
    "machine code, where MLIR or LLVM IR is needed. Give the LLVM IR that it was compiled from: clang writes it "
    'with -S -emit-llvm, Triton has it as asm["llir"], and IREE dumps it with --iree-hal-dump-executable-files-to=DIR'
)

_ADVICE = {
    ASSEMBLY: MACHINE_CODE,
    r"(?:#[ \t]*include *[<\"]hip/|(?![ \t]*//)[^\n]*?(?:\b__global__\b|__attribute__\(\(global\)\)))": (
        "HIP source. Compile it to LLVM IR, and give that: "
        "clang -x hip --offload-arch={target} --cuda-device-only -O2 -S -emit-llvm {name} -o kernel.ll"
    ),
    r"(?![ \t]*//)[^\n]*?\b(?:__)?kernel\s+(?:__attribute__\S+\s+)?void\b": (
        "OpenCL source. Compile it to LLVM IR, and give that: "
        "clang -x cl -target amdgcn-amd-amdhsa -mcpu={target} -O2 -S -emit-llvm {name} -o kernel.ll"
    ),
    r"[ \t]*+@(?:triton|gluon)\.jit\b": 'Triton source. Compile it, and give its LLVM IR, which is asm["llir"]',
}


def is_assembly(text: str) -> bool:
    return not has_function(text) and bool(re.search(f"^{ASSEMBLY}", text, re.MULTILINE))


def refuse_other_languages(text: str, name: str | None = None, target: str | None = None) -> None:
    if not has_function(text):
        for sign, advice in _ADVICE.items():
            if re.search(f"^{sign}", text, re.MULTILINE):
                raise InputError(f"it is {advice.format(name=shlex.quote(name or 'FILE'), target=target or 'gfx942')}")
