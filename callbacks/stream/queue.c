#include "callbacks/stream/queue.h"

void tn_queue_push(tn_queue *queue, tn_outgoing *event) {
  event->next = NULL;
  *(queue->last ? &queue->last->next : &queue->first) = event;
  queue->last = event;
  queue->bytes += event->bytes;
}

tn_outgoing *tn_queue_pop(tn_queue *queue) {
  tn_outgoing *event = queue->first;
  queue->first = event->next;
  if (!queue->first) queue->last = NULL;
  queue->bytes -= event->bytes;
  return event;
}

void tn_queue_merge(tn_queue *queue, tn_queue *other) {
  queue->bytes += other->bytes;
  for (tn_outgoing **link = &queue->first; other->first; link = &(*link)->next) {
    if (*link && (*link)->time < other->first->time) continue;
    tn_outgoing *event = tn_queue_pop(other);
    event->next = *link;
    *link = event;
    if (!event->next) queue->last = event;
  }
}

uint64_t tn_queue_clear(tn_scope *s, tn_queue *queue) {
  uint64_t count = 0;
  for (; queue->first; count++) tn_outgoing_free(s, tn_queue_pop(queue));
  return count;
}
