#include "shared.h"
#include <pthread.h>
#include <stdio.h>

double number_in(tn_value value) {
  assert_made(tn_tensor_data(tn_value_as_tensor(value)));
  return tn_tensor_number(tn_value_as_tensor(value), 0);
}

tn_function *function_of_x(tn_function_body body, void *user) {
  return tn_function_new(s, "f", TN_NAMES("x"), body, NULL, user, NULL);
}

tn_function *function_of_xy(tn_function_body body, void *user) {
  return tn_function_new(s, "f", TN_NAMES("x", "y"), body, NULL, user, NULL);
}

tn_value first_argument(UNUSED tn_scope *s, tn_values arguments, UNUSED void *user) { return arguments.items[0]; }

tn_value difference(tn_scope *s, tn_values arguments, UNUSED void *user) {
  return tn_subtract(s, ARGUMENT(0), ARGUMENT(1));
}

tn_value trace_number(tn_scope *s, UNUSED tn_values arguments, void *user) { return INT(++*(int *)user); }

void count_up(void *counter) { ++*(int *)counter; }

typedef struct worker {
  pthread_t thread;
  pthread_barrier_t *start;
  tn_status (*work)(tn_scope *own, int index, void *user);
  void *user;
  int index;
  tn_status status;
  char message[256];
} worker;

static void *run_worker(void *user) {
  worker *w = user;
  tn_scope *own = tn_scope_new(context);
  pthread_barrier_wait(w->start);
  w->status = w->work(own, w->index, w->user);
  snprintf(w->message, sizeof w->message, "%s", tn_error_message(own));
  tn_scope_free(own);
  return NULL;
}

void run_on_threads(int count, tn_status (*work)(tn_scope *own, int index, void *user), void *user) {
  worker workers[8];
  cr_assert_leq(count, 8);
  pthread_barrier_t start;
  pthread_attr_t small;
  pthread_barrier_init(&start, NULL, (unsigned)count);
  pthread_attr_init(&small);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* which need more stack for themselves */
  pthread_attr_setstacksize(&small, 256 << 10);
#endif
  for (int i = 0; i < count; i++) {
    workers[i] = (worker){.start = &start, .work = work, .index = i, .user = user};
    cr_assert_eq(pthread_create(&workers[i].thread, &small, run_worker, &workers[i]), 0);
  }
  for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
  pthread_attr_destroy(&small);
  pthread_barrier_destroy(&start);
  for (int i = 0; i < count; i++) cr_assert_eq(workers[i].status, TN_OK, "thread %d: %s", i, workers[i].message);
}

/* A negative key makes comparing fail. */
static tn_status equal_keys(tn_scope *s, void *user, void *other, bool *is_equal) {
  if (((thing *)user)->key < 0) return tn_fail(s, TN_CHECK_FAILED, "things below zero do not compare");
  *is_equal = ((thing *)user)->key == ((thing *)other)->key;
  return TN_OK;
}

static tn_status hash_key(UNUSED tn_scope *s, void *user, uint64_t *hash) {
  *hash = (uint64_t)((thing *)user)->key % 2;
  return TN_OK;
}

const tn_object_def by_identity = {.size = sizeof by_identity, .name = "Thing"};
const tn_object_def by_key = {.size = sizeof by_key, .name = "Keyed", .equal = equal_keys, .hash = hash_key};

static void destroy_thing(void *user) { ((thing *)user)->destroyed++; }

tn_value thing_value(const tn_object_def *def, thing *object) { return tn_value_object(s, def, object, destroy_thing); }
