/* TensorFlow's own random numbers: Philox 4x32-10 (Salmon et al., 2011), drawn from in the order that it does. */
#include "executor/tensor/elements.h"
#include "executor/tensor/variable.h"
#include "ops/array/random.h"
#include "ops/array/register.h"
#include "ops/compose.h"
#include <math.h>
#include <string.h>

enum { PHILOX = 1, ANY_ALGORITHM = 3 };

typedef struct generator {
  uint64_t key, counter[2];
  uint32_t block[4];
  int left; /* of the block */
} generator;

static void skip(uint64_t counter[2], uint64_t blocks) {
  counter[0] += blocks;
  counter[1] += counter[0] < blocks;
}

static uint32_t next_word(generator *g) {
  if (g->left) return g->block[4 - g->left--];
  uint32_t a = (uint32_t)g->counter[0], b = g->counter[0] >> 32, c = (uint32_t)g->counter[1], d = g->counter[1] >> 32;
  uint32_t low_key = (uint32_t)g->key, high_key = g->key >> 32;
  for (int round = 0; round < 10; round++) {
    uint64_t first = UINT64_C(0xd2511f53) * a, second = UINT64_C(0xcd9e8d57) * c;
    a = (uint32_t)(second >> 32) ^ b ^ low_key;
    b = (uint32_t)second;
    c = (uint32_t)(first >> 32) ^ d ^ high_key;
    d = (uint32_t)first;
    low_key += 0x9e3779b9;
    high_key += 0xbb67ae85;
  }
  skip(g->counter, 1);
  memcpy(g->block, (uint32_t[]){a, b, c, d}, sizeof g->block);
  g->left = 3;
  return a;
}

static uint64_t next_two_words(generator *g) {
  uint64_t low = next_word(g);
  return low | (uint64_t)next_word(g) << 32;
}

static generator generator_of_seed(const tn_tensor *seed) {
  generator mixer = {.key = 0x02461e293ec8f720, .counter = {tn_index_at(seed, 0), tn_index_at(seed, 1)}};
  generator g = {.key = next_two_words(&mixer)};
  g.counter[1] = next_two_words(&mixer);
  return g;
}

static tn_status require_philox(tn_call *call, size_t input) {
  TN_TRY(tn_require_rank(call, input, 0));
  int64_t algorithm = tn_index_at(call->inputs[input], 0);
  if (algorithm == PHILOX || algorithm == ANY_ALGORITHM) return TN_OK;
  return tn_call_fail(call, TN_UNSUPPORTED, "alg is %" PRId64 ", but only Philox (1) is supported", algorithm);
}

/* From the input `seed`, or the inputs `key`, `counter` and `alg`; or, for a stateful op, from its run's stream. */
static tn_status start_generator(tn_call *call, generator *g) {
  size_t seed = tn_first_input(call, "seed"), key = tn_first_input(call, "key");
  *g = (generator){0};
  if (seed < call->input_count) {
    TN_TRY(tn_require_shape(call, seed, TN_SHAPE(2)));
    *g = generator_of_seed(call->inputs[seed]);
    return TN_OK;
  }
  if (key == call->input_count) return tn_random_stream(call, &g->key);
  TN_TRY(tn_require_shape(call, key, TN_SHAPE(1)));
  TN_TRY(tn_require_rank(call, key + 1, 1));
  TN_REQUIRE(call, tn_input_size(call, key + 1) >= 2, "counter must have at least 2 elements");
  memcpy(&g->key, tn_input_data(call, key), sizeof g->key);
  memcpy(g->counter, tn_input_data(call, key + 1), sizeof g->counter);
  return require_philox(call, key + 2);
}

/* In [0, 1), from as many low bits as the type's fraction has. */
static double draw_uniform(generator *g, tn_dtype dtype) {
  uint64_t bits = next_word(g), span = UINT64_C(1) << tn_fraction_bits(dtype);
  if (dtype == TN_FLOAT64) bits = bits << 32 | next_word(g);
  return (double)(bits & (span - 1)) / (double)span;
}

/* Box and Muller's pair. All types but float64 take it from float32. */
static void draw_normals(generator *g, tn_dtype dtype, double pair[2]) {
  bool is_double = dtype == TN_FLOAT64;
  double first = fmax(draw_uniform(g, is_double ? TN_FLOAT64 : TN_FLOAT32), is_double ? 1e-7 : 1e-7f);
  double angle = 2 * M_PI * draw_uniform(g, is_double ? TN_FLOAT64 : TN_FLOAT32);
  if (is_double) {
    pair[0] = sin(angle) * sqrt(-2 * log(first));
    pair[1] = cos(angle) * sqrt(-2 * log(first));
    return;
  }
  float radius = sqrtf(-2 * logf((float)first));
  pair[0] = sinf((float)angle) * radius;
  pair[1] = cosf((float)angle) * radius;
}

static tn_status run_uniform(tn_call *call) {
  const tn_tensor *output = call->outputs[0];
  generator g;
  TN_TRY(start_generator(call, &g));
  for (size_t i = 0; i < output->count; i++)
    tn_store_real(output->data, output->dtype, i, draw_uniform(&g, output->dtype));
  return TN_OK;
}

