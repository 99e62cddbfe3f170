"""The traces whose pages are tested. Each function records one at the path that it is given."""

import shutil
from contextlib import suppress

import numpy as np

import simgpu
from simgpu.drivers.index import write_index
from simgpu.drivers.launcher import Launcher, Loaded
from simgpu.drivers.options import Options
from simgpu.frontends.source import Source
from simgpu.program.heap import Allocation, Heap
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_in
from tests.amdgcn.kernels import assembly, object_code
from tests.drivers.test_exec import FILL, summary_of
from tests.kernels import kernel_text, launch
from tests.support import ROOT, simgpu_command

MARKUP = "</script><img src=x onerror=alert(1)><b id=injected>$style"


def _run(path, text, *options, suffix=".mlir", status=1, **arrays):
    """Each array is saved under its name, which the options may use in braces."""
    files = {name: path.with_name(f"{name}.npy") for name in arrays}
    for name, values in arrays.items():
        np.save(files[name], values)
    (kernel := path.with_name(f"kernel{suffix}")).write_bytes(text.encode() if isinstance(text, str) else text)
    options = [str(option).format(**files) for option in options]
    outcome = simgpu_command("run", kernel, *options, "--trace", path)
    assert outcome.status == status, outcome


def matmul(path):
    assert simgpu_command("run", ROOT / "traces/mfma-matmul/kernel.mlir", "--trace", path).status == 0


def reduction(path):
    assert simgpu_command("run", ROOT / "traces/subgroup-reduction/kernel.mlir", "--trace", path).status == 0


def sum_of_two(path):
    body = """%x = vector.load %m[%c0] : memref<2xf32>, vector<2xf32>
  %sum = vector.reduction <add>, %x : vector<2xf32> into f32"""
    launch("%m: memref<2xf32>", body, np.ones(2, np.float32), block=8, trace=path)


def first_format(path):
    shutil.copy(ROOT / "tests/trace/version1.trace", path)


def numbers(path):
    """Three copies, of which two are off in the last place. Line 5 is long."""
    body = """%i = memref.load %a[%tid] : memref<4xi32>  memref.store %i, %a[%tid] : memref<4xi32>
  %f = memref.load %b[%tid] : memref<4xf64>  memref.store %f, %b[%tid] : memref<4xf64>
  %l = memref.load %c[%tid] : memref<4xi64>  memref.store %l, %c[%tid] : memref<4xi64>
  %g = arith.sitofp %i : i32 to f32 // """
    text = kernel_text("%a: memref<4xi32>, %b: memref<4xf64>, %c: memref<4xi64>", body + "long " * 100 + "end")
    a, b, c = np.int32([123451, 2000000007, -1, 0]), np.full(4, 10 / 9), np.full(4, 2**60 + 1)
    options = "--target gfx942 --grid 1 --block 4 --arg {a} --arg {b} --arg {c} --expect 1={x} --expect 2={y}"
    _run(path, text, *options.split(), a=a, b=b, c=c, x=np.nextafter(b, 2), y=c + 1)


def unequal_halves(path):
    """On RDNA3, lanes 16 to 31 load rows 16 to 31 of A, where they should repeat rows 0 to 15."""
    text = (ROOT / "traces/rdna3-second-subgroup/after.mlir").read_text()
    a, b = np.arange(512, dtype=np.float16).reshape(32, 16), np.ones((16, 16), np.float16)
    kernel = simgpu.parse(text.replace("(t floordiv 32 * 16 + t mod 16)", "(t mod 32)"))
    with suppress(simgpu.KernelFault):
        kernel.launch(a, b, np.zeros((32, 16), np.float32), grid=1, trace=path)


def race(path):
    _run(path, (ROOT / "examples/missing_barrier.mlir").read_text())


def race_between_workgroups(path):
    """Element 6 is slot 2 of the vector of workgroup 1, and workgroup 3 reads it."""
    body = """%at = arith.muli %wg, %c4 : index  %v = vector.broadcast %wg : index to vector<4xindex>
  vector.store %v, %m[%at] : memref<20xindex>, vector<4xindex>
  %from = affine.apply affine_map<(w) -> (16 - w floordiv 3 * 10)>(%wg)
  %x = memref.load %m[%from] : memref<20xindex>
  memref.store %x, %out[%wg] : memref<4xindex>"""
    with suppress(simgpu.KernelFault):
        arrays = np.zeros(20, int), np.zeros(4, int)
        launch("%m: memref<20xindex>, %out: memref<4xindex>", body, *arrays, grid=4, trace=path)


