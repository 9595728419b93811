/* tn_if and tn_while: C bodies that run at once, or are traced into an If or a While. */
#include "executor/run/trace.h"
#include "ops/control/control.h"
#include <tenon/control.h>

/* `serial` is that of the scope's error before the body ran: an output may be NULL because an op in the body failed. */
static tn_status check_result(tn_scope *s, const tn_tensor *output, size_t index, uint64_t serial) {
  if (!output && serial != s->work->error_serial) return tn_failure(s);
  if (!output) return tn_fail(s, TN_INVALID_ARGUMENT, "the body did not set its output %zu", index);
  if (output->data) return TN_OK;
  tn_fail_not_concrete(s, output, index);
  return tn_fail_within(s, "the results of the body");
}

/* Runs a body in a child scope. The caller owns the outputs, which were NULL and stay so on failure. */
static tn_status run_body(tn_scope *s, tn_body body, void *user, tn_list inputs, size_t count, tn_tensor **outputs) {
  tn_scope *child = tn_scope_enter(s);
  if (!child) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  tn_status status = body(child, inputs, outputs, user);
  if (status) tn_fail_unexplained(s, status, serial, "the body");
  for (size_t i = 0; !status && i < count; i++) status = check_result(s, outputs[i], i, serial);
  for (size_t i = 0; i < count; i++) outputs[i] = status ? NULL : tn_retain(outputs[i]);
  tn_scope_leave(child);
  return status;
}

static tn_status check_given(tn_scope *s, tn_list tensors) {
  for (size_t i = 0; i < tensors.count; i++) {
    if (!tensors.items[i]) return tn_fail_null(s, "an input");
    if (!s->trace && !tensors.items[i]->data) return tn_fail_not_concrete(s, tensors.items[i], i);
  }
  return TN_OK;
}

/* The two bodies of an If or a While, as they are traced. */
typedef struct bodies {
  tn_captures captures;
  tn_graph *first, *second;
} bodies;

static void free_bodies(tn_scope *s, bodies *b) {
  tn_release(b->first);
  tn_release(b->second);
  b->first = b->second = NULL;
  tn_captures_free(s->context, &b->captures);
}

/* Gives both bodies all the captures, and lists the op's inputs in temporary memory: `lead` if any, `own`, captures. */
static tn_status join_inputs(tn_scope *s, const bodies *b, tn_tensor *lead, tn_list own, tn_list *all) {
  TN_TRY(tn_captures_complete(s, &b->captures, b->first, own.count));
  TN_TRY(tn_captures_complete(s, &b->captures, b->second, own.count));
  tn_tensor **items =
      tn_arena_allocate(s, &s->work->temporary, 1 + own.count + b->captures.values.count, sizeof *items);
  if (!items) return tn_failure(s);
  size_t count = 0;
  if (lead) items[count++] = lead;
  for (size_t i = 0; i < own.count; i++) items[count++] = own.items[i];
  for (size_t i = 0; i < b->captures.values.count; i++) items[count++] = b->captures.values.items[i];
  *all = (tn_list){count, items};
  return TN_OK;
}

/* What tn_if and tn_while were given. */
typedef struct request {
  tn_tensor *condition; /* of an If */
  tn_body first, second;
  void *user;
  tn_list inputs;
  size_t output_count;
  const char *name;
} request;

