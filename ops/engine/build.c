/* Making, running and timing an engine for one set of shapes. */
#include "executor/run/steps.h"
#include "ops/engine/engine.h"
#include <inttypes.h>
#include <math.h>
#include <time.h>

/* A race has at least the first number of turns, and goes on to the second while it has not lasted too long. */
enum { LEAST_TURNS = 3, MOST_TURNS = 40 };
static const double LONGEST_RACE = 0.05, NEEDED_RATIO = 0.95, HOPELESS_RATIO = 1.5;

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

static tn_status build_network(tn_scope *s, tn_arena *arena, const tn_engine *engine, const tn_network *network,
                               tn_build *build) {
  const tn_backend *backend = build->backend;
  void *executable = NULL;
  uint64_t serial = s->work->error_serial;
  tn_status status = backend->build(s, network, &executable, &build->workspace, backend->user);
  if (status) return tn_fail_unexplained(s, status, serial, "the back end");
  if (!executable) return tn_fail(s, TN_FAILED_PRECONDITION, "the back end gave no executable");
  TN_TRY(tn_arena_defer(s, arena, executable, backend->release));
  size_t limit = s->context->options.max_bytes;
  if (engine->max_workspace) limit = TN_MIN(limit, (size_t)engine->max_workspace);
  if (build->workspace > limit)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "it needs %zu bytes of workspace, and the limit is %zu", build->workspace,
                   limit);
  for (size_t i = 0; i < network->layer_count; i++)
    build->is_reduced |= network->layers[i]->precision != TN_PRECISION_FP32;
  if (backend->computes_in) build->is_reduced &= backend->computes_in(engine->precision, backend->user);
  build->executable = executable;
  return TN_OK;
}

tn_status tn_build_make(tn_scope *s, tn_arena *arena, const tn_engine *engine, const tn_backend *backend,
                        tn_list inputs, tn_build *build) {
  *build = (tn_build){.backend = backend};
  tn_arena scratch = {0};
  tn_network network = {0};
  const tn_graph *special = NULL;
  tn_status status = tn_network_make(s, &scratch, engine, inputs, &network, &special);
  if (!status) status = keep_output_shapes(s, arena, special, build);
  if (!status) status = build_network(s, arena, engine, &network, build);
  tn_arena_free(s->context, &scratch);
  return status;
}

static tn_status run_with_memory(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs) {
  tn_arena *temporary = &s->work->temporary;
  float **data = tn_arena_allocate(s, temporary, inputs.count + build->output_count, sizeof *data);
  void *workspace = tn_arena_allocate(s, temporary, TN_MAX(build->workspace, (size_t)TN_ALIGNMENT), 1);
  if (!data || !workspace) return tn_failure(s);
  for (size_t i = 0; i < inputs.count; i++) data[i] = inputs.items[i]->data;
  for (size_t i = 0; i < build->output_count; i++) {
    tn_recycle(s, outputs[i]);
    if (!(outputs[i] = tn_tensor_new(s, TN_FLOAT32, build->output_shapes[i]))) return tn_failure(s);
    data[inputs.count + i] = outputs[i]->data;
  }
  uint64_t serial = s->work->error_serial;
  tn_status status =
      build->backend->run(s, build->executable, (const float *const *)data, data + inputs.count, workspace);
  return status ? tn_fail_unexplained(s, status, serial, "the back end") : TN_OK;
}

tn_status tn_build_run(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs) {
  char *mark = s->work->temporary.next;
  tn_status status = run_with_memory(s, build, inputs, outputs);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

typedef struct race {
  const tn_build *build;
  tn_frame *fallback;
  tn_list inputs;
  tn_tensor **outputs;
} race;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Runs one side twice, as the other has just had the caches, and keeps its best time. */
static tn_status take_turn(tn_scope *s, const race *r, bool is_engine, double *best) {
  for (int i = 0; i < 2; i++) {
    double start = now();
    tn_status status = is_engine ? tn_build_run(s, r->build, r->inputs, r->outputs)
                                 : tn_frame_run(s, r->fallback, r->inputs.items, r->outputs);
    double time = now() - start;
    for (size_t k = 0; k < r->build->output_count; k++) {
      tn_recycle(s, r->outputs[k]);
      r->outputs[k] = NULL;
    }
    TN_TRY(status);
    *best = fmin(*best, time);
    if (time > LONGEST_RACE) break;
  }
  return TN_OK;
}

static tn_status take_turns(tn_scope *s, const race *r, bool *wins) {
  double engine = INFINITY, fallback = INFINITY, start = now();
  for (int turn = 1; turn <= MOST_TURNS; turn++) {
    TN_TRY(take_turn(s, r, true, &engine));
    TN_TRY(take_turn(s, r, false, &fallback));
    if (turn >= LEAST_TURNS && (now() - start > LONGEST_RACE || engine > HOPELESS_RATIO * fallback)) break;
  }
  *wins = engine < NEEDED_RATIO * fallback;
  return TN_OK;
}

static tn_status start_race(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list specs, race *r) {
  tn_tensor **inputs = tn_arena_zeroed(s, arena, specs.count + r->build->output_count, sizeof *inputs);
  if (!inputs) return tn_failure(s);
  for (size_t i = 0; i < specs.count; i++) {
    if (!(inputs[i] = tn_arena_adopt(s, arena, tn_tensor_new(s, TN_FLOAT32, specs.items[i]->shape))))
      return tn_failure(s);
    float *data = inputs[i]->data;
    for (size_t k = 0; k < inputs[i]->count; k++) data[k] = (float)(1 + k * 37 % 101) / 101;
  }
  r->inputs = (tn_list){specs.count, inputs};
  r->outputs = inputs + specs.count;
  tn_plan *plan = tn_arena_adopt(s, arena, tn_plan_new(s, engine->fallback, r->inputs, NULL, 0));
  r->fallback = plan ? tn_frame_take(s, plan) : NULL;
  return r->fallback ? TN_OK : tn_failure(s);
}

tn_status tn_build_race(tn_scope *s, const tn_engine *engine, const tn_build *build, tn_list inputs, bool *wins) {
  tn_arena arena = {0};
  race r = {.build = build};
  tn_status status = start_race(s, &arena, engine, inputs, &r);
  if (!status) status = take_turns(s, &r, wins);
  tn_frame_return(r.fallback);
  tn_arena_free(s->context, &arena);
  return status;
}
