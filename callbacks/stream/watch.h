/* Compiled watches. */
#ifndef TENON_CALLBACKS_STREAM_WATCH_H
#define TENON_CALLBACKS_STREAM_WATCH_H

#include "callbacks/stream/support.h"
#include <regex.h>

enum { TN_PATTERN_NAME, TN_PATTERN_OP_TYPE, TN_PATTERN_DTYPE, TN_PATTERN_COUNT, TN_KEPT_WATCHES = 32 };

typedef struct tn_matcher {
  uint64_t number; /* for tn_event_set_filter */
  const char *texts[TN_PATTERN_COUNT];
  regex_t patterns[TN_PATTERN_COUNT];
} tn_matcher;

/* The first that was asked for, and the latest. Starts zeroed. */
typedef struct tn_matchers {
  uint64_t made;
  tn_matcher *items[TN_KEPT_WATCHES];
} tn_matchers;

/* Finds or compiles a watch. Unless it is the first, it lasts until the next call. */
const tn_matcher *tn_matchers_get(tn_scope *s, tn_matchers *matchers, const tn_watch *watch);
void tn_matchers_free(tn_scope *s, tn_matchers *matchers);

static inline bool tn_matches(const tn_matcher *matcher, int pattern, const char *text) {
  return !matcher->texts[pattern] || regexec(&matcher->patterns[pattern], text, 0, NULL, 0) == 0;
}

#endif