static tn_status trace_if(tn_scope *s, const request *r, bodies *b, tn_tensor **outputs) {
  b->first = tn_trace_body(s, "then", r->first, r->user, r->inputs, r->output_count, &b->captures);
  if (!b->first) return tn_failure(s);
  b->second = tn_trace_body(s, "else", r->second, r->user, r->inputs, r->output_count, &b->captures);
  if (!b->second) return tn_failure(s);
  tn_dtype *dtypes = tn_arena_allocate(s, &s->work->temporary, r->output_count, sizeof *dtypes);
  if (!dtypes) return tn_failure(s);
  for (size_t i = 0; i < r->output_count; i++) {
    dtypes[i] = b->first->outputs.items[i].spec->dtype;
    tn_dtype other = b->second->outputs.items[i].spec->dtype;
    if (dtypes[i] != other)
      return tn_fail(s, TN_INVALID_ARGUMENT, "If: the branches disagree: output %zu is %s in 'then', but %s in 'else'",
                     i, tn_dtype_name(dtypes[i]), tn_dtype_name(other));
  }
  tn_list inputs;
  TN_TRY(join_inputs(s, b, r->condition, r->inputs, &inputs));
  tn_op_use use = {.op = tn_registry_literal(s, "If"),
                   .name = r->name,
                   .attrs = TN_ATTRS(tn_attr_graph("then_branch", b->first), tn_attr_graph("else_branch", b->second),
                                     tn_attr_list("Tout", TN_ATTR_TYPE, r->output_count, dtypes))};
  return tn_issue(s, &use, inputs, r->output_count, outputs);
}

static tn_status run_if(tn_scope *s, const request *r, tn_tensor **outputs) {
  if (tn_dtype_in(r->condition->dtype, TN_OPAQUES))
    return tn_fail(s, TN_INVALID_ARGUMENT, "If: a %s cannot be a condition", tn_dtype_name(r->condition->dtype));
  TN_TRY(run_body(s, tn_is_true(r->condition) ? r->first : r->second, r->user, r->inputs, r->output_count, outputs));
  return tn_scope_adopt_all(s, r->output_count, outputs);
}

static tn_status check_same_type(tn_scope *s, size_t i, const tn_tensor *before, const tn_tensor *after) {
  if (before->dtype == after->dtype) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "While: the body changes the type of value %zu from %s to %s", i,
                 tn_dtype_name(before->dtype), tn_dtype_name(after->dtype));
}

/* Traces the body until the shapes that it is traced for hold on every turn. */
static tn_status trace_steady_body(tn_scope *s, const request *r, bodies *b, tn_tensor **states) {
  for (bool changed = true; changed;) {
    free_bodies(s, b);
    b->second =
        tn_trace_body(s, "body", r->second, r->user, (tn_list){r->inputs.count, states}, r->inputs.count, &b->captures);
    if (!b->second) return tn_failure(s);
    changed = false;
    for (size_t i = 0; i < r->inputs.count; i++) {
      const tn_tensor *next = b->second->outputs.items[i].spec;
      TN_TRY(check_same_type(s, i, states[i], next));
      if (tn_shape_covers(states[i]->shape, next->shape)) continue;
      int64_t dims[TN_MAX_RANK];
      states[i] = tn_scope_adopt(s, tn_spec_like(s, states[i], tn_shape_relax(states[i]->shape, next->shape, dims)));
      if (!states[i]) return tn_failure(s);
      changed = true;
    }
  }
  return TN_OK;
}

static tn_status trace_while(tn_scope *s, const request *r, bodies *b, tn_tensor **outputs) {
  size_t count = r->inputs.count;
  tn_tensor **states = tn_arena_copy(s, &s->work->temporary, r->inputs.items, count, sizeof *states);
  if (!states) return tn_failure(s);
  TN_TRY(trace_steady_body(s, r, b, states));
  b->first = tn_trace_body(s, "cond", r->first, r->user, (tn_list){count, states}, 1, &b->captures);
  if (!b->first) return tn_failure(s);
  tn_list inputs;
  TN_TRY(join_inputs(s, b, NULL, r->inputs, &inputs));
  for (size_t i = count; i < inputs.count; i++)
    TN_TRY(tn_graph_add_output(s, b->second, NULL, b->second->inputs.items[i].edge));
  tn_op_use use = {.op = tn_registry_literal(s, "While"),
                   .name = r->name,
                   .attrs = TN_ATTRS(tn_attr_graph("cond", b->first), tn_attr_graph("body", b->second))};
  return tn_issue(s, &use, inputs, count, outputs);
}

