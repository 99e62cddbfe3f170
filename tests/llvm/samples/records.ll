; ModuleID = 'records.cl'
source_filename = "records.cl"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

%struct.Record = type { float, [3 x i32], i8, double }

@table = hidden local_unnamed_addr addrspace(4) constant [2 x [3 x float]] [[3 x float] [float 1.000000e+00, float 2.000000e+00, float 3.000000e+00], [3 x float] [float 4.000000e+00, float 5.000000e+00, float 6.000000e+00]], align 4
@originals = hidden local_unnamed_addr addrspace(4) constant [2 x { float, [3 x i32], i8, [7 x i8], double }] [{ float, [3 x i32], i8, [7 x i8], double } { float 1.500000e+00, [3 x i32] [i32 1, i32 2, i32 3], i8 4, [7 x i8] zeroinitializer, double 5.000000e+00 }, { float, [3 x i32], i8, [7 x i8], double } { float 2.500000e+00, [3 x i32] [i32 4, i32 5, i32 6], i8 7, [7 x i8] zeroinitializer, double 8.000000e+00 }], align 8
@word = hidden local_unnamed_addr addrspace(4) constant [4 x i8] c"hi\0A\00", align 1
@records.tile = internal unnamed_addr addrspace(3) global [64 x float] undef, align 4

