/* Reading, comparing, exporting and replaying recordings. The structs that these calls hand out only grow at the end.
 * Texts in them come from the file, and may hold any bytes but NUL. tn_scope_cancel stops a call that walks a file. */
#ifndef TENON_RECORDING_H
#define TENON_RECORDING_H

#include <tenon/context.h>
#include <tenon/numerics.h>

/* It is counted, and outlasts tn_scope_reset. It holds a place in the file, so one thread at a time may walk it;
 * comparing, exporting and replaying keep places of their own. */
typedef struct tn_recording tn_recording;
typedef struct tn_model tn_model;
typedef struct tn_host tn_host;

/* How much is kept of each input and output. */
typedef enum tn_record_level {
  TN_RECORD_VALUES,   /* its elements */
  TN_RECORD_HEALTH,   /* its tn_health */
  TN_RECORD_STRUCTURE /* its type and shape alone */
} tn_record_level;

/* Opens a recording and verifies all its checksums, in memory that does not grow with the file. One that was cut short
 * opens with its whole records. A damaged one fails with TN_DATA_LOSS, one of a later version with TN_UNSUPPORTED. */
TN_API tn_recording *tn_recording_open(tn_scope *s, const char *path);

/* The same from a copy of `bytes`. */
TN_API tn_recording *tn_recording_parse(tn_scope *s, const void *bytes, size_t length);

typedef struct tn_recording_info {
  const char *path; /* "(memory)" if there is none */
  unsigned format_version;
  const char *library_version;
  tn_record_level level;
  unsigned flags; /* TN_CALLBACK_* */
  bool has_times, keeps_last;
  uint64_t max_bytes;
  tn_vectors vectors; /* of the context that recorded */
  int threads;
  uint64_t start_time; /* nanoseconds since 1970 */

  uint64_t op_count;      /* in the file */
  uint64_t dropped_first; /* ops before the first that is in the file */
  uint64_t dropped_later; /* other ops that ran and are not in it, as far as the file tells */
  bool is_full;           /* it reached max_bytes and stopped */
  bool is_cut;            /* it was never finished, or has lost its end */
  size_t running_count;   /* ops that had begun and not ended where it is cut */
  const char *error;      /* of the last call of a graph that failed, or "" */
} tn_recording_info;

/* Lasts as long as the recording. */
TN_API const tn_recording_info *tn_recording_describe(const tn_recording *recording);

typedef struct tn_recorded_value {
  tn_dtype dtype; /* TN_NO_DTYPE if nothing is known of it */
  tn_shape shape;
  bool has_health, has_data; /* neither, for the opaque types */
  uint64_t id;               /* equal for values that share what is stored of them; 0 if nothing is */
  const char *maker_name;    /* of the op that made an input; NULL if that op is not in the file */
  uint64_t maker, maker_output;
} tn_recorded_value;

typedef struct tn_recorded_op {
  uint64_t index; /* ops count from 0 in the order in which they ended, dropped ones too */
  const char *op_type, *name;
  tn_attrs attrs;         /* a tensor reads as a spec, and a graph as its name */
  const char *graph_name; /* NULL for an eager op */
  uint64_t graph_id, graph_version;
  uint64_t thread, call;
  int64_t turn;   /* as tn_event_turn */
  uint64_t depth; /* how many recorded ops of its thread it ran inside */
  size_t input_count, output_count;
  const tn_recorded_value *const *inputs, *const *outputs;
  tn_status status;
  const char *error;        /* "" unless it failed */
  uint64_t start, duration; /* with times: nanoseconds, the first since the recording began */
} tn_recorded_op;

/* Stores the next op, or NULL after the last. It is valid until another op is read. */
TN_API tn_status tn_recording_next(tn_scope *s, tn_recording *recording, const tn_recorded_op **op);

/* Goes back to before the first op. */
TN_API void tn_recording_rewind(tn_recording *recording);

/* Reads one of the `running_count` ops, outer ones first. It has no index and no outputs, and at TN_RECORD_STRUCTURE no
 * inputs. */
TN_API const tn_recorded_op *tn_recording_running(tn_scope *s, tn_recording *recording, size_t which);

/* Loads a value that has data, of the op that was read last. Retain it to keep it after another op is read. */
TN_API tn_tensor *tn_recording_tensor(tn_scope *s, tn_recording *recording, const tn_recorded_value *value);

/* Stores the health of such a value that has one. */
TN_API tn_status tn_recording_health(tn_scope *s, tn_recording *recording, const tn_recorded_value *value,
                                     tn_health *health);

