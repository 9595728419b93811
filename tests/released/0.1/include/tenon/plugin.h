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

#endif
