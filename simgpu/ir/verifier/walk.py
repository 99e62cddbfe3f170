"""Verifies operations one by one, each shape of operation once."""

from collections.abc import Iterable

from simgpu.ir.attributes import Attribute, Dense, Float, Integer, Opaque
from simgpu.ir.core import Op
from simgpu.ir.mlir import UNREAD
from simgpu.ir.mlir.scopes import UNKNOWN
from simgpu.ir.types import OpaqueType
from simgpu.ir.verifier import amdgpu, arith, control, iree, linalg, llvm, memref, subgroup_mma, vector  # noqa: F401  (their rules)
from simgpu.ir.verifier.promises import check_promises
from simgpu.ir.verifier.regions import check_region
from simgpu.ir.verifier.rules import Invalid, rules_for, types_of
from simgpu.ir.verifier.structure import check_structure
from simgpu.program.types import Type, element_of

_LOOK_AT_CONSTANTS = ("rocdl.icmp", "rocdl.fcmp")
_REMEMBERED = 20_000

_valid: dict[tuple[object, ...], list[Type]] = {}


def verify(ops: Iterable[Op]) -> None:
    """Raises InputError for the first that is invalid. Give `op.walk()` for an operation and all inside it."""
    seen: set[tuple[object, ...]] = set()
    owners = []
    for op in ops:
        if UNREAD in op.attributes:
            continue
        if op.regions or op.name in _LOOK_AT_CONSTANTS:
            owners.append(op)
            continue
        # The readers share types and attributes between lines that are alike, and identities are quick to hash.
        attributes = op.attributes
        types = [id(value.type) for value in op.operands + op.results]
        key = (op.name, len(op.results), len(op.successors), *types, *attributes, *map(id, attributes.values()))
        if key not in seen:
            seen.add(key)
            _verify_once(op, key[: len(key) - len(attributes)])
    for op in reversed(owners):  # their rules look at other operations
        _verify(op)


def _verify_once(op: Op, outline: tuple[object, ...]) -> None:
    """The stages of a log repeat each other's operations, with the same types and equal attributes."""
    key = (*outline, *[_essence(op, value) for value in op.attributes.values()])
    if key not in _valid:
        _verify(op)
        if len(_valid) > _REMEMBERED:
            _valid.clear()
        _valid[key] = types_of(op.operands + op.results)  # so that their identities stay theirs


def _essence(op: Op, attribute: Attribute) -> object:
    """No rule looks at a constant's numbers."""
    if isinstance(attribute, Dense) or (isinstance(attribute, Integer | Float) and op.name.endswith(".constant")):
        return type(attribute), attribute.type
    return attribute if type(attribute) is Opaque else repr(attribute)


def is_foreign(type: Type) -> bool:
    """A builtin type that is kept as text, such as a scalable vector. Rules know nothing of it, and nothing runs it."""
    element = element_of(type)
    return isinstance(element, OpaqueType) and not element.text.startswith("!")


def _verify(op: Op) -> None:
    types = [value.type for value in op.operands + op.results]
    is_typed = not any(is_foreign(type) or type is UNKNOWN for type in types)
    try:
        check_structure(op, is_typed)
        check_promises(op)
        for region in op.regions:
            check_region(region)
        for rule in rules_for(op.name) if is_typed else ():
            rule(op)
    except Invalid as invalid:
        raise op.error(f"invalid IR: {invalid}") from None
    except Exception as error:
        raise op.blame(error) from None
