/* The inner loops of copies. Here steps count bytes. */
#ifndef TENON_OPS_ARRAY_MOVE_LOOPS_H
#define TENON_OPS_ARRAY_MOVE_LOOPS_H

#include "ops/array/move.h"

/* Copies rows (plane[0]) of columns (plane[1]) of runs of `run` bytes. */
typedef void (*tn_plane_loop)(char *to, const char *from, const tn_move_axis *plane, size_t run);

/* Runs up to this long are copied in line, and by tiles when they are transposed. */
enum { TN_SHORT_RUN = 64 };

/* The best loop for these steps. It stays right for lesser counts, and for a part of a run that is not short. */
tn_plane_loop tn_choose_plane_loop(const tn_move_axis *plane, size_t run);

/* Writes zeros and reads nothing. */
void tn_clear_plane(char *to, const char *from, const tn_move_axis *plane, size_t run);

/* Copies the runs that start at `from + places[i] * run`, one after the other. */
void tn_gather_runs(char *to, const char *from, const size_t *places, size_t count, size_t run);

#endif
