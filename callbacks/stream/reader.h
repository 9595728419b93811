/* Turns the bytes of one gRPC stream into calls of the receiver's hooks. It knows nothing of sockets or HTTP. */
#ifndef TENON_CALLBACKS_STREAM_READER_H
#define TENON_CALLBACKS_STREAM_READER_H

#include "callbacks/stream/intake.h"

/* Start with the first two fields. After a failure, it can only be freed. */
typedef struct tn_event_reader {
  tn_intake *intake;
  tn_origin origin;
  uint64_t messages;   /* read whole */
  size_t replies_owed; /* one for each graph and for the metadata; the caller counts them off */

  uint8_t prefix[TN_GRPC_PREFIX_BYTES];
  size_t prefix_length;
  tn_held message;
  struct tn_assembly *assemblies;
  size_t pieces; /* as max_pieces counts them */
  bool has_metadata;
} tn_event_reader;

/* Takes the next bytes, cut anywhere. */
tn_status tn_event_reader_feed(tn_event_reader *reader, const void *bytes, size_t length);

/* The stream has ended: fails if anything is unfinished, else runs the hook `end`. */
tn_status tn_event_reader_finish(tn_event_reader *reader);

void tn_event_reader_free(tn_event_reader *reader);

#endif
