/* The parts of networks, as passes and engines look for them. To add one, write a function from a value to the next,
 * and give it a row in `kinds`. Most numbers are small multiples of 1/4, so that sums are exact and often zero. */
#include "executor/tensor/attr.h"
#include "executor/tensor/tensor.h"
#include "tests/fuzz/program.h"
#include <math.h>
#include <string.h>

enum { ALWAYS = 1, RARELY = 24 };

typedef struct network {
  program *p;
  dice *d;
  unsigned wildness;
} network;

/* Whatever fails here gives NULL and passes it on, and the layer is then dropped. */

static size_t value_of(program *p, tn_tensor *tensor, unsigned fed_one_in) {
  for (size_t i = p->value_count; i--;)
    if (p->values[i].eager == tensor) return i;
  p->values[p->value_count] = (value){.eager = tensor, .fed_one_in = fed_one_in};
  return p->value_count++;
}

/* Runs an op and appends it to the program. An input that is not yet part of that is a constant. */
static tn_tensor *apply(const network *n, const char *op_type, tn_list inputs, tn_attrs attrs) {
  program *p = n->p;
  step made = {.op = tn_registry_find(p->s->context, op_type), .input_count = inputs.count, .output_count = 1};
  require(made.op, "there is no op %s", op_type);
  tn_tensor *output = has_room(p) ? tn_op_apply(p->s, op_type, inputs, attrs) : NULL;
  if (!output || tn_attrs_copy(p->s, &p->arena, attrs, &made.attrs)) return NULL;
  for (size_t i = 0; i < inputs.count; i++) made.inputs[i] = value_of(p, inputs.items[i], RARELY);
  made.first_output = p->value_count;
  p->values[p->value_count++] = (value){.eager = output};
  p->steps[p->step_count++] = made;
  return output;
}

static tn_tensor *unary(const network *n, const char *op_type, tn_tensor *x) {
  return apply(n, op_type, TN_LIST(x), TN_NO_ATTRS);
}

static tn_tensor *binary(const network *n, const char *op_type, tn_tensor *x, tn_tensor *y) {
  return apply(n, op_type, TN_LIST(x, y), TN_NO_ATTRS);
}

static tn_tensor *either_way(const network *n, const char *op_type, tn_tensor *x, tn_tensor *y) {
  return one_in(n->d, 3) ? binary(n, op_type, y, x) : binary(n, op_type, x, y);
}

static tn_tensor *integers(const network *n, tn_shape shape, tn_shape items) {
  int32_t narrow[TN_MAX_RANK];
  for (int i = 0; i < items.rank; i++) narrow[i] = (int32_t)items.dims[i];
  return tn_tensor_copy(n->p->s, TN_INT32, shape, narrow);
}

static float odd_number(dice *d) {
  if (one_in(d, 2)) return ONE_OF(d, float, NAN, INFINITY, -INFINITY, -0.f, -0.f, 0);
  return ONE_OF(d, float, 12582912, -12582912, 1e30f, -1e30f, 1e-30f, -1e-30f, 1e10f, 3e38f, .1f, -1 / 3.f, 7);
}

static tn_tensor *numbers_from(const network *n, tn_shape shape, int least, int most) {
  tn_tensor *draft = tn_tensor_new(n->p->s, TN_FLOAT32, shape);
  if (!draft) return NULL;
  float *data = draft->data, unit = ONE_OF(n->d, float, .25f, .5f, 1);
  for (size_t i = 0; i < draft->count; i++) data[i] = (float)roll_between(n->d, least, most) * unit;
  for (int i = n->wildness && one_in(n->d, n->wildness) ? 2 : 0; i && draft->count; i--)
    data[roll(n->d, draft->count)] = odd_number(n->d);
  tn_tensor *tensor = tn_tensor_copy(n->p->s, TN_FLOAT32, shape, data);
  tn_release(draft);
  return tensor;
}

static tn_tensor *numbers(const network *n, tn_shape shape) { return numbers_from(n, shape, -3, 3); }
static tn_tensor *number(const network *n, double x) { return tn_tensor_scalar(n->p->s, TN_FLOAT32, x); }
static tn_tensor *zero(const network *n) { return number(n, one_in(n->d, 4) ? -0. : 0); }
static int64_t channels_of(const tn_tensor *x) { return x ? tn_shape_dim(x->shape, -1) : 1; }
static tn_tensor *per_channel(const network *n, const tn_tensor *x) { return numbers(n, TN_SHAPE(channels_of(x))); }

