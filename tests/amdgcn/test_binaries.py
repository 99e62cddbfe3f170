"""Code objects, bundles and HIP programs, and their listing."""

import gzip
import os
import re
import shutil
import struct
import subprocess

import pytest

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary import listing
from simgpu.frontends.amdgcn.binary.files import is_binary, modules_in, read_binary
from simgpu.frontends.amdgcn.printer import text_of
from simgpu.machine import isa
from simgpu.machine.targets import find_target
from tests.amdgcn.binaries import bundled, compiled, compressed, library, linked
from tests.support import SHARED, simgpu_command

GFX942, GFX1100 = find_target("gfx942"), find_target("gfx1100")


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)}")


def only(data, target=None):
    (module,) = modules_in(data, target)
    return module


def assert_lists_as_objdump(path):
    (module,) = read_binary(path)
    wave = next(iter(module.kernels.values())).descriptor.wave
    features = [f"--mattr=+real-true16,+wavefrontsize{wave}"] * (module.target.major > 9)
    expected = subprocess.run(["llvm-objdump-22", "-d", *features, path], capture_output=True, text=True, check=True)
    assert module.source.text.splitlines() == expected.stdout.splitlines()


def instructions(module, kernel):
    """To the first `s_endpgm`, with their addresses."""
    address = kernel.entry
    while True:
        instruction, line = module.instruction_at(address, kernel.descriptor.wave)
        yield address, instruction, line
        if instruction.mnemonic == "s_endpgm":
            return
        address += instruction.size


@pytest.mark.conformance
@needs("llvm-objdump-22")
@pytest.mark.parametrize("corpus", ["corpus", "corpus-clang", "corpus-large"])
def test_the_corpus_lists_as_objdump_lists_it(corpus, tmp_path):
    files = sorted(SHARED.glob(f"{corpus}/*/kernel.hsaco.gz"))
    assert files
    for file in files:
        (path := tmp_path / f"{file.parent.name}.hsaco").write_bytes(gzip.decompress(file.read_bytes()))
        assert_lists_as_objdump(path)


@needs("llvm-objdump-22")
@pytest.mark.parametrize(
    ("target", "features"),
    [("gfx908", ""), ("gfx90a", ""), ("gfx950", ""), ("gfx1100", "+wavefrontsize64"), ("gfx1201", "")],
)
def test_a_code_object_lists_as_objdump_lists_it(target, features, tmp_path):
    (path := tmp_path / "kernel.hsaco").write_bytes(linked(compiled(target, features)))
    assert_lists_as_objdump(path)


@needs("llvm-mc-22", "llvm-objdump-22")
def test_labels_zeros_and_data_list_as_objdump_lists_them(tmp_path):
    text = """
        k: s_cbranch_scc0 again
        again: s_branch .Lend
        .long 0xffffffff, 0, 0, 0
        .Lend: s_endpgm
        .rodata
        .amdhsa_kernel k
        .amdhsa_next_free_vgpr 1
        .amdhsa_next_free_sgpr 1
        .end_amdhsa_kernel
    """
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx908", "-filetype=obj", "-o", tmp_path / "k.o"]
    subprocess.run(command, input=text, text=True, check=True)
    assert_lists_as_objdump(tmp_path / "k.o")


@pytest.mark.parametrize("version", [4, 5, 6])
def test_kernels_have_their_descriptor_and_metadata(version):
    module = only(linked(compiled("gfx90a", "-xnack,+sramecc", version)))
    assert (module.target.name, module.version) == ("gfx90a", version)
    assert module.features == {"xnack": False, "sramecc": True}
    look_up, grow = module.kernels["look_up"], module.kernels["grow"]
    assert (look_up.required_block, grow.required_block, grow.descriptor.lds_bytes) == ((64, 2, 1), None, 256)
    explicit = [(each.kind, each.offset, each.size) for each in grow.arguments if not each.is_hidden]
    assert explicit == [("global_buffer", 0, 8), ("by_value", 8, 4), ("by_value", 12, 4)]
    assert grow.entry == module.symbols["grow"].address


@pytest.mark.parametrize("name", sorted(set(isa.read("code-objects")["machines"]) - {"gfx940", "gfx941"}))
def test_each_target_is_known_by_its_number(name):
    module = only(compiled(name, version=6, program="define amdgpu_kernel void @k() { ret void }\n"))
    assert module.target.name == isa.read("code-objects")["generic"].get(name, [name])[0]


