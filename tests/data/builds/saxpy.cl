// It calls functions that only the device libraries define.
__kernel void k(__global const float *x, __global float *y, float a) {
  size_t i = get_global_id(0);
  y[i] = a * exp(x[i]) + sqrt(y[i]);
}
