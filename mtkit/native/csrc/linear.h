// A weight matrix, packed once for the kernels, in fp32 or int8.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "machine.h"

namespace mtkit {

class Linear {
 public:
  Linear() = default;

  // weight: (outputs, inputs). The bias may be null.
  Linear(const Worker& worker, const Kernels& kernels, bool int8, const float* weight,
         const float* bias, Size outputs, Size inputs)
      : Linear(kernels, int8, outputs, inputs) {
    if (bias)
      bias_.assign(bias, bias + outputs);
    worker.parallel_for(panels(), panel_ * inputs, [&](Size begin, Size end) {
      Size first = begin * panel_;
      Size last = std::min(end * panel_, outputs);
      float* packed = floats_.get() + start(first);
      if (!int8)
        return kernels.pack(packed, {weight + first * inputs, 1, inputs}, inputs, last - first);
      std::fill_n(packed, (end - begin) * cells() * panel_, 0.F);
      std::vector<float> row(depth_);
      std::vector<int8_t> rounded(depth_);
      for (Size output = first; output < last; output++) {
        std::copy_n(weight + output * inputs, inputs, row.begin());
        quantize(output, row.data(), rounded.data());
      }
    });
  }

  Size outputs() const { return outputs_; }

  // Returns the layer with only the chosen outputs, as a shortlist needs.
  Linear select(const std::vector<int>& chosen) const {
    Linear part(*kernels_, int8_, Size(chosen.size()), inputs_);
    std::fill_n(part.floats_.get(), part.size(), 0.F);
    for (Size to = 0; to < part.outputs_; to++) {
      Size from = chosen[to];
      if (!bias_.empty())
        part.bias_.push_back(bias_[from]);
      if (int8_) {
        part.scales_[to] = scales_[from];
        part.sums_[to] = sums_[from];
      }
      const float* source = floats_.get() + start(from);
      float* target = part.floats_.get() + start(to);
      for (Size i = 0; i < cells() * panel_; i += panel_)
        memcpy(target + i, source + i, sizeof(float));
    }
    return part;
  }

  // Copies one output's weights, as an embedding needs.
  void row(Size output, float* out) const {
    const float* cell = floats_.get() + start(output);
    for (Size i = 0; i < inputs_; i++) {
      const int8_t* quad = bytes(cell + i / 4 * panel_);
      out[i] = int8_ ? scales_[output] * float(quad[i % 4]) : cell[i * panel_];
    }
  }

  // out = x W^T + b, plus the old `out` if `add`. A row of `out` starts each `stride` numbers.
  void operator()(const Worker& worker, float* out, Size stride, const float* x, Size rows,
                  bool add = false) const {
    constexpr Size kBlock = 192;  // rows, which stay in the cache while the weights pass by
    for (Size first = 0; first < rows;
         first += kBlock, out += kBlock * stride, x += kBlock * inputs_) {
      Size count = std::min(kBlock, rows - first);
      float* scales = int8_ ? scratch(Scratch::quantized_input, count * (2 + depth_ / 4)) : nullptr;
      uint8_t* input = int8_ ? reinterpret_cast<uint8_t*>(scales + 2 * count) : nullptr;
      if (int8_)
        kernels_->quantize(input, scales, scales + count, x, count, inputs_);
      // Even one row takes the time of reading the weights.
      worker.parallel_for(
          panels(), std::max<Size>(count, 4) * panel_ * cells(), [&](Size begin, Size end) {
            Size left = begin * panel_;
            Size width = std::min(end * panel_, outputs_) - left;
            Output to = {.data = out + left,
                         .row = stride,
                         .bias = bias_.empty() ? nullptr : &bias_[left],
                         .add = add};
            const float* weights = floats_.get() + start(left);
            if (!int8_)
              return kernels_->multiply(to, x, weights, count, inputs_, width);
            Int8Weights b = {
                .data = bytes(weights), .scales = &scales_[left], .sums = &sums_[left]};
            kernels_->multiply_int8(to, {input, scales, scales + count}, b, count, depth_, width);
          });
    }
  }

 private:
  Linear(const Kernels& kernels, bool int8, Size outputs, Size inputs)
      : kernels_(&kernels),
        int8_(int8),
        outputs_(outputs),
        inputs_(inputs),
        panel_(kernels.panel),
        depth_((inputs + kGroup - 1) / kGroup * kGroup),
        floats_(allocate<float>(size())),
        scales_(int8 ? panels() * panel_ : 0),
        sums_(scales_.size()) {}

  // Both layouts are (panels, cells, panel), where a cell is one float or four bytes.
  Size panels() const { return (outputs_ + panel_ - 1) / panel_; }
  Size cells() const { return int8_ ? depth_ / 4 : inputs_; }
  Size size() const { return panels() * cells() * panel_; }
  Size start(Size output) const { return output / panel_ * cells() * panel_ + output % panel_; }
  static const int8_t* bytes(const float* cell) { return reinterpret_cast<const int8_t*>(cell); }

  // The finest scale that keeps the sums of kernels.h within 128, even if all 8 round up.
  void quantize(Size output, const float* row, int8_t* __restrict rounded) {
    using Four = float __attribute__((vector_size(16)));
    const Size depth = depth_;
    Four bounds = {};
    for (Size group = 0; group < depth; group += kGroup) {
      Four sums = {};
      Four positive = {};
      for (Size i = 0; i < kGroup; i += 4) {
        Four x;
        memcpy(&x, row + group + i, sizeof x);
        sums += x;
        positive += x > 0 ? x : 0;
      }
      Four negative = positive - sums;
      Four both = Four{positive[0], positive[2], negative[0], negative[2]} +
                  Four{positive[1], positive[3], negative[1], negative[3]};
      bounds = both > bounds ? both : bounds;
    }
    float bound = std::max({1e-30F, bounds[0], bounds[1], bounds[2], bounds[3]});
    float inverse = 124 / bound;
    int sum = 0;
    for (Size i = 0; i < depth; i++) {
      // Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits.
      float shifted = row[i] * inverse + 12582912.F;
      uint32_t bits = 0;
      memcpy(&bits, &shifted, sizeof bits);
      rounded[i] = int8_t(bits);
      sum += rounded[i];
    }
    float* cell = floats_.get() + start(output);
    for (Size i = 0, step = panel_; i < depth; i += 4, cell += step)
      memcpy(cell, rounded + i, 4);
    scales_[output] = bound / 124;
    sums_[output] = float(sum);
  }

  const Kernels* kernels_ = nullptr;
  bool int8_ = false;
  Size outputs_ = 0, inputs_ = 0, panel_ = 1, depth_ = 0;
  Buffer<float> floats_;
  std::vector<float> scales_, sums_, bias_;
};

}  // namespace mtkit
