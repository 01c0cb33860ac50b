// gfx942: `apply` has 267 VGPRs, where 1,024 threads leave each 128. So it cannot be launched at its declared size.
static __device__ __attribute__((noinline)) float relax(const float *p, int n) {
  float c[150];
#pragma unroll
  for (int i = 0; i < 150; ++i) c[i] = p[i];
  for (int s = 0; s < n; ++s)
#pragma unroll
    for (int i = 0; i < 150; ++i) c[i] = c[i] * p[s] + c[(i + 1) % 150];
  float r = 0;
#pragma unroll
  for (int i = 0; i < 150; ++i) r += c[i];
  return r;
}
extern "C" __global__ __launch_bounds__(64) void narrow(const float *p, float *o, int n) {
  int t = __builtin_amdgcn_workitem_id_x();
  o[t] = relax(p + t, n);
}
extern "C" __global__ __launch_bounds__(1024) void apply(float (*f)(float), float *o) {
  int t = __builtin_amdgcn_workitem_id_x();
  o[t] = f(o[t]);
}
