/* Arithmetic, comparisons, logic, casts and activations. */
#include "formats/onnx/rows.h"

/* Before opset 7, the second input could be laid against the first from an axis on. */
static tn_tensor *binary(tn_onnx *b) {
  tn_tensor *x = b->in[0], *y = b->in[1];
  if (b->opset < 7 && tn_onnx_int(b, "broadcast", 0) && tn_onnx_attr(b, "axis", TN_ATTR_INT, false)) {
    int axis = tn_onnx_axis(b, x, tn_onnx_int(b, "axis", 0)), rank = tn_onnx_rank(b, y);
    for (int i = axis + rank; axis >= 0 && i < x->shape.rank; i++) y = FORMULA(b, "ExpandDims($0, #-1)", y);
  }
  const char *op = b->row->text;
  if (!strcmp(op, "RealDiv") && tn_dtype_in(x->dtype, TN_INTEGERS)) op = "TruncateDiv";
  return OP(b, op, x, y);
}

static tn_tensor *each_in_turn(tn_onnx *b) {
  tn_tensor *result = b->in[0];
  for (size_t i = 1; i < b->input_count; i++) result = OP(b, b->row->text, result, b->in[i]);
  return result;
}

static tn_tensor *mean(tn_onnx *b) {
  tn_tensor *sum = each_in_turn(b);
  return OP(b, "RealDiv", sum, tn_onnx_number(b, sum, (double)b->input_count));
}

static tn_tensor *absolute(tn_onnx *b) {
  return tn_dtype_in(b->in[0]->dtype, TN_UNSIGNED) ? b->in[0] : OP(b, "Abs", b->in[0]);
}

static tn_tensor *sign(tn_onnx *b) {
  return FORMULA(b, tn_dtype_in(b->in[0]->dtype, TN_UNSIGNED) ? "Minimum($0, 1)" : "Sign($0)", b->in[0]);
}

/* The exponent may have another type; the result has the base's. */
static tn_tensor *power(tn_onnx *b) {
  tn_tensor *x = b->in[0], *y = b->in[1];
  const tn_tensor *exponent = tn_onnx_value(y);
  if (exponent && !exponent->shape.rank && tn_tensor_number(exponent, 0) == 2) return OP(b, "Square", x);
  if (tn_dtype_in(x->dtype, TN_FLOATS) || tn_dtype_in(y->dtype, TN_INTEGERS))
    return FORMULA(b, "Pow($0, Like($1, $0))", x, y);
  return FORMULA(b, "Like(Pow($0, Like($1, $0)), $2)", tn_onnx_cast(b, x, TN_FLOAT64), y, x);
}

static tn_tensor *remainder_of(tn_onnx *b) {
  const char *formula = "TruncateMod($0, $1)";
  if (tn_dtype_in(b->in[0]->dtype, TN_INTEGERS)) formula = "Sub($0, Mul(TruncateDiv($0, $1), $1))";
  return FORMULA(b, tn_onnx_int(b, "fmod", 0) ? formula : "FloorMod($0, $1)", b->in[0], b->in[1]);
}

static tn_tensor *shift(tn_onnx *b) {
  const char *direction = tn_onnx_string(b, "direction", "");
  if (strcmp(direction, "LEFT") != 0 && strcmp(direction, "RIGHT") != 0)
    return tn_onnx_invalid(b, "the direction must be LEFT or RIGHT");
  /* Our shifts stop one short of the width, where ONNX's leave nothing. */
  tn_tensor *width = tn_onnx_number(b, b->in[0], 8.0 * tn_dtype_sizes[b->in[0]->dtype]);
  return FORMULA(b, "SelectV2(Less($1, $2), $0, 0)",
                 OP(b, *direction == 'L' ? "LeftShift" : "RightShift", b->in[0], b->in[1]), b->in[1], width);
}

