/* The parts of a search step that are too small for torch's operators. See kernels.py.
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

/* log(sum(e^x)) */
static float log_norm(const float *x, int64_t size) {
    int64_t whole = size - size % (2 * LANES);
    Floats rest[2] = {ALL(-INFINITY), ALL(-INFINITY)};
    for (int64_t i = whole; i < size; i++) ((float *)rest)[i - whole] = x[i];
    Floats tops = larger(rest[0], rest[1]);
    for (int64_t i = 0; i < whole; i += 2 * LANES)
        tops = larger(tops, larger(AT(x + i), AT(x + i + LANES)));
    float top = tops[0];
    for (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    Floats sums = exp_nonpositive(rest[0] - top) + exp_nonpositive(rest[1] - top);
    for (int64_t i = 0; i < whole; i += 2 * LANES)
        sums += exp_nonpositive(AT(x + i) - top) + exp_nonpositive(AT(x + i + LANES) - top);
    return top + logf(total(sums));
}

/* Attention for one query a row, over keys that stay where they were computed. A row has
 * lengths[row] keys; its key j lies at starts[j] + places[row, j] * stride, before its value. */
void attend(float *restrict out, const float *queries, const float *const *starts,
            const int64_t *places, const int64_t *lengths, int64_t rows, int64_t width,
            int64_t query_stride, int64_t stride) {
    const float *keys[width];
    float weights[width + LANES];
    for (int64_t row = 0; row < rows; row++, queries += query_stride) {
        int64_t length = lengths[row];
        for (int64_t j = 0; j < length; j++) keys[j] = starts[j] + places[row * width + j] * stride;
        for (int head = 0; head < HEADS; head++, out += D_V) {
            float top = -INFINITY, mixed[D_V] = {0};
            for (int64_t j = 0; j < length; j++) {
                weights[j] = dot(queries + head * D_K, keys[j] + head * D_K, D_K) / sqrtf(D_K);
                top = weights[j] > top ? weights[j] : top;
            }
            AT(weights + length) = ALL(-INFINITY);
            Floats sums = {0};
            for (int64_t j = 0; j < length; j += LANES)
                sums += AT(weights + j) = exp_nonpositive(AT(weights + j) - top);
            for (int64_t j = 0; j < length; j++) {
                const float *value = keys[j] + HEADS * D_K + head * D_V;
                for (int i = 0; i + LANES <= D_V; i += LANES)
                    AT(mixed + i) += weights[j] * AT(value + i);
                for (int i = D_V - D_V % LANES; i < D_V; i++) mixed[i] += weights[j] * value[i];
            }
            for (int i = 0; i < D_V; i++) out[i] = mixed[i] / total(sums);
        }
    }
}

void log_softmax(float *x, int64_t rows, int64_t size) {
    for (int64_t row = 0; row < rows; row++, x += size) {
        float norm = log_norm(x, size);
        for (int64_t i = 0; i < size; i++) x[i] -= norm;
    }
}

/* Log-probabilities over the shortlist of each row's sentence, and -inf for all other pieces.
 * A shortlist ends at its first 0, which is PAD. */
void shortlisted(float *restrict out, const float *decoded, const float *embedding,
                 const float *bias, const int64_t *shortlists, const int64_t *owners, int64_t rows,
                 int64_t width, int64_t size) {
    float logits[width];
    for (int64_t row = 0; row < rows; row++, out += size, decoded += D_MODEL) {
        const int64_t *pieces = shortlists + owners[row] * width;
        int64_t count = 0;
        for (; count < width && pieces[count]; count++)
            logits[count] =
                dot(decoded, embedding + pieces[count] * D_MODEL, D_MODEL) + bias[pieces[count]];
        float norm = log_norm(logits, count);
        for (int64_t i = 0; i < size; i++) out[i] = -INFINITY;
        for (int64_t i = 0; i < count; i++) out[pieces[i]] = logits[i] - norm;
    }
}
