/* Finds the activations that multiply x by a gate, a function of x, and makes each one op: GELU, swish and hard swish.
 * In each pattern the runs a and b share the gate's constant factor, unless the root applies it last. */
#include "executor/graph/match.h"
#include "ops/builtin.h"
#include "ops/math/shared.h"
#include <float.h>
#include <math.h>

/* What some nodes multiply by. More than one factor would have roundings and overflows of its own. */
typedef struct scaling {
  double factor;
  size_t factors;
} scaling;

static scaling scale_by_node(const tn_graph *graph, const tn_node *node, scaling so_far) {
  tn_operation operation = tn_op_operation(node->use.op);
  if (operation == TN_NEGATE) return (scaling){-so_far.factor, so_far.factors};
  const tn_tensor *constant = tn_node_input(graph, node, 1);
  if (!constant->data && operation == TN_MULTIPLY) constant = tn_node_input(graph, node, 0);
  double number = constant->data && constant->count == 1 ? tn_tensor_number(constant, 0) : NAN;
  return (scaling){operation == TN_DIVIDE ? so_far.factor / number : so_far.factor * number, so_far.factors + 1};
}

static scaling scale_by_run(const tn_match *match, char name, scaling so_far) {
  const tn_node *nodes[TN_MATCH_RUN];
  for (size_t i = tn_match_run(match, name, nodes); i--;)
    so_far = scale_by_node(match->matcher->graph, nodes[i], so_far);
  return so_far;
}

static scaling scaling_of(const tn_match *match, char name) { return scale_by_run(match, name, (scaling){1, 0}); }

/* Exporters print their constants to seven digits or more. */
static bool is_about(scaling found, double factor) {
  return found.factors == 1 && fabs(found.factor - factor) <= FLT_EPSILON * fabs(factor);
}

static bool scales_last(const tn_match *match) {
  return !tn_edge_equal(tn_match_edge(match, 'p'), tn_match_edge(match, TN_MATCH_ROOT));
}

static bool is_plain(const tn_match *match) {
  const tn_tensor *x = tn_match_value(match, 'x'), *y = tn_match_value(match, TN_MATCH_ROOT);
  return x->dtype == TN_FLOAT32 && x->count && tn_shape_equal(x->shape, y->shape);
}

static bool has_factor(const tn_match *match, double factor) {
  if (!is_plain(match)) return false;
  scaling all = scale_by_run(match, 'a', scaling_of(match, 'b'));
  if (scales_last(match)) all = scale_by_node(match->matcher->graph, tn_match_node(match, TN_MATCH_ROOT), all);
  return is_about(all, factor);
}

static bool is_erf_gelu(const tn_match *match) {
  return has_factor(match, .5) && is_about(scaling_of(match, 's'), M_SQRT1_2);
}

static bool is_erfc_gelu(const tn_match *match) {
  return has_factor(match, .5) && is_about(scaling_of(match, 's'), -M_SQRT1_2);
}

static bool is_tanh_gelu(const tn_match *match) {
  return has_factor(match, .5) && is_about(scaling_of(match, 's'), TN_GELU_SLOPE);
}

static bool is_hard_swish(const tn_match *match) { return has_factor(match, 1. / 6); }

static bool is_swish(const tn_match *match) {
  return is_plain(match) && scaling_of(match, 's').factors <= 1 && !isnan(scaling_of(match, 's').factor);
}

static tn_status make(const tn_match *match, const char *op_name, double alpha) {
  tn_edge x = tn_match_edge(match, 'x');
  return tn_match_replace(match, op_name, &x, 1, TN_ATTRS(tn_attr_float("alpha", alpha)));
}

static tn_status make_erf_gelu(const tn_match *match) { return make(match, "_GeluErf", scales_last(match)); }
static tn_status make_erfc_gelu(const tn_match *match) { return make(match, "_GeluErfc", scales_last(match)); }
static tn_status make_tanh_gelu(const tn_match *match) { return make(match, "_GeluTanh", scales_last(match)); }
static tn_status make_hard_swish(const tn_match *match) { return make(match, "_HardSwish", scales_last(match)); }
static tn_status make_swish(const tn_match *match) { return make(match, "_Swish", scaling_of(match, 's').factor); }

#define SCALED "Mul|RealDiv*"
#define GATED(gate) "p=Mul(a=" SCALED "(x), b=" SCALED "(" gate "))"
#define EITHER_ORDER(gate, ...)                                                                                        \
  {GATED(gate), __VA_ARGS__}, { "Mul|RealDiv(" GATED(gate) ", #c)", __VA_ARGS__ }
#define TANH_GATE(cubic) "Add|AddV2(1, Tanh(s=Mul*(Add|AddV2(x, " cubic "))))"

static const tn_rule erf_rules[] = {EITHER_ORDER("Add|AddV2(1, Erf(s=" SCALED "(x)))", is_erf_gelu, make_erf_gelu)};
static const tn_rule erfc_rules[] = {EITHER_ORDER("Erfc(s=Neg|" SCALED "(x))", is_erfc_gelu, make_erfc_gelu)};
static const tn_rule tanh_rules[] = {
    EITHER_ORDER(TANH_GATE("Mul(0.044715, Pow(x, 3))"), is_tanh_gelu, make_tanh_gelu),
    EITHER_ORDER(TANH_GATE("Mul(0.044715, Mul(x, Square(x)))"), is_tanh_gelu, make_tanh_gelu),
    EITHER_ORDER(TANH_GATE("Mul(0.044715, Mul(x, Mul(x, x)))"), is_tanh_gelu, make_tanh_gelu),
    EITHER_ORDER(TANH_GATE("Mul(x, Mul(x, Mul(0.044715, x)))"), is_tanh_gelu, make_tanh_gelu),
    EITHER_ORDER("Add|AddV2(1, Tanh(Mul(s=Mul*(x), Add|AddV2(1, Mul(x, Mul(0.044715, x))))))", is_tanh_gelu,
                 make_tanh_gelu),
};
static const tn_rule relu6_rules[] = {EITHER_ORDER("Relu6(Add|AddV2(x, 3))", is_hard_swish, make_hard_swish)};
static const tn_rule sigmoid_rules[] = {{"Mul(x, Sigmoid(s=Mul*(x)))", is_swish, make_swish}};

tn_status tn_fuse_gates(tn_scope *s, tn_graph *graph) {
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Erf", erf_rules));
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Erfc", erfc_rules));
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Tanh", tanh_rules));
  TN_TRY(TN_REWRITE_AROUND(s, graph, "Relu6", relu6_rules));
  return TN_REWRITE_AROUND(s, graph, "Sigmoid", sigmoid_rules);
}
