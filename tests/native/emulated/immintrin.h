// The one AVX-512 instruction that the kernels name, by its definition. The compiler lowers the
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
