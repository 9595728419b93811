#include "callbacks/stream/channel.h"
#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
  FRAME_HEADER_BYTES = 9,
  LEAST_PROGRESS = 16 << 10, /* in one timeout; a receiver that takes less has stalled */
  READS_AT_ONCE = 16,
  MOST_KEPT_BYTES = 16 << 20 /* of all runs; four times the window that a gRPC server gives a stream unread */
};

static const double longest_pause = 0.1; /* seconds, after a refusal */

static tn_status fail(tn_channel *channel, tn_status code, const char *reason) {
  return tn_fail(channel->s, code, "cannot stream to %s: %s", channel->address, reason);
}

static int fail_in_callback(tn_channel *channel, tn_status status) {
  if (channel->now.fault == TN_OK) channel->now.fault = status;
  return NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* A failed write is no fault yet: what is still to be read may confirm the runs, or say why they ended. */
static int fall_mute(tn_connection_state *now) {
  if (tn_socket_is_busy(errno)) return NGHTTP2_ERR_WOULDBLOCK;
  now->is_mute = true;
  now->write_error = errno;
  return NGHTTP2_ERR_WOULDBLOCK;
}

static void end_connection(tn_channel *channel) {
  tn_connection_state *now = &channel->now;
  for (tn_sent_run *run = now->runs; run < now->runs + TN_COUNT_OF(now->runs); run++) {
    /* A server speaks first, so one that has not was no receiver. */
    *(now->is_greeted ? &channel->unconfirmed : &channel->dropped) += run->events;
    tn_queue_clear(channel->s, &run->kept);
  }
  tn_http_free_session(now->session, &channel->memory);
  close(now->socket);
  tn_stream_buffer_free(&now->message.rest);
  *now = (tn_connection_state){0};
}

void tn_channel_close(tn_channel *channel) {
  if (channel->now.session) end_connection(channel);
  channel->dropped += tn_queue_clear(channel->s, &channel->queue);
  channel->dropped += tn_queue_clear(channel->s, &channel->refused);
  channel->refused_since = channel->next_start = 0;
}

/* Closes the channel because a call of nghttp2's has failed. */
static tn_status abandon(tn_channel *channel, ssize_t error) {
  tn_status status = channel->memory.has_run_out ? tn_stream_fail_memory(channel->s) : channel->now.fault;
  if (status == TN_OK) status = fail(channel, TN_IO_ERROR, nghttp2_strerror((int)error));
  tn_channel_close(channel);
  return status;
}

static tn_status abandon_because(tn_channel *channel, const char *reason) {
  fail(channel, TN_IO_ERROR, reason);
  tn_channel_close(channel);
  return TN_IO_ERROR;
}

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags, void *user) {
  (void)session;
  (void)flags;
  tn_channel *channel = user;
  ssize_t sent = tn_http_send(channel->now.socket, bytes, length);
  return sent == NGHTTP2_ERR_CALLBACK_FAILURE ? fall_mute(&channel->now) : sent;
}

static ssize_t choose_frame_length(nghttp2_session *session, uint8_t type, int32_t stream, int32_t connection_window,
                                   int32_t stream_window, uint32_t most, void *user) {
  (void)session;
  (void)type;
  (void)stream;
  (void)connection_window;
  (void)stream_window;
  (void)user;
  return TN_MIN(most, TN_FRAME_BYTES); /* nghttp2 lowers it to the windows */
}

/* Says how much the next frame holds; send_frame then takes it from where it lies. */
static ssize_t offer_frame(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t length, uint32_t *flags,
                           nghttp2_data_source *source, void *user) {
  (void)session;
  (void)stream;
  (void)buffer;
  (void)source;
  tn_channel *channel = user;
  tn_connection_state *now = &channel->now;
  if (now->is_ending) {
    now->is_ending = false;
    now->sending = NULL;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    return 0;
  }
  if (!channel->queue.first) return NGHTTP2_ERR_DEFERRED;
  if (!now->message_left) {
    tn_status status = tn_outgoing_pack(channel->queue.first, &now->message);
    if (status != TN_OK) return fail_in_callback(channel, status);
    now->message_left = now->message.rest.length + now->message.bulk.length;
  }
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  return (ssize_t)TN_MIN(length, now->message_left);
}

