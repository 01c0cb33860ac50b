; Tests put a RUN line in front. Each flag of it changes the figures.
define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  %i = call i32 @llvm.amdgcn.workitem.id.x()
  %a = getelementptr <4 x i64>, ptr addrspace(1) %p, i32 %i
  %b = getelementptr <4 x i64>, ptr addrspace(1) %q, i32 %i
  %x = load <4 x i64>, ptr addrspace(1) %a
  %y = load <4 x i64>, ptr addrspace(1) %b
  %z = sdiv <4 x i64> %x, %y
  store <4 x i64> %z, ptr addrspace(1) %a
  ret void
}
