/* Conversions between element types, and the Cast op. */
#include "executor/tensor/half.h"
#include "ops/math/define.h"
#include "ops/math/shared.h"

/* C leaves a float outside an integer's range undefined. Here, as with TensorFlow on x86, it and NaN give the least
 * int32 or int64, which narrower and unsigned types then wrap. */
#define TO_INT32(x) ((x) >= -0x1p31f && (x) < 0x1p31f ? (int32_t)(x) : INT32_MIN)
#define TO_INT64(x) ((x) >= -0x1p63f && (x) < 0x1p63f ? (int64_t)(x) : INT64_MIN)
#define LARGE_TO_UINT64(x) ((x) >= 0x1p64f ? 0 : (uint64_t)(x))
#define TO_UINT64(x) ((x) >= 0x1p63f ? LARGE_TO_UINT64(x) : (uint64_t)TO_INT64(x))

#define TO_OTHERS(from, type)                                                                                          \
  UNARY(from##_to_f32, type, float, x)                                                                                 \
  UNARY(from##_to_f64, type, double, x)                                                                                \
  UNARY(from##_to_bool, type, uint8_t, x != 0)

#define FROM_INTEGER(from, type)                                                                                       \
  UNARY(from##_to_8, type, uint8_t, x)                                                                                 \
  UNARY(from##_to_16, type, uint16_t, x)                                                                               \
  UNARY(from##_to_32, type, uint32_t, x)                                                                               \
  UNARY(from##_to_64, type, uint64_t, x)                                                                               \
  TO_OTHERS(from, type)

#define FROM_FLOAT(from, type)                                                                                         \
  UNARY(from##_to_8, type, uint8_t, TO_INT32(x))                                                                       \
  UNARY(from##_to_16, type, uint16_t, TO_INT32(x))                                                                     \
  UNARY(from##_to_32, type, int32_t, TO_INT32(x))                                                                      \
  UNARY(from##_to_u32, type, uint32_t, TO_INT64(x))                                                                    \
  UNARY(from##_to_64, type, int64_t, TO_INT64(x))                                                                      \
  UNARY(from##_to_u64, type, uint64_t, TO_UINT64(x))                                                                   \
  UNARY(from##_to_complex, type, type _Complex, x)                                                                     \
  TO_OTHERS(from, type)

FROM_INTEGER(i8, int8_t) // NOLINT(bugprone-signed-char-misuse): a number, not a character
FROM_INTEGER(u8, uint8_t)
FROM_INTEGER(i16, int16_t)
FROM_INTEGER(u16, uint16_t)
FROM_INTEGER(i32, int32_t)
FROM_INTEGER(u32, uint32_t)
FROM_INTEGER(i64, int64_t)
FROM_INTEGER(u64, uint64_t)
FROM_FLOAT(f32, float)
FROM_FLOAT(f64, double)
UNARY(f16_to_f32, uint16_t, float, tn_float16_to_float(x))
UNARY(bf16_to_f32, uint16_t, float, tn_bfloat16_to_float(x))
UNARY(f32_to_f16, float, uint16_t, tn_float_to_float16(x))
UNARY(f32_to_bf16, float, uint16_t, tn_float_to_bfloat16(x))
UNARY(c64_to_f32, float _Complex, float, __real__ x)
UNARY(c64_to_c128, float _Complex, double _Complex, x)
UNARY(c128_to_f64, double _Complex, double, __real__ x)
UNARY(c128_to_c64, double _Complex, float _Complex, x)

#define TARGETS(from, to_u32, to_u64)                                                                                  \
  [TN_INT8] = from##_to_8, [TN_UINT8] = from##_to_8, [TN_INT16] = from##_to_16, [TN_UINT16] = from##_to_16,            \
  [TN_INT32] = from##_to_32, [TN_UINT32] = from##to_u32, [TN_INT64] = from##_to_64, [TN_UINT64] = from##to_u64,        \
  [TN_FLOAT32] = from##_to_f32, [TN_FLOAT64] = from##_to_f64, [TN_BOOL] = from##_to_bool
#define INTEGER_TARGETS(from) TARGETS(from, _to_32, _to_64)
#define FLOAT_TARGETS(from) TARGETS(from, _to_u32, _to_u64)

static const tn_loop casts[TN_DTYPE_LIMIT][TN_DTYPE_LIMIT] = {
    [TN_BOOL] = {INTEGER_TARGETS(u8)},
    [TN_INT8] = {INTEGER_TARGETS(i8)},
    [TN_UINT8] = {INTEGER_TARGETS(u8)},
    [TN_INT16] = {INTEGER_TARGETS(i16)},
    [TN_UINT16] = {INTEGER_TARGETS(u16)},
    [TN_INT32] = {INTEGER_TARGETS(i32)},
    [TN_UINT32] = {INTEGER_TARGETS(u32)},
    [TN_INT64] = {INTEGER_TARGETS(i64)},
    [TN_UINT64] = {INTEGER_TARGETS(u64)},
    [TN_FLOAT16] = {[TN_FLOAT32] = f16_to_f32},
    [TN_BFLOAT16] = {[TN_FLOAT32] = bf16_to_f32},
    [TN_FLOAT32] =
        {FLOAT_TARGETS(f32), [TN_FLOAT16] = f32_to_f16, [TN_BFLOAT16] = f32_to_bf16, [TN_COMPLEX64] = f32_to_complex},
    [TN_FLOAT64] = {FLOAT_TARGETS(f64), [TN_COMPLEX128] = f64_to_complex},
    [TN_COMPLEX64] = {[TN_FLOAT32] = c64_to_f32, [TN_COMPLEX128] = c64_to_c128},
    [TN_COMPLEX128] = {[TN_FLOAT64] = c128_to_f64, [TN_COMPLEX64] = c128_to_c64},
};

tn_loop tn_cast_loop(const tn_context *context, tn_dtype from, tn_dtype to) {
  const tn_vector_loops *vector = TN_SIMD_PICK(context, tn_math_loops);
  if (from == TN_FLOAT16 && to == TN_FLOAT32 && vector->from_float16) return vector->from_float16;
  if (from == TN_FLOAT32 && to == TN_FLOAT16 && vector->to_float16) return vector->to_float16;
  return casts[from][to];
}

tn_dtype tn_wider_dtype(tn_dtype dtype) {
  static const uint8_t wider[TN_DTYPE_LIMIT] = {
      [TN_INT8] = TN_INT32,       [TN_UINT8] = TN_INT32,     [TN_INT16] = TN_INT32,
      [TN_UINT16] = TN_INT32,     [TN_UINT32] = TN_INT64,    [TN_FLOAT16] = TN_FLOAT32,
      [TN_BFLOAT16] = TN_FLOAT32, [TN_FLOAT32] = TN_FLOAT64, [TN_COMPLEX64] = TN_COMPLEX128};
  return (tn_dtype)wider[dtype];
}

/* The 16-bit floats and the complex types are left and reached by way of float32 or float64. */
static tn_dtype gateway(tn_dtype dtype) {
  if (dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 || dtype == TN_COMPLEX64) return TN_FLOAT32;
  return dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype;
}

size_t tn_program_cast(tn_program *program, size_t value, tn_dtype to) {
  for (tn_dtype from = program->values[value].dtype; from != to; from = program->values[value].dtype) {
    tn_dtype next = to;
    if (!casts[from][to]) next = gateway(from) != from ? gateway(from) : gateway(to);
    value = tn_program_append(program, tn_cast_loop(program->context, from, next), next, 1, &value, 0);
  }
  return value;
}

const void *tn_input_as(tn_call *call, tn_dtype dtype) {
  const tn_tensor *input = call->inputs[0];
  if (input->dtype == dtype) return input->data;
  void *copy = tn_call_memory(call, input->count, tn_dtype_sizes[dtype]);
  if (copy) tn_cast_loop(call->scope->context, input->dtype, dtype)(input->count, copy, input->data, NULL, NULL, 0);
  return copy;
}

void *tn_output_as(tn_call *call, tn_dtype dtype) {
  const tn_tensor *output = call->outputs[0];
  return output->dtype == dtype ? output->data : tn_call_memory(call, output->count, tn_dtype_sizes[dtype]);
}

void tn_finish_output(tn_call *call, tn_dtype dtype, const void *computed) {
  const tn_tensor *output = call->outputs[0];
  if (output->dtype != dtype)
    tn_cast_loop(call->scope->context, dtype, output->dtype)(output->count, output->data, computed, NULL, NULL, 0);
}

/* Each clears as many low bits as the constant says, in all but a NaN. */
#define CHOP(name, type, bits_type)                                                                                    \
  LOOP(name) {                                                                                                         \
    bits_type kept = (bits_type)-1 << (int)*(const double *)b;                                                         \
    for (size_t i = 0; i < count; i++) {                                                                               \
      union {                                                                                                          \
        type value;                                                                                                    \
        bits_type bits;                                                                                                \
      } x = {((const type *)a)[i]};                                                                                    \
      if (!__builtin_isnan(x.value)) x.bits &= kept;                                                                   \
      ((type *)out)[i] = x.value;                                                                                      \
    }                                                                                                                  \
    return true;                                                                                                       \
  }
CHOP(chop_f32, float, uint32_t)
CHOP(chop_f64, double, uint64_t)

/* The bits of the fraction that Truncate drops: none unless a type of at least 32 bits goes to a coarser float. */
static int truncated_bits(tn_dtype from, tn_dtype to) {
  static const uint8_t fraction_bits[TN_DTYPE_LIMIT] = {[TN_BFLOAT16] = 7, [TN_FLOAT16] = 10,   [TN_FLOAT32] = 23,
                                                        [TN_FLOAT64] = 52, [TN_COMPLEX64] = 23, [TN_COMPLEX128] = 52};
  return fraction_bits[from] >= 23 && fraction_bits[to] ? TN_MAX(fraction_bits[from] - fraction_bits[to], 0) : 0;
}

static tn_status run_cast(tn_call *call) {
  tn_program_run_call(call, call->outputs[0]->data);
  return TN_OK;
}

static tn_status run_direct_cast(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  const tn_program *program = call->params;
  program->steps[0].loop(input->count, call->outputs[0]->data, input->data, NULL, NULL, 0);
  return TN_OK;
}

static tn_status check_cast(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  tn_dtype from = input->dtype, to = tn_call_output_dtype(call, 0);
  if (from == to) return tn_call_forward(call, 0, 0, input->shape);
  if (!tn_dtype_in(from, TN_PLAIN) || !tn_dtype_in(to, TN_PLAIN))
    return tn_call_fail(call, TN_UNSUPPORTED, "cannot cast %s to %s: both must be numbers or bool", tn_dtype_name(from),
                        tn_dtype_name(to));
  int dropped = tn_call_bool(call, "Truncate") ? truncated_bits(from, to) : 0;
  if (dropped && tn_dtype_in(from, TN_COMPLEXES))
    return tn_call_fail(call, TN_UNSUPPORTED, "Truncate is true, which is not supported from %s to %s",
                        tn_dtype_name(from), tn_dtype_name(to));
  TN_TRY(tn_call_set_shape(call, 0, input->shape));
  if (!tn_shape_is_known(input->shape)) return TN_OK;

  tn_program *program = tn_program_start(call, 1);
  if (!program) return tn_call_status(call);
  size_t value = 0;
  if (dropped) value = tn_program_append(program, from == TN_FLOAT32 ? chop_f32 : chop_f64, from, 1, &value, dropped);
  tn_program_cast(program, value, to);
  if (program->step_count > 1 || input->count >= TN_MATH_GRAIN)
    return tn_program_finish(call, program, &input->shape, input->shape);
  call->kernel = run_direct_cast;
  return TN_OK;
}

tn_status tn_register_cast_ops(tn_scope *s) {
  static const tn_op_def cast = TN_OP_ROW(TN_OP_BORROWS | TN_OP_ELEMENTWISE, "Cast", "x: SrcT", "y: DstT",
                                          "SrcT: type, DstT: type, Truncate: bool = false", check_cast, run_cast);
  return tn_op_register_all(s, &cast, 1);
}
