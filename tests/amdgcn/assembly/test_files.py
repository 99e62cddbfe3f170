"""Whole `.s` files: against LLVM's assembler and backend, as users save them, and past each limit."""

import gzip
import re
import shutil
import subprocess
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest

import simgpu
from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
from simgpu.frontends.amdgcn.binary.files import modules_in
from simgpu.frontends.source import Source
from simgpu.machine.targets import find_target
from tests.amdgcn.kernels import assembly
from tests.fuzz.edits import seeds
from tests.support import SHARED, simgpu_command

SCALE, MIXED = seeds("kernels.s")
STORE_V1 = "s_load_dwordx2 s[0:1], s[0:1], 0\nv_lshlrev_b32 v0, 2, v0\ns_waitcnt 0\nglobal_store_dword v0, v1, s[0:1]"


def module_of(text, target=None):
    return AssemblyFile(Source(None, text), target and find_target(target))


def assert_same(ours, theirs):
    """But for where things are placed, and the literals that depend on that."""
    for name, kernel in theirs.kernels.items():
        both = [replace(each.descriptor, entry_offset=0) for each in (ours.kernels[name], kernel)]
        assert both[0] == both[1] and ours.kernels[name].arguments == kernel.arguments
        code, offset = next(each for each in theirs.segments if each.executable), 0
        while kernel.entry + offset in code.addresses:
            got, line = ours.instruction_at(ours.kernels[name].entry + offset, kernel.descriptor.wave)
            expected, _ = theirs.instruction_at(kernel.entry + offset, kernel.descriptor.wave)
            assert got == expected or "@rel32" in ours.source.line(line), ours.source.line(line)
            offset += got.size
        assert offset > 40


def stored(kernel):
    kernel.launch(out := np.zeros(1, np.int32), grid=1, block=1)
    return out[0]


def scales(kernel):
    x, out = np.arange(-4, 4, dtype=np.float32), np.zeros(8, np.float32)
    kernel.launch(x, out, grid=1, block=8)
    return out.tolist() == (6 * abs(x) + np.tile([10, 20, -30, 40], 2) + 0.5).tolist()


@pytest.mark.skipif(not shutil.which("llvm-mc-22"), reason="needs llvm-22")
@pytest.mark.parametrize(
    ("text", "options"),
    [(SCALE, "gfx942 -mattr=-xnack"), (MIXED, "gfx1100 -mattr=+real-true16")],
    ids=["scale", "mixed"],
)
def test_hand_written_files_assemble_as_in_llvm(text, options):
    command = f"llvm-mc-22 -triple=amdgcn-amd-amdhsa -filetype=obj -mcpu={options}".split()
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    ours, (theirs,) = module_of(text), modules_in(done.stdout)
    assert_same(ours, theirs)
    if "table" in theirs.symbols:
        assert ours.read(ours.symbols["table"].address, 64) == theirs.read(theirs.symbols["table"].address, 64)


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx950", "gfx1151", "gfx1201"])
def test_the_backends_text_gives_what_its_object_does(target):
    source = """
        @table = internal addrspace(4) constant [4 x float] [float 1.0, float 2.0, float 3.5, float 7.0]
        define internal float @root(float %x) noinline {
          %r = call float @llvm.sqrt.f32(float %x)
          ret float %r
        }
        define amdgpu_kernel void @y(ptr addrspace(1) %n, i32 %on) {
          %at = getelementptr float, ptr addrspace(4) @table, i32 %on
          %x = load float, ptr addrspace(4) %at
          %r = call float @root(float %x)
          store float %r, ptr addrspace(1) %n
          ret void
        }"""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("amdgcn-amd-amdhsa").create_target_machine(target, reloc="pic", codemodel="small")
    source = f'target triple = "amdgcn-amd-amdhsa"\ntarget datalayout = "{machine.target_data}"\n{source}'
    ours = module_of(machine.emit_assembly(llvm.parse_assembly(source)))
    assert_same(ours, *modules_in(machine.emit_object(llvm.parse_assembly(source))))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub("(?m)^", "2026-01-05T10:00:00.1234567Z ", text).encode(),
        lambda text: re.sub("(?m)^", "[build 12] ", text).encode(),
        lambda text: f"{text}\n# .end_amdhsa_kernel\n# s_trap 2".encode(),
    ],
    ids=["plain", "gzip", "windows", "utf-16", "timestamps", "prefix", "commented out"],
)
def test_a_file_runs_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "kernel.s").write_bytes(saved(SCALE))
    assert scales(simgpu.load(path))


