; Inline asm, a call, a stack object, an atomic, 16-bit values and a block with a space in its name.
target triple = "amdgcn-amd-amdhsa"
@lds = internal addrspace(3) global [64 x float] poison
declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.s.barrier()
declare void @llvm.amdgcn.sched.barrier(i32)
declare void @llvm.amdgcn.sched.group.barrier(i32, i32, i32)
declare void @llvm.amdgcn.s.sleep(i32)
declare void @llvm.amdgcn.s.setreg(i32, i32)
declare i32 @llvm.amdgcn.update.dpp.i32(i32, i32, i32, i32, i32, i1)
declare float @llvm.sqrt.f32(float)
define float @helper(float %x, ptr addrspace(5) %p) noinline {
  %v = load volatile float, ptr addrspace(5) %p
  %r = fadd float %x, %v
  ret float %r
}
define amdgpu_kernel void @mixed(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %n, half %h) "amdgpu-flat-work-group-size"="1,256" {
entry:
  %slot = alloca [8 x float], addrspace(5)
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr float, ptr addrspace(1) %in, i32 %id
  br label %for.body
for.body:
  %i = phi i32 [0, %entry], [%next, %"odd name"]
  %acc = phi float [0.0, %entry], [%sum, %"odd name"]
  %hacc = phi half [0.0, %entry], [%hs, %"odd name"]
  %v = load volatile float, ptr addrspace(1) %p
  %hv = load volatile half, ptr addrspace(1) %p
  %hs = fmul half %hv, %hacc
  %a = call float asm sideeffect "v_add_f32 $0, $1, $2 ; {x} \0A\09s_nop $3", "=&v,v,s,i,~{vcc},~{v7},~{memory}"(float %v, i32 %n, i32 2)
  %t = call float asm "v_mov_b32 $0, $1", "=v,0"(float %a)
  %two = call {i64, i32} asm "; two $0 $1", "=s,={v3}"()
  %e = extractvalue {i64, i32} %two, 1
  %d = call i32 @llvm.amdgcn.update.dpp.i32(i32 %e, i32 %id, i32 1, i32 15, i32 15, i1 false)
  %q = getelementptr float, ptr addrspace(3) @lds, i32 %d
  store float %t, ptr addrspace(3) %q
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  call void @llvm.amdgcn.sched.barrier(i32 0)
  call void @llvm.amdgcn.sched.group.barrier(i32 2, i32 1, i32 0)
  call void @llvm.amdgcn.s.sleep(i32 1)
  %old = atomicrmw add ptr addrspace(1) %out, i32 %d syncscope("agent") seq_cst
  %c = icmp ult i32 %id, %old
  br i1 %c, label %if.then, label %"odd name"
if.then:
  %s = getelementptr float, ptr addrspace(5) %slot, i32 %i
  store float %v, ptr addrspace(5) %s
  %called = call float @helper(float %t, ptr addrspace(5) %slot)
  br label %"odd name"
"odd name":
  %x = phi float [%called, %if.then], [%a, %for.body]
  %sq = call float @llvm.sqrt.f32(float %x)
  %sum = fadd float %acc, %sq
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %for.body, label %exit
exit:
  store float %sum, ptr addrspace(1) %p
  store half %hs, ptr addrspace(1) %out
  ret void
}
