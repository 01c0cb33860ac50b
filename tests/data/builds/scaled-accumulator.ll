; Scales its accumulator between matrix instructions.
; This is talk, and no command: llc -mcpu=gfx942 -amdgpu-mfma-vgpr-form
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @scaled(ptr addrspace(1) %data, i32 %trips, float %weight) #0 {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  br label %again

again:
  %trip = phi i32 [ %lane, %entry ], [ %following, %again ]
  %sum = phi <32 x float> [ zeroinitializer, %entry ], [ %more, %again ]
  %from = getelementptr float, ptr addrspace(1) %data, i32 %trip
  %factor = load float, ptr addrspace(1) %from
  %first = insertelement <32 x float> poison, float %factor, i32 0
  %factors = shufflevector <32 x float> %first, <32 x float> poison, <32 x i32> zeroinitializer
  %scaled = fmul <32 x float> %sum, %factors
  %more = call <32 x float> @llvm.amdgcn.mfma.f32.32x32x1f32(float %factor, float %weight, <32 x float> %scaled, i32 0, i32 0, i32 0)
  %following = add i32 %trip, 64
  %goes_on = icmp slt i32 %following, %trips
  br i1 %goes_on, label %again, label %end

end:
  %to = getelementptr <32 x float>, ptr addrspace(1) %data, i32 %lane
  store <32 x float> %more, ptr addrspace(1) %to
  ret void
}

attributes #0 = { "target-cpu"="gfx942" "amdgpu-flat-work-group-size"="1,256" }
