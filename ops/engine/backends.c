/* The back ends of a context. */
#include "executor/base/sized.h"
#include "ops/engine/engine.h"
#include "ops/packs.h"

const char *tn_precision_name(tn_precision precision) {
  static const char names[][5] = {"fp32", "fp16", "bf16", "int8"};
  return (size_t)precision < TN_COUNT_OF(names) ? names[precision] : NULL;
}

static void free_backend(const tn_context *context, tn_backend *backend) {
  if (backend->destroy) backend->destroy(backend->user);
  tn_free(context, backend);
}

static void free_commons(void *user) {
  tn_engine_commons *commons = user;
  for (size_t i = 0; i < commons->backends.count; i++) free_backend(commons->context, commons->backends.items[i]);
  tn_free(commons->context, commons->backends.items);
  tn_free(commons->context, commons->caches.items);
  pthread_cond_destroy(&commons->build_ended);
  pthread_mutex_destroy(&commons->lock);
  tn_free(commons->context, commons);
}

tn_engine_commons *tn_engine_commons_new(tn_scope *s) {
  tn_engine_commons *commons = tn_allocate_zeroed(s, 1, sizeof *commons);
  if (!commons) return NULL;
  commons->context = s->context;
  pthread_mutex_init(&commons->lock, NULL);
  pthread_cond_init(&commons->build_ended, NULL);
  return tn_context_defer(s, commons, free_commons) ? NULL : commons;
}

tn_engine_commons *tn_engine_commons_of(const tn_context *context) {
  return tn_registry_find(context, TN_ENGINE_OP)->def.user;
}

static const tn_backend *find_locked(const tn_engine_commons *commons, const char *name) {
  for (size_t i = 0; i < commons->backends.count; i++)
    if (!name || !*name || !strcmp(commons->backends.items[i]->name, name)) return commons->backends.items[i];
  return NULL;
}

const tn_backend *tn_backend_find(const tn_context *context, const char *name) {
  if (!context) return NULL;
  tn_engine_commons *commons = tn_engine_commons_of(context);
  pthread_mutex_lock(&commons->lock);
  const tn_backend *backend = find_locked(commons, name);
  pthread_mutex_unlock(&commons->lock);
  return backend;
}

const tn_backend tn_own_backend = {.name = "tenon"};

const tn_backend *tn_backend_for(const tn_context *context, const char *name, tn_precision precision) {
  const tn_backend *found = tn_backend_find(context, name);
  if (*name) return !found && !strcmp(name, tn_own_backend.name) ? &tn_own_backend : found;
  return precision == TN_PRECISION_INT8 && (!found || !strcmp(found->name, "onednn")) ? &tn_own_backend : found;
}

static tn_status add_backend(tn_scope *s, const tn_backend *given) {
  if (!s || !given) return tn_fail_null(s, "the back end");
  tn_backend read;
  TN_TRY(TN_STRUCT_READ(s, tn_backend, &read, given));
  if (!read.name || !*read.name || !read.build || !read.run || !read.release)
    return tn_fail(s, TN_INVALID_ARGUMENT, "a back end needs a name, and the functions build, run and release");
  size_t length = strlen(read.name) + 1;
  tn_backend *backend = tn_allocate(s, 1, sizeof read + length);
  if (!backend) return tn_failure(s);
  *backend = read;
  backend->size = TN_RELEASED_SIZE(tn_backend); /* a program of any release may copy what tn_backend_find gives */
  backend->name = memcpy(backend + 1, read.name, length);

  tn_engine_commons *commons = tn_engine_commons_of(s->context);
  pthread_mutex_lock(&commons->lock);
  tn_status status = find_locked(commons, read.name)
                         ? tn_fail(s, TN_ALREADY_EXISTS, "there is already a back end '%s'", read.name)
                         : TN_PUSH(s, &commons->backends, backend);
  pthread_mutex_unlock(&commons->lock);
  if (status) tn_free(s->context, backend);
  return status;
}

tn_status tn_backend_register(tn_scope *s, const tn_backend *backend) {
  tn_status status = add_backend(s, backend);
  if (status && backend && backend->size >= TN_RELEASED_SIZE(tn_backend) && backend->destroy)
    backend->destroy(backend->user);
  return status;
}

tn_status tn_engines_require(tn_scope *s, bool required) {
  if (!s) return tn_fail_null(s, "the scope");
  atomic_store(&tn_engine_commons_of(s->context)->are_required, required);
  return TN_OK;
}

tn_status tn_onednn_load(tn_scope *s) {
  if (!s) return tn_fail_null(s, "the scope");
  return tn_own_plugin_load(s, TN_ONEDNN_PLUGIN);
}
