"""A code object's metadata, which is MessagePack in a binary and YAML in a `.s` file."""

from collections.abc import Mapping
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.descriptor import Descriptor
from simgpu.frontends.amdgcn.module import Argument, Kernel

Entry = Mapping[str, Any]

_FORMATS = "amdhsa.printf"


def kernel_entries(document: object) -> dict[str, Entry]:
    """The entries of `amdhsa.kernels`, by the name of the descriptor's symbol without its `.kd`.

    Each is given the formats of `printf`, which the document lists for them all.
    """
    entries = _optional(document, "amdhsa.kernels", list) or []
    shared = {_FORMATS: formats} if (formats := _optional(document, _FORMATS, list)) else {}
    return {_required(entry, ".symbol", str).removesuffix(".kd"): entry | shared for entry in entries}


def printf_formats(entry: Entry) -> list[bytes]:
    return [str(each).encode(errors="surrogateescape") for each in _optional(dict(entry), _FORMATS, list) or ()]


def kernel_of(name: str, entry_address: int, descriptor: Descriptor, entry: Entry | None) -> Kernel:
    if entry is None:
        return Kernel(name, entry_address, descriptor)
    arguments = tuple(map(_argument, _optional(entry, ".args", list) or []))
    block = _optional(entry, ".reqd_workgroup_size", list)
    if block is not None and (len(block) != 3 or not all(isinstance(size, int) and size >= 0 for size in block)):
        raise InputError("the metadata's .reqd_workgroup_size is not three sizes")
    required = tuple(block) if block and all(block) else None
    max_threads = _optional(entry, ".max_flat_workgroup_size", int)
    return Kernel(name, entry_address, descriptor, arguments, required, max_threads, entry)


def _argument(entry: object) -> Argument:
    return Argument(
        kind=_required(entry, ".value_kind", str),
        offset=_required(entry, ".offset", int),
        size=_required(entry, ".size", int),
        name=_optional(entry, ".name", str),
        type_name=_optional(entry, ".type_name", str),
        address_space=_optional(entry, ".address_space", str),
        read_only=_optional(entry, ".actual_access", str) == "read_only",
    )


def _optional(entry: object, key: str, kind: type) -> Any:
    if not isinstance(entry, dict):
        raise InputError(f"the metadata has {entry!r:.40} in place of a map with {key}")
    value = entry.get(key)
    if value is not None and (not isinstance(value, kind) or (isinstance(value, int) and value < 0)):
        raise InputError(f"the metadata's {key} cannot be {value!r:.40}")
    return value


def _required(entry: object, key: str, kind: type) -> Any:
    value = _optional(entry, key, kind)
    if value is None:
        raise InputError(f"an entry of the metadata has no {key}")
    return value
