#include "callbacks/stream/peer.h"
#include "callbacks/stream/reader.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
  /* What is read is dealt with at once, so TCP alone holds a sender back. */
  WINDOW_BYTES = 256 << 20,
  GREETING_SECONDS = 10,
  /* Closing a socket with unread bytes resets it, and the sender would not learn why. */
  LINGER_SECONDS = 1
};

/* TensorFlow's session wrapper also sends source files and tracebacks, which are thanked for and thrown away. */
typedef enum method { METHOD_UNKNOWN, METHOD_EVENTS, METHOD_IGNORED } method;

typedef struct tn_request {
  int32_t stream;
  method method;
  bool has_ended;
  size_t reply_bytes_sent; /* of the reply that is under way */
  tn_event_reader reader;
  struct tn_request *next;
} request;

static int fail_in_callback(tn_peer *peer, tn_status status) {
  if (peer->fault == TN_OK) peer->fault = status;
  return NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* For the result of a call of nghttp2's. */
static int check(tn_peer *peer, ssize_t result) {
  if (result >= 0 || peer->fault != TN_OK) return result >= 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
  tn_scope *s = peer->intake->s;
  return fail_in_callback(peer, result == NGHTTP2_ERR_NOMEM ? tn_stream_fail_memory(s)
                                                            : tn_fail(s, TN_DATA_LOSS, "it does not speak gRPC (%s)",
                                                                      nghttp2_strerror((int)result)));
}

static void allow_time(tn_peer *peer, double seconds) { peer->deadline = tn_stream_clock() + seconds; }

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags, void *user) {
  (void)session;
  (void)flags;
  tn_peer *peer = user;
  ssize_t sent = tn_http_send(peer->socket, bytes, length);
  peer->has_hung_up |= sent == NGHTTP2_ERR_CALLBACK_FAILURE;
  return sent;
}

/* An empty EventReply is five zeros. */
static ssize_t write_replies(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t length, uint32_t *flags,
                             nghttp2_data_source *source, void *user) {
  request *r = source->ptr;
  size_t left = r->reader.replies_owed * TN_GRPC_PREFIX_BYTES - r->reply_bytes_sent;
  if (!left && !r->has_ended) return NGHTTP2_ERR_DEFERRED;
  length = TN_MIN(length, left);
  memset(buffer, 0, length);
  r->reply_bytes_sent += length;
  r->reader.replies_owed -= r->reply_bytes_sent / TN_GRPC_PREFIX_BYTES;
  r->reply_bytes_sent %= TN_GRPC_PREFIX_BYTES;
  if (!r->has_ended || length < left) return (ssize_t)length;
  *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  nghttp2_nv accepted = tn_http_header("grpc-status", "0");
  int error = check(user, nghttp2_submit_trailer(session, stream, &accepted, 1));
  return error ? error : (ssize_t)length;
}

static int resume_replies(tn_peer *peer, const request *r) {
  int result = nghttp2_session_resume_data(peer->session, r->stream);
  return result == NGHTTP2_ERR_INVALID_ARGUMENT ? 0 : check(peer, result); /* that means: it was not waiting */
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  tn_peer *peer = user;
  if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  request *r = tn_stream_allocate(peer->intake->s, sizeof *r);
  if (!r) return fail_in_callback(peer, TN_OUT_OF_MEMORY);
  r->stream = frame->hd.stream_id;
  r->reader = (tn_event_reader){.intake = peer->intake, .origin = {peer->address, peer->number, 0}};
  r->next = peer->requests;
  peer->requests = r;
  return check(peer, nghttp2_session_set_stream_user_data(session, r->stream, r));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t length, uint8_t flags, void *user) {
  (void)flags;
  (void)user;
  request *r = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!r || !tn_http_is(name, name_length, ":path")) return 0;
  if (tn_http_is(value, length, TN_SERVICE_PATH "SendEvents")) r->method = METHOD_EVENTS;
  if (tn_http_is(value, length, TN_SERVICE_PATH "SendTracebacks") ||
      tn_http_is(value, length, TN_SERVICE_PATH "SendSourceFiles"))
    r->method = METHOD_IGNORED;
  return 0;
}

