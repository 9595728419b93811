/* Normalises a few rows at a time, which stay in the first cache from their means to their results. */
#include "ops/math/normalize.h"
#include "ops/math/functions.h"

enum { MOST_ROWS = 64, GROUP_FLOATS = 4096 };

/* `expression` makes the vector from element `at` of a row on, and reads rows through LOAD. */
#define LOAD(row) (lanes == TN_LANES ? tn_load((row) + at) : tn_load_first((row) + at, lanes))
#define STORE_ROW(out, length, expression)                                                                             \
  do {                                                                                                                 \
    size_t at = 0;                                                                                                     \
    for (const size_t lanes = TN_LANES; at + lanes <= (length); at += lanes) tn_store((out) + at, expression);         \
    const size_t lanes = (length) % TN_LANES;                                                                          \
    if (lanes) tn_store_first((out) + at, expression, lanes);                                                          \
  } while (0)

/* In the order that Mean adds. */
static void find_means(size_t rows, size_t length, const float *in, float *means) {
  const tn_fold_loops *sum = &TN_SIMD_NAME(tn_math_folds).folds[TN_FOLD_SUM];
  if (length <= TN_ROW_PIECE) sum->rows(rows, length, in, means);
  for (size_t row = 0; length > TN_ROW_PIECE && row < rows; row++, in += length) {
    float pieces[TN_LONGEST_NORMALIZED / TN_ROW_PIECE];
    size_t count = 0;
    for (size_t at = 0; at < length; at += TN_ROW_PIECE)
      sum->rows(1, TN_MIN(TN_ROW_PIECE, length - at), in + at, &pieces[count++]);
    sum->rows(1, count, pieces, &means[row]);
  }
  for (size_t row = 0; row < rows; row += TN_LANES) tn_store(means + row, tn_load(means + row) / (float)length);
}

TN_INLINE tn_floats squared(tn_floats x) { return x * x; }
TN_INLINE tn_floats folded(tn_floats x, float mean, tn_floats factor, tn_floats offset) {
  return x * factor + (offset - mean * factor);
}

TN_INLINE void scale_row(const tn_normalizing *how, bool divides, float mean, float by, const float *in, float *out) {
  const float *scale = how->scale, *offset = how->offset;
  size_t length = how->length;
#define PLAIN (divides ? (LOAD(in) - mean) / by : (LOAD(in) - mean) * by)
  if (offset)
    STORE_ROW(out, length, PLAIN * LOAD(scale) + LOAD(offset));
  else if (scale)
    STORE_ROW(out, length, PLAIN * LOAD(scale));
  else
    STORE_ROW(out, length, PLAIN);
#undef PLAIN
}

static void normalize_group(const tn_normalizing *how, size_t rows, const float *in, float *out) {
  const float *scale = how->scale, *offset = how->offset;
  size_t length = how->length;
  float means[MOST_ROWS] = {0}, spreads[MOST_ROWS] = {0};
  if (how->centers) find_means(rows, length, in, means);
  for (size_t row = 0; row < rows; row++) {
    float mean = means[row];
    STORE_ROW(out + row * length, length, squared(LOAD(in + row * length) - mean));
  }
  find_means(rows, length, out, spreads);
  for (size_t row = 0; row < rows; row += TN_LANES) {
    tn_floats spread = vector_sqrt(tn_load(spreads + row) + how->epsilon);
    tn_store(spreads + row, how->form == TN_NORMALIZE_DIVIDING ? spread : 1 / spread);
  }
  for (size_t row = 0; row < rows; row++, in += length, out += length) {
    float mean = means[row], by = spreads[row];
    if (how->form == TN_NORMALIZE_FOLDED)
      STORE_ROW(out, length, folded(LOAD(in), mean, by * LOAD(scale), LOAD(offset)));
    else if (how->form == TN_NORMALIZE_DIVIDING)
      scale_row(how, true, mean, by, in, out);
    else
      scale_row(how, false, mean, by, in, out);
  }
}

static void normalize(const tn_normalizing *how, size_t rows, const float *in, float *out) {
  size_t length = how->length, group = TN_MAX(TN_MIN(GROUP_FLOATS / length, MOST_ROWS), 1);
  if (group > TN_LANES) group -= group % TN_LANES;
  for (size_t first = 0; first < rows; first += group)
    normalize_group(how, TN_MIN(group, rows - first), in + first * length, out + first * length);
}

const tn_normalize_loop TN_SIMD_NAME(tn_normalize) = normalize;
