/* Regular expressions. One match takes time linear in the text, and the run's deadline is polled between matches. */
#include "text.h"
#include <unicode/utf8.h>

/* The params hold the compiled pattern, so a plan compiles a constant one once. */
static tn_status check_regex(tn_call *call) {
  for (size_t i = 1; tn_input(call, i); i++) TN_TRY(tn_require_rank(call, i, 0));
  TN_TRY(tn_check_like_input(call));
  tn_string pattern = tn_call_string(call, "pattern");
  if (tn_input(call, 1)) {
    if (!tn_call_value(call, 1)) return TN_OK;
    pattern = *(const tn_string *)tn_input_data(call, 1);
  }
  void **regex = tn_call_params(call, sizeof *regex);
  if (!regex) return tn_call_status(call);
  *regex = regex_new(pattern);
  if (!*regex) return tn_call_fail(call, TN_OUT_OF_MEMORY, "out of memory for the pattern");
  TN_TRY(tn_call_defer(call, *regex, regex_free));
  TN_REQUIRE(call, !*regex_error(*regex), "the pattern is not valid: %.200s", regex_error(*regex));
  return TN_OK;
}

static const void *regex_of(tn_call *call) { return *(void **)tn_call_params(call, sizeof(void *)); }

static tn_status after_match(tn_call *call, int outcome) {
  return outcome < 0 ? tn_call_fail(call, TN_OUT_OF_MEMORY, "out of memory for a match") : tn_call_poll(call);
}

static tn_status run_full_match(tn_call *call) {
  const tn_string *texts = tn_input_data(call, 0);
  const void *regex = regex_of(call);
  bool *matches = tn_call_output(call, 0);
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++) {
    int outcome = regex_match(regex, texts[i], 0, true, 0, NULL);
    TN_TRY(after_match(call, outcome));
    matches[i] = outcome;
  }
  return TN_OK;
}

typedef struct replacer {
  tn_call *call;
  const void *regex;
  tn_string rewrite;
  int group_count; /* that the rewrite needs, with the whole match */
  bool is_global;
  tn_strings results;
} replacer;

/* As in TensorFlow, a rewrite ends at a backslash that is followed by neither a digit nor another; and nothing is
 * replaced if it names a group that the pattern lacks, or is so cut short and is not global. */
static bool read_rewrite(replacer *r) {
  size_t valid = r->rewrite.length;
  r->group_count = 1;
  for (size_t i = 0; i < r->rewrite.length; i++) {
    if (r->rewrite.bytes[i] != '\\') continue;
    int escaped = ++i < r->rewrite.length ? r->rewrite.bytes[i] : 0;
    if (escaped >= '0' && escaped <= '9')
      r->group_count = TN_MAX(r->group_count, escaped - '0' + 1);
    else if (escaped != '\\')
      valid = TN_MIN(valid, i - 1);
  }
  bool is_whole = valid == r->rewrite.length;
  r->rewrite.length = valid;
  return r->group_count <= regex_group_count(r->regex) + 1 && (is_whole || r->is_global);
}

static tn_status add_rewrite(replacer *r, const tn_string *groups) {
  for (size_t i = 0; i < r->rewrite.length; i++) {
    tn_string piece = {1, &r->rewrite.bytes[i]};
    if (*piece.bytes == '\\' && r->rewrite.bytes[++i] != '\\') piece = groups[r->rewrite.bytes[i] - '0'];
    TN_TRY(tn_blob_append(r->call, &r->results.text, piece.bytes, piece.length));
  }
  return TN_OK;
}

static size_t character_length(const char *bytes, size_t room) {
  int32_t length = 0, character;
  U8_NEXT(bytes, length, (int32_t)TN_MIN(room, (size_t)U8_MAX_LENGTH), character);
  return character < 0 ? 1 : (size_t)length;
}

static tn_status replace_in(replacer *r, tn_string text) {
  size_t copied = 0, from = 0;
  for (bool has_replaced = false; !has_replaced || r->is_global;) {
    tn_string groups[MOST_GROUPS];
    int outcome = regex_match(r->regex, text, from, false, r->group_count, groups);
    TN_TRY(after_match(r->call, outcome));
    if (!outcome) break;
    size_t start = (size_t)(groups[0].bytes - text.bytes);
    if (has_replaced && start == copied && !groups[0].length) { /* an empty match may not touch the last one */
      if (from == text.length) break;
      from += character_length(text.bytes + from, text.length - from);
      continue;
    }
    TN_TRY(tn_blob_append(r->call, &r->results.text, text.bytes + copied, start - copied));
    TN_TRY(add_rewrite(r, groups));
    from = copied = start + groups[0].length;
    has_replaced = true;
  }
  return tn_strings_add(r->call, &r->results, text.bytes + copied, text.length - copied);
}

static tn_status run_replace(tn_call *call) {
  replacer r = {.call = call, .regex = regex_of(call), .is_global = tn_call_bool(call, "replace_global")};
  r.rewrite = tn_input(call, 2) ? *(const tn_string *)tn_input_data(call, 2) : tn_call_string(call, "rewrite");
  if (!read_rewrite(&r)) return tn_call_set_output(call, 0, tn_input(call, 0));
  const tn_string *texts = tn_input_data(call, 0);
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++) TN_TRY(replace_in(&r, texts[i]));
  return tn_give_strings(call, 0, tn_input_shape(call, 0), &r.results);
}

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "RegexFullMatch", "input: string, pattern: string", "output: bool", NULL, check_regex, run_full_match),
    TN_OP_ROW(0, "StaticRegexFullMatch", "input: string", "output: bool", "pattern: string", check_regex,
              run_full_match),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "RegexReplace", "input: string, pattern: string, rewrite: string", "output: string",
              "replace_global: bool = true", check_regex, run_replace),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StaticRegexReplace", "input: string", "output: string",
              "pattern: string, rewrite: string, replace_global: bool = true", check_regex, run_replace),
};

tn_status register_regex_ops(tn_scope *s) { return tn_pack_register(s, ops, TN_COUNT_OF(ops)); }