/* Narrows some parts to the `length` bytes that follow their first `skip`. */
static void narrow(struct iovec *parts, size_t count, size_t skip, size_t length) {
  for (struct iovec *part = parts; part < parts + count; part++) {
    size_t skipped = TN_MIN(skip, part->iov_len);
    skip -= skipped;
    if (skipped) part->iov_base = (char *)part->iov_base + skipped;
    length -= part->iov_len = TN_MIN(part->iov_len - skipped, length);
  }
}

static void make_final(tn_channel *channel, tn_sent_run *run) {
  run->is_final = true;
  tn_queue_clear(channel->s, &run->kept);
}

/* Takes over an event that has been written. Without room or memory for it, its run just cannot be sent again. */
static void keep(tn_channel *channel, tn_sent_run *run, tn_outgoing *event) {
  size_t bytes = event->bytes;
  for (size_t i = 0; i < TN_COUNT_OF(channel->now.runs); i++) bytes += channel->now.runs[i].kept.bytes;
  bool is_kept = !run->is_final && bytes <= MOST_KEPT_BYTES && tn_outgoing_detach(channel->s, event) == TN_OK;
  tn_outgoing_rewind(event);
  tn_queue_push(&run->kept, event);
  if (!is_kept) make_final(channel, run);
}

/* nghttp2 asks for the same frame again until all of it is sent. */
static int send_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header, size_t length,
                      nghttp2_data_source *source, void *user) {
  (void)session;
  (void)frame;
  (void)source;
  tn_channel *channel = user;
  tn_connection_state *now = &channel->now;
  const tn_packed *message = &now->message;
  struct iovec parts[] = {{(void *)header, FRAME_HEADER_BYTES},
                          {message->rest.bytes, message->split},
                          {(void *)message->bulk.bytes, message->bulk.length},
                          {message->rest.bytes + message->split, message->rest.length - message->split}};
  narrow(parts + 1, TN_COUNT_OF(parts) - 1, message->rest.length + message->bulk.length - now->message_left, length);
  narrow(parts, TN_COUNT_OF(parts), now->frame_sent, SIZE_MAX);
  ssize_t sent =
      sendmsg(now->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = TN_COUNT_OF(parts)}, MSG_NOSIGNAL);
  if (sent < 0) return fall_mute(now);
  channel->progress += sent;
  if ((now->frame_sent += (size_t)sent) < FRAME_HEADER_BYTES + length) return NGHTTP2_ERR_WOULDBLOCK;

  now->frame_sent = 0;
  now->message_left -= length;
  if (now->message_left || channel->queue.first->next_piece < channel->queue.first->piece_count) return 0;
  now->sending->events++;
  now->is_ending = channel->queue.first->ends_run;
  keep(channel, now->sending, tn_queue_pop(&channel->queue));
  return 0;
}

static tn_sent_run *find_run(tn_connection_state *now, int32_t stream) {
  for (size_t i = 0; i < TN_COUNT_OF(now->runs); i++)
    if (now->runs[i].stream == stream) return &now->runs[i];
  return NULL;
}

