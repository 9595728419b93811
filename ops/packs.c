#include "ops/packs.h"
#include "executor/base/sized.h"
#include "ops/host/call.h"
#include "ops/image/names.h"
#include "ops/text/names.h"
#include <dlfcn.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

static const struct {
  const char *name, *file_name, *ops;
} packs[] = {{"text", "libtenon_text.so", TN_TEXT_PACK_OPS}, {"image", "libtenon_image.so", TN_IMAGE_PACK_OPS}};

bool tn_is_listed(const char *names, const char *name) {
  size_t length = strlen(name);
  for (const char *at = names; *at; at = strchr(at, ' ') + 1)
    if (strcspn(at, " ") == length && !memcmp(at, name, length)) return true;
  return false;
}

const char *tn_op_pack(const char *op_type) {
  for (size_t i = 0; op_type && i < TN_COUNT_OF(packs); i++)
    if (tn_is_listed(packs[i].ops, op_type)) return packs[i].name;
  return NULL;
}

tn_status tn_own_plugin_load(tn_scope *s, const char *file_name) {
  Dl_info library;
  /* A relative path may no longer lead to the library. */
  if (!dladdr(packs, &library) || !library.dli_fname || library.dli_fname[0] != '/')
    return tn_plugin_load(s, file_name);
  tn_text path = {.context = s->context};
  tn_text_append(&path, library.dli_fname, (size_t)(strrchr(library.dli_fname, '/') - library.dli_fname));
  tn_text_printf(&path, "/%s", file_name);
  tn_status status = tn_text_status(s, &path);
  bool is_beside = !status && access(path.bytes, F_OK) == 0;
  if (!status) status = tn_plugin_load(s, is_beside ? path.bytes : file_name);
  tn_text_free(&path);
  return is_beside && status == TN_NOT_FOUND ? tn_fail(s, TN_FAILED_PRECONDITION, "%s", tn_error_message(s)) : status;
}

tn_status tn_pack_load(tn_scope *s, const char *name) {
  /* A plugin counts as loaded once it begins to start, but a second thread must wait for its ops. */
  static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
  if (!s || !name) return tn_fail_null(s, "the pack's name");
  for (size_t i = 0; i < TN_COUNT_OF(packs); i++) {
    if (strcmp(packs[i].name, name) != 0) continue;
    pthread_mutex_lock(&loading);
    tn_status status = tn_own_plugin_load(s, packs[i].file_name);
    pthread_mutex_unlock(&loading);
    return status ? tn_fail_within(s, "cannot load the %s pack", name) : TN_OK;
  }
  return tn_fail(s, TN_INVALID_ARGUMENT, "there is no pack '%s'; the packs are 'text' and 'image'", name);
}

tn_status tn_packs_on_demand(tn_scope *s) {
  if (!s) return tn_fail_null(s, "the scope");
  atomic_store(&tn_host_commons_of(s)->loads_packs, true);
  return TN_OK;
}

tn_status tn_pack_register(tn_scope *s, const tn_op_def *rows, size_t count) {
  if (!s || (count && !rows)) return tn_fail_null(s, "the table of ops");
  for (size_t i = 0; i < count; i++) {
    tn_op_def def;
    TN_TRY(TN_STRUCT_READ(s, tn_op_def, &def, (const tn_op_def *)((const char *)rows + i * rows->size)));
    if (!tn_op_pack(def.name))
      return tn_fail(s, TN_INVALID_ARGUMENT, "no pack lists the op '%s'", def.name ? def.name : "");
    if (!tn_registry_find(s->context, def.name)) TN_TRY(tn_op_register_all(s, &def, 1));
  }
  return TN_OK;
}

const tn_op *tn_pack_find_op(const tn_context *context, const char *op_type) {
  const tn_op *op = tn_registry_find(context, op_type);
  if (op || !tn_op_pack(op_type)) return op;
  tn_scope *trial = tn_scope_new((tn_context *)context);
  /* A failure leaves the op missing, and tn_pack_explain then tells the cause. */
  if (trial && atomic_load(&tn_host_commons_of(trial)->loads_packs)) tn_pack_load(trial, tn_op_pack(op_type));
  tn_scope_free(trial);
  return tn_registry_find(context, op_type);
}

tn_status tn_pack_explain(tn_scope *s, const char *op_type) {
  const char *pack = tn_op_pack(op_type);
  if (!pack) return TN_OK;
  if (!atomic_load(&tn_host_commons_of(s)->loads_packs))
    return tn_registry_require(s, op_type) ? TN_OK : tn_fail(s, TN_FAILED_PRECONDITION, "%s", tn_error_message(s));
  if (tn_pack_load(s, pack)) return tn_fail_within(s, "the op %s", op_type);
  if (!tn_registry_find(s->context, op_type))
    return tn_fail(s, TN_NOT_FOUND, "the %s pack that is installed lacks the op %s", pack, op_type);
  /* Nothing but memory can fail the first time and not the second. */
  return tn_fail(s, TN_OUT_OF_MEMORY, "out of memory while loading the %s pack", pack);
}
