/* A debug server, which prints what comes and can record it. */
#include "commands.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <tenon/stream.h>

enum { KEPT_GRAPHS = 16, KEPT_GRAPH_BYTES = 128 << 20, SHOWN_ELEMENTS = 6, SHOWN_CHARACTERS = 100, MOST_SLOTS = 4096 };

/* A signal that comes just before the wait is noticed after this long. */
static const double poll_seconds = 0.2;

static struct {
  const char *host;
  int64_t message_bytes, held_bytes, senders;
  double idle_timeout;
  bool quiet;
} given;

static const cli_option serve_options[] = {
    {"--port", "N", CLI_INTEGER, &options.port, .help = "listen on this port; 0 picks a free one", .most = 65535},
    {"--host", "ADDRESS", CLI_TEXT, &given.host, .help = "listen on this address (127.0.0.1)"},
    {"--record", "FILE", CLI_TEXT, &options.record, .help = "write what comes as a recording"},
    {"--quiet", NULL, CLI_FLAG, &given.quiet, .help = "print only the first line"},
    {"--max-message", "BYTES", CLI_INTEGER, &given.message_bytes, .help = "the largest message (16 MiB)", .least = 1},
    {"--max-held", "BYTES", CLI_INTEGER, &given.held_bytes, .help = "the memory for unfinished tensors (2 GiB)",
     .least = 1},
    {"--max-senders", "N", CLI_INTEGER, &given.senders, .help = "connections at once (64)", .least = 1, .most = 65535},
    {"--idle-timeout", "SECONDS", CLI_NUMBER, &given.idle_timeout, .help = "hang up on a silent sender (600)"},
    {0}};

typedef struct kept_graph {
  tn_model *model;
  size_t bytes;
  uint64_t sender;
} kept_graph;

typedef struct server {
  tn_recorder *recorder;
  tn_scope *lookup; /* holds the graphs, which give the op types that TensorFlow leaves out of its values */
  kept_graph graphs[KEPT_GRAPHS]; /* the oldest first */
  size_t graph_count, graph_bytes;
} server;

static void keep_graph(server *self, kept_graph graph) {
  while (self->graph_count == KEPT_GRAPHS ||
         (self->graph_count && self->graph_bytes + graph.bytes > KEPT_GRAPH_BYTES)) {
    tn_scope_drop(self->lookup, self->graphs[0].model); /* cannot fail: the scope holds it */
    self->graph_bytes -= self->graphs[0].bytes;
    memmove(self->graphs, self->graphs + 1, --self->graph_count * sizeof *self->graphs);
  }
  self->graphs[self->graph_count++] = graph;
  self->graph_bytes += graph.bytes;
}

/* TensorFlow sends a graph once, and may send later runs on new connections; so others' graphs count too. */
static tn_model *graph_of(server *self, const tn_received_value *value, const char **op_type) {
  tn_scope_reset(self->lookup);
  for (int is_own = 1; is_own >= 0; is_own--)
    for (size_t i = self->graph_count; i-- > 0;) {
      if ((self->graphs[i].sender == value->origin->sender) != is_own) continue;
      *op_type = tn_model_node_type(self->lookup, self->graphs[i].model, value->name);
      if (*op_type) return self->graphs[i].model; /* else the error says only that this graph lacks the node */
    }
  *op_type = "Unknown";
  return NULL;
}

static void print_origin(const tn_origin *origin) { printf("run %" PRIu64 "  ", origin->run); }

static tn_status on_graph(tn_scope *s, const tn_received_graph *graph, void *user) {
  (void)s;
  server *self = user;
  tn_string bytes = graph->graph_def;
  tn_model *model = tn_model_parse(self->lookup, bytes.bytes, bytes.length);
  if (model)
    keep_graph(self, (kept_graph){model, bytes.length, graph->origin->sender});
  else
    report("warning: cannot read the graph from %s: %s", graph->origin->address, tn_error_message(self->lookup));
  if (given.quiet) return TN_OK;
  print_origin(graph->origin);
  /* A graph that cannot be described is announced without its count of nodes. */
  const tn_model_info *info = model ? tn_model_describe(self->lookup, model) : NULL;
  printf("graph of ");
  if (info) printf("%zu node%s, ", info->node_count, info->node_count == 1 ? "" : "s");
  printf("%zu bytes\n", bytes.length);
  return TN_OK;
}

static void print_names(const char *label, tn_names names) {
  for (size_t i = 0; i < names.count; i++) {
    fputs(i ? ", " : label, stdout);
    print_escaped(stdout, names.items[i], false);
  }
}

static tn_status on_run(tn_scope *s, const tn_received_run *run, void *user) {
  (void)s;
  (void)user;
  if (given.quiet) return TN_OK;
  print_origin(run->origin);
  printf("from sender %" PRIu64, run->origin->sender);
  print_names("; feeds ", run->inputs);
  print_names("; fetches ", run->outputs);
  print_names("; targets ", run->targets);
  putchar('\n');
  return TN_OK;
}

/* On one line, and cut between two characters. */
static void print_elements(const char *text) {
  for (size_t shown = 0; *text; text++, shown++) {
    if (shown >= SHOWN_CHARACTERS && starts_character(*text)) {
      fputs("...", stdout);
      return;
    }
    putchar(*text == '\n' ? ' ' : *text);
    if (*text == '\n') text += strspn(text, "\n ") - 1;
  }
}