static tn_status run_normal(tn_call *call) {
  const tn_tensor *output = call->outputs[0];
  generator g;
  TN_TRY(start_generator(call, &g));
  double pair[2] = {0};
  for (size_t i = 0; i < output->count; i++) {
    if (i % 2 == 0) draw_normals(&g, output->dtype, pair);
    tn_store_real(output->data, output->dtype, i, pair[i % 2]);
  }
  return TN_OK;
}

/* Each group of elements starts afresh, with 256 words set aside for each element. */
static tn_status run_truncated(tn_call *call) {
  const tn_tensor *output = call->outputs[0];
  generator start;
  TN_TRY(start_generator(call, &start));
  size_t group = output->dtype == TN_FLOAT64 ? 2 : 4;
  for (size_t at = 0; at < output->count;) {
    generator g = start;
    skip(g.counter, at * (256 / 4));
    for (size_t end = TN_MIN(at + group, output->count); at < end;) {
      double pair[2];
      draw_normals(&g, output->dtype, pair);
      for (size_t i = 0; i < 2 && at < end; i++)
        if (fabs(pair[i]) < 2) tn_store_real(output->data, output->dtype, at++, pair[i]);
    }
  }
  return TN_OK;
}

/* Without `minval` and `maxval`, any value of the type. */
static tn_status run_integers(tn_call *call) {
  const tn_tensor *output = call->outputs[0];
  generator g;
  TN_TRY(start_generator(call, &g));
  uint64_t low = 0, span = 0;
  size_t bounds = tn_first_input(call, "minval");
  if (bounds < call->input_count) {
    TN_TRY(tn_require_rank(call, bounds, 0));
    TN_TRY(tn_require_rank(call, bounds + 1, 0));
    int64_t least = tn_index_at(call->inputs[bounds], 0), limit = tn_index_at(call->inputs[bounds + 1], 0);
    bool rises = output->dtype == TN_UINT64 ? (uint64_t)least < (uint64_t)limit : least < limit;
    TN_REQUIRE(call, rises || !output->count, "minval must be less than maxval");
    low = (uint64_t)least;
    span = (uint64_t)limit - low;
  }
  for (size_t i = 0; i < output->count; i++) {
    uint64_t bits = tn_dtype_sizes[output->dtype] == 8 ? next_two_words(&g) : next_word(&g);
    tn_store_integer(output->data, output->dtype, i, span ? low + bits % span : bits);
  }
  return TN_OK;
}

static tn_status check_multinomial(tn_call *call) {
  tn_integers samples;
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_TRY(tn_read_integer(call, 1, &samples));
  TN_REQUIRE(call, !samples.is_known || samples.items[0] >= 0, "num_samples is negative");
  TN_REQUIRE(call, tn_shape_dim(tn_input_shape(call, 0), 1), "there must be at least one class");
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0), samples.items[0]));
}

/* A logit that is not finite is never drawn. */
static tn_status run_multinomial(tn_call *call) {
  const tn_tensor *logits = call->inputs[0], *output = call->outputs[0];
  size_t classes = (size_t)logits->shape.dims[1], samples = (size_t)output->shape.dims[1];
  generator g;
  TN_TRY(start_generator(call, &g));
  double *sums = tn_call_memory(call, classes, sizeof *sums);
  if (!sums) return tn_call_status(call);
  for (size_t row = 0; row < (size_t)logits->shape.dims[0]; row++) {
    double most = -INFINITY, total = 0;
    for (size_t i = 0; i < classes; i++) {
      sums[i] = tn_tensor_number(logits, row * classes + i);
      if (isfinite(sums[i])) most = fmax(most, sums[i]);
    }
    for (size_t i = 0; i < classes; i++) {
      if (isfinite(sums[i])) total += exp(sums[i] - most);
      sums[i] = total;
    }
    for (size_t i = 0; i < samples; i++) {
      double drawn = draw_uniform(&g, TN_FLOAT64) * total;
      size_t low = 0;
      for (size_t high = classes; low < high;) {
        size_t middle = (low + high) / 2;
        if (sums[middle] <= drawn)
          low = middle + 1;
        else
          high = middle;
      }
      tn_store_integer(output->data, output->dtype, row * samples + i, low);
    }
  }
  return TN_OK;
}

static tn_status run_shuffle(tn_call *call) {
  tn_tensor *value = call->inputs[0];
  generator g;
  TN_TRY(start_generator(call, &g));
  if (value->count <= 1) return tn_call_set_output(call, 0, value);
  size_t count = (size_t)value->shape.dims[0];
  int64_t *order = tn_call_memory(call, count, sizeof *order);
  if (!order) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) order[i] = (int64_t)i;
  for (size_t i = 0; i + 1 < count; i++) {
    size_t other = i + next_word(&g) % (count - i);
    int64_t chosen = order[other];
    order[other] = order[i];
    order[i] = chosen;
  }
  return tn_compose_give(call, 0, tn_compose_take(call, value, order, count));
}

