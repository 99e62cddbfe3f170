"""LLVM's disassembler and assembler, as the oracle for one target."""

import ctypes
import re
import subprocess
from functools import cache

_TRIPLE = "amdgcn-amd-amdhsa"
ASSEMBLER = "llvm-mc-22"


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libLLVM.so.22.1")
    for part in ("TargetInfo", "Target", "TargetMC", "Disassembler"):
        getattr(library, f"LLVMInitializeAMDGPU{part}")()
    pointer, text, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
    library.LLVMCreateDisasmCPUFeatures.restype = pointer
    library.LLVMCreateDisasmCPUFeatures.argtypes = [text, text, text, pointer, ctypes.c_int, pointer, pointer]
    library.LLVMDisasmInstruction.restype = size
    library.LLVMDisasmInstruction.argtypes = [pointer, text, size, size, text, size]
    return library


class Llvm:
    def __init__(self, target: str, wave: int = 64) -> None:
        self.target = target
        self.is_rdna = not target.startswith("gfx9")
        self._features = f"+real-true16,+wavefrontsize{wave}" if self.is_rdna else ""
        names = (name.encode() for name in (_TRIPLE, target, self._features))
        self._context = _library().LLVMCreateDisasmCPUFeatures(*names, None, 0, None, None)
        self._text = ctypes.create_string_buffer(512)

    def disassemble(self, code: bytes) -> tuple[str, int] | None:
        """The first instruction's text and size. LLVM crashes on an SDWA selection of 7, so never give it one."""
        size = _library().LLVMDisasmInstruction(self._context, code, len(code), 0, self._text, len(self._text))
        text = self._text.value.decode().strip()
        return (text, size) if size and not re.search(r"/\*|[Ii]nvalid|Warning|Error", text) else None

    def assemble(self, lines: list[str]) -> list[tuple[str, bytes] | str]:
        """For each line, how LLVM prints it and its encoding; or the error."""
        command = [
            ASSEMBLER,
            f"-triple={_TRIPLE}",
            f"-mcpu={self.target}",
            f"-mattr={self._features}",
            "-show-encoding",
        ]
        done = subprocess.run(command, input="\n".join(lines) + "\n", capture_output=True, text=True)
        errors = {int(line): cause for line, cause in re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", done.stderr, re.M)}
        found = re.findall(r"^\s*(\S.*?)\s*; encoding: \[(.*)\]", done.stdout, re.M)
        assert len(found) + len(errors) == len(lines), done.stderr[-2000:]
        encoded = ((text, bytes.fromhex(re.sub("0x|,", "", code))) for text, code in found)
        return [errors.get(number) or next(encoded) for number in range(1, len(lines) + 1)]
