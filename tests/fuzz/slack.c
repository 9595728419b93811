/* Bounds what rounding may do to each element of a program, by running each step again on inputs that are moved as far
 * as theirs allow. So a NaN, an infinity or a zero's sign is required wherever no rounding could change it. An op that
 * a pass or an engine computes in a way of its own needs a rule at the end of this file. */
#include "executor/tensor/tensor.h"
#include "tests/fuzz/program.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

/* The errors that a way of running may make. */
typedef struct errors {
  float step;    /* of each operand of arithmetic, relative to it */
  float sum;     /* of a sum, relative to its terms */
  float weights; /* relative to the largest of them */
  float grid;    /* of a quantised value, relative to the largest in its tensor */
} errors;

typedef struct bounding {
  program *p;
  tn_scope *s; /* for one step */
  errors errors;
  const step *step;
  const float *given[MOST_STEP_INPUTS]; /* the slacks of its inputs */
  const float *expected;
  float *slack;
  size_t count;
} bounding;

static const tn_tensor *input_of(const bounding *b, size_t i) { return b->p->values[b->step->inputs[i]].eager; }
static bool is_float(const bounding *b, size_t i) { return input_of(b, i)->dtype == TN_FLOAT32; }
static float slack_at(const bounding *b, size_t input, size_t i) { return b->given[input] ? b->given[input][i] : 0; }
static float finite_size(float x) { return isfinite(x) ? fabsf(x) : 0; }

static float largest_of(const tn_tensor *tensor) {
  float largest = 0;
  for (size_t i = 0; i < tensor->count; i++) largest = fmaxf(largest, finite_size(((const float *)tensor->data)[i]));
  return largest;
}

/* Runs the step with some inputs' elements replaced. NULL past a limit. */
static const float *run_with(const bounding *b, float *const *replaced) {
  tn_tensor *inputs[MOST_STEP_INPUTS], *output = NULL;
  for (size_t i = 0; i < b->step->input_count; i++) {
    const tn_tensor *input = input_of(b, i);
    inputs[i] = replaced[i] ? tn_tensor_copy(b->s, TN_FLOAT32, input->shape, replaced[i]) : (tn_tensor *)input;
  }
  tn_list all = {b->step->input_count, inputs};
  return tn_op_call(b->s, b->step->op->def.name, all, b->step->attrs, 1, &output) ? NULL : output->data;
}

/* Not from the context, whose limit a value may just have reached. */
static float *new_floats(const bounding *b, size_t count) {
  float *floats = calloc(count + 1, sizeof *floats);
  require(floats && !tn_arena_defer(b->p->s, &b->p->arena, floats, free), "there is no memory for the slacks");
  return floats;
}

/* Adds to the slack of an input; a zero stays what it is unless `absolute` says otherwise. */
static void widen(bounding *b, size_t input, float relative, float absolute) {
  const tn_tensor *x = input_of(b, input);
  if (!is_float(b, input) || !(relative + absolute)) return;
  float *wider = new_floats(b, x->count);
  for (size_t i = 0; i < x->count; i++) {
    float size = finite_size(((const float *)x->data)[i]);
    wider[i] = slack_at(b, input, i) + absolute + (size ? relative * size + FLT_MIN : 0);
  }
  b->given[input] = wider;
}

/* The widest range that engines assume without calibration is Relu6's. */
static float grid_step(const bounding *b, const tn_tensor *x) { return b->errors.grid * fmaxf(largest_of(x), 6); }

static float distance(float a, float b) {
  if (a == b) return signbit(a) == signbit(b) ? 0 : FLT_MIN;
  if (isnan(a) && isnan(b)) return 0;
  return isfinite(a) && isfinite(b) ? fabsf(a - b) : INFINITY;
}

typedef enum corner { LOWEST, HIGHEST, NEAREST_ZERO, CORNERS } corner;

static float move_to(corner where, float x, float slack) {
  if (isinf(slack)) return (const float[]){-1.5f, NAN, 1.5f}[where];
  if (!slack || !isfinite(x)) return x;
  if (where == NEAREST_ZERO) return fabsf(x) <= slack ? 0 : x;
  return where == LOWEST ? x - slack : x + slack;
}

