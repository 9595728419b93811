/* Products, softmax, and the two usual normalisations. */
#include "formats/onnx/rows.h"

tn_tensor *tn_onnx_multiply(tn_onnx *b, tn_tensor *x, tn_tensor *y) {
  int left = tn_tensor_shape(x).rank, right = tn_tensor_shape(y).rank;
  if (right == 1) return tn_onnx_squeeze(b, tn_onnx_multiply(b, x, FORMULA(b, "ExpandDims($0, #1)", y)), -1);
  if (left == 1) return tn_onnx_squeeze(b, tn_onnx_multiply(b, FORMULA(b, "ExpandDims($0, #0)", x), y), -2);
  return OP(b, left == 2 && right == 2 ? "MatMul" : "BatchMatMulV2", x, y);
}

static tn_tensor *matmul(tn_onnx *b) { return tn_onnx_multiply(b, b->in[0], b->in[1]); }

static tn_tensor *scaled(tn_onnx *b, tn_tensor *x, const char *attribute) {
  double factor = tn_onnx_float(b, attribute, 1);
  return factor == 1 ? x : OP(b, "Mul", x, tn_onnx_number(b, x, factor));
}

static tn_tensor *gemm(tn_onnx *b) {
  tn_tensor *y = tn_onnx_op(b, "MatMul", TN_LIST(b->in[0], b->in[1]),
                            TN_ATTRS(tn_attr_bool("transpose_a", tn_onnx_int(b, "transA", 0)),
                                     tn_attr_bool("transpose_b", tn_onnx_int(b, "transB", 0))));
  y = scaled(b, y, "alpha");
  return b->in[2] && tn_onnx_float(b, "beta", 1) != 0 ? OP(b, "AddV2", y, scaled(b, b->in[2], "beta")) : y;
}

/* Appends the labels of some terms that are in `wanted`, or if that is NULL that occur once, in ASCII's order. */
static void append_labels(tn_text *text, const char *terms, size_t length, const char *wanted) {
  if (memchr(terms, '.', length)) tn_text_printf(text, "...");
  for (int label = 'A'; label <= 'z'; label++) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++) count += terms[i] == label;
    if (wanted ? count && strchr(wanted, label) : count == 1) tn_text_printf(text, "%c", label);
  }
}

/* Our op takes two operands at most, so the first two become one until that is all. */
static tn_tensor *contract(tn_onnx *b, tn_text *equation, tn_text *step) {
  tn_tensor *x = b->in[0];
  for (size_t next = 1; next + 1 < b->input_count; next++) {
    const char *terms = tn_text_string(equation), *comma = strchr(terms, ','),
               *rest = comma ? strchr(comma + 1, ',') : NULL;
    if (!rest) return tn_onnx_invalid(b, "the equation has too few terms");
    size_t length = (size_t)(rest - terms);
    step->length = 0;
    tn_text_printf(step, "%.*s->", (int)length, terms);
    append_labels(step, terms, length, rest);
    size_t end = step->length;
    x = tn_onnx_op(b, "Einsum", TN_LIST(x, b->in[next]), TN_ATTRS(tn_attr_string("equation", tn_text_string(step))));
    tn_text_printf(step, "%s", rest);
    if (!x || step->failed || end < length + 2) return NULL;
    equation->length = 0;
    tn_text_printf(equation, "%s", step->bytes + length + 2);
  }
  tn_tensor *last[] = {x, b->in[b->input_count - 1]};
  return tn_onnx_op(b, "Einsum", (tn_list){TN_MIN(b->input_count, 2), last},
                    TN_ATTRS(tn_attr_string("equation", tn_text_string(equation))));
}

static tn_tensor *einsum(tn_onnx *b) {
  const char *given = tn_onnx_string(b, "equation", "");
  tn_text equation = {.context = b->s->context}, step = {.context = b->s->context};
  for (const char *at = given; *at; at++) tn_text_append(&equation, at, *at != ' ');
  if (!strchr(given, '>')) {
    tn_text_printf(&equation, "->");
    append_labels(&equation, given, strlen(given), NULL);
  }
  tn_tensor *result = equation.failed ? NULL : contract(b, &equation, &step);
  if (tn_text_status(b->s, &equation) || tn_text_status(b->s, &step)) result = tn_onnx_fail(b);
  tn_text_free(&equation);
  tn_text_free(&step);
  return result;
}

