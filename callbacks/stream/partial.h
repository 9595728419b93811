/* A tensor that is put together from its pieces, in order. */
#ifndef TENON_CALLBACKS_STREAM_PARTIAL_H
#define TENON_CALLBACKS_STREAM_PARTIAL_H

#include "callbacks/stream/intake.h"

/* Starts zeroed. */
typedef struct tn_partial {
  bool has_started;
  int type_number;
  tn_dtype dtype; /* TN_NO_DTYPE if Tenon has no such type */
  int rank;
  int64_t dims[TN_MAX_RANK];
  size_t total_bytes; /* of the elements */
  tn_held elements;
  tn_held text; /* the bytes of all strings */
} tn_partial;

tn_status tn_partial_add(tn_intake *intake, tn_partial *partial, const TnStream__Tensor *piece, bool is_only_piece);

/* Stores the tensor, a spec or NULL, as in tn_received_value. */
tn_status tn_partial_finish(tn_intake *intake, tn_partial *partial, tn_tensor **tensor);

void tn_partial_free(tn_intake *intake, tn_partial *partial);

#endif
