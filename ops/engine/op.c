/* The op TenonEngine. Its attrs are a file format, which docs/engines.md describes. */
#include "executor/graph/lowering.h"
#include "ops/builtin.h"
#include "ops/engine/engine.h"
#include <inttypes.h>
#include <math.h>

typedef struct engine_params {
  tn_engine engine;
  tn_engine_cache *cache;
  const tn_build *build;            /* NULL unless the shapes are fixed */
  tn_build watched;                 /* its copy, with a plan for the callbacks that see its steps */
  tn_plan *fallback;                /* NULL if only the guard can make it run */
  _Atomic(tn_plan *) late_fallback; /* made when that first happens, so that weights are not packed twice for nothing */
  bool is_opened;
} engine_params;

static const tn_attr *attr_of(const tn_op_use *use, const char *name) {
  const tn_attr *attr = tn_attrs_find(use->attrs, name);
  return attr ? attr : &tn_op_attr_def(use->op, name)->value;
}

static tn_status check_ranges(tn_scope *s, const tn_attr *ranges, size_t count) {
  if (ranges->count != 2 * count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr %s has %zu values, but must have %zu", ranges->name, ranges->count,
                   2 * count);
  for (size_t i = 0; i < ranges->count; i++)
    if (!isfinite((float)ranges->as.reals[i]))
      return tn_fail(s, TN_INVALID_ARGUMENT, "attr %s holds %g, which is not finite", ranges->name,
                     ranges->as.reals[i]);
  return TN_OK;
}

static tn_status check_fallback(tn_scope *s, const tn_graph *fallback) {
  bool is_float = fallback->inputs.count > 0;
  for (size_t i = 0; i < fallback->inputs.count; i++) is_float &= fallback->inputs.items[i].spec->dtype == TN_FLOAT32;
  for (size_t i = 0; i < fallback->outputs.count; i++) is_float &= fallback->outputs.items[i].spec->dtype == TN_FLOAT32;
  if (is_float && !fallback->is_stateful && !fallback->nesting) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "the fallback '%s' must take and give float32, with no effects and no bodies",
                 fallback->name);
}

tn_status tn_engine_read(tn_scope *s, const tn_op_use *use, tn_engine *engine) {
  *engine = (tn_engine){.name = use->name ? use->name : "",
                        .commons = use->op->def.user,
                        .fallback = attr_of(use, "fallback")->as.graph,
                        .backend = attr_of(use, "backend")->as.string.bytes,
                        .is_static = attr_of(use, "is_static")->as.boolean,
                        .max_batch = attr_of(use, "max_batch")->as.integer,
                        .max_shapes = attr_of(use, "max_shapes")->as.integer,
                        .max_workspace = attr_of(use, "max_workspace")->as.integer,
                        .shapes = attr_of(use, "shapes"),
                        .input_ranges = attr_of(use, "input_ranges"),
                        .node_ranges = attr_of(use, "node_ranges"),
                        .range_names = attr_of(use, "range_names")};
  int64_t version = attr_of(use, "version")->as.integer;
  if (version != TN_ENGINE_VERSION)
    return tn_fail(s, TN_UNSUPPORTED, "the engine has version %" PRId64 ", and this library reads version %d", version,
                   TN_ENGINE_VERSION);
  while (!tn_attr_is(attr_of(use, "precision"), tn_precision_name(engine->precision))) engine->precision++;
  TN_TRY(check_fallback(s, engine->fallback));
  size_t input_count = engine->fallback->inputs.count;
  if (engine->max_batch < 0 || engine->max_shapes < 0 || engine->max_workspace < 0)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the attrs max_batch, max_shapes and max_workspace must not be negative");
  if (engine->shapes->count % input_count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr shapes has %zu values, which is no multiple of the %zu inputs",
                   engine->shapes->count, input_count);
  for (size_t i = 0; i < engine->shapes->count; i++)
    if (!tn_shape_is_known(engine->shapes->as.shapes[i]))
      return tn_fail(s, TN_INVALID_ARGUMENT, "attr shapes holds %s, which is not fully known",
                     TN_SHAPE_TEXT(engine->shapes->as.shapes[i]));
  TN_TRY(check_ranges(s, engine->input_ranges, engine->precision == TN_PRECISION_INT8 ? input_count : 0));
  return check_ranges(s, engine->node_ranges, engine->range_names->count);
}

