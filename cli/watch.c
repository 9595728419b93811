/* Recording, replay and numerics checks around a run. */
#include "watch.h"

#include <regex.h>
#include <string.h>

static struct {
  const char *level, *keep, *type_pattern;
  int64_t limit, first_call, thread;
  double tolerance;
  bool times;
} given = {.thread = -1};

const cli_option watch_options[] = {
    {"--record", "FILE", CLI_TEXT, &options.record, .help = "record every op and its values"},
    {"--record-level", "values|health|structure", CLI_CHOICE, &given.level,
     .help = "how much to record of each value (values)"},
    {"--record-times", NULL, CLI_FLAG, &given.times, .help = "record when each op ran, and for how long"},
    {"--record-limit", "BYTES", CLI_INTEGER, &given.limit, .help = "keep the recording within this size",
     .least = 4096},
    {"--record-keep", "first|last", CLI_CHOICE, &given.keep, .help = "which ops to keep within that size (first)"},
    {"--replay", "FILE", CLI_TEXT, &options.replay, .help = "give host calls their recorded outputs"},
    {"--replay-from", "CALL", CLI_INTEGER, &given.first_call, .help = "start at this recorded call", .least = 1},
    {"--replay-thread", "N", CLI_INTEGER, &given.thread, .help = "replay only this recorded thread"},
    {"--replay-tolerance", "T", CLI_NUMBER, &given.tolerance, .help = "let host calls' inputs differ by this much"},
    {"--check-numerics", "nan|all", CLI_CHOICE, &options.check_numerics,
     .help = "fail at the first op that gives a NaN (all: or an infinity)", .implied = "nan"},
    {"--watch", "REGEX", CLI_TEXT, &options.watch, .help = "record, stream and check only nodes whose names match"},
    {"--watch-type", "REGEX", CLI_TEXT, &given.type_pattern, .help = "likewise, only nodes whose op types match"},
    {"--as-planned", NULL, CLI_FLAG, &options.as_planned, .help = "watch the plan's steps, folded and fused"},
    {0}};

typedef struct pattern {
  regex_t regex;
  bool is_set;
} pattern;

static pattern name_pattern, type_pattern;
static bool has_matched;
static tn_recorder *recorder;

static bool matches(const pattern *p, const char *text) {
  return !p->is_set || regexec(&p->regex, text, 0, NULL, 0) == 0;
}

static bool is_watched(const char *op_type, const char *name, void *user) {
  (void)user;
  bool is_match = matches(&name_pattern, name) && matches(&type_pattern, op_type);
  has_matched |= is_match;
  return is_match;
}

watch_filter watch_wants(void) { return options.watch || given.type_pattern ? is_watched : NULL; }

unsigned watch_flags(void) { return options.as_planned ? TN_CALLBACK_AS_PLANNED : 0; }

void warn_if_partial(const tn_recording *recording) {
  const tn_recording_info *info = tn_recording_describe(recording);
  if (info->is_cut) report("the recording '%s' was cut short", info->path);
  if (info->is_full || info->dropped_first || info->dropped_later)
    report("the recording '%s' has dropped some ops; 'tenon show' says which", info->path);
}

static tn_status compile(tn_scope *s, const char *option, const char *text, pattern *p) {
  if (!text) return TN_OK;
  int error = regcomp(&p->regex, text, REG_EXTENDED | REG_NOSUB);
  p->is_set = error == 0;
  if (p->is_set) return TN_OK;
  char reason[128];
  regerror(error, &p->regex, reason, sizeof reason);
  return tn_fail(s, TN_INVALID_ARGUMENT, "%s '%s' is not a regular expression: %s", option, text, reason);
}

static tn_status prepare(cli_session *session) {
  tn_scope *s = session->s;
  if (!options.record && (given.level || given.times || given.limit || given.keep))
    return tn_fail(s, TN_INVALID_ARGUMENT, "the --record-... options need --record FILE");
  if (!options.replay && (given.first_call || given.thread >= 0 || given.tolerance > 0))
    return tn_fail(s, TN_INVALID_ARGUMENT, "the --replay-... options need --replay FILE");
  if (given.keep && !given.limit) return tn_fail(s, TN_INVALID_ARGUMENT, "--record-keep needs --record-limit BYTES");
  TN_TRY(compile(s, "--watch", options.watch, &name_pattern));
  return compile(s, "--watch-type", given.type_pattern, &type_pattern);
}

static tn_status bind_replay(cli_session *session) {
  if (!options.replay) return TN_OK;
  tn_scope *s = session->s;
  tn_replay_options replay = TN_REPLAY_OPTIONS_INIT;
  replay.one_thread = given.thread >= 0;
  replay.thread = (uint64_t)given.thread;
  replay.first_call = (uint64_t)given.first_call;
  replay.tolerance = given.tolerance;
  tn_recording *recording = tn_recording_open(s, options.replay);
  if (!tn_replay_attach(s, recording, session->model, &replay)) return failure(s);
  warn_if_partial(recording);
  return TN_OK;
}

static tn_status start_recorder(tn_scope *s) {
  tn_recorder_options recording = TN_RECORDER_OPTIONS_INIT;
  recording.flags = watch_flags();
  recording.wants = watch_wants();
  if (given.level && strcmp(given.level, "health") == 0) recording.level = TN_RECORD_HEALTH;
  if (given.level && strcmp(given.level, "structure") == 0) recording.level = TN_RECORD_STRUCTURE;
  recording.times = given.times;
  recording.max_bytes = (uint64_t)given.limit;
  recording.keep_last = given.keep && strcmp(given.keep, "last") == 0;
  recorder = tn_recorder_new(s, options.record, &recording);
  return tn_recorder_attach(s, recorder) ? TN_OK : failure(s);
}

/* The check comes first, so that the op at which it stops is recorded with that error. */
static tn_status start(cli_session *session) {
  if (options.check_numerics) {
    tn_numerics_policy policy = TN_NUMERICS_POLICY_INIT;
    policy.flags = watch_flags();
    policy.wants = watch_wants();
    if (strcmp(options.check_numerics, "all") == 0) policy.on_infinity = TN_NUMERICS_FAIL;
    if (!tn_numerics_attach(session->s, &policy)) return failure(session->s);
  }
  return options.record ? start_recorder(session->s) : TN_OK;
}

/* After a failure, the recorder is left to end with the scope: it then replaces an older file only if an op began. */
static tn_status finish(cli_session *session, tn_status outcome) {
  if (outcome == TN_OK && watch_wants() && !has_matched && (options.record || options.check_numerics || options.stream))
    report("warning: no node matches --watch%s, so none was watched", options.watch ? "" : "-type");
  pattern *patterns[] = {&name_pattern, &type_pattern};
  for (size_t i = 0; i < TN_COUNT_OF(patterns); i++) {
    if (patterns[i]->is_set) regfree(&patterns[i]->regex);
    patterns[i]->is_set = false;
  }
  return recorder && outcome == TN_OK ? tn_recorder_close(session->s, recorder) : TN_OK;
}

const cli_feature watch_feature = {.prepare = prepare, .bind = bind_replay, .start = start, .finish = finish};
