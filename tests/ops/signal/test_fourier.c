#include "tests/support/support.h"
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tenon/kit.h>

TENON_SUITE(fourier);

typedef struct array {
  int64_t dims[4];
  double complex *values;
} array;

static array array_of(const int64_t dims[4]) {
  array made = {.values = (void *)tn_tensor_data(tn_tensor_copy(s, TN_COMPLEX128, (tn_shape){4, dims}, NULL))};
  memcpy(made.dims, dims, sizeof made.dims);
  return made;
}

static int64_t count_of(array x) { return tn_dims_product((tn_shape){4, x.dims}, 0, 4); }

static tn_tensor *as_tensor(array x, tn_dtype dtype) {
  return tn_op_apply(s, "Cast", TN_LIST(tn_tensor_copy(s, TN_COMPLEX128, (tn_shape){4, x.dims}, x.values)),
                     TN_ATTRS(tn_attr_type("DstT", dtype)));
}

/* The definition. The upper frequencies of a real line mirror the lower ones. */
static array plain_transform(array x, int axis, int64_t n, bool is_real, bool is_inverse) {
  array y = x;
  y.dims[axis] = is_real && !is_inverse ? n / 2 + 1 : n;
  y = array_of(y.dims);
  int64_t inner = tn_dims_product((tn_shape){4, x.dims}, axis + 1, 4);
  for (int64_t at = 0; at < count_of(y); at++)
    for (int64_t j = 0, k = at / inner % y.dims[axis]; j < n; j++) {
      bool is_mirrored = is_real && is_inverse && j > n / 2;
      int64_t source = is_mirrored ? n - j : j;
      if (source >= x.dims[axis]) continue;
      double complex value = x.values[(at / inner / y.dims[axis] * x.dims[axis] + source) * inner + at % inner];
      double complex turn = cexp((is_inverse ? 2 : -2) * M_PI * I * (double)(j * k % n) / (double)n);
      y.values[at] += (is_mirrored ? conj(value) : value) * turn / (double)(is_inverse ? n : 1);
    }
  return y;
}

typedef struct one_op {
  const char *name;
  tn_list inputs;
  tn_attrs attrs;
} one_op;

static tn_status issue(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const one_op *op = user;
  tn_tensor *all[3];
  for (size_t i = 0; i < op->inputs.count; i++) all[i] = i ? op->inputs.items[i] : inputs.items[0];
  return tn_op_call(scope, op->name, (tn_list){op->inputs.count, all}, op->attrs, 1, outputs);
}

static void compare(const char *suffix, const int64_t dims[4], int count, const double *axes, const double *lengths) {
  static const char *const prefixes[] = {"FFT", "IFFT", "RFFT", "IRFFT", "BatchFFT", "BatchIFFT"};
  bool has_axes = !strcmp(suffix, "ND");
  for (int kind = 0; kind < (has_axes ? 4 : 6); kind++) {
    bool is_inverse = kind % 2, is_real = kind / 2 == 1, is_double = kind < 4 && random_below(2);
    tn_dtype real = is_double ? TN_FLOAT64 : TN_FLOAT32, pair = is_double ? TN_COMPLEX128 : TN_COMPLEX64;
    array x = array_of(dims), y = x;
    for (int64_t i = 0; i < count_of(x); i++)
      x.values[i] = (double)random_below(9) - 4 + (kind == 2 ? 0 : I * ((double)random_below(9) - 4));
    for (int step = 0; step < count; step++) {
      int i = is_inverse ? step : count - 1 - step, axis = (int)axes[i];
      y = plain_transform(y, axis, is_real || has_axes ? (int64_t)lengths[i] : dims[axis], is_real && i == count - 1,
                          is_inverse);
    }
    char name[20];
    snprintf(name, sizeof name, "%s%s", prefixes[kind], suffix);
    tn_tensor *inputs[] = {as_tensor(x, kind == 2 ? real : pair), tensor_from(TN_INT32, TN_SHAPE(count), lengths),
                           tensor_from(TN_INT32, TN_SHAPE(count), axes)};
    tn_attr type = is_inverse ? tn_attr_type("Treal", real) : tn_attr_type("Tcomplex", pair);
    one_op op = {name, {has_axes ? 3 : 1u + is_real, inputs}, {is_real, &type}};
    tn_tensor *eager = tn_op_apply(s, name, op.inputs, op.attrs);
    assert_close(eager, as_tensor(y, kind == 3 ? real : pair), is_double ? 1e-11 : 2e-5);
    tn_list fed = {1, inputs};
    assert_same(tn_graph_apply(s, tn_graph_trace(s, "one", issue, &op, fed, 1), fed), eager);
  }
  tn_scope_reset(s);
}