static bool has_known_shapes(const tn_call *call) {
  for (size_t i = 0; i < call->input_count; i++)
    if (!tn_shape_is_known(call->inputs[i]->shape)) return false;
  return true;
}

static tn_status find_cache(tn_call *call, engine_params *params) {
  if (!params->cache) params->cache = tn_engine_cache_of(call->scope, &params->engine, call->use->attrs);
  return params->cache ? TN_OK : tn_call_status(call);
}

static tn_status acquire(tn_call *call, engine_params *params, tn_list inputs, const tn_build **build) {
  TN_TRY(find_cache(call, params));
  return tn_engine_acquire(call->scope, &params->engine, params->cache, inputs, build);
}

static tn_status build_listed_shapes(tn_call *call, engine_params *params) {
  tn_scope *s = call->scope;
  const tn_attr *shapes = params->engine.shapes;
  if (!shapes->count || !tn_backend_for(s->context, params->engine.backend, params->engine.precision)) return TN_OK;
  tn_tensor **specs = tn_call_memory(call, shapes->count, sizeof *specs);
  if (!specs) return tn_call_status(call);
  for (size_t i = 0; i < shapes->count; i++) {
    specs[i] = tn_arena_adopt(s, call->arena, tn_spec_new(s, TN_FLOAT32, shapes->as.shapes[i], NULL, NULL));
    if (!specs[i]) return tn_call_status(call);
  }
  const tn_build *build;
  for (size_t i = 0; i < shapes->count; i += call->input_count)
    TN_TRY(acquire(call, params, (tn_list){call->input_count, specs + i}, &build));
  return TN_OK;
}

/* Where nobody watches, a fallback that is sure to run takes the engine's place, and so costs nothing. */
static tn_status offer_fallback(tn_call *call, engine_params *params) {
  if (!call->findings->may_inline || call->scope->work->watchers || !has_known_shapes(call) ||
      atomic_load(&params->engine.commons->are_required))
    return TN_OK;
  const tn_build *build = NULL;
  TN_TRY(acquire(call, params, tn_call_inputs(call), &build));
  if (build && !build->executable) call->findings->body = params->engine.fallback;
  return TN_OK;
}

static tn_status set_outputs(tn_call *call, const tn_graph *like) {
  for (size_t i = 0; i < call->output_count; i++)
    TN_TRY(tn_call_set_shape(call, i, like->outputs.items[i].spec->shape));
  return TN_OK;
}

static tn_status check_engine(tn_call *call) {
  engine_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  TN_TRY(tn_engine_read(call->scope, call->use, &params->engine));
  const tn_graph *fallback = params->engine.fallback;
  TN_TRY(tn_graph_check_inputs(call->scope, fallback, tn_call_inputs(call)));
  if (fallback->outputs.count != call->output_count)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the fallback gives %zu outputs, but must give %zu",
                        fallback->outputs.count, call->output_count);
  if (!call->findings) return set_outputs(call, fallback);
  if (!call->findings->is_lowering) {
    TN_TRY(build_listed_shapes(call, params));
    if (!has_known_shapes(call)) return set_outputs(call, fallback);
  } else {
    TN_TRY(offer_fallback(call, params));
  }
  tn_graph *special = tn_graph_specialize(call->scope, fallback, tn_call_inputs(call));
  tn_status status = special ? set_outputs(call, special) : tn_call_status(call);
  tn_release(special);
  return status;
}

static void release_late_fallback(void *params) { tn_release(atomic_load(&((engine_params *)params)->late_fallback)); }

static tn_status show_steps(tn_call *call, engine_params *params) {
  tn_plan *plan = params->build->executable;
  TN_TRY(tn_call_watch_plan(call, params->build->quantized, tn_call_inputs(call), &plan));
  params->watched = *params->build;
  params->watched.executable = plan;
  params->build = &params->watched;
  return TN_OK;
}

