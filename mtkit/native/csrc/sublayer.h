// One sub-layer with its norm, dropout and residual connection, forward and backward, for training.
// It restates `Residual` of model/transformer.py and the three sub-layers in it.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "machine.h"

namespace mtkit {

// The gradients of y = x W^T + b. `grad_w` and `grad_bias` may be null.
inline void linear_gradients(const Kernels& k, Output grad_x, float* grad_w, float* grad_bias,
                             const float* grad, const float* x, const float* w, Size rows,
                             Size outputs) {
  Size inputs = grad_x.row;
  if (grad_bias)
    k.sum_rows(grad_bias, grad, rows, outputs);
  if (grad_w)
    k.matmul({grad_w, inputs, nullptr, false}, {grad, 1, outputs}, {x, inputs, 1}, outputs, rows,
             inputs);
  k.matmul(grad_x, {grad, outputs, 1}, {w, inputs, 1}, rows, outputs, inputs);
}

// A sub-layer projects from d to `wide` numbers, attends or activates to get `narrow` numbers, and
// projects back to d.
struct Sublayer {
  // kKv is the source's, in cross attention. kBias is (heads, longest, longest), for the scores.
  enum { kX, kKv, kBias, kNorm, kNormBias, kIn, kInBias, kOut, kOutBias, kCount };
  static constexpr bool kOptional[kCount] = {false, true, true,  false, true,
                                             false, true, false, true};
  using Tensors = std::array<float*, kCount>;

  const Kernels& k;
  Size rows, d, wide, narrow;
  bool pre_norm;
  float epsilon;
  Dropout dropout;
  Activation activation;
  Heads heads;
  bool causal;
  Dropout attention_dropout;
  std::vector<Size> queries, keys;  // in each sentence. A feed-forward layer has none
  const float* rope_table;          // or null: (rows, d_k), for rotary positions

  // Returns the size that each tensor must have.
  std::array<Size, kCount> checked_sizes(bool is_cross) const {
    auto total = [](const std::vector<Size>& x) {
      return std::accumulate(x.begin(), x.end(), Size(0));
    };
    auto positive = [](Size x) { return x > 0; };
    bool fits = rows > 0 && d > 0 && narrow > 0 && rows * d < Size(1) << 31;
    if (queries.empty()) {
      fits &= (wide == narrow || wide == 2 * narrow) && !rope_table && !is_cross;
    } else {
      fits &= heads.count > 0 && heads.d_k > 0 && heads.d_k % kHeadMultiple == 0 &&
              heads.d_v % kHeadMultiple == 0;
      fits &= narrow == heads.count * heads.d_v &&
              wide == keys_width() + (is_cross ? 0 : keys_width() + narrow);
      fits &= std::all_of(queries.begin(), queries.end(), positive) &&
              std::all_of(keys.begin(), keys.end(), positive);
      fits &= total(queries) == rows && (is_cross ? !rope_table : queries == keys);
    }
    require(fits, "the sizes of a sub-layer do not fit each other");
    return {rows * d,
            total(keys) * (keys_width() + narrow),
            heads.count * longest() * longest(),
            d,
            d,
            wide * d,
            wide,
            d * narrow,
            d};
  }

  // Where each thing that `forward` saves for `backward` starts, in floats.
  struct Saved {
    Size norm;       // (rows, d): the norm's output with pre-norm, else its input
    Size projected;  // (rows, wide)
    Size mixed;      // (rows, narrow)
    Size weights;    // of each sentence's attention
    Size size;
  };

  Saved saved_layout() const {
    Saved at = {};
    at.projected = at.norm + rows * d;
    at.mixed = at.projected + rows * wide;
    at.weights = at.mixed + rows * narrow;
    at.size = at.weights;
    for (size_t i = 0; i < keys.size(); i++)
      at.size += cells(i);
    return at;
  }

  void forward(float* out, float* saved, const Tensors& inputs) const {
    Saved at = saved_layout();
    float* projected = saved + at.projected;
    float* mixed = saved + at.mixed;
    float* sum = pre_norm ? out : saved + at.norm;
    auto normalize = [&](float* to, const float* from) {
      k.norm(to, from, inputs[kNorm], inputs[kNormBias], epsilon, rows, d);
    };
    if (pre_norm)
      normalize(saved + at.norm, inputs[kX]);
    k.matmul({projected, wide, inputs[kInBias], false},
             {pre_norm ? saved + at.norm : inputs[kX], d, 1}, {inputs[kIn], 1, d}, rows, d, wide);
    rotate(projected, 1);
    if (queries.empty())
      k.activate(mixed, projected, activation, wide > narrow, rows, narrow);
    else
      attend(mixed, projected, saved + at.weights, inputs, nullptr, {});
    k.matmul({sum, d, inputs[kOutBias], false}, {mixed, narrow, 1}, {inputs[kOut], 1, narrow}, rows,
             narrow, d);
    k.add_dropout(sum, inputs[kX], sum, dropout, rows * d);
    if (!pre_norm)
      normalize(out, sum);
  }

