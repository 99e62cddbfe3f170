!lds = memref<64xf16, #gpu.address_space<workgroup>>
gpu.module @kernels {
  gpu.func @gpu(%m: memref<64xf32>, %g: memref<64xf16>, %i: i32, %f: f32, %h: vector<4xf16>, %c: vector<4xf32>, %e: vector<4xf8E4M3FNUZ>)
      workgroup(%stage : !lds) private(%own : memref<2xf32, #gpu.address_space<private>>)
      kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = gpu.thread_id x upper_bound 64
    %0 = gpu.lane_id
    %1 = gpu.subgroup_id : index
    %2, %valid = gpu.shuffle xor %f, %i, %i : f32
    %3 = gpu.subgroup_reduce maxnumf %f uniform cluster(size = 4, stride = 2) : (f32) -> f32
    %4 = gpu.all_reduce add %f {} : (f32) -> f32
    %5 = gpu.subgroup_broadcast %f, specific_lane %i : f32
    %6 = gpu.subgroup_broadcast %f, first_active_lane : f32
    %7:2 = gpu.rotate %f, 1, 16 : f32
    gpu.barrier memfence [#gpu.address_space<workgroup>]
    gpu.printf "%f\0A", %f : f32
    %8 = amdgpu.mfma 16x16x16 %h * %h + %c : vector<4xf16>, vector<4xf16>, vector<4xf32>
    %9 = amdgpu.mfma blocks(16) 4x4x4 %h * %h + %c abid(1) blgp(bcast_first_32) cbsz(1) : vector<4xf16>, vector<4xf16>, vector<4xf32>
    %10 = amdgpu.wmma 16x16x16 %h * %h + %h subwordOffset(1) : vector<4xf16>, vector<4xf16>, vector<4xf16>
    %11 = amdgpu.dpp %f %f quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32]) row_mask(3) bound_ctrl(true) : f32
    %12 = amdgpu.dpp %f %f row_shr(1 : i32) : f32
    %13 = amdgpu.swizzle_bitmode %f 16 1 2 : f32
    %14 = amdgpu.permlane_swap %f 16 fetch_inactive(true) : f32
    %15 = amdgpu.fat_raw_buffer_cast %m boundsCheck(false) resetOffset : memref<64xf32> to memref<64xf32, #amdgpu.address_space<fat_raw_buffer>>
    %16 = amdgpu.raw_buffer_load boundsCheck(true) %m[%i] indexOffset(1) sgprOffset(%i) : memref<64xf32>, i32 -> f32
    amdgpu.raw_buffer_store boundsCheck(false) %f -> %m[%i] : f32 -> memref<64xf32>, i32
    %17 = amdgpu.raw_buffer_atomic_fadd boundsCheck(true) %f -> %m[%i] : f32 -> memref<64xf32>, i32
    %18 = amdgpu.raw_buffer_atomic_cmpswap boundsCheck(true) %f, %f -> %m[%i] : f32 -> memref<64xf32>, i32
    amdgpu.gather_to_lds async %g[%x], %stage[%x] : vector<2xf16>, memref<64xf16>, !lds
    %19 = amdgpu.transpose_load %stage[%x] : !lds -> vector<4xf16>
    %20 = amdgpu.ext_packed_fp8 %e[1] : vector<4xf8E4M3FNUZ> to f32
    %21 = amdgpu.packed_trunc_2xfp8 %f, undef into %e[word 1] : f32 to vector<4xf8E4M3FNUZ> into vector<4xf8E4M3FNUZ>
    %22 = amdgpu.packed_stoch_round_fp8 %f + %i into undef[2] : f32 to vector<4xf8E4M3FNUZ>
    amdgpu.memory_counter_wait load(1) ds(0)
    amdgpu.sched_barrier allow = valu|salu
    amdgpu.lds_barrier
    gpu.return
  }
}

// -----

llvm.mlir.global private @stage() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<4 x array<8 x f32>>
llvm.mlir.global internal constant @text("hi\00") {addr_space = 0 : i32}
llvm.func @__ocml_exp_f32(f32) -> f32

