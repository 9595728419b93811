/* The sender's connection: a queue of events, sent in order with one gRPC stream for each run. It moves only while one
 * of these calls runs. A run that the receiver turns away unread is sent again, as gRPC asks, and over a new connection
 * if the receiver has said GOAWAY. Any other fault closes the channel, and gives up all that was not confirmed. */
#ifndef TENON_CALLBACKS_STREAM_CHANNEL_H
#define TENON_CALLBACKS_STREAM_CHANNEL_H

#include "callbacks/stream/network.h"
#include "callbacks/stream/queue.h"

enum { TN_MOST_UNCONFIRMED_RUNS = 8 };

typedef struct tn_sent_run {
  int32_t stream; /* 0 for a free place */
  uint64_t events;
  bool is_accepted;
  bool is_final; /* it will not be sent again: the receiver has begun to answer it, or it was too large to keep */
  tn_queue kept; /* its events, until then */
} tn_sent_run;

/* What starts afresh with each connection. */
typedef struct tn_connection_state {
  nghttp2_session *session; /* NULL while closed */
  int socket;
  bool is_greeted, is_sent_away;
  bool is_mute;      /* nothing more can be written, though answers may still be read */
  int write_error;   /* the errno that made it so, or 0 */
  tn_status fault;   /* found inside a callback of nghttp2's */
  char verdict[320]; /* what the receiver said of a run that it did not accept */

  tn_sent_run runs[TN_MOST_UNCONFIRMED_RUNS], *sending;
  size_t run_count;
  bool is_ending; /* the run that is being sent has no more events */

  tn_packed message;
  size_t message_left, frame_sent;
  double last_read;
} tn_connection_state;

typedef struct tn_channel {
  tn_scope *s; /* takes the errors */
  const char *address;
  double timeout;
  size_t queue_limit;
  uint64_t delivered, dropped, unconfirmed;
  uint64_t connections;
  int64_t progress; /* bytes of messages written, and a bonus for each answer */

  tn_queue queue;
  tn_queue refused;     /* whole runs, which join the queue between two others */
  double refused_since; /* 0 if a run has been confirmed since the last refusal */
  double next_start;    /* of a stream or a connection, after a refusal */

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

/* The number of the connection that the next run goes over. */
static inline uint64_t tn_channel_connection(const tn_channel *channel) {
  return channel->connections + channel->now.is_sent_away;
}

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
