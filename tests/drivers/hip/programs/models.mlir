// Two convolutions, the first padded, with a ReLU and a pooling between them.
func.func @convolutions(%image: tensor<1x8x8x3xf32>, %first: tensor<3x3x3x8xf32>, %second: tensor<3x3x8x4xf32>)
    -> tensor<1x2x2x4xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x8x8x3xf32> to tensor<1x10x10x3xf32>
  %a0 = arith.constant dense<0.0> : tensor<1x8x8x8xf32>
  %a = linalg.conv_2d_nhwc_hwcf ins(%padded, %first : tensor<1x10x10x3xf32>, tensor<3x3x3x8xf32>)
      outs(%a0 : tensor<1x8x8x8xf32>) -> tensor<1x8x8x8xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %b0 = arith.constant dense<0.0> : tensor<1x4x4x8xf32>
  %b = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>} ins(%a, %window : tensor<1x8x8x8xf32>, tensor<2x2xf32>)
      outs(%b0 : tensor<1x4x4x8xf32>) -> tensor<1x4x4x8xf32>
  %c0 = arith.constant dense<0.0> : tensor<1x2x2x4xf32>
  %c = linalg.conv_2d_nhwc_hwcf ins(%b, %second : tensor<1x4x4x8xf32>, tensor<3x3x8x4xf32>)
      outs(%c0 : tensor<1x2x2x4xf32>) -> tensor<1x2x2x4xf32>
  return %c : tensor<1x2x2x4xf32>
}

// A layer in int8, whose sums are shifted and clamped back to int8.
func.func @quantized(%x: tensor<20x64xi8>, %weights: tensor<64x32xi8>) -> tensor<20x32xi8> {
  %zeros = arith.constant dense<0> : tensor<20x32xi32>
  %sums = linalg.matmul ins(%x, %weights : tensor<20x64xi8>, tensor<64x32xi8>) outs(%zeros : tensor<20x32xi32>)
      -> tensor<20x32xi32>
  %shift = arith.constant dense<9> : tensor<20x32xi32>
  %least = arith.constant dense<-128> : tensor<20x32xi32>
  %most = arith.constant dense<127> : tensor<20x32xi32>
  %shifted = arith.shrsi %sums, %shift : tensor<20x32xi32>
  %raised = arith.maxsi %shifted, %least : tensor<20x32xi32>
  %clamped = arith.minsi %raised, %most : tensor<20x32xi32>
  %y = arith.trunci %clamped : tensor<20x32xi32> to tensor<20x32xi8>
  return %y : tensor<20x32xi8>
}

// One step of attention. The keys and values of earlier steps stay on the device, in rows that start out unwritten.
util.global private mutable @keys = #util.uninitialized : tensor<8x16xf32>
util.global private mutable @values = #util.uninitialized : tensor<8x16xf32>
util.global private mutable @length = 0 : index

func.func @decode(%query: tensor<16xf32>, %key: tensor<16xf32>, %value: tensor<16xf32>) -> tensor<16xf32> {
  %one = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %step = util.global.load @length : index
  %n = arith.addi %step, %one : index
  util.global.store %n, @length : index
  %old_keys = util.global.load @keys : tensor<8x16xf32>
  %old_values = util.global.load @values : tensor<8x16xf32>
  %all_keys = tensor.insert_slice %key into %old_keys[%step, 0] [1, 16] [1, 1] : tensor<16xf32> into tensor<8x16xf32>
  %all_values = tensor.insert_slice %value into %old_values[%step, 0] [1, 16] [1, 1] : tensor<16xf32> into tensor<8x16xf32>
  util.global.store %all_keys, @keys : tensor<8x16xf32>
  util.global.store %all_values, @values : tensor<8x16xf32>
  %keys = tensor.extract_slice %all_keys[0, 0] [%n, 16] [1, 1] : tensor<8x16xf32> to tensor<?x16xf32>
  %values = tensor.extract_slice %all_values[0, 0] [%n, 16] [1, 1] : tensor<8x16xf32> to tensor<?x16xf32>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %scores = linalg.matvec ins(%keys, %query : tensor<?x16xf32>, tensor<16xf32>) outs(%zeros : tensor<?xf32>) -> tensor<?xf32>
  %weights = linalg.softmax dimension(0) ins(%scores : tensor<?xf32>) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %start = arith.constant dense<0.0> : tensor<16xf32>
  %y = linalg.vecmat ins(%weights, %values : tensor<?xf32>, tensor<?x16xf32>) outs(%start : tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
