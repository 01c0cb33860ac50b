// Each work-item sums what all particles add at its 24 probes.
#include "vector.h"
constexpr int PROBES = 24;

__device__ inline float field(Vector origin, float step, int k, Vector particle, float width) {
  return gaussian(difference(probe(origin, step, k), particle), width);
}

extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, 256)))
void density(const Vector *__restrict__ origins, const Vector *__restrict__ particles, float *__restrict__ out,
             int count, float step, float width) {
  int id = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  Vector origin = origins[id];
  float sum = 0;
  for (int p = 0; p < count; ++p) {
#pragma unroll
    for (int k = 0; k < PROBES; ++k)
      sum += field(origin, step, k, particles[p], width);
  }
  out[id] = sum;
}
