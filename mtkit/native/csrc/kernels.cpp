// Every kernel but the matrix products. MTKIT_ISA names the instruction set.

#include "products.h"
#ifdef __AVX512BF16__
#include "bf16.h"
#else
constexpr auto matmul_bf16 = nullptr;
#endif
#if defined(MTKIT_AVX512) || defined(MTKIT_AVX2)
#include "int16.h"
#else
constexpr auto matmul_int16 = nullptr;
#endif

namespace mtkit {
namespace {

INLINE float dot(const float* a, const float* b, Size size) {
  Floats sums = {};
  each(size, [&](Size i, Size count) { sums += load(a + i, count) * load(b + i, count); });
  return total(sums);
}

struct Moments {
  float mean, inverse_deviation;
};

INLINE Moments moments(const float* x, Size size, bool centred, float epsilon) {
  Floats sums = {};
  Floats squares = {};
  if (centred)
    each(size, [&](Size i, Size count) { sums += load(x + i, count); });
  float mean = total(sums) / float(size);
  each(size, [&](Size i, Size count) {
    Floats gap = load(x + i, count, mean) - mean;
    squares += gap * gap;
  });
  return {mean, 1 / __builtin_sqrtf(total(squares) / float(size) + epsilon)};
}

void norm(float* out, const float* x, const float* weight, const float* bias, float epsilon,
          Size rows, Size size) {
  for (Size row = 0; row < rows; row++, x += size, out += size) {
    Moments m = moments(x, size, bias, epsilon);
    each(size, [&](Size i, Size count) {
      Floats y = (load(x + i, count) - m.mean) * m.inverse_deviation * load(weight + i, count);
      store(out + i, bias ? y + load(bias + i, count) : y, count);
    });
  }
}

void norm_backward(float* grad_x, float* grad_weight, const float* grad, const float* x,
                   const float* weight, bool centred, float epsilon, Size rows, Size size) {
  float* grad_bias = grad_weight + size;
  memset(grad_weight, 0, 2 * size * sizeof(float));
  for (Size row = 0; row < rows; row++, x += size, grad += size, grad_x += size) {
    Moments m = moments(x, size, centred, epsilon);
    Floats sums = {};
    Floats products = {};
    each(size, [&](Size i, Size count) {
      Floats unit = (load(x + i, count) - m.mean) * m.inverse_deviation;
      Floats g = load(grad + i, count);
      store(grad_weight + i, load(grad_weight + i, count) + g * unit, count);
      store(grad_bias + i, load(grad_bias + i, count) + g, count);
      g *= load(weight + i, count);
      sums += g;
      products += g * unit;
    });
    float shift = centred ? total(sums) / float(size) : 0;
    float slope = total(products) / float(size);
    each(size, [&](Size i, Size count) {
      Floats unit = (load(x + i, count) - m.mean) * m.inverse_deviation;
      Floats g = load(grad + i, count) * load(weight + i, count);
      store(grad_x + i, (g - shift - slope * unit) * m.inverse_deviation, count);
    });
  }
}

// Each activation is x * gate(x). This gives the gate, and the derivative of the whole.
struct Gate {
  Floats value, derivative;
};

template <Activation Kind>
INLINE Gate gate(Floats x) {
  if constexpr (Kind == Activation::relu) {
    Floats on = x > 0 ? all(1) : all(0);
    return {on, on};
  } else if constexpr (Kind == Activation::gelu) {  // Abramowitz and Stegun, formula 7.1.26
    Floats t = 1 / (1 + 0.23164189F * most(x, -x));
    Floats bell = exp_nonpositive(-0.5F * x * x);
    Floats series = 0.127414796F +
                    t * (-0.142248368F + t * (0.71070687F + t * (-0.72657601F + t * 0.53070271F)));
    Floats tail = t * series * bell;
    Floats share = x > 0 ? 1 - tail : tail;
    return {share, share + 0.39894228F * x * bell};
  } else {
    constexpr bool is_swish = Kind == Activation::swish;
    constexpr float a = is_swish ? 1 : 1.5957691F;
    constexpr float b = is_swish ? 0 : 0.071354816F;
    Floats share = sigmoid(x * (a + b * x * x));
    return {share, share + x * share * (1 - share) * (a + 3 * b * x * x)};
  }
}

template <typename Body>
INLINE void with_gate(Activation kind, Body body) {
  switch (kind) {
    case Activation::relu:
      return body([](Floats x) { return gate<Activation::relu>(x); });
    case Activation::gelu:
      return body([](Floats x) { return gate<Activation::gelu>(x); });
    case Activation::gelu_tanh:
      return body([](Floats x) { return gate<Activation::gelu_tanh>(x); });
    case Activation::swish:
      return body([](Floats x) { return gate<Activation::swish>(x); });
  }
}

void activate(float* out, const float* x, Activation kind, bool gated, Size rows, Size size) {
  with_gate(kind, [&](auto gate_of) {
    for (Size row = 0; row < rows; row++, out += size, x += size << gated)
      each(size, [&](Size i, Size count) {
        Floats a = load(x + i, count);
        Floats y = a * gate_of(a).value;
        store(out + i, gated ? y * load(x + size + i, count) : y, count);
      });
  });
}

void activate_backward(float* grad_x, const float* grad, const float* x, Activation kind,
                       bool gated, Size rows, Size size) {
  with_gate(kind, [&](auto gate_of) {
    for (Size row = 0; row < rows; row++, grad += size, x += size << gated, grad_x += size << gated)
      each(size, [&](Size i, Size count) {
        Floats a = load(x + i, count);
        Floats g = load(grad + i, count);
        Gate opened = gate_of(a);
        if (gated) {
          store(grad_x + size + i, g * a * opened.value, count);
          g *= load(x + size + i, count);
        }
        store(grad_x + i, g * opened.derivative, count);
      });
  });
}

void rotate(float* x, const float* rope_table, Size heads, Size d_k, float direction) {
  for (Size head = 0; head < heads; head++, x += d_k)
    for (Size i = 0; i < d_k; i += 2) {
      float a = x[i];
      float b = x[i + 1];
      float sin = direction * rope_table[i];
      float cos = rope_table[i + 1];
      x[i] = a * cos - b * sin;
      x[i + 1] = a * sin + b * cos;
    }
}

// Over the first `seen` of `width` numbers, which are whole vectors. The rest become zero.
INLINE void softmax(float* x, Size seen, Size width, float scale) {
  Floats tops = all(-kInfinity);
  Floats sums = {};
  for (Size j = 0; j < width; j += kLanes)
    tops = lanes_from(j) < int32_t(seen) ? most(tops, load(x + j)) : tops;
  float top = largest(tops);
  for (Size j = 0; j < width; j += kLanes) {
    Floats shifted = (load(x + j) - top) * scale;
    Ints is_zero = (lanes_from(j) >= int32_t(seen)) | (shifted < -30);
    Floats e = is_zero ? all(0) : exp_nonpositive(shifted);
    store(x + j, e);
    sums += e;
  }
  float inverse = 1 / total(sums);
  for (Size j = 0; j < width; j += kLanes)
    store(x + j, load(x + j) * inverse);
}

// `Fixed` is the heads' size where that is one of the usual ones, so that their loops unroll.
template <Size Fixed>
void attend_heads(float* out, const float* q, const float* const* keys, Size offset, Size count,
                  Heads heads, float* weights, Size stride, bool biased) {
  Size d_k = Fixed ? Fixed : heads.d_k;
  Size d_v = Fixed ? Fixed : heads.d_v;
  for (Size j = 0; j < count; j += kLanes) {
    const float* key_rows[kLanes];
    UNROLL
    for (Size i = 0; i < kLanes; i++)
      key_rows[i] = keys[least(j + i, count - 1)] + offset;
    for (Size head = 0; head < heads.count; head++) {
      Floats scores =
          heads.scale * totals([&](Size i) INLINED {
            Floats sums = {};
            each(d_k, [&](Size at, Size lanes) {
              sums += load(q + head * d_k + at, lanes) * load(key_rows[i] + head * d_k + at, lanes);
            });
            return sums;
          });
      float* to = weights + head * stride + j;
      store(to, biased ? load(to) + scores : scores);
    }
  }
  for (Size head = 0; head < heads.count; head++)
    softmax(weights + head * stride, count, round_up(count, kLanes), 1);
  offset += heads.count * d_k;
  for (Size head = 0; head < heads.count; head++, weights += stride, out += d_v, offset += d_v) {
    if constexpr (Fixed) {
      Floats sums[Fixed / kLanes] = {};
      for (Size j = 0; j < count; j++) {
        UNROLL
        for (Size i = 0; i < Fixed / kLanes; i++)
          sums[i] += weights[j] * load(keys[j] + offset + i * kLanes);
      }
      UNROLL
      for (Size i = 0; i < Fixed / kLanes; i++)
        store(out + i * kLanes, sums[i]);
    } else {
      each(d_v, [&](Size i, Size lanes) {
        Floats sum = {};
        for (Size j = 0; j < count; j++)
          sum += weights[j] * load(keys[j] + offset + i, lanes);
        store(out + i, sum, lanes);
      });
    }
  }
}

void attend(float* out, const float* q, const float* const* keys, Size offset, Size count,
            Heads heads, float* weights, Size stride, bool biased) {
  Size size = heads.d_k == heads.d_v ? heads.d_k : 0;
  auto chosen = size == 64 ? attend_heads<64> : size == 32 ? attend_heads<32> : attend_heads<0>;
  chosen(out, q, keys, offset, count, heads, weights, stride, biased);
}

INLINE float maximum(const float* x, Size size) {
  Floats tops[2] = {all(-kInfinity), all(-kInfinity)};
  each(size, [&](Size i, Size count) {
    Floats top = most(tops[0], load(x + i, count, -kInfinity));
    tops[0] = tops[1];
    tops[1] = top;
  });
  return largest(most(tops[0], tops[1]));
}

float log_sum_exp(const float* x, Size size) {
  float top = maximum(x, size);
  Floats sums = {};
  each(size,
       [&](Size i, Size count) { sums += exp_nonpositive(load(x + i, count, -kInfinity) - top); });
  return top + __builtin_logf(total(sums));
}

Size find_above(const float* x, Size from, Size size, float threshold) {
  constexpr Size kBlock = 4 * kLanes;
  for (; from + kBlock <= size; from += kBlock) {
    const float* at = x + from;
    Floats tops =
        most(most(load(at), load(at + kLanes)), most(load(at + 2 * kLanes), load(at + 3 * kLanes)));
    if (largest(tops) > threshold)
      break;
  }
  while (from < size && !(x[from] > threshold))
    from++;
  return from;
}

void sum_rows(float* out, const float* x, Size rows, Size size) {
  memset(out, 0, size * sizeof(float));
  for (Size row = 0; row < rows; row++, x += size)
    each(size, [&](Size i, Size count) {
      store(out + i, load(out + i, count) + load(x + i, count), count);
    });
}

// Zero or 1 / (1 - rate), from a hash of the seed and each number's index.
INLINE Floats keep(Dropout dropout, Size index) {
  Bits x = Bits(lanes_from(index)) + uint32_t(dropout.seed);
  x = (x ^ x >> 16) * 0x7feb352dU + uint32_t(dropout.seed >> 32);
  x = (x ^ x >> 15) * 0x846ca68bU;
  x ^= x >> 16;
  return Ints(x >> 8) < int32_t(dropout.rate * (1 << 24)) ? all(0) : all(1 / (1 - dropout.rate));
}

void add_dropout(float* out, const float* x, const float* y, Dropout dropout, Size size) {
  each(size, [&](Size i, Size count) {
    Floats kept = dropout.rate > 0 ? load(y + i, count) * keep(dropout, i) : load(y + i, count);
    store(out + i, x ? load(x + i, count) + kept : kept, count);
  });
}

// c = a b, where b's columns are a multiple of kHeadMultiple. It is too small to be worth packing.
INLINE void small_product(float* c, Size c_row, View a, const float* b, Size b_row, Size m, Size k,
                          Size n) {
  constexpr Size kWide = kHeadMultiple / kLanes;
  for (Size top = 0; top < m; top += 4) {
    Size rows[4];
    UNROLL
    for (Size i = 0; i < 4; i++)
      rows[i] = least(top + i, m - 1);
    for (Size column = 0; column < n; column += kHeadMultiple) {
      Floats sums[4][kWide] = {};
      for (Size depth = 0; depth < k; depth++) {
        UNROLL
        for (Size i = 0; i < 4; i++) {
          UNROLL
          for (Size j = 0; j < kWide; j++)
            sums[i][j] += a.data[rows[i] * a.row + depth * a.column] *
                          load(b + depth * b_row + column + j * kLanes);
        }
      }
      UNROLL
      for (Size i = 0; i < 4; i++) {
        UNROLL
        for (Size j = 0; j < kWide; j++)
          store(c + rows[i] * c_row + column + j * kLanes, sums[i][j]);
      }
    }
  }
}

void attend_sentence(const SentenceAttention& job) {
  Size n = job.queries;
  Size m = job.keys;
  Size width = round_up(m, kHeadMultiple);
  Size cells = n * width;
  Size d_k = job.heads.d_k;
  Size d_v = job.heads.d_v;
  Size keys = job.heads.count * d_k;
  Size values = job.heads.count * d_v;
  float* grad = scratch(Scratch::sentence_scores, 2 * cells + most(d_k, d_v) * width);
  float* transposed = grad + 2 * cells;
  memset(transposed, 0, most(d_k, d_v) * width * sizeof(float));
  // out = a b^T, for each query's row of a and each key's row of b.
  auto dots = [&](float* out, const float* a, Size a_row, const float* b, Size size) {
    transpose(transposed, width, b, job.kv_row, m, size);
    small_product(out, width, {a, a_row, 1}, transposed, width, n, size, width);
  };
  for (Size head = 0; head < job.heads.count; head++) {
    Size key = head * d_k;
    Size value = keys + head * d_v;
    Dropout dropout = {job.dropout.rate, job.dropout.seed + 0x9e3779b97f4a7c15ULL * head};
    float* out = job.out + head * d_v;
    // The next sentence follows in memory. Each head fetches a part of it.
    auto fetch = [&](const float* rows, Size size) {
      for (Size i = size * head / job.heads.count; i < size * (head + 1) / job.heads.count; i += 16)
        __builtin_prefetch(rows + size + i, 0, 2);
    };
    fetch(job.kv, m * job.kv_row);
    fetch(job.out, n * values);
    fetch(job.weights, job.heads.count * cells);
    if (job.grad_q)
      fetch(job.grad_kv, m * job.kv_row);
    if (job.q_row != job.kv_row)
      fetch(job.q, n * job.q_row);
    float* p = job.weights + head * cells;
    float* dropped = job.dropout.rate > 0 ? grad + cells : p;
    auto bias_row = [&](Size i) { return (head * job.bias_size + i) * job.bias_size; };
    if (!job.grad_q) {
      dots(p, job.q + key, job.q_row, job.kv + key, d_k);
      for (Size i = 0; job.bias && i < n; i++)
        for (Size j = 0; j < m; j++)
          p[i * width + j] += job.bias[bias_row(i) + j] * (1 / job.heads.scale);
      for (Size i = 0; i < n; i++)
        softmax(p + i * width, job.causal ? least(i + 1, m) : m, width, job.heads.scale);
    }
    if (dropped != p)
      add_dropout(dropped, nullptr, p, dropout, cells);
    if (!job.grad_q) {
      small_product(out, values, {dropped, width, 1}, job.kv + value, job.kv_row, n, m, d_v);
      continue;
    }
    small_product(job.grad_kv + value, job.kv_row, {dropped, 1, width}, out, values, m, n, d_v);
    dots(grad, out, values, job.kv + value, d_v);
    if (dropped != p)
      add_dropout(grad, nullptr, grad, dropout, cells);
    for (Size i = 0; i < cells; i += width) {  // back through the softmax
      float mean = dot(p + i, grad + i, width);
      for (Size j = i; j < i + width; j += kLanes)
        store(grad + j, load(p + j) * (load(grad + j) - mean) * job.heads.scale);
    }
    for (Size i = 0; job.bias && i < n; i++)
      for (Size j = 0; j < m; j++)
        job.grad_bias[bias_row(i) + j] += grad[i * width + j] * (1 / job.heads.scale);
    small_product(job.grad_q + key, job.q_row, {grad, width, 1}, job.kv + key, job.kv_row, n, m,
                  d_k);
    small_product(job.grad_kv + key, job.kv_row, {grad, 1, width}, job.q + key, job.q_row, m, n,
                  d_k);
  }
}

// Turns logits into the softmax's numerators, which `scale` normalises. Returns the loss.
INLINE float exponentiate(float* x, Size size, Size label, float smoothing, float& scale) {
  float top = maximum(x, size);
  float wanted = x[label];
  Floats sums = {};
  Floats norms = {};
  each(size, [&](Size i, Size count) {
    Floats e = exp_nonpositive(load(x + i, count, -kInfinity) - top);
    sums += load(x + i, count);
    norms += e;
    store(x + i, e, count);
  });
  scale = 1 / total(norms);
  return top - __builtin_logf(scale) - (1 - smoothing) * wanted -
         smoothing * total(sums) / float(size);
}

// training/fast/chunked_loss.py derives these gradients.
float cross_entropy(float* x, float* y, Size size, Size label, float smoothing, float strength) {
  float uniform = smoothing / float(size);
  float p_scale = 0;
  float q_scale = 0;
  float* gap = scratch(Scratch::logit_gaps, size);
  if (y)
    each(size, [&](Size i, Size count) {
      store(gap + i, load(x + i, count) - load(y + i, count), count);
    });
  float loss = exponentiate(x, size, label, smoothing, p_scale);
  if (y) {
    loss += exponentiate(y, size, label, smoothing, q_scale);
    float p_mean = dot(x, gap, size) * p_scale;
    float q_mean = dot(y, gap, size) * q_scale;
    loss += strength * (p_mean - q_mean);
    each(size, [&](Size i, Size count) {
      Floats p = load(x + i, count) * p_scale;
      Floats q = load(y + i, count) * q_scale;
      Floats g = load(gap + i, count);
      store(x + i, p + strength * (p * (g - p_mean) + p - q) - uniform, count);
      store(y + i, q + strength * (q * (q_mean - g) + q - p) - uniform, count);
    });
    y[label] -= 1 - smoothing;
  } else {
    each(size,
         [&](Size i, Size count) { store(x + i, load(x + i, count) * p_scale - uniform, count); });
  }
  x[label] -= 1 - smoothing;
  return loss;
}

}  // namespace

#define QUOTED(name) #name
#define NAME(name) QUOTED(name)

extern const Kernels MTKIT_ISA;
const Kernels MTKIT_ISA = {.name = NAME(MTKIT_ISA),
                           .panel = kPanel,
                           .pack = pack,
                           .multiply = multiply,
                           .quantize = quantize,
                           .multiply_int8 = multiply_int8,
                           .norm = norm,
                           .activate = activate,
                           .attend = attend,
                           .log_sum_exp = log_sum_exp,
                           .find_above = find_above,
                           .matmul = matmul,
                           .matmul_bf16 = matmul_bf16,
                           .matmul_int16 = matmul_int16,
                           .sum_rows = sum_rows,
                           .norm_backward = norm_backward,
                           .activate_backward = activate_backward,
                           .add_dropout = add_dropout,
                           .rotate = rotate,
                           .attend_sentence = attend_sentence,
                           .cross_entropy = cross_entropy};

}  // namespace mtkit
