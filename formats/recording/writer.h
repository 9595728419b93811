/* Turns ops into records. One thread at a time. */
#ifndef TENON_FORMATS_RECORDING_WRITER_H
#define TENON_FORMATS_RECORDING_WRITER_H

#include "formats/recording/log.h"
#include "formats/recording/seen.h"
#include <tenon/record.h>

typedef struct tn_writer {
  tn_log log;
  tn_seen seen;
  uint8_t *payload; /* being put together, in the file or in `scratch` */
  TN_VECTOR(uint8_t) scratch;
  TN_VECTOR(uint64_t) contents; /* of each value of the op being written, as in tn_seen_tensor */
  tn_record_level level;
  bool has_times;
  bool is_stopped;      /* full, or finished */
  bool segment_has_ops; /* so that a new one would have more room */
  uint64_t op_total;
  uint64_t origin; /* of times, on tn_writer_clock */
} tn_writer;

/* An op that has begun or ended, a node alone, or a call that has failed. */
typedef struct tn_note {
  tn_record_kind kind;
  /* One of these two gives the node. Only an event's values have ids, and so are known again. */
  const tn_event *event;
  const tn_op_report *report;
  uint64_t node; /* 0, or where an earlier note of the same op found it to be */
  tn_list inputs, outputs;
  uint64_t thread, depth, call;
  int64_t turn;
  uint64_t start, end; /* on tn_writer_clock */
  tn_status status;
  const char *error;
} tn_note;

/* Nanoseconds that never go back. */
uint64_t tn_writer_clock(void);

/* `writer` starts zeroed, and needs tn_writer_free even if this fails. */
tn_status tn_writer_open(tn_scope *s, tn_writer *writer, const char *path, const tn_recorder_options *options);

/* What does not fit under the size limit is dropped, which is no failure. */
tn_status tn_writer_add(tn_scope *s, tn_writer *writer, tn_note *note);

void tn_writer_free(const tn_context *context, tn_writer *writer);

#endif
