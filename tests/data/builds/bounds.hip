// gfx90a: 1,024 threads are 4 waves of each EU, so 4 or 8 are resident.
#ifndef N
#define N 80
#endif
extern "C" __global__ void __launch_bounds__(1024) k(const float *in, const float *s, float *out, int n) {
  int i = __builtin_amdgcn_workgroup_id_x() * 1024 + __builtin_amdgcn_workitem_id_x();
  float x = in[i], acc = 0;
  for (int t = 0; t < n; ++t) {
#pragma unroll
    for (int j = 0; j < N; ++j) acc = __builtin_fmaxf(acc, s[t]) * (x + (j + 1.5f));
  }
  out[i] = acc;
}