/* gRPC writes some bytes of its messages as %XX. */
static void append_verdict(tn_connection_state *now, const char *label, const uint8_t *value, size_t length) {
  size_t used = strlen(now->verdict);
  used += (size_t)snprintf(now->verdict + used, sizeof now->verdict - used, "%s%s", used ? ": " : "", label);
  for (size_t i = 0; i < length && used + 1 < sizeof now->verdict; i++) {
    long byte = value[i];
    if (byte == '%' && i + 2 < length) {
      byte = strtol((char[]){(char)value[i + 1], (char)value[i + 2], '\0'}, NULL, 16);
      i += 2;
    }
    now->verdict[used++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    now->verdict[used] = '\0';
  }
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t length, uint8_t flags, void *user) {
  (void)session;
  (void)flags;
  tn_connection_state *now = &((tn_channel *)user)->now;
  tn_sent_run *run = find_run(now, frame->hd.stream_id);
  if (!run) return 0;
  make_final(user, run);
  if (tn_http_is(name, name_length, ":status") && !tn_http_is(value, length, "200"))
    append_verdict(now, "HTTP status ", value, length);
  if (tn_http_is(name, name_length, "grpc-status") && !(run->is_accepted = tn_http_is(value, length, "0")))
    append_verdict(now, "gRPC status ", value, length);
  if (tn_http_is(name, name_length, "grpc-message") && !run->is_accepted && length)
    append_verdict(now, "", value, length);
  return 0;
}

static int fail_refused(tn_channel *channel, const char *otherwise) {
  const char *verdict = *channel->now.verdict ? channel->now.verdict : otherwise;
  return fail_in_callback(channel,
                          tn_fail(channel->s, TN_IO_ERROR, "cannot stream to %s: the receiver ended a run (%s)",
                                  channel->address, verdict));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  (void)session;
  tn_connection_state *now = &((tn_channel *)user)->now;
  now->is_greeted |= frame->hd.type == NGHTTP2_SETTINGS;
  now->is_sent_away |= frame->hd.type == NGHTTP2_GOAWAY;
  bool is_last = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                 frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  bool is_early = is_last && now->sending && now->sending->stream == frame->hd.stream_id;
  return is_early ? fail_refused(user, "before all of it was sent") : 0;
}

/* The longer that refusals go on, the longer the pause after each. Fails once they have for the timeout. */
static tn_status count_refusal(tn_channel *channel) {
  double time = tn_stream_clock();
  if (channel->refused_since == 0) channel->refused_since = time;
  double elapsed = time - channel->refused_since;
  channel->next_start = time + TN_MIN(elapsed / 2, longest_pause);
  if (elapsed < channel->timeout || channel->now.run_count > 1) return TN_OK; /* another may yet be confirmed */
  return tn_fail(channel->s, TN_IO_ERROR, "cannot stream to %s: the receiver has turned every run away for %g s",
                 channel->address, channel->timeout);
}

static void take_back(tn_channel *channel, tn_sent_run *run) {
  tn_connection_state *now = &channel->now;
  if (run != now->sending) {
    run->kept.last->ends_run = true;
    tn_queue_merge(&channel->refused, &run->kept);
    return;
  }
  if (now->is_ending) run->kept.last->ends_run = true;
  if (channel->queue.first) tn_outgoing_rewind(channel->queue.first);
  tn_queue_merge(&channel->queue, &run->kept);
  now->is_mute |= now->frame_sent != 0; /* nghttp2 will not finish that frame */
  now->message_left = now->frame_sent = 0;
  now->is_ending = false;
  now->sending = NULL;
}

/* nghttp2 also reports as refused the streams that a GOAWAY leaves out, or keeps from opening. */
static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t error, void *user) {
  (void)session;
  tn_channel *channel = user;
  tn_connection_state *now = &channel->now;
  tn_sent_run *run = find_run(now, stream);
  if (!run || now->fault != TN_OK) return 0;
  tn_status status = TN_OK;
  if (error == NGHTTP2_REFUSED_STREAM && !run->is_final) {
    take_back(channel, run);
    status = count_refusal(channel);
  } else if (!run->is_accepted || run == now->sending) {
    return fail_refused(channel, error ? nghttp2_http2_strerror(error) : "without confirming it");
  } else {
    channel->delivered += run->events;
    channel->progress += LEAST_PROGRESS;
    channel->refused_since = 0;
  }
  *run = (tn_sent_run){0};
  now->run_count--;
  return status == TN_OK ? 0 : fail_in_callback(channel, status);
}

static tn_status start_session(tn_channel *channel, int socket) {
  tn_connection_state *now = &channel->now;
  nghttp2_session_callbacks *callbacks = NULL;
  nghttp2_session *session = NULL;
  int error = nghttp2_session_callbacks_new(&callbacks);
  if (!error) {
    nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_frame);
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_frame_length);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_mem allocator = tn_http_allocator(&channel->memory, tn_scope_context(channel->s));
    error = nghttp2_session_client_new3(&session, callbacks, channel, NULL, &allocator);
    nghttp2_session_callbacks_del(callbacks);
  }
  if (error) {
    tn_http_free_session(NULL, &channel->memory);
    close(socket);
    return tn_stream_fail_memory(channel->s);
  }
  *now = (tn_connection_state){.session = session, .socket = socket, .message.rest.s = channel->s};
  channel->connections++;
  error = nghttp2_submit_settings(session, 0, &(nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, 1);
  return error ? abandon(channel, error) : TN_OK;
}

