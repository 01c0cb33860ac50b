// gfx90a: 4 waves. 13,100 bytes round up to 13,312, and 64 KiB hold 4 such work-groups.
extern "C" __global__ void __launch_bounds__(256) k(float *p, int j) {
#ifdef DYNAMIC
  extern __shared__ float s[];
#else
  __shared__ float s[3275];  // 13,100 B; the hardware allocates 13,312
#endif
  int i = __builtin_amdgcn_workitem_id_x();
  s[i] = p[i]; __builtin_amdgcn_s_barrier(); p[i] = s[j];
}