; Function Attrs: convergent mustprogress nofree norecurse nounwind willreturn
define protected amdgpu_kernel void @records(ptr addrspace(1) noundef readonly align 4 captures(none) %0, ptr addrspace(1) noundef writeonly align 4 captures(none) %1, ptr addrspace(1) noundef writeonly align 8 captures(none) %2, i32 noundef %3) local_unnamed_addr #0 !dbg !12 !kernel_arg_addr_space !15 !kernel_arg_access_qual !16 !kernel_arg_type !17 !kernel_arg_base_type !17 !kernel_arg_type_qual !18 {
  %5 = alloca [5 x float], align 4, addrspace(5)
  %6 = alloca %struct.Record, align 8, addrspace(5)
  %7 = tail call i32 @llvm.amdgcn.workitem.id.x(), !dbg !19
  %8 = tail call i32 @llvm.amdgcn.workgroup.id.x(), !dbg !22
  %9 = tail call align 8 dereferenceable(256) ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr(), !dbg !23
  %10 = getelementptr inbounds nuw i8, ptr addrspace(4) %9, i64 12, !dbg !23
  %11 = load i16, ptr addrspace(4) %10, align 4, !dbg !23, !range !24, !invariant.load !14, !noundef !14
  %12 = zext nneg i16 %11 to i32, !dbg !23
  %13 = mul i32 %8, %12, !dbg !25
  %14 = add i32 %13, %7, !dbg !26
  call void @llvm.lifetime.start.p5(ptr addrspace(5) %5) #8, !dbg !27
  %15 = sext i32 %14 to i64
  %16 = getelementptr inbounds float, ptr addrspace(1) %0, i64 %15
  %17 = load float, ptr addrspace(1) %16, align 4, !tbaa !28, !amdgpu.noclobber !14
  %18 = tail call float @llvm.fmuladd.f32(float %17, float 0.000000e+00, float 0.000000e+00), !dbg !30
  store float %18, ptr addrspace(5) %5, align 4, !dbg !30, !tbaa !28
  %19 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 4, !dbg !31
  %20 = fadd float %17, 0.000000e+00, !dbg !30
  store float %20, ptr addrspace(5) %19, align 4, !dbg !30, !tbaa !28
  %21 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 8, !dbg !31
  %22 = insertelement <2 x float> poison, float %17, i64 0, !dbg !30
  %23 = shufflevector <2 x float> %22, <2 x float> poison, <2 x i32> zeroinitializer, !dbg !30
  %24 = tail call <2 x float> @llvm.fmuladd.v2f32(<2 x float> %23, <2 x float> <float 2.000000e+00, float 3.000000e+00>, <2 x float> zeroinitializer), !dbg !30
  store <2 x float> %24, ptr addrspace(5) %21, align 4, !dbg !30, !tbaa !28
  %25 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 16, !dbg !31
  %26 = tail call float @llvm.fmuladd.f32(float %17, float 4.000000e+00, float 0.000000e+00), !dbg !30
  store float %26, ptr addrspace(5) %25, align 4, !dbg !30, !tbaa !28
  %27 = trunc nuw nsw i32 %7 to i16, !dbg !32
  %28 = urem i16 %27, 5, !dbg !32
  %29 = zext nneg i16 %28 to i32, !dbg !32
  %30 = getelementptr inbounds nuw float, ptr addrspace(5) %5, i32 %29, !dbg !33
  %31 = load float, ptr addrspace(5) %30, align 4, !dbg !33, !tbaa !28
  %32 = getelementptr inbounds nuw float, ptr addrspace(3) @records.tile, i32 %7, !dbg !34
  store float %31, ptr addrspace(3) %32, align 4, !dbg !35, !tbaa !28
  fence syncscope("workgroup") release, !dbg !36
  tail call void @llvm.amdgcn.s.barrier(), !dbg !37
  fence syncscope("workgroup") acquire, !dbg !38
  call void @llvm.lifetime.start.p5(ptr addrspace(5) %6) #8, !dbg !39
  %33 = and i32 %7, 1, !dbg !40
  %34 = zext nneg i32 %33 to i64, !dbg !41
  %35 = getelementptr inbounds nuw %struct.Record, ptr addrspace(4) @originals, i64 %34, !dbg !41
  call void @llvm.memcpy.p5.p4.i64(ptr addrspace(5) noundef align 8 dereferenceable(32) %6, ptr addrspace(4) noundef align 8 dereferenceable(32) %35, i64 32, i1 false), !dbg !41, !tbaa.struct !42
  %36 = getelementptr inbounds nuw i8, ptr addrspace(5) %6, i32 4, !dbg !46
  %37 = trunc nuw nsw i32 %7 to i16, !dbg !47
  %38 = urem i16 %37, 3, !dbg !47
  %39 = zext nneg i16 %38 to i32, !dbg !47
  %40 = getelementptr inbounds nuw i32, ptr addrspace(5) %36, i32 %39, !dbg !48
  store i32 %14, ptr addrspace(5) %40, align 4, !dbg !49, !tbaa !8
  %41 = getelementptr inbounds %struct.Record, ptr addrspace(1) %2, i64 %15, !dbg !50
  call void @llvm.memcpy.p1.p5.i64(ptr addrspace(1) noundef align 8 dereferenceable(32) %41, ptr addrspace(5) noundef align 8 dereferenceable(32) %6, i64 32, i1 false), !dbg !51, !tbaa.struct !42
  %42 = icmp slt i32 %14, %3, !dbg !52
  br i1 %42, label %43, label %73, !dbg !52

43:                                               ; preds = %4
  %44 = icmp eq i32 %33, 0, !dbg !53
  %45 = zext nneg i16 %38 to i64, !dbg !48
  %46 = sub nsw i32 63, %7, !dbg !54
  %47 = getelementptr inbounds float, ptr addrspace(3) @records.tile, i32 %46, !dbg !55
  %48 = load float, ptr addrspace(3) %47, align 4, !dbg !55, !tbaa !28
  switch i16 %28, label %53 [
    i16 0, label %54
    i16 1, label %49
    i16 3, label %51
  ], !dbg !56

49:                                               ; preds = %43
  %50 = fneg float %48, !dbg !59
  br label %54, !dbg !60

51:                                               ; preds = %43
  %52 = fmul float %48, %48, !dbg !61
  br label %54, !dbg !62

53:                                               ; preds = %43
  br label %54, !dbg !63

