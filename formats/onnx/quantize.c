/* The quantised ops. Those with scales are a float op between OnnxDequantizeLinear and OnnxQuantizeLinear; those
 * without are an int32 op on inputs less their zero points. */
#include "formats/onnx/rows.h"

/* Builds another of ONNX's ops, on these inputs and this node's attributes. */
static tn_tensor *build_as(tn_onnx *b, const char *type, int opset, tn_list inputs) {
  tn_onnx other = *b;
  other.row = tn_onnx_find_row("", type, opset);
  other.opset = opset;
  other.input_count = inputs.count;
  other.output_count = 1;
  other.in = tn_arena_zeroed(b->s, &b->s->work->temporary, inputs.count + TN_ONNX_PLACES, sizeof *other.in);
  if (!other.in || !other.row)
    return other.in ? tn_onnx_refuse(b, "there is no %s in opset %d", type, opset) : tn_onnx_fail(b);
  for (size_t i = 0; i < inputs.count; i++)
    if (!(other.in[i] = inputs.items[i])) return tn_onnx_fail(b);
  return tn_onnx_build(&other);
}

/* The opset whose attributes com.microsoft's ops have. */
enum { BASE_OPSET = 13 };

static tn_tensor *convert(tn_onnx *b, const char *op, tn_tensor *x, tn_tensor *scale, tn_tensor *zero, tn_dtype dtype,
                          int64_t axis) {
  if (!zero) zero = OP(b, "Fill", tn_onnx_shape(b, scale), tn_tensor_scalar(b->s, dtype, 0));
  if (zero && scale && tn_shape_is_known(zero->shape) && zero->count == 1 && scale->count != 1)
    zero = OP(b, "Fill", tn_onnx_shape(b, scale), tn_onnx_scalar(b, zero));
  return tn_onnx_op(b, op, TN_LIST(x, tn_onnx_cast(b, scale, TN_FLOAT32), zero),
                    TN_ATTRS(tn_attr_int("axis", axis), tn_attr_int("block_size", tn_onnx_int(b, "block_size", 0))));
}

/* Input `first`, by the scale and the zero point that follow it. */
static tn_tensor *dequantized(tn_onnx *b, size_t first, int64_t axis) {
  return convert(b, "OnnxDequantizeLinear", b->in[first], b->in[first + 1], b->in[first + 2],
                 tn_tensor_dtype(b->in[first]), axis);
}

/* By input `scale` and the next; with no zero point, to the type of input `like`. */
static tn_tensor *quantized(tn_onnx *b, tn_tensor *x, size_t scale, size_t like) {
  return convert(b, "OnnxQuantizeLinear", x, b->in[scale], b->in[scale + 1], tn_tensor_dtype(b->in[like]), 1);
}

static tn_tensor *quantize(tn_onnx *b) {
  return convert(b, "OnnxQuantizeLinear", tn_onnx_cast(b, b->in[0], TN_FLOAT32), b->in[1], b->in[2],
                 tn_onnx_type(b, "output_dtype", TN_UINT8), tn_onnx_int(b, "axis", 1));
}

static tn_tensor *dequantize(tn_onnx *b) {
  return tn_onnx_cast(b, dequantized(b, 0, tn_onnx_int(b, "axis", 1)),
                      tn_onnx_type(b, "output_dtype", b->in[1]->dtype));
}

/* The range takes in zero. If it holds nothing else, the scale is 1, as in ONNX Runtime. */
static tn_tensor *quantize_dynamically(tn_onnx *b) {
  tn_tensor *x = b->in[0], *flat = FORMULA(b, "Reshape($0, [-1])", x),
            *least = FORMULA(b, "Minimum(Min($0, #0), 0)", flat);
  tn_tensor *range = FORMULA(b, "Sub(Maximum(Max($0, #0), 0), $1)", flat, least);
  b->out[1] = FORMULA(b, "SelectV2(Equal($0, 0), 1, RealDiv($0, 255))", range);
  b->out[2] = convert(b, "OnnxQuantizeLinear", OP(b, "Neg", least), b->out[1], NULL, TN_UINT8, 1);
  return convert(b, "OnnxQuantizeLinear", x, b->out[1], b->out[2], TN_UINT8, 1);
}

/* A bias counts in the product of the scales of its op's operands. */
static tn_tensor *dequantized_bias(tn_onnx *b, tn_tensor *bias) {
  tn_tensor *scale =
      FORMULA(b, "Mul($0, $1)", tn_onnx_cast(b, b->in[1], TN_FLOAT32), tn_onnx_cast(b, b->in[4], TN_FLOAT32));
  return convert(b, "OnnxDequantizeLinear", bias, scale, NULL, TN_INT32, -1);
}

/* com.microsoft's ops may have their channels last. */
static tn_tensor *with_channels_first(tn_onnx *b, const char *type, int opset, size_t count, tn_tensor **inputs) {
  bool moves = tn_onnx_int(b, "channels_last", 0);
  if (moves) inputs[0] = tn_onnx_move_axis(b, inputs[0], -1, 1);
  tn_tensor *y = build_as(b, type, opset, (tn_list){count, inputs});
  return moves ? tn_onnx_move_axis(b, y, 1, -1) : y;
}

