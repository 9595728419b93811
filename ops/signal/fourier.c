/* FFT and all its siblings: one transform along each axis in turn. */
#include "ops/signal/fft.h"
#include "ops/signal/ops.h"
#include <string.h>

enum { GIVEN_AXES = 0 };

typedef struct variety {
  int rank; /* how many of the last axes it transforms, or GIVEN_AXES */
  bool is_real, is_inverse;
} variety;

typedef struct axis_step {
  int axis;
  int64_t length, output;
  bool is_real;
  const tn_fft *fft; /* set in a plan */
} axis_step;

typedef struct fourier_params {
  int count;
  axis_step steps[]; /* in the order in which they run */
} fourier_params;

static tn_status read_axes(tn_call *call, const variety *kind, tn_integers *axes) {
  tn_shape shape = tn_input_shape(call, 0);
  if (kind->rank == GIVEN_AXES) {
    TN_TRY(tn_read_vector(call, 2, axes));
    TN_REQUIRE(call, axes->count != 0, "axes is empty, but must name an axis");
    return TN_OK;
  }
  *axes = (tn_integers){.count = kind->rank, .is_known = true};
  for (int i = 0; i < kind->rank; i++) axes->items[i] = i - kind->rank;
  return shape.rank < 0 ? TN_OK : tn_require_ranks(call, 0, kind->rank, TN_MAX_RANK);
}

static tn_status check_types(tn_call *call, const variety *kind) {
  tn_dtype from = call->inputs[0]->dtype, to = tn_call_output_dtype(call, 0);
  tn_dtype real = kind->is_inverse ? to : from, pair = kind->is_inverse ? from : to;
  TN_REQUIRE(call, !kind->is_real || tn_dtype_size(pair) == 2 * tn_dtype_size(real),
             "Treal is %s and Tcomplex is %s, but they must have the same precision", tn_dtype_name(real),
             tn_dtype_name(pair));
  return TN_OK;
}