54:                                               ; preds = %43, %49, %51, %53
  %55 = phi float [ 7.000000e+00, %53 ], [ %52, %51 ], [ %50, %49 ], [ %48, %43 ], !dbg !64
  %56 = getelementptr inbounds nuw [3 x float], ptr addrspace(4) @table, i64 %34, !dbg !65
  %57 = getelementptr inbounds nuw float, ptr addrspace(4) %56, i64 %45, !dbg !65
  %58 = load float, ptr addrspace(4) %57, align 4, !dbg !65, !tbaa !28
  %59 = fadd float %55, %58, !dbg !66
  %60 = getelementptr inbounds nuw i8, ptr addrspace(4) @word, i64 %45, !dbg !67
  %61 = load i8, ptr addrspace(4) %60, align 1, !dbg !67, !tbaa !43
  %62 = sitofp i8 %61 to float, !dbg !67
  %63 = fadd float %59, %62, !dbg !68
  %64 = load float, ptr addrspace(3) getelementptr inbounds nuw (i8, ptr addrspace(3) @records.tile, i32 4), align 4, !dbg !69
  %65 = select i1 %44, float %20, float %64, !dbg !69
  %66 = fadd float %63, %65, !dbg !70
  %67 = tail call align 4 dereferenceable(64) ptr addrspace(4) @llvm.amdgcn.dispatch.ptr(), !dbg !71
  %68 = getelementptr inbounds nuw i8, ptr addrspace(4) %67, i64 12, !dbg !71
  %69 = load i32, ptr addrspace(4) %68, align 4, !dbg !71, !range !72, !invariant.load !14
  %70 = uitofp i32 %69 to float, !dbg !71
  %71 = fadd float %66, %70, !dbg !73
  %72 = getelementptr inbounds float, ptr addrspace(1) %1, i64 %15, !dbg !74
  store float %71, ptr addrspace(1) %72, align 4, !dbg !75, !tbaa !28
  br label %73, !dbg !74

73:                                               ; preds = %4, %54
  call void @llvm.lifetime.end.p5(ptr addrspace(5) %6) #8, !dbg !76
  call void @llvm.lifetime.end.p5(ptr addrspace(5) %5) #8, !dbg !76
  ret void, !dbg !77
}

