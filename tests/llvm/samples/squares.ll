; ModuleID = 'squares.hip'
source_filename = "squares.hip"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

%struct.Options = type { i32, float }

$_Z6squareIfET_S0_ = comdat any

@bias = protected addrspace(1) externally_initialized global i32 5, align 4
@partial = external hidden addrspace(3) global [0 x float], align 4
@.str = private unnamed_addr addrspace(4) constant [10 x i8] c"workgroup\00", align 1
@__hip_cuid_203fe1add2c2eeb4 = addrspace(1) global i8 0
@llvm.compiler.used = appending addrspace(1) global [2 x ptr] [ptr addrspacecast (ptr addrspace(1) @bias to ptr), ptr addrspacecast (ptr addrspace(1) @__hip_cuid_203fe1add2c2eeb4 to ptr)], section "llvm.metadata"

; Function Attrs: convergent mustprogress noinline norecurse nounwind optnone
define protected amdgpu_kernel void @squares(ptr addrspace(1) noundef %0, ptr addrspace(1) noundef %1, ptr addrspace(1) noundef %2, ptr addrspace(4) noundef byref(%struct.Options) align 4 %3) #0 {
  %5 = alloca ptr, align 8, addrspace(5)
  %6 = alloca ptr, align 8, addrspace(5)
  %7 = alloca ptr, align 8, addrspace(5)
  %8 = alloca %struct.Options, align 4, addrspace(5)
  %9 = alloca ptr, align 8, addrspace(5)
  %10 = alloca ptr, align 8, addrspace(5)
  %11 = alloca ptr, align 8, addrspace(5)
  %12 = alloca i32, align 4, addrspace(5)
  %13 = alloca i32, align 4, addrspace(5)
  %14 = alloca i32, align 4, addrspace(5)
  %15 = alloca i32, align 4, addrspace(5)
  %16 = alloca i32, align 4, addrspace(5)
  %17 = alloca i32, align 4, addrspace(5)
  %18 = alloca i8, align 1, addrspace(5)
  %19 = addrspacecast ptr addrspace(5) %5 to ptr
  %20 = addrspacecast ptr addrspace(5) %6 to ptr
  %21 = addrspacecast ptr addrspace(5) %7 to ptr
  %22 = addrspacecast ptr addrspace(5) %8 to ptr
  %23 = addrspacecast ptr addrspace(5) %9 to ptr
  %24 = addrspacecast ptr addrspace(5) %10 to ptr
  %25 = addrspacecast ptr addrspace(5) %11 to ptr
  %26 = addrspacecast ptr addrspace(5) %12 to ptr
  %27 = addrspacecast ptr addrspace(5) %13 to ptr
  %28 = addrspacecast ptr addrspace(5) %14 to ptr
  %29 = addrspacecast ptr addrspace(5) %15 to ptr
  %30 = addrspacecast ptr addrspace(5) %16 to ptr
  %31 = addrspacecast ptr addrspace(5) %17 to ptr
  %32 = addrspacecast ptr addrspace(5) %18 to ptr
  store ptr addrspace(1) %0, ptr %19, align 8
  %33 = load ptr, ptr %19, align 8
  store ptr addrspace(1) %1, ptr %20, align 8
  %34 = load ptr, ptr %20, align 8
  store ptr addrspace(1) %2, ptr %21, align 8
  %35 = load ptr, ptr %21, align 8
  call void @llvm.memcpy.p0.p4.i64(ptr align 4 %22, ptr addrspace(4) align 4 %3, i64 8, i1 false)
  store ptr %33, ptr %23, align 8
  store ptr %34, ptr %24, align 8
  store ptr %35, ptr %25, align 8
  %36 = call i32 @llvm.amdgcn.workitem.id.x()
  store i32 %36, ptr %26, align 4
  %37 = call i32 @llvm.amdgcn.workgroup.id.x()
  %38 = call align 8 dereferenceable(256) ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %39 = getelementptr i8, ptr addrspace(4) %38, i32 12
  %40 = load i16, ptr addrspace(4) %39, align 2, !range !5, !invariant.load !6, !noundef !6
  %41 = zext i16 %40 to i32
  %42 = mul i32 %37, %41
  %43 = load i32, ptr %26, align 4
  %44 = add i32 %42, %43
  store i32 %44, ptr %27, align 4
  %45 = load i32, ptr %27, align 4
  %46 = getelementptr inbounds nuw %struct.Options, ptr %22, i32 0, i32 0
  %47 = load i32, ptr %46, align 4
  %48 = icmp slt i32 %45, %47
  br i1 %48, label %49, label %59

