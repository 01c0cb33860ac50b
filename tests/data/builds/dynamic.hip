// gfx90a: the launch sets the size of its LDS. With 16 KB, 4 waves are resident.
#ifndef N
#define N 80
#endif
extern "C" __global__ void __launch_bounds__(256) k(const float *in, const float *s, float *out, int n) {
  int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  float x = in[i], acc = 0;
  for (int t = 0; t < n; ++t) {
#pragma unroll
    for (int j = 0; j < N; ++j) acc = __builtin_fmaxf(acc, s[t]) * (x + (j + 1.5f));
  }
  extern __shared__ float tile[];  // launched with 16 KB
  tile[i & 255] = acc; __builtin_amdgcn_s_barrier(); out[i] = tile[n];
}
