/* Runs the original graph on the user's data, for the ranges of INT8 and the values at the edges of engines. */
#include "executor/tensor/variable.h"
#include "ops/engine/convert.h"
#include "ops/engine/quantize.h"
#include <math.h>
#include <tenon/callback.h>

/* The runs assign these, so they neither change the program's variables nor undo what other threads do to them. */
typedef struct private_copy {
  tn_variable *variable;
  tn_tensor *handle;
} private_copy;

typedef struct observer {
  tn_converter *c;
  bool is_sample; /* else a batch of calibration */
  size_t number;
  TN_VECTOR(private_copy) copies;
  tn_table copy_table; /* by the address of a variable, or of its copy */
} observer;

static tn_status check_inputs(tn_scope *s, const tn_graph *graph, tn_list inputs, bool must_be_finite) {
  for (size_t i = 0; i < inputs.count; i++)
    if (!inputs.items || !tn_tensor_data(inputs.items[i]))
      return tn_fail(s, TN_INVALID_ARGUMENT, "input %zu is NULL, or has no data", i);
  TN_TRY(tn_graph_check_inputs(s, graph, inputs));
  for (size_t i = 0; must_be_finite && i < inputs.count; i++)
    for (size_t k = 0; tn_dtype_in(inputs.items[i]->dtype, TN_FLOATS) && k < inputs.items[i]->count; k++) {
      double value = tn_tensor_number(inputs.items[i], k);
      if (!isfinite(value))
        return tn_fail(s, TN_INVALID_ARGUMENT, "element %zu of input '%s' is %s, but must be finite", k,
                       graph->inputs.items[i].name, isnan(value) ? "NaN" : "infinite");
    }
  return TN_OK;
}

tn_status tn_converter_check_data(tn_converter *c, const tn_graph *graph) {
  const tn_convert_options *options = &c->options;
  for (size_t i = 0; i < options->calibration_count; i++)
    if (check_inputs(c->s, graph, options->calibration[i], true))
      return tn_fail_within(c->s, "calibration batch %zu", i);
  for (size_t i = 0; i < options->sample_count; i++)
    if (check_inputs(c->s, graph, options->samples[i], false)) return tn_fail_within(c->s, "sample %zu", i);
  return TN_OK;
}

static void widen(tn_observed *observed, const tn_tensor *value) {
  float low = INFINITY, high = -INFINITY;
  bool is_finite = true;
  for (const float *x = value->data, *end = x + value->count; x < end; x++) {
    low = *x < low ? *x : low;
    high = *x > high ? *x : high;
    is_finite &= isfinite(*x) != 0;
  }
  observed->low = fmin(observed->low, low);
  observed->high = fmax(observed->high, high);
  observed->is_not_finite |= !is_finite;
}

static uint64_t hash_of(const tn_variable *variable) { return tn_hash_mix(0, (uintptr_t)variable); }

static tn_status add_copy(tn_scope *s, observer *o, tn_tensor **handle) {
  tn_variable *variable = tn_variable_of(*handle);
  const tn_tensor *content = ((const tn_resource *)variable)->content;
  TN_TRY(tn_arena_hold(s, &o->c->arena, *handle)); /* so that its address is not used again */
  *handle =
      tn_arena_adopt(s, &o->c->arena, tn_variable_declare(s, content->dtype, content->shape, tn_tensor_name(content)));
  if (!*handle) return tn_failure(s);
  tn_tensor *value = tn_variable_load(variable);
  tn_status status = value ? tn_variable_store(s, tn_variable_of(*handle), value) : TN_OK;
  tn_release(value);
  TN_TRY(status);
  uint32_t index = (uint32_t)o->copies.count;
  TN_TRY(TN_PUSH(s, &o->copies, (private_copy){variable, *handle}));
  TN_TRY(tn_table_add(s, &o->copy_table, hash_of(variable), index));
  return tn_table_add(s, &o->copy_table, hash_of(tn_variable_of(*handle)), index);
}

/* Replaces the handle of a variable by that of its copy. */
static tn_status make_private(tn_scope *s, observer *o, tn_tensor **handle) {
  const tn_variable *variable = tn_variable_of(*handle);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&o->copy_table, hash_of(variable), &cursor, &index);) {
    const private_copy *copy = &o->copies.items[index];
    if (copy->variable != variable && tn_variable_of(copy->handle) != variable) continue;
    *handle = copy->handle;
    return TN_OK;
  }
  return add_copy(s, o, handle);
}

