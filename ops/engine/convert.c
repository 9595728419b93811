/* tn_graph_convert: its options, and its stages in order. */
#include "ops/engine/convert.h"
#include "executor/base/sized.h"

enum { DEFAULT_MIN_NODES = 2, DEFAULT_MAX_SHAPES = 16, DEFAULT_MAX_BATCH = 32 };

static tn_status check_options(tn_scope *s, const tn_convert_options *o) {
  if (!tn_precision_name(o->precision)) return tn_fail(s, TN_INVALID_ARGUMENT, "%d is no precision", (int)o->precision);
  if ((o->keep_fp32.count && !o->keep_fp32.items) || (o->calibration_count && !o->calibration) ||
      (o->range_count && !o->ranges) || (o->sample_count && !o->samples) || (o->limit_count && !o->limits) ||
      (o->peer_count && !o->peers))
    return tn_fail(s, TN_INVALID_ARGUMENT, "a list in the options has a count, but is NULL");
  for (size_t i = 0; i < o->peer_count; i++)
    if (!tn_object_as(o->peers[i], &tn_graph_class)) return tn_fail_null(s, "a peer");
  bool has_ranges = o->calibration_count || o->range_count;
  if (o->precision == TN_PRECISION_INT8 && !has_ranges)
    return tn_fail(s, TN_INVALID_ARGUMENT, "int8 needs data to calibrate with, or ranges");
  if (o->precision != TN_PRECISION_INT8 && has_ranges)
    return tn_fail(s, TN_INVALID_ARGUMENT, "calibration and ranges are for int8, but the precision is %s",
                   tn_precision_name(o->precision));
  if (o->max_batch < 0) return tn_fail(s, TN_INVALID_ARGUMENT, "max_batch must not be negative");
  if (!o->has_implicit_batch && (o->max_batch || o->limit_count))
    return tn_fail(s, TN_INVALID_ARGUMENT, "a maximum batch needs an implicit batch (has_implicit_batch)");
  return TN_OK;
}

static tn_status read_options(tn_scope *s, const tn_convert_options *given, tn_convert_options *o) {
  if (given) TN_TRY(TN_STRUCT_READ(s, tn_convert_options, o, given));
  TN_TRY(check_options(s, o));
  if (!o->backend) o->backend = "";
  if (!o->min_nodes) o->min_nodes = DEFAULT_MIN_NODES;
  if (!o->max_batch) o->max_batch = DEFAULT_MAX_BATCH;
  o->max_shapes = o->max_shapes ? TN_MIN(o->max_shapes, (size_t)INT64_MAX) : DEFAULT_MAX_SHAPES;
  o->max_workspace = TN_MIN(o->max_workspace, (size_t)INT64_MAX);
  return TN_OK;
}

static tn_status convert(tn_converter *c, const tn_graph *graph, tn_graph *converted, tn_convert_report *report) {
  c->is_own = tn_backend_for(c->s->context, c->options.backend, c->options.precision) == &tn_own_backend;
  if (c->is_own) c->options.backend = tn_own_backend.name;
  TN_TRY(tn_converter_check_data(c, graph));
  TN_TRY(tn_converter_flatten(c, graph));
  TN_TRY(tn_converter_judge(c));
  TN_TRY(tn_converter_segment(c));
  TN_TRY(tn_converter_observe(c));
  return tn_converter_emit(c, converted, report);
}

tn_graph *tn_graph_convert(tn_scope *s, const tn_graph *graph, const tn_convert_options *options,
                           const tn_convert_report **report) {
  if (report) *report = NULL;
  if (!s || !tn_object_as(graph, &tn_graph_class)) {
    tn_fail_null(s, "the graph");
    return NULL;
  }
  tn_converter c = {.s = s};
  tn_graph *converted = read_options(s, options, &c.options) ? NULL : tn_graph_new(s, graph->name);
  if (!converted) return NULL;
  /* Ops that a kernel issues while it is folded must fire no hook. */
  uint64_t first_watcher = s->work->first_watcher;
  s->work->first_watcher = UINT64_MAX;
  tn_convert_report *made = tn_arena_zeroed(s, &converted->arena, 1, sizeof *made);
  tn_status status = made ? convert(&c, graph, converted, made) : tn_failure(s);
  s->work->first_watcher = first_watcher;
  tn_assignments_free(s->context, &c.assigned);
  tn_free(s->context, c.segments.items);
  tn_arena_free(s->context, &c.arena);
  if (status) {
    tn_release(converted);
    return NULL;
  }
  if (!tn_scope_adopt(s, converted)) return NULL;
  if (report) *report = made;
  return converted;
}
