/* Objects that one function makes and others take. */
#include "tests/ops/host/hosts.h"
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

TENON_SUITE(objects);

typedef struct tally {
  int total;
  bool is_busy;
} tally;

static int alive;

tally *tally_new(int start) {
  tally *made = start < 0 ? NULL : calloc(1, sizeof *made);
  if (made) made->total = start;
  alive += made != NULL;
  return made;
}

void tally_free(tally *t) {
  alive--;
  free(t);
}

int tally_open(int start, tally **made) {
  *made = tally_new(start);
  return start > 100;
}

int tally_add(tally *t, int more) {
  if (t->is_busy) abort();
  t->is_busy = true;
  sched_yield();
  t->is_busy = false;
  return t->total += more;
}

int tally_merge(tally *into, const tally *from) { return into->total += from->total; }
tally *tally_same(tally *t) { return t; }

#define NEW "owned(tally_free) void *tally_new(int start)"
#define OPEN "status int tally_open(int start, owned(tally_free) void *&made)"
#define ADD "stateless int tally_add(resource void *t, int more)"
#define I(x) i32(TN_SCALAR, x)

Test(objects, one_lasts_as_long_as_its_last_reference) {
  tn_tensor *kept = tn_retain(apply(NULL, NEW, I(10)));
  cr_assert_eq(tn_tensor_dtype(kept), TN_RESOURCE);
  assert_same(apply(NULL, ADD, kept, i32(TN_SHAPE(3), 1, 2, 3)), i32(TN_SHAPE(3), 11, 13, 16));
  assert_same(apply(NULL, "int tally_merge(resource void *a, resource void *b)", kept, kept), I(32));
  assert_made(apply(NULL, "owned(tally_free) void *tally_same(resource void *t)", kept));
  tn_scope_reset(s);
  assert_same(apply(NULL, ADD, kept, I(1)), I(33));
  cr_assert_eq(alive, 1);
  tn_release(kept);
  cr_assert_eq(alive, 0);
}

Test(objects, a_batch_makes_one_for_each_position) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.check_hosts = true;
  reopen_context(options);
  assert_same(apply(NULL, ADD, apply(NULL, OPEN, i32(TN_SHAPE(2), 10, 20)), I(1)), i32(TN_SHAPE(2), 11, 21));
  assert_error(!apply(NULL, NEW, i32(TN_SHAPE(2), 1, -1)), "position [1]", "NULL in place of the object");
  assert_error(!apply(NULL, OPEN, I(101)), "status 1");
  assert_ok(tn_host_call(s, open_host(NULL, NEW " -> ()"), TN_LIST(I(1)), TN_NO_ATTRS, 0, NULL));
  tn_scope_reset(s);
  cr_assert_eq(alive, 0);
}

Test(objects, another_kind_or_a_released_one_is_refused) {
  tn_tensor *made = apply(NULL, NEW, I(1));
  assert_error(!apply(NULL, ADD, I(1), I(1)), "'t' is int32", "resource");
  assert_error(!apply(NULL, ADD, tn_variable_new(s, I(1), "v"), I(1)), "'t'", "kind 'variable'");
  assert_error(!apply(NULL, "int tally_add(resource(fclose) void *t, int more)", made, I(1)), "another kind",
               "tally_new", "fclose");
  assert_error(!apply("libgsl.so", "double gsl_rng_uniform(resource void *r)", made), "another kind", "tally_new");
  assert_same(apply(NULL, "int tally_add(resource(tally_free) struct tally *t, int more)", made, I(1)), I(2));
  tn_host *release = open_host(NULL, "void tally_free(resource void *t)");
  assert_ok(tn_host_call(s, release, TN_LIST(made), TN_NO_ATTRS, 0, NULL));
  assert_error(!apply(NULL, ADD, made, I(1)), "'t' was already released, by tally_free");
  assert_error(tn_host_call(s, release, TN_LIST(made), TN_NO_ATTRS, 0, NULL), "already released");
  tn_scope_reset(s);
  cr_assert_eq(alive, 0);
}

/* The two calls look alike and claim to be stateless, and the first one's result is not read. */
static tn_status add_twice(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_host **hosts = user;
  tn_tensor *made = tn_host_apply(scope, hosts[0], inputs);
  for (int i = 0; i < 2; i++) outputs[0] = tn_host_apply(scope, hosts[1], TN_LIST(made, inputs.items[0]));
  return TN_OK;
}

