/* The ops that run one of their bodies once: calls, If and Case. */
#include "executor/graph/lowering.h"
#include "executor/op/label.h"
#include "ops/control/control.h"

typedef struct branch {
  const char *attr_name;
  size_t item; /* of a list */
  const tn_graph *body;
  const char *label;
  tn_branch_plan *plan;
  bool checks_shapes; /* the plan was made without knowing that the inputs fit the body */
} branch;

typedef struct choice {
  size_t count;
  size_t first_input; /* the input before it, if any, chooses */
  bool is_case;
  branch *branches;
} choice;

bool tn_is_true(const tn_tensor *condition) {
  if (condition->shape.rank) return condition->count > 0;
  switch (condition->dtype) {
  case TN_BOOL: return *(const bool *)condition->data;
  case TN_STRING: return ((const tn_string *)condition->data)->length > 0;
  case TN_COMPLEX64: return *(const float _Complex *)condition->data != 0;
  case TN_COMPLEX128: return *(const double _Complex *)condition->data != 0;
  default: return tn_tensor_number(condition, 0) != 0;
  }
}

tn_status tn_check_body_outputs(tn_call *call, const tn_graph *body, const char *label) {
  if (body->outputs.count != call->output_count)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "'%s' gives %zu outputs, but must give %zu", label,
                        body->outputs.count, call->output_count);
  for (size_t i = 0; i < call->output_count; i++) {
    tn_dtype dtype = body->outputs.items[i].spec->dtype, wanted = tn_call_output_dtype(call, i);
    if (dtype != wanted)
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "output %zu of '%s' is %s, but must be %s", i, label,
                          tn_dtype_name(dtype), tn_dtype_name(wanted));
  }
  return TN_OK;
}

static tn_list arguments_of(const tn_call *call, const choice *c) {
  return (tn_list){call->input_count - c->first_input, call->inputs + c->first_input};
}

/* An If has its else branch last, and a Case takes the last for an index out of range. */
static const branch *chosen(const tn_call *call, const choice *c) {
  if (!c->first_input) return c->branches;
  const tn_tensor *selector = call->inputs[0];
  int64_t index = c->is_case ? tn_tensor_integer(selector, 0) : !tn_is_true(selector);
  return &c->branches[index >= 0 && (size_t)index < c->count ? (size_t)index : c->count - 1];
}

/* Leaves the outputs with only what they have in common with the body's, or as the body's if it is the first. */
static tn_status relax_outputs(tn_call *call, const tn_graph *body, bool is_first) {
  for (size_t i = 0; i < call->output_count; i++) {
    const tn_tensor *spec = body->outputs.items[i].spec;
    int64_t dims[TN_MAX_RANK];
    if (is_first)
      TN_TRY(tn_call_set_like(call, i, spec));
    else if (tn_tensor_content(spec) != tn_tensor_content(call->outputs[i]) ||
             !tn_shape_equal(spec->shape, call->outputs[i]->shape))
      TN_TRY(tn_call_set_shape(call, i, tn_shape_relax(call->outputs[i]->shape, spec->shape, dims)));
  }
  return TN_OK;
}

/* A branch may be meant for other shapes than these, and never be taken with them; only its types must be right. */
static bool fits(tn_call *call, const choice *c, const branch *b) {
  tn_list arguments = arguments_of(call, c);
  for (size_t i = 0; i < arguments.count; i++)
    if (!tn_shape_compatible(b->body->inputs.items[i].spec->shape, arguments.items[i]->shape)) return false;
  return true;
}

static tn_status check_branch(tn_call *call, const choice *c, const branch *b) {
  tn_list arguments = arguments_of(call, c);
  bool has_right_types = arguments.count == b->body->inputs.count;
  for (size_t i = 0; has_right_types && i < arguments.count; i++)
    has_right_types = arguments.items[i]->dtype == b->body->inputs.items[i].spec->dtype;
  if (!has_right_types || c->count == 1) TN_TRY(tn_graph_check_inputs(call->scope, b->body, arguments));
  return tn_check_body_outputs(call, b->body, *b->label ? b->label : b->body->name);
}