tn_status tn_channel_open(tn_channel *channel) {
  int socket = tn_socket_connect(channel->s, channel->address, channel->timeout, &channel->endpoint);
  return socket < 0 ? tn_stream_failure(channel->s) : start_session(channel, socket);
}

tn_status tn_channel_reopen(tn_channel *channel) {
  int socket = tn_socket_start_connecting(&channel->endpoint);
  return socket < 0 ? fail(channel, TN_IO_ERROR, TN_ERRNO_TEXT(errno)) : start_session(channel, socket);
}

void tn_channel_push(tn_channel *channel, tn_outgoing *event) { tn_queue_push(&channel->queue, event); }

void tn_channel_end_run(tn_channel *channel) {
  if (channel->queue.last)
    channel->queue.last->ends_run = true;
  else if (channel->now.sending)
    channel->now.is_ending = true;
}

static bool has_unsent(const tn_channel *channel) { return channel->queue.first || channel->refused.first; }

/* Whether the connection takes no more runs. */
static bool is_spent(const tn_connection_state *now) { return now->is_sent_away || now->is_mute; }

static double pause_left(const tn_channel *channel) {
  return channel->refused_since > 0 ? channel->next_start - tn_stream_clock() : 0;
}

static bool can_start_run(const tn_channel *channel) {
  const tn_connection_state *now = &channel->now;
  return has_unsent(channel) && !now->sending && now->run_count < TN_MOST_UNCONFIRMED_RUNS && !is_spent(now) &&
         pause_left(channel) <= 0;
}

/* A stream opens only once the one before is all sent, so a receiver that reads one at a time cannot block both. */
static int start_run(tn_channel *channel) {
  tn_connection_state *now = &channel->now;
  char authority[TN_ADDRESS_BYTES];
  tn_endpoint_format(&channel->endpoint, authority);
  const nghttp2_nv headers[] = {tn_http_header(":method", "POST"),
                                tn_http_header(":scheme", "http"),
                                tn_http_header(":path", TN_SERVICE_PATH "SendEvents"),
                                tn_http_header(":authority", authority),
                                tn_http_header("content-type", "application/grpc"),
                                tn_http_header("te", "trailers"),
                                tn_http_header("user-agent", "tenon/" TN_VERSION)};
  int32_t stream = nghttp2_submit_request(now->session, NULL, headers, TN_COUNT_OF(headers),
                                          &(nghttp2_data_provider){.read_callback = offer_frame}, NULL);
  if (stream < 0) return stream;
  tn_queue_merge(&channel->queue, &channel->refused);
  now->sending = find_run(now, 0);
  now->sending->stream = stream;
  now->run_count++;
  return 0;
}

/* A connection that the receiver has ended in good order is no fault: what is left goes over a new one. */
static tn_status move_on(tn_channel *channel) {
  end_connection(channel);
  if (!has_unsent(channel)) return TN_OK;
  tn_status status = count_refusal(channel);
  if (status == TN_OK) status = tn_channel_reopen(channel);
  if (status != TN_OK) tn_channel_close(channel);
  return status;
}

static tn_status write_available(tn_channel *channel) {
  tn_connection_state *now = &channel->now;
  while (!now->is_mute) {
    int error = can_start_run(channel) ? start_run(channel) : 0;
    if (!error && now->sending && (channel->queue.first || now->is_ending)) {
      error = nghttp2_session_resume_data(now->session, now->sending->stream);
      if (error == NGHTTP2_ERR_INVALID_ARGUMENT) error = 0; /* it was not waiting for data */
    }
    if (!error) error = nghttp2_session_send(now->session);
    if (error || now->fault != TN_OK) return abandon(channel, error);
    if (!can_start_run(channel)) break;
  }
  return TN_OK;
}

static bool is_done_with(const tn_channel *channel, bool is_over) {
  const tn_connection_state *now = &channel->now;
  return now->is_greeted && !now->run_count && (is_over || (is_spent(now) && pause_left(channel) <= 0));
}

