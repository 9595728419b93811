/* Writing GraphDefs and SavedModels, whole or not at all. */
#include "formats/model/export.h"
#include "formats/tensorflow/text_format.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_graph_def_path(const char *path) { return tn_ends_with(path, ".pb") || tn_ends_with(path, ".pbtxt"); }

static tn_status write_message(tn_scope *s, const void *message, const char *path) {
  if (!message) return tn_failure(s);
  tn_text binary = {.context = s->context}, text = {.context = s->context};
  tn_status status = tn_proto_pack(s, message, &binary);
  bool is_text = tn_ends_with(path, ".pbtxt");
  const uint8_t *bytes = (const uint8_t *)tn_text_string(&binary);
  if (status == TN_OK && is_text)
    status = tn_text_format_print(s, ((const ProtobufCMessage *)message)->descriptor,
                                  (tn_bytes){bytes, bytes + binary.length}, &text);
  if (status == TN_OK)
    status = tn_file_write(s, path, is_text ? text.bytes : binary.bytes, is_text ? text.length : binary.length);
  tn_text_free(&binary);
  tn_text_free(&text);
  return status;
}

static tn_status fill_folder(tn_export *e, const char *folder) {
  tn_scope *s = e->s;
  const char *variables = tn_arena_printf(s, &e->arena, "%s/variables", folder);
  const char *prefix = tn_arena_printf(s, &e->arena, "%s/variables/variables", folder);
  const char *path = tn_arena_printf(s, &e->arena, "%s/saved_model.pb", folder);
  if (!variables || !prefix || !path) return tn_failure(s);
  if (mkdir(variables, 0777) != 0) return tn_file_fail(s, "make the folder", variables);

  char *tag = "serve";
  TnPb__MetaInfo info = TN_PB__META_INFO__INIT;
  TnPb__MetaGraph meta_graph = TN_PB__META_GRAPH__INIT, *meta_graphs = &meta_graph;
  TnPb__SavedModel model = TN_PB__SAVED_MODEL__INIT;
  info.n_tags = model.n_meta_graphs = 1;
  info.tags = &tag;
  model.saved_model_schema_version = 1;
  model.meta_graphs = &meta_graphs;
  meta_graph.meta_info_def = &info;
  meta_graph.n_signature_def = e->signatures.count;
  meta_graph.signature_def = e->signatures.items;
  TN_TRY(tn_export_checkpoint(e, prefix, &meta_graph.saver_def));
  TN_TRY(tn_export_assets(e, folder, &meta_graph));
  meta_graph.graph_def = tn_export_finish(e);
  return write_message(s, meta_graph.graph_def ? &model : NULL, path);
}

static bool is_part_of_model(const char *name) {
  static const char parts[][20] = {".",      "..",    "saved_model.pb", "saved_model.pbtxt", "variables",
                                   "assets", "debug", "assets.extra",   "fingerprint.pb",    "keras_metadata.pb"};
  for (size_t i = 0; i < TN_COUNT_OF(parts); i++)
    if (!strcmp(name, parts[i])) return true;
  return false;
}

/* Only an empty folder, or one with a model and nothing else, may be replaced. */
static tn_status check_replaceable(tn_scope *s, const char *path, bool *exists) {
  DIR *folder = opendir(path);
  *exists = folder;
  if (!folder && errno == ENOTDIR)
    return tn_fail(s, TN_ALREADY_EXISTS, "it is a file, or lies in one; a GraphDef's name ends in .pb or .pbtxt");
  if (!folder) return errno == ENOENT ? TN_OK : tn_file_fail(s, "read", path);
  bool has_model = faccessat(dirfd(folder), "saved_model.pb", F_OK, 0) == 0 ||
                   faccessat(dirfd(folder), "saved_model.pbtxt", F_OK, 0) == 0;
  tn_status status = TN_OK;
  for (const struct dirent *entry; status == TN_OK && (entry = readdir(folder));)
    if (!is_part_of_model(entry->d_name) || (!has_model && entry->d_name[0] != '.'))
      status = tn_fail(s, TN_ALREADY_EXISTS, "the folder is not a model alone: it holds '%s', which would be lost",
                       entry->d_name);
  closedir(folder);
  return status;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
  (void)facts;
  (void)type;
  (void)place;
  remove(path);
  return 0;
}

static void remove_tree(const char *path) { nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static int flush_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
  (void)facts;
  (void)place;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return -1;
  int result = fsync(descriptor), error = errno;
  close(descriptor);
  errno = error;
  return type == FTW_F ? result : 0; /* not every file system can flush a folder */
}

