// c = a @ b on RDNA3: two waves, each with 16 rows of a.
gpu.module @kernels [#rocdl.target<chip = "gfx1100">] {
  gpu.func @matmul(%a: memref<32x16xf16>, %b: memref<16x16xf16>, %c: memref<32x16xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %pad = arith.constant 0.0 : f16
    %zero = arith.constant dense<0.0> : vector<8xf32>
    %tid = gpu.thread_id x
    %wave, %half, %r = affine.delinearize_index %tid into (2, 2, 16) : index, index, index

    // Both halves of a wave must hold the same 16 rows.
    %row = affine.apply affine_map<(t) -> (t floordiv 32 * 16 + t mod 16)>(%tid)
    %lhs = vector.load %a[%row, %c0] : memref<32x16xf16>, vector<16xf16>
    %rhs = vector.transfer_read %b[%c0, %r], %pad
        {in_bounds = [true], permutation_map = affine_map<(k, n) -> (k)>} : memref<16x16xf16>, vector<16xf16>
    %d = amdgpu.wmma 16x16x16 %lhs * %rhs + %zero : vector<16xf16>, vector<16xf16>, vector<8xf32>

    // One half holds the even rows of the result, and the other the odd ones.
    %rows = memref.expand_shape %c [[0, 1, 2], [3]] output_shape [2, 8, 2, 16]
        : memref<32x16xf32> into memref<2x8x2x16xf32>
    vector.transfer_write %d, %rows[%wave, %c0, %half, %r]
        {in_bounds = [true], permutation_map = affine_map<(w, i, h, n) -> (i)>} : vector<8xf32>, memref<2x8x2x16xf32>
    gpu.return
  }
}
