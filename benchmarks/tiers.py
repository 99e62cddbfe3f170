"""What choosing a tier costs when no routine has been compiled yet: a first launch, against the interpreter alone."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simgpu
from benchmarks.harness import SHARED, Bar, report

FILES = "kernel.ll.gz", "kernel.hsaco.gz"


def first_launch(file: Path) -> float:
    """Its seconds of CPU, checked, after the interpreter has loaded its own compiled loops."""
    case, random = json.loads((file.parent / "case.json").read_text()), np.random.default_rng(0)
    arguments = [
        random.integers(0, 256, each["shape"]).astype(each["dtype"]) if each["kind"] == "buffer" else each.get("value")
        for each in case["args"]
    ]
    sizes = {name: case[name] for name in ("grid", "block", "shared_bytes")}
    tier, os.environ["SIMGPU_TIER"] = os.environ["SIMGPU_TIER"], "interpreter"
    simgpu.load(file, target=case["target"]).launch(*arguments, **sizes, only_workgroups=[0])
    kernel, os.environ["SIMGPU_TIER"], start = simgpu.load(file, target=case["target"]), tier, time.process_time()
    kernel.launch(*arguments, **sizes, threads=1)
    return time.process_time() - start


def with_cold_cache(file: Path, tier: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"SIMGPU_CACHE_DIR": cache, "SIMGPU_TIER": tier}
        return float(subprocess.check_output([sys.executable, "-m", "benchmarks.tiers", file], env=environment))


def cold_ratio(file: Path) -> float:
    """Of the least times, as the tiers take turns."""
    rounds = [[with_cold_cache(file, tier) for tier in ("auto", "interpreter")] for _ in range(2)]
    chosen, interpreted = np.min(rounds, axis=0)
    return float(chosen / interpreted)


def bars() -> Iterator[Bar]:
    files = [folder / name for folder in sorted((SHARED / "corpus-large").iterdir()) for name in FILES]
    ratios = {file: cold_ratio(file) for file in files}
    worst = max(ratios, key=ratios.__getitem__)
    detail = f"{worst.parent.name}/{worst.name}; the best is {min(ratios.values()):.2f}"
    yield Bar(
        "first launch with a cold cache / the interpreter alone, at worst", ratios[worst], at_most=1.5, detail=detail
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(first_launch(Path(sys.argv[1])))
    else:
        report(bars())
