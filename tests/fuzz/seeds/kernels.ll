; Kernels that run as they are, on gfx942 in one workgroup of 64, on two buffers of 4 KiB and a number.
define amdgpu_kernel void @integers(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, ptr addrspace(1) %in, i32 %id
  %x = load i32, ptr addrspace(1) %from
  %a = add nsw i32 %x, 7
  %b = mul i32 %a, %n
  %c = udiv i32 %b, 3
  %d = lshr i32 %c, 2
  %e = trunc i32 %d to i8
  %f = sext i8 %e to i32
  %g = call i32 @llvm.smax.i32(i32 %f, i32 %x)
  %h = call i32 @llvm.ctlz.i32(i32 %g, i1 false)
  %i = call i32 @llvm.fshl.i32(i32 %h, i32 %x, i32 5)
  %pair = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %i, i32 %a)
  %j = extractvalue { i32, i1 } %pair, 0
  %k = call i32 @llvm.bswap.i32(i32 %j)
  %wide = zext i32 %k to i128
  %more = shl i128 %wide, 9
  %l = trunc i128 %more to i32
  %p = icmp slt i32 %l, %n
  %r = select i1 %p, i32 %l, i32 %a
  %to = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %id
  store i32 %r, ptr addrspace(1) %to
  ret void
}
; -----
define amdgpu_kernel void @floats(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %x = uitofp i32 %id to float
  %a = fadd contract float %x, 0.5
  %b = fmul contract float %a, %x
  %c = call float @llvm.sqrt.f32(float %b)
  %d = call float @llvm.fmuladd.f32(float %a, float %b, float %c)
  %e = fptrunc float %d to bfloat
  %f = fpext bfloat %e to float
  %g = call float @llvm.maxnum.f32(float %f, float %x)
  %h = call float @llvm.ldexp.f32.i32(float %g, i32 %n)
  %i = call float @llvm.amdgcn.rcp.f32(float %h)
  %j = call float @__ocml_exp_f32(float %i)
  %parts = call { float, i32 } @llvm.frexp.f32.i32(float %j)
  %k = extractvalue { float, i32 } %parts, 0
  %word = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %k, float %x, i32 0, i1 false)
  %l = call float @llvm.amdgcn.cvt.f32.fp8(i32 %word, i32 1)
  %nan = call i1 @llvm.is.fpclass.f32(float %l, i32 3)
  %p = fcmp olt float %l, %x
  %r = select i1 %p, float %l, float %a
  %to = getelementptr float, ptr addrspace(1) %out, i32 %id
  store float %r, ptr addrspace(1) %to
  ret void
}
declare float @__ocml_exp_f32(float)
; -----
define amdgpu_kernel void @vectors(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr <4 x i32>, ptr addrspace(1) %in, i32 %id
  %v = load <4 x i32>, ptr addrspace(1) %from
  %a = insertelement <4 x i32> %v, i32 %n, i32 1
  %b = shufflevector <4 x i32> %a, <4 x i32> %v, <4 x i32> <i32 0, i32 5, i32 3, i32 1>
  %c = and <4 x i32> %b, <i32 1, i32 2, i32 3, i32 7>
  %mask = icmp ne <4 x i32> %c, zeroinitializer
  %each = getelementptr i32, ptr addrspace(1) %in, <4 x i32> %c
  %d = call <4 x i32> @llvm.masked.gather.v4i32.v4p1(<4 x ptr addrspace(1)> %each, i32 4, <4 x i1> %mask, <4 x i32> %v)
  %sum = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %d)
  %bytes = bitcast <4 x i32> %d to <16 x i8>
  %byte = extractelement <16 x i8> %bytes, i32 %n
  %to = getelementptr <4 x i32>, ptr addrspace(1) %out, i32 %id
  call void @llvm.masked.store.v4i32.p1(<4 x i32> %d, ptr addrspace(1) %to, i32 4, <4 x i1> %mask)
  ret void
}
; -----
%record = type { i32, [2 x float] }
@tile = addrspace(3) global [64 x i32] undef
@table = addrspace(4) constant [2 x i32] [i32 3, i32 5]
define amdgpu_kernel void @memory(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = alloca %record, addrspace(5)
  call void @llvm.memcpy.p5.p1.i64(ptr addrspace(5) %own, ptr addrspace(1) %in, i64 12, i1 false)
  %field = getelementptr %record, ptr addrspace(5) %own, i32 0, i32 1, i32 1
  store float 1.0, ptr addrspace(5) %field
  %whole = load %record, ptr addrspace(5) %own
  %changed = insertvalue %record %whole, i32 %n, 0
  %x = extractvalue %record %changed, 0
  %slot = getelementptr [64 x i32], ptr addrspace(3) @tile, i32 0, i32 %id
  store i32 %x, ptr addrspace(3) %slot
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %flat = addrspacecast ptr addrspace(3) @tile to ptr
  %y = load i32, ptr %flat
  %z = load i32, ptr addrspace(4) @table
  %address = ptrtoint ptr addrspace(1) %out to i64
  %next = add i64 %address, 4
  %second = inttoptr i64 %next to ptr addrspace(1)
  %old = atomicrmw add ptr addrspace(1) %out, i32 %y monotonic
  %swapped = cmpxchg ptr addrspace(1) %second, i32 %z, i32 %y acq_rel monotonic
  ret void
}
; -----
define i32 @twice(i32 %x) {
  %y = add i32 %x, %x
  ret i32 %y
}
define amdgpu_kernel void @control(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %kind = and i32 %id, 3
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %sum = phi i32 [ %id, %entry ], [ %new, %latch ]
  switch i32 %kind, label %latch [
    i32 1, label %double
    i32 2, label %done
  ]
double:
  %more = call i32 @twice(i32 %sum)
  br label %latch
latch:
  %new = phi i32 [ %sum, %loop ], [ %more, %double ]
  %next = add nuw i32 %i, 1
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  %frozen = freeze i32 %sum
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %frozen, ptr addrspace(1) %to
  ret void
}
; -----
define amdgpu_kernel void @waves(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) {
  %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %id = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %lane)
  %offset = shl i32 %id, 4
  %source = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 4096, i32 159744)
  %a = call <4 x half> @llvm.amdgcn.raw.ptr.buffer.load.v4f16(ptr addrspace(8) %source, i32 %offset, i32 0, i32 0)
  %c = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> %a, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
  %x = call i32 @llvm.amdgcn.ds.bpermute(i32 %offset, i32 %id)
  %y = call i32 @llvm.amdgcn.update.dpp.i32(i32 %x, i32 %id, i32 273, i32 15, i32 15, i1 false)
  %z = call i32 @llvm.amdgcn.readlane.i32(i32 %y, i32 5)
  %w = call i32 @llvm.amdgcn.ds.swizzle(i32 %z, i32 1055)
  %dot = call i32 @llvm.amdgcn.sdot4(i32 %w, i32 %x, i32 %n, i1 false)
  %p = icmp ugt i32 %dot, %n
  %votes = call i64 @llvm.amdgcn.ballot.i64(i1 %p)
  call void @llvm.amdgcn.s.waitcnt(i32 0)
  call void asm sideeffect "s_nop 1", ""()
  %sink = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %out, i16 0, i64 4096, i32 159744)
  call void @llvm.amdgcn.raw.ptr.buffer.store.v4f32(<4 x float> %c, ptr addrspace(8) %sink, i32 %offset, i32 0, i32 0)
  ret void
}