static int respond(tn_peer *peer, request *r) {
  const nghttp2_nv headers[] = {tn_http_header(":status", "200"), tn_http_header("content-type", "application/grpc"),
                                tn_http_header("grpc-accept-encoding", "identity"), tn_http_header("grpc-status", "12"),
                                tn_http_header("grpc-message", "this server has only tensorflow.EventListener")};
  if (r->method == METHOD_UNKNOWN)
    return check(peer, nghttp2_submit_response(peer->session, r->stream, headers, TN_COUNT_OF(headers), NULL));
  if (r->method == METHOD_EVENTS) r->reader.origin.run = ++*peer->runs;
  nghttp2_data_provider replies = {{.ptr = r}, write_replies};
  return check(peer, nghttp2_submit_response(peer->session, r->stream, headers, 3, &replies));
}

static int end_request(tn_peer *peer, request *r) {
  tn_status status = r->method == METHOD_EVENTS ? tn_event_reader_finish(&r->reader) : TN_OK;
  if (status != TN_OK) {
    peer->fault = status;
    return 0;
  }
  if (r->method == METHOD_IGNORED) r->reader.replies_owed = 1;
  r->has_ended = true;
  tn_event_reader_free(&r->reader);
  return resume_replies(peer, r);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  tn_peer *peer = user;
  if (peer->fault != TN_OK) return 0;
  if (!peer->is_greeted) allow_time(peer, peer->intake->options.idle_timeout);
  peer->is_greeted = true;
  bool is_headers = frame->hd.type == NGHTTP2_HEADERS;
  request *r = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!r || (!is_headers && frame->hd.type != NGHTTP2_DATA)) return 0;
  int error = is_headers && frame->headers.cat == NGHTTP2_HCAT_REQUEST ? respond(peer, r) : 0;
  return !error && frame->hd.flags & NGHTTP2_FLAG_END_STREAM ? end_request(peer, r) : error;
}

/* A reader's failure is no failure to nghttp2, which must stay fit to tell the sender. */
static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes, size_t length,
                   void *user) {
  (void)flags;
  tn_peer *peer = user;
  request *r = nghttp2_session_get_stream_user_data(session, stream);
  if (!r || r->method != METHOD_EVENTS || peer->fault != TN_OK) return 0;
  uint64_t messages = r->reader.messages;
  if ((peer->fault = tn_event_reader_feed(&r->reader, bytes, length)) != TN_OK) return NGHTTP2_ERR_PAUSE;
  if (r->reader.messages != messages) allow_time(peer, peer->intake->options.idle_timeout);
  return r->reader.replies_owed ? resume_replies(peer, r) : 0;
}

/* nghttp2 has found an error of the whole connection. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  (void)session;
  tn_peer *peer = user;
  if (frame->hd.type == NGHTTP2_GOAWAY && peer->fault == TN_OK && frame->goaway.error_code != NGHTTP2_NO_ERROR)
    peer->fault = tn_fail(peer->intake->s, TN_DATA_LOSS, "it broke the rules of HTTP/2 (%s)",
                          nghttp2_http2_strerror(frame->goaway.error_code));
  return 0;
}

static void remove_request(tn_peer *peer, request *r) {
  request **link = &peer->requests;
  while (*link != r) link = &(*link)->next;
  *link = r->next;
  tn_event_reader_free(&r->reader);
  tn_stream_free(peer->intake->s, r);
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t error, void *user) {
  (void)error;
  request *r = nghttp2_session_get_stream_user_data(session, stream);
  if (r) remove_request(user, r);
  return 0;
}

static int start_session(tn_peer *peer) {
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_session *session = NULL;
  int error = nghttp2_session_callbacks_new(&callbacks);
  if (error) return error;
  nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
  nghttp2_mem allocator = tn_http_allocator(&peer->memory, tn_scope_context(peer->intake->s));
  error = nghttp2_session_server_new3(&session, callbacks, peer, NULL, &allocator);
  nghttp2_session_callbacks_del(callbacks);
  if (error) return error;
  peer->session = session;
  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)peer->intake->options.max_streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, TN_FRAME_BYTES}};
  error = nghttp2_submit_settings(session, 0, settings, TN_COUNT_OF(settings));
  return error ? error : nghttp2_session_set_local_window_size(session, 0, 0, WINDOW_BYTES);
}

tn_peer *tn_peer_new(tn_intake *intake, int socket, const tn_endpoint *endpoint, uint64_t number, uint64_t *runs) {
  tn_peer *peer = tn_stream_allocate(intake->s, sizeof *peer);
  if (!peer) {
    close(socket);
    return NULL;
  }
  *peer = (tn_peer){.intake = intake, .number = number, .runs = runs, .socket = socket};
  tn_endpoint_format(endpoint, peer->address);
  allow_time(peer, TN_MIN(intake->options.idle_timeout, GREETING_SECONDS));
  if (check(peer, start_session(peer)) == 0) return peer;
  tn_peer_free(peer);
  return NULL;
}

static void end_session(tn_peer *peer) {
  tn_http_free_session(peer->session, &peer->memory);
  peer->session = NULL;
  while (peer->requests) remove_request(peer, peer->requests);
}

void tn_peer_free(tn_peer *peer) {
  end_session(peer);
  close(peer->socket);
  tn_stream_free(peer->intake->s, peer);
}

short tn_peer_events(const tn_peer *peer) {
  return (short)(POLLIN | (peer->session && nghttp2_session_want_write(peer->session) ? POLLOUT : 0));
}

static bool is_in_run(const request *r) { return r->method == METHOD_EVENTS && !r->has_ended; }

static const char *grpc_status_of(tn_status fault) {
  if (fault == TN_LIMIT_EXCEEDED || fault == TN_OUT_OF_MEMORY) return "8"; /* RESOURCE_EXHAUSTED */
  return fault == TN_UNSUPPORTED ? "12" : "13";                            /* UNIMPLEMENTED, INTERNAL */
}

