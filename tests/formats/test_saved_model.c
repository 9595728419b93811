#include "tests/formats/models.h"
#include <pthread.h>
#include <unistd.h>

TENON_SUITE(saved_model);

Test(saved_model, gives_the_answers_of_tensorflow) {
  const char *fixtures[] = {"branches", "loops", "words", "sharded", "partitioned", "first_generation"};
  for (size_t i = 0; i < sizeof fixtures / sizeof *fixtures; i++)
    assert_answers(tn_model_load(s, copy_of(fixtures[i])), fixtures[i]);
  cr_assert_str_empty(warnings());
}

Test(saved_model, loads_by_the_path_of_its_file) {
  assert_answers(tn_model_load(s, MODELS "words/saved_model.pb"), "words");
  cr_assert_eq(chdir(MODELS "words"), 0);
  assert_made(tn_model_load(s, "saved_model.pb"));
}

Test(saved_model, needs_no_file_once_it_is_loaded) {
  const char *path = copy_of("words");
  tn_model *model = tn_model_load(s, path);
  cr_assert_eq(run_command("rm -r '%s'", path).status, 0);
  assert_answers(model, "words");
}

Test(saved_model, loads_from_memory_only_without_variables) {
  tn_string plain = read_file(MODELS "callbacks/saved_model.pb"), trained = read_file(MODELS "words/saved_model.pb");
  cr_assert_str_eq(tn_model_describe(s, tn_model_parse(s, plain.bytes, plain.length))->format, "SavedModel");
  assert_error(!tn_model_parse(s, trained.bytes, trained.length), "variables", "folder");
}

Test(saved_model, wrong_names_are_answered_with_the_real_ones) {
  tn_model *model = tn_model_load(s, MODELS "branches");
  assert_error(!graph_between(model, TN_NAMES("input_1"), NO_NAMES), "'input_1'", "inputs are 'k', 'x'");
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("place")), "outputs are 'places', 'signed'", "did you mean");
  assert_error(!tn_model_signature(s, model, "predict"), "'predict'", "'serving_default'");
  const tn_model_info *info = tn_model_describe(s, model);
  cr_assert(info->entry_count == 1 && info->site_count == 0 && info->variable_count == 1);
  cr_assert_str_eq(info->entries[0].inputs[1].name, "x");
  cr_assert_eq(info->entries[0].inputs[1].shape.dims[1], 3);
}

Test(saved_model, an_asset_is_its_path_in_the_folder) {
  tn_graph *graph = graph_between(tn_model_load(s, MODELS "first_generation"), NO_NAMES, TN_NAMES("labels_path"));
  assert_same(tn_graph_apply(s, graph, TN_NO_TENSORS),
              tn_tensor_string(s, MODELS "first_generation/assets/labels.txt"));
}

Test(saved_model, an_asset_cannot_leave_the_folder) {
  const char *path = copy_of("first_generation"), *asset = scratch_path("first_generation/assets/labels.txt");
  write_file(scratch_path("secret"), "", 0);
  cr_assert(unlink(asset) == 0 && symlink("../../secret", asset) == 0);
  assert_error(!tn_model_load(s, path), "labels.txt", "leaves the model's folder");
  const char *names[] = {"\x12\n../../pass", "\x12\n/etc/hosts", "\x12\na/../../.."};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    copy_of("first_generation");
    overwrite(scratch_path("first_generation/saved_model.pb"), "\x12\nlabels.txt", names[i]);
    assert_error(!tn_model_load(s, path), names[i] + 2, "leaves the model's folder");
  }
}

Test(saved_model, a_step_of_the_init_op_that_lacks_an_op_matters_only_to_those_who_need_it) {
  const char *path = copy_of("first_generation");
  overwrite(scratch_path("first_generation/saved_model.pb"), "\x12\x13LookupTableImportV2",
            "\x12\x13LookupTableImportV9");
  tn_model *model = tn_model_load(s, path);
  assert_answers(model, "first_generation");
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("looked_up")), "LookupTableImportV9");
}

