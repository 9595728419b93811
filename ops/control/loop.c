/* While. Its bodies are planned for what holds on every turn: a value that the body only passes on stays a constant,
 * and a shape keeps the dimensions that no turn changes. */
#include "executor/graph/lowering.h"
#include "executor/run/edit.h"
#include "executor/tensor/small.h"
#include "ops/control/control.h"
#include <string.h>

typedef struct loop {
  const tn_graph *cond, *body;
  tn_plan *cond_plan, *body_plan;
} loop;

static bool passes_on(const tn_scope *s, const tn_graph *body, size_t i) {
  tn_edge edge = body->outputs.items[i].edge;
  while (body->nodes.items[edge.node]->use.op == s->context->roles[TN_ROLE_IDENTITY])
    edge = body->nodes.items[edge.node]->inputs[0];
  return edge.node == body->inputs.items[i].edge.node;
}

static tn_status hold_spec(tn_call *call, tn_tensor **state, tn_shape shape, const tn_tensor *content) {
  tn_tensor *spec = tn_spec_new(call->scope, (*state)->dtype, shape, NULL, content);
  if (!tn_arena_adopt(call->scope, call->arena, spec)) return tn_call_status(call);
  *state = spec;
  return TN_OK;
}

static tn_status guess_states(tn_call *call, const loop *l, tn_tensor *const *values, tn_tensor ***states) {
  *states = tn_arena_copy(call->scope, call->arena, values, call->input_count, sizeof **states);
  if (!*states) return tn_call_status(call);
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_tensor *input = values[i];
    if (input->data && !passes_on(call->scope, l->body, i))
      TN_TRY(hold_spec(call, &(*states)[i], input->shape, tn_tensor_content(input)));
  }
  return TN_OK;
}

/* Takes from the states what a turn of the lowered body does not keep true. */
static tn_status relax_states(tn_call *call, const tn_graph *lowered, tn_tensor **states, bool *changed) {
  *changed = false;
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_tensor *next = lowered->outputs.items[i].spec, *content = tn_tensor_content(states[i]);
    bool keeps_content = !content || content == tn_tensor_content(next);
    if (next == states[i] || (!states[i]->data && keeps_content && tn_shape_covers(states[i]->shape, next->shape)))
      continue;
    int64_t dims[TN_MAX_RANK];
    TN_TRY(hold_spec(call, &states[i], tn_shape_relax(states[i]->shape, next->shape, dims),
                     keeps_content ? content : NULL));
    *changed = true;
  }
  return TN_OK;
}

/* Without the inputs' exact shapes, an output is known only as far as the input and the body's output agree. */
static tn_status declare_outputs(tn_call *call, const loop *l) {
  for (size_t i = 0; i < call->input_count; i++) {
    int64_t dims[TN_MAX_RANK];
    if (passes_on(call->scope, l->body, i))
      TN_TRY(tn_call_set_like(call, i, call->inputs[i]));
    else
      TN_TRY(tn_call_set_shape(call, i,
                               tn_shape_relax(call->inputs[i]->shape, l->body->outputs.items[i].spec->shape, dims)));
  }
  return TN_OK;
}

static tn_status infer_outputs(tn_call *call, const loop *l) {
  tn_tensor **states;
  TN_TRY(guess_states(call, l, call->inputs, &states));
  for (bool changed = true; changed;) {
    tn_graph *lowered = tn_graph_specialize(call->scope, l->body, (tn_list){call->input_count, states});
    tn_status status = lowered ? relax_states(call, lowered, states, &changed) : tn_call_status(call);
    tn_release(lowered);
    TN_TRY(status);
  }
  for (size_t i = 0; i < call->input_count; i++) TN_TRY(tn_call_set_like(call, i, states[i]));
  return TN_OK;
}

static tn_status check_while(tn_call *call) {
  loop *l = tn_call_params(call, sizeof *l);
  if (!l) return tn_call_status(call);
  l->cond = tn_call_attr(call, "cond")->as.graph;
  l->body = tn_call_attr(call, "body")->as.graph;
  TN_TRY(tn_graph_check_inputs(call->scope, l->cond, tn_call_inputs(call)));
  TN_TRY(tn_graph_check_inputs(call->scope, l->body, tn_call_inputs(call)));
  TN_TRY(tn_check_body_outputs(call, l->body, "body"));
  if (l->cond->outputs.count != 1 || tn_dtype_in(l->cond->outputs.items[0].spec->dtype, TN_OPAQUES))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "'cond' must give one number, bool or string");
  if (!call->findings) return TN_OK;
  return call->findings->is_lowering ? infer_outputs(call, l) : declare_outputs(call, l);
}

