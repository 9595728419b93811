/* Streaming a run to a debugger. */
#include "watch.h"

#include <inttypes.h>
#include <string.h>
#include <tenon/stream.h>

static struct {
  const char *dtype_pattern, *on_fault;
  double timeout;
  int64_t queue_bytes;
} given;

const cli_option stream_options[] = {
    {"--stream", "HOST:PORT", CLI_TEXT, &options.stream, .help = "send the graph and its values to a debug server"},
    {"--stream-dtype", "REGEX", CLI_TEXT, &given.dtype_pattern, .help = "send only values whose types match"},
    {"--stream-timeout", "SECONDS", CLI_NUMBER, &given.timeout, .help = "how long to wait for a stalled server (10)"},
    {"--stream-queue", "BYTES", CLI_INTEGER, &given.queue_bytes,
     .help = "with drop: how much to keep meanwhile (64 MiB)", .least = 1},
    {"--stream-on-fault", "fail|drop", CLI_CHOICE, &given.on_fault,
     .help = "fail the run, or drop what cannot be sent (fail)"},
    {0}};

static tn_sender *sender;

static bool drops(void) { return given.on_fault && strcmp(given.on_fault, "drop") == 0; }

static tn_status prepare(cli_session *session) {
  if (options.stream || !(given.dtype_pattern || given.on_fault || given.timeout > 0 || given.queue_bytes))
    return TN_OK;
  return tn_fail(session->s, TN_INVALID_ARGUMENT, "the --stream-... options need --stream HOST:PORT");
}

static tn_status start(cli_session *session) {
  if (!options.stream) return TN_OK;
  tn_watch watch = TN_WATCH_INIT;
  watch.dtype = given.dtype_pattern;
  tn_sender_options sending = TN_SENDER_OPTIONS_INIT;
  sending.flags = watch_flags();
  sending.wants = watch_wants();
  sending.watch = &watch;
  sending.timeout = given.timeout;
  sending.queue_bytes = (size_t)given.queue_bytes;
  sending.drop = drops();
  sender = tn_sender_attach(session->s, options.stream, &sending);
  return sender ? TN_OK : failure(session->s);
}

static tn_status finish(cli_session *session, tn_status outcome) {
  (void)outcome;
  if (!sender) return TN_OK;
  tn_status status = tn_sender_flush(session->s, sender);
  uint64_t dropped = tn_sender_dropped(sender), unconfirmed = tn_sender_unconfirmed(sender);
  if (dropped && drops())
    report("warning: dropped %" PRIu64 " of %" PRIu64 " events for %s", dropped,
           dropped + unconfirmed + tn_sender_delivered(sender), options.stream);
  if (unconfirmed && drops())
    report("warning: %" PRIu64 " events were sent to %s, but not confirmed", unconfirmed, options.stream);
  tn_status closed = tn_sender_close(session->s, sender);
  sender = NULL;
  return status != TN_OK ? status : closed;
}

const cli_feature stream_feature = {.prepare = prepare, .start = start, .finish = finish};
