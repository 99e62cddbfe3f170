"""Kernels as Wave and FlyDSL print them."""

import numpy as np
import pytest

import simgpu
from tests.support import simgpu_command

WAVE = """module attributes {transform.with_named_sequence} {
  stream.executable private @count {
    stream.executable.export public @count as("counted") workgroups(%n: index) -> (index, index, index) {
      %c1 = arith.constant 1 : index
      %groups = affine.apply affine_map<()[n] -> (n ceildiv 4)>()[%n]
      stream.return %groups, %c1, %c1 : index, index, index
    }
    builtin.module {
      func.func @count(%out: !stream.binding, %n: index) attributes {translation_info =
          #iree_codegen.translation_info<pipeline = None workgroup_size = [4, 1, 1] subgroup_size = 64>} {
        %c0 = arith.constant 0 : index
        %i = gpu.global_id x
        %base = stream.binding.subspan %out[%c0] : !stream.binding -> memref<i32>
        %all = memref.reinterpret_cast %base to offset: [0], sizes: [SIZE], strides: [1]
          : memref<i32> to memref<SIZExi32, strided<[1]>>
        %x = arith.index_cast %i : index to i32
        memref.store %x, %all[%i] : memref<SIZExi32, strided<[1]>>
        return
      }
    }
  }
  func.func @host(%view: !hal.buffer_view, %n: index, %ready: !hal.fence, %done: !hal.fence) -> !hal.buffer_view {
    %c12 = arith.constant 12 : index
    %t = hal.tensor.import wait(%ready) => %view : !hal.buffer_view -> tensor<?xi32>{%n}
    %r = flow.dispatch @count::@counted[WORKLOAD](%t, %n) : (tensor<?xi32>{%n}, index) -> %t{%n}
    %b = hal.tensor.barrier join(%r : tensor<?xi32>) => %done : !hal.fence
    %e = hal.tensor.export %b : tensor<?xi32>{%n} -> !hal.buffer_view
    return %e : !hal.buffer_view
  }
}"""


def wave(size, workload="%n"):
    return WAVE.replace("SIZE", str(size)).replace("WORKLOAD", workload)


@pytest.mark.parametrize(("workload", "written"), [("%n", 8), ("%c12", 12)])
@pytest.mark.parametrize("entry", [None, "count", "counted"])
def test_a_binding_of_rank_0_is_an_address_and_the_export_gives_the_grid(entry, workload, written):
    out = np.zeros(12, np.int32)
    simgpu.parse(wave(536870910, workload), target="gfx942", entry=entry).launch(out, 8)
    assert out.tolist() == [*range(written)] + [0] * (12 - written)


def test_the_array_still_bounds_such_a_binding_and_has_its_type():
    kernel = simgpu.parse(wave(64), target="gfx942")
    with pytest.raises(simgpu.KernelFault, match="outside its 24 bytes"):
        kernel.launch(np.zeros(6, np.int32), 8)
    with pytest.raises(simgpu.InputError, match="float32"):
        kernel.launch(np.zeros(8, np.float32), 8)


def test_an_array_is_made_in_the_casts_shape_unless_that_stands_for_no_limit(tmp_path):
    for size, said in ((8, "arg0: 8xi32  min 0  max 7"), (536870910, "does not give the size of arg0")):
        (tmp_path / "k.mlir").write_text(wave(size))
        outcome = simgpu_command("run", tmp_path / "k.mlir", "--target", "gfx942", "--arg", "zeros", "--arg", 8)
        assert said in outcome.out + outcome.err


def test_a_plain_argument_of_rank_0_is_an_address_only_if_it_is_reshaped():
    text = """func.func @k(%base: memref<f32>, %scalar: memref<f32>) {
  %c2 = arith.constant 2 : index
  %all = memref.reinterpret_cast %base to offset: [0], sizes: [3], strides: [1] : memref<f32> to memref<3xf32>
  %x = memref.load %scalar[] : memref<f32>
  memref.store %x, %all[%c2] : memref<3xf32>
  return
}"""
    kernel, out = simgpu.parse(text, target="gfx942"), np.zeros(3, np.float32)
    kernel.launch(out, np.ones(1, np.float32))
    assert out.tolist() == [0, 0, 1]
    with pytest.raises(simgpu.InputError, match="takes 4 bytes"):
        kernel.launch(out, np.ones(2, np.float32))


STRUCT = "{ i8, [2 x i16], ptr addrspace(1) }"
USE = """%k = extractvalue STRUCT %s, 1, 1
  %p = extractvalue STRUCT %s, 2
  store i16 %k, ptr addrspace(1) %p
  ret void"""


@pytest.mark.parametrize(
    "start", ["STRUCT %s) {", "ptr addrspace(4) byref(STRUCT) %r) {\n%s = load STRUCT, ptr addrspace(4) %r"]
)
def test_a_struct_is_an_array_of_exactly_its_bytes(start):
    text = f"define amdgpu_kernel void @k({start}\n{USE}\n}}".replace("STRUCT", STRUCT)
    kernel, out = simgpu.parse(text, target="gfx942"), np.zeros(1, np.int16)
    fields = [("flag", "i1"), ("sizes", "i2", 2), ("out", "u8")]
    struct = np.array([(1, (2, 3), out.ctypes.data)], np.dtype(fields, align=True))
    kernel.launch(struct, reachable=[out])
    assert out[0] == 3
    with pytest.raises(simgpu.InputError, match=r"a struct of 16 bytes.*padding included.* has 13"):
        kernel.launch(struct.astype(fields), reachable=[out])