static tn_status infer_from_branch(tn_call *call, const choice *c, size_t i) {
  const branch *b = &c->branches[i];
  if (!call->findings->is_lowering || !fits(call, c, b)) return relax_outputs(call, b->body, i == 0);
  tn_graph *special = tn_graph_specialize(call->scope, b->body, arguments_of(call, c));
  if (!special) return tn_call_status(call);
  tn_status status = relax_outputs(call, special, i == 0);
  tn_release(special);
  return status;
}

static tn_status check_choice(tn_call *call, const choice *c) {
  for (size_t i = 0; i < c->count; i++) TN_TRY(check_branch(call, c, &c->branches[i]));
  tn_findings *findings = call->findings;
  if (!findings) return TN_OK;
  bool is_decided = !c->first_input || (findings->is_lowering && call->inputs[0]->data);
  if (is_decided && fits(call, c, chosen(call, c))) {
    const branch *only = chosen(call, c);
    findings->body = only->body;
    findings->body_label = only->label;
    findings->body_first_input = c->first_input;
    if (findings->may_inline && tn_graph_covers_inputs(only->body, arguments_of(call, c))) return TN_OK;
  }
  for (size_t i = 0; i < c->count; i++) TN_TRY(infer_from_branch(call, c, i));
  return TN_OK;
}

static choice *new_choice(tn_call *call, size_t count, size_t first_input) {
  choice *c = tn_call_params(call, sizeof *c + count * sizeof(branch));
  if (c) *c = (choice){.count = count, .first_input = first_input, .branches = (branch *)(c + 1)};
  return c;
}

static tn_status find_branch(tn_call *call, const char *attr_name, size_t item, branch *b) {
  const tn_attr *attr = tn_call_attr(call, attr_name);
  *b = (branch){.attr_name = attr_name,
                .item = item,
                .body = ((tn_graph *const *)tn_attr_values(attr))[item],
                .label = tn_body_label(call->scope, call->arena, call->use->op, attr, item)};
  return b->label ? TN_OK : tn_call_status(call);
}

static tn_status check_call(tn_call *call) {
  choice *c = new_choice(call, 1, 0);
  if (!c) return tn_call_status(call);
  TN_TRY(find_branch(call, "f", 0, &c->branches[0]));
  return check_choice(call, c);
}

static tn_status check_if(tn_call *call) {
  choice *c = new_choice(call, 2, 1);
  if (!c) return tn_call_status(call);
  TN_TRY(find_branch(call, "then_branch", 0, &c->branches[0]));
  TN_TRY(find_branch(call, "else_branch", 0, &c->branches[1]));
  return check_choice(call, c);
}

static tn_status check_case(tn_call *call) {
  const tn_attr *bodies = tn_call_attr(call, "branches");
  if (!bodies->count) return tn_call_fail(call, TN_INVALID_ARGUMENT, "there are no branches");
  if (!tn_shape_compatible(call->inputs[0]->shape, TN_SCALAR))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the branch index must be a scalar, but has the shape %s",
                        TN_SHAPE_TEXT(call->inputs[0]->shape));
  choice *c = new_choice(call, bodies->count, 1);
  if (!c) return tn_call_status(call);
  c->is_case = true;
  for (size_t i = 0; i < c->count; i++) TN_TRY(find_branch(call, "branches", i, &c->branches[i]));
  return check_choice(call, c);
}

static tn_status prepare_choice(tn_call *call) {
  const choice *c = call->params;
  for (branch *b = c->branches; b < c->branches + c->count; b++) {
    b->checks_shapes = !tn_graph_covers_inputs(b->body, arguments_of(call, c));
    if (!fits(call, c, b)) continue;
    b->plan = tn_call_plan_branch(call, b->attr_name, b->item, arguments_of(call, c));
    if (!b->plan) return tn_call_status(call);
  }
  return TN_OK;
}

