/* Events on their way out, and the messages that they are cut into. */
#ifndef TENON_CALLBACKS_STREAM_OUTGOING_H
#define TENON_CALLBACKS_STREAM_OUTGOING_H

#include "callbacks/stream/support.h"

typedef enum tn_outgoing_kind { TN_OUTGOING_GRAPH, TN_OUTGOING_RUN, TN_OUTGOING_VALUE } tn_outgoing_kind;

typedef struct tn_outgoing {
  tn_outgoing_kind kind;
  tn_tensor *tensor; /* the value; or a scalar string with the GraphDef or the run's JSON */
  int64_t time;
  const char *name, *op_type;
  size_t slot;

  size_t bytes; /* that it keeps alive */
  size_t piece_count, next_piece;
  size_t position; /* of the next piece, in bytes or strings */
  bool ends_run;
  struct tn_outgoing *next;
} tn_outgoing;

/* A copy of the first five fields, which retains the tensor. Fails if it cannot be cut into messages. */
tn_outgoing *tn_outgoing_new(tn_scope *s, tn_outgoing event);
void tn_outgoing_free(tn_scope *s, tn_outgoing *event);

/* Gives the event a copy of its value, which may lie in memory that is only lent for the op. */
tn_status tn_outgoing_detach(tn_scope *s, tn_outgoing *event);

static inline void tn_outgoing_rewind(tn_outgoing *event) { event->next_piece = event->position = 0; }

/* A message with its gRPC prefix. The bulk of it stays in the tensor, and belongs after `split` bytes of the rest. */
typedef struct tn_packed {
  tn_stream_buffer rest;
  size_t split;
  tn_string bulk;
} tn_packed;

/* Packs the next piece. */
tn_status tn_outgoing_pack(tn_outgoing *event, tn_packed *message);

/* Loading a model adds a read for each use of a first-generation variable. If `node` is one, this is the variable. */
const tn_node *tn_outgoing_implied_read(const tn_graph *graph, const tn_node *node);

/* A run's metadata, as a scalar string. */
tn_tensor *tn_outgoing_describe_run(tn_scope *s, const tn_graph *graph, int64_t index);

#endif
