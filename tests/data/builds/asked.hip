// One kernel for each question about the built code.
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define LANE __builtin_amdgcn_workitem_id_x()

KERNEL histogram(const int *keys, float *out, int n) {
  float small[8], tally[40];
  for (int k = 0; k < 8; ++k) small[k] = out[LANE + 256 * k];
  for (int k = 0; k < 40; ++k) tally[k] = 0;
  for (int k = 0; k < n; ++k) tally[keys[k * 256 + LANE] % 40u] += small[k & 7];
  for (int k = 0; k < 40; ++k) out[LANE + 256 * k] = tally[k];
}

__device__ __attribute__((noinline)) void complain(volatile float *log) {
  float held[100];
  _Pragma("unroll") for (int k = 0; k < 100; ++k) held[k] = log[k];
  _Pragma("unroll") for (int k = 0; k < 100; ++k) log[k] = held[k];
}
__device__ __attribute__((noinline)) void fill(float *to) { *to = 1; }

KERNEL checked(float *p, int n) {
  fill(p);
  if (__builtin_expect(LANE >= n, 0)) complain(p);
}

KERNEL lent(float *p) {
  float mine;
  fill(&mine);
  p[LANE] = mine;
}

KERNEL filter(const float *taps, const float *in, float *out, int banks, int n) {
  for (int bank = 0; bank < banks; ++bank) {
    float tap[64];
    _Pragma("unroll") for (int k = 0; k < 64; ++k) tap[k] = taps[bank * 64 + k];
    for (int j = 0; j < n; ++j) {
      float x = in[j * 256 + LANE], y = 0;
      _Pragma("unroll") for (int k = 0; k < 64; ++k) y = y * x + tap[k];
      out[(bank * n + j) * 256 + LANE] = y;
    }
  }
}

__device__ __forceinline__ void ramp(float *v, float step) {
  float level = step;
  _Pragma("unroll") for (int k = 0; k < 40; ++k) { v[k] += level; level = level * step + 0.25f; }
}

KERNEL twice(float *__restrict__ data, const float *__restrict__ steps) {
  __shared__ volatile float passed[256];
  float v[40], step = steps[LANE];
  _Pragma("unroll") for (int k = 0; k < 40; ++k) v[k] = data[LANE * 40 + k];
  ramp(v, step);
  _Pragma("unroll") for (int k = 0; k < 40; ++k) {
    passed[LANE] = v[k];
    __builtin_amdgcn_s_barrier();
    v[k] = passed[LANE ^ 1];
    __builtin_amdgcn_s_barrier();
  }
  ramp(v, step);
  _Pragma("unroll") for (int k = 0; k < 40; ++k) data[LANE * 40 + k] = v[k];
}


#define TIGHT extern "C" __global__ __attribute__((amdgpu_waves_per_eu(8, 8))) void

TIGHT nested(const float *in, float *out, int n, int m) {
  float sum[40] = {}, factor[40];
  for (int i = 0; i < n; ++i) {
#pragma unroll
    for (int k = 0; k < 40; ++k) factor[k] = in[(i * 40 + k) * 64 + LANE];
    for (int inner = 0; inner < m; ++inner) {
      float x = in[inner + LANE];
#pragma unroll
      for (int k = 0; k < 40; ++k) sum[k] = sum[k] * x + factor[k];
    }
  }
  _Pragma("unroll") for (int k = 0; k < 40; ++k) out[k * 64 + LANE] = sum[k];
}

TIGHT seldom(const float *in, float *out, int n) {
  float cold[70], s = 0;
  _Pragma("unroll") for (int k = 0; k < 70; ++k) cold[k] = in[k * 64 + LANE];
  for (int i = 0; i < n; ++i) {
    s += in[i + LANE];
    if (__builtin_expect(s > 1e30f, 0))
      _Pragma("unroll") for (int k = 0; k < 70; ++k) s = s * cold[k] + 1;
    out[i + LANE] = s;
  }
}

KERNEL scalars(const int *__restrict__ in, int *__restrict__ out, int n) {
  int mask[120];
  _Pragma("unroll") for (int k = 0; k < 120; ++k) mask[k] = in[k];
  for (int i = 0; i < n; ++i) {
    int v = out[i * 64 + LANE];
    _Pragma("unroll") for (int k = 0; k < 120; ++k) v = (v ^ mask[k]) * v;
    out[i * 64 + LANE] = v;
  }
}

KERNEL flagged(int *p) {
  volatile int flag = *p;
  p[1] = flag;
}
