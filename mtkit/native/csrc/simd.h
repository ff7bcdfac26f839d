// Vectors of the instruction set that this file is compiled for. Nothing here may use the standard
// library's function templates: the linker could give their AVX-512 copies to every other file.
#pragma once

#include <cstring>
#include <utility>

#include "kernels.h"

#if defined(MTKIT_AVX512) || defined(MTKIT_AVX2)
#include <immintrin.h>
#elif defined(MTKIT_NEON)
#include <arm_neon.h>
#endif

namespace mtkit {
namespace {

// A tile of a product is kRows by kVectors vectors, which fills the registers.
#if defined(MTKIT_AVX512)
constexpr Size kLanes = 16, kVectors = 2, kRows = 8, kInt8Rows = 8;
#elif defined(MTKIT_AVX2)
constexpr Size kLanes = 8, kVectors = 2, kRows = 6, kInt8Rows = 4;
#elif defined(MTKIT_NEON)
constexpr Size kLanes = 4, kVectors = 4, kRows = 6, kInt8Rows = 4;
#else
constexpr Size kLanes = 4, kVectors = 2, kRows = 4, kInt8Rows = 2;
#endif
constexpr Size kPanel = kLanes * kVectors;
constexpr float kInfinity = __builtin_inff();

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
typedef float Four __attribute__((vector_size(16)));

#define INLINED __attribute__((always_inline))  // for a lambda
#define INLINE inline INLINED
#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_TWICE _Pragma("GCC unroll 2")

template <typename T>
INLINE T least(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
INLINE T most(T a, T b) {
  return a > b ? a : b;
}
INLINE Size round_up(Size size, Size multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

template <typename V = Floats>
INLINE V load(const void* from) {
  V x;
  memcpy(&x, from, sizeof x);
  return x;
}

template <typename V>
INLINE void store(void* to, V x) {
  memcpy(to, &x, sizeof x);
}

INLINE Floats all(float x) { return x - Floats{}; }

// The first `count` numbers, with `rest` in the other lanes.
INLINE Floats load(const float* from, Size count, float rest = 0) {
  if (count >= kLanes)
    return load(from);
  Floats x = all(rest);
  for (Size i = 0; i < count; i++)
    x[i] = from[i];
  return x;
}

INLINE void store(float* to, Floats x, Size count) {
  if (count >= kLanes)
    return store(to, x);
  for (Size i = 0; i < count; i++)
    to[i] = x[i];
}

// Calls body(index, count) for each vector of a row. Only the last call has a count that varies.
template <typename Body>
INLINE void each(Size size, Body body) {
  Size i = 0;
  for (; i + kLanes <= size; i += kLanes)
    body(i, kLanes);
  if (i < size)
    body(i, size - i);
}

template <typename Combine>
INLINE float reduce(Floats x, Combine combine) {
  Four parts[kLanes / 4];
  store(parts, x);
  UNROLL
  for (Size i = 1; i < kLanes / 4; i++)
    parts[0] = combine(parts[0], parts[i]);
  return combine(combine(parts[0][0], parts[0][2]), combine(parts[0][1], parts[0][3]));
}

INLINE float total(Floats x) {
  return reduce(x, [](auto a, auto b) { return a + b; });
}
INLINE float largest(Floats x) {
  return reduce(x, [](auto a, auto b) { return most(a, b); });
}

INLINE Ints lanes_from(Size first) {
  Ints x;
  UNROLL
  for (int i = 0; i < kLanes; i++)
    x[i] = i;
  return x + int32_t(first);
}

// e^x for x <= 0, to 3 parts in 10^7: x = n ln 2 + r, and e^r is a short series. It stays above
// e^-40, since products with less would be denormal, and so slow.
INLINE Floats exp_nonpositive(Floats x) {
  x = most(all(-40), x);
  Floats rounded = x * 1.44269504F + 12582912.F;  // n is in the lowest bits
  Floats n = rounded - 12582912.F;
  Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;
  Floats tail = 1 / 6.F + r * (1 / 24.F + r * (1 / 120.F + r * (1 / 720.F)));
  return Floats(Bits(1.F + r * (1.F + r * (0.5F + r * tail))) + (Bits(rounded) << 23));
}

INLINE Floats sigmoid(Floats x) {
  Floats e = exp_nonpositive(least(x, -x));
  return (x > 0 ? all(1) : e) / (1 + e);
}

INLINE void transpose(Four& a, Four& b, Four& c, Four& d) {
  Four ab0 = {a[0], b[0], a[1], b[1]};
  Four ab1 = {a[2], b[2], a[3], b[3]};
  Four cd0 = {c[0], d[0], c[1], d[1]};
  Four cd1 = {c[2], d[2], c[3], d[3]};
  a = Four{ab0[0], ab0[1], cd0[0], cd0[1]};
  b = Four{ab0[2], ab0[3], cd0[2], cd0[3]};
  c = Four{ab1[0], ab1[1], cd1[0], cd1[1]};
  d = Four{ab1[2], ab1[3], cd1[2], cd1[3]};
}

// The sums of neighbouring lanes: a's, then b's.
template <size_t... I>
INLINE Floats add_pairs(Floats a, Floats b, std::index_sequence<I...>) {
  return Floats{(2 * I < kLanes ? a : b)[2 * I % kLanes]...} +
         Floats{(2 * I < kLanes ? a : b)[2 * I % kLanes + 1]...};
}

// Lane i is the total of vector(i).
template <Size Count = kLanes, typename Vector>
INLINE Floats totals(Vector vector, Size first = 0) {
  if constexpr (Count == 1)
    return vector(first);
  else
    return add_pairs(totals<Count / 2>(vector, first), totals<Count / 2>(vector, first + Count / 2),
                     std::make_index_sequence<kLanes>{});
}

// to[j][i] = from[i][j], for `rows` by `columns` numbers.
inline void transpose(float* to, Size to_row, const float* from, Size from_row, Size rows,
                      Size columns) {
  Size i = 0;
  for (; i + 4 <= rows && columns % 4 == 0; i += 4)
    for (Size j = 0; j < columns; j += 4) {
      Four x[4];
      UNROLL
      for (Size r = 0; r < 4; r++)
        x[r] = load<Four>(from + (i + r) * from_row + j);
      transpose(x[0], x[1], x[2], x[3]);
      UNROLL
      for (Size r = 0; r < 4; r++)
        store(to + (j + r) * to_row + i, x[r]);
    }
  for (; i < rows; i++)
    for (Size j = 0; j < columns; j++)
      to[j * to_row + i] = from[i * from_row + j];
}

}  // namespace
}  // namespace mtkit