static tn_status check_fourier(tn_call *call) {
  const variety *kind = tn_call_user(call);
  tn_shape shape = tn_input_shape(call, 0);
  tn_integers axes, lengths = {.count = TN_UNKNOWN};
  bool has_lengths = call->input_count > 1;
  TN_TRY(check_types(call, kind));
  TN_TRY(read_axes(call, kind, &axes));
  if (has_lengths) TN_TRY(tn_read_vector(call, 1, &lengths));
  TN_REQUIRE(call, !tn_dims_differ(lengths.count, axes.count), "fft_length has %d values, but must have %d",
             lengths.count, axes.count);
  if (shape.rank < 0 || !axes.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(shape.rank));
  fourier_params *params = tn_call_params(call, sizeof *params + (size_t)axes.count * sizeof(axis_step));
  if (!params) return tn_call_status(call);
  params->count = axes.count;
  tn_dims dims;
  tn_dims_copy(&dims, shape);
  uint64_t seen = 0;
  for (int i = 0; i < axes.count; i++) {
    /* The last axis is the real one: the first to go forward, and the last to come back. */
    axis_step *step = &params->steps[kind->is_inverse ? i : axes.count - 1 - i];
    TN_TRY(tn_resolve_axis(call, axes.items[i], shape, &step->axis));
    TN_REQUIRE(call, !(seen >> step->axis & 1), "axes is %s, which names an axis twice", TN_INTEGERS_TEXT(&axes));
    seen |= (uint64_t)1 << step->axis;
    int64_t given = shape.dims[step->axis];
    step->is_real = kind->is_real && i == axes.count - 1;
    step->length = has_lengths ? TN_UNKNOWN : given;
    if (lengths.is_known) {
      step->length = lengths.items[i];
      TN_REQUIRE(call, step->length >= 0, "fft_length is %s, but must not be negative", TN_INTEGERS_TEXT(&lengths));
    }
    int64_t bins = step->is_real && step->length > 0 ? step->length / 2 + 1 : step->length;
    int64_t needed = kind->is_inverse ? bins : step->length;
    TN_REQUIRE(call, kind->rank == GIVEN_AXES || given <= 0 || given >= needed,
               "input has shape %s, but fft_length %s needs at least %" PRId64 " along axis %d", TN_SHAPE_TEXT(shape),
               TN_INTEGERS_TEXT(&lengths), needed, step->axis);
    step->output = dims.items[step->axis] = kind->is_inverse ? step->length : bins;
  }
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static const tn_fft *make_fft(tn_call *call, const axis_step *step) {
  return tn_fft_new(call, (size_t)step->length, step->is_real, ((const variety *)tn_call_user(call))->is_inverse);
}

static tn_status prepare_fourier(tn_call *call) {
  fourier_params *params = call->params;
  if (!params || !call->inputs[0]->count) return TN_OK;
  for (axis_step *step = params->steps; step < params->steps + params->count; step++)
    if (step->length > 0 && !(step->fft = make_fft(call, step))) return tn_call_status(call);
  return TN_OK;
}

static tn_status run_fourier(tn_call *call) {
  const fourier_params *params = call->params;
  const tn_tensor *input = call->inputs[0], *output = call->outputs[0];
  if (!input->count || !output->count) {
    memset(output->data, 0, tn_tensor_bytes(output));
    return TN_OK;
  }
  tn_dtype between = params->steps[0].is_real ? output->dtype : input->dtype;
  tn_fft_job job = {.to = {.data = input->data, .dtype = input->dtype}};
  tn_dims dims;
  tn_dims_copy(&dims, input->shape);
  for (int i = 0; i < params->count; i++) {
    const axis_step *step = &params->steps[i];
    size_t given = (size_t)dims.items[step->axis], made = (size_t)step->output;
    job.outer = (size_t)tn_dims_product(tn_dims_shape(&dims), 0, step->axis);
    job.inner = (size_t)tn_dims_product(tn_dims_shape(&dims), step->axis + 1, dims.rank);
    job.from = (tn_lines){job.to.data, job.to.dtype, given, given * job.inner, 1, job.inner};
    job.to = (tn_lines){output->data, output->dtype, made, made * job.inner, 1, job.inner};
    if (i + 1 < params->count) {
      job.to.dtype = between;
      job.to.data = tn_call_memory(call, job.outer * job.inner, made * tn_dtype_size(between));
    }
    if (!job.to.data || !(job.fft = step->fft ? step->fft : make_fft(call, step))) return tn_call_status(call);
    TN_TRY(tn_fft_run(call, &job));
    dims.items[step->axis] = step->output;
  }
  return TN_OK;
}

#define FOURIER_OP(name, inputs, output, attrs, ...)                                                                   \
  TN_OP_ROW(TN_OP_BORROWS, name, "input: " inputs, "output: " output, attrs, check_fourier, run_fourier,               \
            .prepare = prepare_fourier, .user = (void *)&(const variety){__VA_ARGS__})

#define COMPLEX "Tcomplex: {complexes} = complex64"
#define REAL "Treal: {float32, float64} = float32, " COMPLEX

#define FOURIER_OPS(suffix, rank, complex_inputs, real_inputs)                                                         \
  FOURIER_OP("FFT" suffix, "Tcomplex" complex_inputs, "Tcomplex", COMPLEX, rank, false, false),                        \
      FOURIER_OP("IFFT" suffix, "Tcomplex" complex_inputs, "Tcomplex", COMPLEX, rank, false, true),                    \
      FOURIER_OP("RFFT" suffix, "Treal" real_inputs, "Tcomplex", REAL, rank, true, false),                             \
      FOURIER_OP("IRFFT" suffix, "Tcomplex" real_inputs, "Treal", REAL, rank, true, true)

#define LAST_AXES_OPS(suffix, rank)                                                                                    \
  FOURIER_OPS(suffix, rank, "", ", fft_length: int32"),                                                                \
      FOURIER_OP("BatchFFT" suffix, "complex64", "complex64", NULL, rank, false, false),                               \
      FOURIER_OP("BatchIFFT" suffix, "complex64", "complex64", NULL, rank, false, true)

static const tn_op_def ops[] = {
    LAST_AXES_OPS("", 1),
    LAST_AXES_OPS("2D", 2),
    LAST_AXES_OPS("3D", 3),
    FOURIER_OPS("ND", GIVEN_AXES, ", fft_length: int32, axes: int32", ", fft_length: int32, axes: int32"),
};

tn_status tn_register_fourier_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