49:                                               ; preds = %4
  %50 = load ptr, ptr %23, align 8
  %51 = load i32, ptr %27, align 4
  %52 = sext i32 %51 to i64
  %53 = getelementptr inbounds float, ptr %50, i64 %52
  %54 = load float, ptr %53, align 4
  %55 = call contract noundef float @_Z6squareIfET_S0_(float noundef %54) #5
  %56 = getelementptr inbounds nuw %struct.Options, ptr %22, i32 0, i32 1
  %57 = load float, ptr %56, align 4
  %58 = fmul contract float %55, %57
  br label %60

59:                                               ; preds = %4
  br label %60

60:                                               ; preds = %59, %49
  %61 = phi contract float [ %58, %49 ], [ 0.000000e+00, %59 ]
  %62 = load i32, ptr %26, align 4
  %63 = sext i32 %62 to i64
  %64 = getelementptr inbounds [0 x float], ptr addrspacecast (ptr addrspace(3) @partial to ptr), i64 0, i64 %63
  store float %61, ptr %64, align 4
  store i32 32, ptr %28, align 4
  br label %65

65:                                               ; preds = %85, %60
  %66 = load i32, ptr %28, align 4
  %67 = icmp ne i32 %66, 0
  br i1 %67, label %68, label %88

68:                                               ; preds = %65
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %69 = load i32, ptr %26, align 4
  %70 = load i32, ptr %28, align 4
  %71 = icmp slt i32 %69, %70
  br i1 %71, label %72, label %84

72:                                               ; preds = %68
  %73 = load i32, ptr %26, align 4
  %74 = load i32, ptr %28, align 4
  %75 = add nsw i32 %73, %74
  %76 = sext i32 %75 to i64
  %77 = getelementptr inbounds [0 x float], ptr addrspacecast (ptr addrspace(3) @partial to ptr), i64 0, i64 %76
  %78 = load float, ptr %77, align 4
  %79 = load i32, ptr %26, align 4
  %80 = sext i32 %79 to i64
  %81 = getelementptr inbounds [0 x float], ptr addrspacecast (ptr addrspace(3) @partial to ptr), i64 0, i64 %80
  %82 = load float, ptr %81, align 4
  %83 = fadd contract float %82, %78
  store float %83, ptr %81, align 4
  br label %84

84:                                               ; preds = %72, %68
  br label %85

85:                                               ; preds = %84
  %86 = load i32, ptr %28, align 4
  %87 = ashr i32 %86, 1
  store i32 %87, ptr %28, align 4
  br label %65, !llvm.loop !7

88:                                               ; preds = %65
  %89 = load i32, ptr %26, align 4
  %90 = icmp ne i32 %89, 0
  br i1 %90, label %100, label %91

91:                                               ; preds = %88
  %92 = load float, ptr addrspacecast (ptr addrspace(3) @partial to ptr), align 4
  %93 = load i32, ptr addrspacecast (ptr addrspace(1) @bias to ptr), align 4
  %94 = sitofp i32 %93 to float
  %95 = fadd contract float %92, %94
  %96 = load ptr, ptr %24, align 8
  %97 = call i32 @llvm.amdgcn.workgroup.id.x()
  %98 = zext i32 %97 to i64
  %99 = getelementptr inbounds nuw float, ptr %96, i64 %98
  store float %95, ptr %99, align 4
  br label %100

100:                                              ; preds = %91, %88
  %101 = load ptr, ptr %25, align 8
  %102 = load atomic i32, ptr %101 monotonic, align 4
  store i32 %102, ptr %30, align 4
  %103 = load i32, ptr %30, align 4
  store i32 %103, ptr %29, align 4
  br label %104

104:                                              ; preds = %124, %100
  %105 = load i32, ptr %26, align 4
  %106 = icmp slt i32 %105, 3
  br i1 %106, label %107, label %122

