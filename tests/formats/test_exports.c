/* What exporters put around a graph: savers, assets, versions and the keys of signatures. */
#include "tests/formats/models.h"
#include <sys/stat.h>
#include <unistd.h>

TENON_SUITE(exports);

#define STRINGS ATTR("T", "type: DT_STRING")
#define VARIABLE(name, type)                                                                                           \
  NODE(name, "VariableV2", ATTR("dtype", "type: " type) ATTR("shape", "shape {unknown_rank: true}"))
#define KEY(side, key, info) side " { key: '" key "' value { " info " } } "
#define SAVED(nodes, keys, rest)                                                                                       \
  "meta_graphs { graph_def { " nodes " } signature_def { key: 'only' value { " keys " } } " rest " }"

/* A model with that text, and with the checkpoint and the asset of a fixture. */
static tn_model *load_text(const char *text) {
  const char *folder = copy_of("first_generation");
  cr_assert_eq(unlink(scratch_path("first_generation/saved_model.pb")), 0);
  write_file(scratch_path("first_generation/saved_model.pbtxt"), text, strlen(text));
  return tn_model_load(s, folder);
}

static tn_tensor *output_of(tn_model *model) {
  return tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_NO_TENSORS);
}

#define RESTORED_THROUGH(op, sizes)                                                                                    \
  SAVED(CONSTANT("prefix", "DT_STRING", "") CONSTANT("names", "DT_STRING", "string_val: 'weight'")                     \
            CONSTANT("sizes", "DT_INT32", "tensor_shape { dim { size: 2 } } int_val: " sizes)                          \
                NODE("read", "RestoreV2", IN("prefix") IN("names") IN("prefix"))                                       \
                    NODE("changed", op, IN("read") IN("sizes")) VARIABLE("w", "DT_FLOAT")                              \
                        NODE("assign", "Assign", IN("w") IN("changed") FLOATS),                                        \
        KEY("outputs", "w", "name: 'w:0'"), "saver_def { restore_op_name: 'assign' }")

Test(exports, a_saver_may_reshape_its_entries) {
  assert_same(output_of(load_text(RESTORED_THROUGH("Reshape", "[1, 1]"))), tensor_of(TN_FLOAT32, TN_SHAPE(1, 1), 2));
  cr_assert_str_empty(warnings());
  assert_error(!load_text(RESTORED_THROUGH("Reshape", "[1, 2]")), "variable 'w'", "[1, 2]");
  assert_error(!load_text(RESTORED_THROUGH("Reshape", "[1, 0]")), "variable 'w'", "[1, 0]");
}

Test(exports, an_entry_that_cannot_be_placed_is_named) {
  assert_error(!output_of(load_text(RESTORED_THROUGH("Tile", "[1, 1]"))), "'w'", "no value");
  cr_assert(strstr(warnings(), "entry 'weight' is not restored") && strstr(warnings(), "'changed' (Tile)"));
}

/* The init op puts the asset's path in a variable. */
#define WITH_ASSET(name)                                                                                               \
  SAVED(CONSTANT("path", "DT_STRING", "string_val: '/old/labels.txt'") VARIABLE("kept", "DT_STRING")                   \
            NODE("keep", "Assign", IN("kept") IN("path") STRINGS),                                                     \
        KEY("outputs", "kept", "name: 'kept:0'"),                                                                      \
        "collection_def { key: 'saved_model_main_op' value { node_list { value: 'keep' } } } "                         \
        "collection_def { key: 'saved_model_assets' value { any_list { value { "                                       \
        "[type.googleapis.com/tensorflow.AssetFileDef] { tensor_info { name: 'path:0' } filename: '" name              \
        "' } } } } }")

static void assert_has_own_asset(const char *folder, const char *asset) {
  assert_same(output_of(tn_model_load(s, scratch_path(folder))), tn_tensor_string(s, scratch_path(asset)));
}

Test(exports, an_asset_in_an_expanded_any_is_found) {
  assert_made(load_text(WITH_ASSET("labels.txt")));
  assert_has_own_asset("first_generation", "first_generation/assets/labels.txt");
}

static tn_model *saved_model;

static tn_status save_copy(void) { return tn_model_save(s, saved_model, scratch_path("copy")); }

Test(exports, saving_copies_the_assets_and_the_init_op_finds_them) {
  assert_ok(tn_model_save(s, load_text(WITH_ASSET("labels.txt")), scratch_path("copy")));
  cr_assert_eq(run_command("rm -r '%s'", scratch_path("first_generation")).status, 0);
  for (int generation = 0; generation < 2; generation++) {
    assert_has_own_asset("copy", "copy/assets/labels.txt");
    cr_assert_str_eq(read_file(scratch_path("copy/assets/labels.txt")).bytes, "no\nyes\n");
    assert_ok(tn_model_save(s, tn_model_load(s, scratch_path("copy")), scratch_path("copy")));
  }
  cr_assert_str_empty(warnings());
}

static tn_status load_and_save(void) {
  saved_model = tn_model_load(s, scratch_path("first_generation"));
  return saved_model ? save_copy() : tn_error_code(s);
}

