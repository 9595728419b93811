/* The sender: a callback in front of a channel, and what to do when that fails. */
#include "callbacks/stream/channel.h"
#include "callbacks/stream/watch.h"
#include "executor/base/sized.h"
#include <string.h>
#include <tenon/control.h>
#include <time.h>

enum { DEFAULT_TIMEOUT = 10, DEFAULT_QUEUE_BYTES = 64 << 20, KNOWN_GRAPHS = 256, SECONDS_BETWEEN_RETRIES = 1 };

/* The watch in force. */
typedef struct choice {
  const tn_matcher *matcher;
  bool skip;
} choice;

struct tn_sender {
  const void *uncounted; /* NULL, so that tn_retain and tn_release leave it alone */
  tn_sender_options options;
  tn_scope *s; /* its own, which no callback sees and whose errors reach no one unless passed on */
  tn_watcher *watcher;
  tn_channel channel;
  tn_matchers matchers;
  choice usual, current;
  size_t depth;          /* of the calls that have begun */
  const tn_graph *graph; /* of the outermost */
  const tn_graph *begun; /* the one that is about to be planned, if any */
  int64_t runs, last_time;

  uint64_t graphs[KNOWN_GRAPHS]; /* the latest that were sent on that connection */
  uint64_t connection;
  size_t graph_count;

  /* With `drop`: since a fault, nothing has been confirmed. */
  bool is_troubled;
  uint64_t delivered_at_fault;
  double next_retry;
  char address[];
};

static bool is_troubled(tn_sender *sender) {
  return sender->is_troubled &= sender->channel.delivered == sender->delivered_at_fault;
}

/* What a failure means for the run. */
static tn_status judge(tn_sender *sender, tn_status status) {
  if (status == TN_OK) return TN_OK;
  if (!sender->options.drop) {
    if (status == TN_DEADLINE_EXCEEDED) tn_channel_close(&sender->channel);
    return status;
  }
  if (!is_troubled(sender)) tn_warn(sender->s, "%s; events may be dropped", tn_error_message(sender->s));
  sender->is_troubled = true;
  sender->delivered_at_fault = sender->channel.delivered;
  return TN_OK;
}

/* Ends a hook. */
static tn_status conclude(tn_sender *sender, const tn_event *event, tn_status status) {
  if (status != TN_OK) tn_stream_pass_error(tn_event_scope(event), sender->s, status);
  tn_scope_reset(sender->s);
  return status;
}

static tn_status reach(tn_sender *sender, tn_goal goal, size_t bytes) {
  return tn_channel_reach(&sender->channel, goal, bytes, !is_troubled(sender));
}

/* Pieces are matched by their time, so no two events have the same. */
static int64_t next_time(tn_sender *sender) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t time = (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
  return sender->last_time = TN_MAX(time, sender->last_time + 1);
}

/* Queues an event, or else drops it. Nothing is sent while the next op runs, which may take long or crash, so this
 * waits for the socket to take the event. */
static tn_status submit(tn_sender *sender, tn_outgoing given) {
  tn_channel *channel = &sender->channel;
  given.time = next_time(sender);
  tn_outgoing *event = given.tensor ? tn_outgoing_new(sender->s, given) : NULL;
  tn_status status = event ? reach(sender, TN_GOAL_ROOM, event->bytes) : tn_stream_failure(sender->s);
  if (status == TN_OK && !tn_channel_is_open(channel))
    status = tn_fail(sender->s, TN_IO_ERROR, "cannot stream to %s: the connection was lost", sender->address);
  if (status != TN_OK) {
    if (event) tn_outgoing_free(sender->s, event);
    channel->dropped++;
    return status;
  }
  tn_channel_push(channel, event);
  return judge(sender, reach(sender, TN_GOAL_WRITTEN, 0));
}

static tn_status connect_if_closed(tn_sender *sender) {
  TN_TRY(judge(sender, tn_channel_read(&sender->channel)));
  if (tn_channel_is_open(&sender->channel)) return TN_OK;
  double now = tn_stream_clock();
  if (is_troubled(sender) && now < sender->next_retry) return TN_OK;
  sender->next_retry = now + SECONDS_BETWEEN_RETRIES;
  return judge(sender, tn_channel_reopen(&sender->channel));
}

