"""HIP's binary interface, from `abi.toml`."""

import tomllib
from pathlib import Path

from simgpu.errors import Error

TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

EXPORTS: dict[str, str] = {name: version for version, names in TABLES["exports"].items() for name in names.split()}
# Entries of simgpu's own: the process ends, a thread starts to serve a queue, and a page faults.
EXIT, WORKER, FAULT = "__simgpuExit", "__simgpuWorker", "__simgpuFault"
# By their numbers. The library keeps the call configuration itself.
FORWARDED = [EXIT, WORKER, FAULT, *(name for name in EXPORTS if not name.endswith("CallConfiguration"))]
STUB_BYTES = 16  # each has a stub in the library, in that order
ERRORS: dict[str, int] = TABLES["errors"]
ERROR_NAMES = {code: name for name, code in ERRORS.items()}
ERROR_TEXTS: dict[str, str] = TABLES["texts"]


class HipError(Error):
    """Ends a call with an error code. One that has a `cause` is the program's fault, and so also a finding."""

    def __init__(self, name: str, cause: str = "", kind: str = "invalid-call", advice: str = "") -> None:
        super().__init__(name, cause)
        self.code = ERRORS[name]
        self.cause = cause
        self.kind = kind
        self.advice = advice

    @classmethod
    def numbered(cls, code: int) -> "HipError":
        return cls(ERROR_NAMES[code])