/* Replaces the owned `values` by those of the next turn, unless the loop is over. */
static tn_status run_turn(tn_scope *s, const request *r, tn_tensor **values, tn_tensor **next, bool *goes_on) {
  size_t count = r->inputs.count;
  tn_tensor *condition = NULL;
  TN_TRY(tn_scope_poll(s));
  TN_TRY(run_body(s, r->first, r->user, (tn_list){count, values}, 1, &condition));
  *goes_on = tn_is_true(condition);
  tn_recycle(s, condition);
  if (!*goes_on) return TN_OK;
  tn_status status = run_body(s, r->second, r->user, (tn_list){count, values}, count, next);
  TN_TRY(status);
  for (size_t i = 0; i < count; i++) {
    if (!status) status = check_same_type(s, i, values[i], next[i]);
    tn_recycle(s, values[i]);
    values[i] = next[i];
    next[i] = NULL;
  }
  return status;
}

static tn_status run_while(tn_scope *s, const request *r, tn_tensor **values) {
  size_t count = r->inputs.count;
  tn_tensor **next = tn_arena_zeroed(s, &s->work->temporary, count, sizeof *next);
  if (!next) return tn_failure(s);
  for (size_t i = 0; i < count; i++) values[i] = tn_retain(r->inputs.items[i]);
  int64_t outer_turn = s->work->turn, turn = 0;
  tn_status status = TN_OK;
  for (bool goes_on = true; goes_on && !status; turn++) {
    s->work->turn = turn;
    status = run_turn(s, r, values, next, &goes_on);
  }
  s->work->turn = outer_turn;
  if (!status) return tn_scope_adopt_all(s, count, values);
  for (size_t i = 0; i < count; i++) tn_recycle(s, values[i]);
  return status;
}

static tn_status serve(tn_scope *s, request *r, bool is_loop, tn_tensor **results) {
  /* A name given for the op must not go to the first op of its body. */
  TN_TRY(tn_take_next_name(s, &r->name));
  if (!r->first || !r->second) return tn_fail_null(s, "a body");
  if (!is_loop) TN_TRY(check_given(s, TN_LIST(r->condition)));
  TN_TRY(check_given(s, r->inputs));
  if (!s->trace) return is_loop ? run_while(s, r, results) : run_if(s, r, results);
  bodies b = {.captures.outer = s->trace};
  tn_status status = is_loop ? trace_while(s, r, &b, results) : trace_if(s, r, &b, results);
  free_bodies(s, &b);
  return status;
}

/* The results are gathered apart from `outputs`, which may be the array of the inputs. */
static tn_status answer(tn_scope *s, request r, bool is_loop, tn_tensor **outputs) {
  if (r.output_count && !outputs) {
    tn_fail_null(s, "the array of outputs");
    return tn_trace_spoil(s);
  }
  char *mark = s ? s->work->temporary.next : NULL;
  tn_tensor **results = s ? tn_arena_zeroed(s, &s->work->temporary, r.output_count, sizeof *results) : NULL;
  bool is_served = results && serve(s, &r, is_loop, results) == TN_OK;
  tn_status status = is_served ? TN_OK : tn_trace_spoil(s);
  for (size_t i = 0; i < r.output_count; i++) outputs[i] = status ? NULL : results[i];
  if (s) tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

tn_status tn_if(tn_scope *s, tn_tensor *condition, tn_body then_body, tn_body else_body, void *user, tn_list inputs,
                size_t output_count, tn_tensor **outputs) {
  return answer(s, (request){condition, then_body, else_body, user, inputs, output_count, NULL}, false, outputs);
}

tn_status tn_while(tn_scope *s, tn_body condition, tn_body body, void *user, tn_list values, tn_tensor **outputs) {
  return answer(s, (request){NULL, condition, body, user, values, values.count, NULL}, true, outputs);
}
