#include "callbacks/stream/network.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_HOST_BYTES = 255, MOST_PORT = 65535, LONGEST_POLL_SECONDS = 3600 };

void tn_endpoint_format(const tn_endpoint *endpoint, char text[TN_ADDRESS_BYTES]) {
  char host[64] = "?", port[8] = "?";
  getnameinfo((const struct sockaddr *)&endpoint->address, endpoint->length, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  snprintf(text, TN_ADDRESS_BYTES, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

static bool is_loopback(const tn_endpoint *endpoint) {
  if (endpoint->address.ss_family == AF_INET)
    return ntohl(((const struct sockaddr_in *)&endpoint->address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  const struct in6_addr *address = &((const struct sockaddr_in6 *)&endpoint->address)->sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(address) || (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

void tn_endpoint_warn_if_exposed(tn_scope *s, const tn_endpoint *endpoint) {
  if (is_loopback(endpoint)) return;
  char text[TN_ADDRESS_BYTES];
  tn_endpoint_format(endpoint, text);
  tn_warn(s,
          "%s is not a loopback address, and the protocol has no encryption or log-in: anyone on the network can read "
          "the values or send their own. An SSH tunnel to loopback is safer",
          text);
}

const char *tn_socket_error_text(int error, char *buffer, size_t size) { return strerror_r(error, buffer, size); }

bool tn_socket_is_busy(int error) { return error == EAGAIN || error == EINTR; }

int tn_socket_poll(struct pollfd *sockets, size_t count, double seconds) {
  return poll(sockets, count, seconds > 0 ? (int)(TN_MIN(seconds, LONGEST_POLL_SECONDS) * 1000 + 0.999) : 0);
}

static struct addrinfo *resolve(tn_scope *s, const char *host, int port) {
  char service[12];
  snprintf(service, sizeof service, "%d", port);
  struct addrinfo *found = NULL;
  int error =
      getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found);
  if (error) tn_fail(s, TN_NOT_FOUND, "cannot find the host '%s': %s", host, gai_strerror(error));
  return error ? NULL : found;
}

static tn_endpoint endpoint_of(const struct addrinfo *info) {
  tn_endpoint endpoint = {.length = info->ai_addrlen};
  memcpy(&endpoint.address, info->ai_addr, info->ai_addrlen);
  return endpoint;
}

static void turn_on(int socket, int level, int option) { setsockopt(socket, level, option, &(int){1}, sizeof(int)); }

static int give_up(int socket, int error) {
  close(socket);
  errno = error;
  return -1;
}

static int open_socket(const tn_endpoint *endpoint) {
  return socket(endpoint->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int listen_at(tn_endpoint *endpoint) {
  int socket = open_socket(endpoint);
  if (socket < 0) return -1;
  turn_on(socket, SOL_SOCKET, SO_REUSEADDR);
  struct sockaddr *address = (struct sockaddr *)&endpoint->address;
  bool is_listening = bind(socket, address, endpoint->length) == 0 && listen(socket, SOMAXCONN) == 0 &&
                      getsockname(socket, address, &endpoint->length) == 0;
  return is_listening ? socket : give_up(socket, errno);
}

int tn_socket_listen(tn_scope *s, const char *host, int port, tn_endpoint *bound) {
  if (port < 0 || port > MOST_PORT) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the port is %d, but must be from 0 to %d", port, MOST_PORT);
    return -1;
  }
  struct addrinfo *found = resolve(s, host, port);
  if (!found) return -1;
  int socket = -1;
  for (const struct addrinfo *info = found; info && socket < 0; info = info->ai_next) {
    *bound = endpoint_of(info);
    socket = listen_at(bound);
  }
  if (socket < 0) tn_fail(s, TN_IO_ERROR, "cannot listen on %s:%d: %s", host, port, TN_ERRNO_TEXT(errno));
  if (socket >= 0) tn_endpoint_warn_if_exposed(s, bound);
  freeaddrinfo(found);
  return socket;
}

int tn_socket_accept(int listener, tn_endpoint *peer) {
  peer->length = sizeof peer->address;
  int socket = accept4(listener, (struct sockaddr *)&peer->address, &peer->length, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket >= 0) turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

int tn_socket_start_connecting(const tn_endpoint *endpoint) {
  int socket = open_socket(endpoint);
  if (socket < 0) return -1;
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  bool has_started =
      connect(socket, (const struct sockaddr *)&endpoint->address, endpoint->length) == 0 || errno == EINPROGRESS;
  return has_started ? socket : give_up(socket, errno);
}

static int connect_within(const tn_endpoint *endpoint, double seconds) {
  struct pollfd waiting = {tn_socket_start_connecting(endpoint), POLLOUT, 0};
  if (waiting.fd < 0) return -1;
  double deadline = tn_stream_clock() + seconds;
  while (tn_socket_poll(&waiting, 1, deadline - tn_stream_clock()) <= 0)
    if (tn_stream_clock() >= deadline) return give_up(waiting.fd, ETIMEDOUT);
  int error = 0;
  getsockopt(waiting.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  bool was_accepted = !error || error == ECONNRESET || error == EPIPE; /* the first read then finds it closed */
  return was_accepted ? waiting.fd : give_up(waiting.fd, error);
}

/* TensorFlow's own form, with "grpc://" in front, is taken too. */
static bool split_address(const char *address, char host[MOST_HOST_BYTES + 1], int64_t *port) {
  static const char scheme[] = "grpc://";
  if (strncmp(address, scheme, sizeof scheme - 1) == 0) address += sizeof scheme - 1;
  const char *colon = strrchr(address, ':'), *end = address + strlen(address);
  if (!colon) return false;
  const char *digits = colon + 1;
  if (!tn_stream_take_integer(&digits, end, port) || digits != end || *port < 1 || *port > MOST_PORT) return false;
  size_t length = (size_t)(colon - address);
  if (length > 2 && address[0] == '[' && colon[-1] == ']') {
    address++;
    length -= 2;
  }
  if (length == 0 || length > MOST_HOST_BYTES) return false;
  memcpy(host, address, length);
  host[length] = '\0';
  return true;
}

int tn_socket_connect(tn_scope *s, const char *address, double timeout, tn_endpoint *reached) {
  char host[MOST_HOST_BYTES + 1];
  int64_t port;
  if (!split_address(address, host, &port)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the address '%s' is not HOST:PORT, with a port from 1 to %d", address, MOST_PORT);
    return -1;
  }
  struct addrinfo *found = resolve(s, host, (int)port);
  if (!found) {
    tn_fail(s, TN_NOT_FOUND, "cannot stream to %s: %s", address, tn_error_message(s));
    return -1;
  }
  int socket = -1;
  for (const struct addrinfo *info = found; info && socket < 0; info = info->ai_next) {
    *reached = endpoint_of(info);
    socket = connect_within(reached, timeout);
  }
  if (socket < 0) tn_fail(s, TN_IO_ERROR, "cannot stream to %s: %s", address, TN_ERRNO_TEXT(errno));
  freeaddrinfo(found);
  return socket;
}

ssize_t tn_http_send(int socket, const void *bytes, size_t length) {
  ssize_t sent = send(socket, bytes, length, MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  return tn_socket_is_busy(errno) ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* It comes before the bytes, and keeps their alignment. */
typedef struct tn_http_block {
  struct tn_http_block *next, **link;
} http_block;

static void *http_reallocate(void *bytes, size_t size, void *user) {
  tn_http_memory *memory = user;
  http_block *block = bytes ? (http_block *)bytes - 1 : NULL;
  if (size > SIZE_MAX - sizeof *block) return NULL;
  block = tn_stream_reallocate(memory->context, block, sizeof *block + size);
  memory->has_run_out |= !block;
  if (!block) return NULL;
  if (!bytes) *block = (http_block){memory->blocks, &memory->blocks};
  *block->link = block;
  if (block->next) block->next->link = &block->next;
  return block + 1;
}

static void *http_allocate(size_t size, void *memory) { return http_reallocate(NULL, size, memory); }

static void *http_allocate_zeroed(size_t count, size_t size, void *memory) {
  void *bytes = __builtin_mul_overflow(count, size, &size) ? NULL : http_allocate(size, memory);
  return bytes ? memset(bytes, 0, size) : NULL;
}

static void http_free(void *bytes, void *memory) {
  if (!bytes) return;
  http_block *block = (http_block *)bytes - 1;
  *block->link = block->next;
  if (block->next) block->next->link = block->link;
  tn_stream_reallocate(((tn_http_memory *)memory)->context, block, 0);
}

nghttp2_mem tn_http_allocator(tn_http_memory *memory, const tn_context *context) {
  *memory = (tn_http_memory){.context = context};
  return (nghttp2_mem){memory, http_allocate, http_free, http_allocate_zeroed, http_reallocate};
}

void tn_http_free_session(nghttp2_session *session, tn_http_memory *memory) {
  nghttp2_session_del(session);
  while (memory->blocks) http_free(memory->blocks + 1, memory);
}

nghttp2_nv tn_http_header(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

bool tn_http_is(const uint8_t *bytes, size_t length, const char *text) {
  return length == strlen(text) && memcmp(bytes, text, length) == 0;
}