/* Leaves the old folder, if there is one, under the temporary name. */
static tn_status put_in_place(tn_export *e, const char *temporary, const char *path, bool exists) {
  if (!exists) return rename(temporary, path) == 0 ? TN_OK : tn_file_fail(e->s, "write", path);
  /* The new model must be on the disk first, or a power cut could lose both. */
  if (nftw(temporary, flush_entry, 8, FTW_DEPTH | FTW_PHYS) != 0) return tn_file_fail(e->s, "write", path);
  if (renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_EXCHANGE) == 0) return TN_OK;
  /* Some file systems cannot exchange. There the path is briefly missing, but never half written. */
  const char *old = tn_arena_printf(e->s, &e->arena, "%s.old", temporary);
  if (!old) return tn_failure(e->s);
  if (rename(path, old) != 0) return tn_file_fail(e->s, "replace", path);
  tn_status status = rename(temporary, path) == 0 ? TN_OK : tn_file_fail(e->s, "replace", path);
  rename(old, status == TN_OK ? temporary : path);
  return status;
}

/* The path with no link or slash at its end, and with the folders above it made. */
static const char *prepare_path(tn_export *e, const char *given) {
  char *path = tn_arena_allocate(e->s, &e->arena, TN_MAX(strlen(given) + 1, PATH_MAX), 1);
  if (!path || realpath(given, path)) return path;
  size_t length = strlen(given);
  while (length > 1 && given[length - 1] == '/') length--;
  memcpy(path, given, length);
  path[length] = 0;
  tn_make_folders_above(path);
  return path;
}

static tn_status write_saved_model(tn_export *e, const char *given) {
  tn_scope *s = e->s;
  const char *path = prepare_path(e, given);
  bool exists;
  TN_TRY(path ? check_replaceable(s, path, &exists) : tn_failure(s));
  char *temporary = tn_file_temporary_name(s, path);
  if (!temporary) return tn_failure(s);
  tn_status status = mkdir(temporary, 0777) == 0 ? TN_OK : tn_file_fail(s, "make a folder beside", path);
  if (status == TN_OK) {
    status = fill_folder(e, temporary);
    if (status == TN_OK) status = put_in_place(e, temporary, path, exists);
    remove_tree(temporary);
  }
  tn_free(s->context, temporary);
  return status;
}

static tn_status check_graph(tn_scope *s, const tn_graph *graph) {
  if (!s || !graph) return tn_fail_null(s, "the graph");
  return tn_object_as(graph, &tn_graph_class) ? TN_OK : tn_fail(s, TN_INVALID_ARGUMENT, "the object is not a graph");
}

static tn_status check_signatures(tn_scope *s, tn_names keys, tn_graph *const *graphs, const char *path) {
  if (!s || !path) return tn_fail_null(s, "the path");
  if (!*path) return tn_fail(s, TN_INVALID_ARGUMENT, "the path to save to is empty");
  if (!keys.count || !keys.items || !graphs) return tn_fail(s, TN_INVALID_ARGUMENT, "there is no graph to save");
  if (keys.count > 1 && is_graph_def_path(path))
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' names a GraphDef, which holds one graph and not %zu", path,
                   keys.count);
  for (size_t i = 0; i < keys.count; i++) {
    TN_TRY(check_graph(s, graphs[i]));
    if (!keys.items[i] || !*keys.items[i]) return tn_fail(s, TN_INVALID_ARGUMENT, "signature %zu has no key", i);
    for (size_t k = 0; k < i; k++)
      if (!strcmp(keys.items[i], keys.items[k]))
        return tn_fail(s, TN_INVALID_ARGUMENT, "two signatures have the key '%s'", keys.items[i]);
  }
  return TN_OK;
}

static tn_status save_graphs(tn_scope *s, const tn_model *model, tn_names keys, tn_graph *const *graphs,
                             const char *path) {
  TN_TRY(check_signatures(s, keys, graphs, path));
  tn_export e = {.s = s, .model = model, .is_saved_model = !is_graph_def_path(path)};
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < keys.count; i++) status = tn_export_graph(&e, keys.items[i], graphs[i]);
  if (status == TN_OK) status = tn_export_table_entries(&e);
  if (status == TN_OK)
    status = e.is_saved_model ? write_saved_model(&e, path) : write_message(s, tn_export_finish(&e), path);
  tn_export_free(&e);
  return status == TN_OK ? TN_OK : tn_fail_within(s, "cannot save '%s'", path);
}

tn_status tn_graphs_save(tn_scope *s, tn_names keys, tn_graph *const *graphs, const char *path) {
  return save_graphs(s, NULL, keys, graphs, path);
}

tn_status tn_graph_save(tn_scope *s, const tn_graph *graph, const char *path) {
  return tn_graphs_save(s, TN_NAMES(TN_DEFAULT_SIGNATURE), (tn_graph *[]){(tn_graph *)graph}, path);
}

