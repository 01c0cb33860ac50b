// gfx908, clang 22 at -O3: blend<48, double> spills no VGPR, and blend<64, double> spills 153.
template <int N, typename T> __global__ __launch_bounds__(256, 4) void blend(const T *in, T *out, int n) {
  int t = __builtin_amdgcn_workitem_id_x();
  T v[N];
#pragma unroll
  for (int i = 0; i < N; ++i) v[i] = in[t * N + i];
  for (int s = 0; s < n; ++s)
#pragma unroll
    for (int i = 0; i < N; ++i) v[i] = v[i] * in[s] + v[(i + 1) % N];
#pragma unroll
  for (int i = 0; i < N; ++i) out[t * N + i] = v[i];
}
#define ONE(N, T) template __global__ void blend<N, T>(const T *, T *, int);
#define ALL(T) ONE(8, T) ONE(16, T) ONE(24, T) ONE(32, T) ONE(48, T) ONE(64, T)
ALL(float) ALL(double) ALL(int)
