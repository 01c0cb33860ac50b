// gfx942, clang 22 at -O3: 7 waves and 66 VGPRs. At llc's default of -O2 it would be 8 and 42.
extern "C" __attribute__((global)) __attribute__((amdgpu_flat_work_group_size(1,256))) void k(const float *a, const float *b, float *o, int n, int m, int s) {
  int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  float v[24], acc = 0;
#pragma unroll
  for (int j = 0; j < 24; ++j) v[j] = a[i * s + j];
  for (int t = 0; t < n; ++t) {
#pragma unroll
    for (int j = 0; j < 24; ++j) { if (t > j) { float w = b[(i + j + t) % m]; v[j] += w * w; } }
#pragma unroll
    for (int j = 0; j < 24; ++j) { if (t > j) { float w = b[t * s + j]; v[j] += w * w; } }
  }
#pragma unroll
  for (int j = 0; j < 24; ++j) o[i + j * s] = v[j] + acc;
}