tn_tensor *tn_graph_serialize(tn_scope *s, const tn_graph *graph) {
  if (check_graph(s, graph) != TN_OK) return NULL;
  tn_export e = {.s = s};
  tn_text binary = {.context = s->context};
  bool is_exported = tn_export_graph(&e, TN_DEFAULT_SIGNATURE, graph) == TN_OK && tn_export_table_entries(&e) == TN_OK;
  const TnPb__Graph *message = is_exported ? tn_export_finish(&e) : NULL;
  tn_tensor *bytes = NULL;
  if (message && tn_proto_pack(s, message, &binary) == TN_OK)
    bytes = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){binary.length, binary.bytes});
  tn_text_free(&binary);
  tn_export_free(&e);
  return bytes;
}

static tn_status stop_at_outside(const tn_visit *visit, void *user) {
  return visit->reading.sheet->nodes[visit->node].asset_path ? TN_CANCELLED : tn_stop_at_site(visit, user);
}

/* Lists the steps of the init op that reach outside the variables, and so must run again wherever the model loads. */
static tn_status list_lasting_steps(tn_scope *s, tn_model *model, const char **names, size_t *count) {
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < model->init_steps.count; i++) {
    tn_tap step = {.node = model->init_steps.items[i].node};
    tn_order order = {0};
    status = tn_walk(TN_MODEL_READING(s, model), &(tn_cut){.targets = {&step, 1, 1}}, &order);
    if (status == TN_OK) status = tn_survey(TN_MODEL_READING(s, model), NULL, &order, stop_at_outside, NULL);
    tn_free(s->context, order.items);
    if (status == TN_CANCELLED) { /* the survey stopped at such a node, which is no error */
      names[(*count)++] = model->source.graph.nodes[step.node].name;
      status = TN_OK;
    }
  }
  return status;
}

typedef struct model_graphs {
  size_t count;
  const char **keys; /* with room for the names of the init op's steps after them */
  tn_graph **graphs;
} model_graphs;

static tn_status add_graph(tn_scope *s, tn_model *model, const char *key, tn_model_query *query, model_graphs *all) {
  query->allow_unbound = true;
  tn_graph *graph = tn_model_graph(s, model, query);
  if (!graph) return tn_failure(s);
  all->keys[all->count] = key;
  all->graphs[all->count++] = graph;
  return TN_OK;
}

static tn_status take_signatures(tn_scope *s, tn_model *model, bool is_graph_def, model_graphs *all) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  if (is_graph_def || !model->signatures.count) return add_graph(s, model, TN_DEFAULT_SIGNATURE, &query, all);
  for (size_t i = 0; i < model->signatures.count; i++) {
    query.signature = model->signatures.items[i].key;
    TN_TRY(add_graph(s, model, query.signature, &query, all));
  }
  return TN_OK;
}

static tn_status take_init_op(tn_scope *s, tn_model *model, model_graphs *all) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  const char **steps = all->keys + all->count + 1;
  query.targets_only = true;
  query.targets.items = steps;
  TN_TRY(list_lasting_steps(s, model, steps, &query.targets.count));
  return query.targets.count ? add_graph(s, model, TN_INIT_SIGNATURE, &query, all) : TN_OK;
}

/* With no keys, the graphs are the model's own. */
static tn_status save_with_init_op(tn_scope *s, tn_model *model, tn_names keys, tn_graph *const *graphs,
                                   const char *path) {
  size_t most = TN_MAX(keys.count, model->signatures.count) + 1;
  model_graphs all = {0};
  all.keys = tn_allocate(s, most + model->init_steps.count, sizeof *all.keys);
  all.graphs = all.keys ? tn_allocate(s, most, sizeof *all.graphs) : NULL;
  tn_status status = all.graphs ? TN_OK : tn_failure(s);
  for (; all.graphs && all.count < keys.count; all.count++) {
    all.keys[all.count] = keys.items[all.count];
    all.graphs[all.count] = graphs[all.count];
  }
  if (all.graphs && !keys.count) status = take_signatures(s, model, is_graph_def_path(path), &all);
  if (status == TN_OK && !is_graph_def_path(path) && model->signatures.count) status = take_init_op(s, model, &all);
  if (status == TN_OK) status = save_graphs(s, model, (tn_names){all.count, all.keys}, all.graphs, path);
  /* These graphs were made here, so dropping them cannot fail. */
  for (size_t i = keys.count; i < all.count; i++) tn_scope_drop(s, all.graphs[i]);
  tn_free(s->context, all.keys);
  tn_free(s->context, all.graphs);
  return status;
}

tn_status tn_model_save(tn_scope *s, tn_model *model, const char *path) {
  TN_TRY(tn_model_require(s, model));
  return path ? save_with_init_op(s, model, (tn_names){0}, NULL, path) : tn_fail_null(s, "the path");
}

tn_status tn_model_save_graphs(tn_scope *s, tn_model *model, tn_names keys, tn_graph *const *graphs, const char *path) {
  TN_TRY(tn_model_require(s, model));
  TN_TRY(check_signatures(s, keys, graphs, path));
  return save_with_init_op(s, model, keys, graphs, path);
}
