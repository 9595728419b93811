/* The recorder: a callback in front of a writer. */
#include "executor/base/sized.h"
#include "executor/tensor/attr.h"
#include "formats/file.h"
#include "formats/recording/writer.h"
#include <inttypes.h>

enum { LEAST_MAX_BYTES = 4096 };

struct tn_recorder {
  tn_object object;
  tn_recorder_options options;
  pthread_mutex_t lock; /* of all below */
  tn_writer writer;
  uint64_t threads;
  bool is_closed;
  uint64_t lost; /* ops that could not be written */
  tn_status loss;
};

typedef struct open_op {
  const tn_event *event;
  uint64_t node, start;
} open_op;

/* One scope's attachment. */
typedef struct tap {
  tn_recorder *recorder;
  uint64_t thread;
  TN_VECTOR(open_op) open; /* the ops that have begun, outermost first */
  tn_scope *scope;         /* for errors, which spares each hook a child scope */
} tap;

static inline tn_status add_note(tn_scope *s, tn_recorder *recorder, tn_note *note) {
  pthread_mutex_lock(&recorder->lock);
  tn_status status = tn_writer_add(s, &recorder->writer, note);
  if (TN_UNLIKELY(status != TN_OK) && note->kind == TN_KIND_OP) {
    recorder->lost++;
    recorder->loss = status;
  }
  pthread_mutex_unlock(&recorder->lock);
  return status;
}

/* Field by field: a compiler would clear the whole struct first, with an instruction that is slow to start. */
static inline void start_note(tn_note *note, const tap *t, const tn_event *event, tn_record_kind kind) {
  note->kind = kind;
  note->event = event;
  note->node = note->start = note->end = 0;
  note->inputs = note->outputs = TN_NO_TENSORS;
  note->thread = t->thread;
  note->depth = t->open.count;
  note->call = tn_event_call(event);
  note->turn = tn_event_turn(event);
  note->status = TN_OK;
}

static bool tap_wants(const char *op_type, const char *name, void *user) {
  const tn_recorder_options *options = &((const tap *)user)->recorder->options;
  return options->wants(op_type, name, options->user);
}

/* A replay needs the prototype of every host node, also of one that does not run this time. */
static tn_status on_traced(const tn_event *event, void *user) {
  tap *t = user;
  if (!tn_attrs_find(tn_event_attrs(event), "_prototype")) return TN_OK;
  tn_note note;
  start_note(&note, t, event, TN_KIND_NODE);
  return add_note(t->scope, t->recorder, &note);
}

static tn_status on_before(const tn_event *event, void *user) {
  tap *t = user;
  const tn_recorder_options *options = &t->recorder->options;
  TN_TRY(TN_MAKE_ROOM(t->scope, &t->open, 1));
  tn_note note;
  start_note(&note, t, event, TN_KIND_BEGUN);
  if (options->level != TN_RECORD_STRUCTURE) note.inputs = tn_event_inputs(event);
  if (options->times) note.start = tn_writer_clock();
  TN_TRY(add_note(t->scope, t->recorder, &note));
  /* Writing that note is not part of the op's time. */
  if (options->times) note.start = tn_writer_clock();
  t->open.items[t->open.count++] = (open_op){event, note.node, note.start};
  return TN_OK;
}

/* An op has no entry in `open` if it failed before this callback's turn, or began before it was added. */
static inline void note_end(tn_note *note, tap *t, const tn_event *event) {
  uint64_t now = t->recorder->options.times ? tn_writer_clock() : 0;
  bool has_begun = t->open.count && t->open.items[t->open.count - 1].event == event;
  open_op op = has_begun ? t->open.items[--t->open.count] : (open_op){.start = now};
  start_note(note, t, event, TN_KIND_OP);
  note->node = op.node;
  note->start = op.start;
  note->end = now;
  note->inputs = tn_event_inputs(event);
  note->outputs = tn_event_outputs(event);
}

static tn_status on_after(const tn_event *event, void *user) {
  tap *t = user;
  tn_note note;
  note_end(&note, t, event);
  return add_note(t->scope, t->recorder, &note);
}

static tn_status add_failure(tap *t, const tn_event *event, tn_note *note) {
  note->status = tn_event_status(event);
  note->error = tn_error_message(t->scope);
  return add_note(t->scope, t->recorder, note);
}

/* An op that ran, and was then failed by another callback's check, has its outputs. */
static tn_status on_failed(const tn_event *event, void *user) {
  tn_note note;
  note_end(&note, user, event);
  return add_failure(user, event, &note);
}

static tn_status on_end(const tn_event *event, void *user) {
  if (tn_event_status(event) == TN_OK) return TN_OK;
  tn_note note;
  start_note(&note, user, event, TN_KIND_FAILED_CALL);
  return add_failure(user, event, &note);
}

static void free_tap(void *user) {
  tap *t = user;
  tn_recorder *recorder = t->recorder;
  tn_free(recorder->object.context, t->open.items);
  tn_free(recorder->object.context, t);
  tn_release(recorder);
}

