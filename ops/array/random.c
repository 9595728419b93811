/* Random numbers, for the dropout and the initializers that models keep. Each run draws from a stream of its own, which
 * the seeds and the count of the scope's earlier runs choose. So a program repeats itself, and a replay its run. */
#include "ops/array/random.h"
#include "executor/tensor/elements.h"
#include "ops/array/register.h"
#include <math.h>

tn_status tn_random_stream(tn_call *call, uint64_t *stream) {
  static const char key;
  uint64_t *runs = tn_scope_note(call->scope, &key, sizeof *runs);
  if (!runs) return tn_call_status(call);
  uint64_t seed =
      tn_hash_mix(tn_hash_mix(1, (uint64_t)tn_call_int(call, "seed")), (uint64_t)tn_call_int(call, "seed2"));
  *stream = tn_hash_mix(seed, *runs);
  ++*runs;
  return TN_OK;
}

int tn_fraction_bits(tn_dtype dtype) {
  static const int bits[TN_DTYPE_LIMIT] = {[TN_FLOAT64] = 52, [TN_FLOAT32] = 23, [TN_FLOAT16] = 10, [TN_BFLOAT16] = 7};
  return bits[dtype];
}

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return bits ^ bits >> 31;
}

/* In [0, 1), with no more bits than the type's fraction has: dropout relies on 1 + x staying below 2. */
static double draw_uniform(uint64_t *state, tn_dtype dtype) {
  int bits = tn_fraction_bits(dtype);
  return (double)(next_bits(state) >> (64 - bits)) / (double)(UINT64_C(1) << bits);
}

static double draw_normal(uint64_t *state, tn_dtype dtype) {
  (void)dtype;
  double radius = sqrt(-2 * log(1 - draw_uniform(state, TN_FLOAT64)));
  return radius * cos(2 * M_PI * draw_uniform(state, TN_FLOAT64));
}

static double draw_truncated(uint64_t *state, tn_dtype dtype) {
  double value;
  do value = draw_normal(state, dtype);
  while (fabs(value) >= 2);
  return value;
}

tn_status tn_check_drawing(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_read_dims(call, 0, 0, &dims));
  return tn_call_set_shape(call, 0, (tn_shape){dims.count, dims.items});
}

static tn_status fill(tn_call *call, double (*draw)(uint64_t *state, tn_dtype dtype)) {
  const tn_tensor *output = call->outputs[0];
  uint64_t state = 0;
  TN_TRY(tn_random_stream(call, &state));
  for (size_t i = 0; i < output->count; i++) tn_store_real(output->data, output->dtype, i, draw(&state, output->dtype));
  return TN_OK;
}

static tn_status run_uniform(tn_call *call) { return fill(call, draw_uniform); }
static tn_status run_normal(tn_call *call) { return fill(call, draw_normal); }
static tn_status run_truncated(tn_call *call) { return fill(call, draw_truncated); }

#define RANDOM_OP(op_name, op_kernel)                                                                                  \
  TN_OP_ROW(TN_OP_DRAWS | TN_OP_BORROWS, op_name, "shape: T", "output: dtype",                                         \
            "seed: int = 0, seed2: int = 0, dtype: {floats}, T: {indices}", tn_check_drawing, op_kernel)

static const tn_op_def ops[] = {RANDOM_OP("RandomUniform", run_uniform), RANDOM_OP("RandomStandardNormal", run_normal),
                                RANDOM_OP("TruncatedNormal", run_truncated)};

tn_status tn_register_random_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