Test(saved_model, the_text_form_loads_and_the_graph_tagged_serve_is_taken) {
#define META_GRAPH(tags, op)                                                                                           \
  "meta_graphs { meta_info_def { tags: [" tags "] } graph_def { " FLOAT_INPUT("x")                                     \
      NODE("y", op, IN("x") FLOATS) "} signature_def { key: 'only' value { inputs { key: 'a' value { name: 'x:0' } } " \
                                    "outputs { key: 'b' value { name: 'y:0' } } } } }\n"
  const char text[] = "saved_model_schema_version: 1\n" META_GRAPH("'train'", "Abs")
      META_GRAPH("'serve', 'gpu'", "Square") META_GRAPH("'serve'", "Neg");
  write_file(scratch_path("saved_model.pbtxt"), text, strlen(text));
  assert_same(apply_default(tn_model_load(s, scratch_path("")), 3), scalar(-3));
  assert_error(!parse(META_GRAPH("'train'", "Abs") META_GRAPH("'eval'", "Abs")), "'serve'");
}

#define SHARD "sharded/variables/variables.data-00001-of-00002"
#define INDEX "sharded/variables/variables.index"

Test(saved_model, a_missing_or_damaged_shard_is_named) {
  const char *path = copy_of("sharded"), *shard = scratch_path(SHARD);
  tn_string whole = read_file(shard);
  for (size_t i = 0; i < whole.length; i += 37) {
    ((char *)whole.bytes)[i] ^= 1;
    write_file(shard, whole.bytes, whole.length);
    assert_error(!tn_model_load(s, path), SHARD, "damaged");
    ((char *)whole.bytes)[i] ^= 1;
  }
  write_file(shard, whole.bytes, whole.length / 2);
  assert_error(!tn_model_load(s, path), SHARD, "cut short");
  const char pointer[] = "version https://git-lfs.github.com/spec/v1\n";
  write_file(shard, pointer, strlen(pointer));
  assert_error(!tn_model_load(s, path), SHARD, "git lfs pull");
  unlink(shard);
  assert_error(!tn_model_load(s, path), SHARD, "No such file");
}

Test(saved_model, a_missing_or_damaged_index_is_named) {
  const char *path = copy_of("sharded");
  overwrite(scratch_path(INDEX), "weights", "heights");
  assert_error(!tn_model_load(s, path), INDEX, "checksum");
  cr_assert_eq(truncate(scratch_path(INDEX), 100), 0);
  assert_error(!tn_model_load(s, path), INDEX, "cut short");
  unlink(scratch_path(INDEX));
  assert_error(!tn_model_load(s, path), INDEX, "No such file");
}

enum { THREADS = 4, CALLS = 50 };

static void *call_often(void *model) {
  tn_scope *own = tn_scope_new(context);
  tn_graph *graph = tn_model_signature(own, model, NULL);
  bool is_right = tn_model_describe(own, model);
  for (int i = 0; i < CALLS; i++) {
    tn_tensor *y = tn_graph_apply(own, graph, TN_LIST(tn_tensor_copy(own, TN_FLOAT32, TN_SHAPE(1), NULL)));
    is_right &= tn_tensor_number(y, 0) >= 10.25 + i + 1;
  }
  tn_scope_free(own);
  return is_right ? model : NULL;
}

Test(saved_model, threads_share_one_model_and_its_state) {
  tn_model *model = tn_model_load(s, MODELS "first_generation");
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) cr_assert_eq(pthread_create(&threads[i], NULL, call_often, model), 0);
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    cr_assert_not_null(result);
  }
  tn_graph *calls = graph_between(model, NO_NAMES, TN_NAMES("calls"));
  assert_same(tn_graph_apply(s, calls, TN_NO_TENSORS), scalar(10 + THREADS * CALLS));
}

static const char *fixture_path;

static tn_status load_and_describe(void) {
  tn_model *model = tn_model_load(s, fixture_path);
  if (!tn_model_describe(s, model) || !tn_model_dot(s, model)) return tn_error_code(s);
  tn_host *host = tn_model_describe(s, model)->site_count == 3 ? tn_host_declare(s, "float f(float)") : NULL;
  if (tn_error_code(s) || (host && tn_model_bind(s, model, "PyFunc", host))) return tn_error_code(s);
  tn_graph *graph = tn_model_signature(s, model, NULL);
  if (!graph) return tn_error_code(s);
  cr_assert_gt(tn_graph_outputs(graph).count, 0);
  return TN_OK;
}

Test(saved_model, survives_each_failed_allocation) {
  const char *paths[] = {MODELS "first_generation", MODELS "callbacks", MODELS "sharded", MODELS "words",
                         MODELS "constants.pbtxt"};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    fixture_path = paths[i];
    cr_assert_gt(fail_each_allocation(load_and_describe), 20);
  }
}
