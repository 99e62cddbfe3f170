"""Builds the stand-in library for one run. It takes llvmlite and no other tool."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from simgpu import linker
from simgpu.drivers.hip.abi import EXPORTS, FORWARDED, STUB_BYTES
from simgpu.linker import Machine, Relative

NAME, REDIRECT = "libamdhip64.so", "redirect.so"
MAJOR_VERSIONS = (5, 6, 7)
MAX_SOCKET_PATH = 107

_THROUGH_GOT = Relative(to_slot=True)
_X86_64 = Machine({2: Relative(), 4: Relative(), 9: _THROUGH_GOT, 41: _THROUGH_GOT, 42: _THROUGH_GOT}, 1, 8)
_NO_DELETE = 8  # `dlclose` leaves it loaded, since threads keep pointers into it

# Below the return address: the frame pointer, the six registers of arguments, the function's number, and padding.
_ENTER = """enter:
pushq %rbp; pushq %r9; pushq %r8; pushq %rcx; pushq %rdx; pushq %rsi; pushq %rdi; pushq %rax
movq %rsp, %rdi; pushq %rax; call forward; addq $72, %rsp; ret"""


def install(folder: Path, socket: str) -> None:
    """Programs load it by the name that their version of HIP gave it."""
    folder.mkdir()
    (folder / NAME).write_bytes(_stand_in(socket))
    for major in MAJOR_VERSIONS:
        (folder / f"{NAME}.{major}").symlink_to(NAME)
    (folder / REDIRECT).write_bytes(_redirect(folder / f"{NAME}.{MAJOR_VERSIONS[-1]}"))


def _stand_in(socket: str) -> bytes:
    stubs = (
        f".balign {STUB_BYTES}; .globl {name}; .type {name}, @function; {name}: movl ${number}, %eax; jmp enter"
        for number, name in enumerate(FORWARDED)
    )
    lines = [".text", *_ENTER.splitlines(), f".balign {STUB_BYTES}; .globl stubs; .hidden stubs; stubs:", *stubs]
    address = b"\1\0" + os.fsencode(socket).ljust(MAX_SOCKET_PATH + 1, b"\0")  # a sockaddr_un
    text = "".join(f'module asm "{line}"\n' for line in lines) + f"@address = private constant {_array(address)}\n"
    tags: list[tuple[int, int | str]] = [
        *((linker.DT_NEEDED, name) for name in ("libc.so.6", "libpthread.so.0", "libdl.so.2")),
        (linker.DT_SONAME, NAME),
        (linker.DT_INIT, "start"),
        (linker.DT_FINI, "finish"),
        (linker.DT_FLAGS_1, _NO_DELETE),
    ]
    return _built("library.ll", text, tags, EXPORTS)


def _redirect(stand_in: Path) -> bytes:
    folder, path = (os.fsencode(each) + b"\0" for each in (stand_in.parent, stand_in))
    text = f"@folder = private constant {_array(folder)}\n@path = internal global {_array(path)}\n"
    text += f"@major = internal alias i8, getelementptr (i8, ptr @path, i64 {len(path) - 2})\n"
    return _built("redirect.ll", text, [], {})


def _array(octets: bytes) -> str:
    escaped = "".join(f"\\{octet:02X}" for octet in octets)
    return f'[{len(octets)} x i8] c"{escaped}"'


def _built(file: str, added: str, tags: Sequence[tuple[int, int | str]], versions: Mapping[str, str]) -> bytes:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    machine = target.create_target_machine(opt=0, reloc="pic", codemodel="small")
    text = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n{added}'
    text += Path(__file__).with_name(file).read_text(encoding="utf-8")
    return linker.link(machine.emit_object(llvm.parse_assembly(text)), _X86_64, tags, versions)