static tn_status finish_run(tn_sender *sender) {
  tn_channel_end_run(&sender->channel);
  return judge(sender, reach(sender, TN_GOAL_WRITTEN, 0));
}

static tn_status send_graph(tn_sender *sender, const tn_graph *graph) {
  tn_channel *channel = &sender->channel;
  if (sender->connection != tn_channel_connection(channel)) sender->graph_count = 0;
  sender->connection = tn_channel_connection(channel);
  for (size_t i = 0; i < TN_MIN(sender->graph_count, KNOWN_GRAPHS); i++)
    if (sender->graphs[i] == tn_graph_id(graph)) return TN_OK;
  if (is_troubled(sender) && (!tn_channel_is_open(channel) || channel->queue.first)) {
    channel->dropped++; /* not worth serialising; a later run sends it */
    return TN_OK;
  }
  tn_tensor *bytes = tn_graph_serialize(sender->s, graph);
  if (!bytes && tn_error_code(sender->s) != TN_OUT_OF_MEMORY) {
    tn_warn(sender->s, "the values of '%s' are streamed without their graph: %s", tn_graph_name(graph),
            tn_error_message(sender->s));
  } else {
    tn_status status = submit(sender, (tn_outgoing){TN_OUTGOING_GRAPH, bytes, .name = "", .op_type = ""});
    if (status != TN_OK) return judge(sender, status);
  }
  sender->graphs[sender->graph_count++ % KNOWN_GRAPHS] = tn_graph_id(graph);
  return TN_OK;
}

static tn_status start_run(tn_sender *sender) {
  const tn_graph *graph = sender->graph;
  if (sender->current.skip) return TN_OK;
  TN_TRY(connect_if_closed(sender));
  TN_TRY(send_graph(sender, graph));
  tn_tensor *json = tn_outgoing_describe_run(sender->s, graph, sender->runs - 1);
  return judge(sender, submit(sender, (tn_outgoing){TN_OUTGOING_RUN, json, .name = "", .op_type = ""}));
}

/* A receiver may hang up while a long op runs: gRPC does when its pings go unanswered for a minute. That is no fault
 * if it takes the rest of the run on a new connection. */
static tn_status resume_run(tn_sender *sender) {
  tn_channel *channel = &sender->channel;
  const tn_connection_state *now = &channel->now;
  if (sender->current.skip || !now->sending || channel->queue.first ||
      tn_stream_clock() - now->last_read < channel->timeout)
    return TN_OK;
  tn_status status = tn_channel_read(channel);
  if (status != TN_IO_ERROR) return judge(sender, status);
  tn_warn(sender->s, "%s; connecting again for the rest of the run", tn_error_message(sender->s));
  return start_run(sender);
}

static tn_status choose_watch(tn_sender *sender, const tn_event *call) {
  const char *const *texts = sender->usual.matcher->texts;
  tn_watch watch = {.size = sizeof watch,
                    .name = texts[TN_PATTERN_NAME],
                    .op_type = texts[TN_PATTERN_OP_TYPE],
                    .dtype = texts[TN_PATTERN_DTYPE],
                    .skip = sender->usual.skip};
  TN_TRY(sender->options.choose(call, &watch, sender->options.user));
  const tn_matcher *matcher = tn_matchers_get(sender->s, &sender->matchers, &watch);
  if (!matcher) return conclude(sender, call, tn_stream_failure(sender->s));
  sender->current = (choice){matcher, watch.skip};
  return TN_OK;
}

static tn_status on_begin(const tn_event *event, void *user) {
  tn_sender *sender = user;
  const tn_graph *graph = tn_event_graph(event);
  if (!sender->depth && sender->options.choose) TN_TRY(choose_watch(sender, event));
  TN_TRY(tn_event_set_filter(event, sender->current.skip ? UINT64_MAX : sender->current.matcher->number));
  if (!sender->depth) {
    sender->graph = graph;
    sender->runs++;
  }
  tn_status status = sender->depth ? resume_run(sender) : start_run(sender);
  if (status == TN_OK && sender->depth && !sender->current.skip) status = send_graph(sender, graph);
  if (status == TN_OK) {
    sender->depth++;
    sender->begun = graph;
  }
  if (!sender->depth) { /* `end` will not run */
    tn_channel_end_run(&sender->channel);
    sender->current = sender->usual;
  }
  return conclude(sender, event, status);
}

