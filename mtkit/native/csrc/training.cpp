// The training kernels, for model/fused.py. They write into arrays that Python has made.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <cmath>

#include "machine.h"

namespace nb = nanobind;
using namespace mtkit;

namespace {

using Dense = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Cube = nb::ndarray<float, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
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
  View found = {x.data(), x.stride(0), width(x) == 1 ? 1 : x.stride(1)};
  require(found.column == 1 || found.row == 1, "a matrix is neither in rows nor in columns");
  return found;
}

void matmul(const Kernels& k, const Matrix& c, const Strided& a, const Strided& b,
            const std::optional<Dense>& bias, bool add) {
  require(height(c) == height(a) && width(a) == height(b) && width(b) == width(c) && width(a) > 0,
          kMisfit);
  require(!bias || Size(bias->size()) == width(c), kMisfit);
  View left = view(a), right = view(b);
  nb::gil_scoped_release unlocked;
  k.matmul({c.data(), width(c), data(bias), add}, left, right, height(c), width(a), width(c));
}

void linear_backward(const Kernels& k, const Matrix& grad_x, const Matrix& grad_w,
                     const std::optional<Dense>& grad_bias, const Matrix& grad, const Matrix& x,
                     const Matrix& w) {
  Size rows = height(x), inputs = width(x), outputs = height(w);
  require(rows > 0 && width(w) == inputs && height(grad) == rows && width(grad) == outputs,
          kMisfit);
  require(grad_x.size() == x.size() && grad_w.size() == w.size() &&
              (!grad_bias || Size(grad_bias->size()) == outputs),
          kMisfit);
  nb::gil_scoped_release unlocked;
  if (grad_bias) k.sum_rows(grad_bias->data(), grad.data(), rows, outputs);
  k.matmul({grad_x.data(), inputs, nullptr, false}, {grad.data(), outputs, 1},
           {w.data(), inputs, 1}, rows, outputs, inputs);
  k.matmul({grad_w.data(), inputs, nullptr, false}, {grad.data(), 1, outputs},
           {x.data(), inputs, 1}, outputs, rows, inputs);
}

void norm(const Kernels& k, const Matrix& out, const Matrix& x, const Dense& weight,
          const std::optional<Dense>& bias, float epsilon) {
  require(out.size() == x.size() && Size(weight.size()) == width(x) &&
              (!bias || bias->size() == weight.size()),
          kMisfit);
  nb::gil_scoped_release unlocked;
  k.norm(out.data(), x.data(), weight.data(), data(bias), epsilon, height(x), width(x));
}

void norm_backward(const Kernels& k, const Matrix& grad_x, const Matrix& grad_weight,
                   const Matrix& grad, const Matrix& x, const Dense& weight, bool centred,
                   float epsilon) {
  require(grad_x.size() == x.size() && grad.size() == x.size() && Size(weight.size()) == width(x) &&
              grad_weight.size() == 2 * weight.size(),
          kMisfit);
  nb::gil_scoped_release unlocked;
  k.norm_backward(grad_x.data(), grad_weight.data(), grad.data(), x.data(), weight.data(), centred,
                  epsilon, height(x), width(x));
}

// With `grad_x`, `y` is the gradient of the result.
void activate(const Kernels& k, const Matrix& y, const std::optional<Matrix>& grad_x,
              const Matrix& x, Activation kind) {
  bool gated = width(x) != width(y);
  require(height(x) == height(y) && width(x) == width(y) << gated &&
              (!grad_x || grad_x->size() == x.size()),
          kMisfit);
  nb::gil_scoped_release unlocked;
  if (grad_x)
    k.activate_backward(grad_x->data(), y.data(), x.data(), kind, gated, height(y), width(y));
  else
    k.activate(y.data(), x.data(), kind, gated, height(y), width(y));
}

void add_dropout(const Kernels& k, const Dense& out, const std::optional<Dense>& x, const Dense& y,
                 float rate, uint64_t seed) {
  require(out.size() == y.size() && (!x || x->size() == y.size()) && y.size() < 1U << 31, kMisfit);
  nb::gil_scoped_release unlocked;
  k.add_dropout(out.data(), data(x), y.data(), {rate, seed}, Size(y.size()));
}

void rotate(const Kernels& k, const Matrix& x, const Matrix& turns, Size heads, float direction) {
  require(height(turns) == height(x) && heads * width(turns) <= width(x) && width(turns) % 2 == 0,
          kMisfit);
  nb::gil_scoped_release unlocked;
  for (Size i = 0; i < height(x); i++)
    k.rotate(x.data() + i * width(x), turns.data() + i * width(turns), heads, width(turns),
             direction);
}

