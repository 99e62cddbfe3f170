"""What a small launch costs when its scalars, its grid or its arrays change from one launch to the next."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report

LAUNCHES = 100

SCALE = """define amdgpu_kernel void @scale(ptr addrspace(1) %x, ptr addrspace(1) %y, float %by, i32 %n) {
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %first = shl i32 %group, 6
  %i = add nsw i32 %first, %thread
  %inside = icmp slt i32 %i, %n
  br i1 %inside, label %body, label %done
body:
  %from = getelementptr float, ptr addrspace(1) %x, i32 %i
  %to = getelementptr float, ptr addrspace(1) %y, i32 %i
  %value = load float, ptr addrspace(1) %from
  %half = fmul float %by, 0.5
  %scaled = fmul float %value, %half
  store float %scaled, ptr addrspace(1) %to
  br label %done
done:
  ret void
}"""


def launches(check: bool, scalar_step: int, size_step: int) -> Callable[[], None]:
    """No scalar comes twice, so keeping a program for each would not help."""
    kernel, scalars = simgpu.parse(SCALE, target="gfx942"), count(1, scalar_step)
    x, y = np.ones((2, 400), np.float32)

    def job() -> None:
        for number in range(LAUNCHES):
            by, n = next(scalars), 250 + size_step * (number - LAUNCHES // 2)
            kernel.launch(x[:n], y[:n], float(by), n, grid=-(-n // 64), block=64, check=check, threads=1)
        assert (y[:n] == by / 2).all()

    return job


def bars() -> Iterator[Bar]:
    for check, name in ((True, "checked"), (False, "unchecked")):
        jobs = [launches(check, *steps) for steps in ((0, 0), (1, 0), (1, 2))]
        fixed, scalar, sizes = (1e3 * seconds / LAUNCHES for seconds in best_times(*jobs, rounds=9))
        for what, time in (("scalar", scalar), ("scalar, grid and arrays", sizes)):
            detail = f"{time:.2f} ms / {fixed:.2f} ms"
            yield Bar(f"small launch, {name}: changing {what} / fixed", time / fixed, at_most=1.25, detail=detail)


if __name__ == "__main__":
    report(bars())
