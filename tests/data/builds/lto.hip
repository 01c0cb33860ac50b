// gfx942, clang 22 with -foffload-lto: 116 VGPRs and 4 waves.
struct C { float r, i; };
__device__ __forceinline__ C mul(C a, C b) { return {a.r * b.r - a.i * b.i, a.r * b.i + a.i * b.r}; }
extern "C" __global__ __launch_bounds__(256) void spin(C *__restrict__ x, const C *__restrict__ w, int passes) {
  int t = __builtin_amdgcn_workitem_id_x();
  C v[18], tw[18];
#pragma unroll
  for (int i = 0; i < 18; ++i) { v[i] = x[t * 18 + i]; tw[i] = w[t * 18 + i]; }
  for (int p = 0; p < passes; ++p) {
#pragma unroll
    for (int i = 0; i < 18; i += 3) {
      C a = mul(v[i], tw[i]), b = mul(v[i + 1], tw[i + 1]), c = mul(v[(i + 5) % 18], tw[i + 2]);
      C s = {b.r + c.r, b.i + c.i}, d = {0.866f * (b.i - c.i), 0.866f * (c.r - b.r)};
      v[i] = {a.r + s.r, a.i + s.i};
      v[i + 1] = {a.r - 0.5f * s.r + d.r, a.i - 0.5f * s.i + d.i};
      v[(i + 5) % 18] = {a.r - 0.5f * s.r - d.r, a.i - 0.5f * s.i - d.i};
    }
  }
#pragma unroll
  for (int i = 0; i < 18; ++i) x[t * 18 + i] = v[i];
}
