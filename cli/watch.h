/* What --watch and --as-planned mean, for each feature that watches a run. */
#ifndef TENON_CLI_WATCH_H
#define TENON_CLI_WATCH_H

#include "session.h"

typedef bool (*watch_filter)(const char *op_type, const char *name, void *user);

/* A callback's `wants` and `flags`, once watch_feature is prepared. The filter is NULL if all nodes are watched, and
 * ignores `user`. */
watch_filter watch_wants(void);
unsigned watch_flags(void);

/* Says on standard error what a recording lacks, if anything. */
void warn_if_partial(const tn_recording *recording);

#endif