static tn_status plan_bodies(tn_call *call, loop *l, tn_tensor *const *values) {
  tn_tensor **states;
  TN_TRY(guess_states(call, l, values, &states));
  tn_list inputs = {call->input_count, states};
  for (bool changed = true; changed;) {
    l->body_plan = tn_call_plan_body(call, "body", 0, inputs);
    if (!l->body_plan) return tn_call_status(call);
    TN_TRY(relax_states(call, tn_plan_graph(l->body_plan), states, &changed));
  }
  l->cond_plan = tn_call_plan_body(call, "cond", 0, inputs);
  return l->cond_plan ? TN_OK : tn_call_status(call);
}

static tn_status prepare_while(tn_call *call) { return plan_bodies(call, call->params, call->inputs); }

typedef struct turning {
  loop loop;
  tn_frame *cond, *body;
  tn_tensor **next;
} turning;

static tn_status take_frames(tn_call *call, turning *t) {
  t->cond = tn_frame_take(call->scope, t->loop.cond_plan);
  t->body = t->cond ? tn_frame_take(call->scope, t->loop.body_plan) : NULL;
  if (!t->body) return tn_call_status(call);
  tn_frame_set_donor(t->body, (tn_donor){.values = call->outputs});
  return TN_OK;
}

static void return_frames(turning *t) {
  tn_frame_return(t->cond);
  tn_frame_return(t->body);
  t->cond = t->body = NULL;
}

/* Another thread has assigned a variable that was taken for a constant, and the loop may be waiting for just that. The
 * other turns run on plans of their own, which read every variable. */
static tn_status thaw(tn_call *call, turning *t) {
  return_frames(t);
  TN_TRY(plan_bodies(call, &t->loop, call->outputs));
  return take_frames(call, t);
}

/* The values live in the call's outputs, so the executor releases them if a turn fails. */
static tn_status run_turns(tn_call *call, turning *t) {
  tn_scope *s = call->scope;
  tn_tensor **values = call->outputs;
  size_t count = call->input_count;
  for (size_t i = 0; i < count; i++) {
    values[i] = tn_call_take_input(call, i);
    if (!values[i]) values[i] = tn_retain(call->inputs[i]);
  }
  bool may_thaw = t->loop.cond->is_stateful || t->loop.body->is_stateful;
  for (int64_t turn = 0;; turn++) {
    s->work->turn = turn;
    tn_tensor *condition;
    TN_TRY(tn_scope_poll(s));
    if (may_thaw && !tn_plan_is_current(t->loop.body_plan)) TN_TRY(thaw(call, t));
    TN_TRY(tn_frame_run_body(s, t->cond, values, &condition));
    bool goes_on = tn_is_true(condition);
    tn_small_recycle(s, condition);
    if (!goes_on) return TN_OK;
    TN_TRY(tn_frame_run_body(s, t->body, values, t->next));
    for (size_t i = 0; i < count; i++) {
      tn_small_recycle(s, values[i]);
      values[i] = t->next[i];
    }
  }
}

static tn_status run_while(tn_call *call) {
  tn_workspace *work = call->scope->work;
  int64_t outer_turn = work->turn;
  turning t = {*(const loop *)call->params, .next = tn_call_memory(call, call->input_count, sizeof *t.next)};
  tn_status status = t.next ? take_frames(call, &t) : tn_call_status(call);
  if (!status) status = run_turns(call, &t);
  return_frames(&t);
  work->turn = outer_turn;
  return status;
}

#define WHILE(op_name)                                                                                                 \
  {                                                                                                                    \
    .name = op_name, .inputs = "input: T", .outputs = "output: T",                                                     \
    .attrs =                                                                                                           \
        "T: list(type), cond: graph, body: graph, output_shapes: list(shape) = [], parallel_iterations: int = 10",     \
    .flags = TN_OP_WITH_BODIES, .check = check_while, .prepare = prepare_while, .kernel = run_while                    \
  }

static const tn_op_def ops[] = {WHILE("While"), WHILE("StatelessWhile")};

tn_status tn_register_loop_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
