// One sub-layer with its norm, dropout and residual connection, forward and backward, for training.
// It restates `Residual` of model/transformer.py and the three sub-layers in it.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "machine.h"

namespace mtkit {

// Of y = x W^T + b. `grad_w` and `grad_bias` may be null.
inline void linear_gradients(const Kernels& k, Output grad_x, float* grad_w, float* grad_bias,
                             const float* grad, const float* x, const float* w, Size rows,
                             Size outputs) {
  Size inputs = grad_x.row;
  if (grad_bias) k.sum_rows(grad_bias, grad, rows, outputs);
  if (grad_w)
    k.matmul({grad_w, inputs, nullptr, false}, {grad, 1, outputs}, {x, inputs, 1}, outputs, rows,
             inputs);
  k.matmul(grad_x, {grad, outputs, 1}, {w, inputs, 1}, rows, outputs, inputs);
}

// A projection from d to `wide` numbers; attention or an activation, to `narrow`; and one back to
// d.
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
  const float* turns;               // or null: (rows, d_k), for rotary positions

  // That of each tensor.
  std::array<Size, kCount> checked_sizes(bool is_cross) const {
    auto total = [](const std::vector<Size>& x) {
      return std::accumulate(x.begin(), x.end(), Size(0));
    };
    auto positive = [](Size x) { return x > 0; };
    bool fits = rows > 0 && d > 0 && narrow > 0 && rows * d < Size(1) << 31 &&
                queries.size() == keys.size();
    if (queries.empty()) {
      fits &= (wide == narrow || wide == 2 * narrow) && !turns && !is_cross;
    } else {
      fits &= heads.count > 0 && heads.d_k > 0 && heads.d_k % kHeadMultiple == 0 &&
              heads.d_v % kHeadMultiple == 0;
      fits &= narrow == heads.count * heads.d_v &&
              wide == keys_width() + (is_cross ? 0 : keys_width() + narrow);
      fits &= std::all_of(queries.begin(), queries.end(), positive) &&
              std::all_of(keys.begin(), keys.end(), positive);
      fits &= total(queries) == rows && (is_cross ? !turns : queries == keys);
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

  // Of what `forward` saves for `backward`.
  Size saved_size() const {
    Size size = rows * (d + wide + narrow);
    for (size_t i = 0; i < keys.size(); i++) size += cells(i);
    return size;
  }

  void forward(float* out, float* saved, const Tensors& t) const {
    float *projected = saved + rows * d, *mixed = projected + rows * wide,
          *sum = pre_norm ? out : saved;
    if (pre_norm) k.norm(saved, t[kX], t[kNorm], t[kNormBias], epsilon, rows, d);
    k.matmul({projected, wide, t[kInBias], false}, {pre_norm ? saved : t[kX], d, 1}, {t[kIn], 1, d},
             rows, d, wide);
    rotate(projected, 1);
    if (queries.empty())
      k.activate(mixed, projected, activation, wide > narrow, rows, narrow);
    else
      attend(mixed, projected, t, nullptr, {});
    k.matmul({sum, d, t[kOutBias], false}, {mixed, narrow, 1}, {t[kOut], 1, narrow}, rows, narrow,
             d);
    k.add_dropout(sum, t[kX], sum, dropout, rows * d);
    if (!pre_norm) k.norm(out, sum, t[kNorm], t[kNormBias], epsilon, rows, d);
  }

  // Fills those of `g` that are not null.
  void backward(const float* grad, float* saved, const Tensors& t, const Tensors& g) const {
    float *projected = saved + rows * d, *mixed = projected + rows * wide;
    float *own = scratch(2, 2 * d + rows * (d + wide + narrow)),
          *of_norm = own + rows * (d + wide + narrow);
    float *of_projected = own + rows * d, *of_mixed = of_projected + rows * wide;
    auto through_norm = [&](const float* from, const float* x) {
      k.norm_backward(g[kX], of_norm, from, x, t[kNorm], t[kNormBias], epsilon, rows, d);
      if (g[kNorm]) std::copy_n(of_norm, d, g[kNorm]);
      if (g[kNormBias]) std::copy_n(of_norm + d, d, g[kNormBias]);
    };
    if (!pre_norm) through_norm(grad, saved);
    k.add_dropout(own, nullptr, pre_norm ? grad : g[kX], dropout, rows * d);
    linear_gradients(k, {of_mixed, narrow, nullptr, false}, g[kOut], g[kOutBias], own, mixed,
                     t[kOut], rows, d);
    if (queries.empty())
      k.activate_backward(of_projected, of_mixed, projected, activation, wide > narrow, rows,
                          narrow);
    else
      attend(of_mixed, projected, t, of_projected, g);
    rotate(of_projected, -1);
    Output of_input = {pre_norm ? own : g[kX], d, nullptr, !pre_norm};
    linear_gradients(k, of_input, g[kIn], g[kInBias], of_projected, pre_norm ? saved : t[kX],
                     t[kIn], rows, wide);
    if (!pre_norm) return;
    through_norm(own, t[kX]);
    k.add_dropout(g[kX], g[kX], grad, {0, 0}, rows * d);
  }

  Size keys_width() const { return heads.count * heads.d_k; }

  Size cells(size_t sentence) const {
    return heads.count * queries[sentence] *
           ((keys[sentence] + kHeadMultiple - 1) / kHeadMultiple * kHeadMultiple);
  }

  Size longest() const {
    Size most = 0;
    for (size_t i = 0; i < keys.size(); i++) most = std::max({most, queries[i], keys[i]});
    return most;
  }

  void rotate(float* x, float direction) const {
    for (Size i = 0; turns && i < rows; i++)
      k.rotate(x + i * wide, turns + i * heads.d_k, 2 * heads.count, heads.d_k, direction);
  }

  void attend(float* out, float* projected, const Tensors& t, float* grad_q,
              const Tensors& g) const {
    SentenceAttention job = {heads,
                             projected,
                             t[kKv],
                             wide,
                             keys_width() + narrow,
                             0,
                             0,
                             causal,
                             attention_dropout,
                             out,
                             grad_q,
                             g[kKv],
                             t[kBias],
                             g[kBias],
                             longest(),
                             projected + rows * (wide + narrow)};
    if (!t[kKv]) job.kv = projected + keys_width(), job.kv_row = wide;
    if (!t[kKv] && grad_q) job.grad_kv = grad_q + keys_width();
    if (g[kBias]) std::fill_n(g[kBias], heads.count * job.bias_size * job.bias_size, 0.F);
    for (size_t i = 0; i < keys.size(); i++) {
      job.queries = queries[i], job.keys = keys[i];
      k.attend_sentence(job);
      job.dropout.seed = job.dropout.seed * 6364136223846793005ULL + 1442695040888963407ULL;
      job.q += job.queries * wide, job.kv += job.keys * job.kv_row, job.out += job.queries * narrow;
      job.weights += cells(i);
      if (grad_q) job.grad_q += job.queries * wide, job.grad_kv += job.keys * job.kv_row;
    }
  }
};

}  // namespace mtkit
