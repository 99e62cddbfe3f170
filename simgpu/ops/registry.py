"""Finds an operation's meaning by its name.

A meaning is called once, while decoding, as `meaning(op, code, *operands)`, and builds steps with `code`:

    @operation("vector.transpose")
    def transpose(op: Op, code: Code, source: Register) -> Register:
        ...
        return code.move(lambda values: values.transpose(axes), source, type=op.result.type)
"""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TypeVar

import simgpu.ops
from simgpu.engine.decoder import Meaning

AnyMeaning = TypeVar("AnyMeaning", bound=Meaning)

_MEANINGS: dict[str, Meaning] = {}


def operation(*names: str) -> Callable[[AnyMeaning], AnyMeaning]:
    """Registers a meaning. A name that ends in `.*` stands for a family; a closer name takes precedence."""

    def register(meaning: AnyMeaning) -> AnyMeaning:
        for name in names:
            assert name not in _MEANINGS, f"{name} has two meanings"
            _MEANINGS[name] = meaning
        return meaning

    return register


@cache
def meanings() -> dict[str, Meaning]:
    for module in pkgutil.walk_packages(simgpu.ops.__path__, "simgpu.ops."):
        import_module(module.name)
    return _MEANINGS


def meaning_of(name: str) -> Meaning | None:
    known = meanings()
    meaning = known.get(name)
    while meaning is None and "." in name:
        name = name.rpartition(".")[0]
        meaning = known.get(f"{name}.*")
    return meaning