; Function Attrs: alwaysinline convergent mustprogress nofree norecurse nounwind willreturn
define protected void @__clang_ocl_kern_imp_records(ptr addrspace(1) noundef readonly align 4 captures(none) %0, ptr addrspace(1) noundef writeonly align 4 captures(none) %1, ptr addrspace(1) noundef writeonly align 8 captures(none) %2, i32 noundef %3) local_unnamed_addr #1 !dbg !20 !kernel_arg_addr_space !15 !kernel_arg_access_qual !16 !kernel_arg_type !17 !kernel_arg_base_type !17 !kernel_arg_type_qual !18 {
  %5 = alloca [5 x float], align 4, addrspace(5)
  %6 = alloca %struct.Record, align 8, addrspace(5)
  %7 = tail call i32 @llvm.amdgcn.workitem.id.x(), !dbg !78
  %8 = tail call i32 @llvm.amdgcn.workgroup.id.x(), !dbg !79
  %9 = tail call align 8 dereferenceable(256) ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr(), !dbg !80
  %10 = getelementptr inbounds nuw i8, ptr addrspace(4) %9, i64 12, !dbg !80
  %11 = load i16, ptr addrspace(4) %10, align 4, !dbg !80, !range !24, !invariant.load !14, !noundef !14
  %12 = zext nneg i16 %11 to i32, !dbg !80
  %13 = mul i32 %8, %12, !dbg !81
  %14 = add i32 %13, %7, !dbg !82
  call void @llvm.lifetime.start.p5(ptr addrspace(5) %5) #8, !dbg !83
  %15 = sext i32 %14 to i64
  %16 = getelementptr inbounds float, ptr addrspace(1) %0, i64 %15
  %17 = load float, ptr addrspace(1) %16, align 4, !tbaa !28
  %18 = tail call float @llvm.fmuladd.f32(float %17, float 0.000000e+00, float 0.000000e+00), !dbg !84
  store float %18, ptr addrspace(5) %5, align 4, !dbg !84, !tbaa !28
  %19 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 4, !dbg !85
  %20 = fadd float %17, 0.000000e+00, !dbg !84
  store float %20, ptr addrspace(5) %19, align 4, !dbg !84, !tbaa !28
  %21 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 8, !dbg !85
  %22 = insertelement <2 x float> poison, float %17, i64 0, !dbg !84
  %23 = shufflevector <2 x float> %22, <2 x float> poison, <2 x i32> zeroinitializer, !dbg !84
  %24 = tail call <2 x float> @llvm.fmuladd.v2f32(<2 x float> %23, <2 x float> <float 2.000000e+00, float 3.000000e+00>, <2 x float> zeroinitializer), !dbg !84
  store <2 x float> %24, ptr addrspace(5) %21, align 4, !dbg !84, !tbaa !28
  %25 = getelementptr inbounds nuw i8, ptr addrspace(5) %5, i32 16, !dbg !85
  %26 = tail call float @llvm.fmuladd.f32(float %17, float 4.000000e+00, float 0.000000e+00), !dbg !84
  store float %26, ptr addrspace(5) %25, align 4, !dbg !84, !tbaa !28
  %27 = trunc nuw nsw i32 %7 to i16, !dbg !86
  %28 = urem i16 %27, 5, !dbg !86
  %29 = zext nneg i16 %28 to i32, !dbg !86
  %30 = getelementptr inbounds nuw float, ptr addrspace(5) %5, i32 %29, !dbg !87
  %31 = load float, ptr addrspace(5) %30, align 4, !dbg !87, !tbaa !28
  %32 = getelementptr inbounds nuw float, ptr addrspace(3) @records.tile, i32 %7, !dbg !88
  store float %31, ptr addrspace(3) %32, align 4, !dbg !89, !tbaa !28
  fence syncscope("workgroup") release, !dbg !90
  tail call void @llvm.amdgcn.s.barrier(), !dbg !91
  fence syncscope("workgroup") acquire, !dbg !92
  call void @llvm.lifetime.start.p5(ptr addrspace(5) %6) #8, !dbg !93
  %33 = and i32 %7, 1, !dbg !94
  %34 = zext nneg i32 %33 to i64, !dbg !95
  %35 = getelementptr inbounds nuw %struct.Record, ptr addrspace(4) @originals, i64 %34, !dbg !95
  call void @llvm.memcpy.p5.p4.i64(ptr addrspace(5) noundef align 8 dereferenceable(32) %6, ptr addrspace(4) noundef align 8 dereferenceable(32) %35, i64 32, i1 false), !dbg !95, !tbaa.struct !42
  %36 = getelementptr inbounds nuw i8, ptr addrspace(5) %6, i32 4, !dbg !96
  %37 = trunc nuw nsw i32 %7 to i16, !dbg !97
  %38 = urem i16 %37, 3, !dbg !97
  %39 = zext nneg i16 %38 to i32, !dbg !97
  %40 = getelementptr inbounds nuw i32, ptr addrspace(5) %36, i32 %39, !dbg !98
  store i32 %14, ptr addrspace(5) %40, align 4, !dbg !99, !tbaa !8
  %41 = getelementptr inbounds %struct.Record, ptr addrspace(1) %2, i64 %15, !dbg !100
  call void @llvm.memcpy.p1.p5.i64(ptr addrspace(1) noundef align 8 dereferenceable(32) %41, ptr addrspace(5) noundef align 8 dereferenceable(32) %6, i64 32, i1 false), !dbg !101, !tbaa.struct !42
  %42 = icmp slt i32 %14, %3, !dbg !102
  br i1 %42, label %43, label %73, !dbg !102

43:                                               ; preds = %4
  %44 = icmp eq i32 %33, 0, !dbg !103
  %45 = zext nneg i16 %38 to i64, !dbg !98
  %46 = sub nsw i32 63, %7, !dbg !104
  %47 = getelementptr inbounds float, ptr addrspace(3) @records.tile, i32 %46, !dbg !105
  %48 = load float, ptr addrspace(3) %47, align 4, !dbg !105, !tbaa !28
  switch i16 %28, label %53 [
    i16 0, label %54
    i16 1, label %49
    i16 3, label %51
  ], !dbg !106

