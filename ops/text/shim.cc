#include "shim.h"
#include <farmhash.h>
#include <re2/re2.h>

uint64_t farm_fingerprint(tn_string text) { return util::Fingerprint64(text.bytes, text.length); }

void *regex_new(tn_string pattern) try {
  return new RE2(re2::StringPiece(pattern.bytes, pattern.length), RE2::Quiet);
} catch (const std::bad_alloc &) {
  return nullptr;
}

const char *regex_error(const void *regex) { return static_cast<const RE2 *>(regex)->error().c_str(); }
int regex_group_count(const void *regex) { return static_cast<const RE2 *>(regex)->NumberOfCapturingGroups(); }
void regex_free(void *regex) { delete static_cast<RE2 *>(regex); }

int regex_match(const void *regex, tn_string text, size_t start, bool is_whole, int count, tn_string *groups) try {
  re2::StringPiece found[MOST_GROUPS];
  RE2::Anchor anchor = is_whole ? RE2::ANCHOR_BOTH : RE2::UNANCHORED;
  if (!static_cast<const RE2 *>(regex)->Match({text.bytes, text.length}, start, text.length, anchor, found, count))
    return 0;
  for (int i = 0; i < count; i++) groups[i] = {found[i].size(), found[i].data()};
  return 1;
} catch (const std::bad_alloc &) {
  return -1;
}
