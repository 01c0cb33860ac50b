; An array of 32 registers with a variable index. LLVM 22 promotes it, and LLVM 21 allowed only 16.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @ring(ptr addrspace(1) %data, i32 %count) #0 {
entry:
  %ring = alloca [16 x double], align 8, addrspace(5)
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  br label %fill

fill:
  %next = phi i32 [ %lane, %entry ], [ %after, %fill ]
  %from = getelementptr double, ptr addrspace(1) %data, i32 %next
  %value = load double, ptr addrspace(1) %from
  %slot = and i32 %next, 15
  %into = getelementptr [16 x double], ptr addrspace(5) %ring, i32 0, i32 %slot
  store double %value, ptr addrspace(5) %into
  %after = add i32 %next, 1
  %goes_on = icmp slt i32 %after, %count
  br i1 %goes_on, label %fill, label %end

end:
  %wanted = and i32 %count, 15
  %kept = getelementptr [16 x double], ptr addrspace(5) %ring, i32 0, i32 %wanted
  %result = load double, ptr addrspace(5) %kept
  store double %result, ptr addrspace(1) %from
  ret void
}

attributes #0 = { "target-cpu"="gfx90a" "amdgpu-flat-work-group-size"="1,512" }