/* For an op that only rises or only falls on each side of zero. Its first inexact input moves apart from the others. */
static bool try_corners(bounding *b) {
  float *moved[MOST_STEP_INPUTS] = {0};
  size_t inexact = 0;
  for (size_t k = 0; k < b->step->input_count; k++) {
    if (b->given[k]) moved[k] = new_floats(b, input_of(b, k)->count);
    inexact += b->given[k] != NULL;
  }
  for (unsigned pair = 0; inexact && pair < (inexact > 1 ? CORNERS * CORNERS : CORNERS); pair++) {
    corner where = pair % CORNERS;
    for (size_t k = 0; k < b->step->input_count; k++) {
      if (!moved[k]) continue;
      const float *x = input_of(b, k)->data;
      for (size_t i = 0; i < input_of(b, k)->count; i++) moved[k][i] = move_to(where, x[i], b->given[k][i]);
      where = pair / CORNERS;
    }
    const float *got = run_with(b, moved);
    if (!got) return false;
    for (size_t i = 0; i < b->count; i++) b->slack[i] = fmaxf(b->slack[i], distance(got[i], b->expected[i]));
  }
  return true;
}

static bool bound_move(bounding *b) {
  if (b->errors.grid) widen(b, 0, 0, grid_step(b, input_of(b, 0)));
  if (b->errors.step > 1e-3f) widen(b, 0, b->errors.step, 0); /* values may be kept narrow between products */
  return try_corners(b);
}

static bool bound_arithmetic(bounding *b) {
  for (size_t k = 0; k < b->step->input_count; k++) {
    bool is_constant = b->p->values[b->step->inputs[k]].fed_one_in > 1;
    if (is_float(b, k)) widen(b, k, b->errors.step, is_constant ? 0 : grid_step(b, input_of(b, k)));
  }
  return try_corners(b);
}

/* A plan may add a vector to a scaled value without rounding that first. */
static bool bound_sum(bounding *b) {
  const program *p = b->p;
  for (size_t k = 0; b->step->input_count == 2 && k < 2; k++) {
    const value *other = &p->values[b->step->inputs[1 - k]];
    bool may_be_constant =
        other->eager->count > 1 && other->eager->count == (size_t)tn_shape_dim(other->eager->shape, -1);
    if (may_be_constant && !p->values[b->step->inputs[k]].fed_one_in) {
      const step *maker = b->step;
      while (maker->first_output > b->step->inputs[k]) maker--;
      if (is_among(maker->op->def.name, "Mul Reshape BatchToSpaceND")) widen(b, k, FLT_EPSILON, 0);
    }
  }
  return bound_arithmetic(b);
}

/* The errors of its constants may cancel when all are moved the same way. */
static bool bound_batch_norm(bounding *b) {
  float offset = largest_of(input_of(b, 2));
  if (!bound_arithmetic(b)) return false;
  for (size_t i = 0; i < b->count; i++)
    b->slack[i] += b->errors.step * finite_size(b->expected[i]) + b->errors.step * offset;
  return true;
}

/* Engines have approximations of their own, whose errors do not shrink with the result. */
static bool bound_function(bounding *b) {
  if (!bound_arithmetic(b)) return false;
  const float *x = input_of(b, 0)->data;
  for (size_t i = 0; b->errors.step && i < b->count; i++)
    if (isfinite(x[i]) && (x[i] || b->expected[i])) b->slack[i] += 2e-6f;
  return true;
}

/* A GELU has polynomials of its own. Beside 1, an error of erf counts in full; that of erfc follows its exponent. */
static bool bound_gate(bounding *b) {
  widen(b, 0, 4 * FLT_EPSILON, 0);
  if (!bound_function(b)) return false;
  bool is_erf = is_among(b->step->op->def.name, "Erf");
  for (size_t i = 0; i < b->count; i++) {
    float y = fabsf(b->expected[i]), x = fabsf(((const float *)input_of(b, 0)->data)[i]);
    if (x < (is_erf ? 5 : 11)) b->slack[i] += 4 * FLT_EPSILON * (is_erf ? 1 : y) + FLT_MIN;
  }
  return true;
}