def late_faults(path):
    """Line 4 strays in workgroup 2, trip 3, thread 70. Line 7 strays in workgroup 1, thread 5."""
    body = """scf.for %i = %c0 to %c5 step %c1 {
    %at = affine.apply affine_map<(w, i, t) -> (w * 1000 + i * 200 + t)>(%wg, %i, %tid)
    %x = memref.load %m[%at] : memref<2670xf32>
  }
  %other = affine.apply affine_map<(w, t) -> (w * 128 + t)>(%wg, %tid)
  %y = memref.load %n[%other] : memref<133xf32>"""
    with suppress(simgpu.KernelFault):
        arrays = np.ones(2670, np.float32), np.ones(133, np.float32)
        launch("%m: memref<2670xf32>, %n: memref<133xf32>", body, *arrays, grid=3, block=128, trace=path)


def wrong_rows(path):
    """Four workgroups fill rows 1 to 4. Element [0, 0] is wrong as nothing writes it, and so are [3, 7] and [4, 9]."""
    body = """%row = arith.addi %wg, %c1 : index  %x = arith.index_cast %gid : index to i32
  memref.store %x, %out[%row, %tid] : memref<5x16xi32>"""
    expected = np.arange(-16, 64, dtype=np.int32).clip(0).reshape(5, 16)
    expected[0, 0] = expected[3, 7] = expected[4, 9] = 1000
    options = "--target gfx942 --grid 4 --block 16 --arg {out} --expect 0={right} --save 0={saved}"
    text, zeros = kernel_text("%out: memref<5x16xi32>", body), np.zeros_like(expected)
    _run(path, text, *options.split(), out=zeros, right=expected, saved=zeros)


def one_row(path):
    """A row of 2,048 elements, and a counter that every thread adds its id to."""
    body = """%at = arith.muli %tid, %c32 : index  %x = arith.index_cast %tid : index to i32
  %v = vector.broadcast %x : i32 to vector<32xi32>
  vector.store %v, %out[%c0, %at] : memref<1x2048xi32>, vector<32xi32>
  %old = memref.atomic_rmw addi %x, %sum[%c0] : (i32, memref<1xi32>) -> i32"""
    arrays = np.zeros((1, 2048), np.int32), np.int32([1000])
    launch("%out: memref<1x2048xi32>, %sum: memref<1xi32>", body, *arrays, block=64, trace=path)


def large_tile(path):
    """One workgroup writes 256 rows of 256 elements, of which one is wrong."""
    body = """%v = arith.constant dense<1> : vector<256xi8>
  vector.store %v, %out[%tid, %c0] : memref<256x256xi8>, vector<256xi8>"""
    right = np.ones((256, 256), np.int8)
    right[255, 255] = 2
    options = "--target gfx942 --grid 1 --block 256 --expect 0={right}"
    _run(path, kernel_text("%out: memref<256x256xi8>", body), *options.split(), right=right)


SCALE = """def scale(x, out):
    a = load(x)
    b = load(x + 64)
    if lane < 40:
        out[lane] = a + b  # <b id=injected>
"""
MISSING_WAIT = """.file 1 "scale.py"
    s_load_dwordx4 s[4:7], s[0:1], 0
    v_lshlrev_b32 v9, 2, v0
    s_waitcnt lgkmcnt(0)
    .loc 1 2
    global_load_dword v1, v9, s[4:5]
    .loc 1 3
    global_load_dword v2, v9, s[4:5] offset:256
    .loc 1 4
    v_cmp_gt_u32 vcc, 40, v0
    s_and_saveexec_b64 s[8:9], vcc
    .loc 1 5
    s_waitcnt vmcnt(1)
    v_add_f32 v3, v1, v2
    global_store_dword v9, v3, s[6:7]"""


def missing_wait(path):
    """The loads are on lines 7 and 9, and the use on line 15. The second wave has no active lane there."""
    path.with_name("scale.py").write_text(SCALE)
    options = "--grid 1 --block 128 --arg {x} --arg 64xf32=zeros"
    _run(path, assembly(MISSING_WAIT), *options.split(), suffix=".s", x=np.arange(192, dtype=np.float32) / 4)