static void print_value(tn_scope *s, const tn_received_value *value, const char *op_type) {
  print_origin(value->origin);
  print_escaped(stdout, value->key, false);
  fputs("  ", stdout);
  print_escaped(stdout, op_type, false);
  fputs("  ", stdout);
  const tn_tensor *tensor = value->tensor;
  if (tensor) print_type(tn_tensor_dtype(tensor), tn_tensor_shape(tensor));
  /* Shortening leaves several elements of each dimension, so it does not bound a tensor of a high rank. */
  bool is_shown = tensor && tn_tensor_data(tensor) && tn_tensor_shape(tensor).rank <= 5;
  const char *elements = is_shown ? tn_tensor_format(s, tensor, SHOWN_ELEMENTS) : NULL;
  if (elements) { /* else memory ran out, which is no reason to hang up on the sender */
    fputs("  ", stdout);
    print_elements(elements);
  }
  if (!tensor)
    fputs("(an unknown type)", stdout);
  else if (!tn_tensor_data(tensor))
    fputs("  (no value)", stdout);
  putchar('\n');
}

/* A value is recorded as an op with that one output known. Its graph, if there is one, names what it read. */
static tn_status record_value(tn_scope *s, server *self, const tn_received_value *value, const char *op_type,
                              tn_model *graph) {
  tn_string token = {0};
  const tn_tensor *reads = graph ? tn_model_node_inputs(s, graph, value->name, &token) : NULL;
  if (graph && !reads) return failure(s);
  tn_attr attrs[] = {tn_attr_list("_reads", TN_ATTR_STRING, tn_tensor_count(reads), tn_tensor_data(reads)),
                     {.name = "token", .kind = TN_ATTR_STRING, .count = 1, .as.string = token}};
  size_t slot = value->slot < MOST_SLOTS ? (size_t)value->slot : 0;
  tn_tensor **outputs = must_have(calloc(slot + 1, sizeof *outputs));
  outputs[slot] = value->tensor;
  tn_op_report op = TN_OP_REPORT_INIT;
  op.op_type = op_type;
  op.name = slot == (size_t)value->slot ? value->name : value->key;
  op.graph_name = "stream";
  if (reads) op.attrs = (tn_attrs){token.length ? 2 : 1, attrs};
  op.outputs = (tn_list){slot + 1, outputs};
  op.thread = value->origin->sender;
  op.call = value->origin->run;
  tn_status status = tn_recorder_write(s, self->recorder, &op);
  free(outputs);
  return status;
}

static tn_status on_value(tn_scope *s, const tn_received_value *value, void *user) {
  server *self = user;
  /* Tenon sends the types, and has a recorder of its own; so only its host nodes are worth the search. */
  bool is_sought = !*value->op_type || strstr(value->op_type, "PyFunc") || !strcmp(value->op_type, "HostCall");
  const char *op_type = NULL;
  tn_model *graph = is_sought ? graph_of(self, value, &op_type) : NULL;
  if (*value->op_type) op_type = value->op_type;
  if (self->recorder) TN_TRY(record_value(s, self, value, op_type, graph));
  if (!given.quiet) print_value(s, value, op_type);
  return TN_OK;
}

/* A sender learns that its run has arrived only after this. */
static tn_status on_end(tn_scope *s, const tn_origin *origin, void *user) {
  (void)s;
  (void)origin;
  (void)user;
  fflush(stdout);
  return TN_OK;
}

static tn_receiver *listen_for(tn_scope *s, server *self) {
  tn_receiver_options receiving = TN_RECEIVER_OPTIONS_INIT;
  receiving.host = given.host;
  receiving.port = (int)options.port;
  receiving.max_message_bytes = (size_t)given.message_bytes;
  receiving.max_held_bytes = (size_t)given.held_bytes;
  receiving.max_senders = (int)given.senders;
  receiving.idle_timeout = given.idle_timeout;
  receiving.graph = on_graph;
  receiving.run = on_run;
  receiving.value = on_value;
  receiving.end = on_end;
  receiving.user = self;
  return tn_receiver_new(s, &receiving);
}

static tn_status serve(tn_scope *s, server *self, tn_receiver *receiver) {
  if (options.record && !(self->recorder = tn_recorder_new(s, options.record, NULL))) return failure(s);
  printf("listening on %s\n", tn_receiver_address(receiver));
  fflush(stdout);
  /* With no one to print for, only a recording is a reason to go on. */
  while (!is_interrupted() && (self->recorder || !ferror(stdout))) {
    TN_TRY(tn_receiver_poll(s, receiver, poll_seconds));
    fflush(stdout);
  }
  if (is_interrupted()) clearerr(stdout); /* the signal may have cut a write short */
  return self->recorder ? tn_recorder_close(s, self->recorder) : TN_OK;
}

static int run_serve(tn_scope *s, cli_words operands) {
  (void)operands;
  signal(SIGPIPE, SIG_IGN);
  server self = {.lookup = must_have(tn_scope_new(tn_scope_context(s)))};
  tn_receiver *receiver = listen_for(s, &self);
  tn_status status = receiver ? serve(s, &self, receiver) : failure(s);
  tn_receiver_free(receiver);
  tn_scope_free(self.lookup);
  return report_status(s, status);
}

const cli_command serve_command = {
    .name = "serve",
    .operands = "",
    .least_operands = 0,
    .most_operands = 0,
    .summary = "Receive the values that running graphs stream.",
    .details = "Senders are 'tenon run --stream HOST:PORT', and TensorFlow with a debug URL grpc://HOST:PORT.\n"
               "The first line says where it listens. SIGINT or SIGTERM finishes the recording and ends it.\n"
               "The protocol has no encryption or log-in: reach another machine through an SSH tunnel.",
    .example = "tenon serve --port 6064 --record run.tnr",
    .tables = {serve_options},
    .run = run_serve,
};