def test_a_bundle_of_text_gives_the_targets_own_part():
    parts = {"gfx90a": "v_mov_b32 v1, 1", "gfx942": "v_mov_b32 v1, 2"}
    text = "".join(
        f"# __CLANG_OFFLOAD_BUNDLE____START__ hip-amdgcn-amd-amdhsa--{name}\n"
        + assembly(f"{body}\n{STORE_V1}", name, "p")
        + f"# __CLANG_OFFLOAD_BUNDLE____END__ hip-amdgcn-amd-amdhsa--{name}\n"
        for name, body in parts.items()
    )
    assert [stored(simgpu.parse(text, target=name)) for name in parts] == [1, 2]
    with pytest.raises(simgpu.InputError, match="gfx90a, gfx942; choose one"):
        simgpu.parse(text)


def test_a_finding_gives_the_line_in_the_macro():
    text = assembly(
        f"/* two\nlines */\n.macro store\n{STORE_V1} offset:4\n.endm\nv_mov_b32 v1, 7\nstore", arguments="p"
    )
    with pytest.raises(simgpu.KernelFault) as fault:
        stored(simgpu.parse(text))
    assert [(each.kind, each.line) for each in fault.value.findings] == [("out-of-bounds", 8)]


def test_the_same_text_follows_its_symbols_and_a_slot_holds_an_address():
    body = """
        v_mov_b32 v1, 0
        .irp n, 1, 20
            step = \\n
            v_add_u32 v1, step, v1
        .endr
        v_add_u32 v1, ahead, v1
        ahead = 300
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, word@gotpcrel32@lo+4
        s_addc_u32 s5, s5, word@gotpcrel32@hi+12
        s_load_dwordx2 s[4:5], s[4:5], 0
        s_waitcnt 0
        s_load_dword s4, s[4:5], 0
        s_waitcnt 0
        v_add_u32 v1, s4, v1
        .data
        word: .long 4000
        .previous
    """
    assert stored(simgpu.parse(assembly(body + STORE_V1, arguments="p"))) == 4321


def test_only_files_in_the_sources_folder_are_included(tmp_path):
    (folder := tmp_path / "kernel").mkdir()
    (tmp_path / "other.inc").write_text("value = 9")
    (folder / "link.inc").symlink_to(tmp_path / "other.inc")
    (folder / "own.inc").write_text("value = 7\r\n.macro wrong\r\nv_mov_b32 v1\r\n.endm")
    (folder / "nop.bin").write_bytes(bytes.fromhex("ff000080bf"))

    def loaded(body):
        (folder / "k.s").write_text(assembly(f"{body}\nv_mov_b32 v1, value\n{STORE_V1}", arguments="p"))
        return simgpu.load(folder / "k.s")

    assert stored(loaded('.include "own.inc"\n.incbin "nop.bin", 1')) == 7
    with pytest.raises(simgpu.InputError, match=r"k.s:3: v_mov_b32 takes 2 .*\(at own.inc:3, in the macro wrong"):
        loaded('.include "own.inc"\nwrong')
    for directive in (".include", ".incbin"):
        for name in ("../other.inc", tmp_path / "other.inc", "link.inc"):
            with pytest.raises(simgpu.InputError, match=r"k\.s:2: .* outside its own folder"):
                loaded(f'{directive} "{name}"')
    with pytest.raises(simgpu.InputError, match="only a file that is given by its path"):
        simgpu.parse(assembly('.include "own.inc"'))


def test_what_a_file_leaves_out_is_asked_for():
    text = assembly(f"v_mov_b32 v1, 7\n{STORE_V1}", arguments="p")
    untargeted = re.sub(r"\.amdgcn_target.*", "", text)
    assert stored(simgpu.parse(untargeted, target="mi300x")) == 7
    with pytest.raises(simgpu.InputError, match=r"no \.amdgcn_target, so name one with --target"):
        simgpu.parse(untargeted)
    with pytest.raises(simgpu.InputError, match="code for gfx942, and none for gfx950"):
        simgpu.parse(text, target="gfx950")
    with pytest.raises(simgpu.InputError, match=r"machine code with no kernel descriptor.*\.amdhsa_kernel"):
        simgpu.parse(text.partition(".rodata")[0])
    with pytest.raises(simgpu.InputError, match=r"no metadata.*add an `\.amdgpu_metadata`"):
        stored(simgpu.parse(text.partition(".amdgpu_metadata")[0]))


