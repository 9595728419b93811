/* The pattern matcher, as the only pass of a context. Its rules keep the values, so a plan must agree with its body. */
#include "executor/graph/match.h"
#include "tests/support/support.h"

TENON_SUITE(match);

static const tn_rule *rules;
static size_t rule_count, replaced;
static tn_scope *at; /* the scope of the running body */

static tn_status run_rules(tn_scope *scope, tn_graph *graph) {
  return tn_rewrite_matches(scope, graph, rules, rule_count, &replaced);
}

static void use_rules(const tn_rule *given, size_t count) {
  static const tn_pass passes[] = {run_rules, NULL};
  context->passes = passes;
  rules = given;
  rule_count = count;
  replaced = 0;
}

static tn_status only_count(const tn_match *match) {
  ++*(size_t *)match->matcher->user;
  return TN_OK;
}

static tn_status replace(const tn_match *match, const char *op_name, const char *names) {
  tn_edge inputs[2];
  for (size_t i = 0; names[i]; i++) inputs[i] = tn_match_edge(match, names[i]);
  TN_TRY(only_count(match));
  return tn_match_replace(match, op_name, inputs, strlen(names), TN_NO_ATTRS);
}

static tn_status make_square(const tn_match *match) { return replace(match, "Square", "x"); }
static tn_status make_relu(const tn_match *match) { return replace(match, "Relu", "x"); }
static tn_status make_difference(const tn_match *match) { return replace(match, "Sub", "xy"); }
static tn_status make_distance(const tn_match *match) { return replace(match, "SquaredDifference", "xy"); }
static tn_status make_magnitude(const tn_match *match) { return replace(match, "Abs", "x"); }

static const tn_rule algebra[] = {
    {"Mul(d=Sub(x, y), d)", NULL, make_distance},
    {"Mul(x, x)", NULL, make_square},
    {"Maximum(x, 0)", NULL, make_relu},
    {"Add|AddV2(x, Neg(y))", NULL, make_difference},
    {"Abs(Neg|Abs(Neg|Abs*(x)))", NULL, make_magnitude},
};

static tn_tensor *unary(const char *op, tn_tensor *x) { return tn_op_apply(at, op, TN_LIST(x), TN_NO_ATTRS); }
static tn_tensor *binary(const char *op, tn_tensor *x, tn_tensor *y) {
  return tn_op_apply(at, op, TN_LIST(x, y), TN_NO_ATTRS);
}
static tn_tensor *number(double value) { return tn_tensor_scalar(at, TN_FLOAT32, value); }

typedef tn_tensor *(*model)(tn_tensor *x, tn_tensor *y);

static tn_status run_model(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  at = scope;
  outputs[0] = (*(model *)user)(inputs.items[0], inputs.items[1]);
  return outputs[0] ? TN_OK : tn_error_code(scope);
}

static tn_status run_both_ways(model body) {
  tn_tensor *inputs[] = {tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3), (float[]){1, -0.5f, 0.25f}),
                         tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3), (float[]){-1, 0.5f, 0.75f})};
  tn_list list = {2, inputs};
  tn_tensor *expected;
  TN_TRY(run_model(s, list, &expected, &body));
  tn_tensor *got = tn_graph_apply(s, tn_graph_trace(s, "body", run_model, &body, list, 1), list);
  if (!got) return tn_error_code(s);
  assert_same(got, expected);
  return TN_OK;
}

static size_t count_if(const char *pattern, bool (*condition)(const tn_match *), model body) {
  static tn_rule rule;
  rule = (tn_rule){pattern, condition, only_count};
  use_rules(&rule, 1);
  assert_ok(run_both_ways(body));
  return replaced;
}

static size_t count(const char *pattern, model body) { return count_if(pattern, NULL, body); }

static tn_tensor *gated(tn_tensor *x, tn_tensor *y) { return binary("Sub", binary("Mul", unary("Tanh", x), x), y); }

Test(match, a_name_is_one_value) {
  cr_assert_eq(count("Mul(Tanh(x), x)", gated), 1);
  cr_assert_eq(count("Sub(Mul(Tanh(x), z), y)", gated), 1);
  cr_assert_eq(count("Sub(Mul(Tanh(x), y), y)", gated), 0);
}

static tn_tensor *later(tn_tensor *x, tn_tensor *y) { return binary("Sub", unary("Later", x), y); }
static bool reads_later(const tn_match *match) { return tn_node_is(tn_match_node(match, 'x'), "Later"); }