static tn_tensor *operand_for(const network *n, const tn_tensor *x) {
  return one_in(n->d, 2) ? numbers(n, TN_SCALAR) : per_channel(n, x);
}

/* Some pixels are all zeros, and so then are their sums. */
static tn_tensor *new_input(const network *n, tn_shape shape) {
  tn_tensor *x = numbers(n, shape);
  if (!x || !has_room(n->p)) return NULL;
  size_t channels = (size_t)channels_of(x);
  for (size_t i = 0; i < x->count; i += channels)
    if (one_in(n->d, 4)) memset((float *)x->data + i, 0, channels * sizeof(float));
  value_of(n->p, x, ALWAYS);
  return x;
}

/* A few are large enough for Winograd's form, for elementwise fusion and for threads. */
static tn_tensor *new_images(const network *n) {
  dice *d = n->d;
  if (one_in(d, 40)) return new_input(n, TN_SHAPE(1, 15, 14, 32));
  int64_t batch = roll_between(d, 1, 2), height = roll_between(d, 1, 4), width = roll_between(d, 1, 5);
  return new_input(n, TN_SHAPE(batch, height, width, ONE_OF(d, int64_t, 1, 1, 2, 3, 4, 8, 17)));
}

static bool is_usable(const tn_tensor *x) { return x->dtype == TN_FLOAT32 && x->count && x->shape.rank >= 2; }

/* Another value of that shape, or of any for TN_ANY_SHAPE; or NULL. */
static tn_tensor *earlier_value(const network *n, tn_shape shape) {
  const program *p = n->p;
  for (size_t i = 0, first = roll(n->d, p->value_count); i < p->value_count; i++) {
    const value *found = &p->values[(first + i) % p->value_count];
    if (found->fed_one_in != RARELY && is_usable(found->eager) && tn_shape_covers(shape, found->eager->shape))
      return found->eager;
  }
  return NULL;
}

static tn_tensor *reshape(const network *n, tn_tensor *x, tn_shape shape) {
  return binary(n, "Reshape", x, integers(n, TN_SHAPE(shape.rank), shape));
}

static tn_tensor *as_images(const network *n, tn_tensor *x) {
  return !x || x->shape.rank == 4 ? x : reshape(n, x, TN_SHAPE(1, -1, 1, channels_of(x)));
}

static int64_t roll_outputs(const network *n, const tn_tensor *x) {
  return one_in(n->d, 4) ? ONE_OF(n->d, int64_t, 1, 2, 5, 16, 35) : channels_of(x);
}

/* Products */

static tn_tensor *weights_for(const network *n, const tn_tensor *x, bool is_transposed) {
  int64_t outputs = roll_outputs(n, x);
  return numbers(n, is_transposed ? TN_SHAPE(outputs, channels_of(x)) : TN_SHAPE(channels_of(x), outputs));
}

static tn_tensor *matmul(const network *n, tn_tensor *x) {
  bool is_transposed = one_in(n->d, 3);
  if (x->shape.rank != 2) x = reshape(n, x, TN_SHAPE(-1, channels_of(x)));
  tn_tensor *weights = weights_for(n, x, is_transposed);
  return apply(n, "MatMul", TN_LIST(x, weights), TN_ATTRS(tn_attr_bool("transpose_b", is_transposed)));
}

static tn_tensor *batch_matmul(const network *n, tn_tensor *x) {
  bool is_square = one_in(n->d, 5), is_transposed = is_square || one_in(n->d, 3);
  tn_tensor *weights = is_square ? x : weights_for(n, x, is_transposed);
  return apply(n, "BatchMatMulV2", TN_LIST(x, weights), TN_ATTRS(tn_attr_bool("adj_y", is_transposed)));
}

static tn_tensor *einsum(const network *n, tn_tensor *x) {
  bool is_transposed = one_in(n->d, 3);
  tn_tensor *weights = weights_for(n, x, is_transposed);
  return apply(n, "Einsum", TN_LIST(x, weights),
               TN_ATTRS(tn_attr_string("equation", is_transposed ? "...c,dc->...d" : "...c,cd->...d")));
}

