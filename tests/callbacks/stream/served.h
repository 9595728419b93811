/* A receiver on a thread of its own that keeps what comes, and plain sockets. All are on 127.0.0.1. */
#ifndef TENON_TESTS_CALLBACKS_STREAM_SERVED_H
#define TENON_TESTS_CALLBACKS_STREAM_SERVED_H

#include "tests/support/support.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <tenon/stream.h>

enum { MOST_KEPT = 64, GRPC_LIMIT = 4 << 20 };

typedef struct inbox {
  /* A line for each event: "graph", "run x:0 -> y:0 ! target", "y:0:DebugIdentity" or "end". */
  char log[1 << 14];
  size_t value_count, run_count;
  tn_tensor *values[MOST_KEPT], *graph;
  uint64_t senders_seen; /* a bit for each */
} inbox;

/* Sets the hooks to fill the inbox. */
tn_receiver_options receiving_into(inbox *box, tn_receiver_options options);
void inbox_clear(inbox *box);

typedef struct served {
  inbox box;
  tn_scope *s;
  tn_receiver *receiver;
  const char *address;
  pthread_t thread;
  bool is_running;
  atomic_bool must_pause;
} served;

/* The message limit is gRPC's unless it is given. The inbox may be read while the thread is paused. */
void served_start(served *server, tn_context *in, tn_receiver_options options);
void served_pause(served *server);
void served_resume(served *server);
void served_stop(served *server);
int port_of(const char *address);

/* Listens on a free port and never accepts. */
int listen_silently(char address[32]);
int connect_plainly(const char *address);

/* y = -(x * x), with the nodes x, square and y; and a graph that only returns its input x. */
tn_graph *small_graph(tn_scope *scope);
tn_graph *passing_graph(tn_scope *scope, tn_tensor *example);

#define assert_has(text, part) cr_assert(strstr(text, part), "no '%s' in:\n%s", part, text)

#endif
