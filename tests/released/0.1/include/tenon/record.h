/* A flight recorder for ops. recording.h reads what it writes, and numerics.h finds the first bad number.
 *
 *   tn_recorder *recorder = tn_recorder_new(s, "run.tnr", NULL);
 *   tn_recorder_attach(s, recorder);
 *   ...
 *   tn_recorder_close(s, recorder);
 *
 * Each record is in the file as soon as it is made, so a process that is killed leaves a readable recording. */
#ifndef TENON_RECORD_H
#define TENON_RECORD_H

#include <tenon/numerics.h>
#include <tenon/recording.h>

/* It is counted, outlasts tn_scope_reset, and may be used from any number of threads at once. */
typedef struct tn_recorder tn_recorder;

typedef struct tn_recorder_options {
  size_t size;
  unsigned flags;        /* TN_CALLBACK_*; TN_CALLBACK_AS_PLANNED is the mode to leave on */
  tn_record_level level; /* default: TN_RECORD_VALUES */
  bool times;            /* when each op began, and how long it took */
  bool keep_last;        /* at `max_bytes`, drop the oldest ops instead of stopping */
  uint64_t max_bytes;    /* of the file, at least 4096; default: no limit */
  /* Chooses ops by type and name, as in tn_callback; NULL chooses all. Called from each attached scope's thread. */
  bool (*wants)(const char *op_type, const char *name, void *user);
  void *user;
  tn_destructor destroy;
} tn_recorder_options;

#define TN_RECORDER_OPTIONS_INIT TN_STRUCT_INIT(tn_recorder_options)

/* Starts a recording. `options` may be NULL. A file that is already at `path` is replaced only when the first op
 * begins, or by tn_recorder_close. */
TN_API tn_recorder *tn_recorder_new(tn_scope *s, const char *path, const tn_recorder_options *options);

/* Records the scope's ops until the watcher is removed. Each attachment is a "thread" of the recording, numbered from
 * 0. An op that cannot be written, as on a full disk, fails. */
TN_API tn_watcher *tn_recorder_attach(tn_scope *s, tn_recorder *recorder);

/* An op that ran somewhere else. */
typedef struct tn_op_report {
  size_t size;
  const char *op_type, *name;
  const char *graph_name; /* NULL for an eager op */
  tn_attrs attrs;
  tn_list inputs, outputs; /* each a tensor, a spec if its data is not known, or NULL if nothing is */
  uint64_t thread, call;
} tn_op_report;

#define TN_OP_REPORT_INIT TN_STRUCT_INIT(tn_op_report)

/* Adds such an op to the recording, if the recorder wants it. */
TN_API tn_status tn_recorder_write(tn_scope *s, tn_recorder *recorder, const tn_op_report *report);

/* Finishes the file; later ops are not recorded. Fails if that cannot be done, or if any op could not be written. A
 * recorder that has recorded something also finishes its file when its last reference goes. */
TN_API tn_status tn_recorder_close(tn_scope *s, tn_recorder *recorder);

#endif