static tn_status check_algorithm(tn_call *call) {
  return tn_give_integers(call, call->output_count - 1, TN_SCALAR, &(int64_t){PHILOX});
}

static tn_status check_key_counter(tn_call *call) {
  TN_TRY(tn_require_shape(call, 0, TN_SHAPE(2)));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(1)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(2)));
  return call->output_count > 2 ? check_algorithm(call) : TN_OK;
}

static tn_status run_key_counter(tn_call *call) {
  generator g = generator_of_seed(call->inputs[0]);
  memcpy(tn_call_output(call, 0), &g.key, sizeof g.key);
  memcpy(tn_call_output(call, 1), g.counter, sizeof g.counter);
  return TN_OK;
}

static tn_status check_state(tn_call *call) {
  TN_TRY(tn_require_rank(call, 2, 0));
  return tn_call_set_shape(call, 0, TN_SHAPE(3));
}

/* The state is the counter, then the key. */
static tn_status read_and_skip(tn_call *call, tn_tensor *state) {
  TN_REQUIRE(call, state->dtype == TN_INT64 && state->count >= 3, "the state must hold at least 3 int64");
  memcpy(tn_call_output(call, 0), state->data, 3 * sizeof(int64_t));
  skip(state->data, *(const uint64_t *)tn_input_data(call, 2) * 256);
  return TN_OK;
}

static tn_status run_read_and_skip(tn_call *call) {
  tn_variable *variable = tn_variable_of(call->inputs[0]);
  TN_REQUIRE(call, variable, "resource is not a variable");
  TN_TRY(require_philox(call, 1));
  return tn_variable_edit(call->scope, variable, read_and_skip, call);
}

#define SEED "Tseed: {indices} = int64"
#define SEEDED "seed: int = 0, seed2: int = 0, "
#define KEYED "key: uint64, counter: uint64, alg: int32"
#define SAMPLED "output_dtype: {indices} = int64"
#define WIDE "dtype: {indices, uint32, uint64}"
#define DRAWING_OPS(name, inputs, dtype, shape_default, seed, run)                                                     \
  TN_ARRAY_OP("Stateless" name, "shape: T, seed: Tseed" inputs, "output: dtype",                                       \
              dtype ", T: {indices}" shape_default ", " seed, tn_check_drawing, run),                                  \
      TN_ARRAY_OP("Stateless" name "V2", "shape: Tshape, " KEYED inputs, "output: dtype",                              \
                  dtype ", Tshape: {indices} = int32", tn_check_drawing, run)
#define FLOAT_OPS(name, run) DRAWING_OPS(name, "", "dtype: {floats} = float32", " = int32", SEED, run)

static const tn_op_def ops[] = {
    FLOAT_OPS("RandomUniform", run_uniform),
    FLOAT_OPS("RandomNormal", run_normal),
    FLOAT_OPS("TruncatedNormal", run_truncated),
    DRAWING_OPS("RandomUniformInt", ", minval: dtype, maxval: dtype", WIDE, "", SEED, run_integers),
    DRAWING_OPS("RandomUniformFullInt", "", WIDE " = uint64", " = int32", "Tseed: {indices, uint32, uint64} = int64",
                run_integers),
    TN_ARRAY_OP("StatelessMultinomial", "logits: T, num_samples: int32, seed: Tseed", "output: output_dtype",
                "T: {reals}, " SEED ", " SAMPLED, check_multinomial, run_multinomial),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StatelessShuffle", "value: T, " KEYED, "output: T", "T: {numbers, bool, string}",
              tn_check_like_input, run_shuffle),
    TN_OP_ROW(0, "StatelessRandomGetAlg", NULL, "alg: int32", NULL, check_algorithm, NULL),
    TN_OP_ROW(0, "StatelessRandomGetKeyCounter", "seed: Tseed", "key: uint64, counter: uint64", SEED, check_key_counter,
              run_key_counter),
    TN_OP_ROW(0, "StatelessRandomGetKeyCounterAlg", "seed: Tseed", KEYED, SEED, check_key_counter, run_key_counter),
    TN_OP_ROW(TN_OP_DRAWS | TN_OP_BORROWS, "RngReadAndSkip", "resource: resource, alg: int32, delta: uint64",
              "value: int64", NULL, check_state, run_read_and_skip),
    TN_OP_ROW(TN_OP_DRAWS | TN_OP_BORROWS, "RandomUniformInt", "shape: T, minval: Tout, maxval: Tout", "output: Tout",
              SEEDED "Tout: {indices}, T: {indices}", tn_check_drawing, run_integers),
    TN_OP_ROW(TN_OP_DRAWS | TN_OP_BORROWS, "Multinomial", "logits: T, num_samples: int32", "output: output_dtype",
              SEEDED "T: {reals}, " SAMPLED, check_multinomial, run_multinomial),
    TN_OP_ROW(TN_OP_DRAWS | TN_OP_MAKES_OUTPUTS, "RandomShuffle", "value: T", "output: T",
              SEEDED "T: {numbers, bool, string}", tn_check_like_input, run_shuffle),
};

tn_status tn_register_philox_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
