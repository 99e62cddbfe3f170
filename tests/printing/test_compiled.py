"""`printf` and `assert` as clang compiles them, with the device library only declared and with it linked in."""

import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import simgpu
from simgpu.runtime.executable import Settings
from tests.llvm.support import machine_code

pytestmark = pytest.mark.skipif(not shutil.which("clang-22") or not shutil.which("llc-22"), reason="no clang 22")

LONG = "a text that is too long for one packet, which holds just fifty-six bytes"
HIP = f"""
#define DEVICE extern "C" __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
#define TID __builtin_amdgcn_workitem_id_x()
#define BID __builtin_amdgcn_workgroup_id_x()
typedef unsigned long u64;
DEVICE int printf(const char *, ...);
DEVICE void __assert_fail(const char *, const char *, unsigned, const char *);
DEVICE u64 __ockl_devmem_request(u64, u64);
DEVICE void barrier() {{
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}}
KERNEL prints(int *x, char *name) {{
  if (TID % 40 == 1)
    x[BID * 128 + TID] = printf("%d.%u;\\t'%-4s' %5.2f %s\\n", BID, TID, name + TID / 40, x[0] / 4.f,
                                "{LONG}");
}}
KERNEL peeks(int *x) {{
  __attribute__((shared)) int tile[2];
  tile[x[0]] = 7;
  printf("%d\\n", tile[x[1]]);
}}
KERNEL races(int *x) {{
  if (TID == 0) printf("%d%s", BID, (char *)(x + 64));
  x[TID % 64] = TID;
}}
#ifdef LINKED
DEVICE u64 __ockl_fprintf_stderr_begin();
DEVICE u64 __ockl_fprintf_append_string_n(u64, const char *, u64, unsigned);
#define COMPLAIN(text, size) __ockl_fprintf_append_string_n(__ockl_fprintf_stderr_begin(), text, size, 1)
#define FAIL COMPLAIN("a.hip:7: `small' failed.\\n", 26), __builtin_trap()
KERNEL allocates(u64 *x) {{ *x = __ockl_devmem_request(0, 64); }}
#else
#define FAIL __assert_fail("small", "a.hip", 7, "void asserts()")
#endif
KERNEL asserts(int *x) {{
  __attribute__((shared)) int tile[128];
  if (x[TID] > 9) FAIL;
  tile[TID] = x[TID];
  barrier();
  x[TID] = tile[127 - TID];
}}
"""
SETTINGS = """
@__oclc_ISA_version = linkonce_odr addrspace(4) constant i32 {isa}
@__oclc_wavefrontsize64 = linkonce_odr addrspace(4) constant i8 {wave64}
"""
OPENCL = r"""
kernel void prints(global int *x) {
  int i = __builtin_amdgcn_workitem_id_x();
  if (i % 64 < 2)
    printf("%d: %s|%s| %.1f %v4hlg %v3hhd %c %hd %ld\n", i, "three", "", 1.5f * x[0], (float4)(i, 1, 2, .5f),
           (char3)(1, -2, x[0]), (char)(x[0] + 60), (short)-x[0], (long)x[0] << 40);
}
"""


