// The AVX-512 instructions that the kernels name, by their definitions. The compiler lowers the
// rest.
#pragma once

#include <cstdint>
#include <cstring>

typedef long long __m512i __attribute__((vector_size(64)));

inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
  int32_t totals[16];
  uint8_t left[64];
  int8_t right[64];
  memcpy(totals, &sums, 64), memcpy(left, &a, 64), memcpy(right, &b, 64);
  for (int i = 0; i < 64; i++) totals[i / 4] += left[i] * right[i];
  memcpy(&sums, totals, 64);
  return sums;
}

inline __m512i _mm512_dpwssd_epi32(__m512i sums, __m512i a, __m512i b) {
  int32_t totals[16];
  int16_t left[32], right[32];
  memcpy(totals, &sums, 64), memcpy(left, &a, 64), memcpy(right, &b, 64);
  for (int i = 0; i < 32; i++) totals[i / 2] += left[i] * right[i];
  memcpy(&sums, totals, 64);
  return sums;
}