/* Every handle is the output of some node, also in a body, so no op ever reads an original's. */
static tn_status hide_variables(const tn_event *event, observer *o) {
  tn_list outputs = tn_event_outputs(event);
  bool has_variable = false;
  for (size_t i = 0; i < outputs.count; i++) has_variable |= tn_variable_of(outputs.items[i]) != NULL;
  if (!has_variable) return TN_OK;
  tn_scope *s = tn_event_scope(event);
  tn_tensor **items = s ? tn_allocate(s, outputs.count, sizeof *items) : NULL;
  if (!items) return TN_OUT_OF_MEMORY;
  tn_status status = TN_OK;
  for (size_t i = 0; !status && i < outputs.count; i++) {
    items[i] = outputs.items[i];
    if (tn_variable_of(items[i])) status = make_private(s, o, &items[i]);
  }
  if (!status) status = tn_event_set_outputs(event, (tn_list){outputs.count, items});
  tn_free(s->context, items);
  return status;
}

static tn_status note_values(const tn_event *event, const observer *o) {
  tn_converter *c = o->c;
  uint32_t index = 0;
  if (tn_event_graph(event) != c->flat) return TN_OK;
  bool is_found = false;
  for (size_t cursor = 0;
       !is_found && tn_table_next(&c->flat->names, tn_hash_text(tn_event_name(event)), &cursor, &index);)
    is_found = !strcmp(tn_flat_node(c, index)->use.name, tn_event_name(event));
  tn_list outputs = tn_event_outputs(event);
  for (uint32_t i = 0; is_found && i < outputs.count; i++) {
    tn_observed *observed = tn_observed_at(c, (tn_edge){index, i});
    const tn_tensor *value = outputs.items[i];
    if (!o->is_sample && value->dtype == TN_FLOAT32 && !observed->is_given &&
        !tn_is_constant_at(c, (tn_edge){index, i}))
      widen(observed, value);
    if (!o->is_sample || !observed->samples) continue;
    if (tn_arena_hold(tn_event_scope(event), &c->arena, value)) return TN_OUT_OF_MEMORY;
    observed->samples[o->number] = (tn_tensor *)value;
  }
  return TN_OK;
}

static tn_status on_after(const tn_event *event, void *user) {
  TN_TRY(hide_variables(event, user));
  return note_values(event, user);
}

static tn_status run_once(tn_converter *c, tn_scope *own, const observer *o, tn_list inputs) {
  TN_TRY(tn_scope_poll(c->s));
  tn_status status = tn_graph_call(own, c->flat, inputs, 0, NULL);
  if (status == TN_FAILED_PRECONDITION && o->is_sample && !c->options.is_static) {
    /* Such as a host node that is not bound yet. Only the report is the poorer for it. */
    c->options.sample_count = 0;
    c->sample_note = tn_arena_printf(c->s, &c->arena, "%s", tn_error_message(own));
    return c->sample_note ? TN_OK : tn_failure(c->s);
  }
  if (status)
    return tn_fail(c->s, status, "%s %zu: %s", o->is_sample ? "sample" : "calibration batch", o->number,
                   tn_error_message(own));
  tn_scope_reset(own);
  const tn_convert_options *options = &c->options;
  size_t done = o->number + 1 + (o->is_sample ? options->calibration_count : 0);
  if (options->progress) options->progress(done, options->calibration_count + options->sample_count, options->user);
  return TN_OK;
}

static tn_status run_all(tn_converter *c, tn_scope *own, observer *o) {
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = on_after;
  callback.user = o;
  if (!tn_callback_add(own, &callback)) return tn_fail_memory(c->s, sizeof callback);
  for (; o->number < c->options.calibration_count; o->number++)
    TN_TRY(run_once(c, own, o, c->options.calibration[o->number]));
  o->is_sample = true;
  for (o->number = 0; o->number < c->options.sample_count; o->number++)
    TN_TRY(run_once(c, own, o, c->options.samples[o->number]));
  return TN_OK;
}

/* On a scope of its own, so that the caller's callbacks see nothing. */
static tn_status run_apart(tn_converter *c) {
  observer o = {.c = c};
  tn_scope *own = tn_scope_new_led_by(c->s);
  tn_status status = own ? run_all(c, own, &o) : tn_fail_memory(c->s, sizeof *own);
  tn_scope_free(own);
  tn_free(c->s->context, o.copies.items);
  tn_table_free(c->s->context, &o.copy_table);
  return status;
}

static tn_status watch_edges(tn_converter *c, const tn_edge *edges, size_t count) {
  for (size_t i = 0; i < count; i++) {
    tn_observed *observed = tn_observed_at(c, edges[i]);
    if (!(observed->samples = tn_arena_zeroed(c->s, &c->arena, c->options.sample_count, sizeof *observed->samples)))
      return tn_failure(c->s);
  }
  return TN_OK;
}