49:                                               ; preds = %43
  %50 = fneg float %48, !dbg !108
  br label %54, !dbg !109

51:                                               ; preds = %43
  %52 = fmul float %48, %48, !dbg !110
  br label %54, !dbg !111

53:                                               ; preds = %43
  br label %54, !dbg !112

54:                                               ; preds = %43, %49, %51, %53
  %55 = phi float [ 7.000000e+00, %53 ], [ %52, %51 ], [ %50, %49 ], [ %48, %43 ], !dbg !113
  %56 = getelementptr inbounds nuw [3 x float], ptr addrspace(4) @table, i64 %34, !dbg !114
  %57 = getelementptr inbounds nuw float, ptr addrspace(4) %56, i64 %45, !dbg !114
  %58 = load float, ptr addrspace(4) %57, align 4, !dbg !114, !tbaa !28
  %59 = fadd float %55, %58, !dbg !115
  %60 = getelementptr inbounds nuw i8, ptr addrspace(4) @word, i64 %45, !dbg !116
  %61 = load i8, ptr addrspace(4) %60, align 1, !dbg !116, !tbaa !43
  %62 = sitofp i8 %61 to float, !dbg !116
  %63 = fadd float %59, %62, !dbg !117
  %64 = load float, ptr addrspace(3) getelementptr inbounds nuw (i8, ptr addrspace(3) @records.tile, i32 4), align 4, !dbg !118
  %65 = select i1 %44, float %20, float %64, !dbg !118
  %66 = fadd float %63, %65, !dbg !119
  %67 = tail call align 4 dereferenceable(64) ptr addrspace(4) @llvm.amdgcn.dispatch.ptr(), !dbg !120
  %68 = getelementptr inbounds nuw i8, ptr addrspace(4) %67, i64 12, !dbg !120
  %69 = load i32, ptr addrspace(4) %68, align 4, !dbg !120, !range !72, !invariant.load !14
  %70 = uitofp i32 %69 to float, !dbg !120
  %71 = fadd float %66, %70, !dbg !121
  %72 = getelementptr inbounds float, ptr addrspace(1) %1, i64 %15, !dbg !122
  store float %71, ptr addrspace(1) %72, align 4, !dbg !123, !tbaa !28
  br label %73, !dbg !122

73:                                               ; preds = %54, %4
  call void @llvm.lifetime.end.p5(ptr addrspace(5) %6) #8, !dbg !124
  call void @llvm.lifetime.end.p5(ptr addrspace(5) %5) #8, !dbg !124
  ret void, !dbg !124
}

; Function Attrs: mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.start.p5(ptr addrspace(5) captures(none)) #2

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #3

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef i32 @llvm.amdgcn.workgroup.id.x() #3

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef align 4 ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr() #3

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.fmuladd.f32(float, float, float) #4

; Function Attrs: mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.end.p5(ptr addrspace(5) captures(none)) #2

; Function Attrs: convergent mustprogress nocallback nofree nounwind willreturn
declare void @llvm.amdgcn.s.barrier() #5

; Function Attrs: mustprogress nocallback nofree nounwind willreturn memory(argmem: readwrite)
declare void @llvm.memcpy.p5.p4.i64(ptr addrspace(5) noalias writeonly captures(none), ptr addrspace(4) noalias readonly captures(none), i64, i1 immarg) #6

; Function Attrs: mustprogress nocallback nofree nounwind willreturn memory(argmem: readwrite)
declare void @llvm.memcpy.p1.p5.i64(ptr addrspace(1) noalias writeonly captures(none), ptr addrspace(5) noalias readonly captures(none), i64, i1 immarg) #6

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef nonnull align 4 ptr addrspace(4) @llvm.amdgcn.dispatch.ptr() #3

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare <2 x float> @llvm.fmuladd.v2f32(<2 x float>, <2 x float>, <2 x float>) #7

