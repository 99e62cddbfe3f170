// Adds to each element its right-hand neighbour. It is wrong: nobody writes the last thread's neighbour, and
// multiplying that by zero does not help, as the leftover may be a NaN.
gpu.module @kernels [#rocdl.target<chip = "gfx942">] {
  gpu.func @pair_sum(%in: memref<64xf32>, %out: memref<64xf32>)
      workgroup(%tile: memref<65xf32, 3>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %thread = gpu.thread_id x
    %x = memref.load %in[%thread] : memref<64xf32>
    memref.store %x, %tile[%thread] : memref<65xf32, 3>
    gpu.barrier
    %right = arith.addi %thread, %c1 : index
    %y = memref.load %tile[%right] : memref<65xf32, 3>
    %inside = arith.cmpi ult, %right, %c64 : index
    %weight = arith.uitofp %inside : i1 to f32
    %weighted = arith.mulf %y, %weight : f32
    %sum = arith.addf %x, %weighted : f32
    memref.store %sum, %out[%thread] : memref<64xf32>
    gpu.return
  }
}
