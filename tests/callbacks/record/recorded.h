/* What the tests of recordings share. */
#ifndef TENON_TESTS_RECORDED_H
#define TENON_TESTS_RECORDED_H

#include "tests/support/support.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS(...) ((tn_recorder_options){.size = sizeof(tn_recorder_options), __VA_ARGS__})
#define assert_holds(text, part) cr_assert_not_null(strstr(text, part), "'%s' is not in: %s", part, text)

typedef struct take {
  const char *path;
  tn_recorder *recorder;
  tn_watcher *watcher;
} take;

static inline take start_take(const char *name, tn_recorder_options options) {
  take t = {.path = scratch_path(name)};
  t.recorder = tn_recorder_new(s, t.path, &options);
  t.watcher = tn_recorder_attach(s, t.recorder);
  assert_made(t.watcher);
  return t;
}

static inline tn_recording *open_recording(const char *path) {
  tn_recording *recording = tn_recording_open(s, path);
  assert_made(recording);
  return recording;
}

static inline tn_recording *finish_take(take t) {
  assert_ok(tn_callback_remove(s, t.watcher));
  assert_ok(tn_recorder_close(s, t.recorder));
  return open_recording(t.path);
}

/* NULL after the last. */
static inline const tn_recorded_op *next_op(tn_recording *recording) {
  const tn_recorded_op *op;
  assert_ok(tn_recording_next(s, recording, &op));
  return op;
}

/* Moves on to the next op that has this name or type. */
static inline const tn_recorded_op *find_op(tn_recording *recording, const char *wanted) {
  for (const tn_recorded_op *op; (op = next_op(recording));)
    if (strcmp(op->name, wanted) == 0 || strcmp(op->op_type, wanted) == 0) return op;
  cr_assert_fail("no op '%s' is recorded", wanted);
  abort();
}

static inline tn_scope *named(tn_scope *scope, const char *name) {
  tn_op_name_next(scope, name);
  return scope;
}

static inline tn_tensor *number(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }

static inline tn_status is_below_limit(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_less(scope, inputs.items[0], inputs.items[1]);
  return TN_OK;
}

static inline tn_status count_on(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *one = tn_tensor_scalar(scope, TN_FLOAT32, 1);
  outputs[0] = tn_add(named(scope, "step"), inputs.items[0], one);
  outputs[1] = inputs.items[1];
  return TN_OK;
}

static inline tn_status count_to(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *last[2], *zero = tn_tensor_scalar(scope, TN_FLOAT32, 0);
  tn_status status = tn_while(scope, is_below_limit, count_on, user, TN_LIST(zero, inputs.items[0]), last);
  outputs[0] = status == TN_OK ? last[0] : NULL;
  return status;
}

/* A graph that counts from 0 to its input in a loop, by an AddV2 whose name ends in "step". */
static inline tn_graph *counting_graph(void) {
  tn_graph *graph = tn_graph_trace(s, "count", count_to, NULL, TN_LIST(number(0)), 1);
  assert_made(graph);
  return graph;
}

/* Adds an op with one output, as if it had run elsewhere. */
static inline void write_op(take t, const char *op_type, const char *name, tn_tensor *output) {
  tn_op_report report = TN_OP_REPORT_INIT;
  report.op_type = op_type;
  report.name = name;
  report.outputs = TN_LIST(output);
  assert_ok(tn_recorder_write(s, t.recorder, &report));
}

#endif