static tn_tensor *is_infinite(tn_onnx *b) {
  static const char *const formulas[] = {"Less($0, $0)", "Equal($0, -inf)", "Equal($0, inf)", "IsInf($0)"};
  bool negative = tn_onnx_int(b, "detect_negative", 1), positive = tn_onnx_int(b, "detect_positive", 1);
  return FORMULA(b, formulas[negative + 2 * positive], b->in[0]);
}

static tn_tensor *convert(tn_onnx *b, tn_dtype dtype) {
  tn_tensor *x = b->in[0];
  if (x->dtype == dtype) return x;
  if (dtype == TN_STRING && tn_dtype_in(x->dtype, TN_FLOATS))
    return tn_onnx_op(b, "AsString", TN_LIST(x), TN_ATTRS(tn_attr_bool("shortest", true), tn_attr_int("precision", 8)));
  if (dtype == TN_STRING) return OP(b, "AsString", x->dtype == TN_BOOL ? tn_onnx_cast(b, x, TN_INT32) : x);
  if (x->dtype == TN_STRING)
    x = tn_onnx_op(b, "StringToNumber", TN_LIST(x),
                   TN_ATTRS(tn_attr_type("out_type", dtype == TN_INT64 ? dtype : TN_FLOAT64)));
  return tn_onnx_cast(b, x, dtype);
}

static tn_tensor *cast(tn_onnx *b) { return convert(b, tn_onnx_type(b, "to", TN_NO_DTYPE)); }
static tn_tensor *cast_like(tn_onnx *b) { return convert(b, b->in[1]->dtype); }

static tn_tensor *bit_cast(tn_onnx *b) {
  tn_dtype dtype = tn_onnx_type(b, "to", TN_NO_DTYPE);
  if (tn_dtype_sizes[dtype] != tn_dtype_sizes[b->in[0]->dtype]) return tn_onnx_invalid(b, "the types differ in size");
  tn_tensor *x = b->in[0]->dtype == TN_BOOL ? tn_onnx_cast(b, b->in[0], TN_UINT8) : b->in[0];
  if (dtype == TN_BOOL) return tn_onnx_cast(b, x, dtype);
  return tn_onnx_op(b, "Bitcast", TN_LIST(x), TN_ATTRS(tn_attr_type("type", dtype)));
}

static bool is_number(const tn_tensor *x, double number) {
  const tn_tensor *value = tn_onnx_value(x);
  return value && value->count == 1 && tn_tensor_number(value, 0) == number;
}

static tn_tensor *bound_of_clip(tn_onnx *b, size_t input, const char *name) {
  if (b->in[input]) return tn_onnx_scalar(b, b->in[input]);
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_FLOAT, false);
  return attr ? tn_onnx_number(b, b->in[0], attr->as.real) : NULL;
}

static tn_tensor *clip(tn_onnx *b) {
  tn_tensor *x = b->in[0], *least = bound_of_clip(b, 1, "min"), *most = bound_of_clip(b, 2, "max");
  if (is_number(least, 0) && is_number(most, 6)) return OP(b, "Relu6", x);
  if (least) x = OP(b, "Maximum", x, least);
  return most ? OP(b, "Minimum", x, most) : x;
}

static tn_tensor *leaky_relu(tn_onnx *b) {
  return tn_onnx_op(b, "LeakyRelu", TN_LIST(b->in[0]),
                    TN_ATTRS(tn_attr_float("alpha", tn_onnx_float(b, "alpha", 0.01f))));
}

static tn_tensor *elu(tn_onnx *b) {
  if (tn_onnx_float(b, "alpha", 1) == 1) return OP(b, "Elu", b->in[0]);
  return FORMULA(b, "SelectV2(Less($0, 0), Mul(Expm1($0), @alpha:1), $0)", b->in[0]);
}

