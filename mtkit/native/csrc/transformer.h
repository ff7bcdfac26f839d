// The Transformer for inference. It restates model/transformer.py, and reads its weights by name.
#pragma once

#include <optional>

#include "linear.h"

namespace mtkit {

constexpr int kPad = 0, kUnk = 1, kBos = 2, kEos = 3;
using Tokens = std::vector<int>;

struct Shape {
  Size vocab_size, d_model, d_ff, encoder_layers, decoder_layers, max_positions;
  Heads heads;
  Activation activation;
  bool gated, pre_norm, rms_norm, biases, output_bias, tied_output, embedding_norm, relative,
      rotary;
  float norm_epsilon, embedding_scale, output_scale;
  int start_token;

  Size keys_width() const { return heads.count * heads.d_k; }
  Size values_width() const { return heads.count * heads.d_v; }
  Size kv_width() const { return keys_width() + values_width(); }
};

// Gives the named tensor, which has that shape, or throws.
using Weights =
    std::function<std::shared_ptr<const float>(const std::string&, const std::vector<Size>&)>;

// A source sentence, and what the decoder's layers read of it.
struct Source {
  Tokens tokens;                   // with EOS
  Buffer<float> kv;                // (decoder layers, tokens, keys and values)
  std::vector<const float*> keys;  // each token's row of the first layer
  float* attention = nullptr;      // if wanted: (layers, heads, `targets`, tokens)
  Size targets = 0;
};

// One token of an output, with its KV cache. Hypotheses share the nodes of their common past.
struct Node {
  std::shared_ptr<Node> parent;
  int token;
  Size position;
  Buffer<float> kv;  // (layers, keys and values), once it is decoded

  // The node that follows `parent`, or the first one if that is null.
  static std::shared_ptr<Node> after(const std::shared_ptr<Node>& parent, int token) {
    Size position = parent ? parent->position + 1 : 0;
    return std::make_shared<Node>(
        Node{.parent = parent, .token = token, .position = position, .kv = nullptr});
  }
};

struct Row {
  const Source* source;
  Node* node;
};

class Transformer {
 public:
  Transformer(const Kernels& kernels, const Shape& shape, const Weights& weights, bool int8,
              int cores);

  void encode(const Worker& worker, const std::vector<Source*>& sources) const;
  // Fills `x`, (rows, d_model). A row's ancestors are decoded already, or are rows too.
  void decode(const Worker& worker, const std::vector<Row>& rows, float* x) const;
  void check(const Tokens& tokens) const;

  const Kernels& kernels;
  const Shape shape;
  Linear output;

 private:
  struct Norm {
    std::vector<float> weight, bias;
  };
  // A sub-layer: a projection in, something between, and a projection out.
  struct Residual {
    Norm norm;
    Linear in, out;
  };
  struct Layer {
    Residual self_attention, cross_attention, feed_forward;
    Linear memory;
  };
  struct Stack {
    std::vector<float> positions;  // (max_positions, d_model)
    std::vector<float> bias;       // (heads, 2 * max_positions - 1), by key less query position
    std::optional<Norm> first_norm, last_norm;
    std::vector<Layer> layers;
  };

  void embed(const Stack& stack, int token, Size position, float* x) const;
  void normalize(const Norm& norm, float* out, const float* x, Size rows) const;
  template <typename Between>
  void residual(const Worker& worker, const Residual& block, float* x, Size rows,
                Between between) const;
  void feed_forward(const Worker& worker, const Residual& block, float* x, Size rows) const;
  const float* attend(float* out, const float* q, const float* const* keys, Size offset, Size count,
                      const Stack* biased, Size position) const;

  Linear embedding_;  // unless the output is tied to it
  Stack encoder_, decoder_;
  std::vector<float> rope_table_;  // (max_positions, d_k) for rotary positions
};

}  // namespace mtkit
