/* The work on a CPU that is too fine-grained for torch's operators. See kernels.py.
 * GCC and Clang turn the vector type into the instructions of the machine at hand. */

#include <math.h>
#include <stdint.h>

typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(32)));
#define LANES 8
#define AT(address) (*(Floats *)(address))
#define ALL(value) ((Floats){0} + (value))

static inline Floats larger(Floats a, Floats b) {
    Ints is_a = a > b;
    return (Floats)((is_a & (Ints)a) | (~is_a & (Ints)b));
}

static inline float largest(Floats x) {
    float top = x[0];
    for (int lane = 1; lane < LANES; lane++) top = x[lane] > top ? x[lane] : top;
    return top;
}

static inline float total(Floats x) {
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

/* e^x for x <= 0, to 3 parts in 10^7: x = n ln 2 + r, and e^r is a short series. */
static inline Floats exp_nonpositive(Floats x) {
    x = larger(ALL(-80.f), x);
    Ints whole = __builtin_convertvector(x * 1.44269504f - 0.5f, Ints);
    Floats n = __builtin_convertvector(whole, Floats);
    Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
    Floats tail = 1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)));
    return (Floats)((whole + 127) << 23) * (1.f + r * (1.f + r * (0.5f + r * tail)));
}

static inline float dot(const float *a, const float *b, int size) {
    Floats sums = {0};
    for (int i = 0; i + LANES <= size; i += LANES) sums += AT(a + i) * AT(b + i);
    float sum = total(sums);
    for (int i = size - size % LANES; i < size; i++) sum += a[i] * b[i];
    return sum;
}

#define TILE 16

/* c = a b, for (rows, inner) by (inner, columns). The columns are a multiple of TILE, and a may be
 * transposed by its strides. Four rows at a time stay in registers. */
static inline void multiply(float *c, int64_t c_stride, const float *a, int64_t a_row,
                            int64_t a_inner, const float *b, int64_t b_stride, int64_t rows,
                            int64_t inner, int64_t columns) {
    for (int64_t first = 0; first < rows; first += 4) {
        int64_t row[4];
        for (int i = 0; i < 4; i++) row[i] = first + i < rows ? first + i : rows - 1;
        for (int64_t column = 0; column < columns; column += TILE) {
            Floats sums[4][2] = {0};
            for (int64_t k = 0; k < inner; k++)
                for (int i = 0; i < 4; i++)
                    for (int j = 0; j < 2; j++)
                        sums[i][j] += a[row[i] * a_row + k * a_inner] *
                                      AT(b + k * b_stride + column + j * LANES);
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 2; j++)
                    AT(c + row[i] * c_stride + column + j * LANES) = sums[i][j];
        }
    }
}

/* c = a b^T, for (n, size) and (m, size). The rows of c are `width` long, and end in zeros. */
static inline void dots(float *c, int64_t width, const float *a, int64_t a_stride, int64_t n,
                        const float *b, int64_t b_stride, int64_t m, int size) {
    float turned[size * width];
    for (int i = 0; i < size; i++)
        for (int j = 0; j < 2; j++) AT(turned + (i + 1) * width - TILE + j * LANES) = ALL(0.f);
    for (int64_t j = 0; j < m; j++)
        for (int i = 0; i < size; i++) turned[i * width + j] = b[j * b_stride + i];
    multiply(c, width, a, a_stride, 1, turned, width, n, size, width);
}

/* softmax(x / sqrt(d_k)) over the first `seen` of a row, and zero for the rest. */
static inline void softmax(float *x, int64_t seen, int64_t width) {
    Floats tops = ALL(-INFINITY), sums = {0};
    for (int32_t j = 0; j < width; j += LANES) {
        Ints hidden = (Ints){0, 1, 2, 3, 4, 5, 6, 7} + j >= (int32_t)seen;
        AT(x + j) = (Floats)((hidden & (Ints)ALL(-INFINITY)) | (~hidden & (Ints)AT(x + j)));
        tops = larger(tops, AT(x + j));
    }
    float top = largest(tops);
    for (int64_t j = 0; j < width; j += LANES) {
        Floats shifted = (AT(x + j) - top) * (1 / sqrtf(D_K));
        /* Tiny weights become zero, since their products would be denormal, and so slow. */
        sums += AT(x + j) = (Floats)(~(shifted < -30.f) & (Ints)exp_nonpositive(shifted));
    }
    float scale = 1 / total(sums);
    for (int64_t j = 0; j < width; j += LANES) AT(x + j) *= scale;
}

/* Attention within each sentence of packed tokens; D_K and D_V are multiples of TILE. Without
 * grad_q it fills `out`. With it, `out` is the result's gradient, and it fills both others. */
