#include "executor/run/edit.h"
#include "executor/run/steps.h"

/* Below this, a copy is cheaper than the search for an assignment. */
enum { LEAST_BYTES_WORTH_A_SEARCH = 4096 };

static bool is_input_of_plan(const tn_plan *plan, uint32_t slot) { return slot < plan->graph->inputs.count; }

/* Whether a step of a plan is running, and its kernel is the last in the frame to read an input. */
static bool reads_last(const tn_call *call, size_t input) {
  if (!call->expected || !call->frame) return false;
  const tn_plan *plan = call->frame->plan;
  const tn_step *step = call->frame->step;
  uint32_t slot = step->inputs[input];
  if (step->watched_by) return false;
  for (size_t i = 0; i < step->input_count; i++)
    if (i != input && step->inputs[i] == slot) return false;
  if (is_input_of_plan(plan, slot)) return plan->last_readers[slot] == step->node;
  for (size_t i = 0; i < step->release_count; i++)
    if (step->releases[i] == slot) return true;
  return false;
}

tn_tensor *tn_call_take_input(tn_call *call, size_t input) {
  tn_tensor *tensor = call->inputs[input];
  if (!tn_tensor_is_private(tensor, 1) || !reads_last(call, input)) return NULL;
  const tn_frame *frame = call->frame;
  uint32_t slot = frame->step->inputs[input];
  tn_tensor **holders = is_input_of_plan(frame->plan, slot) ? frame->donor.values : frame->slots;
  if (!holders) return frame->donor.call ? tn_call_take_input(frame->donor.call, frame->donor.first + slot) : NULL;
  /* The holder goes on to release something, so it is left the value's spec. */
  holders[slot] = tn_retain(tn_graph_value(frame->plan->graph, frame->step->node->inputs[input]));
  return tensor;
}

/* The variable that a step does its work on, if it is known by now and the step can touch no other. */
static tn_variable *variable_of_step(const tn_frame *frame, const tn_step *step) {
  bool is_confined = step->input_count && tn_op_has(step->node->use.op, TN_OP_EFFECT_ON_INPUTS);
  return is_confined ? tn_variable_of(frame->slots[step->inputs[0]]) : NULL;
}

/* The variable that the running step's output will be assigned to before anything can look at that variable. */
static tn_variable *destination(const tn_frame *frame) {
  const tn_step *next = frame->step + 1, *end = frame->plan->steps + frame->plan->step_count, *assignment = next;
  for (; assignment < end; assignment++) {
    const tn_node *node = assignment->node;
    if (assignment->watched_by || (node->is_stateful && !variable_of_step(frame, assignment))) return NULL;
    if (tn_op_has(node->use.op, TN_OP_ASSIGNS) && assignment->inputs[1] == frame->step->first_output) break;
  }
  tn_variable *variable = assignment < end ? variable_of_step(frame, assignment) : NULL;
  for (; variable && next < assignment; next++)
    if (next->node->is_stateful && variable_of_step(frame, next) == variable) return NULL;
  return variable;
}

/* Read, edit, assign back: the variable may as well have its new value now. */
static tn_status edit_in_variable(tn_call *call, tn_editor edit, bool *did) {
  tn_tensor *value = call->inputs[0];
  *did = false;
  if (tn_tensor_bytes(value) < LEAST_BYTES_WORTH_A_SEARCH || !tn_tensor_is_private(value, 2) || !reads_last(call, 0) ||
      is_input_of_plan(call->frame->plan, call->frame->step->inputs[0]))
    return TN_OK;
  tn_variable *variable = destination(call->frame);
  return variable ? tn_variable_edit_read(variable, value, edit, call, did) : TN_OK;
}

tn_status tn_call_edit_input(tn_call *call, tn_editor edit) {
  bool is_done;
  TN_TRY(edit_in_variable(call, edit, &is_done));
  if (is_done) return tn_call_set_output(call, 0, call->inputs[0]);
  tn_tensor *target = tn_call_take_input(call, 0);
  if (!target) target = tn_tensor_duplicate(call->scope, call->inputs[0]);
  TN_TRY(tn_call_give(call, 0, target));
  tn_tensor_renew(target);
  return edit(call, target);
}

tn_status tn_call_edit_variable(tn_call *call, tn_editor edit) {
  tn_variable *variable = tn_variable_of(call->inputs[0]);
  TN_REQUIRE(call, variable, "the resource is not a variable");
  return tn_variable_edit(call->scope, variable, edit, call);
}
