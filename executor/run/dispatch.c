/* Issuing ops: eagerly here, or into the scope's trace. */
#include "executor/run/dispatch.h"
#include "executor/run/trace.h"
#include "executor/run/watched.h"
#include <string.h>
#include <tenon/control.h>
#include <tenon/op.h>

static __attribute__((noinline)) tn_status run_for_watchers(tn_call *call, tn_status status) {
  tn_scope *s = call->scope;
  tn_watchers *watchers = s->work->watchers;
  const tn_op_use *given = call->use;
  /* Attrs that were refused may not be safe to read. */
  tn_op_use use = {given->op, given->op_type ? given->op_type : given->op->def.name, given->name ? given->name : "",
                   status ? TN_NO_ATTRS : given->attrs};
  tn_event event; /* the rest is set as the op runs */
  event.uncounted = NULL;
  event.scope = s;
  event.watchers = watchers;
  event.inputs = (tn_list){call->input_count, call->inputs};
  event.graph = NULL;
  event.node_id = 0;
  event.status = TN_OK;
  event.is_verified = !status;
  event.was_cut_short = false;
  event.child = NULL;
  tn_renew_lent(event.inputs);
  call->use = &use;
  watchers->references++;
  uint64_t mask = watchers->seeing_runs;
  if (s->work->first_watcher) mask &= tn_watchers_from(watchers, s->work->first_watcher);
  if (mask & watchers->choosing) mask = tn_watchers_wanting(s, watchers, mask, use.op_type, use.name);
  status = tn_run_watched(call, &event, mask, status ? status : tn_run_check(call));
  call->use = given;
  if (watchers->references > 1)
    watchers->references--;
  else
    tn_watchers_release(watchers);
  return status;
}

static tn_status no_outputs(tn_status status, size_t count, tn_tensor **outputs) {
  for (size_t i = 0; outputs && i < count; i++) outputs[i] = NULL;
  return status;
}

tn_status tn_take_next_name(tn_scope *s, const char **name) {
  tn_workspace *work = s->work;
  if (!work->has_next_name) return TN_OK;
  work->has_next_name = false;
  *name = tn_arena_text(s, &work->temporary, tn_text_string(&work->next_name), work->next_name.length);
  return *name ? TN_OK : tn_failure(s);
}

static __attribute__((noinline)) tn_status issue_otherwise(tn_scope *s, const tn_op_use *use, tn_list inputs,
                                                           size_t output_count, tn_tensor **outputs) {
  if (!s) return no_outputs(TN_OUT_OF_MEMORY, output_count, outputs);
  char *mark = s->work->temporary.next;
  tn_op_use named = *use;
  tn_status status = tn_take_next_name(s, &named.name);
  if (!status && !use->op) status = tn_fail_null(s, "the op");
  if (!status) status = (s->trace ? tn_trace_issue : tn_issue)(s, &named, inputs, output_count, outputs);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status ? no_outputs(tn_trace_spoil(s), output_count, outputs) : TN_OK;
}

static inline __attribute__((always_inline)) tn_status issue(tn_scope *s, const tn_op_use *use, tn_list inputs,
                                                             size_t output_count, tn_tensor **outputs) {
  if (TN_UNLIKELY(!s || !use->op || s->trace || s->work->has_next_name))
    return issue_otherwise(s, use, inputs, output_count, outputs);
  tn_status status = tn_run_now(s, use, inputs, output_count, outputs, run_for_watchers);
  if (TN_UNLIKELY(status)) return no_outputs(status, output_count, outputs);
  return tn_scope_adopt_all(s, output_count, outputs);
}

tn_status tn_issue(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs) {
  return issue(s, use, inputs, output_count, outputs);
}

tn_tensor *tn_apply_literal(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs) {
  if (TN_UNLIKELY(!s)) return NULL;
  tn_tensor *output;
  tn_op_use use = {.op = tn_registry_literal(s, op_type), .op_type = op_type, .attrs = attrs};
  issue(s, &use, inputs, 1, &output);
  return output;
}

tn_status tn_op_call(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs, size_t output_count,
                     tn_tensor **outputs) {
  tn_op_use use = {.attrs = attrs};
  if (!op_type || (output_count && !outputs) || (inputs.count && !inputs.items) || (attrs.count && !attrs.items))
    tn_fail(s, TN_INVALID_ARGUMENT, "the op type, or an array of inputs, attrs or outputs, is NULL");
  else if (op_type[0] == '_')
    tn_fail(s, TN_NOT_FOUND, "there is no op '%s': names that start with '_' are for plans alone", op_type);
  else if (s)
    use.op = tn_registry_require(s, op_type);
  return tn_issue(s, &use, inputs, output_count, outputs);
}

tn_tensor *tn_op_apply(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs) {
  tn_tensor *output;
  tn_op_call(s, op_type, inputs, attrs, 1, &output);
  return output;
}

tn_tensor *tn_variable_read(tn_scope *s, tn_tensor *variable) {
  const tn_tensor *content = variable ? tn_tensor_content(variable) : NULL;
  if (s && content) {
    tn_attr dtype = tn_attr_type(NULL, content->dtype);
    tn_op_use use = tn_role_use(s->context, TN_ROLE_READ_VARIABLE, NULL, &dtype);
    tn_tensor *value;
    return issue(s, &use, TN_LIST(variable), 1, &value) ? NULL : value;
  }
  if (variable)
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s tensor is not a variable of a known type", tn_dtype_name(variable->dtype));
  else
    tn_fail_null(s, "the variable");
  tn_trace_spoil(s);
  return NULL;
}

tn_status tn_op_name_next(tn_scope *s, const char *name) {
  if (!s || !name) return tn_fail_null(s, "the name");
  tn_text *text = &s->work->next_name;
  text->length = 0;
  text->failed = false;
  tn_text_append(text, name, strlen(name));
  s->work->has_next_name = !text->failed && *name;
  return tn_text_status(s, text) ? tn_trace_spoil(s) : TN_OK;
}
