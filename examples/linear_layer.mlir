// relu(x @ weights + bias), narrowed to f16. No size is a multiple of a tile.
func.func @linear_layer(%x: tensor<70x100xf16>, %weights: tensor<100x50xf16>, %bias: tensor<50xf32>) -> tensor<70x50xf16> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<70x50xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<70x50xf32>) -> tensor<70x50xf32>
  %product = linalg.matmul ins(%x, %weights : tensor<70x100xf16>, tensor<100x50xf16>)
      outs(%zeros : tensor<70x50xf32>) -> tensor<70x50xf32>
  %out = tensor.empty() : tensor<70x50xf16>
  %result = linalg.generic {
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<70x50xf32>, tensor<50xf32>) outs(%out : tensor<70x50xf16>) {
  ^bb0(%p: f32, %b: f32, %unused: f16):
    %sum = arith.addf %p, %b : f32
    %relu = arith.maximumf %sum, %zero : f32
    %narrow = arith.truncf %relu : f32 to f16
    linalg.yield %narrow : f16
  } -> tensor<70x50xf16>
  return %result : tensor<70x50xf16>
}