@pytest.mark.parametrize("link", [linked, bytes])
def test_relocations_lead_to_their_symbols(link):
    module = only(link(compiled("gfx942")))
    address = {name: symbol.address for name, symbol in module.symbols.items()}
    assert module.read(address["pointer"], 8) == struct.pack("<Q", address["zeroed"] + 12)
    assert module.read(address["zeroed"], 32) == bytes(32)
    writable = {
        name for name, at in address.items() for each in module.segments if each.writable and at in each.addresses
    }
    assert writable - {"_DYNAMIC"} == {"counter", "zeroed", "pointer"}
    code = list(instructions(module, module.kernels["look_up"]))
    reached = [
        (at + 4 + low.operand("src1").bits + (high.operand("src1").bits << 32)) % 2**64
        for (at, first, _), (_, low, _), (_, high, _) in zip(code, code[1:], code[2:])
        if first.mnemonic == "s_getpc_b64"
    ]
    assert {module.read(at, 8) for at in reached} == {struct.pack("<II", 11, 22), struct.pack("<Q", address["counter"])}


def test_a_large_variable_of_zeros_is_a_segment_of_its_own():
    program = "@set = addrspace(1) global i32 7\n@big = addrspace(1) global [50000000 x i32] zeroinitializer\n"
    module = only(compiled("gfx942", program=program))
    assert [len(each.data) for each in module.segments if each.writable] == [4, 200_000_000]
    assert module.read(module.symbols["set"].address, 4) == struct.pack("<I", 7)


def test_objects_that_are_linked_together_keep_their_metadata():
    other = compiled("gfx942", program="define amdgpu_kernel void @other(i64 %x) { ret void }\n")
    kernels = only(linked(compiled("gfx942"), other)).kernels
    assert (kernels["other"].arguments[0].size, kernels["grow"].arguments[1].size) == (8, 4)


def test_lines_index_the_listing_of_all_bundles():
    first, second = (bundled({"gfx942": data}) for data in (library(3), linked(compiled("gfx942"))))
    modules = modules_in(first + bytes(100) + compressed(second))
    lines = ["", *modules[0].source.text.splitlines()]
    for module in modules:
        for kernel in module.kernels.values():
            for _, instruction, line in instructions(module, kernel):
                assert lines[line].split("//")[0].strip() == text_of(instruction, GFX942) == module.source.line(line)
            assert lines[module.lines_of(kernel).start].endswith(f"<{kernel.name}>:")
            assert module.lines_of(kernel)[-1] == line


def test_one_kernel_is_read_without_decoding_the_rest(monkeypatch):
    monkeypatch.setattr(listing, "decode", lambda *_: pytest.fail("the listing was decoded"))
    module = only(library(3))
    assert [line for *_, line in instructions(module, module.kernels["kernel2"])][-1] > 1000


@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, compressed, lambda data: compressed(data, 2), lambda data: compressed(data, method=0)],
)
def test_a_bundle_gives_the_code_of_the_chosen_target(pack, tmp_path):
    objects = {name: linked(compiled(name)) for name in ("gfx942", "gfx1100")}
    (path := tmp_path / "kernels.hipfb").write_bytes(pack(bundled(objects)))
    assert is_binary(path)
    assert [module.elf.data for module in read_binary(path, GFX1100)] == [objects["gfx1100"]]
    with pytest.raises(InputError, match=r"kernels.hipfb: it has code for gfx942, gfx1100; choose one with --target"):
        read_binary(path)
    with pytest.raises(InputError, match="and none for gfx950"):
        read_binary(path, find_target("gfx950"))


def test_of_several_builds_for_a_target_its_own_without_xnack_is_taken():
    builds = {"gfx9-4-generic": ("gfx9-4-generic", "", 6), "gfx942:xnack+": ("gfx942", "+xnack")}
    builds["gfx942:xnack-"] = "gfx942", "-xnack"
    data = bundled({name: compiled(*build) for name, build in builds.items()})
    assert only(data, GFX942).features == {"xnack": False}
    assert only(data, find_target("gfx950")).version == 6


