// Every kernel of the instruction set TESTED against the plain one, for a CPU that is emulated.

#include <cstdio>
#include <random>

#include "linear.h"

namespace mtkit {
extern const Kernels plain, TESTED;
}
using namespace mtkit;
using Numbers = std::vector<float>;

Numbers drawn(Size count, unsigned seed) {
  std::mt19937 random(seed);
  Numbers x(count);
  for (float& each : x) each = std::normal_distribution<float>()(random);
  return x;
}

int failures = 0;

// `run` fills its second argument, which starts as `size` random numbers.
template <typename Run>
void compare(const char* name, Size size, Run run, float error = 2e-4) {
  Numbers expected = drawn(size, 9), found = expected;
  run(plain, expected.data()), run(TESTED, found.data());
  bool same = expected != drawn(size, 9);
  for (Size i = 0; i < size; i++)
    same &= std::abs(found[i] - expected[i]) <= error * (1 + std::abs(expected[i]));
  if (!same) std::printf("%s differs\n", name), failures++;
}

int main() {
  Worker worker(1);
  const Numbers as = drawn(40000, 1), bs = drawn(40000, 2);
  const float *a = as.data(), *b = bs.data();
  using K = const Kernels&;
  for (Size m : {1, 7, 19})
    for (Size d : {5, 64, 300}) {
      Size n = 71;
      for (bool int8 : {false, true})
        compare(int8 ? "int8" : "fp32", m * n,
                [&](K k, float* out) { Linear(worker, k, int8, b, a, n, d)(worker, out, n, a, m, true); });
      compare("matmul", m * n,
              [&](K k, float* out) { k.matmul({out, n, b, true}, {a, 1, m}, {b, 1, d}, m, d, n); });
      for (bool turned : {false, true}) {
        auto in_int16 = [&](K k, float* out) {
          View left = turned ? View{a, 1, m} : View{a, d, 1};
          View right = turned ? View{b, 1, d} : View{b, n, 1};
          (k.matmul_int16 ? k.matmul_int16 : k.matmul)({out, n, b, true}, left, right, m, d, n);
        };
        compare("matmul_int16", m * n, in_int16, 0.02F);
      }
      compare("norm", m * d,
              [&](K k, float* out) { k.norm(out, a, b, m > 1 ? b : nullptr, 1e-5F, m, d); });
      compare("norm_backward", (m + 2) * d, [&](K k, float* out) {
        k.norm_backward(out, out + m * d, b, a, b, true, 1e-5F, m, d);
      });
      for (auto kind :
           {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::swish}) {
        compare("activate", m * d, [&](K k, float* out) { k.activate(out, a, kind, true, m, d); });
        compare("activate_backward", 2 * m * d,
                [&](K k, float* out) { k.activate_backward(out, b, a, kind, true, m, d); });
      }
      compare("dropout", m * d,
              [&](K k, float* out) { k.add_dropout(out, a, b, {0.3F, 7}, m * d); });
      compare("sum_rows", d, [&](K k, float* out) { k.sum_rows(out, a, m, d); });
      compare("log_sum_exp", 2, [&](K k, float* out) {
        out[0] = k.log_sum_exp(a, m * d), out[1] = float(k.find_above(a, 1, m * d, 2.5F));
      });
      compare("cross_entropy", 2 * d + 1, [&](K k, float* out) {
        out[2 * d] = k.cross_entropy(out, m > 1 ? out + d : nullptr, d, 3, 0.1F, 1);
      });
      compare("attend", 2 * d, [&](K k, float* out) {
        std::vector<const float*> keys;
        for (Size j = 0; j < m; j++) keys.push_back(b + 4 * d * j);
        k.attend(out, a, keys.data(), 3, m, {2, d, d, 0.1F}, drawn(200, 3).data(), 100, true);
      });
      compare("attend_sentence", m * 320 + 2 * m * m, [&](K k, float* out) {
        Numbers weights(2 * m * 32);
        SentenceAttention job = {{2, 32, 32, 0.2F},
                                 a,
                                 b,
                                 64,
                                 128,
                                 m,
                                 m,
                                 d == 5,
                                 {0.2F, 7},
                                 out,
                                 nullptr,
                                 out + m * 128,
                                 b,
                                 out + m * 320,
                                 m,
                                 weights.data()};
        k.attend_sentence(job);
        job.grad_q = out + m * 64;
        k.attend_sentence(job);
      });
    }
  std::printf("%s: %d failures\n", TESTED.name, failures);
  return failures > 0;
}
