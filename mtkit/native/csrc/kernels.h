// The arithmetic. kernels.cpp is compiled once for each instruction set, and one is picked at run
// time. Every kernel runs on the calling thread, and a row's result never depends on other rows.
#pragma once

#include <cstdint>

namespace mtkit {

using Size = int64_t;

// A matrix with any strides, so a transpose is a view too.
struct View {
  const float* data;
  Size row, column;
};

// Where a product goes: c = a b + bias, plus the old c if `add`.
struct Output {
  float* data;
  Size row;
  const float* bias;  // or null
  bool add;
};

// A row of bytes stands for scale * byte + offset.
struct Quantized {
  const uint8_t* data;
  const float *scales, *offsets;
};

// int8 weights are (panels, inputs / 4, panel, 4), with inputs padded to kGroup. Of each kGroup
// inputs, AVX2 sums the 8 products with the same (index & 2) in 16 bits. So the positive weights
// among those add up to at most 128, as do the negative ones.
constexpr Size kGroup = 16;
struct Int8Weights {
  const int8_t* data;
  const float *scales, *sums;  // for each output
};

enum class Activation { relu, gelu, gelu_tanh, swish };

struct Heads {
  Size count, d_k, d_v;
  float scale;
};

// Dropout's mask is a function of the seed, so the backward pass draws it again.
struct Dropout {
  float rate;
  uint64_t seed;
};

// Attention within each pair of sentences. With gradients, `out` is the result's gradient, and
// the rows of the other two lie as those of q and kv do.
struct SentenceAttention {
  Heads heads;
  const float *q, *kv;
  Size q_row, kv_row, queries, keys;
  bool causal;
  Dropout dropout;
  float *out, *grad_q, *grad_kv;
  const float* bias;  // or null: (heads, bias_size, bias_size), added to the scores
  float* grad_bias;   // which is added to
  Size bias_size;
  // (heads, queries, keys rounded up to kHeadMultiple): written forward, and read backward.
  float* weights;
};
constexpr Size kHeadMultiple = 16;  // of d_k and d_v, for SentenceAttention

struct Kernels {
  const char* name;
  Size panel;  // outputs that packed weights keep side by side

  // (k, n) to (panels, k, panel), and the product with that.
  void (*pack)(float* packed, View b, Size k, Size n);
  void (*multiply)(Output c, const float* a, const float* packed, Size m, Size k, Size n);
  void (*quantize)(uint8_t* out, float* scales, float* offsets, const float* x, Size rows,
                   Size size);
  void (*multiply_int8)(Output c, Quantized a, Int8Weights b, Size m, Size k, Size n);

  // Without `bias` it is RMS norm.
  void (*norm)(float* out, const float* x, const float* weight, const float* bias, float epsilon,
               Size rows, Size size);
  // With `gated`, a row of x is twice as long as one of out. They may be the same array.
  void (*activate)(float* out, const float* x, Activation kind, bool gated, Size rows, Size size);
  // One query. Key j lies at keys[j] + offset, before its value. `weights` is (heads, stride),
  // with room for a vector after `count`. It holds a bias if `biased`, and then the softmax.
  void (*attend)(float* out, const float* q, const float* const* keys, Size offset, Size count,
                 Heads heads, float* weights, Size stride, bool biased);
  float (*log_sum_exp)(const float* x, Size size);
  Size (*find_above)(const float* x, Size from, Size size, float threshold);  // or `size`

  // For training.
  void (*matmul)(Output c, View a, View b, Size m, Size k, Size n);
  decltype(matmul) matmul_bf16, matmul_int16;  // or null
  void (*sum_rows)(float* out, const float* x, Size rows, Size size);
  // grad_weight is (2, size): the weight's, then the bias's.
  void (*norm_backward)(float* grad_x, float* grad_weight, const float* grad, const float* x,
                        const float* weight, bool centred, float epsilon, Size rows, Size size);
  void (*activate_backward)(float* grad_x, const float* grad, const float* x, Activation kind,
                            bool gated, Size rows, Size size);
  // out = x + Dropout(y), and x may be null.
  void (*add_dropout)(float* out, const float* x, const float* y, Dropout dropout, Size size);
  void (*rotate)(float* x, const float* rope_table, Size heads, Size d_k, float direction);
  void (*attend_sentence)(const SentenceAttention& job);
  // One token's loss. Its gradient takes the place of the logits. `other` is R-Drop's second pass.
  float (*cross_entropy)(float* logits, float* other, Size size, Size label, float smoothing,
                         float strength);
};

// Each thread has one buffer for each of these uses. A function may keep its buffer across a call
// only to functions that use other ones.
enum class Scratch {
  packed_right,       // matmul's block of b
  packed_left,        // matmul's band of a
  sentence_scores,    // attend_sentence
  logit_gaps,         // cross_entropy
  quantized_input,    // Linear
  attention_weights,  // Transformer::attend
  projections,        // Transformer::residual and Transformer::encode
  logits,             // search and forced decoding
  gradients,          // Sublayer::backward
  gram_matrices,      // orthogonalize
  count
};

// The memory is aligned, and valid until this thread asks for the same buffer again.
float* scratch(Scratch buffer, Size floats);

}  // namespace mtkit
