// Matrix products in fp32 and int8. Part of kernels.cpp.
#pragma once

#include "simd.h"

namespace mtkit {
namespace {

constexpr Size kDepth = 256;  // inputs at a time, so that a panel stays in the first cache
constexpr Size kBand = 48;    // rows at a time, in training
constexpr Size kLine = 64;    // bytes

// Calls body with the number of rows as a constant, so that its sums stay in registers.
template <Size Rows>
struct Constant {
  static constexpr Size value = Rows;
};
template <Size Most, typename Body>
INLINE void with_rows(Size rows, Body body) {
  if (rows >= Most)
    return body(Constant<Most>{});
  if constexpr (Most > 1)
    with_rows<Most - 1>(rows, body);
}

template <Size Rows>
INLINE void finish(const Output& to, Floats (&sums)[Rows][kVectors], Size columns) {
  Output c = {to.data, to.row, to.bias, to.add};  // a copy, which no store can change
  auto write = [&](Size width) INLINED {
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      UNROLL
      for (Size j = 0; j < kVectors; j++) {
        float* cell = c.data + i * c.row + j * kLanes;
        Size count = width - j * kLanes;
        if (count <= 0)
          continue;
        Floats x = c.bias ? sums[i][j] + load(c.bias + j * kLanes, count) : sums[i][j];
        store(cell, c.add ? x + load(cell, count) : x, count);
      }
    }
  };
  if (columns >= kPanel)
    write(kPanel);
  else
    write(columns);
}

INLINE Output at(Output c, Size row, Size column, Size depth = 0) {
  return {c.data + row * c.row + column, c.row, c.bias && !depth ? c.bias + column : nullptr,
          c.add || depth};
}

// `ahead` is fetched into the cache meanwhile, one line for each `k`.
template <Size Rows>
__attribute__((noinline)) void tile(const Output& c, const View& a, const float* b, Size depth,
                                    Size columns, const char* ahead, Size stride) {
  Floats sums[Rows][kVectors] = {};
  const float* inputs = a.data;
  UNROLL
  for (Size i = 0; i < Rows; i++)
    __builtin_prefetch(c.data + i * c.row + kPanel - 1, 1);
  UNROLL_TWICE
  for (Size k = 0; k < depth; k++, b += kPanel, inputs += a.column, ahead += stride) {
    __builtin_prefetch(ahead, 0, 2);
    Floats weights[kVectors];
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      weights[j] = load(b + j * kLanes);
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      Floats x = all(inputs[i * a.row]);
      UNROLL
      for (Size j = 0; j < kVectors; j++)
        sums[i][j] += x * weights[j];
    }
  }
  finish<Rows>(c, sums, columns);
}

void pack(float* packed, View b, Size k, Size n) {
  Size whole = n - n % kPanel;
  if (whole < n)
    memset(packed + whole * k, 0, k * kPanel * sizeof(float));
  for (Size first = 0; b.column != 1 && first < n; first += kPanel)
    transpose(packed + first * k, kPanel, b.data + first * b.column, b.column,
              least(kPanel, n - first), k);
  for (Size top = 0; b.column == 1 && top < k; top += 8)  // nearly in the order of memory
    for (Size first = 0; first < n; first += kPanel)
      for (Size i = top; i < least(top + 8, k); i++) {
        const float* from = b.data + i * b.row + first;
        __builtin_prefetch(from + 8 * b.row);
        if (first < whole)
          memcpy(packed + first * k + i * kPanel, from, kPanel * sizeof(float));
        else
          memcpy(packed + first * k + i * kPanel, from, (n - whole) * sizeof(float));
      }
}

// The weights come from main memory, so each panel is read once, and the next is fetched early.
void multiply(Output c, const float* a, const float* packed, Size m, Size k, Size n) {
  Size tiles = (m + kRows - 1) / kRows;
  Size stride = (kPanel * sizeof(float) + tiles - 1) / tiles;
  for (Size column = 0; column < n; column += kPanel)
    for (Size first = 0; first < k; first += 2 * kDepth) {
      Size depth = least(2 * kDepth, k - first);
      const float* b = packed + column * k + first * kPanel;
      const char* ahead = reinterpret_cast<const char*>(b + depth * kPanel);
      for (Size row = 0; row < m; row += kRows, ahead += depth * stride)
        with_rows<kRows>(m - row, [&](auto rows) {
          tile<rows.value>(at(c, row, column, first), {a + row * k + first, k, 1}, b, depth,
                           n - column, ahead, stride);
        });
    }
}

