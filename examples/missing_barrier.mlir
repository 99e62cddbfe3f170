// Adds up four rows, each reversed through LDS. It is wrong: a barrier is missing at the end of the loop.
gpu.module @kernels [#rocdl.target<chip = "gfx942">] {
  gpu.func @reversed_sum(%rows: memref<4x128xf32>, %out: memref<128xf32>)
      workgroup(%stage: memref<128xf32, 3>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c127 = arith.constant 127 : index
    %zero = arith.constant 0.0 : f32
    %thread = gpu.thread_id x
    %mirror = arith.subi %c127, %thread : index
    %total = scf.for %row = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> f32 {
      %x = memref.load %rows[%row, %thread] : memref<4x128xf32>
      memref.store %x, %stage[%thread] : memref<128xf32, 3>
      gpu.barrier
      %y = memref.load %stage[%mirror] : memref<128xf32, 3>
      %next = arith.addf %sum, %y : f32
      scf.yield %next : f32
    }
    memref.store %total, %out[%thread] : memref<128xf32>
    gpu.return
  }
}