attributes #0 = { convergent mustprogress nofree norecurse nounwind willreturn "amdgpu-agpr-alloc"="0" "amdgpu-flat-work-group-size"="1,256" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx942" "target-features"="+16-bit-insts,+atomic-buffer-global-pk-add-f16-insts,+atomic-ds-pk-add-16-insts,+atomic-fadd-rtn-insts,+atomic-flat-pk-add-16-insts,+atomic-fmin-fmax-global-f64,+atomic-global-pk-add-bf16-inst,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot1-insts,+dot10-insts,+dot2-insts,+dot3-insts,+dot4-insts,+dot5-insts,+dot6-insts,+dot7-insts,+dpp,+fp8-conversion-insts,+fp8-insts,+gfx8-insts,+gfx9-insts,+gfx90a-insts,+gfx940-insts,+lerp-inst,+mai-insts,+qsad-insts,+s-memrealtime,+s-memtime-inst,+sad-insts,+wavefrontsize64,+xf32-insts" "uniform-work-group-size"="false" }
attributes #1 = { alwaysinline convergent mustprogress nofree norecurse nounwind willreturn "amdgpu-agpr-alloc"="0" "amdgpu-flat-work-group-size"="1,256" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx942" "target-features"="+16-bit-insts,+atomic-buffer-global-pk-add-f16-insts,+atomic-ds-pk-add-16-insts,+atomic-fadd-rtn-insts,+atomic-flat-pk-add-16-insts,+atomic-fmin-fmax-global-f64,+atomic-global-pk-add-bf16-inst,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot1-insts,+dot10-insts,+dot2-insts,+dot3-insts,+dot4-insts,+dot5-insts,+dot6-insts,+dot7-insts,+dpp,+fp8-conversion-insts,+fp8-insts,+gfx8-insts,+gfx9-insts,+gfx90a-insts,+gfx940-insts,+lerp-inst,+mai-insts,+qsad-insts,+s-memrealtime,+s-memtime-inst,+sad-insts,+wavefrontsize64,+xf32-insts" "uniform-work-group-size"="false" }
attributes #2 = { mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #3 = { mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #4 = { mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #5 = { convergent mustprogress nocallback nofree nounwind willreturn }
attributes #6 = { mustprogress nocallback nofree nounwind willreturn memory(argmem: readwrite) }
attributes #7 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #8 = { nounwind }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4, !5, !6}
!opencl.ocl.version = !{!7}
!llvm.errno.tbaa = !{!8}

