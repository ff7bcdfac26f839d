// The training kernels, for model/fused.py. They write into arrays that Python has made.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>

#include "sublayer.h"

namespace nb = nanobind;
using namespace mtkit;

namespace {

using Dense = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Strided = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;
using Integers = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

constexpr const char* kMisfit = "the arrays do not fit each other";

template <typename Array>
Size height(const Array& x) {
  return Size(x.shape(0));
}
template <typename Array>
Size width(const Array& x) {
  return Size(x.shape(1));
}
template <typename Array>
float* data(const std::optional<Array>& x) {
  return x ? x->data() : nullptr;
}

View view(const Strided& x) {
  View result = {x.data(), x.stride(0), width(x) == 1 ? 1 : x.stride(1)};
  require(result.column == 1 || result.row == 1, "a matrix is neither in rows nor in columns");
  return result;
}

void matmul(const Kernels& k, const Matrix& c, const Strided& a, const Strided& b,
            const std::optional<Dense>& bias, bool add) {
  require(height(c) == height(a) && width(a) == height(b) && width(b) == width(c) && width(a) > 0,
          kMisfit);
  require(!bias || Size(bias->size()) == width(c), kMisfit);
  View left = view(a);
  View right = view(b);
  nb::gil_scoped_release unlocked;
  k.matmul({c.data(), width(c), data(bias), add}, left, right, height(c), width(a), width(c));
}

void linear_backward(const Kernels& k, const Matrix& grad_x, const Matrix& grad_w,
                     const std::optional<Dense>& grad_bias, const Matrix& grad, const Matrix& x,
                     const Matrix& w) {
  Size rows = height(x);
  Size inputs = width(x);
  Size outputs = height(w);
  require(rows > 0 && width(w) == inputs && height(grad) == rows && width(grad) == outputs,
          kMisfit);
  require(grad_x.size() == x.size() && grad_w.size() == w.size() &&
              (!grad_bias || Size(grad_bias->size()) == outputs),
          kMisfit);
  nb::gil_scoped_release unlocked;
  linear_gradients(k, {grad_x.data(), inputs, nullptr, false}, grad_w.data(), data(grad_bias),
                   grad.data(), x.data(), w.data(), rows, outputs);
}

void add_dropout(const Kernels& k, const Dense& out, const std::optional<Dense>& x, const Dense& y,
                 float rate, uint64_t seed) {
  require(out.size() == y.size() && (!x || x->size() == y.size()) && y.size() < 1U << 31, kMisfit);
  nb::gil_scoped_release unlocked;
  k.add_dropout(out.data(), data(x), y.data(), {rate, seed}, Size(y.size()));
}

using Tensors = std::vector<std::optional<Dense>>;

Sublayer sublayer_of(const Kernels& k, const nb::dict& settings) {
  auto flag = [&](const char* name) { return nb::cast<bool>(settings[name]); };
  auto number = [&](const char* name) { return nb::cast<float>(settings[name]); };
  auto size = [&](const char* name) { return nb::cast<Size>(settings[name]); };
  auto counts = [&](const char* name) { return nb::cast<std::vector<Size>>(settings[name]); };
  auto rope_table = nb::cast<std::optional<Dense>>(settings["rope_table"], false);
  require(!rope_table || Size(rope_table->size()) == size("rows") * size("d_k"), kMisfit);
  require(counts("queries").size() == counts("keys").size(), kMisfit);
  auto seed = nb::cast<uint64_t>(settings["seed"]);
  return {.k = k,
          .rows = size("rows"),
          .d = size("d_model"),
          .wide = size("wide"),
          .narrow = size("narrow"),
          .pre_norm = flag("pre_norm"),
          .epsilon = number("epsilon"),
          .dropout = {.rate = number("dropout"), .seed = seed},
          .activation = nb::cast<Activation>(settings["activation"]),
          .heads = {.count = size("heads"),
                    .d_k = size("d_k"),
                    .d_v = size("d_v"),
                    .scale = number("scale")},
          .causal = flag("causal"),
          .attention_dropout = {.rate = number("attention_dropout"), .seed = ~seed},
          .queries = counts("queries"),
          .keys = counts("keys"),
          .rope_table = data(rope_table)};
}

// The number of floats that the forward pass saves for the backward pass.
Size saved_size(const Kernels& k, const nb::dict& settings) {
  return sublayer_of(k, settings).saved_layout().size;
}

// `inputs` are in the order of Sublayer::Tensors. With `grads`, `out` is the result's gradient.
void sublayer(const Kernels& k, const Matrix& out, const Dense& saved, const Tensors& inputs,
              const Tensors& grads, const nb::dict& settings) {
  Sublayer layer = sublayer_of(k, settings);
  Sublayer::Tensors values = {};
  Sublayer::Tensors gradients = {};
  require(inputs.size() == values.size() && (grads.empty() || grads.size() == values.size()),
          kMisfit);
  auto sizes = layer.checked_sizes(inputs[Sublayer::kKv].has_value());
  require(
      Size(out.size()) == sizes[Sublayer::kX] && Size(saved.size()) >= layer.saved_layout().size,
      kMisfit);
  for (size_t i = 0; i < values.size(); i++) {
    const auto& input = inputs[i];
    require(input ? Size(input->size()) == sizes[i] : Sublayer::kOptional[i], kMisfit);
    values[i] = data(input);
    if (grads.empty())
      continue;
    const auto& grad = grads[i];
    require(grad ? input && Size(grad->size()) == sizes[i] : !input || i > Sublayer::kBias,
            kMisfit);
    gradients[i] = data(grad);
  }
  nb::gil_scoped_release unlocked;
  if (grads.empty())
    layer.forward(out.data(), saved.data(), values);
  else
    layer.backward(out.data(), saved.data(), values, gradients);
}

// The rows of R-Drop's second pass follow the first's. Only the first `size` columns count.
double cross_entropy(const Kernels& k, const Matrix& logits, const Integers& labels, Size size,
                     float smoothing, float strength) {
  Size rows = height(labels);
  require((height(logits) == rows || height(logits) == 2 * rows) && size <= width(logits), kMisfit);
  nb::gil_scoped_release unlocked;
  double loss = 0;
  for (Size i = 0; i < rows; i++) {
    require(0 <= labels(i) && labels(i) < size, "a token is not in the vocabulary");
    float* row = logits.data() + i * width(logits);
    loss += k.cross_entropy(row, height(logits) > rows ? row + rows * width(logits) : nullptr, size,
                            labels(i), smoothing, strength);
  }
  return loss;
}

// Muon's Newton-Schulz steps, X = (a + b G + c G^2) X with G = X X^T, on the shorter side. They run
// on G alone, and their product is applied to X once, which spares most of the work on a wide X.
void orthogonalize(const Kernels& k, const Matrix& out, const Matrix& matrix, float a, float b,
                   float c, int steps) {
  require(out.size() == matrix.size() && matrix.size() > 0, kMisfit);
  nb::gil_scoped_release unlocked;
  bool is_tall = height(matrix) > width(matrix);
  Size n = std::min(height(matrix), width(matrix));
  Size m = Size(matrix.size()) / n;
  Size cells = n * n;
  View x = {matrix.data(), width(matrix), 1};
  View transposed = {x.data, 1, x.row};
  float* gram = scratch(Scratch::gram_matrices, 4 * cells);
  float* factor = gram + cells;
  float* product = factor + cells;
  float* spare = product + cells;
  auto multiply = [&](float* to, const float* left, const float* right) {
    k.matmul({to, n, nullptr, false}, {left, n, 1}, {right, n, 1}, n, n, n);
  };
  k.matmul({gram, n, nullptr, false}, is_tall ? transposed : x, is_tall ? x : transposed, n, m, n);
  float squares = 0;
  for (Size i = 0; i < cells; i += n + 1)
    squares += gram[i];
  squares = std::max(squares, 1e-14F);
  for (Size i = 0; i < cells; i++)
    gram[i] /= squares;
  for (int step = 0; step < steps; step++) {
    multiply(factor, gram, gram);
    for (Size i = 0; i < cells; i++)
      factor[i] = b * gram[i] + c * factor[i];
    for (Size i = 0; i < cells; i += n + 1)
      factor[i] += a;
    if (step) {
      multiply(spare, factor, product);
      std::swap(spare, product);
    } else {
      std::transform(factor, factor + cells, product,
                     [scale = 1 / std::sqrt(squares)](float value) { return scale * value; });
    }
    if (step + 1 == steps)
      break;
    multiply(spare, factor, gram);
    multiply(gram, spare, factor);
  }
  Output to = {out.data(), x.row, nullptr, false};
  if (is_tall)
    k.matmul(to, x, {product, 1, n}, m, n, n);
  else
    k.matmul(to, {product, n, 1}, x, n, n, m);
}

// The same kernels with their products in bf16, where that is faster. That is measured only on
// AMD's cores. Intel's have AMX for bf16, which torch uses.
std::optional<Kernels> in_bf16(Kernels k) {
#if defined(__x86_64__)
  k.matmul = k.matmul_bf16;
  if (k.matmul && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"))
    return k;
#endif
  return {};
}

// The same in int16. AMD's cores before Zen 3 multiply no more of those at a time than of floats.
std::optional<Kernels> in_int16(Kernels k) {
#if defined(__x86_64__)
  k.matmul = k.matmul_int16;
  if (k.matmul && !__builtin_cpu_is("amdfam17h"))
    return k;
#endif
  return {};
}

// No array may be converted, since a copy would take the result with it.
template <typename T>
auto argument() {
  if constexpr (std::is_arithmetic_v<T>)
    return nb::arg();
  else
    return nb::arg().noconvert();
}

template <typename Result, typename... Arguments>
void bind(nb::class_<Kernels>& kernels, const char* name,
          Result (*function)(const Kernels&, Arguments...)) {
  kernels.def(name, function, argument<Arguments>()...);
}

}  // namespace

void bind_training(nb::class_<Kernels>& kernels) {
  kernels.def("in_bf16", in_bf16);
  kernels.def("in_int16", in_int16);
  bind(kernels, "matmul", matmul);
  bind(kernels, "linear_backward", linear_backward);
  bind(kernels, "add_dropout", add_dropout);
  kernels.def("saved_size", saved_size);
  bind(kernels, "sublayer", sublayer);
  bind(kernels, "cross_entropy", cross_entropy);
  bind(kernels, "orthogonalize", orthogonalize);
}