def test_the_size_of_a_wave_is_the_descriptors_or_else_the_codes():
    text = assembly("v_cmp_eq_u32 vcc, v0, v0", "gfx1100", "")
    with pytest.raises(simgpu.InputError, match="line 2 is written for waves of 64"):
        simgpu.parse(text).launch(grid=1, block=32)
    unstated = re.sub(r"\.amdhsa_wavefront_size32 1", "", text).partition(".amdgpu_metadata")[0]
    assert module_of(unstated).kernels["k"].descriptor.wave == 64
    assert module_of(unstated.replace("vcc", "vcc_lo")).kernels["k"].descriptor.wave == 32


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("s_nop 0\nv_wmma_f32_16x16x16_f16 v0", 3, "gfx942 does not have v_wmma_f32_16x16x16_f16"),
        ("s_branch nowhere", 2, "nowhere is not defined"),
        ("k:", 2, "k is already defined"),
        ("a = b\nb = a\ns_mov_b32 s0, a", 4, "depends on itself"),
        ("s_nop 1 / 0", 2, "divides by zero"),
        ("s_nop __import__('os')", 2, "expected a number or a symbol"),
        (".if 1", 2, "has no .endif"),
        (".rept 2", 2, "has no .endr"),
        ("/* s_nop 0", 2, "never closed"),
        ('.macro m\n.error "no"\n.endm\nm', 3, r"its own .error .*no.* \(in the macro m, reached from line 5\)"),
        (".macro m a\n.endm\nm 1, 2", 4, "takes only 1 arguments"),
        ("#include <x.h>", 2, "needs the C preprocessor"),
        (".amd_kernel_code_t", 2, "version 2"),
        (".rodata\ns_nop 0", 3, "put .text before it"),
        (".amdhsa_kernel k\n.amdhsa_wavefront_size32 1", 3, "of gfx942 has no .amdhsa_wavefront_size32"),
        (".amdgpu_metadata\na: 1\nb: [}\n.end_amdgpu_metadata", 4, "not valid YAML"),
        (".amdgpu_metadata\na: &a [1]\nb: *a\n.end_amdgpu_metadata", 2, "alias"),
        ("s_branch 1f\n.zero 1 << 18\n1:", 2, "within 128 KiB"),
        (".rept 1 << 40\ns_nop 0\n.endr", 2, "more than 500,000 lines"),
        (".rept 100000\n.rept 300000\ns_nop 0\n.endr\n.endr", 3, "more than 500,000 lines"),
        (".macro m\nm\n.endm\nm", 3, "nested more than 100 deep"),
        (".macro m n\n.if \\n\nm \\n-1\nm \\n-1\n.endif\n.endm\nm 14", 4, "calls itself more than 2,048 times"),
        (".macro m a\nm \\a\\a\n.endm\nm x", 3, "more than 1,048,576 characters"),
        (".fill 1 << 40, 4", 2, "more than 256 MiB"),
        (f"s_nop {'(' * 999}", 2, "nested more than 64 deep"),
        (f".amdgpu_metadata\n{'[' * 999}\n.end_amdgpu_metadata", 2, "nested more than 32 deep"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_by_line(body, line, cause):
    with pytest.raises(simgpu.InputError, match=cause) as error:
        simgpu.parse(assembly(body))
    assert error.value.line == line


@pytest.mark.parametrize(
    ("body", "cause"),
    [("s_nop 0\n.section .text.next", "line 2: .*the code ends here"), ("image_load v0, v0", "image_load")],
)
def test_what_cannot_run_is_refused_when_it_is_reached(body, cause):
    kernel = simgpu.parse(assembly(body + "\n.section .text.next\n.p2align 8", "gfx90a", ""))
    with pytest.raises(simgpu.InputError, match=cause):
        kernel.launch(grid=1, block=64)


@pytest.mark.conformance
def test_the_reported_files():
    reports = SHARED / "reproducers/reports"
    for name in ("asm-race", "mfma-hazard", "valu-hazard"):
        assert set(module_of((reports / f"{name}.a.s").read_text()).kernels) == {"bad", "good"}
    simgpu.load(reports / "backend-source.a.s")
    for entry, quotient in (("bad", 32767), ("good", 0xFFFFFFFE)):
        kernel = simgpu.load(reports / "asm-arithmetic.a.s", entry=entry)
        kernel.launch(out := np.zeros(1, np.uint32), 0xFFFFFFFE, 1, grid=1, block=1)
        assert out[0] == quotient
    outcome = simgpu_command("run", reports / "not-ir.a.s", "--target", "gfx942")
    assert outcome.status == 2 and "it is machine code with no kernel descriptor" in outcome.err


def test_the_alignment_of_a_common_symbol_is_an_exponent():
    symbols = module_of(".comm first, 1\n.comm second, 8, 3", "gfx942").symbols
    assert symbols["second"].address - symbols["first"].address == 8
