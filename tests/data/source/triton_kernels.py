"""python triton_kernels.py NAME ARCH WARPS N: compiles one kernel, with no GPU, and prints the code object's path."""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def horner(X, S, Out, n, N: tl.constexpr, BLOCK: tl.constexpr):
    """It has no LDS, and Triton fuses each multiply and add."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i)
    acc = tl.zeros((BLOCK,), tl.float32)
    for t in range(n):
        s = tl.load(S + t)
        for k in tl.static_range(N):
            acc = tl.minimum(tl.maximum(acc * s + (x + (k + 1.5)), -s), 9.0)
    tl.store(Out + i, acc)


@triton.jit
def hold(x, S, n, N: tl.constexpr):
    """N values that do not change in the loop."""
    acc = tl.zeros_like(x)
    for t in range(n):
        s = tl.load(S + t)
        for k in tl.static_range(N):
            acc = tl.maximum(acc, s) * (x + (k + 1.5))
            acc = tl.minimum(acc * acc, s) * s
        acc = acc * s + x * 0.3
    return acc


@triton.jit
def held(X, S, Out, n, N: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, hold(tl.load(X + i), S, n, N))


@triton.jit
def heldsum(X, S, Out, n, N: tl.constexpr, BLOCK: tl.constexpr):
    """Triton's code generator fuses the product with 0.3, and its core LLVM would fuse the other."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    acc = hold(tl.load(X + i), S, n, N)
    tl.store(Out + i, acc / tl.sum(acc, 0))


@triton.jit
def summed(X, S, Out, n, N: tl.constexpr, BLOCK: tl.constexpr):
    """Triton's code generator needs 9 VGPRs, and its core LLVM would hold every product."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i)
    acc = tl.zeros((BLOCK,), tl.float32)
    for t in range(n):
        s = tl.load(S + t)
        for k in tl.static_range(N):
            acc = acc * s + x * (k + 1.5)
            acc = acc * acc - s * 0.25
    tl.store(Out + i, acc / tl.sum(acc, 0))


@triton.jit
def tile_mm(a, b, c, depth, lda, ldb, ldc, TILE: tl.constexpr, TK: tl.constexpr):
    """N is its waves_per_eu. On gfx950 with 4 warps it has 64 accumulators, and spills at 4 but not at 2."""
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)
    q = tl.program_id(1) * TILE + tl.arange(0, TILE)
    d = tl.arange(0, TK)
    total = tl.zeros((TILE, TILE), tl.float32)
    for at in range(0, depth, TK):
        x = tl.load(a + r[:, None] * lda + (at + d)[None, :])
        y = tl.load(b + (at + d)[:, None] * ldb + q[None, :])
        total = tl.dot(x, y, total)
    tl.store(c + r[:, None] * ldc + q[None, :], total.to(tl.float16))


name, arch, warps, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
options = {"num_warps": warps}
if name == "tile_mm":
    signature = dict.fromkeys("abc", "*fp16") | dict.fromkeys(["depth", "lda", "ldb", "ldc"], "i32")
    constants = {"TILE": 128, "TK": 64}
    hints = {(place,): [["tt.divisibility", 16]] for place in range(7)}
    options |= {"num_stages": 2, "waves_per_eu": count}
else:
    signature = dict.fromkeys(["X", "S", "Out"], "*fp32") | {"n": "i32"}
    constants = {"N": count, "BLOCK": warps * 64}
    hints = {}
source = ASTSource(
    globals()[name], signature | dict.fromkeys(constants, "constexpr"), constants, hints
)
kernel = triton.compile(source, target=GPUTarget("hip", arch, 64), options=options)
print(kernel.metadata_group[f"{name}.hsaco"])
