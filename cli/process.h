/* What belongs to the whole process, and so not to the library: signals, and the threads of other libraries. */
#ifndef TENON_CLI_PROCESS_H
#define TENON_CLI_PROCESS_H

#include <tenon/tenon.h>

/* Keeps OpenBLAS on the calling thread, since Tenon splits its ops itself, and bounds OpenMP by `count`. */
void threads_bound(int count);

/* Gives OpenBLAS threads of its own, for a host function that Tenon cannot split. */
void threads_lend_to_blas(int count);

/* Has SIGINT and SIGTERM cancel what `s` runs, and interrupt blocking calls; a second one ends the process. NULL stops
 * the cancelling. */
void interrupts_cancel(tn_scope *s);

/* Has what `s` runs fail after that time, which then counts as an interrupt. If the process is still there two seconds
 * later, as in a host function that never returns, it is ended with status 1. */
void deadline_start(tn_scope *s, double seconds);

/* Whether one has come; and the same as a status, with the scope's error set. For loops outside the library. */
bool is_interrupted(void);
tn_status check_interrupt(tn_scope *s);

/* From now on, a crash is reported and gives exit status 1. Says what is running, as in ("host function", "erf"),
 * until crash_blame_nothing. */
void crash_blame(const char *kind, const char *name);
void crash_blame_nothing(void);

/* Adds a callback that blames each op while it runs. It changes no optimisation. */
tn_watcher *crash_blame_ops(tn_scope *s);

#endif
