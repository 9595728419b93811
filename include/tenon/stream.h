/* Streaming a running graph to a debugger, over the gRPC service that TensorFlow's tfdbg calls EventListener. This is a
 * library of its own: link with -ltenon_stream -ltenon. Neither side starts a thread or raises SIGPIPE. The protocol
 * has no encryption and no log-in. */
#ifndef TENON_STREAM_H
#define TENON_STREAM_H

#include <tenon/callback.h>
#include <tenon/model.h>

/* Sending. Each call of a graph, function or model is a run: its graph goes out the first time, then the names that
 * are fed and fetched, then each watched output. A call made during a run is a part of that run. */

typedef struct tn_sender tn_sender;

/* The outputs that match all three POSIX extended regular expressions, anywhere in the text. NULL matches all. */
typedef struct tn_watch {
  size_t size;
  const char *name, *op_type;
  const char *dtype; /* as tn_dtype_name gives it */
  bool skip;         /* send nothing, not even the graph */
} tn_watch;

#define TN_WATCH_INIT TN_STRUCT_INIT(tn_watch)

/* A field left at zero takes its default. */
typedef struct tn_sender_options {
  size_t size;
  unsigned flags;        /* TN_CALLBACK_* */
  const tn_watch *watch; /* default: everything */
  double timeout;        /* seconds to wait for a receiver that takes nothing; default 10 */
  size_t queue_bytes;    /* with `drop`: of the events kept for a stalled receiver; default 64 MiB */
  /* What cannot be sent is dropped and counted, instead of failing the run. After one timeout, runs do not wait again
   * until the receiver has caught up. */
  bool drop;

  /* May change the watch for one run. `call` is as in a callback's `begin`, so the ports of tn_event_graph(call) are
   * what is fed and fetched. The patterns must outlast the function's return, and are then copied. */
  tn_status (*choose)(const tn_event *call, tn_watch *watch, void *user);
  /* Narrows every watch, as in tn_callback. */
  bool (*wants)(const char *op_type, const char *name, void *user);
  void *user;
  tn_destructor destroy;
} tn_sender_options;

#define TN_SENDER_OPTIONS_INIT TN_STRUCT_INIT(tn_sender_options)

/* Connects to "HOST:PORT" or "[IPV6]:PORT", and adds a callback that streams the scope's ops until tn_sender_close or
 * the end of the scope. `options` may be NULL. If the connection is lost later, a later run makes a new one. */
TN_API tn_sender *tn_sender_attach(tn_scope *s, const char *address, const tn_sender_options *options);

/* Waits until the receiver has confirmed every finished run. With `drop`, what it does not confirm is given up. */
TN_API tn_status tn_sender_flush(tn_scope *s, tn_sender *sender);

/* The events (graphs, runs' metadata and values) that the receiver has confirmed; those that never reached it; and
 * those that were sent in a run that was cut off, and may or may not have arrived. No event counts twice. */
TN_API uint64_t tn_sender_delivered(const tn_sender *sender);
TN_API uint64_t tn_sender_dropped(const tn_sender *sender);
TN_API uint64_t tn_sender_unconfirmed(const tn_sender *sender);

/* Flushes, then removes and frees the sender whatever the outcome. The end of its scope does the same, with a warning
 * in place of the error. */
TN_API tn_status tn_sender_close(tn_scope *s, tn_sender *sender);

/* Receiving. The structs that hooks are given only grow at the end, and last until the hook returns. Their texts come
 * from the network, and may hold any bytes but NUL. */

typedef struct tn_receiver tn_receiver;

typedef struct tn_origin {
  const char *address; /* of the sender, as HOST:PORT */
  uint64_t sender;     /* counts the connections, from 0 */
  uint64_t run;        /* counts the runs of all senders, from 1 */
} tn_origin;

typedef struct tn_received_graph {
  const tn_origin *origin;
  int64_t time; /* by the sender's clock, in microseconds since 1970 */
  const char *device;
  tn_string graph_def; /* unchecked; tn_model_parse reads it */
} tn_received_graph;

typedef struct tn_received_run {
  const tn_origin *origin;
  int64_t time;
  int64_t index; /* the sender's own number for the run, or -1 */
  tn_names inputs, outputs, targets;
  const char *json; /* the metadata as it came */
} tn_received_run;

typedef struct tn_received_value {
  const tn_origin *origin;
  int64_t time;
  const char *device;
  const char *key; /* such as "u_init:0:DebugIdentity" */
  const char *name;
  int slot;
  const char *op_type; /* "" unless the sender is Tenon */
  /* It may be retained. A spec stands for a resource, a variant or an uninitialised tensor, and NULL for a type that
   * Tenon does not have. */
  tn_tensor *tensor;
} tn_received_value;

/* A field left at zero takes its default, and every hook may be NULL. */
typedef struct tn_receiver_options {
  size_t size;
  const char *host; /* default: 127.0.0.1; one that is not loopback gives a warning */
  int port;         /* default: a free one */

  size_t max_message_bytes; /* default 16 MiB */
  size_t max_held_bytes;    /* of all senders' messages, tensors and graphs that are not yet whole; default 2 GiB */
  size_t max_pieces;        /* per stream: unfinished tensors and graphs, and pieces that came early; default 256 */
  int max_senders;          /* at once; default 64 */
  int max_streams;          /* at once, of one sender; default 16 */
  double idle_timeout;      /* seconds that a sender may go without a whole message; default 600 */

  /* `s` is a scope of the receiver's, which is reset after each hook. A hook that fails ends the sender's connection,
   * and tn_receiver_poll then returns its error. */
  tn_status (*graph)(tn_scope *s, const tn_received_graph *graph, void *user);
  tn_status (*run)(tn_scope *s, const tn_received_run *run, void *user);
  tn_status (*value)(tn_scope *s, const tn_received_value *value, void *user);
  tn_status (*end)(tn_scope *s, const tn_origin *origin, void *user); /* all of a run has come */
  void *user;
  tn_destructor destroy;
} tn_receiver_options;

#define TN_RECEIVER_OPTIONS_INIT TN_STRUCT_INIT(tn_receiver_options)

/* Starts listening. No scope holds a receiver: it is for one thread at a time, and is freed before its context. */
TN_API tn_receiver *tn_receiver_new(tn_scope *s, const tn_receiver_options *options);

/* Where it listens, as HOST:PORT in numbers. */
TN_API const char *tn_receiver_address(const tn_receiver *receiver);

/* Waits up to `seconds` for any sender, or for a signal, and runs the hooks for what has come; call it in a loop. A
 * sender that breaks the protocol or a limit loses its connection, with a warning, and this call does not fail. */
TN_API tn_status tn_receiver_poll(tn_scope *s, tn_receiver *receiver, double seconds);

/* Closes all connections and frees the receiver; not from one of its hooks. NULL is ignored. */
TN_API void tn_receiver_free(tn_receiver *receiver);

#endif
