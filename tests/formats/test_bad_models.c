#include "tests/formats/models.h"
#include <stdio.h>
#include <stdlib.h>

TENON_SUITE(bad_models);

static bool is_refused(const char *text) { return !tn_model_signature(s, parse(text), NULL); }

Test(bad_models, broken_links_are_named) {
  assert_error(is_refused(NODE("a", "Neg", IN("b") FLOATS) NODE("b", "Neg", IN("a") FLOATS)), "cycle",
               "'a' <- 'b' <- 'a'");
  assert_error(is_refused(NODE("y", "Neg", IN("a") FLOATS) NODE("a", "NoOp", IN("^a"))), "cycle", "'a' <- 'a'");
  assert_error(is_refused(FLOAT_INPUT("input") NODE("y", "Neg", IN("inptu") FLOATS)), "'y'", "dangling", "'inptu'",
               "did you mean 'input'");
  assert_error(is_refused(FLOAT_INPUT("x") NODE("y", "Neg", IN("x:3") FLOATS)), "'y'", "'x:3'");
  assert_error(is_refused(FLOAT_INPUT("x") FLOAT_INPUT("x")), "two nodes", "'x'");
  assert_error(is_refused(FLOAT_INPUT("x") NODE("y", "Neg", IN("x") ATTR("T", "type: DT_INT32"))), "'y'", "int32");
}

Test(bad_models, a_fault_that_the_outputs_do_not_reach_is_no_matter) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("y", "Neg", IN("x") FLOATS) NODE("a", "Neg", IN("a") IN("none")));
  assert_same(tn_graph_apply(s, graph_between(model, NO_NAMES, TN_NAMES("y")), TN_LIST(scalar(1))), scalar(-1));
}

#define CALLER FLOAT_INPUT("x") NODE("y", "PartitionedCall", IN("x") CALL_OF("f"))

Test(bad_models, broken_functions_are_named) {
  assert_error(is_refused(CALLER), "function 'f'", "library");
  assert_error(is_refused(CALLER FUNCTION("f", "none:y:0", "")), "function 'f'", "none:y:0");
  assert_error(
      is_refused(CALLER FUNCTION("f", "again:output:0", STEP("again", "PartitionedCall", IN("a") CALL_OF("f")))), "'f'",
      "recursion");
}

/* Each function calls the next `fan` times. */
static bool is_tower_refused(int height, int fan) {
  char *text = malloc((size_t)height * 1000), *at = text;
  at += sprintf(at, FLOAT_INPUT("x") NODE("y", "PartitionedCall", IN("x") CALL_OF("f0")));
  for (int i = 0; i < height; i++)
    at += sprintf(at,
                  FUNCTION("f%d", "c%d:output:0",
                           STEP("c1", "PartitionedCall", IN("a") CALL_OF("f%d"))
                               STEP("c2", "PartitionedCall", IN("c1:output:0") CALL_OF("f%d"))),
                  i, i + 1, i + 1, fan);
  sprintf(at, FUNCTION("f%d", "a", ""), height);
  bool refused = is_refused(text);
  free(text);
  return refused;
}

Test(bad_models, calls_past_the_limits_are_refused) {
  cr_assert_not(is_tower_refused(40, 1), "%s", tn_error_message(s));
  assert_error(is_tower_refused(2000, 1), "max_nesting");
  assert_error(is_tower_refused(40, 2), "max_nodes");
}

Test(bad_models, a_small_file_cannot_claim_much) {
#define HUGE(name, size) CONSTANT(name, "DT_FLOAT", "tensor_shape { dim { size: " size " } dim { size: " size " } }")
  assert_error(is_refused(HUGE("c", "1000000")), "'c'", "max_bytes");
  assert_error(is_refused(HUGE("c", "4611686018427387904")), "'c'", "max_bytes");
  assert_error(is_refused(FLOAT_INPUT("x") NODE("y", "Unpack", IN("x") FLOATS ATTR("num", "i: 2000000000"))),
               "max_nodes");
  char nested[4000] = "node ";
  for (int i = 0; i < 1000; i++) memcpy(nested + 5 + 3 * i, "{a ", 4);
  assert_error(is_refused(nested), "max_nesting");
  reopen_context((tn_context_options){.max_bytes = 1 << 20, .max_nodes = 3});
  assert_error(is_refused(HUGE("a", "400") HUGE("b", "400")), "'b'", "max_bytes");
  assert_error(is_refused(FLOAT_INPUT("a") FLOAT_INPUT("b") FLOAT_INPUT("c") FLOAT_INPUT("d")), "max_nodes");
}

