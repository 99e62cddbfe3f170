"""What a run was asked for. Every process of the run finds it through the environment."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from simgpu.errors import InputError

VARIABLE = "SIMGPU_EXEC"  # names the run's folder
_FILE = "options.json"


@dataclass(frozen=True)
class Options:
    folder: str  # private to the run and its user, and removed when the run ends
    target: str  # a chip or a product, as the user named it
    check: bool = True
    threads: int | None = None
    traces: str | None = None  # an absolute path
    suppress: str = ""  # rules, one to a line
    level: str = "machine"  # or "llvm"

    def share(self, environment: dict[str, str]) -> None:
        """Processes that are started with this environment become part of the run."""
        Path(self.folder, _FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")
        environment[VARIABLE] = self.folder

    @property
    def is_shared(self) -> bool:
        return Path(self.folder, _FILE).exists()

    @classmethod
    def inherited(cls) -> "Options":
        try:
            return cls(**json.loads(Path(os.environ[VARIABLE], _FILE).read_text(encoding="utf-8")))
        except FileNotFoundError:
            raise InputError("the `simgpu exec` that started this process has ended") from None


def read_rules(path: str) -> str:
    """For `Options.suppress`. A mistake in them is reported before the command starts."""
    from simgpu.ir.source import read_text
    from simgpu.runtime.suppression import rules_in

    text = read_text(path)
    rules_in(text, path)
    return text


def traces_folder(path: str) -> str:
    """For `Options.traces`. It is made before the command starts."""
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep traces there: {error.strerror}", file=path) from None
    return os.path.abspath(path)