static tn_tensor *quantized_convolution(tn_onnx *b) {
  tn_tensor *inputs[] = {dequantized(b, 0, 1), dequantized(b, 3, 0), b->in[8] ? dequantized_bias(b, b->in[8]) : NULL};
  return quantized(b, with_channels_first(b, "Conv", BASE_OPSET, b->in[8] ? 3 : 2, inputs), 6, 0);
}

/* The scales of a batch of matrices, one for each row or column of each, broadcast. */
static tn_tensor *dequantized_matrix(tn_onnx *b, size_t first, int64_t axis) {
  tn_tensor *scale = b->in[first + 1];
  if (scale->shape.rank < 2) return dequantized(b, first, axis);
  return FORMULA(b, "Mul(Sub(Like($1, $0), Like($2, $0)), $0)", tn_onnx_cast(b, scale, TN_FLOAT32), b->in[first],
                 b->in[first + 2]);
}

static tn_tensor *quantized_matmul(tn_onnx *b) {
  return quantized(b, tn_onnx_multiply(b, dequantized_matrix(b, 0, -2), dequantized_matrix(b, 3, -1)), 6, 0);
}

/* Alpha scales the bias too. With no scale for it, the result stays a float. */
static tn_tensor *quantized_gemm(tn_onnx *b) {
  tn_tensor *inputs[] = {dequantized(b, 0, 0), dequantized(b, 3, !tn_onnx_int(b, "transB", 0)), NULL};
  if (b->in[6]) inputs[2] = dequantized_bias(b, b->in[6]);
  if (b->in[6] && tn_onnx_float(b, "alpha", 1) != 1) inputs[2] = FORMULA(b, "Mul($0, @alpha:1)", inputs[2]);
  tn_tensor *y = build_as(b, "Gemm", BASE_OPSET, (tn_list){b->in[6] ? 3 : 2, inputs});
  return b->in[7] ? quantized(b, y, 7, 0) : y;
}

static tn_tensor *quantized_unary(tn_onnx *b) {
  tn_tensor *x = dequantized(b, 0, 1);
  int64_t opset = tn_onnx_int(b, "opset", BASE_OPSET);
  return quantized(b, with_channels_first(b, b->row->text, (int)TN_MIN(TN_MAX(opset, 1), TN_ONNX_NEWEST_OPSET), 1, &x),
                   3, 0);
}

static tn_tensor *quantized_binary(tn_onnx *b) {
  return quantized(b, OP(b, b->row->text, dequantized(b, 0, 1), dequantized(b, 3, 1)), 6, 0);
}

static tn_tensor *quantized_where(tn_onnx *b) {
  return quantized(b, OP(b, "SelectV2", b->in[0], dequantized(b, 1, 1), dequantized(b, 4, 1)), 7, 1);
}

static tn_tensor *quantized_concat(tn_onnx *b) {
  size_t count = b->input_count / 3;
  for (size_t i = 0; i < count; i++) b->in[2 + i] = dequantized(b, 2 + 3 * i, 1);
  return quantized(b, build_as(b, "Concat", BASE_OPSET, (tn_list){count, b->in + 2}), 0, 1);
}

/* Input `which` less its zero point. A vector of those is for the axis that has `later_axes` after it. */
static tn_tensor *centred(tn_onnx *b, size_t which, int later_axes) {
  tn_tensor *x = tn_onnx_cast(b, b->in[which], TN_INT32), *zero = b->in[2 + which];
  if (!zero) return x;
  bool is_vector = zero->shape.rank == 1 && zero->count != 1;
  zero = tn_onnx_cast(b, zero, TN_INT32);
  for (int i = 0; is_vector && i < later_axes; i++) zero = FORMULA(b, "ExpandDims($0, #-1)", zero);
  return OP(b, "Sub", x, zero);
}

static tn_tensor *integer_matmul(tn_onnx *b) { return tn_onnx_multiply(b, centred(b, 0, 1), centred(b, 1, 0)); }

static tn_tensor *integer_convolution(tn_onnx *b) {
  return tn_onnx_convolve(b, centred(b, 0, 0), centred(b, 1, tn_onnx_rank(b, b->in[1]) - 1), NULL);
}

/* Its weights are transposed, with a scale for each direction or for each column of each. The inputs and the state stay
 * floats here, where ONNX Runtime rounds them to 8 bits. */
static tn_tensor *lstm_with_quantized_weights(tn_onnx *b) {
  tn_tensor *weights[2];
  for (size_t i = 0; i < 2; i++) {
    tn_tensor *terms[2], *directions = tn_onnx_dim(b, b->in[1], 0);
    for (size_t j = 0; j < 2; j++)
      terms[j] = FORMULA(b, "Reshape($0, Pack($1, #-1, #1))", b->in[8 + 2 * i + j], directions);
    weights[i] =
        FORMULA(b, "Mul(Sub(Like(Transpose($0, [0, 2, 1]), $1), Like($2, $1)), $1)", b->in[1 + i], terms[0], terms[1]);
    if (!weights[i]) return NULL;
  }
  memcpy(b->in + 1, weights, sizeof weights);
  b->row = tn_onnx_find_row("", "LSTM", BASE_OPSET);
  return tn_onnx_build(b);
}

