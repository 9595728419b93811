/* Tenon's own plugins, as the core knows them; see docs/packs.md. */
#ifndef TENON_OPS_PACKS_H
#define TENON_OPS_PACKS_H

#include "executor/op/registry.h"

/* As tn_registry_find, but loads the op's pack first where the context allows that. */
const tn_op *tn_pack_find_op(const tn_context *context, const char *op_type);

/* For an op that was not found: fails with what to do about its pack, if it has one. */
tn_status tn_pack_explain(tn_scope *s, const char *op_type);

/* Loads a plugin of Tenon's own from beside the library, or else as tn_plugin_load finds it. Fails with TN_NOT_FOUND
 * only where it is not installed. */
tn_status tn_own_plugin_load(tn_scope *s, const char *file_name);

/* Whether `name` is among `names`, each of which is followed by a space. */
bool tn_is_listed(const char *names, const char *name);

#endif
