/* The op _Normalize, and the pass that finds the norms which it can stand for. */
#include "ops/math/normalize.h"
#include "executor/graph/match.h"
#include "ops/builtin.h"
#include "ops/math/shared.h"

enum { DATA, SCALE, OFFSET };

static tn_status check_normalize(tn_call *call) {
  tn_normalizing *how = tn_call_params(call, sizeof *how);
  if (!how) return tn_call_status(call);
  *how = (tn_normalizing){.length = (size_t)tn_call_int(call, "length"),
                          .form = (tn_normalize_form)tn_call_int(call, "form"),
                          .centers = tn_call_bool(call, "centers"),
                          .epsilon = (float)tn_call_float(call, "epsilon")};
  return tn_call_set_shape(call, 0, call->inputs[DATA]->shape);
}

static void normalize_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const tn_call *call = user;
  tn_normalizing how = *(const tn_normalizing *)call->params;
  if (call->input_count > SCALE) how.scale = call->inputs[SCALE]->data;
  if (call->input_count > OFFSET) how.offset = call->inputs[OFFSET]->data;
  const float *in = call->inputs[DATA]->data;
  float *out = call->outputs[0]->data;
  (*TN_SIMD_PICK(call->scope->context, tn_normalize))(&how, end - begin, in + begin * how.length,
                                                      out + begin * how.length);
}

static tn_status run_normalize(tn_call *call) {
  enum { PASSES = 8 }; /* about what an element costs */
  size_t length = ((const tn_normalizing *)call->params)->length;
  tn_call_parallel(call, call->inputs[DATA]->count / length, TN_MATH_GRAIN / PASSES / length + 1, normalize_rows, call);
  return TN_OK;
}

tn_status tn_register_normalize_op(tn_scope *s) {
  static const tn_op_def row =
      TN_OP_ROW(TN_OP_BORROWS, "_Normalize", "inputs: N * float32", "output: float32",
                "N: int, length: int, form: int, centers: bool, epsilon: float", check_normalize, run_normalize);
  return tn_op_register_all(s, &row, 1);
}

/* First, squares and reciprocal roots each get one spelling, which gives the same bits. */

static bool keeps_shape(const tn_match *match) {
  const tn_tensor *x = tn_match_value(match, 'x');
  return x->dtype == TN_FLOAT32 && x->count && tn_shape_equal(x->shape, tn_match_value(match, TN_MATCH_ROOT)->shape);
}

static tn_status make_unary(const tn_match *match, const char *op_name) {
  tn_edge x = tn_match_edge(match, 'x');
  return tn_match_replace(match, op_name, &x, 1, TN_NO_ATTRS);
}

static tn_status make_square(const tn_match *match) { return make_unary(match, "Square"); }
static tn_status make_rsqrt(const tn_match *match) { return make_unary(match, "Rsqrt"); }

static const tn_rule spellings[] = {
    {"Pow(x, 2)", keeps_shape, make_square},
    {"Mul(x, x)", keeps_shape, make_square},
    {"Reciprocal(Sqrt(x))", keeps_shape, make_rsqrt},
    {"Div|RealDiv(1, Sqrt(x))", keeps_shape, make_rsqrt},
};

/* Then the norms themselves. In each pattern, m is the mean of x, v that of the squares, and e is epsilon. */

/* The elements under each result of a Mean that keeps the axes of x and reduces just its last ones; else 0. */
static size_t row_length(const tn_match *match, char mean) {
  const tn_tensor *x = tn_match_value(match, 'x'), *means = tn_match_value(match, mean);
  if (!keeps_shape(match) || means->shape.rank != x->shape.rank || !means->count) return 0;
  int axis = 0;
  while (axis < x->shape.rank && means->shape.dims[axis] == x->shape.dims[axis]) axis++;
  size_t length = (size_t)tn_dims_product(x->shape, axis, x->shape.rank);
  return means->count * length == x->count && length <= TN_LONGEST_NORMALIZED ? length : 0;
}

/* Whether a value, broadcast over x, is the same row for each of its rows. */
static bool is_row(const tn_match *match, char name, size_t length) {
  const tn_tensor *value = tn_match_value(match, name);
  return value->count == length && tn_fills_last_axes(value, tn_match_value(match, 'x')->shape);
}

static bool is_rms_norm(const tn_match *match) {
  return row_length(match, 'v') && tn_match_value(match, 'e')->count == 1;
}
static bool is_layer_norm(const tn_match *match) {
  return is_rms_norm(match) && row_length(match, 'm') == row_length(match, 'v');
}