static tn_status run_choice(tn_call *call) {
  const choice *c = call->params;
  if (c->is_case && call->inputs[0]->shape.rank)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the branch index must be a scalar");
  const branch *b = chosen(call, c);
  tn_list arguments = arguments_of(call, c);
  if (b->checks_shapes) TN_TRY(tn_graph_check_inputs(call->scope, b->body, arguments));
  tn_plan *plan = tn_branch_plan_get(call->scope, b->plan);
  tn_frame *frame = plan ? tn_frame_take(call->scope, plan) : NULL;
  if (!frame) return tn_call_status(call);
  tn_frame_set_donor(frame, (tn_donor){.call = call, .first = c->first_input});
  tn_status status = tn_frame_run_body(call->scope, frame, arguments.items, call->outputs);
  tn_frame_return(frame);
  return status;
}

#define CHOICE(op_name, op_inputs, op_attrs, op_check)                                                                 \
  {                                                                                                                    \
    .name = op_name, .inputs = op_inputs, .outputs = "output: Tout",                                                   \
    .attrs = "Tin: list(type), Tout: list(type), " op_attrs, .flags = TN_OP_WITH_BODIES, .check = op_check,            \
    .prepare = prepare_choice, .kernel = run_choice                                                                    \
  }
#define CALL(op_name)                                                                                                  \
  CHOICE(op_name, "args: Tin", "f: graph, config: string = '', config_proto: string = '', executor_type: string = ''", \
         check_call)
#define IF(op_name)                                                                                                    \
  CHOICE(op_name, "cond: Tcond, input: Tin",                                                                           \
         "Tcond: {numbers, bool, string}, then_branch: graph, else_branch: graph, output_shapes: list(shape) = []",    \
         check_if)
#define CASE(op_name)                                                                                                  \
  CHOICE(op_name, "branch_index: int32, input: Tin", "branches: list(graph), output_shapes: list(shape) = []",         \
         check_case)

/* How a server would batch the call with others. Here each runs alone. */
#define BATCHING_ATTRS                                                                                                 \
  "num_batch_threads: int, max_batch_size: int, batch_timeout_micros: int, max_enqueued_batches: int = 10, "           \
  "allowed_batch_sizes: list(int) = [], container: string = '', shared_name: string = '', "                            \
  "batching_queue: string = '', low_priority_max_batch_size: int = 0, low_priority_batch_timeout_micros: int = 0, "    \
  "low_priority_allowed_batch_sizes: list(int) = [], low_priority_max_enqueued_batches: int = 0, "                     \
  "mixed_priority_policy: {'low_priority_padding_with_max_batch_size', "                                               \
  "'low_priority_padding_with_next_allowed_batch_size', 'priority_isolation', 'priority_merge'} = "                    \
  "'low_priority_padding_with_max_batch_size', "                                                                       \
  "batch_padding_policy: {'PAD_UP', 'BATCH_DOWN', 'MINIMIZE_TPU_COST_PER_REQUEST'} = 'PAD_UP', "                       \
  "enable_large_batch_splitting: bool = false"

static const tn_op_def ops[] = {
    CALL("PartitionedCall"),
    CALL("StatefulPartitionedCall"),
    IF("If"),
    IF("StatelessIf"),
    CASE("Case"),
    CASE("StatelessCase"),
    TN_OP_ROW(TN_OP_WITH_BODIES, "BatchFunction", "in_tensors: Tin, captured_tensors: Tcaptured", "out_tensors: Tout",
              "f: graph, Tin: list(type), Tcaptured: list(type), Tout: list(type), " BATCHING_ATTRS, check_call,
              run_choice, .prepare = prepare_choice),
};

tn_status tn_register_branch_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