/* Before opset 7 a vector of slopes was for the channels. */
static tn_tensor *parametric_relu(tn_onnx *b) {
  tn_tensor *x = b->in[0], *slopes = b->in[1];
  if (b->opset < 7 && slopes->shape.rank == 1)
    for (int i = 2; i < x->shape.rank; i++) slopes = FORMULA(b, "ExpandDims($0, #-1)", slopes);
  if (!tn_dtype_in(x->dtype, TN_FLOATS)) return FORMULA(b, "SelectV2(Less($0, 0), Mul($0, $1), $0)", x, slopes);
  return FORMULA(b, "AddV2(Relu($0), Mul(Neg($1), Relu(Neg($0))))", x, slopes);
}

static tn_tensor *hard_sigmoid(tn_onnx *b) {
  bool is_usual = (float)tn_onnx_float(b, "alpha", 0.2) == 1.0f / 6 && tn_onnx_float(b, "beta", 0.5) == 0.5;
  return FORMULA(b,
                 is_usual ? "Mul(Relu6(AddV2($0, 3)), 0.16666666666666666)"
                          : "Minimum(Maximum(AddV2(Mul($0, @alpha:0.2), @beta:0.5), 0), 1)",
                 b->in[0]);
}

static tn_tensor *swish(tn_onnx *b) {
  bool is_plain = tn_onnx_float(b, "alpha", 1) == 1;
  return FORMULA(b, is_plain ? "Mul($0, Sigmoid($0))" : "Mul($0, Sigmoid(Mul($0, @alpha:1)))", b->in[0]);
}

static tn_tensor *gelu(tn_onnx *b) {
  const char *kind = tn_onnx_string(b, "approximate", "none");
  if (!strcmp(kind, "none"))
    return FORMULA(b, "Mul(Mul(0.5, $0), AddV2(1, Erf(Mul($0, 0.7071067811865476))))", b->in[0]);
  if (strcmp(kind, "tanh") != 0) return tn_onnx_invalid(b, "'approximate' must be none or tanh");
  return FORMULA(
      b, "Mul(Mul(0.5, $0), AddV2(1, Tanh(Mul(0.7978845608028654, AddV2($0, Mul(0.044715, Mul($0, Square($0))))))))",
      b->in[0]);
}

static tn_tensor *dropout(tn_onnx *b) {
  tn_tensor *x = b->in[0];
  if (b->in[2] && !is_number(b->in[2], 0) && !is_number(b->in[1], 0))
    return tn_onnx_refuse(b, "training mode is not supported");
  if (tn_onnx_wants(b, 1))
    b->out[1] = OP(b, "Fill", tn_onnx_shape(b, x), tn_tensor_scalar(b->s, b->opset < 10 ? x->dtype : TN_BOOL, 1));
  return x;
}

#define SAME(type, since, inputs)                                                                                      \
  { type, since, inputs, type, NULL }

