/* Where the time of a call goes: `bench --profile`. */
#ifndef TENON_CLI_PROFILE_H
#define TENON_CLI_PROFILE_H

#include "commands.h"

typedef struct cli_profile cli_profile;

/* Times the planned steps of the scope's calls, until it is freed. Returns NULL with the scope's error. */
cli_profile *profile_start(tn_scope *s);

/* Prints the median of the latest calls: in all, by op, and by step. */
void profile_print(cli_profile *profile);

/* Takes NULL too. */
void profile_free(tn_scope *s, cli_profile *profile);

/* Sorts times, of which there is at least one, and returns their median. */
uint64_t median_time(uint64_t *times, size_t count);

#endif
