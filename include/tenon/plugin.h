/* Shared libraries that register ops; see docs/plugins.md. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <tenon/kernel.h>

/* Changes only when plugins built before can no longer run. */
#define TN_PLUGIN_ABI 1

/* What a plugin's entry point returns. The first two fields are the same in every ABI version. */
typedef struct tn_plugin {
  size_t size;
  int abi;
  /* Adds what the plugin brings to the context of `s`, a child scope, as with tn_op_register. */
  tn_status (*start)(tn_scope *s);
} tn_plugin;

/* Defines the entry point. Write it once in a plugin, at file scope: TN_PLUGIN(register_ops) */
#define TN_PLUGIN(start)                                                                                               \
  TN_API const tn_plugin *tn_plugin_entry(void);                                                                       \
  const tn_plugin *tn_plugin_entry(void) {                                                                             \
    static const tn_plugin tn_this_plugin = {sizeof(tn_plugin), TN_PLUGIN_ABI, start};                                 \
    return &tn_this_plugin;                                                                                            \
  }

/* Loads a plugin, found as tn_host_open finds a library, and starts it. It stays until the context is freed, as do the
 * ops that it registered before any failure. Loading one that has started does nothing. One that was built for another
 * ABI version is refused with TN_UNSUPPORTED. */
TN_API tn_status tn_plugin_load(tn_scope *s, const char *library);

/* Packs are Tenon's own plugins, "text" and "image", for the ops that need another library; see docs/packs.md. */

/* Loads a pack from beside the library, or else as tn_plugin_load finds it. Fails with TN_NOT_FOUND where it is not
 * installed. An op that the program registers, before or after, takes the place of the pack's. */
TN_API tn_status tn_pack_load(tn_scope *s, const char *name);

/* From now on the context loads a pack when a model is found to need one of its ops. */
TN_API tn_status tn_packs_on_demand(tn_scope *s);

/* The name of the pack that has that op, loaded or not; else NULL. */
TN_API const char *tn_op_pack(const char *op_type);

/* For a pack's start function: adds those rows whose names are free, as built-in ops. Their texts are not copied. */
TN_API tn_status tn_pack_register(tn_scope *s, const tn_op_def *rows, size_t count);

#endif
