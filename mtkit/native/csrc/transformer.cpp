#include "transformer.h"

namespace mtkit {
namespace {

constexpr Size kWidestVector = 16;

Size weights_stride(Size keys) { return keys + kWidestVector; }

// Since the last step, the weights and other sentences have pushed these out of the cache.
void prefetch(const float* const* keys, Size offset, Size count, Size width) {
  for (Size j = 0; j < count; j++)
    for (Size i = 0; i < width; i += 16)
      __builtin_prefetch(keys[j] + offset + i, 0, 2);
}

}  // namespace

Transformer::Transformer(const Kernels& kernels, const Shape& shape, const Weights& weights,
                         bool int8, int cores)
    : kernels(kernels), shape(shape) {
  Worker worker(cores);
  Size d = shape.d_model;
  for (Size size : {d, shape.d_ff, shape.heads.count, shape.heads.d_k, shape.heads.d_v,
                    shape.max_positions, shape.vocab_size - kEos})
    require(0 < size && size < 1 << 24, "a size of the model is out of range");
  require(!shape.rotary || shape.heads.d_k % 2 == 0, "rotary positions need an even d_k");
  require(0 <= shape.start_token && shape.start_token <= kEos, "the start token is out of range");

  auto table = [&](const std::string& name, const std::vector<Size>& sizes) {
    auto tensor = weights(name, sizes);
    return std::vector<float>(tensor.get(),
                              tensor.get() + sizes[0] * (sizes.size() > 1 ? sizes[1] : 1));
  };
  auto norm = [&](const std::string& name) {
    return Norm{.weight = table(name + ".weight", {d}),
                .bias = shape.rms_norm ? std::vector<float>() : table(name + ".bias", {d})};
  };
  auto matrix = [&](const std::string& name, const std::string& bias, Size outputs, Size inputs) {
    auto weight = weights(name, {outputs, inputs});
    auto added = bias.empty() ? nullptr : weights(bias, {outputs});
    return Linear(worker, kernels, int8, weight.get(), added.get(), outputs, inputs);
  };
  auto linear = [&](const std::string& name, Size outputs, Size inputs) {
    return matrix(name + ".weight", shape.biases ? name + ".bias" : "", outputs, inputs);
  };
  auto block = [&](const std::string& name, const char* in, Size wide, const char* out,
                   Size narrow) {
    return Residual{.norm = norm(name + ".norm"),
                    .in = linear(name + ".sublayer." + in, wide, d),
                    .out = linear(name + ".sublayer." + out, d, narrow)};
  };

  const char* output_name = shape.tied_output ? "embedding.weight" : "embedding.output";
  output = matrix(output_name, shape.output_bias ? "bias" : "", shape.vocab_size, d);
  if (!shape.tied_output)
    embedding_ = matrix("embedding.weight", "", shape.vocab_size, d);
  if (shape.rotary)
    rope_table_ = table("rope_table", {shape.max_positions, shape.heads.d_k});
  for (bool in_decoder : {false, true}) {
    Stack& stack = in_decoder ? decoder_ : encoder_;
    std::string name = in_decoder ? "decoder" : "encoder";
    if (shape.relative)
      stack.bias = table(name + "_bias", {shape.heads.count, 2 * shape.max_positions - 1});
    else if (!shape.rotary)
      stack.positions = table(name + "_positions", {shape.max_positions, d});
    if (shape.embedding_norm)
      stack.first_norm = norm(in_decoder ? "embedding.norms.1" : "embedding.norms.0");
    if (shape.pre_norm)
      stack.last_norm = norm(name + "_norm");
    for (Size index = 0; index < (in_decoder ? shape.decoder_layers : shape.encoder_layers);
         index++) {
      std::string prefix = name + "." + std::to_string(index);
      Size keys = shape.keys_width();
      Size values = shape.values_width();
      Layer& layer = stack.layers.emplace_back();
      layer.self_attention =
          block(prefix + ".self_attention", "w_qkv", 2 * keys + values, "w_o", values);
      layer.feed_forward =
          block(prefix + ".feed_forward", "w_1", shape.d_ff << shape.gated, "w_2", shape.d_ff);
      if (!in_decoder)
        continue;
      layer.cross_attention = block(prefix + ".cross_attention", "w_q", keys, "w_o", values);
      layer.memory = linear(prefix + ".cross_attention.sublayer.w_kv", keys + values, d);
    }
  }
}

void Transformer::encode(const Worker& worker, const std::vector<Source*>& sources) const {
  struct Place {
    Size first, position, length;
  };
  std::vector<Place> places;
  for (const Source* source : sources) {
    Size first = Size(places.size());
    Size length = Size(source->tokens.size());
    for (Size position = 0; position < length; position++)
      places.push_back({.first = first, .position = position, .length = length});
  }
  Size rows = Size(places.size());
  Size d = shape.d_model;
  Size kv = shape.kv_width();
  Size width = shape.keys_width() + kv;
  Buffer<float> x = allocate<float>(rows * d);
  Size row = 0;
  for (const Source* source : sources)
    for (int token : source->tokens) {
      embed(encoder_, token, places[row].position, &x[row * d]);
      row++;
    }

  std::vector<const float*> keys(rows);
  for (const Layer& layer : encoder_.layers) {
    residual(worker, layer.self_attention, x.get(), rows, [&](float* qkv, float* out) {
      for (Size i = 0; i < rows; i++) {
        if (shape.rotary)
          kernels.rotate(qkv + i * width, &rope_table_[places[i].position * shape.heads.d_k],
                         2 * shape.heads.count, shape.heads.d_k, 1);
        keys[i] = qkv + i * width + shape.keys_width();
      }
      worker.parallel_for(rows, 2 * places[0].length * kv, [&](Size begin, Size end) {
        for (Size i = begin; i < end; i++)
          attend(out + i * shape.values_width(), qkv + i * width, &keys[places[i].first], 0,
                 places[i].length, &encoder_, places[i].position);
      });
    });
    feed_forward(worker, layer.feed_forward, x.get(), rows);
  }
  if (encoder_.last_norm)
    normalize(*encoder_.last_norm, x.get(), x.get(), rows);

  for (Source* source : sources) {
    Size length = Size(source->tokens.size());
    source->kv = allocate<float>(shape.decoder_layers * length * kv);
    for (Size i = 0; i < length; i++)
      source->keys.push_back(&source->kv[i * kv]);
  }
  for (Size index = 0; index < shape.decoder_layers; index++) {
    float* projected = scratch(Scratch::projections, rows * kv);
    decoder_.layers[index].memory(worker, projected, kv, x.get(), rows);
    for (Source* source : sources) {
      Size size = Size(source->tokens.size()) * kv;
      std::copy_n(projected, size, &source->kv[index * size]);
      projected += size;
    }
  }
}

void Transformer::decode(const Worker& worker, const std::vector<Row>& rows, float* x) const {
  Size count = Size(rows.size());
  Size kv = shape.kv_width();
  Size keys = shape.keys_width();
  Size values = shape.values_width();
  std::vector<Size> starts = {0};
  for (Size i = 0; i < count; i++) {
    Node& node = *rows[i].node;
    embed(decoder_, node.parent ? node.token : shape.start_token, node.position,
          x + i * shape.d_model);
    node.kv = allocate<float>(shape.decoder_layers * kv);
    starts.push_back(starts.back() + node.position + 1);
  }
  std::vector<const float*> pasts(starts.back());
  for (Size i = 0; i < count; i++)
    for (const Node* node = rows[i].node; node; node = node->parent.get())
      pasts[starts[i] + node->position] = node->kv.get();

  Size cost = 2 * Size(rows[0].source->tokens.size()) * kv;
  for (Size index = 0; index < shape.decoder_layers; index++) {
    const Layer& layer = decoder_.layers[index];
    residual(worker, layer.self_attention, x, count, [&](float* qkv, float* out) {
      for (Size i = 0; i < count; i++) {
        float* row = qkv + i * (keys + kv);
        if (shape.rotary)
          kernels.rotate(row, &rope_table_[rows[i].node->position * shape.heads.d_k],
                         2 * shape.heads.count, shape.heads.d_k, 1);
        std::copy_n(row + keys, kv, &rows[i].node->kv[index * kv]);
      }
      worker.parallel_for(count, cost, [&](Size begin, Size end) {
        for (Size i = begin; i < end; i++) {
          Size position = rows[i].node->position;
          if (i == begin || rows[i].source != rows[i - 1].source)
            prefetch(&pasts[starts[i]], index * kv, position, kv);
          attend(out + i * values, qkv + i * (keys + kv), &pasts[starts[i]], index * kv,
                 position + 1, &decoder_, position);
        }
      });
    });
    residual(worker, layer.cross_attention, x, count, [&](float* q, float* out) {
      worker.parallel_for(count, cost, [&](Size begin, Size end) {
        for (Size i = begin; i < end; i++) {
          const Source& source = *rows[i].source;
          Size length = Size(source.tokens.size());
          if (i == begin || &source != rows[i - 1].source)
            prefetch(source.keys.data(), index * length * kv, length, kv);
          const float* weights = attend(out + i * values, q + i * keys, source.keys.data(),
                                        index * length * kv, length, nullptr, 0);
          for (Size head = 0; source.attention && head < shape.heads.count; head++) {
            Size map = index * shape.heads.count + head;
            std::copy_n(
                weights + head * weights_stride(length), length,
                source.attention + (map * source.targets + rows[i].node->position) * length);
          }
        }
      });
    });
    feed_forward(worker, layer.feed_forward, x, count);
  }
  if (decoder_.last_norm)
    normalize(*decoder_.last_norm, x, x, count);
  for (Size i = 0; i < count * shape.d_model; i++)
    x[i] *= shape.output_scale;
}

void Transformer::check(const Tokens& tokens) const {
  require(Size(tokens.size()) < shape.max_positions,
          "a sentence is longer than the model's positions");
  for (int token : tokens)
    require(0 <= token && token < shape.vocab_size, "a token is not in the vocabulary");
}

void Transformer::embed(const Stack& stack, int token, Size position, float* x) const {
  (shape.tied_output ? output : embedding_).row(token, x);
  for (Size i = 0; i < shape.d_model; i++)
    x[i] *= shape.embedding_scale;
  for (Size i = 0; !stack.positions.empty() && i < shape.d_model; i++)
    x[i] += stack.positions[position * shape.d_model + i];
  if (stack.first_norm)
    normalize(*stack.first_norm, x, x, 1);
}

void Transformer::normalize(const Norm& norm, float* out, const float* x, Size rows) const {
  kernels.norm(out, x, norm.weight.data(), shape.rms_norm ? nullptr : norm.bias.data(),
               shape.norm_epsilon, rows, shape.d_model);
}

// x = Norm(x + Sublayer(x)), or with pre-norm x + Sublayer(Norm(x)).
template <typename Between>
void Transformer::residual(const Worker& worker, const Residual& block, float* x, Size rows,
                           Between between) const {
  Size wide = block.in.outputs();
  Size narrow = std::max({shape.d_model, shape.d_ff, shape.values_width()});
  float* projected = scratch(Scratch::projections, rows * (wide + narrow));
  float* other = projected + rows * wide;
  if (shape.pre_norm)
    normalize(block.norm, other, x, rows);
  block.in(worker, projected, wide, shape.pre_norm ? other : x, rows);
  between(projected, other);
  block.out(worker, x, shape.d_model, other, rows, true);
  if (!shape.pre_norm)
    normalize(block.norm, x, x, rows);
}

void Transformer::feed_forward(const Worker& worker, const Residual& block, float* x,
                               Size rows) const {
  residual(worker, block, x, rows, [&](float* hidden, float* out) {
    kernels.activate(out, hidden, shape.activation, shape.gated, rows, shape.d_ff);
  });
}

// For the query at `position`. Returns the weights, (heads, weights_stride).
const float* Transformer::attend(float* out, const float* q, const float* const* keys, Size offset,
                                 Size count, const Stack* biased, Size position) const {
  Size stride = weights_stride(count);
  Size middle = shape.max_positions - 1;
  float* weights = scratch(Scratch::attention_weights, shape.heads.count * stride);
  bool has_bias = biased && shape.relative;
  for (Size head = 0; has_bias && head < shape.heads.count; head++)
    std::copy_n(&biased->bias[head * (2 * middle + 1) + middle - position], count,
                weights + head * stride);
  kernels.attend(out, q, keys, offset, count, shape.heads, weights, stride, has_bias);
  return weights;
}

}  // namespace mtkit
