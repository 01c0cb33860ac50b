// Helpers of particles.hip.
#pragma once
struct Vector { float x, y, z; };

__device__ inline Vector difference(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }

__device__ inline float gaussian(Vector d, float width) {
  return __builtin_amdgcn_exp2f(-width * (d.x * d.x + d.y * d.y + d.z * d.z));
}

__device__ inline Vector probe(Vector origin, float step, int k) {
  return {origin.x + step * (k % 4 + 1), origin.y * (k + 2), origin.z * origin.x + step * k * k};
}
