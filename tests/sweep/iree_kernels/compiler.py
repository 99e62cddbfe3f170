"""Runs a release of `iree-compile`, and keeps four stages of each dispatch's IR, and the code object."""

import hashlib
import json
import re
import resource
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

from tests.sweep.iree_kernels.host import Host
from tests.sweep.runner import CODE_OBJECT, LLVM_IR, Compiled, NotCompiled

# Each pipeline ends its distribution to threads with one of these.
_DISTRIBUTING = (
    "iree-codegen-gpu-distribute-forall",
    "iree-llvmgpu-vector-distribute",
    "iree-codegen-vector-reduction-to-gpu",
)
# For pipelines that have none of those, or still hold tensors then.
_LATER = ("iree-codegen-vectorize-memref-copy", "iree-llvmgpu-lower-executable-target")
_GPU, _ROCDL = "iree-util-drop-compiler-hints", "iree-convert-to-rocdl"
_EXPORTS = "iree-hal-translate-target-executable-variants"
_CPU_SECONDS = 15  # a few sources keep the compiler busy for many minutes


class Compiler:
    def __init__(self, path=None, cache=None):
        from iree.compiler.tools.binaries import find_tool

        self.path, self.cache = path or find_tool("iree-compile"), cache

    def _says(self, option):
        return subprocess.run([self.path, option], capture_output=True, text=True, input="")

    @cached_property
    def release(self):
        return tuple(map(int, re.search(r"version (\d+)\.(\d+)", self._says("--version").stdout).groups()))

    @cached_property
    def _options(self):
        return set(re.findall(r"iree[\w-]+", self._says("--help-hidden").stdout))

    @cached_property
    def _passes(self):
        wanted = (*_DISTRIBUTING, *_LATER, _GPU, _ROCDL, _EXPORTS)
        return [name for name in wanted if name not in self._says(f"--mlir-print-ir-after={name}").stderr]

    def compile(self, source, target, flags, earliest):
        """Flags that this release lacks are left out."""
        if self.release < earliest:
            raise NotCompiled("it is for later releases")
        chip = "rocm-target" if "iree-rocm-target" in self._options else "hip-target"
        flags = ["hal-target-device=hip", f"{chip}={target}", *flags]
        flags = [f"--iree-{flag}" for flag in flags if f"iree-{flag.partition('=')[0]}" in self._options]
        host_code, log, llvm, code_object = self.run(source, *flags, f"--mlir-print-ir-after={','.join(self._passes)}")
        dumps = re.split(r"(?m)^(?=// -----// IR Dump)", log)[1:]
        host = Host(host_code, "".join(_after(dumps, [_EXPORTS])), target)
        if not host.entries:
            raise NotCompiled("it needs no dispatch")
        stages = {
            "distributed.mlir": "".join(_distributed(dumps, entry) for entry in host.entries),
            "gpu.mlir": "".join(_after(dumps, [_GPU], entry)[-1] for entry in host.entries),
            "rocdl.mlir": "".join(_after(dumps, [_ROCDL], entry)[-1] for entry in host.entries),
            LLVM_IR: llvm,
        }
        if "iree_codegen.ukernel.generic" in stages["distributed.mlir"]:  # its code is linked into the LLVM IR alone
            stages = {LLVM_IR: llvm}
        return Compiled(stages | {CODE_OBJECT: bytes.fromhex(code_object)}, {}, host.call, source)

    def run(self, source, *flags):
        """The host code, the pass log, the optimized LLVM IR, and the code object in hexadecimal."""
        output = self._cached(source, flags) if self.cache else self._output(source, flags)
        if isinstance(output, str):
            raise NotCompiled(output)
        return output

    def _cached(self, source, flags):
        file = self.cache / hashlib.sha256(repr((self.release, source, flags)).encode()).hexdigest()
        if not file.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(self._output(source, flags)))
        return json.loads(file.read_text())

    def _output(self, source, flags):
        """What `run` gives, or the compiler's complaint."""
        with tempfile.TemporaryDirectory() as folder:
            command = [self.path, "-", *flags, "--compile-to=hal", "--mlir-disable-threading"]
            command += [f"--iree-hal-dump-executable-{kind}-to={folder}" for kind in ("intermediates", "binaries")]
            done = subprocess.run(
                command, input=source, capture_output=True, text=True, errors="replace", preexec_fn=_limit_time
            )
            if done.returncode:
                error = re.search(r"(?i)error:.*|Assertion.*", done.stderr)
                return error[0] if error else f"it ends with status {done.returncode}"
            llvm, code_object = (  # the dispatches are linked into one executable
                b"".join(path.read_bytes() for path in Path(folder).glob(name))
                for name in ("*.optimized.ll", "*.hsaco")
            )
            return done.stdout, done.stderr, llvm.decode(), code_object.hex()


def _limit_time():
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))


def _after(dumps, passes, entry=r"\w+"):
    """The dumps of those passes that hold the entry's code."""
    chosen = [dump for dump in dumps if set(passes) & set(re.findall(r"[\w-]+", dump.partition("\n")[0]))]
    return [dump for dump in chosen if re.search(rf"func @{entry}\(", dump) and "util.initializer" not in dump]


def _distributed(dumps, entry):
    """The earliest dump that is per thread and bufferized."""
    candidates = _after(dumps, _DISTRIBUTING + _LATER, entry)
    first = next(iter(_after(candidates, _DISTRIBUTING)), candidates[-1])
    return next((dump for dump in candidates[candidates.index(first) :] if "tensor<" not in dump), candidates[-1])
