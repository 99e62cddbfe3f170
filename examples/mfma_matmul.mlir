// c = a @ b on a gfx942 matrix core: f16 in, f32 out.
// Each workgroup is one wave, and computes a 16x16 tile of c.
gpu.module @kernels [#rocdl.target<chip = "gfx942">] {
  gpu.func @matmul(%a: memref<32x64xf16>, %b: memref<64x32xf16>, %c: memref<32x32xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 2, 2, 1>} {
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %pad = arith.constant 0.0 : f16
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %tile_row = gpu.block_id y
    %tile_column = gpu.block_id x
    %lane = gpu.thread_id x

    // Lane 16q + r holds four consecutive k, from 4q, of row r of A and of column r of B.
    %q, %r = affine.delinearize_index %lane into (4, 16) : index, index
    %row = affine.apply affine_map<(t, r) -> (t * 16 + r)>(%tile_row, %r)
    %column = affine.apply affine_map<(t, r) -> (t * 16 + r)>(%tile_column, %r)
    %sum = scf.for %step = %c0 to %c64 step %c16 iter_args(%acc = %zero) -> (vector<4xf32>) {
      %k = affine.apply affine_map<(s, q) -> (s + q * 4)>(%step, %q)
      %lhs = vector.load %a[%row, %k] : memref<32x64xf16>, vector<4xf16>
      %rhs = vector.transfer_read %b[%k, %column], %pad
          {in_bounds = [true], permutation_map = affine_map<(k, n) -> (k)>} : memref<64x32xf16>, vector<4xf16>
      %next = amdgpu.mfma 16x16x16 %lhs * %rhs + %acc : vector<4xf16>, vector<4xf16>, vector<4xf32>
      scf.yield %next : vector<4xf32>
    }

    // Of the result, it holds rows 4q to 4q + 3 of column r.
    %first_row = affine.apply affine_map<(t, q) -> (t * 16 + q * 4)>(%tile_row, %q)
    vector.transfer_write %sum, %c[%first_row, %column]
        {in_bounds = [true], permutation_map = affine_map<(m, n) -> (m)>} : vector<4xf32>, memref<32x32xf32>
    gpu.return
  }
}