static tn_tensor *convolve(const network *n, tn_tensor *x, int64_t stride, int64_t dilation) {
  dice *d = n->d;
  bool is_depthwise = one_in(d, 3), is_valid = one_in(d, 5);
  int64_t rows = ONE_OF(d, int64_t, 1, 2, 3, 3), columns = one_in(d, 4) ? 2 : rows;
  int64_t outputs = is_depthwise ? 1 + one_in(d, 5) : roll_outputs(n, x);
  return apply(n, is_depthwise ? "DepthwiseConv2dNative" : "Conv2D",
               TN_LIST(x, numbers(n, TN_SHAPE(rows, columns, channels_of(x), outputs))),
               TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, stride, stride, 1)),
                        tn_attr_ints("dilations", TN_SHAPE(1, dilation, dilation, 1)),
                        tn_attr_string("padding", is_valid ? "VALID" : "SAME")));
}

static tn_tensor *pad(const network *n, tn_tensor *x) {
  int64_t margins[8] = {0};
  for (int i = 2; i < 6; i++) margins[i] = roll_between(n->d, 0, 2);
  x = as_images(n, x);
  tn_tensor *paddings = integers(n, TN_SHAPE(4, 2), (tn_shape){8, margins});
  if (!one_in(n->d, 4)) return binary(n, "Pad", x, paddings);
  return apply(n, "PadV2", TN_LIST(x, paddings, number(n, ONE_OF(n->d, double, 0, -0., 1))), TN_NO_ATTRS);
}

static tn_tensor *convolution(const network *n, tn_tensor *x) {
  int64_t stride = 1 + one_in(n->d, 5), dilation = stride == 1 && one_in(n->d, 6) ? 2 : 1;
  return convolve(n, one_in(n->d, 4) ? pad(n, x) : as_images(n, x), stride, dilation);
}

/* As TensorFlow writes a dilation. */
static tn_tensor *dilation(const network *n, tn_tensor *x) {
  if (!(x = as_images(n, x))) return NULL;
  tn_tensor *blocks = integers(n, TN_SHAPE(2), TN_SHAPE(2, 2));
  tn_tensor *margins = integers(n, TN_SHAPE(2, 2), TN_SHAPE(0, x->shape.dims[1] % 2, 0, x->shape.dims[2] % 2));
  x = convolve(n, apply(n, "SpaceToBatchND", TN_LIST(x, blocks, margins), TN_NO_ATTRS), 1, 1);
  return apply(n, "BatchToSpaceND", TN_LIST(x, blocks, margins), TN_NO_ATTRS);
}

/* What follows them */

static tn_tensor *bias(const network *n, tn_tensor *x) { return binary(n, "BiasAdd", x, per_channel(n, x)); }

static tn_tensor *arithmetic(const network *n, tn_tensor *x) {
  const char *op_type = ONE_OF(n->d, const char *, "AddV2", "Sub", "Mul", "Mul", "RealDiv");
  return either_way(n, op_type, x, operand_for(n, x));
}

/* Only in real numbers is it nothing. */
static tn_tensor *there_and_back(const network *n, tn_tensor *x) {
  bool adds = one_in(n->d, 2);
  tn_tensor *constant =
      number(n, adds ? ONE_OF(n->d, double, 3, 12582912, 1e30) : ONE_OF(n->d, double, 3, 2e38, 1e-30));
  return binary(n, adds ? "Sub" : "RealDiv", binary(n, adds ? "AddV2" : "Mul", x, constant), constant);
}

static tn_tensor *batch_norm(const network *n, tn_tensor *x) {
  tn_tensor *inputs[] = {as_images(n, x), NULL, NULL, NULL, numbers_from(n, TN_SHAPE(channels_of(x)), 1, 4)};
  for (int i = 1; i < 4; i++) inputs[i] = per_channel(n, x);
  return apply(n, "FusedBatchNormV3", (tn_list){5, inputs}, TN_ATTRS(tn_attr_bool("is_training", false)));
}

static tn_tensor *residual(const network *n, tn_tensor *x) {
  tn_tensor *other = one_in(n->d, 4) ? new_input(n, x->shape) : earlier_value(n, x->shape);
  return either_way(n, ONE_OF(n->d, const char *, "AddV2", "AddV2", "AddV2", "Sub", "Mul", "Maximum"), x, other);
}

