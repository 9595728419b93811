/* Saving the files that a SavedModel has beside its graph, such as vocabularies. */
#include "formats/model/export.h"
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Graphs from two models may have different files of one name. */
static const char *free_name(tn_export *e, const char *path, const char *wanted) {
  const char *name = wanted;
  for (size_t i = 0; name && i < e->assets.count; i++) {
    const tn_saved_asset *other = &e->assets.items[i];
    if (!strcmp(other->path, path)) return other->name;
    if (!strcmp(other->name, name)) name = tn_arena_printf(e->s, &e->arena, "%s_%zu", name, e->assets.count);
  }
  return name;
}

const char *tn_export_asset(tn_export *e, const tn_node *node) {
  const tn_attr *value = tn_attrs_find(node->use.attrs, "value"), *mark = tn_attrs_find(node->use.attrs, TN_ATTR_ASSET);
  if (value->as.tensor->dtype != TN_STRING || value->as.tensor->count != 1 || mark->kind != TN_ATTR_STRING ||
      mark->is_list || !tn_stays_inside(mark->as.string.bytes)) {
    tn_fail(e->s, TN_INVALID_ARGUMENT, "an asset is one path, with a name that stays in the model's folder");
    return NULL;
  }
  tn_saved_asset asset = {.path = ((const tn_string *)value->as.tensor->data)->bytes};
  asset.name = free_name(e, asset.path, mark->as.string.bytes);
  if (!asset.name) return NULL;
  tn_tensor *name = tn_tensor_new(e->s, TN_STRING, TN_SCALAR);
  if (!tn_arena_adopt(e->s, &e->arena, name)) return NULL;
  *(tn_string *)name->data = (tn_string){strlen(asset.name), asset.name};
  if (tn_tensor_seal(e->s, name) != TN_OK) return NULL;
  asset.node = tn_export_node(e, &e->nodes, node->use.name, "Const", TN_NO_NAMES,
                              TN_ATTRS(tn_attr_type("dtype", TN_STRING), tn_attr_tensor("value", name)));
  for (size_t i = 0; asset.node && i < e->assets.count; i++)
    if (!strcmp(e->assets.items[i].node, asset.node)) return asset.node;
  return asset.node && TN_PUSH(e->s, &e->assets, asset) == TN_OK ? asset.node : NULL;
}

static tn_status copy_entry(tn_export *e, const char *from, char *to, int depth);

static tn_status copy_folder(tn_export *e, const char *from, const char *to, int depth) {
  if (depth >= e->s->context->options.max_nesting)
    return tn_fail(e->s, TN_LIMIT_EXCEEDED, "the folders in '%s' nest deeper than the limit (max_nesting)", from);
  if (mkdir(to, 0777) != 0 && errno != EEXIST) return tn_file_fail(e->s, "make the folder", to);
  DIR *folder = opendir(from);
  if (!folder) return tn_file_fail(e->s, "read", from);
  tn_status status = TN_OK;
  for (const struct dirent *entry; status == TN_OK && (entry = readdir(folder));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    const char *inner = tn_arena_printf(e->s, &e->arena, "%s/%s", from, entry->d_name);
    char *copy = inner ? tn_arena_printf(e->s, &e->arena, "%s/%s", to, entry->d_name) : NULL;
    status = copy ? copy_entry(e, inner, copy, depth + 1) : tn_failure(e->s);
  }
  closedir(folder);
  return status;
}

/* Loading has made sure that an asset lies in its model's folder, but not where a link inside an asset leads. */
static tn_status copy_entry(tn_export *e, const char *from, char *to, int depth) {
  struct stat facts;
  if ((depth ? lstat(from, &facts) : stat(from, &facts)) != 0) return tn_file_fail(e->s, "read the asset", from);
  tn_make_folders_above(to);
  if (S_ISDIR(facts.st_mode)) return copy_folder(e, from, to, depth);
  if (!S_ISREG(facts.st_mode))
    return tn_fail(e->s, TN_UNSUPPORTED, "the asset '%s' is neither a plain file nor a folder", from);
  tn_file file;
  TN_TRY(tn_file_open(e->s, from, &file));
  tn_status status = tn_file_write(e->s, to, file.bytes, file.length);
  tn_file_close(e->s->context, &file);
  return status;
}

tn_status tn_export_assets(tn_export *e, const char *folder, TnPb__MetaGraph *meta_graph) {
  tn_scope *s = e->s;
  meta_graph->n_asset_file_def = e->assets.count;
  meta_graph->asset_file_def = TN_PROTO_NEW_LIST(s, &e->arena, asset_file, e->assets.count);
  if (!meta_graph->asset_file_def) return tn_failure(s);
  for (size_t i = 0; i < e->assets.count; i++) {
    const tn_saved_asset *asset = &e->assets.items[i];
    TnPb__AssetFile *listed = meta_graph->asset_file_def[i];
    listed->filename = (char *)asset->name;
    listed->tensor_info = TN_PROTO_NEW(s, &e->arena, tensor_info);
    if (!listed->tensor_info) return tn_failure(s);
    listed->tensor_info->name = tn_arena_printf(s, &e->arena, "%s:0", asset->node);
    char *copy = tn_arena_printf(s, &e->arena, "%s/assets/%s", folder, asset->name);
    TN_TRY(listed->tensor_info->name && copy ? copy_entry(e, asset->path, copy, 0) : tn_failure(s));
  }
  return TN_OK;
}
