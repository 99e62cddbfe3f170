"""Runs the cases of `../shared/corpus` and `../shared/faults`. `python -m tests.corpus [PATTERN]` prints a table."""

import json
import re
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np

import simgpu
from tests.support import SHARED

STAGES = ("distributed.mlir.gz", "gpu.mlir.gz", "rocdl.mlir.gz", "kernel.ll.gz")
MACHINE_CODE = ("kernel.s.gz", "kernel.hsaco.gz")


@dataclass(frozen=True)
class Case:
    folder: Path

    def __str__(self):
        return self.folder.name

    @cached_property
    def spec(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def sizes(self):
        return {name: self.spec[name] for name in ("grid", "block", "wave", "shared_bytes") if name in self.spec}

    def load(self, file, **options):
        return simgpu.load(self.folder / file, target=self.spec["target"], entry=self.spec["entry"], **options)

    def arguments(self, data="data.npz"):
        """Outputs start as rubbish."""
        with np.load(self.folder / data) as stored:
            return [_argument(argument, stored) for argument in self.spec["args"]]

    def outputs(self, arguments):
        pairs = zip(self.spec["args"], arguments)
        return {spec["name"]: value for spec, value in pairs if spec.get("role") in ("out", "inout")}

    def assert_expected(self, arguments):
        with np.load(self.folder / "data.npz") as stored:
            for name, got in self.outputs(arguments).items():
                expected = stored[f"expected_{name}"]
                got = got.astype(expected.dtype).reshape(expected.shape)
                np.testing.assert_allclose(got, expected, rtol=self.spec["rtol"], atol=self.spec["atol"], err_msg=name)

    def has_bits(self, file):
        if not (self.folder / "bits.npz").exists():
            return False
        with np.load(self.folder / "bits.npz") as stored:
            return file in (*stored["stages"], *MACHINE_CODE)

    def assert_bits(self, arguments):
        with np.load(self.folder / "bits.npz") as stored:
            for name, got in self.outputs(arguments).items():
                np.testing.assert_array_equal(got.view(stored[f"bits_{name}"].dtype), stored[f"bits_{name}"], name)

    def check(self, file, **options):
        """The expected values and, where that stage must give them, the exact bits. Gives the first run."""
        kernel, arguments = self.load(file), self.arguments()
        run = kernel.launch(*arguments, **self.sizes | options)
        self.assert_expected(arguments)
        if self.has_bits(file):
            arguments = self.arguments("bits.npz")
            kernel.launch(*arguments, **self.sizes | options)
            self.assert_bits(arguments)
        return run


def _argument(spec, stored):
    if spec["kind"] == "null":
        return None
    dtype = np.dtype(spec["dtype"])
    if spec["kind"] == "scalar":
        return dtype.type(spec["value"])
    if spec["role"] == "out":
        return (
            np.full(np.prod(spec["shape"], dtype=int) * dtype.itemsize, 0x5A, np.uint8)
            .view(dtype)
            .reshape(spec["shape"])
        )
    return stored[spec["name"]].view(dtype)


def cases(kind="corpus"):
    return [Case(path.parent) for path in sorted((SHARED / kind).glob("*/case.json"))]


def staged_cases():
    return [
        (case, file) for case in (*cases(), *cases("corpus-clang")) for file in STAGES if (case.folder / file).exists()
    ]


def machine_code_cases():
    return [(case, file) for case in (*cases(), *cases("corpus-clang")) for file in MACHINE_CODE]


def main(pattern=""):
    chosen = [
        (case, file) for case, file in staged_cases() + machine_code_cases() if re.search(pattern, f"{case}/{file}")
    ]
    failed = 0
    for case, file in chosen:
        start = time.process_time()
        try:
            verdict = "note" if case.check(file).notes else "right"
        except (simgpu.Error, AssertionError) as error:
            verdict, failed = f"FAILED {' '.join(str(error).split())[-250:]}", failed + 1
        print(f"{case}/{file} {time.process_time() - start:.2f}s {verdict}", flush=True)
    print(f"{len(chosen) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(*sys.argv[1:])