// With gradients to fill, `out` is the gradient of the result.
void attention(const Kernels& k, const Matrix& out, const std::optional<Matrix>& grad_q,
               const std::optional<Matrix>& grad_kv, const std::optional<Cube>& grad_bias,
               const Strided& q, const Strided& kv, const std::optional<Cube>& bias,
               const Integers& query_counts, const Integers& key_counts, Size heads, float scale,
               bool causal, float rate, uint64_t seed) {
  Size keys = width(q), values = width(out), queries_left = height(q), keys_left = height(kv);
  require(heads > 0 && keys % (heads * kHeadMultiple) == 0 && values % (heads * kHeadMultiple) == 0,
          kMisfit);
  require(width(kv) == keys + values && height(out) == height(q) && q.stride(1) == 1 &&
              kv.stride(1) == 1,
          kMisfit);
  require(query_counts.size() == key_counts.size() &&
              (!grad_q || (grad_q->size() == q.size() && grad_kv && grad_kv->size() == kv.size())),
          kMisfit);
  SentenceAttention job = {{heads, keys / heads, values / heads, scale},
                           q.data(),
                           kv.data(),
                           q.stride(0),
                           kv.stride(0),
                           0,
                           0,
                           causal,
                           {rate, seed},
                           out.data(),
                           data(grad_q),
                           data(grad_kv),
                           data(bias),
                           data(grad_bias),
                           bias ? width(*bias) : 0};
  require(!bias || (Size(bias->size()) == heads * job.bias_size * job.bias_size &&
                    (!grad_q || (grad_bias && grad_bias->size() == bias->size()))),
          kMisfit);
  nb::gil_scoped_release unlocked;
  for (size_t i = 0; i < key_counts.size(); i++) {
    job.queries = query_counts(i), job.keys = key_counts(i);
    require(job.queries > 0 && job.keys > 0 && (queries_left -= job.queries) >= 0 &&
                (keys_left -= job.keys) >= 0,
            kMisfit);
    require(!bias || std::max(job.queries, job.keys) <= job.bias_size, kMisfit);
    k.attend_sentence(job);
    job.dropout.seed = job.dropout.seed * 6364136223846793005ULL + 1442695040888963407ULL;
    job.q += job.queries * job.q_row, job.kv += job.keys * job.kv_row,
        job.out += job.queries * values;
    if (grad_q) job.grad_q += job.queries * keys, job.grad_kv += job.keys * (keys + values);
  }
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
  Size n = std::min(height(matrix), width(matrix)), m = Size(matrix.size()) / n, cells = n * n;
  View x = {matrix.data(), width(matrix), 1}, turned = {x.data, 1, x.row};
  float *gram = scratch(2, 4 * cells), *factor = gram + cells, *product = factor + cells,
        *spare = product + cells;
  auto multiply = [&](float* to, const float* left, const float* right) {
    k.matmul({to, n, nullptr, false}, {left, n, 1}, {right, n, 1}, n, n, n);
  };
  k.matmul({gram, n, nullptr, false}, is_tall ? turned : x, is_tall ? x : turned, n, m, n);
  float squares = 0;
  for (Size i = 0; i < cells; i += n + 1) squares += gram[i];
  squares = std::max(squares, 1e-14F);
  for (Size i = 0; i < cells; i++) gram[i] /= squares;
  for (int step = 0; step < steps; step++) {
    multiply(factor, gram, gram);
    for (Size i = 0; i < cells; i++) factor[i] = b * gram[i] + c * factor[i];
    for (Size i = 0; i < cells; i += n + 1) factor[i] += a;
    if (step)
      multiply(spare, factor, product), std::swap(spare, product);
    else
      std::transform(factor, factor + cells, product,
                     [scale = 1 / std::sqrt(squares)](float value) { return scale * value; });
    if (step + 1 < steps) multiply(spare, factor, gram), multiply(gram, spare, factor);
  }
  Output to = {out.data(), x.row, nullptr, false};
  if (is_tall)
    k.matmul(to, x, {product, 1, n}, m, n, n);
  else
    k.matmul(to, {product, n, 1}, x, n, n, m);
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
  bind(kernels, "matmul", matmul);
  bind(kernels, "linear_backward", linear_backward);
  bind(kernels, "norm", norm);
  bind(kernels, "norm_backward", norm_backward);
  bind(kernels, "activate", activate);
  bind(kernels, "add_dropout", add_dropout);
  bind(kernels, "rotate", rotate);
  bind(kernels, "attention", attention);
  bind(kernels, "cross_entropy", cross_entropy);
  bind(kernels, "orthogonalize", orthogonalize);
}