Test(match, a_programs_op_is_not_taken_for_the_built_in_one_that_it_replaced) {
  tn_op_def row = *tn_op_find(context, "Tanh");
  row.name = "Later";
  assert_ok(tn_op_register_all(s, &row, 1));
  cr_assert_eq(count("Later(x)", later), 1);
  cr_assert_eq(count_if("Sub(x, y)", reads_later, later), 1);
  row = *tn_op_find(context, "Neg");
  row.name = "Later";
  assert_ok(tn_op_register(s, &row));
  cr_assert_eq(count("Later(x)", later), 0);
  cr_assert_eq(count_if("Sub(x, y)", reads_later, later), 0);
}

Test(match, only_inputs_that_commute_are_swapped) {
  cr_assert_eq(count("Mul(x, Tanh(x))", gated), 1);
  cr_assert_eq(count("Sub(y, Mul(a, b))", gated), 0);
}

static tn_tensor *joined_strings(tn_tensor *x, tn_tensor *y) {
  tn_tensor *a = tn_tensor_copy(at, TN_STRING, TN_SCALAR, &(tn_string){1, "a"});
  tn_tensor *b = tn_tensor_copy(at, TN_STRING, TN_SCALAR, &(tn_string){1, "b"});
  tn_tensor *chosen = tn_op_apply(at, "SelectV2", TN_LIST(binary("Less", x, y), a, b), TN_NO_ATTRS);
  return binary("Equal", binary("Add", chosen, a), b);
}

Test(match, strings_do_not_commute) {
  cr_assert_eq(count("Add(x, #c)", joined_strings), 1);
  cr_assert_eq(count("Add(#c, x)", joined_strings), 0);
}

Test(match, a_node_has_one_of_the_ops_and_just_the_inputs) {
  cr_assert_eq(count("AddV2|Sub|Mul(x, y)", gated), 2);
  cr_assert_eq(count("Mul(x)", gated), 0);
  cr_assert_eq(count("Mul(Sigmoid(x), x)", gated), 0);
}

static tn_tensor *second_output(tn_tensor *x, tn_tensor *y) {
  tn_tensor *parts[3];
  tn_op_call(at, "Unpack", TN_LIST(x), TN_ATTRS(tn_attr_int("num", 3)), 3, parts);
  return binary("Sub", parts[1], y);
}

Test(match, a_node_stands_for_its_first_output) {
  cr_assert_eq(count("Sub(p, y)", second_output), 1);
  cr_assert_eq(count("Sub(Unpack(x), y)", second_output), 0);
}

static tn_tensor *scaled(tn_tensor *x, tn_tensor *y) {
  return binary("Sub", binary("Mul", number(0.1), unary("Neg", binary("Mul", x, y))), y);
}

Test(match, constants_and_numbers) {
  cr_assert_eq(count("Mul(x, #c)", scaled), 1);
  cr_assert_eq(count("Mul(x, 0.1)", scaled), 1);
  cr_assert_eq(count("Mul(x, -0.1)", scaled), 0);
  use_decimal_comma();
  cr_assert_eq(count("Mul(x, 0.1)", scaled), 1);
}

static bool has_run_of_two(const tn_match *match) {
  const tn_node *nodes[TN_MATCH_RUN];
  return tn_match_run(match, 's', nodes) == 2 && tn_node_is(nodes[0], "Mul") && tn_node_is(nodes[1], "Neg");
}

Test(match, a_run_ends_where_two_inputs_vary) {
  cr_assert_eq(count_if("Sub(s=Mul|Neg*(Mul(x, y)), y)", has_run_of_two, scaled), 1);
  cr_assert_eq(count("Sub(Mul*(Neg(x)), y)", scaled), 1);
  cr_assert_eq(count("Sub(Neg*(Mul(Tanh(x), x)), y)", gated), 1, "a run may be empty");
}

static bool has_tanh_as_b(const tn_match *match) { return tn_node_is(tn_match_node(match, 'b'), "Tanh"); }
static bool encloses_x(const tn_match *match) { return tn_match_encloses(match, 'x'); }

Test(match, the_condition_sees_each_order) {
  cr_assert_eq(count_if("Mul(a, b)", has_tanh_as_b, gated), 1);
  cr_assert_eq(count_if("Sub(b, a)", has_tanh_as_b, gated), 0);
}