static tn_status on_end(const tn_event *event, void *user) {
  tn_sender *sender = user;
  sender->begun = --sender->depth ? sender->graph : NULL;
  if (sender->depth) return TN_OK;
  tn_status status = resume_run(sender);
  sender->current = sender->usual;
  if (status != TN_OK) tn_channel_end_run(&sender->channel);
  return conclude(sender, event, status == TN_OK ? finish_run(sender) : status);
}

static bool is_implied(const tn_sender *sender, const char *op_type, const char *name) {
  return sender->begun && strcmp(op_type, "ReadVariableOp") == 0 &&
         tn_outgoing_implied_read(sender->begun, tn_graph_find(sender->begun, name));
}

static bool wants(const char *op_type, const char *name, void *user) {
  const tn_sender *sender = user;
  const tn_matcher *matcher = sender->current.matcher;
  return !sender->current.skip && tn_matches(matcher, TN_PATTERN_NAME, name) &&
         tn_matches(matcher, TN_PATTERN_OP_TYPE, op_type) && !is_implied(sender, op_type, name) &&
         (!sender->options.wants || sender->options.wants(op_type, name, sender->options.user));
}

static bool is_among(const char *op_type, size_t count, const char (*types)[12]) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(op_type, types[i]) == 0) return true;
  return false;
}

/* The variable that a node is, or that it hands on after an assignment as TensorFlow 1 does; else NULL. */
static tn_tensor *variable_of(const tn_event *event) {
  static const char variables[][12] = {"VarHandleOp", "VariableV2", "Variable"};
  static const char assignments[][12] = {"Assign", "AssignAdd", "AssignSub"};
  const char *op_type = tn_event_op_type(event);
  tn_list list = TN_NO_TENSORS;
  if (is_among(op_type, TN_COUNT_OF(variables), variables))
    list = tn_event_outputs(event);
  else if (is_among(op_type, TN_COUNT_OF(assignments), assignments))
    list = tn_event_inputs(event);
  return list.count && tn_tensor_dtype(list.items[0]) == TN_RESOURCE ? list.items[0] : NULL;
}

static tn_status send_outputs(tn_sender *sender, const tn_event *event) {
  tn_list outputs = tn_event_outputs(event);
  tn_tensor *variable = variable_of(event);
  if (variable) {
    tn_tensor *value = tn_variable_read(sender->s, variable);
    if (!value && tn_error_code(sender->s) == TN_OUT_OF_MEMORY) {
      sender->channel.dropped++;
      return judge(sender, TN_OUT_OF_MEMORY);
    }
    if (value) variable = value; /* else it has none yet, and the handle goes as a stub */
    outputs = (tn_list){1, &variable};
  }
  const char *op_type = tn_event_op_type(event), *name = *tn_event_name(event) ? tn_event_name(event) : op_type;
  for (size_t i = 0; i < outputs.count; i++) {
    tn_tensor *tensor = outputs.items[i];
    if (!tn_matches(sender->current.matcher, TN_PATTERN_DTYPE, tn_dtype_name(tn_tensor_dtype(tensor)))) continue;
    TN_TRY(judge(sender, submit(sender, (tn_outgoing){TN_OUTGOING_VALUE, tensor, 0, name, op_type, .slot = i})));
  }
  return TN_OK;
}

/* An op outside any call is a run of its own, with no metadata. */
static tn_status on_after(const tn_event *event, void *user) {
  tn_sender *sender = user;
  tn_status status = sender->depth ? resume_run(sender) : connect_if_closed(sender);
  if (status == TN_OK) status = send_outputs(sender, event);
  if (!sender->depth && status != TN_OK) tn_channel_end_run(&sender->channel);
  if (!sender->depth && status == TN_OK) status = finish_run(sender);
  return conclude(sender, event, status);
}

static tn_status flush(tn_sender *sender) {
  tn_status status = tn_channel_reach(&sender->channel, TN_GOAL_CONFIRMED, 0, true);
  if (status != TN_OK) tn_channel_close(&sender->channel);
  return judge(sender, status);
}

