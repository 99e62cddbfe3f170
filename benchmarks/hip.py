"""What HIP's library adds to a launch, and that a long run's memory stays flat. It needs Linux on x86-64."""

import ctypes
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from benchmarks.launches import SCALE
from tests.amdgcn.binaries import compiled

LAUNCHES, MANY = 100, 10_000
N = 250


def measure(path: str) -> dict[str, list[float]]:
    """Runs under `simgpu exec`. Nothing waits between the launches, so the stream has them all to remember."""
    hip, size = ctypes.CDLL("libamdhip64.so"), ctypes.c_size_t(4 * N)
    module, function, x, y = (ctypes.c_void_p() for _ in range(4))
    assert not hip.hipModuleLoad(ctypes.byref(module), os.fsencode(path))
    assert not hip.hipModuleGetFunction(ctypes.byref(function), module, b"scale")
    assert not any(hip.hipMalloc(ctypes.byref(each), size) or hip.hipMemset(each, 0, size) for each in (x, y))
    values = ctypes.create_string_buffer(struct.pack("PPfi", x.value, y.value, 3, N), 56)  # and then pointers to them
    struct.pack_into("4P", values, 24, *(ctypes.addressof(values) + offset for offset in (0, 8, 16, 20)))
    pointers = ctypes.byref(values, 24)
    kernel, arrays = simgpu.load(path), np.zeros((2, N), np.float32)

    server, scalars = server_of_this_process(), count(1)

    def through_the_library(launches: int = LAUNCHES) -> None:
        for _ in range(launches):
            struct.pack_into("f", values, 16, next(scalars))
            assert not hip.hipModuleLaunchKernel(function, 4, 1, 1, 64, 1, 1, 0, None, pointers, None)

    def from_python() -> None:
        for _ in range(LAUNCHES):
            kernel.launch(*arrays, float(next(scalars)), N, grid=4, block=64, threads=1)

    def cpu_of_both() -> float:
        return time.process_time() + time.clock_gettime(~server << 3 | 2)  # as clock_getcpuclockid gives it

    jobs, figures = (through_the_library, from_python), {}
    for name, clock in (("CPU", cpu_of_both), ("wall", time.perf_counter)):
        figures[name] = [1e3 * each / LAUNCHES for each in best_times(*jobs, rounds=6, clock=clock)]
    before = megabytes_of(server)
    through_the_library(MANY)
    return figures | {"memory": [megabytes_of(server), before]}


def server_of_this_process() -> int:
    siblings = (
        each for path in Path(f"/proc/{os.getppid()}/task").glob("*/children") for each in path.read_text().split()
    )
    (server,) = (each for each in siblings if b"hip.server" in Path(f"/proc/{each}/cmdline").read_bytes())
    return int(server)


def megabytes_of(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def bars() -> Iterator[Bar]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scale.o")
        declarations = "".join(f"\ndeclare i32 @llvm.amdgcn.{name}.id.x()" for name in ("workgroup", "workitem"))
        path.write_bytes(compiled("gfx942", program=SCALE + declarations + "\n"))
        command = ["exec", "--target", "gfx942", "--threads", "1", "--", sys.executable, "-m", "benchmarks.hip", path]
        done = subprocess.run([sys.executable, "-m", "simgpu", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    after, before = figures.pop("memory")
    for clock, (library, python) in figures.items():
        detail = f"{library:.2f} ms / {python:.2f} ms"
        yield Bar(f"small launch, {clock} time: through HIP / from Python", library / python, 2, detail=detail)
    yield Bar(f"HIP's server: memory after {MANY:,} launches / before", after / before, 1.02, detail=f"{after:.0f} MB")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1]))) if sys.argv[1:] else report(bars())
