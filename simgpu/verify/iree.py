"""Verifies IREE: compiles a source with the installed `iree-compile`, and bisects its log."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property, lru_cache
from tempfile import TemporaryDirectory

from simgpu.errors import InputError
from simgpu.frontends.mlir.loading import kernel_of
from simgpu.frontends.source import Source
from simgpu.ir.core import Op
from simgpu.ir.dumps import split_dumps
from simgpu.ir.llvm import read_llvm
from simgpu.ir.source import read_text
from simgpu.machine.targets import Target, find_target
from simgpu.runtime.executable import Executable, Settings
from simgpu.runtime.loading import executable_at
from simgpu.verify.artifacts import files_in
from simgpu.verify.bisection import bisect
from simgpu.verify.compiled import Compiled
from simgpu.verify.report import History

_ERROR_LINES = 8
_OF_THE_FIRST_PART = ("--mlir-print-ir", "--compile-from", "--iree-hal-dump")  # flags
_COMPLAINT = re.compile(r"error:|iree-compile:|LLVM ERROR|Assertion ")
_TARGET_FLAGS = ("--iree-rocm-target", "--iree-hip-target")  # today's, and that of earlier releases


def verify_iree(
    text: str, target: Target, flags: Sequence[str], entry: str | None, seed: int, settings: Settings
) -> list[History]:
    with TemporaryDirectory(prefix="simgpu-") as folder:
        translated = os.path.join(folder, "translated.mlir")
        log = Source(None, pass_log(text, target, flags, translated))
        stops_elsewhere = any(flag.startswith("--compile-to") for flag in flags)
        found = None if stops_elsewhere else _Serialized(translated, target, flags).stages
        return bisect(log, target.name, entry, seed=seed, settings=settings, found=found)[1]


class _Serialized:
    """Takes the compilation up where the log ends. IREE links the dispatches, so one file serves many."""

    def __init__(self, translated: str, target: Target, flags: Sequence[str]) -> None:
        self._translated, self._target, self._flags = translated, target, flags
        self._folder = os.path.dirname(translated)
        self._read = lru_cache(maxsize=1)(_read_llvm)

    def stages(self, chip: str, name: str) -> list[Compiled]:
        def llvm_ir() -> Executable:
            return Executable(kernel_of(*self._read(self._file(name, ".ll")), self._target, name))

        def machine_code() -> Executable:
            return executable_at(self._file(name, ".hsaco"), chip, name, None)

        return [Compiled("LLVM IR", llvm_ir), Compiled("machine code", machine_code)]

    def _file(self, name: str, suffix: str) -> str:
        files = [] if self._failure else [file for file in files_in(self._folder, name) if file.endswith(suffix)]
        if not files:
            raise InputError(self._failure or "iree-compile left none")
        return files[0]

    @cached_property
    def _failure(self) -> str | None:
        dumps = {f"--iree-hal-dump-executable-{kind}-to": self._folder for kind in ("intermediates", "binaries")}
        defaults = {"--compile-from": "executable-targets", "--compile-to": "hal", **dumps}
        flags = [flag for flag in self._flags if not flag.startswith(_OF_THE_FIRST_PART)]
        try:
            _compile(read_text(self._translated), self._target, flags, defaults, os.devnull)
        except InputError as error:
            return error.cause
        return None


def _read_llvm(path: str) -> tuple[Source, Op]:
    source = Source(None, read_text(path))
    return source, read_llvm(source.text)


def pass_log(text: str, target: Target, flags: Sequence[str], output: str = os.devnull) -> str:
    """The host code that follows the executables is not compiled."""
    defaults = {"--compile-to": "executable-targets", "--mlir-print-ir-after-all": "", "--mlir-disable-threading": ""}
    return _compile(text, target, flags, defaults, output)


def _compile(text: str, target: Target, flags: Sequence[str], defaults: dict[str, str], output: str) -> str:
    """Gives what it prints."""
    given = dict(flag.partition("=")[::2] for flag in flags)
    chip = next(filter(None, map(given.get, _TARGET_FLAGS)), None)
    if chip and find_target(chip) != target:
        raise InputError(f"the flags compile for {chip}, but the target is {target}")
    if "--iree-hal-target-backends" not in given:
        defaults["--iree-hal-target-device"] = "hip"
    own = [f"{name}={value}".removesuffix("=") for name, value in defaults.items() if name not in given]
    for flag in _TARGET_FLAGS:
        named = [] if chip else [f"{flag}={target.sku.name if target.sku else target.name}"]
        command = [_iree_compile(), "-", *own, *named, *flags, "-o", output]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
        if chip or f"Unknown command line argument '{flag}" not in done.stderr[:200]:
            break
    if done.returncode:
        last = split_dumps(done.stderr)[-1]
        where = f" after {last.pass_name}" * bool(last.pass_name)
        lines = done.stderr.splitlines()
        errors = [line[:300] for line in lines if _COMPLAINT.search(line)][:_ERROR_LINES] or lines[-1:] * (not where)
        raise InputError("\n".join([f"iree-compile failed{where}, with status {done.returncode}", *errors]))
    return done.stderr


def _iree_compile() -> str:
    """A build of the user's own, on the path, comes before the package's."""
    if found := shutil.which("iree-compile"):
        return found
    try:
        from iree.compiler.tools.binaries import find_tool
    except ImportError:
        raise InputError("put iree-compile on the path, or pip install '.[iree]' in simgpu's folder") from None
    return str(find_tool("iree-compile"))