void attend_sentences(float *out, float *grad_q, float *grad_kv, const float *q, const float *kv,
                      const int64_t *query_counts, const int64_t *key_counts, int64_t causal,
                      int64_t sentences, int64_t q_stride, int64_t kv_stride) {
    enum { KEYS = HEADS * D_K, VALUES = HEADS * D_V, BOTH = KEYS + VALUES };
    for (int64_t sentence = 0; sentence < sentences; sentence++) {
        int64_t n = query_counts[sentence], m = key_counts[sentence];
        int64_t width = (m + TILE - 1) / TILE * TILE;
        float p[n * width], grad[n * width];
        for (int head = 0; head < HEADS; head++) {
            int64_t key = head * D_K, value = KEYS + head * D_V;
            float *o = out + head * D_V;
            dots(p, width, q + key, q_stride, n, kv + key, kv_stride, m, D_K);
            for (int64_t i = 0; i < n; i++) softmax(p + i * width, causal ? i + 1 : m, width);
            if (!grad_q) {
                multiply(o, VALUES, p, width, 1, kv + value, kv_stride, n, m, D_V);
                continue;
            }
            multiply(grad_kv + value, BOTH, p, 1, width, o, VALUES, m, n, D_V);
            dots(grad, width, o, VALUES, n, kv + value, kv_stride, m, D_V);
            for (int64_t i = 0; i < n * width; i += width) { /* back through the softmax */
                float mean = dot(p + i, grad + i, width);
                for (int64_t j = i; j < i + width; j += LANES)
                    AT(grad + j) = AT(p + j) * (AT(grad + j) - mean) * (1 / sqrtf(D_K));
            }
            multiply(grad_q + key, KEYS, grad, width, 1, kv + key, kv_stride, n, m, D_K);
            multiply(grad_kv + key, BOTH, grad, 1, width, q + key, q_stride, m, n, D_K);
        }
        out += n * VALUES, q += n * q_stride, kv += m * kv_stride;
        if (grad_q) grad_q += n * KEYS, grad_kv += m * BOTH;
    }
}

/* Turn a row of logits into the softmax's numerators, which `scale` normalises. Returns the
 * label-smoothed cross entropy. */
static inline float exponentiate(float *x, int64_t size, int64_t target, float smoothing,
                                 float *scale) {
    int64_t whole = size - size % LANES;
    Floats tops = ALL(-INFINITY), sums = {0}, norms = {0};
    for (int64_t i = 0; i < whole; i += LANES) tops = larger(tops, AT(x + i)), sums += AT(x + i);
    float top = largest(tops), sum = total(sums);
    for (int64_t i = whole; i < size; i++) top = x[i] > top ? x[i] : top, sum += x[i];
    float wanted = (1 - smoothing) * x[target] + smoothing / size * sum;
    /* The floor keeps the gradient's products from being denormal, and so slow. */
    for (int64_t i = 0; i < whole; i += LANES)
        norms += AT(x + i) = exp_nonpositive(larger(ALL(-40.f), AT(x + i) - top));
    float norm = total(norms);
    for (int64_t i = whole; i < size; i++) norm += x[i] = expf(x[i] - top);
    *scale = 1 / norm;
    return top + logf(norm) - wanted;
}

/* Each row's loss, with its gradient left in place of the logits; chunked_loss.py has the
 * formulas. Under R-Drop, the second pass's rows follow the first's. */
void cross_entropy(float *losses, float *x, const int64_t *targets, const float *settings,
                   int64_t passes, int64_t rows, int64_t size, int64_t stride) {
    float smoothing = settings[0], strength = settings[1], uniform = smoothing / size;
    float gap[passes > 1 ? size : 1], p_scale, q_scale;
    for (int64_t row = 0; row < rows; row++, x += stride) {
        if (passes == 1) {
            losses[row] = exponentiate(x, size, targets[row], smoothing, &p_scale);
            for (int64_t i = 0; i < size; i++) x[i] = x[i] * p_scale - uniform;
        } else {
            float *restrict y = x + rows * stride;
            for (int64_t i = 0; i < size; i++) gap[i] = x[i] - y[i];
            losses[row] = exponentiate(x, size, targets[row], smoothing, &p_scale) +
                          exponentiate(y, size, targets[row], smoothing, &q_scale);
            float p_mean = dot(x, gap, size) * p_scale, q_mean = dot(y, gap, size) * q_scale;
            losses[row] += strength * (p_mean - q_mean);
            for (int64_t i = 0; i < size; i++) {
                float p = x[i] * p_scale, q = y[i] * q_scale;
                x[i] = p + strength * (p * (gap[i] - p_mean) + p - q) - uniform;
                y[i] = q + strength * (q * (q_mean - gap[i]) + q - p) - uniform;
            }
            y[targets[row]] -= 1 - smoothing;
        }
        x[targets[row]] -= 1 - smoothing;
    }
}
