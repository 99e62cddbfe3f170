"""Finds an operation's meaning by its name.

A meaning is called once, while decoding, as `meaning(op, code, *operands)`, and builds steps with `code`:

    @operation("vector.transpose")
    def transpose(op: Op, code: Code, source: Register) -> Register:
        ...
        return code.move(lambda values: values.transpose(axes), source, type=op.result.type)
"""

import pkgutil
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, TypeVar

import simgpu.ops
from simgpu.engine.decoder import Meaning
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType

AnyMeaning = TypeVar("AnyMeaning", bound=Meaning)

_MEANINGS: dict[str, Meaning] = {}
_ON_TENSORS: dict[str, Meaning] = {}


def operation(*names: str, on_tensors: bool = False) -> Callable[[AnyMeaning], AnyMeaning]:
    """Registers a meaning. A name that ends in `.*` stands for a family; a closer name takes precedence.

    A meaning `on_tensors` stands in for the other wherever the operation gives a tensor.
    """
    table = _ON_TENSORS if on_tensors else _MEANINGS

    def register(meaning: AnyMeaning) -> AnyMeaning:
        for name in names:
            assert name not in table, f"{name} has two meanings"
            table[name] = meaning
        return meaning

    return register


@cache
def meanings() -> dict[str, Meaning]:
    for module in pkgutil.walk_packages(simgpu.ops.__path__, "simgpu.ops."):
        import_module(module.name)
    return _MEANINGS


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    plain, on_tensors = _closest(meanings(), name), _closest(_ON_TENSORS, name)
    if plain is None or on_tensors is None:
        return plain

    def either(op: Op, *arguments: Any, **options: Any) -> Any:
        gives_tensors = any(isinstance(result.type, TensorType) for result in op.results)
        return (on_tensors if gives_tensors else plain)(op, *arguments, **options)

    return either


def meaning_on_memrefs(name: str) -> Meaning:
    meaning = _closest(meanings(), name)
    assert meaning is not None
    return meaning


def _closest(table: dict[str, Meaning], name: str) -> Meaning | None:
    meaning = table.get(name)
    while meaning is None and "." in name:
        name = name.rpartition(".")[0]
        meaning = table.get(f"{name}.*")
    return meaning
