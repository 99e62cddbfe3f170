"""Waiting, contended atomics, and programs with many live values."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from benchmarks.kernels import peak_megabytes

KERNEL = """func.func @kernel(%in: memref<?x{type}>, %out: memref<?x{type}>) {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c40 = arith.constant 40 : index
  %tid = gpu.thread_id x  %wg = gpu.block_id x  %gid = gpu.global_id x  %grid = gpu.grid_dim x
  %leads = arith.cmpi eq, %tid, %c0 : index
  {body}
  return
}}"""
WORDS = "memref<?xindex>"
WARM_ROUNDS = 20  # after which a short launch is native, whatever the cache holds


def job(body: str, type: str, sizes: tuple[int, int], **options: object) -> Callable[[], object]:
    kernel = simgpu.parse(KERNEL.format(body=body, type=type), target="gfx942")
    dtype = np.float32 if type == "f32" else np.int64
    given = np.random.default_rng(0).uniform(1, 100, sizes[0]).astype(dtype)
    return lambda: kernel.launch(given, np.zeros(sizes[1], dtype), threads=1, **{"check": False} | options)


def ratio(name: str, jobs: list[Callable[[], object]], at_most: float | None, rounds: int = 3) -> Bar:
    first, second = best_times(*jobs, rounds=rounds)
    return Bar(name, first / second, at_most, detail=f"{first:.3f} s / {second:.3f} s")


def atomics(kind: str, type: str, place: str, **options: object) -> Callable[[], object]:
    body = f"""%x = memref.load %in[%gid] : memref<?x{type}>
        %old = memref.atomic_rmw {kind} %x, %out[{place}] : ({type}, memref<?x{type}>) -> {type}"""
    return job(body, type, (512_000, 512_000), grid=2000, block=256, **options)


def spin(place: str, until: str) -> str:
    return f"""scf.while : () -> () {{
      %seen = memref.atomic_rmw addi %c0, %out[{place}] : (index, {WORDS}) -> index
      %waits = arith.cmpi ult, %seen, {until} : index
      scf.condition(%waits)
    }} do {{ scf.yield }}"""


def relay(grid: int) -> Callable[[], object]:
    """Each workgroup waits for the one before it."""
    body = f"""scf.if %leads {{
      %first = arith.minui %wg, %c1 : index  {spin("%wg", "%first")}
      %next = arith.addi %wg, %c1 : index
      %old = memref.atomic_rmw addi %c1, %out[%next] : (index, {WORDS}) -> index
    }}"""
    return job(body, "index", (1, grid + 1), grid=grid, block=256)


def grid_barrier(until: str) -> Callable[[], object]:
    body = f"""scf.if %leads {{
      %old = memref.atomic_rmw addi %c1, %out[%c0] : (index, {WORDS}) -> index  {spin("%c0", until)}
    }}
    gpu.barrier"""
    return job(body, "index", (1, 1), grid=2432, block=256)


LOCK = """define amdgpu_kernel void @kernel(ptr addrspace(1) %lock, ptr addrspace(1) %sums) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %leads = icmp eq i32 %tid, 0
  br i1 %leads, label %spin, label %inside
spin:
  %was = atomicrmw xchg ptr addrspace(1) %lock, i32 1 syncscope("agent") acquire
  %got = icmp eq i32 %was, 0
  br i1 %got, label %inside, label %spin
inside:
  BARRIER
  %own = getelementptr i32, ptr addrspace(1) %sums, i32 %tid
  %old = load i32, ptr addrspace(1) %own
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %own
  BARRIER
  br i1 %leads, label %unlock, label %end
unlock:
  store atomic i32 0, ptr addrspace(1) %lock syncscope("agent") release, align 4
  br label %end
end:
  ret void
}""".replace("BARRIER", 'fence syncscope("agent") release\ncall void @llvm.amdgcn.s.barrier()\nfence acquire')


def lock(grid: int) -> Callable[[], object]:
    """Each workgroup adds to the same sums, under one lock."""
    kernel = simgpu.parse(LOCK, target="gfx942")
    return lambda: kernel.launch(np.zeros(1, np.int32), np.zeros(256, np.int32), grid=grid, block=256, threads=1)


LOAD = "%x = memref.load %in[%tid] : memref<?xf32>"
GUARDED = f"%v# = scf.if %some -> f32 {{ {LOAD}  scf.yield %x : f32 }} else {{ scf.yield %zero : f32 }}"
RAGGED = (
    "%v# = scf.for %i = %bit to %c1 step %c1 iter_args(%old = %zero) -> f32 "
    f"{{ {LOAD}  scf.yield %x : f32 }}  gpu.barrier"
)
LEAVING = (
    "%v# = memref.load %in[%tid] : memref<?xf32>  %n# = arith.constant # : index"
    "  %out# = arith.cmpi eq, %n#, %tid : index  cf.cond_br %out#, ^end, ^b#  ^b#:"
)


def live_values(definition: str, count: int, check: bool) -> None:
    """Reads, translates and runs a kernel in which that many values are live at once."""
    head = """%zero = arith.constant 0.0 : f32  %some = arith.cmpi ult, %tid, %c40 : index
        %bit = arith.andi %tid, %c1 : index"""
    definitions = [definition.replace("#", str(number)) for number in range(count)]
    uses = [f"memref.store %v{number}, %out[%tid] : memref<?xf32>" for number in range(count)]
    body = "\n".join([head, *definitions, *uses, "cf.br ^end  ^end:"])
    job(body, "f32", (1024, 1024), grid=1, block=1024 if definition is LEAVING else 64, check=check)()


def bars() -> Iterator[Bar]:
    for kind, type in (("addf", "f32"), ("maximumf", "f32"), ("addi", "index"), ("assign", "index")):
        jobs = [atomics(kind, type, "%c0"), atomics(kind, type, "%gid")]
        yield ratio(f"512,000 atomic {kind}, on one address / each on its own", jobs, at_most=3, rounds=WARM_ROUNDS)
    jobs = [atomics("addf", "f32", "%c0", check=check) for check in (True, False)]
    yield ratio("512,000 atomic addf on one address, checked / unchecked", jobs, at_most=None, rounds=WARM_ROUNDS)
    yield ratio("a relay of 1,024 workgroups / of 256", [relay(1024), relay(256)], at_most=5)
    yield ratio("a lock among 512 workgroups / among 128, checked", [lock(512), lock(128)], at_most=5)
    yield ratio("a barrier of 2,432 workgroups / with no waiting", [grid_barrier("%grid"), grid_barrier("%c1")], 10)
    # Eight times the values: a cost that grew with their square would give 64.
    for name, definition in (("guarded loads", GUARDED), ("ragged loops", RAGGED), ("early exits", LEAVING)):
        for check in (False, True):
            jobs = [partial(live_values, definition, count, check) for count in (2000, 250)]
            yield ratio(f"2,000 live {name} / 250{', checked' * check}", jobs, at_most=12)
    large, small = (peak_megabytes(partial(live_values, GUARDED, count, True)) for count in (2000, 250))
    yield Bar(
        "2,000 live guarded loads / 250, memory", large / small, at_most=10, detail=f"{large:.0f} / {small:.0f} MB"
    )


if __name__ == "__main__":
    report(bars())
