memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> alignment = 16
memref.global @stage : memref<8xf32, #gpu.address_space<workgroup>> = uninitialized

func.func @memref(%x: index, %f: f32, %m: memref<4x8xf32>, %bytes: memref<64xi8>, %t: tensor<4x8xf32>) {
  %0 = memref.alloc(%x) alignment = 64 : memref<?x8xf32, 3>
  %1 = memref.get_global @table : memref<2xi32>
  %2 = memref.load %m[%x, %x] alignment(4) nontemporal(true) : memref<4x8xf32>
  memref.store %2, %m[%x, %x] : memref<4x8xf32>
  %3 = memref.atomic_rmw maxnumf %f, %m[%x, %x] : (f32, memref<4x8xf32>) -> f32
  %4 = memref.generic_atomic_rmw %m[%x, %x] : memref<4x8xf32> {
  ^bb0(%old: f32):
    memref.atomic_yield %old : f32
  }
  %5 = memref.subview %m[%x, 0] [1, %x] [1, 2] : memref<4x8xf32> to memref<?xf32, strided<[2], offset: ?>>
  %6 = memref.reinterpret_cast %m to offset: [%x], sizes: [4], strides: [1] : memref<4x8xf32> to memref<4xf32, strided<[1], offset: ?>>
  %7 = memref.expand_shape %m [[0], [1, 2]] output_shape [4, 2, 4] : memref<4x8xf32> into memref<4x2x4xf32>
  %8 = memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  %9 = memref.view %bytes[%x][%x] : memref<64xi8> to memref<?xf32>
  %10:6 = memref.extract_strided_metadata %m : memref<4x8xf32> -> memref<f32>, index, index, index, index, index
  %11 = memref.dim %m, %x : memref<4x8xf32>
  %12 = memref.assume_alignment %m, 64 : memref<4x8xf32>
  memref.prefetch %m[%x, %x], read, locality<3>, data : memref<4x8xf32>
  memref.dealloc %0 : memref<?x8xf32, 3>
  %13 = tensor.pad %t low[0, %x] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %f : f32
  } : tensor<4x8xf32> to tensor<5x?xf32>
  %14 = tensor.insert %f into %t[%x, %x] : tensor<4x8xf32>
  %15 = tensor.splat %f[%x] : tensor<?xf32>
  %16 = tensor.from_elements %f, %f : tensor<2xf32>
  %17 = tensor.concat dim(0) %t, %14 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  %18 = bufferization.to_tensor %m restrict writable : memref<4x8xf32> to tensor<4x8xf32>
  %19 = bufferization.alloc_tensor() <{memory_space = #gpu.address_space<workgroup>}> : tensor<4x8xf32>
  %20 = bufferization.materialize_in_destination %t in %19 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

#product = {
  indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>],
  iterator_types = ["parallel", "reduction"]
}
func.func @vector(%x: index, %f: f32, %m: memref<4x8xf32>, %t: tensor<4x8xf32>, %v: vector<4xf32>, %w: vector<4x4xf32>,
                  %k: vector<4xi1>, %at: vector<4xi32>) {
  %0 = vector.transfer_read %m[%x, %x], %f : memref<4x8xf32>, vector<4xf32>
  %1 = vector.transfer_read %t[%x, %x], %f, %k {in_bounds = [true], permutation_map = affine_map<(i, j) -> (i)>} : tensor<4x8xf32>, vector<4xf32>
  %2 = vector.transfer_write %w, %t[%x, %x] : vector<4x4xf32>, tensor<4x8xf32>
  vector.transfer_write %v, %m[%x, %x], %k : vector<4xf32>, memref<4x8xf32>
  %3 = vector.load %m[%x, %x] alignment = 16 nontemporal = true : memref<4x8xf32>, vector<4xf32>
  vector.maskedstore %m[%x, %x], %k, %v : memref<4x8xf32>, vector<4xi1>, vector<4xf32>
  %4 = vector.gather %m[%x, %x] [%at], %k, %v : memref<4x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%x, %x] [%at], %k, %v : memref<4x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %5 = vector.extract %w[1, %x] : f32 from vector<4x4xf32>
  %6 = vector.insert %v, %w [%x] : vector<4xf32> into vector<4x4xf32>
  %7 = vector.extract_strided_slice %v offsets = [1], sizes = [2], strides = [1] : vector<4xf32> to vector<2xf32>
  %8 = vector.shuffle %v, %7 [0, 5, -1] : vector<4xf32>, vector<2xf32>
  %9:2 = vector.to_elements %7 : vector<2xf32>
  %10 = vector.from_elements %9#1, %9#0 : vector<2xf32>
  %even, %odd = vector.deinterleave %v : vector<4xf32> -> vector<2xf32>
  %11 = vector.contract #product %w, %v, %v : vector<4x4xf32>, vector<4xf32> into vector<4xf32>
  %12 = vector.outerproduct %v, %v, %w : vector<4xf32>, vector<4xf32>
  %13 = vector.multi_reduction <maximumf>, %w, %v [1] : vector<4x4xf32> to vector<4xf32>
  %14:2 = vector.scan <add>, %w, %v reduction_dim = 0, inclusive = true : vector<4x4xf32>, vector<4xf32>
  %15 = vector.mask %k { vector.reduction <add>, %v, %f fastmath<reassoc> : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %16 = vector.constant_mask [2] : vector<4xi1>
  vector.print %f : f32
  return
}