tn_status tn_sender_flush(tn_scope *s, tn_sender *sender) {
  if (!s || !sender) return tn_stream_fail_null(s, "the sender");
  return tn_stream_pass_error(s, sender->s, flush(sender));
}

uint64_t tn_sender_delivered(const tn_sender *sender) { return sender ? sender->channel.delivered : 0; }
uint64_t tn_sender_dropped(const tn_sender *sender) { return sender ? sender->channel.dropped : 0; }
uint64_t tn_sender_unconfirmed(const tn_sender *sender) { return sender ? sender->channel.unconfirmed : 0; }

tn_status tn_sender_close(tn_scope *s, tn_sender *sender) {
  if (!s || !sender) return tn_stream_fail_null(s, "the sender");
  tn_channel_end_run(&sender->channel);
  tn_status status = tn_sender_flush(s, sender);
  TN_TRY(tn_callback_remove(s, sender->watcher));
  return status;
}

static void free_sender(void *user) {
  tn_sender *sender = user;
  tn_scope *s = sender->s;
  tn_channel_end_run(&sender->channel);
  if (sender->watcher && flush(sender) != TN_OK) tn_warn(s, "%s", tn_error_message(s));
  tn_channel_close(&sender->channel);
  tn_matchers_free(s, &sender->matchers);
  if (sender->options.destroy) sender->options.destroy(sender->options.user);
  tn_stream_free(s, sender);
  tn_scope_free(s);
}

static tn_status start(tn_sender *sender) {
  const tn_sender_options *options = &sender->options;
  tn_scope *s = sender->s;
  if (!(options->timeout >= 0))
    return tn_fail(s, TN_INVALID_ARGUMENT, "the timeout is %g seconds, but must not be negative", options->timeout);
  tn_watch watch = TN_WATCH_INIT;
  if (options->watch) TN_TRY(TN_STRUCT_READ(s, tn_watch, &watch, options->watch));
  sender->usual = sender->current = (choice){tn_matchers_get(s, &sender->matchers, &watch), watch.skip};
  if (!sender->usual.matcher) return tn_stream_failure(s);
  sender->channel = (tn_channel){.s = s,
                                 .address = sender->address,
                                 .timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT,
                                 .queue_limit = options->queue_bytes ? options->queue_bytes : DEFAULT_QUEUE_BYTES};
  TN_TRY(tn_channel_open(&sender->channel));
  tn_status status = reach(sender, TN_GOAL_GREETED, 0);
  return status == TN_OUT_OF_MEMORY ? status : judge(sender, status);
}

static tn_sender *new_sender(tn_scope *s, const char *address, const tn_sender_options *options) {
  if (!s || !address) {
    tn_stream_fail_null(s, "the address");
    return NULL;
  }
  size_t address_size = strlen(address) + 1;
  tn_sender *sender = tn_stream_allocate(s, sizeof *sender + address_size);
  if (sender && (sender->s = tn_scope_new(tn_scope_context(s)))) {
    sender->options = *options;
    memcpy(sender->address, address, address_size);
    return sender;
  }
  tn_stream_free(s, sender);
  tn_stream_fail_memory(s);
  return NULL;
}

tn_sender *tn_sender_attach(tn_scope *s, const char *address, const tn_sender_options *given) {
  tn_sender_options options = TN_SENDER_OPTIONS_INIT;
  bool is_sound = !given || TN_STRUCT_READ(s, tn_sender_options, &options, given) == TN_OK;
  tn_sender *sender = is_sound ? new_sender(s, address, &options) : NULL;
  if (!sender) {
    if (options.destroy) options.destroy(options.user);
    return NULL;
  }
  if (tn_stream_pass_error(s, sender->s, start(sender)) != TN_OK) {
    free_sender(sender);
    return NULL;
  }
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = options.flags;
  callback.wants = wants;
  callback.begin = on_begin;
  callback.after = on_after;
  callback.end = on_end;
  callback.user = sender;
  callback.destroy = free_sender;
  tn_watcher *watcher = tn_callback_add(s, &callback);
  if (!watcher) return NULL;
  sender->watcher = watcher;
  return sender;
}
