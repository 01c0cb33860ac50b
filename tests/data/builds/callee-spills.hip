// gfx942, clang 22 at -O3: the virtual function `at` spills.
struct Shape { __device__ virtual double at(const double *p, int n) const = 0; };
struct Spline : Shape {
  __device__ double at(const double *p, int n) const override {
    double c[70];
#pragma unroll
    for (int i = 0; i < 70; ++i) c[i] = p[i];
    for (int s = 0; s < n; ++s)
#pragma unroll
      for (int i = 0; i < 70; ++i) c[i] = c[i] * p[s] + c[(i + 1) % 70];
    double r = 0;
#pragma unroll
    for (int i = 0; i < 70; ++i) r += c[i];
    return r;
  }
};
__device__ inline void *operator new(unsigned long, void *p) { return p; }
extern "C" __global__ void make(void *m) { new (m) Spline; }
extern "C" __global__ __launch_bounds__(1024) void sweep(const Shape *s, const double *p, double *o, int n) {
  int t = __builtin_amdgcn_workitem_id_x();
  o[t] = s->at(p + t, n);
}
