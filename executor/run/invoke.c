/* Calling a graph. */
#include "executor/run/plan_cache.h"
#include "executor/run/trace.h"
#include <string.h>

enum { RESULTS_ON_STACK = 8 };

static inline tn_status run_recent(tn_scope *s, tn_recent_plan *recent, tn_list inputs, tn_tensor **results) {
  recent->is_running = true;
  tn_status status = tn_frame_run(s, recent->frame, inputs.items, results);
  recent->is_running = false;
  if (TN_UNLIKELY(recent->is_forgotten)) tn_recent_plan_free(s->context, recent);
  return status;
}

static tn_status check_inputs(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  for (size_t i = 0; i < inputs.count; i++) {
    if (!inputs.items[i]) return tn_fail_null(s, "an input");
    if (inputs.items[i]->data) continue;
    tn_fail_not_concrete(s, inputs.items[i], i);
    return tn_fail_within(s, "'%s'", graph->name);
  }
  return tn_graph_check_inputs(s, graph, inputs);
}

static tn_status find_and_run(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_watchers *watchers, uint64_t mask,
                              tn_tensor **results) {
  tn_recent_plan *recent = tn_recent_plan_for(s, graph, inputs, watchers, mask);
  return recent ? run_recent(s, recent, inputs, results) : tn_failure(s);
}

/* Runs the `end` hooks; if one fails, the results are dropped. */
static tn_status announce_end(tn_event *event, uint64_t mask, tn_status status) {
  if (!status) {
    event->has_outputs = true;
    status = tn_event_announce(event, TN_END, &mask);
    if (!status) return TN_OK;
    for (size_t i = 0; i < event->output_count; i++) tn_recycle(event->scope, event->outputs[i]);
    event->has_outputs = false;
  }
  tn_event_announce_failure(event, TN_END, mask, status);
  return status;
}