// From `a`, which lies in columns, to (kBand / kRows, depth + 1, kRows). A tile that read it as it
// is would use few of the cache's sets.
inline void pack_band(float* band, View a, Size height, Size depth) {
  constexpr Size kCopied = 8;  // one vector. What is too many, the next copy overwrites
  for (Size i = 0; i < depth; i++, a.data += a.column, band += kRows) {
    for (Size j = 0; j <= kBand; j += 16)
      __builtin_prefetch(a.data + 16 * a.column + j);
    if (height >= kBand + kCopied - kRows) {
      UNROLL
      for (Size row = 0; row < kBand; row += kRows)
        memcpy(band + row * (depth + 1), a.data + row, kCopied * sizeof(float));
    } else {
      for (Size row = 0; row < least(height, kBand); row += kRows)
        with_rows<kRows>(height - row, [&](auto rows) {
          memcpy(band + row * (depth + 1), a.data + row, rows.value * sizeof(float));
        });
    }
  }
}

// Both operands change from call to call, so blocks of them are packed on the way.
void matmul(Output c, View a, View b, Size m, Size k, Size n) {
  constexpr Size kColumns = 256;
  float* packed = scratch(Scratch::packed_right, kDepth * kColumns);
  float* band = scratch(Scratch::packed_left, (kDepth + 2) * (kBand + kRows));
  for (Size left = 0; left < n; left += kColumns)
    for (Size first = 0; first < k; first += kDepth) {
      Size depth = least(kDepth, k - first);
      Size columns = least(kColumns, n - left);
      pack(packed, {b.data + first * b.row + left * b.column, b.row, b.column}, depth, columns);
      for (Size top = 0; top < m; top += kBand) {
        Size height = least(kBand, m - top);
        View part = {a.data + top * a.row + first * a.column, a.row, a.column};
        if (a.column != 1)
          pack_band(band, part, m - top, depth);
        for (Size row = 0; row < height; row += kRows) {
          View strip = {part.data + row * a.row, a.row, 1};
          if (a.column != 1)
            strip = {band + row * (depth + 1), 1, kRows};
          for (Size column = 0; column < columns; column += kPanel) {
            Output to = at(c, top + row, left + column, first);
            const float* ahead = strip.data + (kRows + column / kPanel % kRows) * strip.row;
            with_rows<kRows>(height - row, [&](auto rows) {
              tile<rows.value>(to, strip, packed + column * depth, depth, columns - column,
                               reinterpret_cast<const char*>(ahead), sizeof(float));
            });
          }
        }
      }
    }
}

// From a row's least number to its largest, so that a ReLU's output uses all 8 bits too. All ranges
// come first, so that no row waits for its own divisions.
void quantize(uint8_t* out, float* scales, float* offsets, const float* x, Size rows, Size size) {
  for (Size row = 0; row < rows; row++) {
    Floats lows = {};
    Floats highs = {};
    each(size, [&](Size i, Size count) {
      Floats value = load(x + row * size + i, count);
      lows = least(lows, value);
      highs = most(highs, value);
    });
    offsets[row] = -largest(-lows);
    scales[row] = largest(highs);
  }
  for (Size row = 0; row < rows; row++, x += size, out += round_up(size, kGroup)) {
    float low = offsets[row];
    float step = most(scales[row] - low, 1e-30F) / 255;
    float inverse = 1 / step;
    float zero = float(int(0.5F - low * inverse));
    scales[row] = step;
    offsets[row] = -zero * step;
    for (Size first = 0; first < size; first += kDepth) {
      uint32_t rounded[kDepth];  // adding 2^23 leaves the nearest integer in the lowest bits
      Size part = least(kDepth, size - first);
      each(part, [&](Size i, Size count) {
        Floats level = load(x + first + i, count) * inverse + zero;
        store(rounded + i, least(most(level, all(0)), all(255)) + 8388608.F);
      });
      for (Size i = 0; i < part; i++)
        out[first + i] = uint8_t(rounded[i]);
    }
    for (Size i = size; i % kGroup; i++)
      out[i] = 0;
  }
}

