target triple = "amdgcn-amd-amdhsa"
define internal void @body(ptr addrspace(1) %p) #1 {
  %a = load volatile <32 x float>, ptr addrspace(1) %p
  %b = load volatile <32 x float>, ptr addrspace(1) %p
  %c = load volatile <32 x float>, ptr addrspace(1) %p
  %d = load volatile <32 x float>, ptr addrspace(1) %p
  store volatile <32 x float> %a, ptr addrspace(1) %p
  store volatile <32 x float> %b, ptr addrspace(1) %p
  store volatile <32 x float> %c, ptr addrspace(1) %p
  store volatile <32 x float> %d, ptr addrspace(1) %p
  ret void
}
define amdgpu_kernel void @launcher(ptr addrspace(1) %p) #0 {
  call void @body(ptr addrspace(1) %p)
  ret void
}
attributes #0 = { "target-cpu"="gfx90a" "amdgpu-flat-work-group-size"="1,256" }
attributes #1 = { noinline "target-cpu"="gfx90a" "amdgpu-flat-work-group-size"="1,256" }
