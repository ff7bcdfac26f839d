// Training's matrix product with its operands rounded to 16-bit integers, of which x86 multiplies
// twice as many at a time. Block by block, each row of a and each column of b is scaled to a norm
// that fits 16 bits. Then no sum can overflow, and the error is a tenth of bf16's.
//
// A cell of 32 bits holds number i of a block and number i + depth, so the layouts are those of
// products.h at half the depth.
#pragma once

#include "products.h"

namespace mtkit {
namespace {

constexpr float kNorm = 32000;
constexpr Size kCellRow = kDepth / 2 + kLanes;

// The value of one step, from a sum of squares. If that is not finite, neither is the product.
INLINE float step_of(float squares) { return __builtin_sqrtf(squares + 1e-36F) / kNorm; }

INLINE Bits cells_of(Floats low, Floats high, Floats inverse) {
  // Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits.
  return (Bits(low * inverse + 12582912.F) & 0xffff) | Bits(high * inverse + 12582912.F) << 16;
}

// (lines, k) numbers to (lines, kCellRow) cells. It writes whole vectors.
void round_rows(float* cells, float* steps, const float* x, Size row, Size lines, Size k) {
  Size depth = (k + 1) / 2;
  for (Size line = 0; line < lines; line++) {
    Floats squares = {};
    each(k, [&](Size i, Size count) {
      Floats value = load(x + line * row + i, count);
      squares += value * value;
    });
    steps[line] = step_of(total(squares));
  }
  for (Size line = 0; line < lines; line++, x += row, cells += kCellRow) {
    Floats inverse = all(1 / steps[line]);
    each(k - depth, [&](Size i, Size count) {
      __builtin_prefetch(x + lines * row + 2 * i, 0, 2);
      store(cells + i, cells_of(load(x + i, count), load(x + depth + i, count), inverse));
    });
    if (k % 2)
      store(cells + depth - 1, cells_of(all(x[depth - 1]), all(0), inverse));
  }
}

// (k, lines) numbers to (depth, Width) cells.
template <Size Width>
void round_columns(float* cells, float* steps, const float* x, Size row, Size lines, Size k) {
  auto round = [&](Size width) INLINED {
    auto at = [&](Size i, Size j)
                  INLINED { return load(x + i * row + j * kLanes, width - j * kLanes); };
    Floats scales[Width / kLanes] = {};
    for (Size i = 0; i < k; i++) {
      UNROLL
      for (Size j = 0; j < Width / kLanes; j++) {
        __builtin_prefetch(x + (i + 16) * row + j * kLanes);
        scales[j] += at(i, j) * at(i, j);
      }
    }
    for (Size j = 0; j < Width; j++)
      steps[j] = step_of(scales[j / kLanes][j % kLanes]);
    for (Size j = 0; j < Width / kLanes; j++)
      scales[j] = 1 / load(steps + j * kLanes);
    for (Size i = 0, depth = (k + 1) / 2; i < depth; i++) {
      UNROLL
      for (Size j = 0; j < Width / kLanes; j++)
        store(cells + i * Width + j * kLanes,
              cells_of(at(i, j), i + depth < k ? at(i + depth, j) : all(0), scales[j]));
    }
  };
  if (lines >= Width)
    round(Width);
  else
    round(lines);
}

INLINE void add_products(Ints& sum, Ints x, Ints y) {
#if defined(MTKIT_AVX512)
  sum = Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(x), __m512i(y)));
#else
  Ints products;  // in one piece, or the compiler reorders the sums and spills them
  asm("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(x), "x"(y));
#endif
}

template <Size Rows, Size Row, Size Column>
__attribute__((noinline)) void int16_tile(const Output& c, const float* a, const float* a_steps,
                                          const float* b, const float* b_steps, Size depth,
                                          Size columns) {
  Ints sums[Rows][kVectors] = {};
  UNROLL
  for (Size i = 0; i < Rows; i++)
    __builtin_prefetch(c.data + i * c.row + kPanel - 1, 1);
  const float* end = b + depth * kPanel;
  do {
    UNROLL
    for (Size i = 0; i < Rows; i++) {
      Ints x = Ints{} + load<int32_t>(a + i * Row);
      UNROLL
      for (Size j = 0; j < kVectors; j++)
        add_products(sums[i][j], x, load<Ints>(b + j * kLanes));
    }
    a += Column;
    __builtin_prefetch(b + 8 * kPanel);
  } while ((b += kPanel) != end);
  Floats results[Rows][kVectors];
  UNROLL
  for (Size i = 0; i < Rows; i++) {
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      results[i][j] = __builtin_convertvector(sums[i][j], Floats) * a_steps[i];
  }
  asm("" : "+m"(results));  // the loop above needs every register
  UNROLL
  for (Size i = 0; i < Rows; i++) {
    UNROLL
    for (Size j = 0; j < kVectors; j++)
      results[i][j] *= load(b_steps + j * kLanes);
  }
  finish<Rows>(c, results, columns);
}

void matmul_int16(Output c, View a, View b, Size m, Size k, Size n) {
  constexpr Size kColumns = 576;
  float* packed = scratch(Scratch::packed_right, kDepth / 2 * kColumns);
  float* band = scratch(Scratch::packed_left, kBand * kCellRow);
  float a_steps[kBand];
  float b_steps[kColumns] = {};
  Size block = round_up(k / ((k + kDepth - 1) / kDepth) + 1, 2 * kLanes);  // all about as deep
  block = least(block, kDepth);
  for (Size left = 0; left < n; left += kColumns)
    for (Size first = 0; first < k; first += block) {
      Size inputs = least(block, k - first);
      Size depth = (inputs + 1) / 2;
      Size columns = least(kColumns, n - left);
      for (Size j = 0; j < columns; j += kPanel) {
        const float* from = b.data + first * b.row + (left + j) * b.column;
        Size width = least(kPanel, columns - j);
        if (b.column == 1) {
          round_columns<kPanel>(packed + j * depth, b_steps + j, from, b.row, width, inputs);
        } else {
          round_rows(band, b_steps + j, from, b.column, width, inputs);
          pack(packed + j * depth, {band, 1, kCellRow}, depth, width);
        }
      }
      for (Size top = 0; top < m; top += kBand) {
        Size height = least(kBand, m - top);
        const float* from = a.data + top * a.row + first * a.column;
        if (a.column == 1)
          round_rows(band, a_steps, from, a.row, height, inputs);
        else
          round_columns<kBand>(band, a_steps, from, a.column, height, inputs);
        for (Size row = 0; row < height; row += kRows)
          for (Size j = 0; j < columns; j += kPanel)
            with_rows<kRows>(height - row, [&](auto rows) {
              auto tile = a.column == 1 ? int16_tile<rows.value, kCellRow, 1>
                                        : int16_tile<rows.value, 1, kBand>;
              tile(at(c, top + row, left + j, first), band + row * (a.column == 1 ? kCellRow : 1),
                   a_steps + row, packed + j * depth, b_steps + j, depth, columns - j);
            });
      }
    }
}

}  // namespace
}  // namespace mtkit