tn_watcher *tn_recorder_attach(tn_scope *s, tn_recorder *recorder) {
  if (!s || !recorder) {
    tn_fail_null(s, "recorder");
    return NULL;
  }
  if (s->context != recorder->object.context) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the recorder belongs to another context");
    return NULL;
  }
  tap *t = tn_allocate_zeroed(s, 1, sizeof *t);
  if (!t) return NULL;
  t->recorder = tn_retain(recorder);
  t->scope = s;
  pthread_mutex_lock(&recorder->lock);
  t->thread = recorder->threads++;
  pthread_mutex_unlock(&recorder->lock);

  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = recorder->options.flags | TN_CALLBACK_BORROWS;
  callback.wants = recorder->options.wants ? tap_wants : NULL;
  callback.traced = recorder->options.level == TN_RECORD_VALUES ? on_traced : NULL;
  callback.before = on_before;
  callback.after = on_after;
  callback.failed = on_failed;
  callback.end = on_end;
  callback.user = t;
  callback.destroy = free_tap;
  return tn_callback_add(s, &callback);
}

static tn_status check_report(tn_scope *s, tn_op_report *report) {
  if (!report->op_type) return tn_fail(s, TN_INVALID_ARGUMENT, "the report's op_type is NULL");
  if (!report->name) report->name = "";
  if ((report->inputs.count && !report->inputs.items) || (report->outputs.count && !report->outputs.items) ||
      (report->attrs.count && !report->attrs.items))
    return tn_fail(s, TN_INVALID_ARGUMENT, "a list in the report of '%s' has a count but no items", report->name);
  for (size_t i = 0; i < report->attrs.count; i++) TN_TRY(tn_attr_validate(s, &report->attrs.items[i]));
  return TN_OK;
}

tn_status tn_recorder_write(tn_scope *s, tn_recorder *recorder, const tn_op_report *given) {
  if (!s || !recorder) return tn_fail_null(s, "recorder");
  if (!given) return tn_fail_null(s, "tn_op_report");
  tn_op_report report;
  TN_TRY(TN_STRUCT_READ(s, tn_op_report, &report, given));
  TN_TRY(check_report(s, &report));
  const tn_recorder_options *options = &recorder->options;
  if (options->wants && !options->wants(report.op_type, report.name, options->user)) return TN_OK;
  tn_note note = {.kind = TN_KIND_OP,
                  .report = &report,
                  .inputs = report.inputs,
                  .outputs = report.outputs,
                  .thread = report.thread,
                  .call = report.call,
                  .turn = -1};
  if (options->times) note.start = note.end = tn_writer_clock();
  return add_note(s, recorder, &note);
}

static tn_status finish_file(tn_scope *s, tn_recorder *recorder) {
  tn_log *log = &recorder->writer.log;
  if (!tn_log_finish(log, recorder->writer.op_total)) return tn_file_fail(s, "finish the recording", log->path);
  if (log->temporary) TN_TRY(tn_log_publish(s, log));
  if (!recorder->lost) return TN_OK;
  return tn_fail(s, recorder->loss, "the recording '%s' lacks %" PRIu64 " op%s that could not be written (%s)",
                 log->path, recorder->lost, recorder->lost == 1 ? "" : "s", tn_status_name(recorder->loss));
}

tn_status tn_recorder_close(tn_scope *s, tn_recorder *recorder) {
  if (!s || !recorder) return tn_fail_null(s, "recorder");
  pthread_mutex_lock(&recorder->lock);
  tn_status status = recorder->is_closed ? TN_OK : finish_file(s, recorder);
  recorder->is_closed = true;
  tn_writer_free(recorder->object.context, &recorder->writer);
  pthread_mutex_unlock(&recorder->lock);
  return status;
}

static void finish_recorder(tn_object *object) {
  tn_recorder *recorder = (tn_recorder *)object;
  tn_log *log = &recorder->writer.log;
  if (log->path && log->descriptor >= 0 && !log->temporary) tn_log_finish(log, recorder->writer.op_total);
  tn_writer_free(object->context, &recorder->writer);
  pthread_mutex_destroy(&recorder->lock);
  if (recorder->options.destroy) recorder->options.destroy(recorder->options.user);
}

static const tn_class recorder_class = {.name = "recorder", .finish = finish_recorder};

static tn_status check_options(tn_scope *s, const char *path, const tn_recorder_options *options) {
  if (!s || !path) return tn_fail_null(s, "path");
  if ((unsigned)options->level > TN_RECORD_STRUCTURE)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the level %d is not a tn_record_level", (int)options->level);
  if (options->max_bytes && options->max_bytes < LEAST_MAX_BYTES)
    return tn_fail(s, TN_INVALID_ARGUMENT, "a recording's size limit is %" PRIu64 " bytes, but must be at least %d",
                   options->max_bytes, LEAST_MAX_BYTES);
  if (options->keep_last && !options->max_bytes)
    return tn_fail(s, TN_INVALID_ARGUMENT, "to keep the last ops, a recording needs a size limit");
  return TN_OK;
}

tn_recorder *tn_recorder_new(tn_scope *s, const char *path, const tn_recorder_options *given) {
  tn_recorder_options options = TN_RECORDER_OPTIONS_INIT;
  tn_status status = given ? TN_STRUCT_READ(s, tn_recorder_options, &options, given) : TN_OK;
  if (status == TN_OK) status = check_options(s, path, &options);
  tn_recorder *recorder = status == TN_OK ? tn_object_new(s, &recorder_class, sizeof *recorder) : NULL;
  if (!recorder) {
    if (options.destroy) options.destroy(options.user);
    return NULL;
  }
  recorder->options = options;
  pthread_mutex_init(&recorder->lock, NULL);
  if (tn_writer_open(s, &recorder->writer, path, &options) == TN_OK) return tn_scope_adopt(s, recorder);
  tn_release(recorder);
  return NULL;
}