/* Ends the unfinished runs with gRPC's status and the reason. */
static void explain(tn_peer *peer) {
  char reason[320];
  size_t length = 0;
  for (const char *at = tn_error_message(peer->intake->s); *at && length + 4 <= sizeof reason; at++) {
    bool is_plain = *at >= ' ' && *at <= '~' && *at != '%';
    length += (size_t)snprintf(reason + length, 4, is_plain ? "%c" : "%%%02X", (unsigned char)*at);
  }
  reason[length] = '\0';
  const nghttp2_nv trailers[] = {tn_http_header("grpc-status", grpc_status_of(peer->fault)),
                                 tn_http_header("grpc-message", reason)};
  if (nghttp2_session_send(peer->session) != 0) return; /* the headers go first */
  for (const request *r = peer->requests; r; r = r->next)
    if (is_in_run(r) && nghttp2_submit_trailer(peer->session, r->stream, trailers, TN_COUNT_OF(trailers)) != 0) return;
  nghttp2_session_send(peer->session);
}

static void send_away(tn_peer *peer, bool may_speak) {
  if (may_speak && peer->fault != TN_OK) explain(peer);
  if (may_speak && nghttp2_session_terminate_session(peer->session, NGHTTP2_NO_ERROR) == 0)
    nghttp2_session_send(peer->session);
  end_session(peer);
  shutdown(peer->socket, SHUT_WR);
  allow_time(peer, LINGER_SECONDS);
}

tn_status tn_peer_serve(tn_peer *peer, bool is_ready, void *buffer, size_t size) {
  ssize_t length = is_ready ? recv(peer->socket, buffer, size, 0) : -1;
  peer->has_hung_up = is_ready && (length == 0 || (length < 0 && !tn_socket_is_busy(errno)));
  if (!peer->session) {
    peer->has_hung_up |= tn_stream_clock() >= peer->deadline;
    return TN_OK;
  }
  ssize_t result = length > 0 ? nghttp2_session_mem_recv(peer->session, buffer, (size_t)length) : 0;
  if (is_ready && result >= 0 && peer->fault == TN_OK && !peer->has_hung_up)
    result = nghttp2_session_send(peer->session);
  if (!peer->has_hung_up) check(peer, result);

  bool has_open_run = false, is_idle = tn_stream_clock() >= peer->deadline;
  for (const request *r = peer->requests; r; r = r->next) has_open_run |= is_in_run(r);
  tn_scope *s = peer->intake->s;
  if (peer->fault == TN_OK && has_open_run && peer->has_hung_up)
    peer->fault = tn_fail(s, TN_IO_ERROR, "it hung up in the middle of a run");
  if (peer->fault == TN_OK && is_idle && (has_open_run || !peer->is_greeted))
    peer->fault = tn_fail(s, TN_DEADLINE_EXCEEDED, "it has been idle for too long (idle_timeout)");
  bool is_over = !nghttp2_session_want_read(peer->session) && !nghttp2_session_want_write(peer->session);
  if (peer->fault != TN_OK || is_idle || is_over) send_away(peer, result >= 0 && !peer->has_hung_up);
  return peer->fault;
}