/* The first `count` numbers of `bits` each in every one of `rows` rows of bytes, lowest bits first, as float32. */
static tn_tensor *unpacked(tn_onnx *b, tn_tensor *bytes, int64_t bits, tn_tensor *rows, tn_tensor *count) {
  tn_tensor *shifts = FORMULA(b, "Like(Range(#0, #8, $0), $1)", tn_onnx_integer(b, bits), bytes);
  tn_tensor *numbers = FORMULA(b, "BitwiseAnd(RightShift(Reshape($0, [-1, 1]), $1), $2)", bytes, shifts,
                               tn_onnx_number(b, bytes, (1 << bits) - 1));
  return tn_onnx_cast(b, FORMULA(b, "Slice(Reshape($0, Pack($1, #-1)), [0, 0], Pack($1, $2))", numbers, rows, count),
                      TN_FLOAT32);
}

/* The weights are [N, K], with a scale and a zero point for each block of a row. They run as floats. */
static tn_tensor *matmul_with_packed_weights(tn_onnx *b) {
  int64_t bits = tn_onnx_int(b, "bits", 4), block = tn_onnx_int(b, "block_size", 0);
  if ((bits != 2 && bits != 4 && bits != 8) || b->in[4])
    return tn_onnx_refuse(b, "only 2, 4 or 8 bits, and no g_idx, are supported");
  if (block < 1) return tn_onnx_invalid(b, "block_size must be positive");
  tn_tensor *rows = tn_onnx_integer(b, tn_onnx_int(b, "N", 0)), *depth = tn_onnx_integer(b, tn_onnx_int(b, "K", 0));
  tn_tensor *scales = FORMULA(b, "Reshape($0, Pack($1, #-1, #1))", tn_onnx_cast(b, b->in[2], TN_FLOAT32), rows);
  tn_tensor *blocks = tn_onnx_dim(b, scales, 1), *zeros = b->in[3],
            *padded = OP(b, "Mul", blocks, tn_onnx_integer(b, block));
  if (zeros && zeros->dtype == TN_UINT8) zeros = unpacked(b, zeros, bits, rows, blocks);
  zeros = b->in[3] ? FORMULA(b, "Reshape(Like($0, $1), Shape($1))", zeros, scales)
                   : tn_onnx_number(b, scales, 1 << (bits - 1));
  tn_tensor *weights = FORMULA(b, "Mul(Sub(Reshape($0, Pack($1, $2, #-1)), $3), $4)",
                               unpacked(b, b->in[1], bits, rows, padded), rows, blocks, zeros, scales);
  weights = FORMULA(b, "Like(Transpose(Slice(Reshape($0, Pack($1, $2)), [0, 0], Pack($1, $3)), [1, 0]), $4)", weights,
                    rows, padded, depth, b->in[0]);
  tn_tensor *y = tn_onnx_multiply(b, b->in[0], weights);
  return b->in[5] ? OP(b, "AddV2", y, b->in[5]) : y;
}

static const tn_onnx_row rows[] = {
    {"ConvInteger", 10, 2, NULL, integer_convolution},
    {"DequantizeLinear", 10, 2, NULL, dequantize},
    {"DynamicQuantizeLinear", 11, 1, NULL, quantize_dynamically},
    {"MatMulInteger", 10, 2, NULL, integer_matmul},
    {"QLinearConv", 10, 8, NULL, quantized_convolution},
    {"QLinearMatMul", 10, 8, NULL, quantized_matmul},
    {"QuantizeLinear", 10, 2, NULL, quantize},
    {"com.microsoft.DequantizeLinear", 1, 2, NULL, dequantize},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, NULL, lstm_with_quantized_weights},
    {"com.microsoft.MatMulNBits", 1, 3, NULL, matmul_with_packed_weights},
    {"com.microsoft.QGemm", 1, 6, NULL, quantized_gemm},
    {"com.microsoft.QLinearAdd", 1, 2, "AddV2", quantized_binary},
    {"com.microsoft.QLinearAveragePool", 1, 2, "AveragePool", quantized_unary},
    {"com.microsoft.QLinearConcat", 1, 5, NULL, quantized_concat},
    {"com.microsoft.QLinearConv", 1, 8, NULL, quantized_convolution},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 2, "GlobalAveragePool", quantized_unary},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, "LeakyRelu", quantized_unary},
    {"com.microsoft.QLinearMul", 1, 2, "Mul", quantized_binary},
    {"com.microsoft.QLinearSigmoid", 1, 2, "Sigmoid", quantized_unary},
    {"com.microsoft.QLinearSoftmax", 1, 2, "Softmax", quantized_unary},
    {"com.microsoft.QLinearWhere", 1, 9, NULL, quantized_where},
    {"com.microsoft.QuantizeLinear", 1, 2, NULL, quantize},
};

TN_ONNX_ROWS(tn_onnx_quantize_rows, rows);
