// softmax(x @ weights), for any number of rows.
func.func @classify(%x: tensor<?x24xf16>, %weights: tensor<24x10xf16>) -> tensor<?x10xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x24xf16>
  %empty = tensor.empty(%rows) : tensor<?x10xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  %scores = linalg.matmul ins(%x, %weights : tensor<?x24xf16>, tensor<24x10xf16>)
      outs(%zeros : tensor<?x10xf32>) -> tensor<?x10xf32>
  %result = linalg.softmax dimension(1) ins(%scores : tensor<?x10xf32>) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  return %result : tensor<?x10xf32>
}
