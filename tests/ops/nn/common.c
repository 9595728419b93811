#include "tests/ops/nn/common.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t from_to(int64_t low, int64_t high) { return low + (int64_t)random_below((uint64_t)(high - low + 1)); }

void for_each_level(size_t times, void (*trial)(void)) {
  for (int level = TN_VECTORS_PORTABLE; level <= TN_VECTORS_AVX512; level++)
    for (int threads = 1; threads <= 3; threads += 2) {
      tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
      options.vectors = (tn_vectors)level;
      options.threads = threads;
      reopen_context(options);
      seed_random((uint64_t)level * 10 + (uint64_t)threads);
      for (size_t i = 0; i < times; i++) {
        trial();
        tn_scope_reset(s);
      }
    }
}

double *doubles(size_t count) {
  double *values = calloc(count + 1, sizeof *values);
  cr_assert_not_null(values);
  assert_made(tn_tensor_wrap(s, TN_FLOAT64, TN_SHAPE((int64_t)count + 1), values, values, free));
  return values;
}

tn_tensor *small_integers(tn_dtype dtype, tn_shape shape) {
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.dims[i];
  double *values = doubles(count);
  for (size_t i = 0; i < count; i++) values[i] = (double)from_to(-3, 3);
  return tensor_from(dtype, shape, values);
}

tn_tensor *spoiled(const tn_tensor *tensor) {
  size_t count = tn_tensor_count(tensor);
  double *values = doubles(count);
  for (size_t i = 0; i < count; i++) values[i] = tn_tensor_number(tensor, i);
  for (int i = 0; i < 3 && count; i++)
    values[random_below(count)] = (const double[]){NAN, INFINITY, -INFINITY}[random_below(3)];
  return tensor_from(TN_FLOAT32, tn_tensor_shape(tensor), values);
}

static void complete_axis(axis *along, const char *padding) {
  int64_t reach = (along->taps - 1) * along->dilation + 1;
  along->before = along->after = 0;
  if (strcmp(padding, "SAME") == 0) {
    along->output = (along->input + along->stride - 1) / along->stride;
    int64_t missing = (along->output - 1) * along->stride + reach - along->input;
    along->before = missing > 0 ? missing / 2 : 0;
    return;
  }
  if (strcmp(padding, "EXPLICIT") == 0) {
    along->before = from_to(0, reach - 1);
    along->after = from_to(0, reach - 1);
  }
  if (along->input + along->before + along->after < reach) along->input = reach;
  along->output = (along->input + along->before + along->after - reach) / along->stride + 1;
}

void complete_geometry(geometry *window) {
  complete_axis(&window->y, window->padding);
  complete_axis(&window->x, window->padding);
  const axis *y = &window->y, *x = &window->x;
  memcpy(window->strides, (int64_t[]){1, y->stride, x->stride, 1}, sizeof window->strides);
  memcpy(window->dilations, (int64_t[]){1, y->dilation, x->dilation, 1}, sizeof window->dilations);
  memcpy(window->sizes, (int64_t[]){1, y->taps, x->taps, 1}, sizeof window->sizes);
  memcpy(window->paddings, (int64_t[]){0, 0, y->before, y->after, x->before, x->after, 0, 0}, sizeof window->paddings);
}

static axis random_axis(bool dilates) {
  axis along = {.input = from_to(1, 9)};
  along.taps = one_of(1, 1, 2, 3, 3, 3, 5);
  along.stride = one_of(1, 1, 1, 2, 3);
  along.dilation = dilates ? one_of(1, 1, 1, 2, 3) : 1;
  return along;
}

geometry random_geometry(bool dilates, bool is_explicit_allowed) {
  geometry window = {.batch = one_of(1, 1, 2, 3)};
  window.y = random_axis(dilates);
  window.x = random_axis(dilates);
  window.padding = (const char *[]){"SAME", "VALID", "EXPLICIT"}[random_below(is_explicit_allowed ? 3 : 2)];
  complete_geometry(&window);
  return window;
}

tn_attr paddings_attr(const geometry *window) {
  return tn_attr_list("explicit_paddings", TN_ATTR_INT, strcmp(window->padding, "EXPLICIT") ? 0 : 8, window->paddings);
}

int64_t pixel_under(const geometry *window, int64_t output, int64_t tap) {
  const axis *down = &window->y, *across = &window->x;
  int64_t row = output / across->output;
  int64_t y = row % down->output * down->stride + tap / across->taps * down->dilation - down->before;
  int64_t x = output % across->output * across->stride + tap % across->taps * across->dilation - across->before;
  if (y < 0 || y >= down->input || x < 0 || x >= across->input) return -1;
  return (row / down->output * down->input + y) * across->input + x;
}

typedef struct one_op {
  const char *type;
  tn_list inputs;
  tn_attrs attrs;
} one_op;

static tn_status issue_one_op(tn_scope *scope, tn_list fed, tn_tensor **outputs, void *user) {
  const one_op *op = user;
  tn_tensor *inputs[16];
  size_t next = 0;
  for (size_t i = 0; i < op->inputs.count; i++)
    inputs[i] = op->inputs.items[i] ? op->inputs.items[i] : fed.items[next++];
  outputs[0] = tn_op_apply(scope, op->type, (tn_list){op->inputs.count, inputs}, op->attrs);
  return TN_OK;
}

tn_graph *trace_one_op(const char *op_type, tn_list inputs, tn_attrs attrs, size_t first_constant) {
  tn_tensor *constants[16], *fed[16];
  size_t count = 0;
  for (size_t i = 0; i < inputs.count; i++) {
    constants[i] = i >= first_constant && tn_tensor_data(inputs.items[i]) ? inputs.items[i] : NULL;
    if (!constants[i]) fed[count++] = inputs.items[i];
  }
  one_op op = {op_type, {inputs.count, constants}, attrs};
  return tn_graph_trace(s, "one_op", issue_one_op, &op, (tn_list){count, fed}, 1);
}

tn_tensor *apply_planned(const char *op_type, tn_list inputs, tn_attrs attrs, size_t first_constant) {
  return tn_graph_apply(s, trace_one_op(op_type, inputs, attrs, first_constant),
                        (tn_list){first_constant, inputs.items});
}

const tn_tensor *infer(const char *op_type, tn_list inputs, tn_attrs attrs) {
  tn_graph *graph = trace_one_op(op_type, inputs, attrs, 0);
  return graph ? tn_graph_outputs(graph).items[0].spec : NULL;
}

tn_tensor *float_spec(tn_shape shape) { return tn_tensor_spec(s, TN_FLOAT32, shape, NULL); }

tn_tensor *channels_first(tn_tensor *images) { return tn_transpose(s, images, TN_SHAPE(0, 3, 1, 2)); }
