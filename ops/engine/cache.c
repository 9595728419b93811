/* Which shapes an engine is built for, and what became of each attempt. Nothing is ever evicted: past the bound the
 * fallback runs, so shapes that keep changing cannot keep an engine building. */
#include "executor/graph/lowering.h"
#include "ops/engine/engine.h"
#include <inttypes.h>

typedef enum entry_state { ENTRY_UNTRIED, ENTRY_BUILDING, ENTRY_DONE } entry_state;

typedef struct entry {
  struct entry *next;
  entry_state state;
  tn_build build;
  tn_arena arena;
  char reason[256];
  tn_shape shapes[]; /* their dimensions follow */
} entry;

struct tn_engine_cache {
  tn_engine_commons *commons;
  const tn_graph *fallback;
  uint64_t attr_hash;
  entry *entries;
  int64_t family_count; /* of the entries that differ in more than an implicit batch */
  bool has_warned_of_limit;
};

static const tn_build no_backend = {.reason = "no back end is loaded"};
static const tn_build batch_too_large = {.reason = "the batch is past the engine's maximum"};
static const tn_build shapes_not_listed = {.reason = "the static engine was not prepared for these shapes"};
static const tn_build no_gain = {.reason = "the back end is no faster than the fallback in this precision"};
static const tn_build cache_full = {.reason = "the engine has been built for as many shapes as max_shapes allows"};

static void free_cache(void *user) {
  tn_engine_cache *cache = user;
  tn_engine_commons *commons = cache->commons;
  pthread_mutex_lock(&commons->lock);
  for (size_t i = 0; i < commons->caches.count; i++)
    if (commons->caches.items[i] == cache) commons->caches.items[i] = commons->caches.items[--commons->caches.count];
  pthread_mutex_unlock(&commons->lock);
  for (entry *e = cache->entries, *next; e; e = next) {
    next = e->next;
    tn_arena_free(commons->context, &e->arena);
    tn_free(commons->context, e);
  }
  tn_free(commons->context, cache);
}

/* Finds the cache with the key of `like`; if there is none and `like` is to be added, it becomes that one. */
static tn_status find_cache(tn_scope *s, tn_engine_cache *like, bool adds, tn_engine_cache **found) {
  tn_engine_commons *commons = like->commons;
  tn_status status = TN_OK;
  pthread_mutex_lock(&commons->lock);
  for (size_t i = 0; i < commons->caches.count && !*found; i++) {
    tn_engine_cache *cache = commons->caches.items[i];
    if (cache->fallback == like->fallback && cache->attr_hash == like->attr_hash) *found = cache;
  }
  if (!*found && adds && !(status = TN_PUSH(s, &commons->caches, like))) *found = like;
  pthread_mutex_unlock(&commons->lock);
  return status;
}

tn_engine_cache *tn_engine_cache_of(tn_scope *s, const tn_engine *engine, tn_attrs attrs) {
  tn_engine_cache key = {.commons = engine->commons, .fallback = engine->fallback}, *found = NULL;
  for (size_t i = 0; i < attrs.count; i++) key.attr_hash += tn_attr_hash(&attrs.items[i]);
  find_cache(s, &key, false, &found); /* only adding can fail */
  if (found) return found;
  tn_engine_cache *cache = tn_allocate(s, 1, sizeof *cache);
  if (!cache) return NULL;
  *cache = key;
  pthread_mutex_lock(&engine->fallback->lock);
  tn_status status = tn_arena_defer(s, &engine->fallback->arena, cache, free_cache);
  pthread_mutex_unlock(&engine->fallback->lock);
  return status || find_cache(s, cache, true, &found) ? NULL : found;
}

/* Whether an input starts with an implicit batch. A first dimension that the graph fixes is never one. */
static bool has_batch(const tn_engine *engine, tn_list inputs, size_t index) {
  tn_shape declared = engine->fallback->inputs.items[index].spec->shape;
  return engine->max_batch && inputs.items[index]->shape.rank > 0 && (declared.rank < 1 || declared.dims[0] < 0);
}

static bool has_shapes(const tn_engine *engine, tn_list inputs, const tn_shape *shapes, bool with_any_batch) {
  for (size_t i = 0; i < inputs.count; i++) {
    tn_shape given = inputs.items[i]->shape;
    if (given.rank != shapes[i].rank) return false;
    for (int axis = with_any_batch && has_batch(engine, inputs, i); axis < given.rank; axis++)
      if (given.dims[axis] != shapes[i].dims[axis]) return false;
  }
  return true;
}

static entry *find_entry(const tn_engine *engine, const tn_engine_cache *cache, tn_list inputs, bool with_any_batch) {
  entry *e = cache->entries;
  while (e && !has_shapes(engine, inputs, e->shapes, with_any_batch)) e = e->next;
  return e;
}

/* Why no entry may be added for these shapes, or NULL. */
static const tn_build *refusal(const tn_engine *engine, const tn_engine_cache *cache, tn_list inputs) {
  for (size_t i = 0; i < inputs.count; i++)
    if (has_batch(engine, inputs, i) && inputs.items[i]->shape.dims[0] > engine->max_batch) return &batch_too_large;
  for (size_t i = 0; i < engine->shapes->count; i += inputs.count)
    if (has_shapes(engine, inputs, engine->shapes->as.shapes + i, true)) return NULL;
  if (engine->is_static) return &shapes_not_listed;
  return cache->family_count < engine->max_shapes || find_entry(engine, cache, inputs, true) ? NULL : &cache_full;
}