@needs("clang++-22", "ld.lld-22", "clang-offload-bundler-22")
@pytest.mark.parametrize("flags", [[], ["--offload-compress"]])
def test_a_hip_library_gives_the_kernels_of_all_its_files(flags, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.hip").write_text(
            'struct dim3 { unsigned x, y, z; };\nextern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, '
            f'unsigned long, void *);\nextern "C" __attribute__((global)) void {name}(int *out) {{ *out = 1; }}'
        )
    targets = ["--offload-arch=gfx942", "--offload-arch=gfx1100", "--offload-arch=gfx1030"]
    alone = ["-nogpulib", "-nogpuinc", "-no-hip-rt", "-nostdlib", "-fhip-new-launch-api"]
    command = ["clang++-22", "-O1", "-shared", "-fPIC", *targets, *alone, *flags, "a.hip", "b.hip", "-o", "lib.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert [list(module.kernels) for module in read_binary(tmp_path / "lib.so", GFX1100)] == [["a"], ["b"]]


def with_byte(data, at, value):
    return data[:at] + bytes([value]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a code object, an offload bundle"),
        (lambda data: data[:40], "damaged or cut short: its ELF header"),
        (lambda data: data[:-100], "damaged or cut short: the table of sections ends at byte"),
        (lambda data: with_byte(data, 8, 1), "code object of version 3, and versions 4 to 6 are read"),
        (lambda data: with_byte(data, 18, 62), "program for the host, with no GPU code"),
        (lambda data: compiled("gfx1030"), "it has code for gfx1030, and `simgpu targets` lists"),
        (lambda data: data.replace(b"\xaeamdhsa.kernels", b"\xc1amdhsa.kernels"), "not valid MessagePack"),
        (lambda data: data.replace(b".value_kind", b".value_kin_"), "metadata has no .value_kind"),
        (lambda data: bundled({"gfx942": data})[:-1], "entry of an offload bundle .* runs past its end"),
        (lambda data: bundled({"gfx950": data}), "entry for gfx950 holds code for something else"),
        (lambda data: bundled({"gfx942": b"BC\xc0\xde"}), "may be bitcode"),
        (lambda data: compressed(bundled({"gfx942": data}))[:-1], "compressed offload bundle claims"),
        (lambda data: with_byte(compressed(bundled({"gfx942": data})), 24, 0), "does not match its size and hash"),
        (lambda data: bundled({"gfx942": data}) + b"__CLANG_OFFLOAD_BUNDLX__", "does not start with its mark"),
        (lambda data: gzip.compress(data)[:-9], "gzip data is damaged"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(damage, cause, tmp_path):
    (path := tmp_path / "bad.hsaco").write_bytes(damage(linked(compiled("gfx942"))))
    with pytest.raises(InputError, match=cause):
        [dict(module.kernels) for module in read_binary(path)]


def test_an_undefined_symbol_is_named():
    program = "@g = external addrspace(1) global i32\ndefine void @f() { store i32 1, ptr addrspace(1) @g ret void }\n"
    with pytest.raises(InputError, match="it uses g, and does not define it"):
        only(compiled("gfx942", program=program))


def test_disassemble(tmp_path):
    (path := tmp_path / "kernels.hipfb").write_bytes(bundled({name: compiled(name) for name in ("gfx942", "gfx1100")}))
    whole = simgpu_command("disassemble", path, "--target", "mi300x").out.splitlines()
    assert sum("s_endpgm" in line for line in whole) == 2
    numbered = simgpu_command("disassemble", path, "--target", "gfx942", "--entry", "grow", "-n").out.splitlines()
    assert numbered[0].endswith("<grow>:") and "s_endpgm" in numbered[-1]
    assert all(whole[int(line[:7]) - 1] == line[8:] for line in numbered)
    status, _, err = simgpu_command("disassemble", path, "--target", "gfx942", "--entry", "shrink")
    assert status == 2 and re.search("kernels.hipfb: .*shrink.*grow", err)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("named", [False, True])
def test_a_binary_runs_from_a_pipe(monkeypatch, pack, named):
    reading, writing = os.pipe()
    os.write(writing, pack(compiled("gfx942")))
    os.close(writing)
    with open(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        options = "--entry look_up --grid 1 --arg 1xi32=zeros --arg 0 --no-check"
        outcome = simgpu_command("run", f"/dev/fd/{reading}" if named else "-", *options.split())
    assert "look_up on gfx942" in outcome.out, outcome.err


@pytest.mark.parametrize("data", [b"\x7fEL", b"\x01\x02\x03", b"\xc3\x28\xa0"])
def test_a_few_bytes_of_binary_data_are_not_taken_for_text(tmp_path, data):
    (path := tmp_path / "cut.hsaco").write_bytes(data)
    assert "it is not text" in simgpu_command("run", path).err