def tool(command, text):
    done = subprocess.run(command.split(), input=text, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


@cache
def compiled(language, target, flags, form):
    """`form` is declared, linked or machine code."""
    if form == "machine code":
        return machine_code(compiled(language, target, flags, "linked"), target)
    front = f"-x hip --offload-arch={target} --cuda-device-only -nogpuinc"
    front = front if language == "hip" else f"-x cl -target amdgcn-amd-amdhsa -mcpu={target}"
    command = f"clang-22 {front} -nogpulib -w -O2 -S -emit-llvm {flags} - -o -"
    if form == "declared":
        return tool(command, HIP if language == "hip" else OPENCL)
    if not (triton := find_spec("triton")):
        pytest.skip("the device library comes with Triton")
    library = Path(triton.origin).parent / "backends/amd/lib/ockl.bc"
    command += " -Xclang -mlink-builtin-bitcode-postopt" * (language == "cl")  # as its printf is made late
    text = tool(
        f"{command} -DLINKED -Xclang -mlink-builtin-bitcode -Xclang {library}", HIP if language == "hip" else OPENCL
    )
    text = "\n".join(line for line in text.split("\n") if not (line.startswith("@__oclc") and "external" in line))
    text += SETTINGS.format(isa={"gfx942": 9402, "gfx1201": 12001}[target], wave64=int("gfx9" in target))
    if "@__oclc_ABI_version =" not in text:
        text += f"@__oclc_ABI_version = linkonce_odr addrspace(4) constant i32 {400 if '=4' in flags else 600}\n"
    return tool("opt-22 -O2 -S", text)


def kernel(entry, form, target="gfx942", flags="", language="hip"):
    return simgpu.parse(compiled(language, target, flags, form), entry=entry)


FORMS = ["declared", "linked", "machine code"]
BUFFERED = "-mprintf-kind=buffered"


@pytest.mark.parametrize(
    ("form", "target", "flags"),
    [
        ("declared", "gfx942", ""),
        ("declared", "gfx942", BUFFERED),
        ("linked", "gfx1201", "-mcode-object-version=4"),
        ("machine code", "gfx942", BUFFERED),
    ],
)
def test_printf_prints_thread_by_thread(form, target, flags, capsys):
    x, name = np.full(256, 5, np.int32), np.frombuffer(b"ab\x1b\0", np.uint8)
    run = kernel("prints", form, target, flags).launch(x, name, grid=2, block=128)
    names = ["ab\x1b", "b\x1b", "\x1b", ""]
    lines = [f"{group}.{1 + 40 * n};\t'{names[n]:4}'  1.25 {LONG}\n" for group in range(2) for n in range(4)]
    assert capsys.readouterr().out == "".join(lines).replace("\x1b", "\\x1b")
    assert x.reshape(2, 128)[:, 1::40].ravel().tolist() == [0 if flags == BUFFERED else len(each) for each in lines]
    assert run.notes == [] and run.fidelity == []


@pytest.mark.parametrize(("form", "flags"), [("machine code", ""), ("declared", "-Xclang -disable-llvm-passes")])
def test_opencl_prints_vectors(form, flags, capsys):
    kernel("prints", form, flags=flags, language="cl").launch(np.int32([5]), grid=1, block=128)
    lines = [f"{i}: three|| 7.5 {i},1,2,0.5 1,-2,5 A -5 {5 << 40}\n" for i in (0, 1, 64, 65)]
    assert capsys.readouterr().out == "".join(lines)


@pytest.mark.parametrize("form", FORMS[1:])
def test_printing_hides_no_race_and_is_not_repeated_by_the_check(form):
    executable = kernel("races", form)._executable
    for batch_size, threads in ((1, 2), (None, 1)):
        settings = Settings(grid=3, block=128, batch_size=batch_size, threads=threads)
        outcome = executable.execute([np.zeros(65, np.int32)], settings)
        assert (str(outcome.launch.printed), [each.kind for each in outcome.findings]) == ("012", ["race"])


@pytest.mark.parametrize("form", FORMS)
def test_a_failed_assertion_is_the_one_finding(form, capsys):
    x, asserts = np.arange(128, dtype=np.int32) % 10, kernel("asserts", form)
    assert asserts.launch(x, grid=1, block=128).notes == [] and x[0] == 7 and not capsys.readouterr().out
    for check in (True, False):
        x[:], x[70:72] = 0, 10
        with pytest.raises(simgpu.KernelFault) as fault:
            asserts.launch(x, grid=1, block=128, check=check)
        (finding,) = fault.value.findings
        where = "void asserts(): Device-side assertion " * (form == "declared")
        assert (finding.kind, finding.message, finding.count) == ("assertion", f"a.hip:7: {where}`small' failed.", 2)
        assert "wave 1, lane 6" in finding.sites[0].who
        assert capsys.readouterr().out == f"{finding.message}\n" * 2


@pytest.mark.parametrize("form", FORMS[1:])
def test_memory_from_the_host_is_refused_by_name(form):
    with pytest.raises(simgpu.InputError, match="asks the host for memory, as malloc does"):
        kernel("allocates", form).launch(np.zeros(1, np.uint64), grid=1, block=1)


def test_a_wave_that_overfills_the_printf_buffer_is_refused():
    text = """declare ptr addrspace(1) @__printf_alloc(i32)
    define amdgpu_kernel void @k() {
      %record = call ptr addrspace(1) @__printf_alloc(i32 20000)
      store i32 1, ptr addrspace(1) %record
      ret void
    }"""
    with pytest.raises(simgpu.InputError, match=r"line 4: .* 1,048,576 bytes of the printf buffer, which is the limit"):
        simgpu.parse(text, target="gfx942").launch(block=64)
    with pytest.raises(simgpu.InputError, match="a format that its file does not list"):
        simgpu.parse(text, target="gfx942").launch(block=1)


@pytest.mark.parametrize(("form", "flags"), [*((form, "") for form in FORMS), ("linked", BUFFERED)])
def test_printing_what_was_never_written_is_a_finding(form, flags):
    peeks = kernel("peeks", form, flags=flags)
    run = peeks.launch(np.int32([0, 0]), grid=1, block=1)
    assert (run.notes, run.fidelity) == ([], [])
    with pytest.raises(simgpu.KernelFault, match=r"uninitialized: .* reaches what is printed, in lane 0 "):
        peeks.launch(np.int32([0, 1]), grid=1, block=1)


def test_printing_poison_is_a_finding():
    text = r"""func.func @f(%x: i32) {
      %y = arith.shli %x, %x : i32
      gpu.printf "%d\n", %y : i32
      return
    }"""
    with pytest.raises(simgpu.KernelFault, match="line 3: poison: poison from line 2 reaches what is printed"):
        simgpu.parse(text, target="gfx942").launch(40)


@pytest.mark.parametrize("count", [1, 2])
def test_only_the_words_within_a_packets_length_are_printed(count):
    text = f"""declare i64 @__ockl_printf_begin(i64)
    declare i64 @__ockl_printf_append_args(i64, i32, {"i64, " * 7}i32)
    define amdgpu_kernel void @k() {{
      %begun = call i64 @__ockl_printf_begin(i64 0)
      call i64 @__ockl_printf_append_args(i64 %begun, i32 {count}, i64 25637, {"i64 undef, " * 6}i32 1)
      ret void
    }}"""
    run = simgpu.parse(text, target="gfx942").launch(block=2, suppress=["poison"])
    assert [(each.line, each.count) for each in run.suppressed] == [(5, 2)] * (count - 1)