!0 = distinct !DICompileUnit(language: DW_LANG_OpenCL, file: !1, isOptimized: true, runtimeVersion: 0, emissionKind: LineTablesOnly, splitDebugInlining: false, nameTableKind: None)
!1 = !DIFile(filename: "records.cl", directory: ".", checksumkind: CSK_MD5, checksum: "2e153e545e3d0b8b427ba243643f321b")
!2 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = !{i32 2, !"Debug Info Version", i32 3}
!5 = !{i32 1, !"wchar_size", i32 4}
!6 = !{i32 8, !"PIC Level", i32 2}
!7 = !{i32 2, i32 0}
!8 = !{!9, !9, i64 0}
!9 = !{!"int", !10, i64 0}
!10 = !{!"omnipotent char", !11, i64 0}
!11 = !{!"Simple C/C++ TBAA"}
!12 = distinct !DISubprogram(name: "records", scope: !1, file: !1, line: 12, type: !13, scopeLine: 12, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!13 = !DISubroutineType(types: !14)
!14 = !{}
!15 = !{i32 1, i32 1, i32 1, i32 0}
!16 = !{!"none", !"none", !"none", !"none"}
!17 = !{!"float*", !"float*", !"Record*", !"int"}
!18 = !{!"const", !"", !"", !""}
!19 = !DILocation(line: 14, column: 11, scope: !20, inlinedAt: !21)
!20 = distinct !DISubprogram(name: "records", scope: !1, file: !1, line: 12, type: !13, scopeLine: 12, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!21 = distinct !DILocation(line: 12, column: 94, scope: !12)
!22 = !DILocation(line: 15, column: 11, scope: !20, inlinedAt: !21)
!23 = !DILocation(line: 15, column: 47, scope: !20, inlinedAt: !21)
!24 = !{i16 1, i16 1025}
!25 = !DILocation(line: 15, column: 45, scope: !20, inlinedAt: !21)
!26 = !DILocation(line: 15, column: 83, scope: !20, inlinedAt: !21)
!27 = !DILocation(line: 16, column: 3, scope: !20, inlinedAt: !21)
!28 = !{!29, !29, i64 0}
!29 = !{!"float", !10, i64 0}
!30 = !DILocation(line: 17, column: 44, scope: !20, inlinedAt: !21)
!31 = !DILocation(line: 17, column: 31, scope: !20, inlinedAt: !21)
!32 = !DILocation(line: 18, column: 25, scope: !20, inlinedAt: !21)
!33 = !DILocation(line: 18, column: 13, scope: !20, inlinedAt: !21)
!34 = !DILocation(line: 18, column: 3, scope: !20, inlinedAt: !21)
!35 = !DILocation(line: 18, column: 11, scope: !20, inlinedAt: !21)
!36 = !DILocation(line: 19, column: 26, scope: !20, inlinedAt: !21)
!37 = !DILocation(line: 20, column: 3, scope: !20, inlinedAt: !21)
!38 = !DILocation(line: 21, column: 26, scope: !20, inlinedAt: !21)
!39 = !DILocation(line: 22, column: 3, scope: !20, inlinedAt: !21)
!40 = !DILocation(line: 22, column: 28, scope: !20, inlinedAt: !21)
!41 = !DILocation(line: 22, column: 16, scope: !20, inlinedAt: !21)
!42 = !{i64 0, i64 4, !28, i64 4, i64 12, !43, i64 16, i64 1, !43, i64 24, i64 8, !44}
!43 = !{!10, !10, i64 0}
!44 = !{!45, !45, i64 0}
!45 = !{!"double", !10, i64 0}
!46 = !DILocation(line: 23, column: 7, scope: !20, inlinedAt: !21)
!47 = !DILocation(line: 23, column: 11, scope: !20, inlinedAt: !21)
!48 = !DILocation(line: 23, column: 3, scope: !20, inlinedAt: !21)
!49 = !DILocation(line: 23, column: 16, scope: !20, inlinedAt: !21)
!50 = !DILocation(line: 24, column: 3, scope: !20, inlinedAt: !21)
!51 = !DILocation(line: 24, column: 15, scope: !20, inlinedAt: !21)
!52 = !DILocation(line: 26, column: 9, scope: !20, inlinedAt: !21)
!53 = !DILocation(line: 25, column: 21, scope: !20, inlinedAt: !21)
!54 = !DILocation(line: 27, column: 34, scope: !20, inlinedAt: !21)
!55 = !DILocation(line: 27, column: 26, scope: !20, inlinedAt: !21)
!56 = !DILocation(line: 9, column: 3, scope: !57, inlinedAt: !58)
!57 = distinct !DISubprogram(name: "pick", scope: !1, file: !1, line: 8, type: !13, scopeLine: 8, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!58 = distinct !DILocation(line: 27, column: 14, scope: !20, inlinedAt: !21)
!59 = !DILocation(line: 9, column: 49, scope: !57, inlinedAt: !58)
!60 = !DILocation(line: 9, column: 42, scope: !57, inlinedAt: !58)
!61 = !DILocation(line: 9, column: 70, scope: !57, inlinedAt: !58)
!62 = !DILocation(line: 9, column: 61, scope: !57, inlinedAt: !58)
!63 = !DILocation(line: 9, column: 84, scope: !57, inlinedAt: !58)
!64 = !DILocation(line: 9, scope: !57, inlinedAt: !58)
!65 = !DILocation(line: 27, column: 42, scope: !20, inlinedAt: !21)
!66 = !DILocation(line: 27, column: 40, scope: !20, inlinedAt: !21)
!67 = !DILocation(line: 27, column: 64, scope: !20, inlinedAt: !21)
!68 = !DILocation(line: 27, column: 62, scope: !20, inlinedAt: !21)
!69 = !DILocation(line: 27, column: 78, scope: !20, inlinedAt: !21)
!70 = !DILocation(line: 27, column: 76, scope: !20, inlinedAt: !21)
!71 = !DILocation(line: 27, column: 90, scope: !20, inlinedAt: !21)
!72 = !{i32 1, i32 0}
!73 = !DILocation(line: 27, column: 88, scope: !20, inlinedAt: !21)
!74 = !DILocation(line: 27, column: 5, scope: !20, inlinedAt: !21)
!75 = !DILocation(line: 27, column: 12, scope: !20, inlinedAt: !21)
!76 = !DILocation(line: 28, column: 1, scope: !20, inlinedAt: !21)
!77 = !DILocation(line: 28, column: 1, scope: !12)
!78 = !DILocation(line: 14, column: 11, scope: !20)
!79 = !DILocation(line: 15, column: 11, scope: !20)
!80 = !DILocation(line: 15, column: 47, scope: !20)
!81 = !DILocation(line: 15, column: 45, scope: !20)
!82 = !DILocation(line: 15, column: 83, scope: !20)
!83 = !DILocation(line: 16, column: 3, scope: !20)
!84 = !DILocation(line: 17, column: 44, scope: !20)
!85 = !DILocation(line: 17, column: 31, scope: !20)
!86 = !DILocation(line: 18, column: 25, scope: !20)
!87 = !DILocation(line: 18, column: 13, scope: !20)
!88 = !DILocation(line: 18, column: 3, scope: !20)
!89 = !DILocation(line: 18, column: 11, scope: !20)
!90 = !DILocation(line: 19, column: 26, scope: !20)
!91 = !DILocation(line: 20, column: 3, scope: !20)
!92 = !DILocation(line: 21, column: 26, scope: !20)
!93 = !DILocation(line: 22, column: 3, scope: !20)
!94 = !DILocation(line: 22, column: 28, scope: !20)
!95 = !DILocation(line: 22, column: 16, scope: !20)
!96 = !DILocation(line: 23, column: 7, scope: !20)
!97 = !DILocation(line: 23, column: 11, scope: !20)
!98 = !DILocation(line: 23, column: 3, scope: !20)
!99 = !DILocation(line: 23, column: 16, scope: !20)
!100 = !DILocation(line: 24, column: 3, scope: !20)
!101 = !DILocation(line: 24, column: 15, scope: !20)
!102 = !DILocation(line: 26, column: 9, scope: !20)
!103 = !DILocation(line: 25, column: 21, scope: !20)
!104 = !DILocation(line: 27, column: 34, scope: !20)
!105 = !DILocation(line: 27, column: 26, scope: !20)
!106 = !DILocation(line: 9, column: 3, scope: !57, inlinedAt: !107)
!107 = distinct !DILocation(line: 27, column: 14, scope: !20)
!108 = !DILocation(line: 9, column: 49, scope: !57, inlinedAt: !107)
!109 = !DILocation(line: 9, column: 42, scope: !57, inlinedAt: !107)
!110 = !DILocation(line: 9, column: 70, scope: !57, inlinedAt: !107)
!111 = !DILocation(line: 9, column: 61, scope: !57, inlinedAt: !107)
!112 = !DILocation(line: 9, column: 84, scope: !57, inlinedAt: !107)
!113 = !DILocation(line: 9, scope: !57, inlinedAt: !107)
!114 = !DILocation(line: 27, column: 42, scope: !20)
!115 = !DILocation(line: 27, column: 40, scope: !20)
!116 = !DILocation(line: 27, column: 64, scope: !20)
!117 = !DILocation(line: 27, column: 62, scope: !20)
!118 = !DILocation(line: 27, column: 78, scope: !20)
!119 = !DILocation(line: 27, column: 76, scope: !20)
!120 = !DILocation(line: 27, column: 90, scope: !20)
!121 = !DILocation(line: 27, column: 88, scope: !20)
!122 = !DILocation(line: 27, column: 5, scope: !20)
!123 = !DILocation(line: 27, column: 12, scope: !20)
!124 = !DILocation(line: 28, column: 1, scope: !20)
