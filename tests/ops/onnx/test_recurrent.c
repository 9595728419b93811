#include "tests/support/literals.h"
#include <math.h>

TENON_SUITE(recurrent);

enum { GATES, WEIGHTS, LATE_WEIGHTS, EXTRA, LENGTHS, FIRST_H, FIRST_C, INPUT_COUNT };
enum { STEPS = 4, MOST_UNITS = 20 };

typedef struct layer {
  const char *cell;
  size_t gates, units, batch;
  bool is_reversed, has_extra;
  tn_tensor *in[INPUT_COUNT];
} layer;

static tn_status issue(tn_scope *scope, tn_list gates, tn_tensor **outputs, void *user) {
  layer l = *(const layer *)user;
  l.in[GATES] = gates.items[0];
  return tn_op_call(scope, "OnnxRecurrent", (tn_list){INPUT_COUNT, l.in},
                    TN_ATTRS(tn_attr_string("cell", l.cell), tn_attr_bool("reverse", l.is_reversed)), 3, outputs);
}

static layer random_layer(int kind) {
  static const layer kinds[] = {{"RNN", .gates = 1}, {"GRU", .gates = 3}, {"LSTM", .gates = 4}};
  layer l = kinds[kind];
  l.units = 1 + random_below(MOST_UNITS);
  l.batch = 1 + random_below(9);
  l.is_reversed = random_below(2);
  l.has_extra = kind && random_below(2);
  int64_t units = (int64_t)l.units, batch = (int64_t)l.batch, width = (int64_t)l.gates * units;
  int64_t late = l.gates == 3 && !l.has_extra ? units : 0;
  tn_shape shapes[] = {TN_SHAPE(STEPS, batch, width),
                       TN_SHAPE(units, width - late),
                       TN_SHAPE(units, late),
                       TN_SHAPE(l.has_extra * (l.gates == 3 ? units : 3 * units)),
                       TN_SHAPE(batch),
                       TN_SHAPE(batch, units),
                       TN_SHAPE(batch, units)};
  for (int i = 0; i < INPUT_COUNT; i++)
    l.in[i] =
        i == LENGTHS ? random_tensor(TN_INT32, shapes[i], 0, STEPS + 1) : random_tensor(TN_FLOAT32, shapes[i], -1, 1);
  return l;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double product(const layer *l, int weights, const double *state, size_t column) {
  double sum = 0;
  size_t width = (size_t)tn_shape_dim(tn_tensor_shape(l->in[weights]), 1);
  for (size_t k = 0; k < l->units; k++) sum += state[k] * tn_tensor_number(l->in[weights], k * width + column);
  return sum;
}

static void plain_step(const layer *l, size_t place, double *h, double *c) {
  size_t n = l->units;
  double given[4 * MOST_UNITS] = {0}, sums[4 * MOST_UNITS] = {0}, extra[3 * MOST_UNITS] = {0}, reset[MOST_UNITS] = {0};
  for (size_t i = 0; i < l->gates * n; i++) given[i] = tn_tensor_number(l->in[GATES], place * l->gates * n + i);
  for (size_t i = 0; i < (size_t)tn_shape_dim(tn_tensor_shape(l->in[WEIGHTS]), 1); i++)
    sums[i] = given[i] + product(l, WEIGHTS, h, i);
  for (size_t i = 0; i < tn_tensor_count(l->in[EXTRA]); i++) extra[i] = tn_tensor_number(l->in[EXTRA], i);
  for (size_t i = 0; i < n; i++) reset[i] = sigmoid(sums[n + i]) * h[i];
  for (size_t i = 0; i < n; i++) {
    if (l->gates == 1) {
      h[i] = tanh(sums[i]);
    } else if (l->gates == 3) {
      double late = l->has_extra ? sigmoid(sums[n + i]) * (sums[2 * n + i] - given[2 * n + i] + extra[i])
                                 : product(l, LATE_WEIGHTS, reset, i);
      h[i] = sigmoid(sums[i]) * h[i] + (1 - sigmoid(sums[i])) * tanh(given[2 * n + i] + late);
    } else {
      c[i] = sigmoid(sums[2 * n + i] + extra[2 * n + i] * c[i]) * c[i] +
             sigmoid(sums[i] + extra[i] * c[i]) * tanh(sums[3 * n + i]);
      h[i] = sigmoid(sums[n + i] + extra[n + i] * c[i]) * tanh(c[i]);
    }
  }
}

static void check_layer(const layer *l, tn_tensor *const *got) {
  double y[STEPS * 9 * MOST_UNITS] = {0}, h[9 * MOST_UNITS] = {0}, c[9 * MOST_UNITS] = {0};
  for (size_t row = 0, n = l->units; row < l->batch; row++) {
    size_t length = (size_t)tn_tensor_integer(l->in[LENGTHS], row);
    for (size_t i = row * n; length && i < (row + 1) * n; i++) {
      h[i] = tn_tensor_number(l->in[FIRST_H], i);
      c[i] = tn_tensor_number(l->in[FIRST_C], i);
    }
    for (size_t step = 0; step < length; step++) {
      size_t place = (l->is_reversed ? length - 1 - step : step) * l->batch + row;
      plain_step(l, place, h + row * n, c + row * n);
      memcpy(y + place * n, h + row * n, n * sizeof *h);
    }
  }
  assert_close(got[0], tensor_from(TN_FLOAT32, TN_SHAPE(STEPS, (int64_t)l->batch, (int64_t)l->units), y), 1e-4);
  assert_close(got[1], tensor_from(TN_FLOAT32, tn_tensor_shape(l->in[FIRST_H]), h), 1e-4);
  assert_close(got[2], tensor_from(TN_FLOAT32, tn_tensor_shape(l->in[FIRST_H]), c), 1e-4);
}

Test(recurrent, cells_agree_with_a_plain_loop_eagerly_and_planned) {
  for (int i = 0; i < 60; i++) {
    if (i == 30)
      reopen_context(
          (tn_context_options){.size = sizeof(tn_context_options), .vectors = TN_VECTORS_PORTABLE, .threads = 2});
    layer l = random_layer(i % 3);
    tn_tensor *got[3], *spec = tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL);
    assert_ok(issue(s, TN_LIST(l.in[GATES]), got, &l));
    check_layer(&l, got);
    assert_ok(tn_graph_call(s, tn_graph_trace(s, "layer", issue, &l, TN_LIST(spec), 3), TN_LIST(l.in[GATES]), 3, got));
    check_layer(&l, got);
  }
}

