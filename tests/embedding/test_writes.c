/* Fails each call that changes a file in turn: once, lastingly, and by ending the process there. The linker sends the
 * library's calls here (mk/embedding.mk). */
#include "tests/support/support.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TENON_SUITE(writes);

typedef enum fault { ONCE, LASTINGLY, BY_DYING } fault;
enum { DIED = 77 };

static size_t calls, failing_call = SIZE_MAX;
static fault how;

static bool fails(void) {
  size_t call = calls++;
  if (call < failing_call || (how == ONCE && call > failing_call)) return false;
  if (how == BY_DYING) _exit(DIED);
  errno = ENOSPC;
  return true;
}

#define WRAP(type, name, failure, parameters, arguments)                                                               \
  type __real_##name parameters;                                                                                       \
  type __wrap_##name parameters { return fails() ? failure : __real_##name arguments; }

/* Half of each write goes through, so that short writes are tried too. */
WRAP(ssize_t, write, -1, (int file, const void *bytes, size_t length),
     (file, bytes, length > 64 ? length / 2 + 32 : length))
WRAP(ssize_t, pwrite, -1, (int file, const void *bytes, size_t length, off_t at),
     (file, bytes, length > 4096 ? length / 2 : length, at))
WRAP(int, posix_fallocate, ENOSPC, (int file, off_t at, off_t length), (file, at, length))
WRAP(int, ftruncate, -1, (int file, off_t length), (file, length))
WRAP(int, fsync, -1, (int file), (file))
WRAP(int, mkdir, -1, (const char *path, mode_t mode), (path, mode))
WRAP(int, rename, -1, (const char *from, const char *to), (from, to))
WRAP(int, renameat, -1, (int a, const char *from, int b, const char *to), (a, from, b, to))
WRAP(int, renameat2, -1, (int a, const char *from, int b, const char *to, unsigned flags), (a, from, b, to, flags))

/* Something that is stored, with a number in it that tells the old from the new. */
typedef struct store {
  const char *name;
  tn_status (*save)(const char *path, double mark);
  double (*load)(const char *path); /* NaN if it is not whole */
  bool keeps_the_old;
} store;

static tn_tensor *filled_with(double mark) {
  return tn_add(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(5000), NULL), tn_tensor_scalar(s, TN_FLOAT32, mark));
}

static double mark_of(const tn_tensor *tensor) { return tn_tensor_number(tensor, 4999); }

static tn_status save_npy(const char *path, double mark) { return tn_npy_save(s, filled_with(mark), path); }
static double load_npy(const char *path) { return mark_of(tn_npy_load(s, path)); }

static tn_status read_variable(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *variable) {
  (void)inputs;
  outputs[0] = tn_variable_read(t, variable);
  return TN_OK;
}

static tn_status save_model(const char *path, double mark) {
  tn_tensor *variable = tn_variable_new(s, filled_with(mark), "v");
  return tn_graph_save(s, tn_graph_trace(s, "f", read_variable, variable, TN_NO_TENSORS, 1), path);
}

static double load_model(const char *path) {
  return mark_of(tn_graph_apply(s, tn_model_signature(s, tn_model_load(s, path), NULL), TN_NO_TENSORS));
}

static tn_status save_recording(const char *path, double mark) {
  tn_recorder *recorder = tn_recorder_new(s, path, NULL);
  tn_watcher *watcher = tn_recorder_attach(s, recorder);
  if (!watcher) return tn_error_code(s);
  tn_tensor *value = filled_with(mark);
  for (int i = 0; i < 6; i++) value = tn_abs(s, value);
  tn_callback_remove(s, watcher);
  if (value) return tn_recorder_close(s, recorder);
  char cause[512];
  snprintf(cause, sizeof cause, "%s", tn_error_message(s));
  tn_status status = tn_error_code(s);
  tn_recorder_close(s, recorder);
  tn_scope_drop(s, recorder);
  return tn_fail(s, status, "%s", cause);
}

static double load_recording(const char *path) {
  tn_recording *recording = tn_recording_open(s, path);
  assert_made(recording);
  const tn_recorded_op *op = NULL;
  for (int i = 0; i < 7; i++) assert_ok(tn_recording_next(s, recording, &op));
  return mark_of(op && op->output_count && op->outputs[0]->has_data ? tn_recording_tensor(s, recording, op->outputs[0])
                                                                    : NULL);
}

static tn_export_format export_format;

static tn_status save_export(const char *path, double mark) {
  static tn_recording *recording;
  if (!recording) {
    assert_ok(save_recording(scratch_path("source.tnr"), mark));
    recording = tn_recording_open(s, scratch_path("source.tnr"));
  }
  return tn_recording_export(s, recording, export_format, path);
}

/* Returns whether the failing call was reached. */
static bool interrupt(const store *kind, const char *path, size_t call, fault fault) {
  assert_ok(kind->save(path, 1));
  how = fault;
  pid_t child = fault == BY_DYING ? fork() : 0;
  tn_status status = TN_IO_ERROR;
  bool is_reached;
  if (child) {
    int ending;
    cr_assert_eq(waitpid(child, &ending, 0), child);
    is_reached = WIFEXITED(ending) && WEXITSTATUS(ending) == DIED;
  } else {
    tn_scope_clear_error(s);
    failing_call = calls + call;
    status = kind->save(path, 2);
    if (fault == BY_DYING) _exit(0);
    is_reached = calls > failing_call;
    failing_call = SIZE_MAX;
    cr_assert(status == TN_OK || (status == TN_IO_ERROR && strstr(tn_error_message(s), "No space left")),
              "call %zu: %s", call, tn_error_message(s));
    command_result left = run_command("find '%s' -name '.tenon-*'", scratch_path(""));
    cr_assert_str_empty(left.out, "call %zu leaves %s", call, left.out);
  }
  double mark = kind->load ? kind->load(path) : 2;
  if (status == TN_OK) cr_assert_eq(mark, 2, "call %zu", call);
  if (kind->keeps_the_old)
    cr_assert(mark == 1 || (mark == 2 && (status == TN_OK || child)), "call %zu: %g: %s", call, mark,
              tn_error_message(s));
  tn_scope_reset(s);
  return is_reached;
}

static void fail_each_write(store kind) {
  const char *path = scratch_path(kind.name);
  size_t count = 0;
  while (interrupt(&kind, path, count, ONCE) && interrupt(&kind, path, count, LASTINGLY)) count++;
  cr_assert_gt(count, 1);
  for (size_t call = 0; kind.load && call < count; call++) cr_assert(interrupt(&kind, path, call, BY_DYING));
  tally_faults("writes", count);
}

Test(writes, an_array) { fail_each_write((store){"x.npy", save_npy, load_npy, true}); }
Test(writes, a_binary_graph) { fail_each_write((store){"model.pb", save_model, load_model, true}); }
Test(writes, a_text_graph) { fail_each_write((store){"model.pbtxt", save_model, load_model, true}); }
Test(writes, a_saved_model) { fail_each_write((store){"model", save_model, load_model, true}); }
Test(writes, a_recording_still_opens) { fail_each_write((store){"run.tnr", save_recording, load_recording, false}); }

Test(writes, exports) {
  static const char *const names[] = {"trace.json", "tensorboard", "arrays"};
  for (export_format = 0; export_format <= TN_EXPORT_NPY; export_format++)
    fail_each_write((store){names[export_format], save_export, NULL, false});
}
