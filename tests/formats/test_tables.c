/* The lookup tables of models. */
#include "tests/formats/models.h"
#include "tests/support/literals.h"
#include <stdio.h>
#include <sys/stat.h>

TENON_SUITE(tables);

#define TABLE(op)                                                                                                      \
  NODE("table", op,                                                                                                    \
       ATTR("shared_name", "s: 'words'") ATTR("key_dtype", "type: DT_STRING") ATTR("value_dtype", "type: DT_INT64"))
#define ENTRY_TYPES ATTR("Tin", "type: DT_STRING") ATTR("Tout", "type: DT_INT64")
#define LOOK_UP(op)                                                                                                    \
  NODE("x", "Placeholder", ATTR("dtype", "type: DT_STRING"))                                                           \
  CONSTANT("unknown", "DT_INT64", "int64_val: -1") NODE("y", op, IN("table") IN("x") IN("unknown") ENTRY_TYPES)
#define ENTRIES                                                                                                        \
  CONSTANT("keys", "DT_STRING", "tensor_shape { dim { size: 2 } } string_val: ['no', 'yes']")                          \
  CONSTANT("values", "DT_INT64", "tensor_shape { dim { size: 2 } } int64_val: [0, 1]")
#define FILL(op) NODE("fill", op, IN("table") IN("keys") IN("values") ENTRY_TYPES)
#define INITIALIZER NODE("init_all_tables", "NoOp", IN("^fill"))

static tn_tensor *look_up(tn_model *model) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = TN_NAMES("y");
  tn_graph *graph = model ? tn_model_graph(s, model, &query) : NULL;
  return graph ? tn_graph_apply(s, graph, TN_LIST(TEXTS("['yes', 'maybe']"))) : NULL;
}

#define assert_filled(model) assert_same(look_up(model), INT64S("[1, -1]"))

static void assert_saving_keeps_the_entries(tn_model *model) {
  const char *names[] = {"saved", "saved.pb", "saved.pbtxt"};
  tn_graph *graph = graph_between(model, NO_NAMES, TN_NAMES("y"));
  for (size_t i = 0; i < TN_COUNT_OF(names); i++) {
    assert_ok(tn_graph_save(s, graph, scratch_path(names[i])));
    assert_ok(tn_model_save(s, tn_model_load(s, scratch_path(names[i])), scratch_path("again")));
    assert_filled(tn_model_load(s, scratch_path("again")));
  }
}

Test(tables, a_frozen_graph_fills_its_tables_in_either_generation) {
  const char *texts[] = {TABLE("HashTable") LOOK_UP("LookupTableFind") ENTRIES FILL("LookupTableImport") INITIALIZER,
                         TABLE("HashTableV2") LOOK_UP("LookupTableFindV2") ENTRIES FILL("LookupTableImportV2")
                             INITIALIZER};
  for (size_t i = 0; i < TN_COUNT_OF(texts); i++) {
    tn_model *model = parse(texts[i]);
    assert_filled(model);
    assert_saving_keeps_the_entries(model);
  }
}

#define MUTABLE TABLE("MutableHashTableV2") LOOK_UP("LookupTableFindV2") ENTRIES FILL("LookupTableInsertV2")

static tn_status run_fill(tn_model *model) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.targets = TN_NAMES("fill");
  query.targets_only = true;
  tn_graph *graph = model ? tn_model_graph(s, model, &query) : NULL;
  return graph ? tn_graph_call(s, graph, TN_NO_TENSORS, 0, NULL) : tn_error_code(s);
}

Test(tables, each_load_has_its_own_and_saves_what_they_hold_now) {
  tn_model *model = parse(MUTABLE), *other = parse(MUTABLE);
  assert_same(look_up(model), INT64S("[-1, -1]"));
  assert_ok(run_fill(model));
  assert_filled(model);
  assert_same(look_up(other), INT64S("[-1, -1]"));
  assert_saving_keeps_the_entries(model);
}

Test(tables, they_go_with_their_model) {
  size_t held[3];
  for (size_t i = 0; i < TN_COUNT_OF(held); i++) {
    char text[] = MUTABLE;
    *strstr(text, "words") = (char)('a' + i);
    assert_ok(run_fill(parse(text)));
    tn_scope_free(s);
    s = tn_scope_new(context);
    held[i] = allocated_bytes();
  }
  cr_assert_eq(held[2], held[0]);
}

#define FROM_FILE                                                                                                      \
  TABLE("HashTableV2")                                                                                                 \
  LOOK_UP("LookupTableFindV2")                                                                                         \
  CONSTANT("path", "DT_STRING", "string_val: '%s'")                                                                    \
  NODE("fill", "InitializeTableFromTextFileV2",                                                                        \
       IN("table") IN("path") ATTR("key_index", "i: -2") ATTR("value_index", "i: -1") ATTR("_folder", "s: '/'"))       \
  INITIALIZER

static tn_model *load_with_path(const char *path) {
  char text[4096];
  write_file(scratch_path("model/graph.pbtxt"), text, (size_t)snprintf(text, sizeof text, FROM_FILE, path));
  return tn_model_load(s, scratch_path("model/graph.pbtxt"));
}

Test(tables, a_file_is_read_only_in_the_folder_of_the_model) {
  cr_assert_eq(run_command("cd %s && mkdir model && printf 'no\\nyes\\n' | tee model/words model-words && "
                           "ln -s ../model-words model/link && mkfifo model/pipe",
                           scratch_path(""))
                   .status,
               0);
  assert_filled(load_with_path(scratch_path("model/words")));
  assert_saving_keeps_the_entries(load_with_path("words"));
  const char *refused[] = {scratch_path("model-words"), "../model-words", "link", "pipe"};
  for (size_t i = 0; i < TN_COUNT_OF(refused); i++) {
    tn_model *model = load_with_path(refused[i]);
    assert_error(run_fill(model), refused[i], "model's folder");
    assert_error(!look_up(model), "not initialized");
  }
  load_with_path(scratch_path("model/words"));
  assert_error(run_fill(parse(read_file(scratch_path("model/graph.pbtxt")).bytes)), "model's folder");
}

/* tests/interop/make_fixtures.py: a table from an asset, and a mutable and a dense one from the checkpoint. */
Test(tables, a_saved_model_has_those_that_tensorflow_gave_it) {
  const char *path = copy_of("tables");
  for (int i = 0; i < 3; i++) {
    tn_model *model = tn_model_load(s, path);
    const char *copy = scratch_path(i == 2 ? "copy.pb" : "copy");
    assert_ok(tn_model_save(s, model, copy));
    cr_assert_eq(run_command("rm -rf '%s'", scratch_path("tables")).status, 0);
    tn_graph *graph = tn_model_signature(s, tn_model_load(s, copy), NULL);
    assert_same(tn_graph_apply(s, graph, TN_LIST(TEXTS("['yes', 'maybe']"))), INT64S("[[1, -1], [-2, 20], [30, -3]]"));
    path = copy;
  }
  cr_assert_str_empty(warnings());
}

static tn_status load_and_save(void) {
  tn_model *model = tn_model_load(s, MODELS "tables");
  return model ? tn_model_save(s, model, scratch_path("swept.pb")) : tn_error_code(s);
}

Test(tables, running_out_of_memory_is_reported) { cr_assert_gt(fail_each_allocation(load_and_save), 0); }
