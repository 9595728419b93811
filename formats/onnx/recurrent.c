/* RNN, GRU and LSTM. The inputs of all steps go through one product, and OnnxRecurrent does the rest. */
#include "formats/onnx/rows.h"

enum { X, W, R, B, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES, INPUT_COUNT };

typedef struct layer {
  const char *cell;
  int directions;
  bool is_reversed;
  tn_tensor *in[INPUT_COUNT]; /* as float32, with the steps or the directions first */
} layer;

static tn_attr list_attr(tn_onnx *b, const char *name, tn_attr_kind kind) {
  const tn_attr *attr = tn_onnx_attr(b, name, kind, true);
  return attr ? *attr : tn_attr_list(name, kind, 0, NULL);
}

/* The op takes the last activations of the list. An RNN's list may have a second that one direction does not use. */
static tn_attr activations_up_to(tn_onnx *b, const layer *l, int direction) {
  tn_attr names = list_attr(b, "activations", TN_ATTR_STRING);
  size_t each = strcmp(l->cell, "RNN") ? names.count / (size_t)l->directions : 1;
  names.count = TN_MIN(names.count, each * (size_t)(direction + 1));
  return names;
}

static tn_tensor *part_of(tn_onnx *b, tn_tensor *x, int direction, tn_tensor *otherwise) {
  return x ? FORMULA(b, "GatherV2($0, $1, #0)", x, tn_onnx_integer(b, direction)) : otherwise;
}

static tn_tensor *zeros(tn_onnx *b, tn_tensor *shape) {
  return OP(b, "Fill", shape, tn_tensor_scalar(b->s, TN_FLOAT32, 0));
}

static void run_direction(tn_onnx *b, const layer *l, int direction, tn_tensor *results[3]) {
  tn_tensor *x = l->in[X], *units = tn_onnx_dim(b, l->in[R], 2), *width = tn_onnx_dim(b, l->in[R], 1);
  tn_tensor *steps = tn_onnx_dim(b, x, 0), *batch = tn_onnx_dim(b, x, 1), *early = width;
  tn_tensor *biases =
      FORMULA(b, "Reshape($0, [2, -1])", part_of(b, l->in[B], direction, zeros(b, FORMULA(b, "Pack(#2, $0)", width))));
  tn_tensor *bias = FORMULA(b, "Sum($0, #0)", biases),
            *extra = part_of(b, l->in[PEEPHOLES], direction, zeros(b, tn_onnx_vector(b, TN_SHAPE(0))));
  if (!strcmp(l->cell, "GRU")) {
    tn_tensor *last = FORMULA(b, "Mul($0, 2)", units);
    if (tn_onnx_int(b, "linear_before_reset", 0)) {
      extra = FORMULA(b, "Slice(GatherV2($0, #1, #0), Pack($1), [-1])", biases, last);
      bias = FORMULA(b, "SelectV2(Less(Range(#0, $2, #1), $3), $0, GatherV2($1, #0, #0))", bias, biases, width, last);
    } else {
      early = last;
    }
  }
  tn_tensor *gates = FORMULA(b, "BiasAdd(MatMul(Reshape($0, Pack(Mul($1, $2), $3)), Transpose($4, [1, 0])), $5)", x,
                             steps, batch, tn_onnx_dim(b, x, 2), part_of(b, l->in[W], direction, NULL), bias);
  tn_tensor *weights = FORMULA(b, "Transpose($0, [1, 0])", part_of(b, l->in[R], direction, NULL));
  tn_tensor *no_state = zeros(b, OP(b, "Pack", batch, units));
  tn_tensor *inputs[] = {
      FORMULA(b, "Reshape($0, Pack($1, $2, $3))", gates, steps, batch, width),
      FORMULA(b, "Slice($0, [0, 0], Pack(#-1, $1))", weights, early),
      FORMULA(b, "Slice($0, Pack(#0, $1), [-1, -1])", weights, early),
      extra,
      tn_onnx_cast(b, l->in[LENGTHS] ? l->in[LENGTHS] : FORMULA(b, "Fill(Pack($0), $1)", batch, steps), TN_INT32),
      part_of(b, l->in[FIRST_H], direction, no_state),
      part_of(b, l->in[FIRST_C], direction, no_state)};
  tn_onnx_op_all(b, "OnnxRecurrent", (tn_list){TN_COUNT_OF(inputs), inputs},
                 TN_ATTRS(tn_attr_string("cell", l->cell), tn_attr_bool("reverse", l->is_reversed || direction),
                          tn_attr_bool("input_forget", tn_onnx_int(b, "input_forget", 0)),
                          tn_attr_float("clip", tn_onnx_float(b, "clip", 0)), activations_up_to(b, l, direction),
                          list_attr(b, "activation_alpha", TN_ATTR_FLOAT),
                          list_attr(b, "activation_beta", TN_ATTR_FLOAT)),
                 3, results);
}

static tn_tensor *recurrent(tn_onnx *b) {
  const char *direction = tn_onnx_string(b, "direction", "forward");
  layer l = {b->row->text, strcmp(direction, "bidirectional") ? 1 : 2, !strcmp(direction, "reverse"), {0}};
  if (l.directions == 1 && !l.is_reversed && strcmp(direction, "forward") != 0)
    return tn_onnx_invalid(b, "there is no direction '%s'", direction);
  bool has_batch_first = tn_onnx_int(b, "layout", 0);
  for (int i = 0; i < INPUT_COUNT; i++) {
    if (!b->in[i]) continue;
    l.in[i] = i == LENGTHS ? b->in[i] : tn_onnx_as_float32(b, b->in[i]);
    if (has_batch_first && (i == X || i == FIRST_H || i == FIRST_C))
      l.in[i] = tn_onnx_transpose(b, l.in[i], TN_SHAPE(1, 0, 2));
    if (i != X && i != LENGTHS &&
        tn_dims_differ(tn_tensor_shape(l.in[i]).rank > 0 ? l.in[i]->shape.dims[0] : -1, l.directions))
      return tn_onnx_invalid(b, "its input %d has shape %s, but it runs in %d directions", i,
                             TN_SHAPE_TEXT(b->in[i]->shape), l.directions);
  }
  tn_tensor *results[2][3];
  for (int i = 0; i < l.directions; i++) run_direction(b, &l, i, results[i]);
  for (size_t i = 0; i < 3; i++) {
    if (i && !tn_onnx_wants(b, i)) continue;
    tn_tensor *joined = l.directions == 1 ? OP(b, "ExpandDims", results[0][i], tn_onnx_integer(b, !i))
                                          : tn_onnx_op(b, "Pack", TN_LIST(results[0][i], results[1][i]),
                                                       TN_ATTRS(tn_attr_int("axis", !i)));
    b->out[i] = tn_onnx_cast(b, has_batch_first ? tn_onnx_move_axis(b, joined, -2, 0) : joined, b->in[X]->dtype);
  }
  return b->out[0];
}

static const tn_onnx_row rows[] = {
    {"GRU", 3, 3, "GRU", recurrent},
    {"LSTM", 1, 3, "LSTM", recurrent},
    {"RNN", 1, 3, "RNN", recurrent},
};

TN_ONNX_ROWS(tn_onnx_recurrent_rows, rows);
