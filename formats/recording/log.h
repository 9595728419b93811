/* The file that records are appended to. Space is reserved before it is mapped, so a full disk is an error and not a
 * signal; and a record's first word is stored last, so the file is whole at every instant.
 *
 * A position counts the bytes of all records ever written. It is the offset in the file, except where the file is a
 * ring of segments that are used again. */
#ifndef TENON_FORMATS_RECORDING_LOG_H
#define TENON_FORMATS_RECORDING_LOG_H

#include "formats/crc32c.h"
#include "formats/recording/format.h"

/* From an append, with no message: the file or the segment is full. */
#define TN_LOG_FULL TN_OUT_OF_RANGE

typedef struct tn_log {
  uint64_t position;   /* of the next record */
  uint64_t ready_end;  /* up to here, records can be stored at `next` at once */
  uint8_t *next;       /* where `position` is mapped, if below `ready_end` */
  uint64_t floor;      /* where this segment begins; nothing before it may be needed */
  uint64_t ceiling;    /* and where its records must end */
  uint64_t lapped;     /* position less offset */
  uint64_t ring_start; /* the offset of the first segment */
  uint64_t segment_size, max_bytes;
  uint64_t reserved; /* the size of the file */
  uint8_t *window;
  uint64_t window_start, window_end; /* offsets */

  const tn_context *context;
  char *path, *temporary; /* the latter until the file has its name */
  int folder, descriptor;
} tn_log;

/* Makes the file under a temporary name, with its header. tn_log_free is needed even if this fails. */
tn_status tn_log_open(tn_scope *s, tn_log *log, const char *path, uint64_t max_bytes);

/* Makes the rest of the file a ring of segments. */
tn_status tn_log_start_ring(tn_scope *s, tn_log *log, uint64_t segment_size);

/* The size that segments can have in a file of `max_bytes`. */
uint64_t tn_log_segment_size(uint64_t max_bytes);

/* Gives the file its name. */
tn_status tn_log_publish(tn_scope *s, tn_log *log);

/* Makes the payload that is in place after `next` a record. A zero word always follows the last record. */
static inline void tn_log_commit_summed(tn_log *log, size_t length, uint32_t crc) {
  uint64_t *head = (uint64_t *)log->next;
  head[1 + length / TN_WORD] = 0;
  __atomic_store_n(head, tn_record_head(log->position, length, crc), __ATOMIC_RELEASE);
  __builtin_prefetch(log->next + 512, 1);
  log->next += TN_WORD + length;
  log->position += TN_WORD + length;
}

static inline void tn_log_commit(tn_log *log, size_t length) {
  tn_log_commit_summed(log, length, tn_crc32c(0, log->next + TN_WORD, length));
}

/* Where a payload of up to `room` bytes can be put together in place, for tn_log_commit; or NULL. */
static inline uint8_t *tn_log_place(const tn_log *log, size_t room) {
  return log->position + room + 2 * TN_WORD <= log->ready_end ? log->next + TN_WORD : NULL;
}

/* Appends a payload of whole words. */
tn_status tn_log_append(tn_scope *s, tn_log *log, const void *payload, size_t length);

/* Appends a TN_KIND_DATA record of any bytes. */
tn_status tn_log_append_data(tn_scope *s, tn_log *log, const void *bytes, size_t length);

/* After TN_LOG_FULL: gives up the oldest segment of a ring for a new one; or says that the file has stopped. */
tn_status tn_log_next_segment(tn_scope *s, tn_log *log);
tn_status tn_log_mark_full(tn_scope *s, tn_log *log);

/* Cuts the file to its size and writes its last record. Returns false with errno set. */
bool tn_log_finish(tn_log *log, uint64_t op_total);

/* Removes a file that was never published. */
void tn_log_free(tn_log *log);

#endif
