/* Sockets, which never block, and what both sides need of nghttp2. */
#ifndef TENON_CALLBACKS_STREAM_NETWORK_H
#define TENON_CALLBACKS_STREAM_NETWORK_H

#include "callbacks/stream/support.h"
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>

enum { TN_ADDRESS_BYTES = 80, TN_FRAME_BYTES = 512 << 10 };

typedef struct tn_endpoint {
  struct sockaddr_storage address;
  socklen_t length;
} tn_endpoint;

void tn_endpoint_format(const tn_endpoint *endpoint, char text[TN_ADDRESS_BYTES]);

/* Warns unless the address is a loopback one. */
void tn_endpoint_warn_if_exposed(tn_scope *s, const tn_endpoint *endpoint);

/* These return a descriptor, or -1. The first two set the scope's error, the others errno. */
int tn_socket_listen(tn_scope *s, const char *host, int port, tn_endpoint *bound);
int tn_socket_connect(tn_scope *s, const char *address, double timeout, tn_endpoint *reached);
int tn_socket_start_connecting(const tn_endpoint *endpoint);
int tn_socket_accept(int listener, tn_endpoint *peer);

/* As poll, in seconds. */
int tn_socket_poll(struct pollfd *sockets, size_t count, double seconds);

/* Whether an errno only means "not now". */
bool tn_socket_is_busy(int error);

/* The words for an errno; they last until the end of the block. */
#define TN_ERRNO_TEXT(error) tn_socket_error_text(error, (char[96]){0}, 96)
const char *tn_socket_error_text(int error, char *buffer, size_t size);

/* Sends for nghttp2: returns the bytes taken, or one of its codes. */
ssize_t tn_http_send(int socket, const void *bytes, size_t length);

/* The blocks of one session. nghttp2 loses some when an allocation fails, so they are listed. Starts zeroed. */
typedef struct tn_http_memory {
  const tn_context *context;
  struct tn_http_block *blocks;
  bool has_run_out; /* nghttp2 reports that as other errors too */
} tn_http_memory;

nghttp2_mem tn_http_allocator(tn_http_memory *memory, const tn_context *context);

/* Frees a session, which may be NULL, and all that it left. */
void tn_http_free_session(nghttp2_session *session, tn_http_memory *memory);

nghttp2_nv tn_http_header(const char *name, const char *value);

/* Whether a header's name or value is this text. */
bool tn_http_is(const uint8_t *bytes, size_t length, const char *text);

#endif
