#include "callbacks/stream/watch.h"
#include <string.h>

static void free_matcher(tn_scope *s, tn_matcher *matcher) {
  for (int i = 0; matcher && i < TN_PATTERN_COUNT; i++) {
    if (matcher->texts[i]) regfree(&matcher->patterns[i]);
    tn_stream_free(s, matcher->texts[i]);
  }
  tn_stream_free(s, matcher);
}

void tn_matchers_free(tn_scope *s, tn_matchers *matchers) {
  for (size_t i = 0; i < TN_KEPT_WATCHES; i++) free_matcher(s, matchers->items[i]);
}

static tn_status compile(tn_scope *s, tn_matcher *matcher, int pattern, const char *text) {
  static const char fields[][8] = {"name", "op_type", "dtype"};
  size_t size = strlen(text) + 1;
  char *copy = tn_stream_allocate(s, size);
  if (!copy) return TN_OUT_OF_MEMORY;
  int error = regcomp(&matcher->patterns[pattern], text, REG_EXTENDED | REG_NOSUB);
  if (!error) {
    matcher->texts[pattern] = memcpy(copy, text, size);
    return TN_OK;
  }
  tn_stream_free(s, copy);
  char reason[128];
  regerror(error, &matcher->patterns[pattern], reason, sizeof reason);
  return tn_fail(s, TN_INVALID_ARGUMENT, "the watch's %s '%s' is not a regular expression: %s", fields[pattern], text,
                 reason);
}

static bool has_texts(const tn_matcher *matcher, const char *const *texts) {
  for (int i = 0; i < TN_PATTERN_COUNT; i++)
    if (texts[i] && matcher->texts[i] ? strcmp(texts[i], matcher->texts[i]) != 0 : texts[i] != matcher->texts[i])
      return false;
  return true;
}

const tn_matcher *tn_matchers_get(tn_scope *s, tn_matchers *matchers, const tn_watch *watch) {
  const char *const texts[TN_PATTERN_COUNT] = {watch->name, watch->op_type, watch->dtype};
  for (size_t i = 0; i < TN_KEPT_WATCHES && matchers->items[i]; i++)
    if (has_texts(matchers->items[i], texts)) return matchers->items[i];

  tn_matcher *matcher = tn_stream_allocate(s, sizeof *matcher);
  if (!matcher) return NULL;
  for (int i = 0; i < TN_PATTERN_COUNT; i++) {
    if (!texts[i] || compile(s, matcher, i, texts[i]) == TN_OK) continue;
    free_matcher(s, matcher);
    return NULL;
  }
  matcher->number = matchers->made++;
  tn_matcher **place = &matchers->items[matcher->number ? 1 + (matcher->number - 1) % (TN_KEPT_WATCHES - 1) : 0];
  free_matcher(s, *place);
  return *place = matcher;
}