static const tn_onnx_row rows[] = {
    SAME("Acos", 7, 1),
    SAME("Acosh", 9, 1),
    SAME("Asin", 7, 1),
    SAME("Asinh", 9, 1),
    SAME("Atan", 7, 1),
    SAME("Atanh", 9, 1),
    SAME("BitwiseAnd", 18, 2),
    SAME("BitwiseOr", 18, 2),
    SAME("BitwiseXor", 18, 2),
    SAME("Ceil", 1, 1),
    SAME("Cos", 7, 1),
    SAME("Cosh", 9, 1),
    SAME("Erf", 9, 1),
    SAME("Exp", 1, 1),
    SAME("Floor", 1, 1),
    SAME("Identity", 1, 1),
    SAME("Log", 1, 1),
    SAME("Neg", 1, 1),
    SAME("Reciprocal", 1, 1),
    SAME("Relu", 1, 1),
    SAME("Round", 11, 1),
    SAME("Sigmoid", 1, 1),
    SAME("Sin", 7, 1),
    SAME("Sinh", 9, 1),
    SAME("Softplus", 1, 1),
    SAME("Softsign", 1, 1),
    SAME("Sqrt", 1, 1),
    SAME("Tan", 7, 1),
    SAME("Tanh", 1, 1),
    {"Abs", 1, 1, NULL, absolute},
    {"Add", 1, 2, "AddV2", binary},
    {"Affine", 1, 1, "AddV2(Mul($0, @alpha:1), @beta:0)", NULL},
    {"And", 1, 2, "LogicalAnd", binary},
    {"BitCast", 26, 1, NULL, bit_cast},
    {"BitShift", 11, 2, NULL, shift},
    {"BitwiseNot", 18, 1, "Invert", NULL},
    {"Cast", 6, 1, NULL, cast},
    {"CastLike", 15, 2, NULL, cast_like},
    {"Celu", 12, 1, "SelectV2(Less($0, 0), Mul(Expm1(RealDiv($0, @alpha:1)), @alpha:1), $0)", NULL},
    {"Clip", 1, 1, NULL, clip},
    {"Div", 1, 2, "RealDiv", binary},
    {"Dropout", 1, 1, NULL, dropout},
    {"Elu", 1, 1, NULL, elu},
    {"Equal", 1, 2, "Equal", binary},
    {"Gelu", 20, 1, NULL, gelu},
    {"Greater", 1, 2, "Greater", binary},
    {"GreaterOrEqual", 12, 2, "GreaterEqual", NULL},
    {"HardSigmoid", 1, 1, NULL, hard_sigmoid},
    {"HardSwish", 14, 1, "Mul($0, Mul(Relu6(AddV2($0, 3)), 0.16666666666666666))", NULL},
    {"IsInf", 10, 1, NULL, is_infinite},
    {"IsNaN", 9, 1, "IsNan", NULL},
    {"LeakyRelu", 1, 1, NULL, leaky_relu},
    {"Less", 1, 2, "Less", binary},
    {"LessOrEqual", 12, 2, "LessEqual", NULL},
    {"Max", 1, 1, "Maximum", each_in_turn},
    {"Mean", 1, 1, "AddV2", mean},
    {"Min", 1, 1, "Minimum", each_in_turn},
    {"Mish", 18, 1, "Mul($0, Tanh(Softplus($0)))", NULL},
    {"Mod", 10, 2, NULL, remainder_of},
    {"Mul", 1, 2, "Mul", binary},
    {"Not", 1, 1, "LogicalNot", NULL},
    {"Or", 1, 2, "LogicalOr", binary},
    {"PRelu", 1, 2, NULL, parametric_relu},
    {"ParametricSoftplus", 1, 1, "Mul(Softplus(Mul($0, @beta:1)), @alpha:1)", NULL},
    {"Pow", 1, 2, "Pow", binary},
    {"Pow", 7, 2, NULL, power},
    {"ScaledTanh", 1, 1, "Mul(Tanh(Mul($0, @beta:1)), @alpha:1)", NULL},
    {"Selu", 1, 1,
     "Mul(SelectV2(Less($0, 0), Mul(Expm1($0), @alpha:1.6732632423543772), $0), @gamma:1.0507009873554805)", NULL},
    {"Shrink", 9, 1,
     "SelectV2(Greater($0, @lambd:0.5), Sub($0, @bias:0), SelectV2(Less(AddV2($0, @lambd:0.5), 0), AddV2($0, @bias:0), "
     "0))",
     NULL},
    {"Sign", 9, 1, NULL, sign},
    {"Sub", 1, 2, "Sub", binary},
    {"Sum", 1, 1, "AddV2", each_in_turn},
    {"Swish", 24, 1, NULL, swish},
    {"ThresholdedRelu", 1, 1, "SelectV2(Greater($0, @alpha:1), $0, 0)", NULL},
    {"Where", 9, 3, "SelectV2", NULL},
    {"Xor", 1, 2, "NotEqual", binary},
};

TN_ONNX_ROWS(tn_onnx_elementwise_rows, rows);
