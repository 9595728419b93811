/* The receiver's side of one connection: HTTP/2 and gRPC, with a reader for each stream. */
#ifndef TENON_CALLBACKS_STREAM_PEER_H
#define TENON_CALLBACKS_STREAM_PEER_H

#include "callbacks/stream/intake.h"
#include "callbacks/stream/network.h"

typedef struct tn_peer {
  tn_intake *intake;
  uint64_t number, *runs; /* the latter is the receiver's count */
  char address[TN_ADDRESS_BYTES];
  int socket;
  nghttp2_session *session; /* NULL once it has been sent away, while its last bytes are thrown away */
  tn_http_memory memory;
  struct tn_request *requests;
  double deadline;
  bool is_greeted, has_hung_up;
  tn_status fault;
  struct tn_peer *next;
} tn_peer;

/* Takes the socket over, also when it fails. */
tn_peer *tn_peer_new(tn_intake *intake, int socket, const tn_endpoint *endpoint, uint64_t number, uint64_t *runs);
void tn_peer_free(tn_peer *peer);

/* What to poll for. */
short tn_peer_events(const tn_peer *peer);

/* Reads once into `buffer` if `is_ready`, and writes what is due. Fails, once, if it has ended the connection for a
 * fault; the intake's scope then says why. The peer is to be freed when `has_hung_up` is set. */
tn_status tn_peer_serve(tn_peer *peer, bool is_ready, void *buffer, size_t size);

#endif