static tn_tensor *clamp(const network *n, tn_tensor *x) {
  if (one_in(n->d, 2)) return unary(n, one_in(n->d, 3) ? "Relu6" : "Relu", x);
  tn_tensor *bound = one_in(n->d, 3) ? zero(n) : operand_for(n, x);
  return either_way(n, one_in(n->d, 2) ? "Maximum" : "Minimum", x, bound);
}

static tn_tensor *leak(const network *n, tn_tensor *x) {
  double slope = ONE_OF(n->d, double, .25, .25, .2, 0, -.5, 2);
  if (one_in(n->d, 2)) return apply(n, "LeakyRelu", TN_LIST(x), TN_ATTRS(tn_attr_float("alpha", slope)));
  return either_way(n, "Maximum", x, either_way(n, "Mul", x, number(n, slope)));
}

static tn_tensor *part_below_zero(const network *n, tn_tensor *x) {
  switch (roll(n->d, 3)) {
  case 0: return either_way(n, "Minimum", x, zero(n));
  case 1: return unary(n, "Relu", unary(n, "Neg", x));
  default: return binary(n, "Sub", x, unary(n, "Abs", x));
  }
}

static tn_tensor *prelu(const network *n, tn_tensor *x) {
  tn_tensor *below = part_below_zero(n, x);
  below = either_way(n, "Mul", below, operand_for(n, x));
  if (one_in(n->d, 3)) below = binary(n, "Mul", below, numbers(n, TN_SCALAR));
  if (one_in(n->d, 4)) below = unary(n, "Neg", below);
  const char *op_type = one_in(n->d, 3) ? "Sub" : "AddV2";
  return either_way(n, op_type, unary(n, "Relu", x), below);
}

static tn_tensor *function(const network *n, tn_tensor *x) {
  return unary(n,
               ONE_OF(n->d, const char *, "Neg", "Neg", "Neg", "Abs", "Square", "Sqrt", "Reciprocal", "Sigmoid", "Tanh",
                      "Elu", "Softmax"),
               x);
}

static tn_tensor *times(const network *n, tn_tensor *x, double factor) {
  return one_in(n->d, 4) ? binary(n, "RealDiv", x, number(n, 1 / factor)) : either_way(n, "Mul", x, number(n, factor));
}

static tn_tensor *plus(const network *n, tn_tensor *x, double term) {
  return either_way(n, "AddV2", x, number(n, term));
}

static tn_tensor *tanh_gate(const network *n, tn_tensor *x) {
  tn_tensor *cube = one_in(n->d, 2) ? binary(n, "Pow", x, number(n, 3)) : binary(n, "Mul", x, unary(n, "Square", x));
  tn_tensor *sum = binary(n, "AddV2", x, binary(n, "Mul", cube, number(n, 0.044715)));
  return plus(n, unary(n, "Tanh", binary(n, "Mul", sum, number(n, sqrt(2 / M_PI)))), 1);
}

/* GELU, hard swish and swish. */
static tn_tensor *gated(const network *n, tn_tensor *x) {
  tn_tensor *gate;
  double factor = .5;
  switch (roll(n->d, 5)) {
  case 0: gate = plus(n, unary(n, "Erf", times(n, x, M_SQRT1_2)), 1); break;
  case 1: gate = unary(n, "Erfc", times(n, unary(n, "Neg", x), M_SQRT1_2)); break;
  case 2: gate = tanh_gate(n, x); break;
  case 3:
    gate = unary(n, "Relu6", plus(n, x, 3));
    factor = 1. / 6;
    break;
  default: return either_way(n, "Mul", x, unary(n, "Sigmoid", one_in(n->d, 3) ? times(n, x, 1.702) : x));
  }
  switch (roll(n->d, 3)) {
  case 0: return either_way(n, "Mul", times(n, x, factor), gate);
  case 1: return either_way(n, "Mul", x, times(n, gate, factor));
  default: return times(n, either_way(n, "Mul", x, gate), factor);
  }
}

static tn_tensor *mean_of_channels(const network *n, tn_tensor *x) {
  return apply(n, "Mean", TN_LIST(x, integers(n, TN_SHAPE(1), TN_SHAPE(-1))),
               TN_ATTRS(tn_attr_bool("keep_dims", true)));
}

