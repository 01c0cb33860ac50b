"""Fused MoE gate/up GEMM with SwiGLU, compiled ahead of time for gfx942 and two waves per EU. It prints its scratch."""

import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def moe_swiglu(
    A,
    Wg,
    Wu,
    C,
    Sorted,
    Experts,
    TopkW,
    N,
    K,
    n_valid,
    stride_am,
    stride_we,
    stride_wn,
    stride_cm,
    TOPK: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    pid_m = tl.program_id(0)
    pid_n = tl.program_id(1)
    token = tl.load(Sorted + pid_m * BM + tl.arange(0, BM))
    token_mask = token < n_valid
    expert = tl.load(Experts + pid_m).to(tl.int64)
    offs_n = pid_n * BN + tl.arange(0, BN)
    offs_k = tl.arange(0, BK)
    a_ptrs = A + (token[:, None] // TOPK) * stride_am + offs_k[None, :]
    w_offs = expert * stride_we + offs_n[None, :] * stride_wn + offs_k[:, None]
    g_ptrs = Wg + w_offs
    u_ptrs = Wu + w_offs
    gate = tl.zeros((BM, BN), tl.float32)
    up = tl.zeros((BM, BN), tl.float32)
    for k in range(0, tl.cdiv(K, BK)):
        k_mask = offs_k < K - k * BK
        a = tl.load(a_ptrs, mask=token_mask[:, None] & k_mask[None, :], other=0.0)
        g = tl.load(g_ptrs, mask=k_mask[:, None], other=0.0)
        u = tl.load(u_ptrs, mask=k_mask[:, None], other=0.0)
        gate = tl.dot(a, g, gate)
        up = tl.dot(a, u, up)
        a_ptrs += BK
        g_ptrs += BK
        u_ptrs += BK
    weight = tl.load(TopkW + token, mask=token_mask, other=0.0)
    out = gate * tl.sigmoid(gate) * up * weight[:, None]
    c_ptrs = C + token[:, None] * stride_cm + offs_n[None, :]
    tl.store(c_ptrs, out.to(tl.float16), mask=token_mask[:, None] & (offs_n[None, :] < N))


constants = {"TOPK": 2, "BM": 128, "BN": 128, "BK": 64}
signature = dict.fromkeys(["A", "Wg", "Wu", "C"], "*fp16") | {
    "Sorted": "*i32",
    "Experts": "*i32",
    "TopkW": "*fp32",
}
signature |= dict.fromkeys(
    ["N", "K", "n_valid", "stride_am", "stride_we", "stride_wn", "stride_cm"], "i32"
)
signature |= dict.fromkeys(constants, "constexpr")
aligned = {(place,): [["tt.divisibility", 16]] for place in range(14) if place != 9}
kernel = triton.compile(
    ASTSource(moe_swiglu, signature, constants, aligned),
    target=GPUTarget("hip", "gfx942", 64),
    options={"num_warps": 4, "num_stages": 2, "waves_per_eu": 2},
)
print(re.search(r"; ScratchSize: (\d+)", kernel.asm["amdgcn"])[1])
with open("loaded.hsaco", "wb") as loaded:
    loaded.write(kernel.kernel)  # what a launch would hand to the runtime