static bool is_folded_norm(const tn_match *match) {
  return is_layer_norm(match) && is_row(match, 'g', row_length(match, 'v')) &&
         is_row(match, 'b', row_length(match, 'v'));
}

static tn_status make_norm(const tn_match *match, tn_normalize_form form, bool centers) {
  tn_edge inputs[] = {tn_match_edge(match, 'x'), {0}, {0}};
  if (form == TN_NORMALIZE_FOLDED) {
    inputs[SCALE] = tn_match_edge(match, 'g');
    inputs[OFFSET] = tn_match_edge(match, 'b');
  } else if (tn_op_operation(tn_match_node(match, TN_MATCH_ROOT)->use.op) == TN_DIVIDE) {
    form = TN_NORMALIZE_DIVIDING;
  }
  return tn_match_replace(match, "_Normalize", inputs, form == TN_NORMALIZE_FOLDED ? OFFSET + 1 : 1,
                          TN_ATTRS(tn_attr_int("length", (int64_t)row_length(match, 'v')), tn_attr_int("form", form),
                                   tn_attr_bool("centers", centers),
                                   tn_attr_float("epsilon", tn_tensor_number(tn_match_value(match, 'e'), 0))));
}

static tn_status make_rms_norm(const tn_match *match) { return make_norm(match, TN_NORMALIZE_MULTIPLYING, false); }
static tn_status make_layer_norm(const tn_match *match) { return make_norm(match, TN_NORMALIZE_MULTIPLYING, true); }
static tn_status make_folded_norm(const tn_match *match) { return make_norm(match, TN_NORMALIZE_FOLDED, true); }

#define CENTERED "d=Sub(x, m=Mean(x, #a))"
#define VARIANCE(squares) "Add|AddV2(v=Mean(" squares ", #c), #e)"
#define EITHER_WAY(deviation, squares, ...)                                                                            \
  {"Mul(" deviation ", Rsqrt(" VARIANCE(squares) "))", __VA_ARGS__}, {                                                 \
    "Div|RealDiv(" deviation ", Sqrt(" VARIANCE(squares) "))", __VA_ARGS__                                             \
  }
#define FOLDED(shift)                                                                                                  \
  "Add|AddV2(Mul(x, f=Mul(Rsqrt(" VARIANCE("SquaredDifference(x, m=Mean(x, #a))") "), g)), " shift ")"

static const tn_rule norms[] = {
    {FOLDED("Add|AddV2(Mul(Neg(m), f), b)"), is_folded_norm, make_folded_norm},
    {FOLDED("Sub(b, Mul(m, f))"), is_folded_norm, make_folded_norm},
    EITHER_WAY(CENTERED, "Square(d)", is_layer_norm, make_layer_norm),
    EITHER_WAY(CENTERED, "SquaredDifference(x, m)", is_layer_norm, make_layer_norm),
    EITHER_WAY("x", "Square(x)", is_rms_norm, make_rms_norm),
};

/* Last, what follows a norm n. */

static size_t length_of(const tn_match *match) {
  return (size_t)tn_node_attr(tn_match_node(match, 'n'), "length")->as.integer;
}
static bool has_scale(const tn_match *match) { return keeps_shape(match) && is_row(match, 'g', length_of(match)); }
static bool has_offset(const tn_match *match) { return has_scale(match) && is_row(match, 'b', length_of(match)); }

static tn_status extend(const tn_match *match, const tn_edge *inputs, size_t count) {
  const tn_node *norm = tn_match_node(match, 'n');
  return tn_match_replace(match, "_Normalize", inputs, count,
                          TN_ATTRS(*tn_node_attr(norm, "length"), *tn_node_attr(norm, "form"),
                                   *tn_node_attr(norm, "centers"), *tn_node_attr(norm, "epsilon")));
}

static tn_status take_scale(const tn_match *match) {
  return extend(match, (tn_edge[]){tn_match_edge(match, 'x'), tn_match_edge(match, 'g')}, 2);
}

static tn_status take_offset(const tn_match *match) {
  return extend(match, (tn_edge[]){tn_match_edge(match, 'x'), tn_match_edge(match, 'g'), tn_match_edge(match, 'b')}, 3);
}

static const tn_rule endings[] = {
    {"Add|AddV2(Mul(n=_Normalize(x), g), b)", has_offset, take_offset},
    {"Mul(n=_Normalize(x), g)", has_scale, take_scale},
};

tn_status tn_fuse_norms(tn_scope *s, tn_graph *graph) {
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Mean", spellings));
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Mean", norms));
  return TN_REWRITE_AROUND(s, graph, "_Normalize", endings);
}