  // Fills those of `grads` that are not null.
  void backward(const float* grad, float* saved, const Tensors& inputs,
                const Tensors& grads) const {
    Saved at = saved_layout();
    float* projected = saved + at.projected;
    // The gradients lie as the saved values do. The norm's two take the place of the weights.
    float* memory = scratch(Scratch::gradients, at.weights + 2 * d);
    float* grad_branch = memory + at.norm;
    float* grad_projected = memory + at.projected;
    float* grad_mixed = memory + at.mixed;
    float* grad_norm = memory + at.weights;
    auto through_norm = [&](const float* from, const float* x) {
      k.norm_backward(grads[kX], grad_norm, from, x, inputs[kNorm], inputs[kNormBias], epsilon,
                      rows, d);
      if (grads[kNorm])
        std::copy_n(grad_norm, d, grads[kNorm]);
      if (grads[kNormBias])
        std::copy_n(grad_norm + d, d, grads[kNormBias]);
    };
    if (!pre_norm)
      through_norm(grad, saved + at.norm);
    k.add_dropout(grad_branch, nullptr, pre_norm ? grad : grads[kX], dropout, rows * d);
    linear_gradients(k, {grad_mixed, narrow, nullptr, false}, grads[kOut], grads[kOutBias],
                     grad_branch, saved + at.mixed, inputs[kOut], rows, d);
    if (queries.empty())
      k.activate_backward(grad_projected, grad_mixed, projected, activation, wide > narrow, rows,
                          narrow);
    else
      attend(grad_mixed, projected, saved + at.weights, inputs, grad_projected, grads);
    rotate(grad_projected, -1);
    Output grad_input = {
        .data = pre_norm ? grad_branch : grads[kX], .row = d, .bias = nullptr, .add = !pre_norm};
    linear_gradients(k, grad_input, grads[kIn], grads[kInBias], grad_projected,
                     pre_norm ? saved + at.norm : inputs[kX], inputs[kIn], rows, wide);
    if (!pre_norm)
      return;
    through_norm(grad_branch, inputs[kX]);
    k.add_dropout(grads[kX], grads[kX], grad, {.rate = 0, .seed = 0}, rows * d);
  }

  Size keys_width() const { return heads.count * heads.d_k; }

  Size cells(size_t sentence) const {
    return heads.count * queries[sentence] *
           ((keys[sentence] + kHeadMultiple - 1) / kHeadMultiple * kHeadMultiple);
  }

  Size longest() const {
    Size most = 0;
    for (size_t i = 0; i < keys.size(); i++)
      most = std::max({most, queries[i], keys[i]});
    return most;
  }

  void rotate(float* x, float direction) const {
    for (Size i = 0; rope_table && i < rows; i++)
      k.rotate(x + i * wide, rope_table + i * heads.d_k, 2 * heads.count, heads.d_k, direction);
  }

  void attend(float* out, float* projected, float* weights, const Tensors& inputs, float* grad_q,
              const Tensors& grads) const {
    bool is_cross = inputs[kKv];
    SentenceAttention job = {.heads = heads,
                             .q = projected,
                             .kv = is_cross ? inputs[kKv] : projected + keys_width(),
                             .q_row = wide,
                             .kv_row = is_cross ? keys_width() + narrow : wide,
                             .queries = 0,
                             .keys = 0,
                             .causal = causal,
                             .dropout = attention_dropout,
                             .out = out,
                             .grad_q = grad_q,
                             .grad_kv = is_cross || !grad_q ? grads[kKv] : grad_q + keys_width(),
                             .bias = inputs[kBias],
                             .grad_bias = grads[kBias],
                             .bias_size = longest(),
                             .weights = weights};
    if (grads[kBias])
      std::fill_n(grads[kBias], heads.count * job.bias_size * job.bias_size, 0.F);
    for (size_t i = 0; i < keys.size(); i++) {
      job.queries = queries[i];
      job.keys = keys[i];
      k.attend_sentence(job);
      job.dropout.seed = job.dropout.seed * 6364136223846793005ULL + 1442695040888963407ULL;
      job.q += job.queries * wide;
      job.kv += job.keys * job.kv_row;
      job.out += job.queries * narrow;
      job.weights += cells(i);
      if (!grad_q)
        continue;
      job.grad_q += job.queries * wide;
      job.grad_kv += job.keys * job.kv_row;
    }
  }
};

}  // namespace mtkit