/* A hard swish may apply its sixth at another point, or as a product. */
static bool bound_relu6(bounding *b) {
  if (!bound_arithmetic(b)) return false;
  const step *before = b->step > b->p->steps ? b->step - 1 : b->step;
  if (!is_among(before->op->def.name, "Add AddV2")) return true;
  for (size_t i = 0; i < b->count; i++) b->slack[i] += 4 * FLT_EPSILON * finite_size(b->expected[i]);
  return true;
}

static bool bound_softmax(bounding *b) {
  widen(b, 0, b->errors.step, grid_step(b, input_of(b, 0)));
  float most = 0;
  for (size_t i = 0; i < b->count; i++) most = fmaxf(most, slack_at(b, 0, i));
  for (size_t i = 0; (most || b->errors.step) && i < b->count; i++)
    b->slack[i] = most < 1 ? expm1f(2 * most) + 1e-5f : INFINITY;
  return true;
}

/* The largest power of two that divides every finite element. */
static double grain_of(const tn_tensor *tensor) {
  double grain = 0x1p40;
  for (size_t i = 0; i < tensor->count; i++) {
    double size = finite_size(((const float *)tensor->data)[i]);
    while (size / grain != floor(size / grain)) grain /= 2;
  }
  return grain;
}

/* Whether an infinity may meet a factor whose very sign is in doubt. */
static bool has_doubtful_signs(const bounding *b, size_t input, size_t other) {
  bool is_infinite = false, is_doubtful = false;
  const float *x = input_of(b, input)->data, *y = input_of(b, other)->data;
  for (size_t i = 0; i < input_of(b, other)->count; i++) is_infinite |= isinf(y[i]) != 0;
  for (size_t i = 0; b->given[input] && i < input_of(b, input)->count; i++)
    is_doubtful |= b->given[input][i] && b->given[input][i] >= fabsf(x[i]);
  return is_infinite && is_doubtful;
}

/* The step on the sizes of its two last inputs: as they are, with their slacks, or with each weight as the largest. */
typedef enum sizing { AS_THEY_ARE, WITH_SLACK, EVENED } sizing;

static const float *run_on_sizes(const bounding *b, sizing how, size_t weights) {
  float *sizes[MOST_STEP_INPUTS] = {0};
  for (size_t k = 0; k < b->step->input_count; k++) {
    if (!is_float(b, k)) continue;
    const tn_tensor *x = input_of(b, k);
    float least = how == EVENED && k == weights ? largest_of(x) : 0;
    sizes[k] = new_floats(b, x->count);
    for (size_t i = 0; i < x->count; i++)
      sizes[k][i] = fmaxf(finite_size(((const float *)x->data)[i]), least) + (how ? slack_at(b, k, i) : 0);
  }
  return run_with(b, sizes);
}

/* Sums of numbers on a coarse grid are exact in any order. Winograd's error follows every input in the window, so each
 * weight counts as the largest. */
static bool bound_product(bounding *b) {
  size_t count = b->step->input_count, weights = count > 1, data = count == 3 ? 2 : 0;
  if (!is_float(b, data) || !is_float(b, weights)) return false;
  double grain = grain_of(input_of(b, data)) * (count > 1 ? grain_of(input_of(b, weights)) : 1);
  bool may_be_exact = !b->errors.step && !b->given[data] && !b->given[weights] && grain > 1e-30;
  widen(b, data, b->errors.step, grid_step(b, input_of(b, data)));
  widen(b, weights, 0, b->errors.weights * largest_of(input_of(b, weights)));
  bool is_doubtful = has_doubtful_signs(b, data, weights) || has_doubtful_signs(b, weights, data);
  const float *plain = run_on_sizes(b, AS_THEY_ARE, weights), *moved = run_on_sizes(b, WITH_SLACK, weights);
  const float *terms = run_on_sizes(b, EVENED, weights);
  if (!plain || !moved || !terms) return false;
  for (size_t i = 0; i < b->count; i++) may_be_exact &= terms[i] < 0x1p16 * grain;
  for (size_t i = 0; i < b->count; i++) {
    if (!(terms[i] < FLT_MAX / 64) || (is_doubtful && !isfinite(b->expected[i])))
      b->slack[i] = INFINITY;
    else if (!may_be_exact && (terms[i] || grain <= 1e-30 || b->given[data]))
      b->slack[i] = fabsf(moved[i] - plain[i]) + b->errors.sum * terms[i] + (terms[i] || !b->errors.step ? FLT_MIN : 0);
  }
  return true;
}