/* One step of an RNN that has no weights. */
#define ONE_STEP(length)                                                                                               \
  TN_LIST(FLOAT32S("[[[-4, 1]]]"), FLOAT32S("[[0, 0], [0, 0]]"), FLOAT32S("[[], []]"), FLOAT32S("[]"), INT32S(length), \
          FLOAT32S("[[0, 0]]"), FLOAT32S("[[0, 0]]"))

static tn_attr names(const char *first, const char *second, tn_string items[2]) {
  items[0] = (tn_string){strlen(first), first};
  items[1] = (tn_string){strlen(second), second};
  return tn_attr_list("activations", TN_ATTR_STRING, 2, items);
}

SweptTest(recurrent, activations_take_their_parameters_in_turn) {
  tn_string items[2];
  static const char *const cases[][3] = {
      {"Tanh", "LeakyRelu", "[[[-0.5, 1]]]"},    {"Elu", "LeakyRelu", "[[[-1, 1]]]"},
      {"Tanh", "affine", "[[[0, 0.75]]]"},       {"Elu", "HardSigmoid", "[[[0, 1]]]"},
      {"Tanh", "ThresholdedRelu", "[[[0, 1]]]"}, {"Tanh", "Relu", "[[[0, 1]]]"}};
  for (size_t i = 0; i < TN_COUNT_OF(cases); i++)
    GIVES("OnnxRecurrent", ONE_STEP("[1]"),
          TN_ATTRS(tn_attr_string("cell", "RNN"), names(cases[i][0], cases[i][1], items), tn_attr_float("clip", 2),
                   tn_attr_list("activation_alpha", TN_ATTR_FLOAT, 2, (double[]){.25, .5}),
                   tn_attr_list("activation_beta", TN_ATTR_FLOAT, 1, (double[]){.5})),
          FLOAT32S(cases[i][2]));
  return TN_OK;
}

Test(recurrent, bad_inputs_are_named) {
  tn_attr cell = tn_attr_string("cell", "RNN");
  tn_string items[2];
  assert_error(!tn_op_apply(s, "OnnxRecurrent", ONE_STEP("[2]"), TN_ATTRS(cell)), "length 2", "1 steps");
  assert_error(!tn_op_apply(s, "OnnxRecurrent", ONE_STEP("[-1]"), TN_ATTRS(cell)), "length -1");
  assert_error(!tn_op_apply(s, "OnnxRecurrent", ONE_STEP("[1]"), TN_ATTRS(tn_attr_string("cell", "LSTM"))), "gates",
               "8]");
  assert_error(!tn_op_apply(s, "OnnxRecurrent", ONE_STEP("[1]"), TN_ATTRS(cell, names("Tanh", "Gelu", items))),
               "'Gelu'");
}
