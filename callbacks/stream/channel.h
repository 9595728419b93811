/* The sender's connection: a queue of events, sent in order with one gRPC stream for each run. It moves only while one
 * of these calls runs. A fault of the connection closes it, and all that was not confirmed then counts as dropped. */
#ifndef TENON_CALLBACKS_STREAM_CHANNEL_H
#define TENON_CALLBACKS_STREAM_CHANNEL_H

#include "callbacks/stream/network.h"
#include "callbacks/stream/outgoing.h"

enum { TN_MOST_UNCONFIRMED_RUNS = 8 };

typedef struct tn_sent_run {
  int32_t stream; /* 0 for a free place */
  uint64_t events;
  bool is_accepted;
} tn_sent_run;

/* What starts afresh with each connection. */
typedef struct tn_connection_state {
  nghttp2_session *session; /* NULL while closed */
  int socket;
  bool is_greeted, is_sent_away;
  tn_status fault;   /* found inside a callback of nghttp2's */
  char verdict[320]; /* what the receiver said of a run that it did not accept */

  tn_outgoing *first, *last;
  size_t queued_bytes;
  tn_sent_run runs[TN_MOST_UNCONFIRMED_RUNS], *sending;
  size_t run_count;
  bool is_ending; /* the run that is being sent has no more events */

  tn_packed message;
  size_t message_left, frame_sent;
  double last_read;
  int64_t progress; /* bytes of messages written, and a bonus for each answer */
} tn_connection_state;

typedef struct tn_channel {
  tn_scope *s; /* takes the errors */
  const char *address;
  double timeout;
  size_t queue_limit;
  uint64_t delivered, dropped;
  tn_endpoint endpoint;
  tn_http_memory memory;
  tn_connection_state now;
} tn_channel;

/* Connects, once the first four fields are set. */
tn_status tn_channel_open(tn_channel *channel);

/* Starts to connect to the same endpoint again, without waiting. */
tn_status tn_channel_reopen(tn_channel *channel);

void tn_channel_close(tn_channel *channel);

static inline bool tn_channel_is_open(const tn_channel *channel) { return channel->now.session; }

/* Takes an event over, for the present run. The channel must be open. */
void tn_channel_push(tn_channel *channel, tn_outgoing *event);
void tn_channel_end_run(tn_channel *channel);

/* Reads the receiver's answers. If it has hung up between runs, the channel closes and this does not fail. */
tn_status tn_channel_read(tn_channel *channel);

typedef enum tn_goal {
  TN_GOAL_GREETED,
  TN_GOAL_ROOM,     /* for `bytes` more in the queue */
  TN_GOAL_WRITTEN,  /* the queue is empty */
  TN_GOAL_CONFIRMED /* and every finished run is confirmed */
} tn_goal;

/* Sends until the goal is reached. Fails with TN_DEADLINE_EXCEEDED, and stays open, if the receiver takes next to
 * nothing for the timeout. Without `may_wait` it only sends what it can, and fails so if it wanted room and has none.
 */
tn_status tn_channel_reach(tn_channel *channel, tn_goal goal, size_t bytes, bool may_wait);

#endif
