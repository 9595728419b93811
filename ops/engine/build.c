/* Making and running an engine for one set of shapes. */
#include "executor/graph/lowering.h"
#include "executor/run/steps.h"
#include "ops/engine/quantize.h"

static tn_status keep_output_shapes(tn_scope *s, tn_arena *arena, const tn_graph *special, tn_build *build) {
  tn_shape *shapes = tn_arena_allocate(s, arena, special->outputs.count, sizeof *shapes);
  if (!shapes) return tn_failure(s);
  for (size_t i = 0; i < special->outputs.count; i++) {
    tn_shape shape = special->outputs.items[i].spec->shape;
    shapes[i] = (tn_shape){shape.rank, tn_arena_copy(s, arena, shape.dims, (size_t)shape.rank, sizeof *shape.dims)};
    if (!shapes[i].dims) return tn_failure(s);
  }
  build->output_shapes = shapes;
  build->output_count = special->outputs.count;
  return TN_OK;
}

static tn_status limit_workspace(tn_scope *s, const tn_engine *engine, size_t bytes) {
  size_t limit = s->context->options.max_bytes;
  if (engine->max_workspace) limit = TN_MIN(limit, (size_t)engine->max_workspace);
  if (bytes <= limit) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "it needs %zu bytes of workspace, and the limit is %zu", bytes, limit);
}

static tn_status build_plan(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list inputs, tn_build *build) {
  build->guard.never_passes = engine->precision != TN_PRECISION_INT8; /* the fallback is the same kernels */
  if (build->guard.never_passes) return TN_OK;
  tn_list specs = tn_engine_specs(s, arena, inputs);
  const tn_graph *quantized;
  TN_TRY(specs.items ? tn_engine_quantize(s, arena, engine, specs, &quantized) : tn_failure(s));
  tn_plan *plan = tn_arena_adopt(s, arena, tn_plan_new(s, quantized, specs, NULL, 0));
  if (!plan) return tn_failure(s);
  tn_plan_memory(plan, &build->workspace, &(size_t){0});
  TN_TRY(limit_workspace(s, engine, build->workspace));
  build->output_count = quantized->outputs.count;
  build->executable = plan;
  build->quantized = quantized;
  return TN_OK;
}

static tn_status build_network(tn_scope *s, tn_arena *arena, const tn_engine *engine, const tn_network *network,
                               tn_build *build) {
  const tn_backend *backend = build->backend;
  void *executable = NULL;
  uint64_t serial = s->work->error_serial;
  tn_status status = backend->build(s, network, &executable, &build->workspace, backend->user);
  if (status) return tn_fail_unexplained(s, status, serial, "the back end");
  if (!executable) return tn_fail(s, TN_FAILED_PRECONDITION, "the back end gave no executable");
  TN_TRY(tn_arena_defer(s, arena, executable, backend->release));
  size_t bytes = build->workspace;
  for (size_t i = build->output_count; i < network->output_count; i++)
    bytes += network->values[network->outputs[i]].count * sizeof(float);
  TN_TRY(limit_workspace(s, engine, bytes));
  build->executable = executable;
  return TN_OK;
}

tn_status tn_build_make(tn_scope *s, tn_arena *arena, const tn_engine *engine, const tn_backend *backend,
                        tn_list inputs, tn_build *build) {
  *build = (tn_build){.backend = backend};
  if (backend == &tn_own_backend) return build_plan(s, arena, engine, inputs, build);
  tn_arena scratch = {0};
  tn_network network = {0};
  const tn_graph *special = NULL;
  tn_status status = tn_network_make(s, &scratch, engine, inputs, &network, &special, &build->guard);
  if (!status) status = keep_output_shapes(s, arena, special, build);
  if (!status) status = tn_guard_make(s, arena, &scratch, &network, &build->guard);
  if (!status && !build->guard.never_passes) status = build_network(s, arena, engine, &network, build);
  tn_arena_free(s->context, &scratch);
  return status;
}

static tn_status run_with_memory(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs,
                                 bool *passed) {
  tn_arena *temporary = &s->work->temporary;
  const tn_guard *guard = &build->guard;
  float **data = tn_arena_allocate(s, temporary, guard->count, sizeof *data);
  void *workspace = tn_arena_allocate(s, temporary, TN_MAX(build->workspace, (size_t)TN_ALIGNMENT), 1);
  if (!data || !workspace) return tn_failure(s);
  for (size_t i = 0; i < inputs.count; i++) data[i] = inputs.items[i]->data;
  if (!tn_guard_passes(s->context, guard, data, 0, inputs.count)) return TN_OK;
  for (size_t i = 0; i < build->output_count; i++) {
    tn_recycle(s, outputs[i]);
    if (!(outputs[i] = tn_tensor_new(s, TN_FLOAT32, build->output_shapes[i]))) return tn_failure(s);
    data[inputs.count + i] = outputs[i]->data;
  }
  for (size_t i = inputs.count + build->output_count; i < guard->count; i++)
    if (!(data[i] = tn_arena_allocate(s, temporary, guard->values[i].count, sizeof(float)))) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  tn_status status =
      build->backend->run(s, build->executable, (const float *const *)data, data + inputs.count, workspace);
  if (status) return tn_fail_unexplained(s, status, serial, "the back end");
  *passed = tn_guard_passes(s->context, guard, data, inputs.count, guard->count);
  return TN_OK;
}

/* A failure is for the fallback to report, if it fails too. An output may be amiss only for being made of rounded
 * values, as a quotient is. */
static tn_status run_plan(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs, bool *passed) {
  tn_frame *frame = tn_frame_take(s, build->executable);
  if (!frame) return tn_failure(s);
  tn_saved_error error;
  tn_error_save(s, &error);
  tn_status status = tn_frame_run_body(s, frame, inputs.items, outputs);
  tn_frame_return(frame);
  if (status && !tn_stops_lowering(status)) {
    tn_error_restore(s, &error);
    return TN_OK;
  }
  tn_error_drop(&error);
  *passed = !status;
  tn_hazard_finder find = *TN_SIMD_PICK(s->context, tn_find_hazards);
  for (size_t i = 0; *passed && i < build->output_count; i++)
    *passed = !(find(outputs[i]->data, outputs[i]->count) & TN_HAZARD_LARGE);
  return status;
}

tn_status tn_build_run(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs, bool *passed) {
  *passed = false;
  if (build->guard.never_passes) return TN_OK;
  if (build->backend == &tn_own_backend) return run_plan(s, build, inputs, outputs, passed);
  char *mark = s->work->temporary.next;
  tn_status status = run_with_memory(s, build, inputs, outputs, passed);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}
