// Scores and their keys are too many for a work-group of 1,024, and the loop needs them all.
extern "C" __global__ void top(const float *scores, const int *keys, float *best, int rounds) {
  int lane = __builtin_amdgcn_workitem_id_x();
  float score[72];
  int key[72];
#pragma unroll
  for (int k = 0; k < 72; ++k) score[k] = scores[k * 64 + lane];
#pragma unroll
  for (int k = 0; k < 72; ++k) key[k] = keys[k * 64 + lane];
  for (int round = 0; round < rounds; ++round) {
    float most = -1e30f;
    int winner = 0;
#pragma unroll
    for (int k = 0; k < 72; ++k) if (score[k] > most) { most = score[k]; winner = key[k]; }
#pragma unroll
    for (int k = 0; k < 72; ++k) score[k] = key[k] == winner ? -1e30f : score[k];
    best[round * 64 + lane] = most;
  }
}