/* As Keras writes a layer norm. */
static tn_tensor *folded_norm(const network *n, tn_tensor *x) {
  tn_tensor *mean = mean_of_channels(n, x), *variance = mean_of_channels(n, binary(n, "SquaredDifference", x, mean));
  tn_tensor *factor = unary(n, "Rsqrt", plus(n, variance, 1e-3));
  factor = either_way(n, "Mul", factor, per_channel(n, x));
  tn_tensor *shift = binary(n, "Mul", unary(n, "Neg", mean), factor);
  shift = either_way(n, "AddV2", shift, per_channel(n, x));
  return either_way(n, "AddV2", binary(n, "Mul", x, factor), shift);
}

/* A layer norm or an RMS norm. */
static tn_tensor *norm(const network *n, tn_tensor *x) {
  if (one_in(n->d, 3)) return folded_norm(n, x);
  if (one_in(n->d, 2)) x = binary(n, "Sub", x, mean_of_channels(n, x));
  tn_tensor *squares = one_in(n->d, 2) ? unary(n, "Square", x) : binary(n, "Pow", x, number(n, 2));
  tn_tensor *variance = plus(n, mean_of_channels(n, squares), one_in(n->d, 4) ? 0 : 1e-5);
  x = one_in(n->d, 2) ? binary(n, "RealDiv", x, unary(n, "Sqrt", variance))
                      : either_way(n, "Mul", x, unary(n, "Rsqrt", variance));
  if (!one_in(n->d, 4)) x = either_way(n, "Mul", x, per_channel(n, x));
  return one_in(n->d, 2) ? either_way(n, "AddV2", x, per_channel(n, x)) : x;
}

static tn_tensor *attention_weights(const network *n, tn_tensor *scores) {
  if (!scores) return NULL;
  tn_shape mask = {roll_between(n->d, 1, 2), NULL};
  mask.dims = scores->shape.dims + scores->shape.rank - mask.rank;
  if (one_in(n->d, 2)) scores = times(n, scores, .125);
  if (one_in(n->d, 3)) scores = either_way(n, "AddV2", scores, numbers(n, mask));
  if (one_in(n->d, 2)) {
    tn_tensor *allowed = binary(n, "Greater", numbers(n, mask), number(n, -.5));
    scores = apply(n, "SelectV2", TN_LIST(allowed, scores, number(n, one_in(n->d, 2) ? -INFINITY : -1e9)), TN_NO_ATTRS);
  }
  tn_tensor *weights = unary(n, "Softmax", scores);
  if (!one_in(n->d, 3)) return weights;
  return apply(n, "SelectV2", TN_LIST(unary(n, "IsNan", weights), number(n, 0), weights), TN_NO_ATTRS);
}

static tn_tensor *contract(const network *n, const char *equation, tn_tensor *x, tn_tensor *y) {
  return apply(n, "Einsum", TN_LIST(x, y), TN_ATTRS(tn_attr_string("equation", equation)));
}

static tn_tensor *transposed(const network *n, tn_tensor *x, tn_shape order) {
  return binary(n, "Transpose", x, integers(n, TN_SHAPE(order.rank), order));
}

/* An image's rows are its tokens, and its columns the heads. */
static tn_tensor *attention(const network *n, tn_tensor *x) {
  if (!(x = as_images(n, x))) return NULL;
  tn_tensor *keys = earlier_value(n, x->shape), *values = one_in(n->d, 3) ? new_input(n, x->shape) : x;
  if (one_in(n->d, 2))
    return contract(n, "BNTS,BSNH->BTNH", attention_weights(n, contract(n, "BTNH,BSNH->BNTS", x, keys)), values);
  tn_shape heads_first = TN_SHAPE(0, 2, 1, 3);
  tn_tensor *queries = transposed(n, x, heads_first);
  if (one_in(n->d, 2)) queries = times(n, queries, .5);
  tn_tensor *weights =
      attention_weights(n, binary(n, "BatchMatMulV2", queries, transposed(n, keys, TN_SHAPE(0, 2, 3, 1))));
  return transposed(n, binary(n, "BatchMatMulV2", weights, transposed(n, values, heads_first)), heads_first);
}