static __attribute__((noinline)) tn_status run_unprepared(tn_scope *s, const tn_graph *graph, tn_list inputs,
                                                          tn_tensor **results) {
  TN_TRY(check_inputs(s, graph, inputs));
  if (!s->work->watchers) return find_and_run(s, graph, inputs, NULL, 0, results);
  tn_renew_lent(inputs);
  char *mark = s->work->temporary.next;
  tn_watchers *watchers = tn_watchers_retain(s->work->watchers);
  uint64_t mask = tn_watchers_from(watchers, s->work->first_watcher), not_begun = mask;
  for (uint64_t left = mask; left; left &= left - 1) watchers->items[__builtin_ctzll(left)]->filter = 0;
  tn_event event = {.scope = s,
                    .watchers = watchers,
                    .use = &(tn_op_use){.op_type = "Call", .name = graph->name},
                    .inputs = inputs,
                    .outputs = results,
                    .output_count = graph->outputs.count,
                    .graph = graph};
  tn_status status = tn_event_announce(&event, TN_BEGIN, &not_begun);
  if (status)
    mask &= tn_watchers_from(watchers, 0) & ~tn_watchers_from(watchers, event.watcher->serial);
  else
    status = find_and_run(s, graph, inputs, watchers, mask & tn_watchers_from(watchers, 0), results);
  status = announce_end(&event, mask, status);
  tn_watchers_release(watchers);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

/* Stores all the graph's outputs, which the caller owns. */
static inline tn_status run(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_tensor **results) {
  TN_TRY(tn_scope_descend(s));
  tn_workspace *work = s->work;
  uint64_t outer_call = work->call;
  work->call = ++work->calls_made;
  work->has_next_name = false;
  tn_recent_plan *last = work->recent_plans[0];
  tn_status status = TN_LIKELY(last && last->frame && !work->watchers && tn_recent_plan_serves(last, graph, 0, inputs))
                         ? run_recent(s, last, inputs, results)
                         : run_unprepared(s, graph, inputs, results);
  work->call = outer_call;
  work->depth--;
  return status;
}

/* Stores the first `count` outputs, which the caller owns. */
static inline tn_status run_for_first(tn_scope *s, const tn_graph *graph, tn_list inputs, size_t count,
                                      tn_tensor **outputs) {
  size_t all = graph->outputs.count;
  if (TN_UNLIKELY(count > all))
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' gives %zu output%s, not %zu", graph->name, all, all == 1 ? "" : "s",
                   count);
  /* Not straight into `outputs`: that may be the array of the inputs, which hooks still read at the end. */
  char *mark = s->work->temporary.next;
  tn_tensor *few[RESULTS_ON_STACK];
  tn_tensor **results = all <= RESULTS_ON_STACK ? few : tn_arena_allocate(s, &s->work->temporary, all, sizeof *results);
  tn_status status = results ? run(s, graph, inputs, results) : tn_failure(s);
  for (size_t i = 0; !status && i < all; i++) {
    if (i < count)
      outputs[i] = results[i];
    else
      tn_recycle(s, results[i]);
  }
  if (TN_UNLIKELY(results != few)) tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

static __attribute__((noinline)) tn_status trace_call(tn_scope *s, const tn_graph *graph, tn_list inputs,
                                                      size_t output_count, tn_tensor **outputs) {
  char *mark = s->work->temporary.next;
  tn_dtype *dtypes = tn_arena_allocate(s, &s->work->temporary, graph->outputs.count, sizeof *dtypes);
  if (!dtypes) return tn_trace_spoil(s);
  for (size_t i = 0; i < graph->outputs.count; i++) dtypes[i] = graph->outputs.items[i].spec->dtype;
  tn_attr attrs[] = {tn_attr_graph(NULL, (tn_graph *)graph),
                     tn_attr_list(NULL, TN_ATTR_TYPE, graph->outputs.count, dtypes)};
  tn_role role = graph->is_stateful ? TN_ROLE_STATEFUL_CALL : TN_ROLE_STATELESS_CALL;
  tn_op_use use = tn_role_use(s->context, role, s->trace->copying ? NULL : graph->name, attrs);
  tn_status status = tn_issue(s, &use, inputs, output_count, outputs);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

tn_status tn_graph_call(tn_scope *s, const tn_graph *graph, tn_list inputs, size_t output_count, tn_tensor **outputs) {
  tn_status status;
  if (TN_UNLIKELY(!s || !graph || (output_count && !outputs))) {
    tn_fail_null(s, graph ? "the array of outputs" : "the graph");
    status = tn_trace_spoil(s);
  } else if (TN_UNLIKELY(s->trace)) {
    status = trace_call(s, graph, inputs, output_count, outputs);
  } else {
    status = run_for_first(s, graph, inputs, output_count, outputs);
    if (TN_LIKELY(!status)) status = tn_scope_adopt_all(s, output_count, outputs);
  }
  for (size_t i = 0; TN_UNLIKELY(status) && outputs && i < output_count; i++) outputs[i] = NULL;
  return status;
}

tn_tensor *tn_graph_apply(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  tn_tensor *output = NULL;
  tn_graph_call(s, graph, inputs, 1, &output);
  return output;
}

static tn_status check_buffer(tn_scope *s, const tn_graph *graph, size_t i, const tn_tensor *output, tn_buffer buffer) {
  const char *name = graph->outputs.items[i].name;
  if (!tn_dtype_in(output->dtype, TN_PLAIN))
    return tn_fail(s, TN_INVALID_ARGUMENT, "output '%s' of '%s' is %s, which a buffer cannot hold", name, graph->name,
                   tn_dtype_name(output->dtype));
  if (!tn_shape_is_known(output->shape) || (buffer.bytes == tn_tensor_bytes(output) && (buffer.data || !buffer.bytes)))
    return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "output '%s' of '%s' is %s%s and needs a buffer of %zu bytes, not %zu", name,
                 graph->name, tn_dtype_name(output->dtype), TN_SHAPE_TEXT(output->shape), tn_tensor_bytes(output),
                 buffer.data ? buffer.bytes : 0);
}

/* Whether a result lies in the memory of one of the first `count` buffers, as an input that is passed on may. */
static bool lies_in(const tn_tensor *result, const tn_buffer *buffers, size_t count) {
  uintptr_t begin = (uintptr_t)result->data, end = begin + tn_tensor_bytes(result);
  for (size_t i = 0; (result->is_lent || result->owner) && i < count; i++)
    if (begin < (uintptr_t)buffers[i].data + buffers[i].bytes && (uintptr_t)buffers[i].data < end) return true;
  return false;
}

tn_status tn_graph_call_into(tn_scope *s, const tn_graph *graph, tn_list inputs, size_t output_count,
                             const tn_buffer *outputs) {
  if (!s || !graph || (output_count && !outputs)) return tn_fail_null(s, graph ? "the array of buffers" : "the graph");
  if (s->trace) {
    tn_fail(s, TN_FAILED_PRECONDITION, "'%s' cannot write to buffers while tracing; use tn_graph_call", graph->name);
    return tn_trace_spoil(s);
  }
  /* What is known to be wrong is refused before any effect happens. */
  for (size_t i = 0; i < TN_MIN(output_count, graph->outputs.count); i++)
    TN_TRY(check_buffer(s, graph, i, graph->outputs.items[i].spec, outputs[i]));
  char *mark = s->work->temporary.next;
  tn_tensor **results = tn_arena_allocate(s, &s->work->temporary, output_count, sizeof *results);
  tn_status status = results ? run_for_first(s, graph, inputs, output_count, results) : tn_failure(s);
  size_t made = status ? 0 : output_count;
  for (size_t i = 0; !status && i < made; i++) status = check_buffer(s, graph, i, results[i], outputs[i]);
  for (size_t i = 1; !status && i < made; i++)
    if (lies_in(results[i], outputs, i)) status = tn_tensor_detach(s, &results[i]);
  for (size_t i = 0; i < made; i++) {
    if (!status && outputs[i].bytes) memmove(outputs[i].data, results[i]->data, outputs[i].bytes);
    tn_recycle(s, results[i]);
  }
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}
