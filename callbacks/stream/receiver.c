/* The receiver: a listening socket, and turns for its peers. */
#include "callbacks/stream/peer.h"
#include "executor/base/sized.h"
#include <errno.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10, ACCEPTS_AT_ONCE = 16 };

static const double seconds_without_descriptors = 0.25;

struct tn_receiver {
  const void *uncounted; /* NULL, so that tn_retain and tn_release leave it alone */
  tn_intake intake;
  int listener;
  char address[TN_ADDRESS_BYTES];
  tn_peer *peers;
  size_t peer_count;
  uint64_t senders, runs;
  double accept_after;
  bool is_polling;
  struct pollfd *sockets; /* the listener's, then the peers' */
  void *buffer;
};

void tn_receiver_free(tn_receiver *receiver) {
  if (!receiver) return;
  tn_scope *s = receiver->intake.s;
  for (tn_peer *peer = receiver->peers, *next; peer; peer = next) {
    next = peer->next;
    tn_peer_free(peer);
  }
  if (receiver->listener >= 0) close(receiver->listener);
  tn_intake_trim(&receiver->intake);
  if (receiver->intake.options.destroy) receiver->intake.options.destroy(receiver->intake.options.user);
  tn_stream_free(s, receiver->sockets);
  tn_stream_free(s, receiver->buffer);
  tn_stream_free(s, receiver);
  tn_scope_free(s);
}

static tn_status start(tn_receiver *receiver, tn_scope *s, const tn_receiver_options *options) {
  receiver->listener = -1;
  TN_TRY(tn_intake_start(&receiver->intake, s, options));
  receiver->sockets = tn_stream_allocate(s, ((size_t)receiver->intake.options.max_senders + 1) * sizeof(struct pollfd));
  if (!receiver->sockets || !(receiver->buffer = tn_stream_allocate(s, READ_BYTES))) return TN_OUT_OF_MEMORY;
  tn_endpoint bound;
  receiver->listener = tn_socket_listen(s, options->host ? options->host : "127.0.0.1", options->port, &bound);
  if (receiver->listener < 0) return tn_stream_failure(s);
  tn_endpoint_format(&bound, receiver->address);
  return TN_OK;
}

tn_receiver *tn_receiver_new(tn_scope *s, const tn_receiver_options *given) {
  tn_receiver_options options = TN_RECEIVER_OPTIONS_INIT;
  bool is_sound = (!given || TN_STRUCT_READ(s, tn_receiver_options, &options, given) == TN_OK) && s;
  tn_receiver *receiver = is_sound ? tn_stream_allocate(s, sizeof *receiver) : NULL;
  tn_scope *own = receiver ? tn_scope_new(tn_scope_context(s)) : NULL;
  if (!own) {
    if (is_sound) tn_stream_fail_memory(s);
    tn_stream_free(s, receiver);
    if (options.destroy) options.destroy(options.user);
    return NULL;
  }
  if (tn_stream_pass_error(s, own, start(receiver, own, &options)) == TN_OK) return receiver;
  tn_receiver_free(receiver);
  return NULL;
}

const char *tn_receiver_address(const tn_receiver *receiver) { return receiver ? receiver->address : NULL; }

static void accept_peers(tn_receiver *receiver) {
  tn_scope *s = receiver->intake.s;
  for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
    tn_endpoint endpoint;
    int socket = tn_socket_accept(receiver->listener, &endpoint);
    if (socket < 0) {
      /* The listener stays ready while descriptors are lacking, so polling it would spin. */
      if (!tn_socket_is_busy(errno) && errno != ECONNABORTED)
        receiver->accept_after = tn_stream_clock() + seconds_without_descriptors;
      return;
    }
    tn_peer *peer = NULL;
    if (receiver->peer_count < (size_t)receiver->intake.options.max_senders) {
      peer = tn_peer_new(&receiver->intake, socket, &endpoint, receiver->senders++, &receiver->runs);
    } else {
      close(socket);
      tn_fail(s, TN_LIMIT_EXCEEDED, "there are %zu already (max_senders)", receiver->peer_count);
    }
    if (peer) {
      peer->next = receiver->peers;
      receiver->peers = peer;
      receiver->peer_count++;
      continue;
    }
    char address[TN_ADDRESS_BYTES];
    tn_endpoint_format(&endpoint, address);
    tn_warn(s, "refused the sender at %s: %s", address, tn_error_message(s));
    tn_scope_reset(s);
  }
}

static tn_status serve_peers(tn_scope *s, tn_receiver *receiver) {
  tn_intake *intake = &receiver->intake;
  tn_status status = TN_OK;
  const struct pollfd *socket = receiver->sockets + 1;
  for (tn_peer **link = &receiver->peers, *peer; status == TN_OK && (peer = *link); socket++) {
    tn_status fault = tn_peer_serve(peer, socket->revents, receiver->buffer, READ_BYTES);
    if (intake->hook_failed)
      status = tn_stream_pass_error(s, intake->s, fault);
    else if (fault != TN_OK)
      tn_warn(s, "dropped the sender at %s: %s", peer->address, tn_error_message(intake->s));
    intake->hook_failed = false;
    if (fault != TN_OK) tn_scope_reset(intake->s);
    if (!peer->has_hung_up) {
      link = &peer->next;
      continue;
    }
    *link = peer->next;
    tn_peer_free(peer);
    if (--receiver->peer_count == 0) tn_intake_trim(intake);
  }
  return status;
}

tn_status tn_receiver_poll(tn_scope *s, tn_receiver *receiver, double seconds) {
  if (!s || !receiver) return tn_stream_fail_null(s, "the receiver");
  if (receiver->is_polling) return tn_fail(s, TN_FAILED_PRECONDITION, "a receiver's hook cannot poll it");
  double now = tn_stream_clock();
  bool accepts = now >= receiver->accept_after;
  if (!accepts) seconds = TN_MIN(seconds, receiver->accept_after - now);
  size_t count = 0;
  receiver->sockets[count++] = (struct pollfd){accepts ? receiver->listener : -1, POLLIN, 0};
  for (const tn_peer *peer = receiver->peers; peer; peer = peer->next) {
    receiver->sockets[count++] = (struct pollfd){peer->socket, tn_peer_events(peer), 0};
    seconds = TN_MIN(seconds, peer->deadline - now);
  }
  if (tn_socket_poll(receiver->sockets, count, seconds) < 0)
    return errno == EINTR ? TN_OK : tn_fail(s, TN_IO_ERROR, "cannot wait for senders: %s", TN_ERRNO_TEXT(errno));

  receiver->is_polling = true;
  tn_status status = serve_peers(s, receiver);
  if (receiver->sockets[0].revents) accept_peers(receiver);
  receiver->is_polling = false;
  return status;
}
