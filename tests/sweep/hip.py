"""`python -m tests.sweep.hip [gfx942] [gfx1100]` runs the tests' HIP programs and IREE models on each target.

The suite runs each on only one. This also replays failing launches, kills simgpu in a launch, and runs
the exported models of `../shared`.
"""

import gzip
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from tests.drivers.hip import test_programs as programs
from tests.drivers.hip.build import build
from tests.drivers.hip.running import executed
from tests.drivers.hip.test_library import killed
from tests.support import SHARED, iree, simgpu_command


def check_exported_model(folder, streams, tmp_path, target):
    module = tmp_path / "model.vmfb"
    case = json.loads((folder / "case.json").read_text())
    text = gzip.decompress((folder / "model.mlir.gz").read_bytes()).decode()
    iree("iree-compile", "-", *programs.flags_for(target), "-o", module, text=text)
    done = executed(
        Path(sys.executable).with_name("iree-run-module"),
        *("--device=hip", f"--hip_use_streams={streams}", f"--module={module}", f"--function={case['function']}"),
        *(f"--input=@{folder / name}" for name in case["inputs"]),
        *(f"--output=@{tmp_path / name}" for name in case["expected"]),
        target=target,
    )
    assert done.returncode == 0, done.stderr
    for name in case["expected"]:
        np.testing.assert_allclose(np.load(tmp_path / name), np.load(folder / name), case["rtol"], case["atol"])


def check_programs(tmp_path, target):
    done = programs.built_and_run(tmp_path, target, "--traces", tmp_path / "traces")
    programs.test_the_runtime_gives_a_right_program_right_results(done)
    programs.test_faults_are_reported_at_their_lines_and_nothing_else_is(done)
    kept = {each["kernel"]: each for each in done.summary["failures"]}
    for failure in (kept[f"faults::{name}"] for name in ("through_a_table", "triple", "scaled")):
        status, out, err = simgpu_command("replay", Path(failure["trace"]).parent)
        assert status == 1
        assert failure["findings"][0]["message"] in out + err


def check_kills(tmp_path, target):
    for victim in ("simgpu", "server"):
        (tmp_path / victim).mkdir()
        killed(victim, tmp_path / victim, in_launch=True)


def check_with_address_sanitizer(tmp_path, target):
    program = build("examples/saxpy.hip", target, tmp_path / "saxpy", "-Xarch_host", "-fsanitize=address")
    done = executed(program, target=target)
    assert done.stderr.startswith("saxpy.hip:7: out-of-bounds"), done.stderr


CHECKS = {
    "programs": check_programs,
    "AddressSanitizer": check_with_address_sanitizer,
    "kills": check_kills,
    "models": programs.test_models_are_right_through_irees_python_runtime,
} | {
    f"{folder.name}, streams {streams}": partial(check_exported_model, folder, streams)
    for folder in sorted(SHARED.glob("programs/iree/*"))
    for streams in ("true", "false")
    if streams == "true" or folder.name == "mlp"  # IREE cannot make graphs of the others
}

if __name__ == "__main__":
    for target in sys.argv[1:] or programs.DEVICES:
        for name, check in CHECKS.items():
            with tempfile.TemporaryDirectory() as scratch:
                check(Path(scratch), target)
            print(f"{target}: {name}: right", flush=True)