/* The op that was read last as one line of JSON, valid until another op is read. A value with data shows it if it has
 * at most `max_elements`. */
TN_API const char *tn_recording_json(tn_scope *s, tn_recording *recording, size_t max_elements);

typedef enum tn_export_format {
  TN_EXPORT_PERFETTO,    /* a file of Chrome's trace events */
  TN_EXPORT_TENSORBOARD, /* a folder of tfdbg2 files, for Debugger V2 */
  TN_EXPORT_NPY          /* a folder with a file for each value, and an index */
} tn_export_format;

/* Writes a recording in another format. A folder is made if it is not there. */
TN_API tn_status tn_recording_export(tn_scope *s, const tn_recording *recording, tn_export_format format,
                                     const char *path);

/* One op of a comparison. */
typedef struct tn_difference {
  const char *op_type, *name;
  uint64_t index;      /* in the first recording, unless only the second has the op */
  uint64_t occurrence; /* of the name in its thread, from 0 */
  uint64_t count;      /* of the occurrences that differ, or that have no partner */
  double error;        /* the largest absolute difference; infinite if it is not one of finite numbers */
  const char *message; /* what differs: the output, the element and both values; "" if it has no partner */
} tn_difference;

typedef struct tn_differences {
  size_t count;
  const tn_difference *const *items;
} tn_differences;

typedef struct tn_comparison {
  uint64_t paired, differing;
  tn_record_level level;      /* the least that was known of a value on both sides */
  const tn_difference *first; /* in the first recording's order, with its first element that differs; or NULL */
  tn_differences largest;     /* for each name that differs, its worst element; largest error first */
  tn_differences only_first, only_second;
} tn_comparison;

/* Pairs ops by thread, name (for an unnamed op, type) and occurrence, and compares their outputs and how they ended.
 * Floats are equal within tolerance * (1 + the lesser magnitude), integers within `tolerance`; NaN equals NaN. The
 * result lasts until the scope is reset, and cannot be retained. docs/recording.md says how a recording that `tenon
 * serve` made is paired. */
TN_API const tn_comparison *tn_recording_compare(tn_scope *s, const tn_recording *first, const tn_recording *second,
                                                 double tolerance);

/* Compares two tensors in the same way; their types may differ in width. The result's `count` is that of the elements
 * that differ. Its `message` and `error` are of the worst element, also if that is within the tolerance; the message is
 * "" if all are equal. It lasts as a comparison does. */
TN_API const tn_difference *tn_tensor_compare(tn_scope *s, const tn_tensor *got, const tn_tensor *expected,
                                              double tolerance);

/* A function that is to give what was recorded, with a target as for tn_model_bind. */
typedef struct tn_checked_host {
  const char *target;
  const tn_host *host;
  uint64_t calls; /* stored: those that agree */
  double error;   /* stored: the largest absolute difference in them */
} tn_checked_host;

/* Gives the inputs of each recorded call that a target matches to its host, in order, and compares the outputs as
 * tn_tensor_compare does. Fails with TN_CHECK_FAILED at the first that differs, and with TN_NOT_FOUND if a target
 * matches nothing. Of equal targets the last counts. Warns of host calls that none matches. */
TN_API tn_status tn_recording_check(tn_scope *s, const tn_recording *recording, size_t count, tn_checked_host *hosts,
                                    double tolerance);

typedef struct tn_replay_options {
  size_t size;
  bool one_thread; /* replay only the host calls of `thread` */
  uint64_t thread;
  uint64_t first_call; /* pass over the host calls of earlier calls, as tn_event_call numbers them */
  double tolerance;    /* for inputs, as in tn_recording_compare: another CPU may round differently */
} tn_replay_options;

#define TN_REPLAY_OPTIONS_INIT TN_STRUCT_INIT(tn_replay_options)

/* Gives the scope's host calls their recorded outputs in place of running them, until the watcher is removed, and keeps
 * the nodes apart that the recorder kept apart, so that plans come out the same. A call fails with TN_CHECK_FAILED if
 * its inputs are not the recorded ones, and with the recorded error if it failed then.
 *
 * `model` and `options` may be NULL. A model's host nodes are bound to their recorded prototypes, with no code, so give
 * it before asking for its graphs, and ask with `allow_unbound` if the recording may lack some. A model that lacks a
 * recorded node is refused. */
TN_API tn_watcher *tn_replay_attach(tn_scope *s, const tn_recording *recording, tn_model *model,
                                    const tn_replay_options *options);

#endif