Test(fourier, every_kind_of_length_agrees_with_the_definition) {
  static const int64_t lengths[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 22, 25, 49, 60, 61, 64, 67, 134};
  for (tn_vectors level = TN_VECTORS_PORTABLE; level <= TN_VECTORS_AVX512; level++) {
    reopen_context((tn_context_options){.vectors = level});
    seed_random(level);
    for (size_t i = 0; i < TN_COUNT_OF(lengths); i++)
      compare("", (int64_t[]){1, 1, 1 + (int64_t)random_below(11), lengths[i]}, 1, (double[]){3},
              (double[]){(double)lengths[i]});
  }
}

Test(fourier, several_axes_are_cropped_or_padded) {
  compare("2D", (int64_t[]){1, 2, 5, 7}, 2, (double[]){2, 3}, (double[]){4, 6});
  compare("3D", (int64_t[]){2, 3, 4, 6}, 3, (double[]){1, 2, 3}, (double[]){2, 4, 5});
  compare("ND", (int64_t[]){3, 4, 2, 5}, 2, (double[]){3, 0}, (double[]){4, 8});
  compare("ND", (int64_t[]){3, 2, 2, 5}, 1, (double[]){1}, (double[]){7});
}

Test(fourier, long_lines_come_back_on_threads) {
  reopen_context((tn_context_options){.threads = 3});
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(7, 20014), -1, 1),
            *length = tensor_of(TN_INT32, TN_SHAPE(1), 20014);
  tn_tensor *bins = tn_op_apply(s, "RFFT", TN_LIST(x, length), TN_NO_ATTRS);
  assert_close(tn_op_apply(s, "IRFFT", TN_LIST(bins, length), TN_NO_ATTRS), x, 1e-6);
}

Test(fourier, a_nan_stays_in_its_line) {
  tn_tensor *bins = tn_op_apply(
      s, "RFFT",
      TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2, 4), NAN, 0, 0, 0, 1, 1, 1, 1), tensor_of(TN_INT32, TN_SHAPE(1), 4)),
      TN_NO_ATTRS);
  cr_assert(isnan(tn_tensor_number(bins, 0)));
  for (size_t i = 3; i < 6; i++) cr_assert_eq(tn_tensor_number(bins, i), i == 3 ? 4 : 0);
}

Test(fourier, what_does_not_fit_is_named) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(2, 4), -1, 1), *two = tensor_of(TN_INT32, TN_SHAPE(2), 1, 1);
  assert_error(!tn_op_apply(s, "RFFT", TN_LIST(x, tensor_of(TN_INT32, TN_SHAPE(1), 5)), TN_NO_ATTRS), "at least 5");
  assert_error(!tn_op_apply(s, "RFFT", TN_LIST(x, tensor_of(TN_INT32, TN_SHAPE(1), -1)), TN_NO_ATTRS), "negative");
  assert_error(!tn_op_apply(s, "RFFT", TN_LIST(x, two), TN_NO_ATTRS), "has 2 values");
  assert_error(!tn_op_apply(s, "RFFTND", TN_LIST(x, two, two), TN_NO_ATTRS), "twice");
  assert_error(!tn_op_apply(s, "RFFT2D", TN_LIST(x, two), TN_ATTRS(tn_attr_type("Tcomplex", TN_COMPLEX128))),
               "precision");
}

static tn_status give_input(tn_call *call) { return tn_call_set_output(call, 0, tn_input(call, 0)); }

Test(fourier, a_program_keeps_its_own_rfft_also_in_a_model) {
  static const char text[] = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
                             "node { name: 'n' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
                             "node { name: 'bins' op: 'RFFT' input: ['x', 'n'] }";
  tn_op_def own = TN_OP_ROW(0, "RFFT", "x: float32, n: int32", "y: float32", NULL, NULL, give_input);
  assert_ok(tn_op_register(s, &own));
  tn_list inputs = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2), tensor_of(TN_INT32, TN_SHAPE(1), 2));
  assert_same(tn_op_apply(s, "RFFT", inputs, TN_NO_ATTRS), inputs.items[0]);
  tn_graph *graph = tn_model_signature(s, tn_model_parse(s, text, strlen(text)), NULL);
  assert_same(tn_graph_apply(s, graph, inputs), inputs.items[0]);
}

static tn_status transform_in_a_plan(void) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 134), NULL);
  tn_tensor *lengths = tn_tensor_copy(s, TN_INT32, TN_SHAPE(2), (int32_t[]){2, 134});
  one_op op = {"RFFT2D", TN_LIST(x, lengths), TN_NO_ATTRS};
  tn_tensor *bins = tn_graph_apply(s, tn_graph_trace(s, "one", issue, &op, TN_LIST(x), 1), TN_LIST(x));
  if (!bins) return tn_error_code(s);
  assert_shape(bins, "[2, 68]");
  return TN_OK;
}

Test(fourier, every_allocation_may_fail) { cr_assert_gt(fail_each_allocation(transform_in_a_plan), 0); }