// Adds the products of kGroup inputs.
template <Size Rows>
INLINE void add_group(Ints (&sums)[Rows][kVectors], const uint8_t* a, Size a_row, const int8_t* b) {
#if defined(MTKIT_AVX2)
  __m256i partial[Rows][kVectors];
  UNROLL
  for (Size quad = 0; quad < 4; quad++) {
    __m256i weights[kVectors];
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      weights[j] = load<__m256i>(b + 4 * (quad * kPanel + j * kLanes));
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      __m256i x = _mm256_set1_epi32(load<int32_t>(a + i * a_row + 4 * quad));
      UNROLL
      for (Size j = 0; j < kVectors; j++) {
        __m256i products = _mm256_maddubs_epi16(x, weights[j]);
        partial[i][j] = quad ? _mm256_add_epi16(partial[i][j], products) : products;
        asm("" : "+x"(partial[i][j]));  // else the compiler reorders the sums, and spills them
      }
    }
  }
  UNROLL
  for (Size i = 0; i < Rows; i++) {
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      sums[i][j] += Ints(_mm256_madd_epi16(partial[i][j], _mm256_set1_epi16(1)));
  }
#else
  UNROLL
  for (Size quad = 0; quad < 4; quad++) {
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      Bits x = Bits{} + load<uint32_t>(a + i * a_row + 4 * quad);
      UNROLL
      for (Size j = 0; j < kVectors; j++) {
        Ints weights = load<Ints>(b + 4 * (quad * kPanel + j * kLanes));
#if defined(MTKIT_AVX512)
        sums[i][j] = Ints(_mm512_dpbusd_epi32(__m512i(sums[i][j]), __m512i(x), __m512i(weights)));
#elif defined(MTKIT_NEON)  // it takes signed bytes, so the input is shifted by 128
        sums[i][j] =
            Ints(vdotq_s32(int32x4_t(sums[i][j]), int8x16_t(x ^ 0x80808080), int8x16_t(weights)));
#else
        UNROLL
        for (int shift = 0; shift < 32; shift += 8)
          sums[i][j] += Ints(x >> shift & 255) * (Ints(Bits(weights) << (24 - shift)) >> 24);
#endif
      }
    }
  }
#endif
}

template <Size Rows>
__attribute__((noinline)) void int8_tile(const Output& c, const Quantized& a, const Int8Weights& b,
                                         Size k, Size columns, const char* ahead, Size stride) {
  Ints sums[Rows][kVectors] = {};
  for (Size first = 0; first < k; first += kGroup, ahead += stride) {
    for (Size line = 0; line < stride; line += kLine)
      __builtin_prefetch(ahead + line, 0, 2);
    add_group<Rows>(sums, a.data + first, k, b.data + first * kPanel);
  }
  Floats results[Rows][kVectors];
  UNROLL
  for (Size i = 0; i < Rows; i++) {
    UNROLL
    for (Size j = 0; j < kVectors; j++) {
      Floats weight_sums = load(b.sums + j * kLanes);
#if defined(MTKIT_NEON)
      sums[i][j] += 128 * __builtin_convertvector(weight_sums, Ints);
#endif
      Floats products = __builtin_convertvector(sums[i][j], Floats);
      results[i][j] =
          (products * a.scales[i] + weight_sums * a.offsets[i]) * load(b.scales + j * kLanes);
    }
  }
  finish<Rows>(c, results, columns);
}

void multiply_int8(Output c, Quantized a, Int8Weights b, Size m, Size k, Size n) {
  Size tiles = (m + kInt8Rows - 1) / kInt8Rows;
  Size stride = (kGroup * kPanel + tiles - 1) / tiles;
  for (Size column = 0; column < n; column += kPanel) {
    Int8Weights panel = {b.data + column * k, b.scales + column, b.sums + column};
    const char* ahead = reinterpret_cast<const char*>(panel.data + kPanel * k);
    for (Size row = 0; row < m; row += kInt8Rows, ahead += k / kGroup * stride)
      with_rows<kInt8Rows>(m - row, [&](auto rows) {
        Quantized part = {a.data + row * k, a.scales + row, a.offsets + row};
        int8_tile<rows.value>(at(c, row, column), part, panel, k, n - column, ahead, stride);
      });
  }
}

}  // namespace
}  // namespace mtkit
