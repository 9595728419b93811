/* Handles: what a library makes once for a set of extents, such as the plan of a transform. */
#include "ops/host/call.h"
#include <string.h>

typedef struct idle_handle {
  void *pointer;
  uint64_t key[TN_MAX_MAKER_PARAMS];
} idle_handle;

struct tn_handle_cache {
  tn_host_commons *commons;
  tn_code make, destroy;
  tn_csignature signature;
  pthread_mutex_t lock; /* over what follows */
  size_t count, capacity;
  idle_handle idle[]; /* oldest first */
};

TN_CALLS_BY_ABI static void destroy_handle(tn_handle_cache *cache, void *handle) {
  pthread_mutex_lock(&cache->commons->handle_lock);
  ((tn_destructor)cache->destroy)(handle);
  pthread_mutex_unlock(&cache->commons->handle_lock);
}

static void finish_cache(void *user) {
  tn_handle_cache *cache = user;
  while (cache->count) destroy_handle(cache, cache->idle[--cache->count].pointer);
  pthread_mutex_destroy(&cache->lock);
}

tn_handle_cache *tn_handle_cache_new(tn_scope *s, tn_arena *arena, const tn_maker *maker, tn_code make,
                                     tn_code destroy) {
  enum { LEAST_CAPACITY = 16 };
  size_t capacity = TN_MAX(LEAST_CAPACITY, 4 * (size_t)s->context->options.threads);
  tn_handle_cache *cache = tn_arena_allocate(s, arena, 1, sizeof *cache + capacity * sizeof(idle_handle));
  if (!cache) return NULL;
  *cache = (tn_handle_cache){tn_host_commons_of(s), make, destroy, .capacity = capacity};
  const tn_param result = {.form = TN_FORM_POINTER};
  if (tn_csignature_prepare(s, arena, maker->params, maker->param_count, &result, false, &cache->signature))
    return NULL;
  pthread_mutex_init(&cache->lock, NULL);
  return tn_arena_defer(s, arena, cache, finish_cache) ? NULL : cache;
}

static void *remove_idle(tn_handle_cache *cache, size_t index) {
  void *pointer = cache->idle[index].pointer;
  memmove(&cache->idle[index], &cache->idle[index + 1], (--cache->count - index) * sizeof(idle_handle));
  return pointer;
}

void tn_handle_return(tn_host_worker *worker, const tn_param *param) {
  tn_handle_cache *cache = worker->host->helpers[param->index].handles;
  tn_host_argument *argument = &worker->arguments[param->index];
  if (!argument->address) return;
  pthread_mutex_lock(&cache->lock);
  void *oldest = cache->count == cache->capacity ? remove_idle(cache, 0) : NULL;
  idle_handle *entry = &cache->idle[cache->count++];
  entry->pointer = argument->address;
  memcpy(entry->key, argument->key, param->maker->param_count * sizeof(uint64_t));
  pthread_mutex_unlock(&cache->lock);
  argument->address = NULL;
  if (oldest) destroy_handle(cache, oldest);
}

typedef struct maker_argument {
  tn_ccell cells[4];
  void *address;
} maker_argument;

/* What a handle may depend on in a buffer: its extents, and its alignment, as FFTW's plans do. One that the function
 * itself is not given can be reached only through the handle, so there the very address counts. */
static uint64_t key_of_buffer(const tn_host_worker *worker, const tn_param *source, const void *address) {
  const tn_param_size *size = &worker->geometry.sizes[source->index];
  uint64_t key = (uintptr_t)address & (source->is_unused ? UINTPTR_MAX : 15);
  if (source->passing == TN_PASS_STRING || source->form == TN_FORM_STRING)
    return tn_hash_mix(source->is_unused ? key : 0,
                       tn_hash_bytes(address, source->rank ? (size_t)size->bytes : strlen(address)));
  for (int axis = 0; axis < source->rank; axis++) key = tn_hash_mix(key + 1, size->dims[axis]);
  return key;
}

