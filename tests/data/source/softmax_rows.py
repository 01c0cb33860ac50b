"""A Triton kernel, compiled ahead of time for gfx942 into TRITON_CACHE_DIR: python softmax_rows.py [WARPS]"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax_rows(X, W, Out, depth, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.arange(0, BLOCK)
    inner = tl.arange(0, 32)
    scores = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, depth, 32):
        x = tl.load(X + rows[:, None] * depth + (k + inner)[None, :])
        w = tl.load(W + (k + inner)[:, None] * BLOCK + columns[None, :])
        scores = tl.dot(x, w, scores)
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    tl.store(Out + rows[:, None] * BLOCK + columns[None, :], weights / tl.sum(weights, 1)[:, None])


signature = {"X": "*fp16", "W": "*fp16", "Out": "*fp32", "depth": "i32", "BLOCK": "constexpr"}
aligned = {(place,): [["tt.divisibility", 16]] for place in range(4)}
warps = int(sys.argv[1]) if sys.argv[1:] else 2
source = ASTSource(softmax_rows, signature, {"BLOCK": 128}, aligned)
triton.compile(source, target=GPUTarget("hip", "gfx942", 64), options={"num_warps": warps})
