"""Builds HIP programs with clang, the headers that Triton carries, and conda-forge's libraries.

`.ci/run` installs those. `python -m tests.drivers.hip.build SOURCE TARGET OUTPUT` builds one.
"""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
ROCM = Path(sys.prefix, "rocm")
HEADERS = find_spec("triton") and Path(find_spec("triton").submodule_search_locations[0], "backends/amd/include")
CAN_BUILD = bool(shutil.which("clang++-22") and ROCM.is_dir() and HEADERS)


def build(source, target, output, *flags):
    """It is linked against the real library, whose symbols and versions the stand-in must then have."""
    command = [
        "clang++-22", "-x", "hip", "-O2", "-gline-tables-only", "-w", f"--offload-arch={target}", f"-I{HEADERS}",
        f"--rocm-path={ROCM}", f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode", "--hip-version=7.1.0", source,
        "-o", output, "-no-hip-rt", f"-L{ROCM}/lib", "-lamdhip64", "-Wl,--allow-shlib-undefined", *flags,
    ]  # fmt: skip
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return output


if __name__ == "__main__":
    build(*sys.argv[1:])
