/* Lists of outgoing events, which own them. */
#ifndef TENON_CALLBACKS_STREAM_QUEUE_H
#define TENON_CALLBACKS_STREAM_QUEUE_H

#include "callbacks/stream/outgoing.h"

/* Starts zeroed. */
typedef struct tn_queue {
  tn_outgoing *first, *last;
  size_t bytes;
} tn_queue;

void tn_queue_push(tn_queue *queue, tn_outgoing *event);

/* Hands over the first event, which must be there. */
tn_outgoing *tn_queue_pop(tn_queue *queue);

/* Moves all of `other` in, so that the events stay in the order of their times. */
void tn_queue_merge(tn_queue *queue, tn_queue *other);

/* Frees the events, and returns their number. */
uint64_t tn_queue_clear(tn_scope *s, tn_queue *queue);

#endif
