/* The engine op, and what it builds. */
#ifndef TENON_OPS_ENGINE_ENGINE_H
#define TENON_OPS_ENGINE_ENGINE_H

#include "executor/graph/rewrite.h"
#include "executor/run/plan.h"
#include "ops/engine/guard.h"
#include <string.h>
#include <tenon/engine.h>

enum { TN_ENGINE_VERSION = 1 };

/* Stands for the library's own kernels, which run a plan of the quantised fallback. It has none of the functions. */
extern const tn_backend tn_own_backend;

/* As tn_backend_find, but for that one: it has its name, and serves INT8 in oneDNN's stead unless oneDNN is named. */
const tn_backend *tn_backend_for(const tn_context *context, const char *name, tn_precision precision);

/* What the engines of a context share. */
typedef struct tn_engine_commons {
  const tn_context *context;
  pthread_mutex_t lock; /* over the rest, and over all caches */
  pthread_cond_t build_ended;
  TN_VECTOR(tn_backend *) backends;
  TN_VECTOR(struct tn_engine_cache *) caches;
  atomic_bool are_required, has_missed_backend;
} tn_engine_commons;

tn_engine_commons *tn_engine_commons_of(const tn_context *context);
tn_engine_commons *tn_engine_commons_new(tn_scope *s);

/* The attrs of one engine, which it borrows. */
typedef struct tn_engine {
  const char *name;
  tn_engine_commons *commons;
  tn_graph *fallback;
  const char *backend;
  tn_precision precision;
  bool is_static;
  int64_t max_batch, max_shapes, max_workspace;
  const tn_attr *shapes; /* of all inputs, for one build after another */
  const tn_attr *input_ranges, *node_ranges, *range_names;
} tn_engine;

/* Reads and verifies them. */
tn_status tn_engine_read(tn_scope *s, const tn_op_use *use, tn_engine *engine);

/* An engine for one set of shapes. */
typedef struct tn_build {
  const tn_backend *backend;
  void *executable;          /* NULL if the fallback runs; a plan for tn_own_backend */
  const tn_graph *quantized; /* that such a plan was made of */
  size_t workspace, output_count;
  const tn_shape *output_shapes;
  const char *reason; /* why it does */
  tn_guard guard;
} tn_build;

/* Builds for inputs of these known shapes. The build lasts as long as `arena`. */
tn_status tn_build_make(tn_scope *s, tn_arena *arena, const tn_engine *engine, const tn_backend *backend,
                        tn_list inputs, tn_build *build);

/* Runs an executable on concrete inputs, and stores outputs that the caller owns, also when it fails. They are the
 * result only if the guard has `passed` them; otherwise the fallback has to run. */
tn_status tn_build_run(tn_scope *s, const tn_build *build, tn_list inputs, tn_tensor **outputs, bool *passed);

typedef struct tn_engine_cache tn_engine_cache;

/* The builds of an engine. They last as long as its fallback, so that all plans share them. */
tn_engine_cache *tn_engine_cache_of(tn_scope *s, const tn_engine *engine, tn_attrs attrs);

/* Stores what runs for inputs of these known shapes, building it if that is allowed and has not been tried. */
tn_status tn_engine_acquire(tn_scope *s, const tn_engine *engine, tn_engine_cache *cache, tn_list inputs,
                            const tn_build **build);

/* Specs of the inputs, which `arena` holds; the items are NULL on failure. */
tn_list tn_engine_specs(tn_scope *s, tn_arena *arena, tn_list inputs);

/* Reduces an engine to layers for inputs of these known shapes. All of it is in `arena`, as is the graph that
 * tells the shapes of the outputs. Tells `guard` of a hazard that the layers do not show. */
tn_status tn_network_make(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list inputs, tn_network *network,
                          const tn_graph **special, tn_guard *guard);

#endif
