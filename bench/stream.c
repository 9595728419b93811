/* Streaming against a plain loopback socket, and the memory that each side holds. */
#include "support/bench.h"
#include <arpa/inet.h>
#include <malloc.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/stream.h>
#include <unistd.h>

typedef struct meter {
  size_t held, peak;
} meter;

static void *reallocate(void *block, size_t size, void *user) {
  meter *m = user;
  m->held -= malloc_usable_size(block);
  if (!size) {
    free(block);
    return NULL;
  }
  block = realloc(block, size);
  size_t held = m->held += malloc_usable_size(block);
  if (held > m->peak) m->peak = held;
  return block;
}

static tn_scope *metered_scope(meter *m) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.reallocate = reallocate;
  options.user = m;
  return tn_scope_new(tn_context_new(&options));
}

static void free_scope(tn_scope *s) {
  tn_context *context = tn_scope_context(s);
  tn_scope_free(s);
  tn_context_free(context);
}

static void require(bool ok) {
  if (ok) return;
  perror("the plain socket");
  exit(1);
}

/* One thread writes the bytes; another reads them into a buffer of their size, and answers with a byte. */
typedef struct plain {
  int writer, reader;
  size_t bytes;
  const void *source;
  pthread_t thread;
} plain;

static void *read_plainly(void *user) {
  plain *p = user;
  char *buffer = malloc(p->bytes);
  while (buffer && recv(p->reader, buffer, p->bytes, MSG_WAITALL) > 0) require(send(p->reader, "", 1, 0) == 1);
  free(buffer);
  return NULL;
}

static void write_plainly(size_t times, void *user) {
  plain *p = user;
  for (char answer; times--;)
    require(send(p->writer, p->source, p->bytes, 0) == (ssize_t)p->bytes && recv(p->writer, &answer, 1, 0) == 1);
}

static void open_plain(plain *p) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr *generic = (struct sockaddr *)&address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  p->writer = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, generic, sizeof address) == 0);
  require(listen(listener, 1) == 0);
  require(getsockname(listener, generic, &(socklen_t){sizeof address}) == 0);
  require(connect(p->writer, generic, sizeof address) == 0);
  p->reader = accept(listener, NULL, NULL);
  require(p->reader >= 0);
  setsockopt(p->writer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  close(listener);
  require(pthread_create(&p->thread, NULL, read_plainly, p) == 0);
}

static void close_plain(plain *p) {
  close(p->writer);
  pthread_join(p->thread, NULL);
  close(p->reader);
}

typedef struct streamed {
  meter sending, receiving;
  tn_scope *s, *receiving_scope;
  tn_graph *graph;
  tn_tensor *input;
  tn_sender *sender;
  tn_receiver *receiver;
  atomic_bool is_done;
  pthread_t thread;
} streamed;

static void *receive(void *user) {
  streamed *x = user;
  while (!x->is_done) bench_require(x->receiving_scope, !tn_receiver_poll(x->receiving_scope, x->receiver, 0.05));
  return NULL;
}

static void stream(size_t times, void *user) {
  streamed *x = user;
  while (times--) bench_require(x->s, !tn_graph_call(x->s, x->graph, TN_LIST(x->input), 0, NULL));
  bench_require(x->s, !tn_sender_flush(x->s, x->sender));
}

/* The input, and `user` - 1 ops after it. */
static tn_status chain(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  outputs[0] = inputs.items[0];
  for (size_t i = 1; i < *(size_t *)user; i++) outputs[0] = tn_negate(s, outputs[0]);
  return TN_OK;
}

static void open_streamed(streamed *x, size_t count, size_t values) {
  tn_scope *s = x->s = metered_scope(&x->sending);
  x->receiving_scope = metered_scope(&x->receiving);
  x->receiver = tn_receiver_new(x->receiving_scope, NULL);
  bench_require(x->receiving_scope, x->receiver && pthread_create(&x->thread, NULL, receive, x) == 0);
  x->input = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE((int64_t)count), NULL);
  x->graph = tn_graph_trace(s, "chain", chain, &values, TN_LIST(x->input), 1);
  x->sender = tn_sender_attach(s, tn_receiver_address(x->receiver), NULL);
  bench_require(s, x->graph && x->sender);
}

static void close_streamed(streamed *x) {
  free_scope(x->s);
  x->is_done = true;
  pthread_join(x->thread, NULL);
  tn_receiver_free(x->receiver);
  free_scope(x->receiving_scope);
}

static void bench_large(size_t megabytes) {
  size_t bytes = megabytes << 20;
  streamed x = {0};
  open_streamed(&x, bytes / sizeof(float), 1);
  plain p = {.bytes = bytes, .source = tn_tensor_data(x.input)};
  open_plain(&p);
  char name[64];
  snprintf(name, sizeof name, "a tensor of %zu MiB", megabytes);
  bench_compare(name, (bench_side){stream, &x, 0}, "plain socket", (bench_side){write_plainly, &p, 0}, 3);
  close_plain(&p);
  close_streamed(&x);
  bench_report("  the sender's peak, with the tensor", (double)x.sending.peak / 1024, "tensor", (double)bytes / 1024,
               "KiB", 2);
  bench_report("  the receiver's peak", (double)x.receiving.peak / 1024, "tensor", (double)bytes / 1024, "KiB", 2);
}

static void bench_small(void) {
  enum { VALUES = 1000 };
  streamed x = {0};
  open_streamed(&x, 4, VALUES);
  plain p = {.bytes = 4 * sizeof(float), .source = tn_tensor_data(x.input)};
  open_plain(&p);
  bench_compare("each of 1000 small tensors in a run", (bench_side){stream, &x, VALUES}, "round trip",
                (bench_side){write_plainly, &p, 0}, 0);
  close_plain(&p);
  close_streamed(&x);
}

int main(void) {
  bench_heading("Streaming on loopback, until the receiver has the whole tensor");
  bench_large(5);
  bench_large(64);
  bench_small();
}