static bool count_fixed(const tn_host_geometry *geometry, const tn_param *param, size_t *count, tn_fault *fault) {
  enum { ROOM = sizeof(((maker_argument *)NULL)->cells) };
  tn_cvalue value;
  *count = 1;
  for (int axis = 0; axis < param->rank; axis++) {
    if (!tn_formula_evaluate(&param->extents[axis].formula, geometry->symbols, geometry->attrs, &value, fault))
      return false;
    bool fits = value.kind == TN_CVALUE_INTEGER && value.integer >= 0 && value.integer <= ROOM && *count <= ROOM;
    *count = fits ? *count * (size_t)value.integer : ROOM + 1;
  }
  if (param->form == TN_FORM_STRING) {
    if (!tn_formula_evaluate(param->values, geometry->symbols, geometry->attrs, &value, fault)) return false;
    *count = value.kind == TN_CVALUE_TEXT ? value.text.length + 1 : 2;
  }
  return *count * param->type.size <= ROOM ||
         tn_fault_set(fault, TN_LIMIT_EXCEEDED, "the value '%s' for a handle does not have between 0 and %d bytes",
                      param->name, ROOM);
}

static bool set_maker_argument(tn_host_worker *worker, const tn_param *param, maker_argument *argument, void **value,
                               uint64_t *key) {
  const tn_param *source = param->source;
  *value = param->form == TN_FORM_VALUE ? (void *)argument->cells : &argument->address;
  *key = 0;
  if (source && source->form == TN_FORM_POINTER) {
    argument->address = worker->geometry.sizes[source->index].cell.pointer;
  } else if (source) {
    argument->address = worker->arguments[source->index].address;
    *key = key_of_buffer(worker, source, argument->address);
  } else if (param->form == TN_FORM_POINTER) {
    argument->address = NULL;
  } else if (param->form == TN_FORM_STRING && param->values->count == 1 &&
             param->values->terms->literal.kind == TN_CVALUE_TEXT) {
    argument->address = (void *)param->values->terms->literal.text.bytes;
  } else {
    size_t count;
    argument->address = memset(argument->cells, 0, sizeof argument->cells);
    if (!count_fixed(&worker->geometry, param, &count, &worker->fault) ||
        !tn_host_geometry_fill(&worker->geometry, param, count, argument->address, &worker->fault))
      return false;
    size_t bytes = count * param->type.size;
    *key = bytes <= sizeof *key ? argument->cells->word : tn_hash_bytes(argument->cells, bytes);
  }
  return true;
}

static void *take_idle(tn_handle_cache *cache, const uint64_t *key, size_t key_bytes) {
  void *handle = NULL;
  pthread_mutex_lock(&cache->lock);
  for (size_t i = cache->count; i-- && !handle;)
    if (!memcmp(cache->idle[i].key, key, key_bytes)) handle = remove_idle(cache, i);
  pthread_mutex_unlock(&cache->lock);
  return handle;
}

bool tn_handle_take(tn_host_worker *worker, const tn_param *param, bool *is_new) {
  const tn_maker *maker = param->maker;
  tn_handle_cache *cache = worker->host->helpers[param->index].handles;
  tn_host_argument *held = &worker->arguments[param->index];
  maker_argument arguments[maker->param_count + 1];
  void *values[TN_MAX_MAKER_PARAMS];
  uint64_t key[TN_MAX_MAKER_PARAMS];
  size_t key_bytes = maker->param_count * sizeof *key;
  for (size_t i = 0; i < maker->param_count; i++)
    if (!set_maker_argument(worker, &maker->params[i], &arguments[i], &values[i], &key[i])) return false;
  if (held->address && !memcmp(held->key, key, key_bytes)) return true;

  void *handle = take_idle(cache, key, key_bytes);
  tn_handle_return(worker, param);
  if (!handle) {
    tn_ccell made;
    pthread_mutex_lock(&cache->commons->handle_lock);
    tn_csignature_call(&cache->signature, cache->make, values, &made);
    pthread_mutex_unlock(&cache->commons->handle_lock);
    handle = made.pointer;
    *is_new = true;
  }
  memcpy(held->key, key, key_bytes);
  held->address = handle;
  if (handle) return true;
  return tn_fault_set(&worker->fault, TN_HOST_FAILED, "%s returned NULL for the handle '%s'", maker->name, param->name);
}