static tn_status prepare_engine(tn_call *call) {
  engine_params *params = call->params;
  params->is_opened = tn_call_opens_bodies(call);
  if (!params->is_opened) {
    TN_TRY(find_cache(call, params));
    if (has_known_shapes(call)) TN_TRY(acquire(call, params, tn_call_inputs(call), &params->build));
  }
  if (params->build && params->build->quantized) TN_TRY(show_steps(call, params));
  if (params->build && params->build->executable)
    return tn_arena_defer(call->scope, call->arena, params, release_late_fallback);
  params->fallback = tn_call_plan_body(call, "fallback", 0, tn_call_inputs(call));
  return params->fallback ? TN_OK : tn_call_status(call);
}

static tn_plan *late_fallback(tn_call *call, engine_params *params) {
  tn_plan *plan = atomic_load(&params->late_fallback), *none = NULL;
  if (plan) return plan;
  tn_list specs = tn_engine_specs(call->scope, call->arena, tn_call_inputs(call));
  plan = specs.items ? tn_call_plan_body(call, "fallback", 0, specs) : NULL;
  if (plan && !atomic_compare_exchange_strong(&params->late_fallback, &none, tn_retain(plan))) tn_release(plan);
  return plan;
}

static tn_status run_fallback(tn_call *call, engine_params *params) {
  TN_TRY(tn_graph_check_inputs(call->scope, params->engine.fallback, tn_call_inputs(call)));
  tn_plan *plan = params->fallback ? params->fallback : late_fallback(call, params);
  tn_frame *frame = plan ? tn_frame_take(call->scope, plan) : NULL;
  if (!frame) return tn_call_status(call);
  tn_status status = tn_frame_run_body(call->scope, frame, call->inputs, call->outputs);
  tn_frame_return(frame);
  return status;
}

static void drop_outputs(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++) {
    tn_recycle(call->scope, call->outputs[i]);
    call->outputs[i] = NULL;
  }
}

static tn_status run_engine(tn_call *call) {
  engine_params *params = call->params;
  const tn_build *build = params->build;
  drop_outputs(call); /* outside a plan, `check` has left specs there */
  if (params->is_opened) return run_fallback(call, params);
  if (!build) TN_TRY(tn_engine_acquire(call->scope, &params->engine, params->cache, tn_call_inputs(call), &build));
  if (build->executable) {
    bool passed;
    TN_TRY(tn_build_run(call->scope, build, tn_call_inputs(call), call->outputs, &passed));
    if (passed) return TN_OK;
    drop_outputs(call);
  } else if (!build->guard.never_passes && atomic_load(&params->engine.commons->are_required)) {
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "engines are required, but the fallback would run: %s",
                        build->reason);
  }
  return run_fallback(call, params);
}

tn_status tn_register_engine_ops(tn_scope *s) {
  tn_op_def def = {.name = TN_ENGINE_OP,
                   .inputs = "inputs: N * float32",
                   .outputs = "outputs: output_count * float32",
                   .attrs = "N: int, output_count: int, version: int, fallback: graph, backend: string = '', "
                            "precision: {'fp32', 'fp16', 'bf16', 'int8'} = 'fp32', is_static: bool = false, "
                            "shapes: list(shape) = [], max_shapes: int = 16, max_batch: int = 0, "
                            "max_workspace: int = 0, input_ranges: list(float) = [], range_names: list(string) = [], "
                            "node_ranges: list(float) = []",
                   .flags = TN_OP_ANY_SHAPES | TN_OP_MAKES_OUTPUTS | TN_OP_CLOSED_BODIES,
                   .check = check_engine,
                   .prepare = prepare_engine,
                   .kernel = run_engine,
                   .user = tn_engine_commons_new(s)};
  return def.user ? tn_op_register_all(s, &def, 1) : tn_failure(s);
}

static size_t count_in_bodies(const tn_attr *attr) {
  size_t count = 0;
  for (size_t i = 0; attr->kind == TN_ATTR_GRAPH && i < attr->count; i++)
    count += tn_graph_engine_count(((tn_graph *const *)tn_attr_values(attr))[i]);
  return count;
}

size_t tn_graph_engine_count(const tn_graph *graph) {
  size_t count = 0;
  for (size_t i = 0; graph && graph->nesting && i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    count += tn_node_is(node, TN_ENGINE_OP);
    for (size_t k = 0; k < node->use.attrs.count; k++) count += count_in_bodies(&node->use.attrs.items[k]);
  }
  return count;
}
