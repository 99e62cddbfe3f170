"""Feeds the trace commands mutations of our own traces: `python -m tests.fuzz.trace --minutes 10`."""

import json
import random
import tempfile
import zipfile
from pathlib import Path

from tests.fuzz import harness
from tests.support import ROOT, simgpu_command

ODD_VALUES = (None, True, -1, 0, 1, 7, 2**31, 2**70, 1.5, "", "load", "matrix", "f64", "i0", [], [[]], {})


def mutate_json(description, chance):
    """Replaces, deletes or repeats something, at any depth."""
    parent = description
    while True:
        key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not isinstance(parent[key], dict | list) or not parent[key] or chance.random() < 0.05:
            break
        parent = parent[key]
    if chance.random() < 0.15:
        del parent[key]
    elif isinstance(parent[key], int) and chance.random() < 0.6:
        parent[key] += chance.choice((-64, -1, 1, 2, 64))
    else:
        parent[key] = chance.choice((*ODD_VALUES, [parent[key]] * 2))


def write_mutant(original, path, chance):
    with zipfile.ZipFile(original) as archive:
        description, arrays = json.loads(archive.read("trace.json")), bytearray(archive.read("arrays.bin"))
    kind = chance.random()
    if kind < 0.7:
        mutate_json(
            description if kind < 0.15 else description["recording"][chance.choice(["workgroups"] * 3 + ["buffers"])],
            chance,
        )
    elif kind < 0.9:
        for _ in range(20):
            arrays[chance.randrange(len(arrays))] = chance.randrange(256)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("trace.json", json.dumps(description))
        archive.writestr("arrays.bin", arrays)
    if kind >= 0.9:
        data = bytearray(path.read_bytes())
        data[-chance.randrange(1, 200)] = chance.randrange(256)
        path.write_bytes(data[: chance.choice((len(data), chance.randrange(len(data))))])


def fuzz(seed):
    """Anything but an answer or a refusal raises."""
    chance = random.Random(seed)
    original = chance.choice([*sorted(ROOT.glob("traces/[rs]*/*.trace")), ROOT / "tests/trace/version1.trace"])
    element = "arg1[2]" if "reduction" in str(original) else "arg2[17,3]"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mutant.trace"
        write_mutant(original, path, chance)
        commands = ["show"], ["why", element], ["show", "--as", "origins", "--lane", 1], ["html", "-o", f"{path}.html"]
        statuses = {simgpu_command("trace", name, path, *rest).status for name, *rest in commands}
    assert statuses <= {0, 2}
    return "refused" if 2 in statuses else "answered"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
