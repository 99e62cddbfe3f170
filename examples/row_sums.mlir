// The sum of each row.
func.func @row_sums(%x: tensor<8x256xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<8xf32>) -> tensor<8xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<8x256xf32>) outs(%zeros : tensor<8xf32>) dimensions = [1]
  return %sums : tensor<8xf32>
}