static tn_tensor *along_last(tn_onnx *b, tn_tensor *x) {
  if (b->row->text) return OP(b, b->row->text, x);
  return FORMULA(b, "OneHot(ArgMax($0, #-1), $1, $2, $3)", x, tn_onnx_cast(b, tn_onnx_dim(b, x, -1), TN_INT32),
                 tn_onnx_number(b, x, 1), tn_onnx_number(b, x, 0));
}

/* Before opset 13 it went over all the dimensions from the axis on. */
static tn_tensor *softmax(tn_onnx *b) {
  tn_tensor *x = b->in[0];
  int64_t axis = tn_onnx_int(b, "axis", b->opset < 13 ? 1 : -1);
  if (x->shape.rank >= 0 && tn_onnx_axis(b, x, axis) == x->shape.rank - 1) axis = -1;
  if (b->opset >= 13 || axis == -1)
    return tn_onnx_move_axis(b, along_last(b, tn_onnx_move_axis(b, x, axis, -1)), -1, axis);
  return FORMULA(b, "Reshape($0, Shape($1))", along_last(b, tn_onnx_flatten(b, x, axis)), x);
}

static tn_tensor *batch_normalization(tn_onnx *b) {
  if (tn_onnx_int(b, "training_mode", 0) || tn_onnx_wants(b, 1))
    return tn_onnx_refuse(b, "training mode is not supported");
  tn_tensor *x = b->in[0], *terms[4];
  for (size_t i = 0; i < 4; i++)
    terms[i] = tn_onnx_cast(b, b->in[i + 1], x->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32);
  tn_tensor *scale = FORMULA(b, "Mul(Rsqrt(AddV2($1, @epsilon:1e-5)), $0)", terms[0], terms[3]);
  tn_tensor *shift = FORMULA(b, "Sub($0, Mul($1, $2))", terms[1], terms[2], scale);
  if (tn_onnx_int(b, "spatial", 1) || tn_tensor_shape(scale).rank == 1) {
    scale = tn_onnx_per_channel(b, x, scale);
    shift = tn_onnx_per_channel(b, x, shift);
  }
  return FORMULA(b, "Like(AddV2(Mul(Like($0, $1), $1), $2), $0)", x, scale, shift);
}

static tn_tensor *layer_normalization(tn_onnx *b) {
  tn_tensor *x = b->in[0], *axes = tn_onnx_axes_from(b, x, tn_onnx_int(b, "axis", -1));
  if (x->dtype != TN_FLOAT64) x = tn_onnx_cast(b, x, TN_FLOAT32);
  tn_tensor *mean = tn_onnx_reduce(b, "Mean", x, axes, true), *centred = OP(b, "Sub", x, mean);
  tn_tensor *variance = tn_onnx_reduce(b, "Mean", OP(b, "Square", centred), axes, true);
  tn_tensor *inverse = FORMULA(b, "Rsqrt(AddV2($0, @epsilon:1e-5))", variance);
  if (tn_onnx_wants(b, 1)) b->out[1] = tn_onnx_cast(b, mean, tn_onnx_type(b, "stash_type", TN_FLOAT32));
  if (tn_onnx_wants(b, 2)) b->out[2] = tn_onnx_cast(b, inverse, tn_onnx_type(b, "stash_type", TN_FLOAT32));
  tn_tensor *y = FORMULA(b, "Mul(Like(Mul($0, $1), $2), $2)", centred, inverse, b->in[1]);
  return b->in[2] ? OP(b, "AddV2", y, b->in[2]) : y;
}

static const tn_onnx_row rows[] = {
    {"BatchNormalization", 1, 5, NULL, batch_normalization},
    {"Einsum", 12, 1, NULL, einsum},
    {"Gemm", 1, 2, NULL, gemm},
    {"Hardmax", 1, 1, NULL, softmax},
    {"LayerNormalization", 1, 2, NULL, layer_normalization}, /* ONNX Runtime wrote it long before opset 17 */
    {"LogSoftmax", 1, 1, "LogSoftmax", softmax},
    {"MatMul", 1, 2, NULL, matmul},
    {"Softmax", 1, 1, "Softmax", softmax},
};

TN_ONNX_ROWS(tn_onnx_layer_rows, rows);