107:                                              ; preds = %104
  %108 = load ptr, ptr %25, align 8
  %109 = load i32, ptr %29, align 4
  %110 = add nsw i32 %109, 1
  store i32 %110, ptr %31, align 4
  %111 = load i32, ptr %29, align 4
  %112 = load i32, ptr %31, align 4
  %113 = cmpxchg ptr %108, i32 %111, i32 %112 monotonic monotonic, align 4
  %114 = extractvalue { i32, i1 } %113, 0
  %115 = extractvalue { i32, i1 } %113, 1
  br i1 %115, label %117, label %116

116:                                              ; preds = %107
  store i32 %114, ptr %29, align 4
  br label %117

117:                                              ; preds = %116, %107
  %118 = zext i1 %115 to i8
  store i8 %118, ptr %32, align 1
  %119 = load i8, ptr %32, align 1
  %120 = trunc i8 %119 to i1
  %121 = xor i1 %120, true
  br label %122

122:                                              ; preds = %117, %104
  %123 = phi i1 [ false, %104 ], [ %121, %117 ]
  br i1 %123, label %124, label %125

124:                                              ; preds = %122
  br label %104, !llvm.loop !9

125:                                              ; preds = %122
  ret void
}

; Function Attrs: nocallback nofree nounwind willreturn memory(argmem: readwrite)
declare void @llvm.memcpy.p0.p4.i64(ptr noalias writeonly captures(none), ptr addrspace(4) noalias readonly captures(none), i64, i1 immarg) #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #2

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef i32 @llvm.amdgcn.workgroup.id.x() #2

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef align 4 ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr() #2

; Function Attrs: convergent mustprogress noinline nounwind optnone
define linkonce_odr hidden noundef float @_Z6squareIfET_S0_(float noundef %0) #3 comdat {
  %2 = alloca float, align 4, addrspace(5)
  %3 = alloca float, align 4, addrspace(5)
  %4 = addrspacecast ptr addrspace(5) %2 to ptr
  %5 = addrspacecast ptr addrspace(5) %3 to ptr
  store float %0, ptr %5, align 4
  %6 = load float, ptr %5, align 4
  %7 = load float, ptr %5, align 4
  %8 = fmul contract float %6, %7
  ret float %8
}

; Function Attrs: convergent nocallback nofree nounwind willreturn
declare void @llvm.amdgcn.s.barrier() #4

attributes #0 = { convergent mustprogress noinline norecurse nounwind optnone "amdgpu-flat-work-group-size"="1,1024" "frame-pointer"="all" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx1100" "target-features"="+16-bit-insts,+atomic-fadd-rtn-insts,+atomic-fmin-fmax-global-f32,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot10-insts,+dot12-insts,+dot5-insts,+dot7-insts,+dot8-insts,+dot9-insts,+dpp,+gfx10-3-insts,+gfx10-insts,+gfx11-insts,+gfx8-insts,+gfx9-insts,+lerp-inst,+qsad-insts,+sad-insts,+wavefrontsize32" "uniform-work-group-size"="true" }
attributes #1 = { nocallback nofree nounwind willreturn memory(argmem: readwrite) }
attributes #2 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { convergent mustprogress noinline nounwind optnone "frame-pointer"="all" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx1100" "target-features"="+16-bit-insts,+atomic-fadd-rtn-insts,+atomic-fmin-fmax-global-f32,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot10-insts,+dot12-insts,+dot5-insts,+dot7-insts,+dot8-insts,+dot9-insts,+dpp,+gfx10-3-insts,+gfx10-insts,+gfx11-insts,+gfx8-insts,+gfx9-insts,+lerp-inst,+qsad-insts,+sad-insts,+wavefrontsize32" }
attributes #4 = { convergent nocallback nofree nounwind willreturn }
attributes #5 = { convergent nounwind }

!llvm.module.flags = !{!0, !1, !2, !3, !4}

!0 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!1 = !{i32 1, !"amdgpu_printf_kind", !"hostcall"}
!2 = !{i32 1, !"wchar_size", i32 4}
!3 = !{i32 8, !"PIC Level", i32 2}
!4 = !{i32 7, !"frame-pointer", i32 2}
!5 = !{i16 1, i16 1025}
!6 = !{}
!7 = distinct !{!7, !8}
!8 = !{!"llvm.loop.mustprogress"}
!9 = distinct !{!9, !8}
