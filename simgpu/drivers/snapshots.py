"""A failing launch, kept in a folder with all that it needs to run again without its program.

The folder holds the kernel's file, `launch.json`, and `memory.npz` with the device's memory before the launch.
"""

import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.files import modules_in
from simgpu.frontends.amdgcn.loading import kernel_in
from simgpu.frontends.amdgcn.module import IMAGE_BASES
from simgpu.frontends.protocol import Frontend, Parameter
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import Array
from simgpu.program.heap import Allocation, Heap
from simgpu.program.inputs import Argument, Memory, Scalar
from simgpu.program.types import dtype_of, shape_of
from simgpu.program.variables import Variables
from simgpu.runtime.arguments import memory_at
from simgpu.runtime.executable import Executable, Settings
from simgpu.runtime.loading import executable_at
from simgpu.runtime.replay import Replay
from simgpu.runtime.suppression import rules_in

FORMAT = 1
_FIELDS = "name", "address", "shape", "element_bits", "is_watched", "is_freed"  # of an allocation
_PAGE = 1 << 16

Pages = dict[int, Array]  # by where each starts. Most of a huge tensor may never have been touched


def _pages_of(octets: Array) -> Pages:
    """Those that are not all zeros."""
    return {start: page for start in range(0, octets.size, _PAGE) if (page := octets[start : start + _PAGE]).max()}


class Gaps(Observer):
    """Copies the record of what is unwritten in each allocation, before the launch changes it."""

    kinds = ()

    def start(self, launch: Launch) -> None:
        allocations = launch.memory.allocations.values()
        self.written = {
            each: {start: page.copy() for start, page in _pages_of(each.written).items()}
            for each in allocations
            if each.written is not None
        }


def keep(folder: Path, image: bytes, replay: Replay, gaps: Gaps, **context: Any) -> None:
    """`context` is `target`, `check`, `suppress`, and what names the launch."""
    launch, inputs = replay.launch, replay.launch.inputs
    said = set(re.findall(r"\w+", " ".join(each.message for each in launch.findings.sorted())))
    freed = [each for each in inputs.heap.remembered() if each.is_freed and each.name in said] if inputs.heap else []
    allocations = list(dict.fromkeys([*launch.memory.allocations.values(), *freed]))
    variables = [buffer for buffer in launch.memory.buffers if buffer.symbol and inputs.variables]
    with replay.journal.log.rewound():
        paged = {f"bytes{i}": _pages_of(each.bytes) for i, each in enumerate(allocations)}
        paged |= {f"written{i}": gaps.written[each] for i, each in enumerate(allocations) if each in gaps.written}
        arrays: dict[str, Any] = {f"{name}@{at}": page for name, pages in paged.items() for at, page in pages.items()}
        arrays |= {f"variable{i}": launch.memory.storages[each.id].bytes[0] for i, each in enumerate(variables)}
        np.savez(folder / "memory.npz", **arrays)
    file = "kernel.ll" if image.decode(errors="replace") == replay.frontend.source.text else "kernel.hsaco"
    (folder / file).write_bytes(image)
    description = (
        context
        | {
            "format": FORMAT,
            "file": file,
            "entry": replay.frontend.name,
            "name": replay.name,
            "sizes": [inputs.geometry.grid, inputs.geometry.block, inputs.geometry.wave, inputs.shared_bytes],
            "plain_pointers": inputs.plain_pointers,
            "has_padding": inputs.has_padding,
            "is_cooperative": inputs.is_cooperative,
            "base": getattr(getattr(replay.frontend, "module", None), "base", None),  # where a code object was loaded
            "slack": inputs.heap.slack if inputs.heap else 0,
            "arguments": list(map(_described, inputs.arguments[: len(replay.frontend.parameters)])),
            "allocations": [
                {name: getattr(each, name) for name in (*_FIELDS, "size")} | {"gaps": each in gaps.written}
                for each in allocations
            ],
            "variables": {each.symbol: each.address for each in variables},
        }
    )
    (folder / "launch.json").write_text(json.dumps(description, indent=1), encoding="utf-8")


