/* The random ops. ONNX leaves the generator open, so the numbers are not another runtime's. */
#include "formats/onnx/rows.h"

static tn_tensor *draw(tn_onnx *b, const char *op, tn_list inputs, tn_attr type) {
  double seed = tn_onnx_float(b, "seed", 0);
  int64_t bits;
  memcpy(&bits, &seed, sizeof bits);
  return tn_onnx_op(b, op, inputs, TN_ATTRS(type, tn_attr_int("seed", bits)));
}

/* Shaped as the input, or else as the attribute says. */
static tn_tensor *draw_all(tn_onnx *b, const char *op) {
  tn_tensor *like = b->in[0], *shape = like ? tn_onnx_shape(b, like) : tn_onnx_vector(b, tn_onnx_ints(b, "shape"));
  return draw(b, op, TN_LIST(shape), tn_attr_type("dtype", tn_onnx_type(b, "dtype", like ? like->dtype : TN_FLOAT32)));
}

static tn_tensor *normal(tn_onnx *b) {
  return FORMULA(b, "AddV2(Mul($0, @scale:1), @mean:0)", draw_all(b, "RandomStandardNormal"));
}

static tn_tensor *uniform(tn_onnx *b) {
  return FORMULA(b, "AddV2(Mul($0, Sub(@high:1, @low:0)), @low:0)", draw_all(b, "RandomUniform"));
}

static tn_tensor *bernoulli(tn_onnx *b) {
  tn_tensor *x = b->in[0],
            *drawn = draw(b, "RandomUniform", TN_LIST(tn_onnx_shape(b, x)), tn_attr_type("dtype", TN_FLOAT32));
  return tn_onnx_cast(b, FORMULA(b, "Less($0, Like($1, $0))", drawn, x), tn_onnx_type(b, "dtype", x->dtype));
}

static tn_tensor *multinomial(tn_onnx *b) {
  tn_tensor *count = tn_tensor_scalar(b->s, TN_INT32, (double)tn_onnx_int(b, "sample_size", 1));
  return draw(b, "Multinomial", TN_LIST(b->in[0], count),
              tn_attr_type("output_dtype", tn_onnx_type(b, "dtype", TN_INT32)));
}

static const tn_onnx_row rows[] = {
    {"Bernoulli", 15, 1, NULL, bernoulli},  {"Multinomial", 7, 1, NULL, multinomial},
    {"RandomNormal", 1, 0, NULL, normal},   {"RandomNormalLike", 1, 1, NULL, normal},
    {"RandomUniform", 1, 0, NULL, uniform}, {"RandomUniformLike", 1, 1, NULL, uniform},
};

TN_ONNX_ROWS(tn_onnx_random_rows, rows);