tn_status tn_channel_read(tn_channel *channel) {
  tn_connection_state *now = &channel->now;
  now->last_read = tn_stream_clock();
  for (int i = 0; now->session && i < READS_AT_ONCE; i++) {
    uint8_t bytes[4096];
    ssize_t length = recv(now->socket, bytes, sizeof bytes, 0);
    int error = length < 0 ? errno : now->write_error;
    if (length < 0 && tn_socket_is_busy(error)) break;
    ssize_t used = length > 0 ? nghttp2_session_mem_recv(now->session, bytes, (size_t)length) : 0;
    if (used < 0 || now->fault != TN_OK) return abandon(channel, used);

    if (length > 0 && (now->is_sent_away || nghttp2_session_want_read(now->session))) continue;
    if (is_done_with(channel, true)) return move_on(channel);
    if (length <= 0 && error) return abandon_because(channel, TN_ERRNO_TEXT(error));
    if (now->is_greeted) return abandon_because(channel, "the receiver closed the connection");
    return abandon_because(channel,
                           length ? "it does not speak gRPC" : "it closed the connection without a word of gRPC");
  }
  return now->session && is_done_with(channel, false) ? move_on(channel) : TN_OK;
}

static bool is_reached(const tn_channel *channel, tn_goal goal, size_t bytes) {
  const tn_connection_state *now = &channel->now;
  if (!now->session) return true;
  if (goal == TN_GOAL_GREETED) return now->is_greeted;
  if (goal == TN_GOAL_ROOM)
    return !channel->queue.first || channel->queue.bytes + channel->refused.bytes + bytes <= channel->queue_limit;
  /* Refused runs wait for the end of the one that is being sent. */
  if (channel->queue.first || now->is_ending || (channel->refused.first && !now->sending)) return false;
  return goal == TN_GOAL_WRITTEN || now->run_count == (now->sending != NULL);
}

/* Bytes that the kernel still holds have not been taken: on a slow link, draining them is the only sign of life. */
static int64_t progress_of(const tn_channel *channel) {
  int unsent = 0;
  ioctl(channel->now.socket, SIOCOUTQ, &unsent);
  return channel->progress - unsent;
}

/* A read for each small event would double the system calls, but pings must not wait long for their answers. */
static bool is_read_due(const tn_channel *channel) {
  const tn_outgoing *first = channel->queue.first;
  return first && (first->next || channel->now.message_left || tn_stream_clock() - channel->now.last_read > 0.01);
}

tn_status tn_channel_reach(tn_channel *channel, tn_goal goal, size_t bytes, bool may_wait) {
  tn_connection_state *now = &channel->now;
  if (goal == TN_GOAL_ROOM && is_reached(channel, goal, bytes)) return TN_OK;
  double deadline = 0, heard = 0;
  for (int64_t mark = 0; now->session;) {
    /* Answers come first, as a receiver that has hung up may have said why. */
    if (deadline || is_read_due(channel)) TN_TRY(tn_channel_read(channel));
    if (now->session) TN_TRY(write_available(channel));
    if (is_reached(channel, goal, bytes)) break;
    if (!may_wait) return goal == TN_GOAL_ROOM ? fail(channel, TN_DEADLINE_EXCEEDED, "the queue is full") : TN_OK;

    int64_t progress = progress_of(channel);
    double time = tn_stream_clock();
    if (!deadline || channel->next_start > heard || progress - mark >= LEAST_PROGRESS) {
      mark = progress;
      heard = time;
      deadline = time + channel->timeout;
    }
    if (time >= deadline)
      return tn_fail(channel->s, TN_DEADLINE_EXCEEDED, "cannot stream to %s: the receiver has %s for %g s",
                     channel->address, now->is_greeted ? "stalled" : "not answered", channel->timeout);
    bool wants_write = !now->is_mute && nghttp2_session_want_write(now->session);
    double seconds = TN_MIN(deadline - time, channel->timeout / 8);
    bool awaits_pause = has_unsent(channel) && !now->sending && (!now->run_count || channel->next_start > time);
    if (awaits_pause) seconds = TN_MIN(seconds, channel->next_start - time);
    tn_socket_poll(&(struct pollfd){now->socket, (short)(POLLIN | (wants_write ? POLLOUT : 0)), 0}, 1, seconds);
  }
  return TN_OK;
}