def _described(argument: Argument) -> Any:
    if isinstance(argument, Memory):
        address = ((argument.address or 0) + (argument.offset or 0)) % 2**64
        naming = {"name": argument.name, "shape": argument.shape, "element": argument.element}
        return {"address": address, "bits": argument.element_bits} | naming
    return argument.values.tobytes().hex() if isinstance(argument, Scalar) else None


@dataclass(frozen=True)
class Snapshot:
    executable: Executable[Frontend]
    arguments: list[Any]
    settings: Settings
    name: str  # of the kernel, as the program's source spells it
    title: str


def restore(folder: Path) -> Snapshot:
    try:
        description = json.loads((folder / "launch.json").read_bytes())
        if description["format"] != FORMAT:
            raise InputError("a later release of simgpu kept this launch", file=str(folder))
        with np.load(folder / "memory.npz") as arrays:
            heap = Heap(description["slack"])
            for i, each in enumerate(description["allocations"]):
                heap.add(_allocation(each, i, arrays))
            contents = {name: arrays[f"variable{i}"] for i, name in enumerate(description["variables"])}
        for (name, start), allocation in product(description["variables"].items(), heap):
            if 0 <= allocation.address - start <= contents[name].size - allocation.size:  # it is one of the variables
                allocation.bytes = contents[name][allocation.address - start :][: allocation.size]
        file = folder / Path(description["file"]).name
        executable = _executable(file, description["target"], description["entry"], description["base"])
        pairs = zip(executable.parameters, description["arguments"], strict=True)
        arguments = [_argument(parameter, described, heap) for parameter, described in pairs]
        grid, block, wave, shared_bytes = description["sizes"]
        check, rules = description["check"], rules_in(description["suppress"], str(folder))
        settings = Settings(
            grid,
            block,
            wave,
            shared_bytes,
            check=check,
            suppress=rules,
            heap=heap,
            variables=Variables(contents),
            plain_pointers=description["plain_pointers"],
            has_padding=description["has_padding"],
            is_cooperative=description["is_cooperative"],
        )
        return Snapshot(executable, arguments, settings, description["name"], description["title"])
    except OSError as error:
        cause = f"cannot read it: {error.strerror}. Give a folder that `simgpu exec --traces` has kept"
        raise InputError(cause, file=error.filename) from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"the launch that it holds is damaged ({error!r:.80})", file=str(folder)) from None


def _executable(file: Path, target: str, entry: str, base: int | None) -> Executable[Frontend]:
    if base is None:
        return executable_at(file, target, entry, None)
    if base not in IMAGE_BASES:
        raise ValueError("a code object at no possible address")
    return Executable(kernel_in(modules_in(file.read_bytes(), find_target(target), str(file), base), entry, None))


def _allocation(described: dict[str, Any], number: int, arrays: Mapping[str, Array]) -> Allocation:
    def whole(name: str) -> Array:
        octets = np.zeros(0 if described["is_freed"] else described["size"], np.uint8)
        for start in range(0, octets.size, _PAGE):
            if (key := f"{name}{number}@{start}") in keys:
                octets[start : start + _PAGE] = arrays[key]
        return octets

    keys, fields = set(arrays), {name: described[name] for name in _FIELDS}
    fields["shape"] = tuple(fields["shape"])
    allocation = Allocation(**fields, bytes=whole("bytes"), written=whole("written") if described["gaps"] else None)
    allocation.size = described["size"]  # a freed one has no bytes to count
    return allocation


def _argument(parameter: Parameter, described: Any, heap: Heap) -> Any:
    if isinstance(described, str) and parameter.type:
        return np.frombuffer(bytes.fromhex(described), dtype_of(parameter.type)).reshape(shape_of(parameter.type))
    if described is None or (memory := memory_at(heap, described["address"], described["name"])) is None:
        return None
    memory = memory._replace(name=described["name"], element=described["element"])
    return memory._replace(shape=tuple(described["shape"]), element_bits=described["bits"])
