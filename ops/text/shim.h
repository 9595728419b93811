/* RE2 and FarmHash from C. They have only C++ interfaces, but a model's answers depend on their very behaviour, and no
 * C library has RE2's syntax with its bound on time. */
#ifndef TENON_OPS_TEXT_SHIM_H
#define TENON_OPS_TEXT_SHIM_H

#include <tenon/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

uint64_t farm_fingerprint(tn_string text);

enum { MOST_GROUPS = 10 };

/* NULL when out of memory. The error is empty if the pattern is valid. */
void *regex_new(tn_string pattern);
const char *regex_error(const void *regex);
int regex_group_count(const void *regex);
void regex_free(void *regex);

/* Looks for a match from `start` on, or for one of the whole text, and stores its first `count` groups; group 0 is the
 * match. Returns 1 if there is one, 0 if not, and -1 when out of memory. */
int regex_match(const void *regex, tn_string text, size_t start, bool is_whole, int count, tn_string *groups);

#ifdef __cplusplus
}
#endif

#endif
