// gfx90a: its registers allow 6 waves, of which one work-group of 1,024 uses 4.
__kernel __attribute__((reqd_work_group_size(1024, 1, 1)))
void k(__global const float *in, __global const float *s, __global float *out, int n) {
  int i = __builtin_amdgcn_workgroup_id_x() * 1024 + __builtin_amdgcn_workitem_id_x();
  float x = in[i], acc = 0;
  for (int t = 0; t < n; ++t) {
#pragma unroll
    for (int j = 0; j < 72; ++j) acc = __builtin_fmaxf(acc, s[t]) * (x + (j + 1.5f));
  }
  out[i] = acc;
}