static tn_tensor *read_twice(tn_tensor *x, tn_tensor *y) {
  tn_tensor *negated = unary("Neg", x);
  return binary("Sub", binary("Mul", negated, y), negated);
}

Test(match, nothing_outside_reads_an_inner_node) {
  cr_assert_eq(count("Mul(Neg(x), y)", read_twice), 0);
  cr_assert_eq(count("Sub(Mul(n=Neg(x), y), n)", read_twice), 1);
  cr_assert_eq(count_if("Sub(Mul(Neg(x), y), Neg(x))", encloses_x, read_twice), 1);
  cr_assert_eq(count_if("Mul(Tanh(x), x)", encloses_x, gated), 1);
  cr_assert_eq(count_if("Tanh(x)", encloses_x, gated), 0);
}

static bool wants_tanh(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return strcmp(op_type, "Tanh") == 0;
}

static tn_status ignore(const tn_event *event, void *user) {
  (void)event;
  (void)user;
  return TN_OK;
}

Test(match, leaves_alone_what_a_callback_wants) {
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.wants = wants_tanh;
  watcher.after = ignore;
  assert_made(tn_callback_add(s, &watcher));
  cr_assert_eq(count("Tanh(x)", gated), 0);
  cr_assert_eq(count("Mul(Tanh(x), x)", gated), 0);
  cr_assert_eq(count("Mul(Tanh*(x), x)", gated), 0);
  cr_assert_eq(count("Mul(t, x)", gated), 1);
}

Test(match, a_bad_pattern_is_named) {
  static const char *const cases[][2] = {
      {"Mul(x, y", "expected ')'"},
      {"Mul(x, )", "a name, a number or an op"},
      {"Mul", "expected '('"},
      {"Neg(x) y", "the end"},
      {"Mull(x, y)", "no op 'Mull'"},
      {"Neg*(x)", "its root"},
      {"Neg(#)", "expected a name"},
      {"Neg|Abs|Exp|Log|Sin(x)", "fewer ops"},
      {"Neg(Mul*(x, y))", "expected ')'"},
      {"AddN(a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a)",
       "fewer terms"}};
  for (size_t i = 0; i < TN_COUNT_OF(cases); i++) {
    tn_rule rule = {cases[i][0], NULL, only_count};
    use_rules(&rule, 1);
    assert_error(run_both_ways(gated) != TN_OK, cases[i][0], cases[i][1]);
  }
}

static tn_tensor *distance(tn_tensor *x, tn_tensor *y) {
  tn_tensor *difference = binary("Sub", binary("Maximum", number(0), x), y);
  return binary("Mul", difference, difference);
}

static tn_status rewrite_distance(void) {
  use_rules(algebra, TN_COUNT_OF(algebra));
  TN_TRY(run_both_ways(distance));
  cr_assert_eq(replaced, 2);
  return TN_OK;
}

Test(match, survives_any_failed_allocation) { cr_assert_gt(fail_each_allocation(rewrite_distance), 0); }

static tn_tensor *long_row(tn_tensor *x, tn_tensor *y) {
  for (int i = 0; i < 25000; i++) x = binary("AddV2", unary("Neg", x), y);
  return x;
}

Test(match, rewrites_a_large_graph) {
  use_rules(algebra, TN_COUNT_OF(algebra));
  assert_ok(run_both_ways(long_row));
  cr_assert_eq(replaced, 25000);
}

static uint64_t body_seed;

static tn_tensor *tangle(tn_tensor *x, tn_tensor *y) {
  static const char *const ops[] = {"Neg", "Neg", "Abs", "Tanh", "Mul", "Sub", "Add", "AddV2", "Maximum"};
  seed_random(body_seed);
  tn_tensor *values[16] = {number(0), x, y};
  for (size_t i = 3; i < TN_COUNT_OF(values); i++) {
    size_t op = random_below(TN_COUNT_OF(ops)), first = random_below(2);
    tn_tensor *pair[] = {values[i - 1], values[random_below(3) ? random_below(i) : i - 1]};
    values[i] = op < 4 ? unary(ops[op], pair[0]) : binary(ops[op], pair[first], pair[1 - first]);
  }
  return values[TN_COUNT_OF(values) - 1];
}

Test(match, keeps_the_values_of_any_tangle) {
  use_rules(algebra, TN_COUNT_OF(algebra));
  for (body_seed = 1; body_seed <= 300; body_seed++) assert_ok(run_both_ways(tangle));
  cr_assert_gt(replaced, 300);
}