static bool is_file_refused(const char *name, const char *bytes, size_t length) {
  write_file(scratch_path(name), bytes, length);
  return !tn_model_load(s, scratch_path(name));
}
#define IS_FILE_REFUSED(name, literal) is_file_refused(name, literal, sizeof literal - 1)

Test(bad_models, other_kinds_of_file_are_explained) {
  assert_error(IS_FILE_REFUSED("a.keras", "PK\x03\x04"), "a.keras", "Keras", "model.export");
  assert_error(IS_FILE_REFUSED("a", "\x89HDF\r\n\x1a\n"), "HDF5", "model.export");
  assert_error(IS_FILE_REFUSED("b", "\x1c\0\0\0TFL3"), "TensorFlow Lite", "SavedModel");
  assert_error(IS_FILE_REFUSED("c", "\x08\x08\x12\x01x\x3a\0"), "ONNX", "no graph");
  assert_error(IS_FILE_REFUSED("d.pb", "version https://git-lfs.github.com/spec/v1\n"), "Git LFS", "git lfs pull");
  assert_error(IS_FILE_REFUSED("e.pb", ""), "e.pb", "empty");
  assert_error(!tn_model_load(s, "no/such.pb") && tn_error_code(s) == TN_NOT_FOUND, "no/such.pb");
}

Test(bad_models, other_kinds_of_folder_are_explained) {
  const char *folder = scratch_path("");
  assert_error(!tn_model_load(s, folder), "no saved_model.pb");
  write_file(scratch_path("checkpoint"), "", 0);
  assert_error(!tn_model_load(s, folder), "training checkpoint", "export");
  run_command("cp -r " MODELS "words '%s/9' && cp -r " MODELS "words '%s/10'", folder, folder);
  assert_error(!tn_model_load(s, folder), "numbered versions", "/10'");
}

Test(bad_models, a_file_that_is_cut_short_is_named) {
  const char *names[] = {MODELS "dense.pb", MODELS "callbacks/saved_model.pb"};
  for (size_t i = 0; i < 2; i++) {
    tn_string whole = read_file(names[i]);
    assert_error(is_file_refused("half.pb", whole.bytes, whole.length / 2), "half.pb", "cut short");
  }
}

Test(bad_models, null_keeps_the_first_error) {
  tn_model *model = tn_model_load(s, "no/such.pb");
  cr_assert(!tn_model_signature(s, model, NULL) && !tn_model_describe(s, model) && !tn_model_dot(s, model));
  cr_assert(tn_model_bind(s, model, "a", NULL) && tn_model_save(s, model, "a.pb") && tn_graph_save(s, NULL, "a.pb"));
  assert_last_error(!tn_graph_serialize(s, NULL), "no/such.pb");
  cr_assert(!tn_model_load(NULL, "a") && !tn_model_parse(NULL, "", 0) && !tn_model_signature(NULL, NULL, NULL));
}

Test(bad_models, random_damage_gives_a_graph_or_an_error) {
  const char *names[] = {MODELS "dense.pb", MODELS "old_loop.pb", MODELS "callbacks/saved_model.pb",
                         MODELS "saved_by_format_1.pbtxt"};
  reopen_context((tn_context_options){.max_bytes = 1 << 22, .max_nodes = 10000});
  seed_random(5);
  size_t graphs = 0, errors = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    tn_string file = read_file(names[i]);
    for (int trial = 0; trial < 400; trial++) {
      char *at = (char *)file.bytes + random_below(file.length), kept = *at;
      *at = (char)(trial % 2 ? random_below(256) : (uint64_t)kept + 1);
      tn_scope *own = tn_scope_new(context);
      tn_model *model = tn_model_parse(own, file.bytes, file.length);
      tn_model_describe(own, model);
      tn_model_query query = TN_MODEL_QUERY_INIT;
      query.allow_unbound = true;
      bool is_whole = tn_graph_serialize(own, tn_model_graph(own, model, &query));
      cr_assert(is_whole || *tn_error_message(own));
      ++*(is_whole ? &graphs : &errors);
      tn_scope_free(own);
      *at = kept;
    }
  }
  cr_assert(graphs > 100 && errors > 100);
}
