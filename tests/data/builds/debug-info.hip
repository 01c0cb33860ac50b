// gfx1030, clang 22 at -O3: 12 waves and 79 VGPRs. With -g it would be 10 and 89.
extern "C" __attribute__((global)) __attribute__((amdgpu_flat_work_group_size(1,256))) void k(const float *a, const float *b, float *o, int n, int m, int s) {
  int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  float v[28], acc = 0;
#pragma unroll
  for (int j = 0; j < 28; ++j) v[j] = a[i + j * s];
  for (int t = 0; t < n; ++t) {
#pragma unroll
    for (int j = 0; j < 28; ++j) { float w = b[i + j * s + t]; if (w > v[j]) { o[i + j * s + t] = w; acc += v[j]; } }
#pragma unroll
    for (int j = 0; j < 28; ++j) { float w = b[t * s + j]; v[j] = v[j] * w + acc; }
#pragma unroll
    for (int j = 0; j < 28; ++j) { float w = b[(i + j + t) % m]; v[j] = v[j] * w + acc; }
#pragma unroll
    for (int j = 0; j < 28; ++j) { float w = b[(long)i * m + j * s + t]; float e = w * v[(j + 1) % 28]; acc = acc > e ? acc - w : acc + e; }
  }
#pragma unroll
  for (int j = 0; j < 28; ++j) o[i + j * s] = v[j] + acc;
}
