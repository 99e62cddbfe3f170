// Kernels that run as they are, on gfx942 in one workgroup of 64, with made-up arguments. Together they use most operations.
func.func @integers(%in: memref<64xi32>, %out: memref<64xi32>) {
  %id = gpu.thread_id x
  %x = memref.load %in[%id] : memref<64xi32>
  %c3 = arith.constant 3 : i32
  %c7 = arith.constant 7 : i32
  %a = arith.addi %x, %c7 : i32
  %b = arith.muli %a, %c3 : i32
  %c = arith.divsi %b, %c7 : i32
  %d = arith.shrui %c, %c3 : i32
  %e = arith.trunci %d : i32 to i8
  %f = arith.extsi %e : i8 to i32
  %low, %high = arith.mului_extended %f, %x : i32
  %sum, %carry = arith.addui_extended %low, %high : i32, i1
  %p = arith.cmpi slt, %sum, %x : i32
  %g = arith.select %p, %sum, %a : i32
  %h = math.ctlz %g : i32
  %i = arith.index_cast %h : i32 to index
  %j = index.add %i, %id
  %k = index.castu %j : index to i32
  memref.store %k, %out[%id] : memref<64xi32>
  return
}
// -----
func.func @floats(%in: memref<64xf32>, %out: memref<64xf32>) {
  %id = gpu.thread_id x
  %x = memref.load %in[%id] : memref<64xf32>
  %half = arith.constant 0.5 : f32
  %a = arith.addf %x, %half fastmath<contract> : f32
  %b = arith.mulf %a, %x fastmath<contract> : f32
  %c = math.exp %b : f32
  %d = math.fma %a, %b, %c : f32
  %e = arith.truncf %d : f32 to f8E4M3FNUZ
  %f = arith.extf %e : f8E4M3FNUZ to f32
  %p = arith.cmpf olt, %f, %x : f32
  %g = arith.select %p, %f, %half : f32
  %n = arith.fptosi %half : f32 to i32
  %h = arith.sitofp %n : i32 to f32
  %i = math.copysign %g, %h : f32
  %z = complex.create %i, %x : complex<f32>
  %w = complex.mul %z, %z : complex<f32>
  %r = complex.re %w : complex<f32>
  memref.store %r, %out[%id] : memref<64xf32>
  return
}
// -----
func.func @shapes(%in: memref<64x8xf32>, %out: memref<64x8xf32>) {
  %id = gpu.thread_id x
  %c0 = arith.constant 0 : index
  %row = vector.load %in[%id, %c0] : memref<64x8xf32>, vector<8xf32>
  %m = vector.shape_cast %row : vector<8xf32> to vector<2x4xf32>
  %t = vector.transpose %m, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %pair = vector.extract %t[1] : vector<2xf32> from vector<4x2xf32>
  %wide = vector.broadcast %pair : vector<2xf32> to vector<4x2xf32>
  %u = vector.insert %pair, %wide [3] : vector<2xf32> into vector<4x2xf32>
  %part = vector.extract_strided_slice %row {offsets = [2], sizes = [4], strides = [1]} : vector<8xf32> to vector<4xf32>
  %even, %odd = vector.deinterleave %row : vector<8xf32> -> vector<4xf32>
  %mixed = vector.shuffle %even, %part [0, 5, 3, 7] : vector<4xf32>, vector<4xf32>
  %both = vector.interleave %mixed, %odd : vector<4xf32> -> vector<8xf32>
  %s:2 = vector.to_elements %pair : vector<2xf32>
  %back = vector.from_elements %s#1, %s#0 : vector<2xf32>
  %v = vector.insert_strided_slice %back, %both {offsets = [1], strides = [1]} : vector<2xf32> into vector<8xf32>
  %bytes = vector.bitcast %v : vector<8xf32> to vector<32xi8>
  vector.store %v, %out[%id, %c0] : memref<64x8xf32>, vector<8xf32>
  return
}
// -----
func.func @reductions(%a: vector<2x4xf32>, %b: vector<4x2xf32>, %row: vector<4xf32>) -> (f32, vector<2x2xf32>, vector<4xf32>) {
  %zero = arith.constant dense<0.0> : vector<2x2xf32>
  %c = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %a, %b, %zero : vector<2x4xf32>, vector<4x2xf32> into vector<2x2xf32>
  %columns = vector.multi_reduction <add>, %a, %row [0] : vector<2x4xf32> to vector<4xf32>
  %scanned, %last = vector.scan <mul>, %a, %columns {inclusive = true, reduction_dim = 0 : i64} : vector<2x4xf32>, vector<4xf32>
  %square = vector.outerproduct %row, %last : vector<4xf32>, vector<4xf32>
  %f = vector.fma %row, %last, %columns : vector<4xf32>
  %total = vector.reduction <maximumf>, %f : vector<4xf32> into f32
  return %total, %c, %last : f32, vector<2x2xf32>, vector<4xf32>
}
// -----
func.func @masks(%in: memref<64x8xf32>, %out: memref<64x8xf32>) {
  %id = gpu.thread_id x
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant 1.0 : f32
  %mask = vector.create_mask %c3 : vector<4xi1>
  %fixed = vector.constant_mask [2] : vector<4xi1>
  %steps = vector.step : vector<4xindex>
  %a = vector.transfer_read %in[%id, %c3], %pad, %mask {in_bounds = [false]} : memref<64x8xf32>, vector<4xf32>
  %b = vector.maskedload %in[%id, %c0], %fixed, %a : memref<64x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %c = vector.gather %in[%id, %c0] [%steps], %mask, %b : memref<64x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %sum = vector.mask %mask { vector.reduction <add>, %c : vector<4xf32> into f32 } : vector<4xi1> -> f32
  vector.maskedstore %out[%id, %c0], %mask, %c : memref<64x8xf32>, vector<4xi1>, vector<4xf32>
  vector.scatter %out[%id, %c3] [%steps], %fixed, %b : memref<64x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  vector.transfer_write %a, %out[%id, %c3] {in_bounds = [true]} : vector<4xf32>, memref<64x8xf32>
  return
}
// -----
memref.global "private" constant @table : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
func.func @views(%in: memref<64x8xf32>, %out: memref<64xf32>, %total: memref<1xf32>) {
  %id = gpu.thread_id x
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %flat = memref.collapse_shape %in [[0, 1]] : memref<64x8xf32> into memref<512xf32>
  %cube = memref.expand_shape %flat [[0, 1, 2]] output_shape [64, 2, 4] : memref<512xf32> into memref<64x2x4xf32>
  %row = memref.subview %cube[%id, 1, 0] [1, 1, 4] [1, 1, 1] : memref<64x2x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %own = memref.alloca() : memref<4xf32, #gpu.address_space<private>>
  memref.copy %row, %own : memref<4xf32, strided<[1], offset: ?>> to memref<4xf32, #gpu.address_space<private>>
  %table = memref.get_global @table : memref<4xf32>
  %any = memref.cast %table : memref<4xf32> to memref<?xf32>
  %size = memref.dim %any, %c0 : memref<?xf32>
  %again = memref.reinterpret_cast %flat to offset: [0], sizes: [8, 64], strides: [64, 1] : memref<512xf32> to memref<8x64xf32>
  %x = memref.load %own[%c1] : memref<4xf32, #gpu.address_space<private>>
  %y = memref.load %again[%size, %id] : memref<8x64xf32>
  %old = memref.atomic_rmw addf %x, %total[%c0] : (f32, memref<1xf32>) -> f32
  affine.store %y, %out[symbol(%id)] : memref<64xf32>
  return
}
// -----
func.func private @twice(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
func.func @control(%in: memref<64xi32>, %out: memref<64xi32>) {
  %id = gpu.thread_id x
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %nine = arith.constant 9 : i32
  %q, %r = affine.delinearize_index %id into (16, 4) : index, index
  %n = affine.min affine_map<(d0) -> (d0 + 1, 3)>(%r)
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %one) -> (i32) {
    %at = affine.linearize_index [%q, %i] by (16, 4) : index
    %x = memref.load %in[%at] : memref<64xi32>
    %odd = arith.trunci %x : i32 to i1
    %next = scf.if %odd -> (i32) {
      %t = func.call @twice(%acc) : (i32) -> i32
      scf.yield %t : i32
    } else {
      scf.yield %acc : i32
    }
    scf.yield %next : i32
  }
  %big = scf.while (%w = %sum) : (i32) -> i32 {
    %more = arith.cmpi ult, %w, %nine : i32
    scf.condition(%more) %w : i32
  } do {
  ^bb0(%w: i32):
    %grown = arith.addi %w, %nine : i32
    scf.yield %grown : i32
  }
  %picked = scf.index_switch %r -> i32
  case 2 {
    scf.yield %big : i32
  }
  default {
    scf.yield %sum : i32
  }
  %small = arith.cmpi slt, %picked, %nine : i32
  cf.cond_br %small, ^low, ^end(%picked : i32)
^low:
  cf.switch %picked : i32, [default: ^end(%one : i32), 2: ^end(%nine : i32)]
^end(%result: i32):
  %where = affine.apply affine_map<(d0, d1) -> (d0 * 4 + d1)>(%q, %r)
  memref.store %result, %out[%where] : memref<64xi32>
  return
}
// -----
gpu.module @kernels {
  gpu.func @lanes(%in: memref<64xf32>, %out: memref<64xf32>) workgroup(%tile : memref<64xf32, #gpu.address_space<workgroup>>) kernel {
    %id = gpu.thread_id x
    %lane = gpu.lane_id
    %c1 = arith.constant 1 : i32
    %c64 = arith.constant 64 : i32
    %x = memref.load %in[%id] : memref<64xf32>
    %a, %valid = gpu.shuffle xor %x, %c1, %c64 : f32
    %b = gpu.subgroup_reduce add %a cluster(size = 4) : (f32) -> f32
    %c = amdgpu.dpp %x %b row_shr(1 : i32) : f32
    %d = amdgpu.swizzle_bitmode %c 31 0 2 : f32
    %e = gpu.subgroup_broadcast %d, first_active_lane : f32
    %votes = gpu.ballot %valid : i64
    memref.store %e, %tile[%lane] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %other = affine.apply affine_map<(d0) -> (63 - d0)>(%id)
    %f = memref.load %tile[%other] : memref<64xf32, #gpu.address_space<workgroup>>
    %g = gpu.all_reduce maxnumf %f uniform {} : (f32) -> f32
    memref.store %g, %out[%id] : memref<64xf32>
    gpu.return
  }
}
// -----
func.func @matrix(%in: memref<256xf16>, %out: memref<256xf32>) {
  %id = gpu.thread_id x
  %at = affine.apply affine_map<(d0) -> (d0 * 4)>(%id)
  %offset = arith.index_cast %at : index to i32
  %zero = arith.constant dense<0.0> : vector<4xf32>
  %fat = amdgpu.fat_raw_buffer_cast %in : memref<256xf16> to memref<256xf16, #amdgpu.address_space<fat_raw_buffer>>
  %a = vector.load %fat[%at] : memref<256xf16, #amdgpu.address_space<fat_raw_buffer>>, vector<4xf16>
  %b = amdgpu.raw_buffer_load {boundsCheck = true} %in[%offset] : memref<256xf16>, i32 -> vector<4xf16>
  %c = amdgpu.mfma 16x16x16 %a * %b + %zero : vector<4xf16>, vector<4xf16>, vector<4xf32>
  %d = iree_codegen.inner_tiled ins(%a, %b) outs(%c) {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = [], kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>, semantics = #iree_gpu.mma_semantics<distributed = true, opaque = false>} : vector<4xf16>, vector<4xf16> into vector<4xf32>
  %x = vector.extract %d[0] : f32 from vector<4xf32>
  %packed = amdgpu.packed_trunc_2xfp8 %x, %x into undef[word 0] : f32 to vector<4xf8E4M3FNUZ>
  %y = amdgpu.ext_packed_fp8 %packed[1] : vector<4xf8E4M3FNUZ> to f32
  amdgpu.lds_barrier
  amdgpu.raw_buffer_store {boundsCheck = true} %d -> %out[%offset] : vector<4xf32> -> memref<256xf32>, i32
  return
}
// -----
#layout = #hal.pipeline.layout<constants = 0, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
func.func @dispatch() {
  %c0 = arith.constant 0 : index
  %in = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) flags(ReadOnly) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x4xf32>>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x4xf32>>
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [8, 4], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x4xf32>> -> tensor<8x4xf32>
  %empty = tensor.empty() : tensor<8x4xf32>
  %y = scf.forall (%i) in (8) shared_outs(%shared = %empty) -> (tensor<8x4xf32>) {
    %row = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : tensor<8x4xf32> to tensor<4xf32>
    %root = math.absf %row : tensor<4xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %root into %shared[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<8x4xf32>
    }
  } {mapping = [#iree_codegen.workgroup_mapping<x>]}
  iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0, 0], sizes = [8, 4], strides = [1, 1] : tensor<8x4xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x4xf32>>
  return
}
