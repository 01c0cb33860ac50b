// Each lane reads its neighbour's values in a loop that lanes leave early. clang 22 sinks the values into that loop,
// where a neighbour that has left no longer computes them.
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void k(global uint *restrict out, global const uint *restrict in) {
  uint lane = __builtin_amdgcn_workitem_id_x(), a = in[lane], trips = in[64 + lane] & 3, sum = in[128 + lane];
#pragma nounroll
  for (uint trip = 0; trip <= trips; trip++) {
#pragma unroll
    for (uint q = 0; q < 36; q++) {
      uint neighbours = __builtin_amdgcn_mov_dpp(a + q, 0xb1, 15, 15, 1);
      uint own = a * (2 * q + 3);
      sum = sum * 31 + ((__builtin_amdgcn_readfirstlane(own) + trips) ^ sum) + (neighbours ^ sum);
      sum += in[((own + q) & 1023) + (sum & 1)];
    }
  }
  out[lane] = sum;
}
