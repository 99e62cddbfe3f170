"""Finds an operation's meaning by its name.

A meaning is called once, while translating, as `meaning(op, build, *operands)`. It builds steps, and gives its result's
datum, a list for several results, or None for none:

    @operation("vector.transpose")
    def transpose(op: Op, build: Translator, source: Value) -> Value:
        return build.move(Opcode.TRANSPOSE, source, type=op.result.type, immediate=op.attributes["permutation"])

The operation has been verified (`ir/verifier/`), and its operands are of the classes that the annotations name.
A meaning refuses what it does not model with `op.error`. Any other exception is reported as a bug in simgpu.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar

from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.ops.signature import signature_of

Meaning: TypeAlias = Callable[..., Any]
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
        meaning_of.cache_clear()
        return meaning

    return register


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    """It refuses operands that the registered function's signature does not admit."""
    plain, on_tensors = _closest(_MEANINGS, name), _closest(_ON_TENSORS, name)
    if plain is None or on_tensors is None:
        return plain and partial(_call, plain)

    def either(op: Op, *arguments: Any, **options: Any) -> Any:
        gives_tensors = any(isinstance(result.type, TensorType) for result in op.results)
        return _call(on_tensors if gives_tensors else plain, op, *arguments, **options)

    return either


def meaning_on_memrefs(name: str) -> Meaning:
    meaning = _closest(_MEANINGS, name)
    assert meaning is not None
    return partial(_call, meaning)


def _call(meaning: Meaning, op: Op, build: Any, *operands: Any, **options: Any) -> Any:
    signature_of(meaning).check(op, operands)
    return meaning(op, build, *operands, **options)


def _closest(table: dict[str, Meaning], name: str) -> Meaning | None:
    meaning = table.get(name)
    while meaning is None and "." in name:
        name = name.rpartition(".")[0]
        meaning = table.get(f"{name}.*")
    return meaning