static entry *add_entry(tn_scope *s, const tn_engine *engine, tn_engine_cache *cache, tn_list inputs) {
  size_t dim_count = 0;
  for (size_t i = 0; i < inputs.count; i++) dim_count += (size_t)inputs.items[i]->shape.rank;
  entry *e = tn_allocate_zeroed(s, 1, sizeof *e + inputs.count * sizeof(tn_shape) + dim_count * sizeof(int64_t));
  if (!e) return NULL;
  int64_t *dims = (int64_t *)(e->shapes + inputs.count);
  for (size_t i = 0; i < inputs.count; i++) {
    tn_shape shape = inputs.items[i]->shape;
    e->shapes[i] = (tn_shape){shape.rank, dims};
    for (int axis = 0; axis < shape.rank; axis++) *dims++ = shape.dims[axis];
  }
  cache->family_count += !find_entry(engine, cache, inputs, true);
  e->next = cache->entries;
  cache->entries = e;
  return e;
}

static void warn_of_fallback(tn_scope *s, const tn_engine *engine, tn_list inputs, const char *reason) {
  if (atomic_load(&engine->commons->are_required)) return;
  tn_warn(s, "engine '%s' runs its fallback for the input shape %s%s: %s", engine->name,
          TN_SHAPE_TEXT(inputs.items[0]->shape), inputs.count > 1 ? ", ..." : "", reason);
}

/* A failure of the build is no failure of the caller, unless it says nothing about the engine. */
static tn_status attempt(tn_scope *s, const tn_engine *engine, const tn_backend *backend, tn_list inputs, entry *e) {
  if (!atomic_load(&engine->commons->are_required) && backend->is_faster_in &&
      !backend->is_faster_in(engine->precision, backend->user)) {
    e->build = no_gain;
    return TN_OK;
  }
  tn_saved_error error;
  tn_error_save(s, &error);
  tn_status status = tn_build_make(s, &e->arena, engine, backend, inputs, &e->build);
  if (status) {
    tn_arena_free(s->context, &e->arena);
    e->arena = (tn_arena){0};
    e->build = (tn_build){.reason = e->reason};
    const char *reason = tn_error_message(s);
    memcpy(e->reason, reason, TN_MIN(strlen(reason) + 1, sizeof e->reason - 1));
  }
  if (tn_stops_lowering(status)) {
    tn_error_drop(&error);
    return status;
  }
  tn_error_restore(s, &error);
  if (status) warn_of_fallback(s, engine, inputs, e->reason);
  return TN_OK;
}

/* Stores the build if it is known, else an entry that this thread must now attempt. */
static tn_status claim(tn_scope *s, const tn_engine *engine, tn_engine_cache *cache, tn_list inputs,
                       const tn_build **build, entry **claimed) {
  entry *e = find_entry(engine, cache, inputs, false);
  if (!e && (*build = refusal(engine, cache, inputs))) return TN_OK;
  if (!e && !(e = add_entry(s, engine, cache, inputs))) return tn_failure(s);
  while (e->state == ENTRY_BUILDING) pthread_cond_wait(&cache->commons->build_ended, &cache->commons->lock);
  *build = &e->build;
  if (e->state == ENTRY_UNTRIED) {
    e->state = ENTRY_BUILDING;
    *claimed = e;
  }
  return TN_OK;
}

static void warn_of_no_backend(tn_scope *s, const tn_engine *engine) {
  if (atomic_load(&engine->commons->are_required) || atomic_exchange(&engine->commons->has_missed_backend, true))
    return;
  if (*engine->backend)
    tn_warn(s, "engines run their fallbacks: the plugin with the back end '%s' is not loaded", engine->backend);
  else
    tn_warn(s, "engines run their fallbacks: no plugin with a back end is loaded, such as " TN_ONEDNN_PLUGIN);
}

tn_status tn_engine_acquire(tn_scope *s, const tn_engine *engine, tn_engine_cache *cache, tn_list inputs,
                            const tn_build **build) {
  tn_engine_commons *commons = engine->commons;
  const tn_backend *backend = tn_backend_for(s->context, engine->backend, engine->precision);
  *build = &no_backend;
  if (!backend) {
    warn_of_no_backend(s, engine);
    return TN_OK;
  }

  entry *claimed = NULL;
  pthread_mutex_lock(&commons->lock);
  tn_status status = claim(s, engine, cache, inputs, build, &claimed);
  bool is_past_limit = *build == &batch_too_large || *build == &shapes_not_listed || *build == &cache_full;
  bool warns = is_past_limit && !cache->has_warned_of_limit;
  cache->has_warned_of_limit |= is_past_limit;
  pthread_mutex_unlock(&commons->lock);
  if (warns) warn_of_fallback(s, engine, inputs, (*build)->reason);
  if (!claimed) return status;

  status = attempt(s, engine, backend, inputs, claimed);
  pthread_mutex_lock(&commons->lock);
  claimed->state = status ? ENTRY_UNTRIED : ENTRY_DONE;
  pthread_cond_broadcast(&commons->build_ended);
  pthread_mutex_unlock(&commons->lock);
  return status;
}
