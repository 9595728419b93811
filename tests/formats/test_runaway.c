/* Small models that ask for endless time or memory. */
#include "tests/formats/models.h"
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

TENON_SUITE(runaway);

#define ENDLESS_NODES                                                                                                  \
  FLOAT_INPUT("x")                                                                                                     \
  NODE("y", "Neg", IN("x") FLOATS)                                                                                     \
  CONSTANT("one", "DT_FLOAT", "float_val: 1")                                                                          \
  NODE("init", "While",                                                                                                \
       IN("one") ATTR("T", "list { type: DT_FLOAT }") ATTR("cond", "func { name: 'same' }")                            \
           ATTR("body", "func { name: 'same' }"))                                                                      \
  FUNCTION("same", "a", "")

static tn_model *load_endless(void) {
  static const char text[] =
      "meta_graphs { meta_info_def { tags: 'serve' } graph_def { " ENDLESS_NODES " } "
      "signature_def { key: 'serving_default' value { inputs { key: 'x' value { name: 'x:0' dtype: DT_FLOAT } } "
      "outputs { key: 'y' value { name: 'y:0' dtype: DT_FLOAT } } } } "
      "signature_def { key: '__saved_model_init_op' value { outputs { key: '__saved_model_init_op' "
      "value { name: 'init' } } } } }";
  cr_assert_eq(mkdir(scratch_path("endless"), 0700), 0);
  write_file(scratch_path("endless/saved_model.pbtxt"), text, sizeof text - 1);
  tn_model *model = tn_model_load(s, scratch_path("endless"));
  assert_made(model);
  return model;
}

typedef struct asking {
  tn_scope *scope;
  tn_model *model;
} asking;

static void *ask(void *user) {
  const asking *a = user;
  return tn_model_signature(a->scope, a->model, NULL);
}

Test(runaway, an_init_op_and_the_wait_for_it_obey_the_deadline_and_cancel) {
  tn_model *model = load_endless();
  tn_scope_set_deadline(s, 0.02);
  assert_error(!tn_model_signature(s, model, NULL), "init op", "deadline");
  cr_assert_eq(tn_error_code(s), TN_DEADLINE_EXCEEDED);

  asking other = {tn_scope_new(context), model};
  pthread_t thread;
  cr_assert_eq(pthread_create(&thread, NULL, ask, &other), 0);
  usleep(20000);
  tn_scope_set_deadline(s, 0.02);
  assert_error(!tn_model_signature(s, model, NULL), "deadline");
  tn_scope_cancel(other.scope);
  pthread_join(thread, NULL);
  cr_assert_eq(tn_error_code(other.scope), TN_CANCELLED);
  tn_scope_free(other.scope);
}

Test(runaway, branches_within_branches_are_planned_as_they_are_reached) {
  enum { DEPTH = 13 };
  static char text[DEPTH * 1000];
  int length = sprintf(text, FLOAT_INPUT("x") NODE("y", "PartitionedCall", IN("x") CALL_OF("f0")));
  for (int i = 0; i < DEPTH; i++)
    length += sprintf(text + length,
                      FUNCTION("f%d", "if:output:0",
                               STEP("if", "If",
                                    IN("a") IN("a") ATTR("Tcond", "type: DT_FLOAT")
                                        FLOAT_TO_FLOAT ATTR("then_branch", "func { name: 'f%d' }")
                                            ATTR("else_branch", "func { name: 'f%d' }"))),
                      i, i + 1, i + 1);
  sprintf(text + length, FUNCTION("f%d", "e:y:0", STEP("e", "Exp", IN("a") FLOATS)), DEPTH);
  tn_graph *graph = tn_model_signature(s, parse(text), NULL);
  assert_close(tn_graph_apply(s, graph, TN_LIST(scalar(1))), scalar(2.718282), 1e-6);
  assert_same(tn_graph_apply(s, graph, TN_LIST(scalar(0))), scalar(1));
  cr_assert_lt(allocated_bytes(), 32 << 20);
  tn_scope_reset(s);
  size_t before = allocation_count();
  assert_same(tn_graph_apply(s, graph, TN_LIST(scalar(0))), scalar(1));
  cr_assert_eq(allocation_count(), before);
}