static tn_status take_given_ranges(tn_converter *c) {
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    double range[2];
    if (!tn_read_fake_range(c->flat, tn_flat_node(c, i), range)) continue;
    tn_observed *observed = tn_observed_at(c, (tn_edge){i, 0});
    observed->low = range[0];
    observed->high = range[1];
    observed->is_given = true;
  }
  for (size_t i = 0; i < c->options.range_count; i++) {
    const tn_range *range = &c->options.ranges[i];
    uint32_t index = 0;
    TN_TRY(tn_converter_find(c, "the ranges", range->name, &index));
    if (!(range->low < range->high) || !isfinite((float)range->low) || !isfinite((float)range->high))
      return tn_fail(c->s, TN_INVALID_ARGUMENT, "the range of '%s' is from %g to %g, but must be finite and rising",
                     range->name, range->low, range->high);
    if (!tn_flat_node(c, index)->output_count)
      return tn_fail(c->s, TN_INVALID_ARGUMENT, "'%s' has a range, but no output", range->name);
    tn_observed *observed = tn_observed_at(c, (tn_edge){index, 0});
    observed->low = range->low;
    observed->high = range->high;
    observed->is_given = true;
  }
  return TN_OK;
}

static bool has_range(const tn_observed *observed) { return observed->low <= observed->high; }

static bool keeps_range(const tn_node *node) {
  const tn_layer_rule *rule = tn_layer_rule_for(node);
  return rule && (rule->family == TN_FAMILY_IDENTITY || rule->family == TN_FAMILY_RESHAPE ||
                  rule->family == TN_FAMILY_MOVE || rule->family == TN_FAMILY_POOL);
}

static void lend_range(const tn_observed *from, tn_observed *to) {
  if (!has_range(from) || to->is_given || (has_range(to) && !from->is_given)) return;
  to->low = from->low;
  to->high = from->high;
  to->is_given = from->is_given;
  to->is_not_finite = from->is_not_finite;
}

/* A range holds on both sides of the ops that only move elements, so it can be given for either. */
static void spread_ranges(const tn_converter *c) {
  for (uint32_t i = (uint32_t)c->flat->nodes.count; i-- > 0;) {
    const tn_node *node = tn_flat_node(c, i);
    if (keeps_range(node) && tn_layer_rule_for(node)->family != TN_FAMILY_POOL)
      lend_range(tn_observed_at(c, (tn_edge){i, 0}), tn_observed_at(c, node->inputs[0]));
  }
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    const tn_node *node = tn_flat_node(c, i);
    tn_observed bound = {.low = tn_node_is(node, "Tanh") ? -1 : 0, .high = tn_node_is(node, "Relu6") ? 6 : 1};
    if (keeps_range(node))
      lend_range(tn_observed_at(c, node->inputs[0]), tn_observed_at(c, (tn_edge){i, 0}));
    else if (tn_node_is(node, "Relu6") || tn_node_is(node, "Tanh") || tn_node_is(node, "Sigmoid") ||
             tn_node_is(node, "Softmax"))
      lend_range(&bound, tn_observed_at(c, (tn_edge){i, 0}));
  }
}

static tn_status require_ranges(const tn_converter *c) {
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    if (!c->nodes[i].rule || c->nodes[i].rule->family != TN_FAMILY_PRODUCT) continue;
    const tn_node *node = tn_flat_node(c, i);
    const tn_observed *input = tn_observed_at(c, node->inputs[0]);
    const char *name = tn_flat_node(c, node->inputs[0].node)->use.name;
    if (input->is_not_finite)
      return tn_fail(c->s, TN_INVALID_ARGUMENT, "calibration gives NaN or infinity in '%s', which '%s' reads", name,
                     node->use.name);
    if (input->low == 0 && input->high == 0)
      return tn_fail(
          c->s, TN_INVALID_ARGUMENT,
          "calibration gives only zeros in '%s', which '%s' reads; calibrate with typical data, or give its range",
          name, node->use.name);
    if (!has_range(input))
      return tn_fail(c->s, TN_INVALID_ARGUMENT,
                     "int8 needs the range of '%s', which '%s' reads; give it, or data to calibrate with", name,
                     node->use.name);
  }
  return TN_OK;
}

tn_status tn_converter_observe(tn_converter *c) {
  TN_TRY(take_given_ranges(c));
  if (!c->segments.count) return TN_OK;
  for (size_t i = 0; i < c->segments.count; i++) {
    const tn_segment *segment = &c->segments.items[i];
    TN_TRY(watch_edges(c, segment->inputs, segment->input_count));
    TN_TRY(watch_edges(c, segment->outputs, segment->output_count));
  }
  if (c->options.calibration_count || c->options.sample_count) TN_TRY(run_apart(c));
  if (c->options.precision != TN_PRECISION_INT8) return TN_OK;
  spread_ranges(c);
  return require_ranges(c);
}
