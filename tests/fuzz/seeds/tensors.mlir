// Functions on tensors that run, and that the NumPy reference evaluates. The included compiler takes the first three.
func.func @elementwise(%a: tensor<8x4xf32>, %b: tensor<4xf32>) -> tensor<8x4xf32> {
  %empty = tensor.empty() : tensor<8x4xf32>
  %half = arith.constant 0.5 : f32
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%a, %b : tensor<8x4xf32>, tensor<4xf32>) outs(%empty : tensor<8x4xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %s = arith.addf %x, %y : f32
    %t = math.absf %s : f32
    %p = arith.cmpf olt, %t, %half : f32
    %u = arith.select %p, %x, %t : f32
    linalg.yield %u : f32
  } -> tensor<8x4xf32>
  return %r : tensor<8x4xf32>
}
// -----
func.func @matmul(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>) -> tensor<16x16xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<16x16xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x16xf32>) -> tensor<16x16xf32>
  %r = linalg.matmul ins(%a, %b : tensor<16x16xf16>, tensor<16x16xf16>) outs(%start : tensor<16x16xf32>) -> tensor<16x16xf32>
  return %r : tensor<16x16xf32>
}
// -----
func.func @rows(%a: tensor<4x8xi32>) -> tensor<4xi32> {
  %one = arith.constant 1 : i32
  %empty = tensor.empty() : tensor<4xi32>
  %start = linalg.fill ins(%one : i32) outs(%empty : tensor<4xi32>) -> tensor<4xi32>
  %r = linalg.reduce ins(%a : tensor<4x8xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
    (%x: i32, %acc: i32) {
      %s = arith.addi %x, %acc : i32
      linalg.yield %s : i32
    }
  return %r : tensor<4xi32>
}
// -----
func.func @movement(%a: tensor<4x8xf32>, %b: tensor<8xf32>) -> tensor<2x2x4x4xf32> {
  %pad = arith.constant 1.0 : f32
  %part = tensor.extract_slice %a[1, 2] [2, 4] [1, 1] : tensor<4x8xf32> to tensor<2x4xf32>
  %padded = tensor.pad %part low[1, 3] high[1, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %pad : f32
  } : tensor<2x4xf32> to tensor<4x8xf32>
  %wide = linalg.broadcast ins(%b : tensor<8xf32>) outs(%a : tensor<4x8xf32>) dimensions = [0]
  %both = tensor.concat dim(0) %padded, %wide : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  %patched = tensor.insert_slice %part into %both[0, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<8x8xf32>
  %flat = tensor.collapse_shape %patched [[0, 1]] : tensor<8x8xf32> into tensor<64xf32>
  %square = tensor.expand_shape %flat [[0, 1]] output_shape [8, 8] : tensor<64xf32> into tensor<8x8xf32>
  %turned = linalg.transpose ins(%square : tensor<8x8xf32>) outs(%both : tensor<8x8xf32>) permutation = [1, 0]
  %empty = tensor.empty() : tensor<2x2x4x4xf32>
  %r = linalg.pack %turned inner_dims_pos = [0, 1] inner_tiles = [4, 4] into %empty : tensor<8x8xf32> -> tensor<2x2x4x4xf32>
  return %r : tensor<2x2x4x4xf32>
}
// -----
func.func @windows(%image: tensor<1x8x2xf32>, %filter: tensor<3x2x4xf32>, %bias: tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  %c = linalg.conv_1d_nwc_wcf {dilations = dense<1> : tensor<1xi64>, strides = dense<1> : tensor<1xi64>} ins(%image, %filter : tensor<1x8x2xf32>, tensor<3x2x4xf32>) outs(%bias : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %m = linalg.map { arith.maximumf } ins(%c, %bias : tensor<1x6x4xf32>, tensor<1x6x4xf32>) outs(%bias : tensor<1x6x4xf32>)
  %r = linalg.softmax dimension(2) ins(%m : tensor<1x6x4xf32>) outs(%bias : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  return %r : tensor<1x6x4xf32>
}
// -----
func.func @ordering(%a: tensor<2x8xi32>, %start: tensor<2xi32>) -> tensor<2x8xi32> {
  %sums:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%a : tensor<2x8xi32>) outs(%a, %start : tensor<2x8xi32>, tensor<2xi32>) {
  ^bb0(%x: i32, %y: i32):
    %s = arith.addi %x, %y : i32
    iree_linalg_ext.yield %s : i32
  } -> tensor<2x8xi32>, tensor<2xi32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%a : tensor<2x8xi32>) {
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %x = tensor.extract %sums#0[%i, %j] : tensor<2x8xi32>
    %n = arith.index_cast %j : index to i32
    %y = arith.xori %x, %n : i32
    linalg.yield %y : i32
  } -> tensor<2x8xi32>
  return %r : tensor<2x8xi32>
}
