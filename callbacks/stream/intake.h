/* What all streams of one receiver share: its options, and the memory for things that are not whole yet. */
#ifndef TENON_CALLBACKS_STREAM_INTAKE_H
#define TENON_CALLBACKS_STREAM_INTAKE_H

#include "callbacks/stream/event.pb-c.h"
#include "callbacks/stream/support.h"

/* Bytes that count towards max_held_bytes, and that a tensor can take over. Starts zeroed. */
typedef struct tn_held {
  struct tn_held_block *block;
  char *bytes;
  size_t length, capacity;
} tn_held;

typedef struct tn_intake {
  tn_scope *s; /* takes the errors, and is reset after each hook */
  tn_receiver_options options;
  size_t held_bytes;
  bool hook_failed;
  struct tn_held_block *spare; /* of the last tensor: new pages cost more than the socket does */
  char *scratch;               /* for the message that is unpacked */
  size_t scratch_used, scratch_capacity, unpack_budget;
  bool unpack_lacked_memory;
} tn_intake;

/* Fills in the defaults. The scope is borrowed. */
tn_status tn_intake_start(tn_intake *intake, tn_scope *s, const tn_receiver_options *options);

/* Frees the memory that is kept for reuse. Do it last, or at any time between messages. */
void tn_intake_trim(tn_intake *intake);

/* Adds `length` unset bytes to something that will have `most` at the end, and returns them, or NULL. */
char *tn_held_extend(tn_intake *intake, tn_held *held, size_t length, size_t most);
tn_status tn_held_append(tn_intake *intake, tn_held *held, const void *bytes, size_t length, size_t most);
void tn_held_free(tn_intake *intake, tn_held *held);

/* Has an empty buffer use the last tensor's memory, if no one holds that and it suits `length`. */
void tn_held_reuse(tn_intake *intake, tn_held *held, size_t length);

/* Makes a tensor over the bytes, which leaves the buffer empty. */
tn_tensor *tn_held_to_tensor(tn_intake *intake, tn_held *held, tn_dtype dtype, tn_shape shape);

/* One event at a time; each is freed before the next. */
TnStream__Event *tn_intake_unpack(tn_intake *intake, tn_string bytes);
void tn_intake_free_event(tn_intake *intake, TnStream__Event *event);

#endif
