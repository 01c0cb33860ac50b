// Holds 96 values across a loop that needs 64 more.
extern "C" __global__ void late(const float *from, float *to, int trips) {
  int lane = __builtin_amdgcn_workitem_id_x();
  float held[96], worked[64];
#pragma unroll
  for (int k = 0; k < 96; ++k) held[k] = ((volatile const float *)from)[lane * 96 + k];
#pragma unroll
  for (int k = 0; k < 64; ++k) worked[k] = from[lane * 64 + k];
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int k = 0; k < 64; ++k) worked[k] = worked[k] * worked[k] + from[trip];
  }
#pragma unroll
  for (int k = 0; k < 96; ++k) to[lane * 96 + k] = held[k] * worked[k % 64];
}
