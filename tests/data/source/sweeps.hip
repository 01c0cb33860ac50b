// Several kernels in one module. Two hold many addresses across a loop, and use dynamic LDS.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
extern __attribute__((shared)) float tile[];

template <int N> __device__ void sweep(const float *in, float *out, long stride, int steps) {
  int x = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
  for (int z = 0; z < steps; ++z) {
    float sum = 0;
#pragma unroll
    for (int q = 0; q < N; ++q) sum = sum * 3 + in[(x ^ q * 37) * stride + z];
    tile[x & 63] = sum;
    __builtin_amdgcn_s_barrier();
    out[x + z * stride] = tile[(x + 1) & 63];
  }
}

extern "C" __global__ void wide(const float *in, float *out, long stride, int steps) { sweep<36>(in, out, stride, steps); }
extern "C" __global__ void narrow(const float *in, float *out, long stride, int steps) { sweep<30>(in, out, stride, steps); }
extern "C" __global__ void plain(float *out) { out[__builtin_amdgcn_workitem_id_x()] = 1; }
