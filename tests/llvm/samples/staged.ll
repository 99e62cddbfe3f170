; Written by hand in the manner of Triton: buffer resources, a load straight into LDS, a transposing load and an MFMA.
target triple = "amdgpu9.50-amd-amdhsa"

@global_smem = external addrspace(3) global [0 x i8], align 16

define amdgpu_kernel void @staged(ptr addrspace(1) inreg readonly captures(none) %in, ptr addrspace(1) %out, i32 %n) #0 {
  %lane = tail call range(i32 0, 64) i32 @llvm.amdgcn.workitem.id.x()
  %source = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 1024, i32 159744)
  %wide = shl nuw nsw i32 %lane, 4
  call void @llvm.amdgcn.raw.ptr.buffer.load.async.lds(ptr addrspace(8) %source, ptr addrspace(3) @global_smem, i32 16, i32 %wide, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.asyncmark()
  call void @llvm.amdgcn.wait.asyncmark(i16 0)
  fence syncscope("workgroup") release, !mmra !0
  call void @llvm.amdgcn.s.barrier()
  %at = getelementptr inbounds nuw [8 x i8], ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @global_smem, i32 512), i32 %lane
  %b = call <4 x half> @llvm.amdgcn.ds.read.tr16.b64.v4f16(ptr addrspace(3) %at)
  br label %loop

loop:
  %trip = phi i32 [ 0, %0 ], [ %next, %loop ]
  %sum = phi <4 x float> [ zeroinitializer, %0 ], [ %product, %loop ]
  %product = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> splat (half 0xH3C00), <4 x half> %b, <4 x float> %sum, i32 0, i32 0, i32 0)
  %next = add nuw nsw i32 %trip, 1
  %again = icmp samesign ult i32 %next, %n
  br i1 %again, label %loop, label %done

done:
  %pair = shufflevector <4 x float> %product, <4 x float> poison, <2 x i32> <i32 3, i32 poison>
  %first = extractelement <2 x float> %pair, i64 0
  %half = fmul contract float %first, f0x3F000000
  %sink = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %out, i16 0, i32 64, i32 159744)
  %place = getelementptr float, ptr addrspace(7) %sink, i32 %lane
  store float %half, ptr addrspace(7) %place, align 4
  ret void
}

attributes #0 = { nounwind "amdgpu-flat-work-group-size"="1,64" "uniform-work-group-size" }

!0 = !{!"amdgpu-synchronize-as", !"local"}
