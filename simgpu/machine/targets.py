"""The GPUs: their limits, features and products, found by the names that users give them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from simgpu.errors import InputError
from simgpu.machine import isa

LDS_BANK_BYTES = 4
_SIMDS = 4  # in a compute unit (CDNA) or a workgroup processor (RDNA)
WIDEST_ACCESS = 16  # bytes that one instruction moves for a lane


@dataclass(frozen=True)
class Sku:
    """A product. `processors` counts compute units on CDNA, and workgroup processors on RDNA."""

    name: str
    target: str
    processors: int
    bandwidth: float | None = None  # TB/s
    tflops: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """A chip. Targets of one name are equal, whichever product each was found by."""

    name: str
    generation: str
    major: int
    wave_sizes: tuple[int, ...]
    max_threads: int
    max_block: tuple[int, int, int]
    max_grid: tuple[int, int, int]
    lds_bytes: int
    processor_waves: int
    processor_lds_bytes: int
    vgpr_granule: int
    lds_banks: int
    lds_wide_phases: tuple[tuple[tuple[int, int], ...], ...]
    cache_line: int
    direct_to_lds_sizes: tuple[int, ...]
    wait_fields: Mapping[str, list[list[int]]]
    features: frozenset[str]
    fp8: str | None = None
    bf8: str | None = None
    measured: bool = False  # its generation's matrix arithmetic was measured on this very chip
    sku: Sku | None = None  # if it was named by a product

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Target({self.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def default_wave(self) -> int:
        return self.wave_sizes[0]

    @property
    def skus(self) -> list[Sku]:
        return [sku for sku in _skus() if sku.target == self.name]

    @property
    def processors(self) -> int:
        """A chip stands for its largest product."""
        relatives = [sku for sku in _skus() if find_target(sku.target).generation == self.generation]
        return max(sku.processors for sku in ([self.sku] if self.sku else self.skus or relatives))

    def has(self, feature: str) -> bool:
        if feature not in self.features and not targets_with(feature):
            raise KeyError(f"isa/targets.toml has no feature {feature!r}")
        return feature in self.features

    def require(self, feature: str, what: str = "this instruction") -> None:
        if not self.has(feature):
            raise InputError(f"{self} does not have {what}; {who_has(targets_with(feature))}")

    def wave_size(self, wave: int | None) -> int:
        """That size if the target runs it, or the default for None."""
        if wave is not None and wave not in self.wave_sizes:
            raise InputError(f"{self} runs waves of {' or '.join(map(str, self.wave_sizes))} lanes, not {wave}")
        return wave or self.default_wave

    def wait_counts(self, immediate: int) -> dict[str, int]:
        """What an `s_waitcnt` waits for, by counter. A field of all ones waits for nothing, and is left out."""
        counts = {}
        for counter, pieces in self.wait_fields.items():
            count = bits = 0
            for low, width in pieces:
                count |= (immediate >> low) % (1 << width) << bits
                bits += width
            if count != (1 << bits) - 1:
                counts[counter] = count
        return counts

    def resident_workgroups(self, waves: int, lds_bytes: int, occupancy: int | None = None) -> int:
        """The most that run at once, with at most `occupancy` waves on a SIMD."""
        room = min(self.processor_waves, _SIMDS * (occupancy or self.processor_waves))
        return self.processors * max(min(room // waves, self.processor_lds_bytes // max(lds_bytes, 1)), 1)

    def lds_phases(self, size: int, wave: int, *, write: bool = False) -> list[list[int]]:
        """The lanes that LDS serves together when each accesses `size` bytes. Only they can conflict."""
        if size > 8 and not write:
            phases = [[lane for low, high in runs for lane in range(low, high + 1)] for runs in self.lds_wide_phases]
            return [[base + lane for lane in phase] for base in range(0, wave, 32) for phase in phases]
        dwords = 1 if size <= 4 else 2 if size <= 8 else 4
        lanes = min(wave, self.lds_banks // dwords)
        return [list(range(first, first + lanes)) for first in range(0, wave, lanes)]


@cache
def all_targets() -> tuple[Target, ...]:
    table = isa.read("targets")
    return tuple(
        Target(name, **{key: _frozen(value) for key, value in (_generation(own["generation"]) | own).items()})
        for name, own in table["targets"].items()
    )


@cache
def targets_with(feature: str) -> tuple[Target, ...]:
    return tuple(target for target in all_targets() if feature in target.features)


def who_has(targets: Iterable[Target]) -> str:
    """Ends a refusal: "gfx950 does", "gfx1200 and gfx1201 do"."""
    *others, last = dict.fromkeys(target.name for target in targets)
    return f"{', '.join(others)} and {last} do" if others else f"{last} does"


def find_target(name: str | Target) -> Target:
    """By chip (`gfx942:xnack-`), product (`MI300X`, `Radeon RX 7900 XTX`) or generation (`cdna3`)."""
    if isinstance(name, Target):
        return name
    key = _key(str(name))
    for chip in all_targets():
        if key == chip.name or (key == chip.generation and chip.measured):
            return chip
    for sku in _skus():
        if key in (_key(sku.name), _key(sku.name).removeprefix("rx")):
            return replace(find_target(sku.target), sku=sku)
    raise InputError(f"unknown target {str(name)[:80]!r}; {_advice(key)}")


def _key(name: str) -> str:
    chip = re.search(r"gfx[0-9a-f]+", name.lower())
    return chip[0] if chip else re.sub(r"\b(amd|instinct|radeon|ai|pro)\b|[\s_-]", "", name.lower())


def _advice(key: str) -> str:
    from difflib import get_close_matches

    chips = [chip.name for chip in all_targets()]
    names = {*chips, *(chip.generation for chip in all_targets()), *(sku.name for sku in _skus())}
    near = [] if key.startswith("gfx") else get_close_matches(key[:80], sorted(names))
    return f"did you mean {' or '.join(near)}?" if near else f"simgpu models {', '.join(chips)}"


@cache
def _skus() -> tuple[Sku, ...]:
    return tuple(Sku(name, **figures) for name, figures in isa.read("skus").items())


def _generation(name: str) -> dict[str, Any]:
    table = isa.read("targets")
    own = dict(table["generations"][name])
    base = _generation(own.pop("extends")) if "extends" in own else table["common"]
    return base | own | {"features": frozenset({*base.get("features", ()), *own["features"]})}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