static tn_tensor *pool(const network *n, tn_tensor *x) {
  const char *op_type = one_in(n->d, 2) ? "MaxPool" : "AvgPool";
  return apply(n, op_type, TN_LIST(as_images(n, x)),
               TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 2, 2, 1)), tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)),
                        tn_attr_string("padding", "SAME")));
}

static tn_tensor *move(const network *n, tn_tensor *x) {
  switch (roll(n->d, 4)) {
  case 0: return reshape(n, x, TN_SHAPE(channels_of(x), -1));
  case 1: return binary(n, "Transpose", as_images(n, x), integers(n, TN_SHAPE(4), TN_SHAPE(0, 2, 1, 3)));
  case 2:
    return apply(n, "ConcatV2", TN_LIST(x, earlier_value(n, x->shape), integers(n, TN_SCALAR, TN_SHAPE(-1))),
                 TN_NO_ATTRS);
  default: return reshape(n, x, TN_SHAPE(-1, 1, channels_of(x)));
  }
}

/* Bytes. Scales are powers of two, so that sums stay exact. */

static tn_tensor *through_bytes(const network *n, tn_tensor *x) {
  tn_dtype dtype = one_in(n->d, 3) ? TN_INT8 : TN_UINT8;
  tn_tensor *scale = number(n, ONE_OF(n->d, float, .25f, .25f, 1));
  tn_tensor *zero_point = tn_tensor_scalar(n->p->s, dtype, ONE_OF(n->d, int, 0, 3, 127));
  x = apply(n, "OnnxQuantizeLinear", TN_LIST(x, scale, zero_point), TN_NO_ATTRS);
  return apply(n, "OnnxDequantizeLinear", TN_LIST(x, scale, zero_point), TN_NO_ATTRS);
}

static tn_tensor *product_of_bytes(const network *n, tn_tensor *x) {
  dice *d = n->d;
  bool is_depthwise = one_in(d, 3);
  x = through_bytes(n, as_images(n, x));
  tn_tensor *weights =
      through_bytes(n, numbers(n, TN_SHAPE(roll_between(d, 1, 3), roll_between(d, 1, 3), channels_of(x),
                                           is_depthwise ? roll_between(d, 1, 2) : roll_outputs(n, x))));
  int64_t stride = roll_between(d, 1, 2);
  return apply(n, is_depthwise ? "DepthwiseConv2dNative" : "Conv2D", TN_LIST(x, weights),
               TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, stride, stride, 1)), tn_attr_string("padding", "SAME")));
}

static const struct {
  tn_tensor *(*add)(const network *n, tn_tensor *x);
  unsigned share;
  bool is_product;
} kinds[] = {
    {matmul, 3, true},         {batch_matmul, 2, true},
    {einsum, 1, true},         {convolution, 6, true},
    {dilation, 1, true},       {bias, 5, false},
    {arithmetic, 14, false},   {there_and_back, 2, false},
    {batch_norm, 4, false},    {residual, 7, false},
    {clamp, 10, false},        {leak, 3, false},
    {prelu, 3, false},         {function, 7, false},
    {pad, 1, false},           {pool, 2, false},
    {move, 2, false},          {gated, 4, false},
    {norm, 2, false},          {attention, 2, false},
    {through_bytes, 5, false}, {product_of_bytes, 3, true},
};

static size_t roll_kind(dice *d) {
  uint64_t total = 0;
  for (size_t i = 0; i < TN_COUNT_OF(kinds); i++) total += kinds[i].share;
  size_t kind = 0;
  for (uint64_t left = roll(d, total); left >= kinds[kind].share; kind++) left -= kinds[kind].share;
  return kind;
}

void add_layer(program *p, dice *d, bool is_product, unsigned wildness) {
  network n = {p, d, wildness};
  tn_tensor *x = p->step_count && p->value_count ? p->values[p->value_count - 1].eager : NULL;
  if (x && (!is_usable(x) || one_in(d, 10))) x = earlier_value(&n, TN_ANY_SHAPE);
  if (!x && !(x = new_images(&n))) return;
  size_t kind = roll_kind(d), steps = p->step_count, values = p->value_count;
  while (is_product && !kinds[kind].is_product) kind = roll_kind(d);
  if (kinds[kind].add(&n, x)) return;
  p->step_count = steps;
  p->value_count = values;
}
