// Training's matrix product with its operands rounded to bf16, and its sums in fp32. A cell of 32
// bits holds two neighbours along k, so the layouts are those of products.h at half the depth.
#pragma once

#include "products.h"

namespace mtkit {
namespace {

INLINE __mmask16 first_lanes(Size count) {
  return __mmask16((1U << most<Size>(least(count, kLanes), 0)) - 1);
}

INLINE __m512i rounded(const float* low, __mmask16 of_low, const float* high, __mmask16 of_high) {
  return __m512i(_mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(of_high, high),
                                     _mm512_maskz_loadu_ps(of_low, low)));
}

// Cells from `size` numbers that lie side by side. It writes whole vectors.
INLINE void pair_along(float* cells, const float* x, Size size) {
  for (Size i = 0; i < size; i += 2 * kLanes, cells += kLanes)
    store(cells,
          rounded(x + i, first_lanes(size - i), x + i + kLanes, first_lanes(size - i - kLanes)));
}

// One vector of cells, from `count` numbers of a row and of the next one, if there is one.
INLINE void pair_across(float* cells, const float* x, Size next, bool has_next, Size count) {
  Ints order = lanes_from(0) * 0x10001 + (kLanes << 16);
  __mmask16 lanes = first_lanes(count);
  store(cells, _mm512_permutexvar_epi16(__m512i(order),
                                        rounded(x, lanes, x + next, has_next ? lanes : 0)));
}

template <Size Rows>
__attribute__((noinline)) void bf16_tile(const Output& c, const View& a, const float* b, Size depth,
                                         Size columns) {
  Floats sums[Rows][kVectors] = {};
  const float* inputs = a.data;
  UNROLL
  for (Size i = 0; i < Rows; i++) {
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      __builtin_prefetch(c.data + i * c.row + j * kLanes, 1);
  }
  UNROLL_TWICE
  for (Size k = 0; k < depth; k++, b += kPanel, inputs += a.column) {
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      auto x = __m512bh(Bits{} + load<uint32_t>(inputs + i * a.row));
      UNROLL
      for (Size j = 0; j < kVectors; j++)
        sums[i][j] = _mm512_dpbf16_ps(sums[i][j], x, load<__m512bh>(b + j * kLanes));
    }
  }
  finish<Rows>(c, sums, columns);
}

void pack_bf16(float* packed, float* spare, View b, Size k, Size n) {
  Size depth = (k + 1) / 2;
  Size row = round_up(depth, kLanes);
  for (Size first = 0; b.column != 1 && first < n; first += kPanel) {
    Size width = least(kPanel, n - first);
    for (Size j = 0; j < width; j++)
      pair_along(spare + j * row, b.data + (first + j) * b.column, k);
    pack(packed + first * depth, {spare, 1, row}, depth, width);
  }
  for (Size i = 0; b.column == 1 && i < k; i += 2)
    for (Size j = 0; j < round_up(n, kPanel); j += kLanes) {
      const float* from = b.data + i * b.row + j;
      __builtin_prefetch(from + 8 * b.row);
      __builtin_prefetch(from + 9 * b.row);
      pair_across(packed + (j - j % kPanel) * depth + i / 2 * kPanel + j % kPanel, from, b.row,
                  i + 1 < k, n - j);
    }
}

void matmul_bf16(Output c, View a, View b, Size m, Size k, Size n) {
  constexpr Size kColumns = 512;
  constexpr Size kStrip = 2 * kRows;
  static_assert(kStrip == kLanes);
  float* packed = scratch(Scratch::packed_right, kDepth * kColumns);
  float* strip = scratch(Scratch::packed_left, (kDepth + kLanes) * kPanel);
  for (Size left = 0; left < n; left += kColumns)
    for (Size first = 0; first < k; first += 2 * kDepth) {
      Size inputs = least(2 * kDepth, k - first);
      Size depth = (inputs + 1) / 2;
      Size columns = least(kColumns, n - left);
      pack_bf16(packed, strip, {b.data + first * b.row + left * b.column, b.row, b.column}, inputs,
                columns);
      for (Size top = 0; top < m; top += kStrip) {
        Size height = least(kStrip, m - top);
        const float* from = a.data + top * a.row + first * a.column;
        View cells = a.column == 1 ? View{strip, kDepth + kLanes, 1} : View{strip, 1, kStrip};
        for (Size i = 0; a.column == 1 && i < height; i++)
          pair_along(strip + i * cells.row, from + i * a.row, inputs);
        for (Size i = 0; a.column != 1 && i < inputs; i += 2) {
          __builtin_prefetch(from + i * a.column + kStrip, 0, 2);
          __builtin_prefetch(from + (i + 1) * a.column + kStrip, 0, 2);
          pair_across(strip + i / 2 * kStrip, from + i * a.column, a.column, i + 1 < inputs,
                      height);
        }
        for (Size column = 0; column < columns; column += kPanel)
          for (Size row = 0; row < height; row += kRows)
            with_rows<kRows>(height - row, [&](auto rows) {
              bf16_tile<rows.value>(at(c, top + row, left + column, first),
                                    {strip + row * cells.row, cells.row, cells.column},
                                    packed + column * depth, depth, columns - column);
            });
      }
    }
}

}  // namespace
}  // namespace mtkit