Test(objects, calls_keep_their_order_in_graphs_files_and_replays) {
  tn_host *hosts[] = {open_host(NULL, NEW), open_host(NULL, ADD)};
  tn_graph *graph = tn_graph_trace(s, "twice", add_twice, hosts, TN_LIST(I(0)), 1);
  for (int i = 1; i < 3; i++) assert_same(tn_graph_apply(s, graph, TN_LIST(I(i))), I(3 * i));
  cr_assert_eq(alive, 0);
  const char *path = scratch_path("saved");
  assert_ok(tn_graph_save(s, graph, path));
  tn_model *model = tn_model_load(s, path);
  for (int i = 0; i < 2; i++) assert_ok(tn_model_bind(s, model, tn_host_name(hosts[i]), hosts[i]));
  graph = tn_model_signature(s, model, NULL);
  tn_recorder *recorder = start_recording(scratch_path("run.tnr"));
  assert_same(tn_graph_apply(s, graph, TN_LIST(I(5))), I(15));
  graph = replay_model(recorder, scratch_path("run.tnr"), path);
  assert_same(tn_graph_apply(s, graph, TN_LIST(I(5))), I(15));
}

static tn_status add_to_captured(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  void **shared = user;
  outputs[0] = tn_host_apply(scope, shared[0], TN_LIST(shared[1], inputs.items[0]));
  return TN_OK;
}

Test(objects, a_graph_takes_one_or_captures_it) {
  void *shared[] = {open_host(NULL, ADD), apply(NULL, NEW, I(0))};
  tn_list inputs = TN_LIST(shared[1], I(2));
  assert_same(tn_graph_apply(s, trace_host(shared[0], inputs), inputs), I(2));
  tn_graph *graph = tn_graph_trace(s, "captures", add_to_captured, shared, TN_LIST(I(0)), 1);
  for (int i = 1; i < 3; i++) assert_same(tn_graph_apply(s, graph, TN_LIST(I(1))), I(2 + i));
  assert_error(tn_graph_save(s, graph, scratch_path("saved")), "resource");
}

static void *add_many(void *user) {
  void **shared = user;
  tn_scope *own = tn_scope_new(context);
  for (int i = 0; i < 200; i++) tn_host_apply(own, shared[0], TN_LIST(shared[1], shared[2]));
  tn_scope_free(own);
  return NULL;
}

Test(objects, calls_on_one_never_overlap) {
  void *shared[] = {open_host(NULL, ADD), apply(NULL, NEW, I(0)), I(1)};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) cr_assert_eq(pthread_create(&threads[i], NULL, add_many, shared), 0);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  assert_same(apply(NULL, ADD, shared[1], I(0)), I(600));
}

static tn_tensor *sqlite(const char *prototype, tn_list inputs) {
  tn_host *host = tn_host_open(s, "libsqlite3.so.0", prototype);
  return host ? tn_host_apply(s, host, inputs) : NULL;
}

static tn_status query_a_database(void) {
  tn_tensor *db =
      sqlite("status int sqlite3_open(const char *path = \":memory:\", owned(sqlite3_close) void *&db)", TN_NO_TENSORS);
  if (!db) return tn_error_code(s);
  tn_tensor *statement = tn_retain(
      sqlite("status int sqlite3_prepare_v2(resource void *db, const char *sql = \"select 6 * 7\", int length = -1, "
             "owned(sqlite3_finalize) void *&statement, void *tail = NULL)",
             TN_LIST(db)));
  if (!statement) return tn_error_code(s);
  tn_scope_reset(s); /* the statement alone keeps the database open */
  tn_tensor *answer = sqlite("int sqlite3_step(resource void *statement)", TN_LIST(statement));
  if (answer) answer = sqlite("int sqlite3_column_int(resource void *statement, int column = 0)", TN_LIST(statement));
  tn_release(statement);
  if (!answer) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(answer, 0), 42);
  return TN_OK;
}

Test(objects, any_allocation_may_fail) {
  cr_assert_gt(fail_each_allocation(query_a_database), 10);
  /* sqlite3_close leaves a database open if a statement outlives it. */
  assert_same(sqlite("long long sqlite3_memory_used(void)", TN_NO_TENSORS), tensor_of(TN_INT64, TN_SCALAR, 0));
}