PRODUCT = """define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) %c, i32 %n) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %sum = phi <4 x float> [zeroinitializer, %entry], [%d, %loop]
  %row = mul i32 %i, 64
  %at = add i32 %row, %t
  %pa = getelementptr <4 x half>, ptr addrspace(1) %a, i32 %at
  %pb = getelementptr <4 x half>, ptr addrspace(1) %b, i32 %at
  %x = load <4 x half>, ptr addrspace(1) %pa
  %y = load <4 x half>, ptr addrspace(1) %pb
  %d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(
    <4 x half> %x, <4 x half> %y, <4 x float> %sum, i32 0, i32 0, i32 0)
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %end
end:
  %some = icmp ult i32 %t, 50
  br i1 %some, label %store, label %exit
store:
  %pc = getelementptr <4 x float>, ptr addrspace(1) %c, i32 %t
  store <4 x float> %d, ptr addrspace(1) %pc
  br label %exit
exit:
  ret void
}"""


def code_object(path):
    options = "--grid 1 --block 64 --arg 512xf16=random --arg 512xf16=random --arg 256xf32=zeros --arg 2"
    _run(path, object_code(PRODUCT), *options.split(), suffix=".hsaco", status=0)


UNTYPED = """s_load_dwordx8 s[4:11], s[0:1], 0
    s_lshl_b32 s3, s2, 5
    v_lshl_add_u32 v9, v0, 2, s3
    v_lshlrev_b32 v8, 1, v9
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v9, s[4:5]
    global_load_dword v2, v9, s[4:5] offset:64
    global_load_dword v3, v9, s[4:5] offset:128
    global_load_dwordx2 v[4:5], v8, s[4:5] offset:192
    s_waitcnt vmcnt(0)
    v_and_b32 v6, 0xffff, v1
    v_add_f32 v1, v1, v1
    v_pk_add_f16 v3, v3, v3
    v_add_f64 v[4:5], v[4:5], v[4:5]
    ds_write_b32 v9, v1
    ds_read_b32 v7, v9
    s_waitcnt lgkmcnt(0)
    global_store_dword v9, v7, s[6:7]
    global_store_dword v9, v2, s[8:9]
    global_store_dwordx2 v8, v[4:5], s[10:11]"""


def untyped(path):
    """On a driver's allocations, which are only bytes. Lines 7 to 10 load f32, bits to copy, f16 and f64."""
    heap, halves = Heap(), np.arange(16) + 0.5
    parts = np.float32(halves), np.float32(-halves), np.float16(halves).repeat(2), halves
    contents = [
        np.concatenate([each.view(np.uint8) for each in parts]),
        *(np.zeros(n, np.uint8) for n in (64, 64, 128)),
    ]
    addresses = [heap.add(Allocation(f"allocation{n}", n << 32, each)).address for n, each in enumerate(contents, 1)]
    text = assembly(UNTYPED, arguments="pppp").replace("group_segment_fixed_size: 0", "group_segment_fixed_size: 64")
    text = text.replace(".end_amdhsa_kernel", ".amdhsa_group_segment_fixed_size 64\n.end_amdhsa_kernel")
    kernel = executable_in(Source("k.s", text), "gfx942", None, None)
    outcome = kernel.execute(addresses, Settings(grid=2, block=8, heap=heap, replayable=True))
    assert not outcome.findings
    outcome.replay.record(path)


def markup(path):
    text = (ROOT / "traces/subgroup-reduction/kernel.mlir").read_text()
    kernel = path.with_name("<i>.mlir")
    kernel.write_text(f"// {MARKUP}\n" + text.partition("\n")[2].replace("@row_sums", f'@"{MARKUP}"'))
    assert simgpu_command("run", kernel, "--trace", path).status == 0


def program(folder):
    """Gives the index of five launches, of which the third and the fourth overrun their buffer."""
    options = Options(str(folder), "gfx942", traces=str(folder / "kept #1"))
    kernel = Loaded(executable_in(Source("fill.ll", FILL), "gfx942", None, None), FILL.encode(), MARKUP)
    launcher = Launcher(options)
    for elements in 8, 8, 6, 6, 8:
        launcher.launch(kernel, [np.zeros(elements, np.int32)], Settings(block=8))
    return write_index(folder / "kept #1", ["python", MARKUP], summary_of(options))
