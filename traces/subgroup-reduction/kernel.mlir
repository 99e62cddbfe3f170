// The sum of each row. A wave takes four rows, and a cluster of 16 lanes takes each.
gpu.module @kernels [#rocdl.target<chip = "gfx942">] {
  gpu.func @row_sums(%x: memref<4x64xf32>, %sums: memref<4xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %lane = gpu.thread_id x
    %row, %place = affine.delinearize_index %lane into (4, 16) : index, index
    %column = arith.muli %place, %c4 : index
    %four = vector.load %x[%row, %column] : memref<4x64xf32>, vector<4xf32>
    %own = vector.reduction <add>, %four : vector<4xf32> into f32
    %total = gpu.subgroup_reduce add %own cluster(size = 16) : (f32) -> f32
    %first = arith.cmpi eq, %place, %c0 : index
    scf.if %first {
      memref.store %total, %sums[%row] : memref<4xf32>
    }
    gpu.return
  }
}