llvm.func @llvm(%p: !llvm.ptr<1> {llvm.align = 16 : i32, llvm.noalias}, %i: i32, %s: i16, %l: i64, %f: f32, %b: i1,
                %h: vector<4xf16>, %c: vector<4xf32>, %k: vector<4xi1>, %w: vector<8xi32>, %d: f64, %dd: vector<4xf64>) {
  %0 = llvm.mlir.constant(dense<0.0> : vector<2x4xf32>) : !llvm.array<2 x vector<4xf32>>
  %1 = llvm.mlir.addressof @stage : !llvm.ptr<3>
  %2 = llvm.add %i, %i overflow<nsw, nuw> : i32
  %3 = llvm.or disjoint %i, %2 : i32
  %4 = llvm.zext nneg %i : i32 to i64
  %5 = llvm.fcmp "ogt" %c, %c fastmath<nnan, ninf> : vector<4xf32>
  %6 = llvm.select %b, %f, %f : i1, f32
  %7 = llvm.getelementptr inbounds|nuw %1[0, %i, 2] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, !llvm.array<4 x array<8 x f32>>
  %8 = llvm.load volatile %p atomic syncscope("agent") acquire <alignment = 4, nontemporal> : !llvm.ptr<1> -> f32
  llvm.store %f, %7 atomic release <alignment = 4> : f32, !llvm.ptr<3>
  %9 = llvm.atomicrmw fadd %p, %f syncscope("agent") monotonic : !llvm.ptr<1>, f32
  %10 = llvm.cmpxchg weak %p, %i, %i acq_rel monotonic : !llvm.ptr<1>, i32
  %11 = llvm.extractvalue %10[1] : !llvm.struct<(i32, i1)>
  %12 = llvm.insertvalue %c, %0[1] : !llvm.array<2 x vector<4xf32>>
  %13 = llvm.insertelement %f, %c[%i : i32] : vector<4xf32>
  %14 = llvm.shufflevector %c, %13 [0, 7] : vector<4xf32>
  %15 = llvm.alloca %i x f32 {alignment = 4 : i64} : (i32) -> !llvm.ptr<5>
  %16 = llvm.call @__ocml_exp_f32(%f) {fastmathFlags = #llvm.fastmath<afn>} : (f32) -> (f32 {llvm.noundef})
  %indirect = llvm.call %15(%f) : !llvm.ptr<5>, (f32) -> f32
  %17 = llvm.call_intrinsic "llvm.amdgcn.ds.permute"(%i, %i) : (i32, i32) -> i32
  %18 = llvm.intr.vector.reduce.fadd(%f, %c) fastmath<reassoc> : (f32, vector<4xf32>) -> f32
  %19 = "llvm.intr.abs"(%i) <{is_int_min_poison = false}> : (i32) -> i32
  %20 = llvm.intr.masked.load(%p, %k, %c), alignment(4) : (!llvm.ptr<1>, vector<4xi1>, vector<4xf32>) -> vector<4xf32>
  llvm.intr.masked.store(%c, %p, %k), alignment(4) : vector<4xf32>, vector<4xi1> into !llvm.ptr<1>
  llvm.intr.assume %b ["align"(%p, %l : !llvm.ptr<1>, i64)] : i1
  llvm.fence syncscope("workgroup") release
  llvm.inline_asm has_side_effects asm_dialect = att "s_waitcnt lgkmcnt(0)\0As_barrier", "" : () -> ()
  %21 = rocdl.workitem.id.x range <i32, 0, 64> : i32
  %22 = rocdl.make.buffer.rsrc %p, %s, %l, %i : <1>, i64 to <8>
  %23 = rocdl.raw.ptr.buffer.load %22, %i, %i, 1 : f32
  rocdl.raw.ptr.buffer.store %f, %22, %i, %i, gfx942<sc0|nt> : f32
  rocdl.load.to.lds %p, %1, 4, 0, 0 : <1>
  %24 = rocdl.ds.read.tr16.b64 %1 : <3> -> vector<4xf16>
  %25 = rocdl.mfma.f32.16x16x16f16 %h, %h, %c, 0, 0, rotate_16_right : (vector<4xf16>, vector<4xf16>, vector<4xf32>) -> vector<4xf32>
  %26 = rocdl.mfma.f64.16x16x4f64 %d, %d, %dd, 0, 0, neg_a|neg_c : (f64, f64, vector<4xf64>) -> vector<4xf64>
  %27 = rocdl.mfma.scale.f32.16x16x128.f8f6f4 %w, %w, %c, fp8_e4m3, fp8_e5m2, 1, %i, 2, %i : (vector<8xi32>, vector<8xi32>, vector<4xf32>, i32, i32) -> vector<4xf32>
  %28 = rocdl.wmma.i32.16x16x16.iu8 %i, %i, %w <signA = true> : (i32, i32, vector<8xi32>) -> vector<8xi32>
  %29 = rocdl.update.dpp %f, %f with 177, 15, 15, true : f32
  %30 = rocdl.permlane16.swap %i, %i, false, true : (i32, i32) -> !llvm.struct<(i32, i32)>
  %31 = rocdl.cvt.pk.fp8.f32 %f, %f -> %i[true] : i32
  %32 = rocdl.cvt.pkrtz %f, %f : vector<2xf16>
  %33 = rocdl.rcp %f f32 -> f32
  rocdl.s.waitcnt -7937
  rocdl.s.barrier.signal id = -1
  rocdl.sched.group.barrier valu|salu, 1, 0
  rocdl.wait.asyncmark 1
  llvm.switch %i : i32, ^other [
    1: ^last(%i : i32)
  ]
^other:
  llvm.cond_br %b weights([1, 9]), ^other, ^last(%2 : i32)
^last(%result: i32):
  llvm.return
}