Test(exports, saving_assets_survives_each_failed_allocation) {
  assert_made(load_text(WITH_ASSET("labels.txt")));
  cr_assert_gt(fail_each_allocation(load_and_save), 20);
}

Test(exports, an_asset_may_be_a_folder_but_no_link_in_it_is_followed) {
  saved_model = load_text(WITH_ASSET("more"));
  assert_error(save_copy(), "assets/more", "No such file");
  cr_assert_eq(mkdir(scratch_path("first_generation/assets/more"), 0777), 0);
  write_file(scratch_path("first_generation/assets/more/a"), "a", 1);
  assert_ok(save_copy());
  cr_assert_str_eq(read_file(scratch_path("copy/assets/more/a")).bytes, "a");
  write_file(scratch_path("outside"), "", 0);
  cr_assert_eq(symlink(scratch_path("outside"), scratch_path("first_generation/assets/more/b")), 0);
  assert_error(save_copy(), "more/b", "neither");
}

Test(exports, a_graph_for_other_readers_is_refused) {
  assert_made(parse(FLOAT_INPUT("x") "versions { producer: 99999 min_consumer: 12 bad_consumers: 13 }"));
  assert_error(!parse(FLOAT_INPUT("x") "versions { min_consumer: 99999 }"), "99999", "min_consumer");
  assert_error(!parse(FLOAT_INPUT("x") "versions { bad_consumers: [5, 2129] }"), "bad_consumers");
}

Test(exports, a_text_graph_may_have_any_line_ends_and_be_utf16) {
  const char text[] = "# a comment\r" FLOAT_INPUT("x") "# another\r\n" NODE("y", "Neg", IN("x") FLOATS) "\x1a";
  assert_same(apply_default(parse(text), 2), scalar(-2));
  char wide[2 * sizeof text] = "\xff\xfe";
  for (size_t i = 0; text[i]; i++) wide[2 + 2 * i] = text[i];
  assert_same(apply_default(tn_model_parse(s, wide, sizeof wide), 2), scalar(-2));
  assert_error(!parse("node {\r\rname 1"), "line 3");
  assert_error(!parse("node {\xc2\xa0}"), "column 7", "the byte \\xc2");
}

Test(exports, two_keys_may_name_one_tensor) {
  tn_model *model = parse(SAVED(FLOAT_INPUT("x") NODE("y", "Neg", IN("x") FLOATS),
                                KEY("inputs", "a", "name: 'x:0'") KEY("inputs", "b", "name: 'x:0'")
                                    KEY("outputs", "c", "name: 'y:0'") KEY("outputs", "d", "name: 'y:0'"),
                                ""));
  assert_same(tn_graph_apply(s, graph_between(model, TN_NAMES("b"), TN_NAMES("d")), TN_LIST(scalar(1))), scalar(-1));
  cr_assert_str_empty(warnings());
  assert_error(!graph_between(model, TN_NAMES("a", "x"), NO_NAMES), "fed twice");
  assert_ok(tn_model_save(s, model, scratch_path("copy")));
  for (int is_copy = 0; is_copy < 2; is_copy++, model = tn_model_load(s, scratch_path("copy"))) {
    tn_tensor *outputs[2];
    tn_graph *graph = graph_between(model, TN_NAMES("a", "b"), NO_NAMES);
    assert_ok(tn_graph_call(s, graph, TN_LIST(scalar(1), scalar(2)), 2, outputs));
    assert_same(outputs[0], scalar(-2));
    assert_same(outputs[1], scalar(-2));
  }
  cr_assert_not_null(strstr(warnings(), "'a' and 'b' name one tensor"));
}

Test(exports, sparse_and_ragged_keys_are_fed_and_fetched_by_their_parts) {
#define INTEGER_INPUT(name) NODE(name, "Placeholder", ATTR("dtype", "type: DT_INT64"))
  tn_model *model = parse(
      SAVED(INTEGER_INPUT("places") FLOAT_INPUT("values") INTEGER_INPUT("size") NODE("y", "Neg", IN("values") FLOATS),
            KEY("inputs", "x",
                "dtype: DT_FLOAT coo_sparse { values_tensor_name: 'values:0' indices_tensor_name: 'places:0' "
                "dense_shape_tensor_name: 'size:0' }")
                KEY("outputs", "y",
                    "composite_tensor { type_spec { } components { name: 'y:0' } components { name: 'size:0' } }"),
            ""));
  tn_graph *graph = tn_model_signature(s, model, NULL);
  assert_made(graph);
  cr_assert_str_eq(tn_graph_inputs(graph).items[2].name, "x_2");
  cr_assert_str_eq(tn_graph_outputs(graph).items[1].name, "y_1");
  tn_tensor *size = tensor_of(TN_INT64, TN_SHAPE(1), 5), *outputs[2];
  tn_list parts = TN_LIST(tensor_of(TN_INT64, TN_SHAPE(1, 1), 3), tensor_of(TN_FLOAT32, TN_SHAPE(1), 7), size);
  assert_ok(tn_graph_call(s, graph, parts, 2, outputs));
  assert_same(outputs[0], tensor_of(TN_FLOAT32, TN_SHAPE(1), -7));
  assert_same(outputs[1], size);
}
