// c = a @ b. Four waves stage a slice of each operand in LDS, then each multiplies a 16x16 quarter of c.
!stage = memref<32x32xf16, #gpu.address_space<workgroup>>
gpu.module @kernels [#rocdl.target<chip = "gfx942">] {
  gpu.func @matmul(%a: memref<32x64xf16>, %b: memref<64x32xf16>, %c: memref<32x32xf32>)
      workgroup(%a_stage: !stage, %b_stage: !stage) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %pad = arith.constant 0.0 : f16
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %tid = gpu.thread_id x
    %line, %chunk = affine.delinearize_index %tid into (32, 8) : index, index
    %from = arith.muli %chunk, %c4 : index
    %wm, %wn, %q, %r = affine.delinearize_index %tid into (2, 2, 4, 16) : index, index, index, index
    %row = affine.linearize_index [%wm, %r] by (2, 16) : index
    %column = affine.linearize_index [%wn, %r] by (2, 16) : index
    %sum = scf.for %slice = %c0 to %c64 step %c32 iter_args(%acc = %zero) -> (vector<4xf32>) {
      %a_k = arith.addi %slice, %from : index
      %b_k = arith.addi %slice, %line : index
      %a_part = vector.load %a[%line, %a_k] : memref<32x64xf16>, vector<4xf16>
      %b_part = vector.load %b[%b_k, %from] : memref<64x32xf16>, vector<4xf16>
      gpu.barrier
      vector.store %a_part, %a_stage[%line, %from] : !stage, vector<4xf16>
      vector.store %b_part, %b_stage[%line, %from] : !stage, vector<4xf16>
      gpu.barrier
      %next = scf.for %step = %c0 to %c32 step %c16 iter_args(%part = %acc) -> (vector<4xf32>) {
        %k = affine.apply affine_map<(s, q) -> (s + q * 4)>(%step, %q)
        %lhs = vector.load %a_stage[%row, %k] : !stage, vector<4xf16>
        %rhs = vector.transfer_read %b_stage[%k, %column], %pad
            {in_bounds = [true], permutation_map = affine_map<(k, n) -> (k)>} : !stage, vector<4xf16>
        %d = amdgpu.mfma 16x16x16 %lhs * %rhs + %part : vector<4xf16>, vector<4xf16>, vector<4xf32>
        scf.yield %d : vector<4xf32>
      }
      scf.yield %next : vector<4xf32>
    }
    %first_row = affine.linearize_index [%wm, %q, %c0] by (2, 4, 4) : index
    vector.transfer_write %sum, %c[%first_row, %column]
        {in_bounds = [true], permutation_map = affine_map<(m, n) -> (m)>} : vector<4xf32>, memref<32x32xf32>
    gpu.return
  }
}
