"""Reads the files of `isa/`, each once and only when it is needed."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed, beside it in a checkout.
_FOLDER = _PACKAGE / "isa" if (_PACKAGE / "isa").is_dir() else _PACKAGE.parent / "isa"


@cache
def read(name: str) -> dict[str, Any]:
    return tomllib.loads(text(f"{name}.toml"))


def text(file: str) -> str:
    return (_FOLDER / file).read_text(encoding="utf-8")