static const struct {
  const char *ops;
  bool (*bound)(bounding *b); /* false if it knows none */
} rules[] = {
    {"MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv2D DepthwiseConv2dNative Conv2DBackpropInput",
     bound_product},
    {"Identity Reshape Squeeze ExpandDims Transpose Pad PadV2 ConcatV2 MaxPool SpaceToBatchND BatchToSpaceND "
     "SpaceToDepth DepthToSpace",
     bound_move},
    {"Add AddV2 AddN BiasAdd BiasAddV1", bound_sum},
    {"Sub Mul Div RealDiv Neg Abs Square Sqrt Reciprocal Maximum Minimum Relu LeakyRelu AvgPool Mean Pow Rsqrt "
     "SquaredDifference SelectV2",
     bound_arithmetic},
    {"Relu6", bound_relu6},
    {"Erf Erfc", bound_gate},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", bound_batch_norm},
    {"Sigmoid Tanh Elu", bound_function},
    {"Softmax", bound_softmax},
};

/* Any op without a rule must give the same bits for the same inputs. */
static bool bound_step(bounding *b, slacks *found) {
  const step *at = b->step;
  bool is_exact = true;
  for (size_t i = 0; i < at->input_count; i++) {
    b->given[i] = found->of[at->inputs[i]];
    is_exact &= !b->given[i];
  }
  const tn_tensor *output = at->output_count ? b->p->values[at->first_output].eager : NULL;
  if (at->input_count && b->given[0] && is_among(at->op->def.name, "IsNan")) {
    for (size_t i = 0; i < input_of(b, 0)->count; i++)
      if (isinf(b->given[0][i])) return false;
    return true;
  }
  size_t rule = 0;
  while (rule < TN_COUNT_OF(rules) && !is_among(at->op->def.name, rules[rule].ops)) rule++;
  if (rule == TN_COUNT_OF(rules) || !output || output->dtype != TN_FLOAT32) return is_exact;
  const tn_attr *training = tn_attrs_find(at->attrs, "is_training");
  if (at->output_count > 1 && (!training || training->as.boolean)) return is_exact;
  for (size_t i = 1; at->output_count > 1 && i < at->input_count; i++)
    if (b->given[i]) return false; /* a batch norm passes these on */
  b->expected = output->data;
  b->count = output->count;
  b->slack = new_floats(b, b->count);
  if (!rules[rule].bound(b)) return false;
  for (size_t i = 0; i < b->count; i++) {
    if (isfinite(b->slack[i]) && !isfinite(b->expected[i])) b->slack[i] = 0;
    if (b->slack[i]) found->of[at->first_output] = b->slack;
  }
  return true;
}

static errors errors_of(const tn_precision *precision) {
  if (!precision) return (errors){.sum = 4e-6f};
  switch (*precision) {
  case TN_PRECISION_FP16: return (errors){4e-6f, 4e-6f, .weights = 0x1p-10f};
  case TN_PRECISION_BF16: return (errors){0x1p-8f, 0x1p-8f, .weights = 0x1p-8f};
  case TN_PRECISION_INT8: return (errors){4e-6f, 4e-6f, .weights = 1 / 100.f, .grid = 1 / 120.f};
  default: return (errors){4e-6f, 4e-6f, .weights = 0};
  }
}

slacks find_slacks(program *p, const tn_precision *precision) {
  slacks found = {.first_unknown = MOST_VALUES};
  bool has_bytes = false;
  for (const step *at = p->steps; at < p->steps + p->step_count && found.first_unknown == MOST_VALUES; at++) {
    bounding b = {.p = p, .s = tn_scope_new(p->s->context), .errors = errors_of(precision), .step = at};
    /* A product of bytes merges the scales and shifts after it, as an engine does. */
    has_bytes |= is_among(at->op->def.name, "OnnxDequantizeLinear");
    if (has_bytes && !precision && !is_among(at->op->def.name, "Conv2D DepthwiseConv2dNative MatMul Relu Relu6"))
      b.errors.step = b.errors.sum;
    if (!b.s || !bound_step(&b, &found)) found.first_unknown = at->first_output;
    tn_scope_free(b.s);
  }
  return found;
}
