"""What `simgpu exec` adds to the environment for Python programs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simgpu.drivers.options import Options


@contextmanager
def serve(options: Options, environment: dict[str, str]) -> Iterator[None]:
    startup = str(Path(__file__).with_name("startup"))
    others = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path != startup]
    environment["PYTHONPATH"] = os.pathsep.join([startup, *others] if any(others) else [startup])
    environment["SIMGPU_STARTUP"] = startup  # for `simgpu.pth`
    yield
