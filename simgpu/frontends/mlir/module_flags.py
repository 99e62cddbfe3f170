"""What a module tells the backend about all of its kernels."""

import re
from dataclasses import dataclass

from simgpu.frontends.mlir.symbols import members_of, scopes_around
from simgpu.frontends.mlir.translator import Translator

_DEFAULT_CODE_OBJECT = 500


@dataclass
class _Flags:
    text: str | None = None
    from_llvm_ir: bool = False


def _text(build: Translator) -> str:
    own = build.state(_Flags)
    if own.text is None:
        scopes = scopes_around(build.entry, build.module)[1:]
        listed = [
            op.attributes.get("flags") for scope in scopes for op in members_of(scope) if op.name == "llvm.module_flags"
        ]
        own.from_llvm_ir = "simgpu.module_flags" in build.module.attributes
        own.text = " ".join(
            str(flag) for flags in (*listed, build.module.attributes.get("simgpu.module_flags")) for flag in flags or ()
        )
    return own.text


def code_object_version(build: Translator) -> int:
    """It fixes the layout of the implicit arguments."""
    stated = re.search(r'"amdhsa_code_object_version", *(?:i32 )?(\d{3})\b', _text(build))
    return int(stated[1]) if stated else _DEFAULT_CODE_OBJECT


def has_strict_bounds(build: Translator) -> bool:
    """Whether a fat pointer's vectors are checked element by element. MLIR may yet be given the flag that says not."""
    stated = re.search(
        r'(?:"amdgpu\.buffer\.oob\.mode", *(?:i32 |#[\w.]+<)?|\.buffer_oob_mode_flag<)(\w+)', _text(build)
    )
    return stated[1] not in ("1", "relaxed") if stated else build.state(_Flags).from_llvm_ir


def printf_formats(build: Translator) -> tuple[bytes, ...]:
    """Of a printf that goes through a buffer. Only LLVM IR lists them."""
    return tuple(each.encode("latin-1") for each in build.module.attributes.get("simgpu.printf_formats", ()))
