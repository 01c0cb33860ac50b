// A filter whose 48 taps differ for each work-item, over a stream that all share.
#define TAPS 48

__kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void filter(__global const float *restrict taps, __global const float *restrict stream, __global float *restrict out,
            int length) {
  int id = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  __global const float *own = taps + id * TAPS;
  float best = 0;
  for (int at = 0; at < length; ++at) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < TAPS; ++k)
      sum += own[k] * stream[at + k];
    best = sum > best ? sum : best;
  }
  out[id] = best;
}
