#include "ops/array/move_loops.h"
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Calls `loop(..., run, piece)` with constants, so that a short run takes one or two moves instead of a call. */
#define WITH_RUN(run, loop, ...)                                                                                       \
  do {                                                                                                                 \
    if (run == 4)                                                                                                      \
      loop(__VA_ARGS__, 4, 0);                                                                                         \
    else if (run == 8)                                                                                                 \
      loop(__VA_ARGS__, 8, 0);                                                                                         \
    else if (run == 1)                                                                                                 \
      loop(__VA_ARGS__, 1, 0);                                                                                         \
    else if (run < 4)                                                                                                  \
      loop(__VA_ARGS__, run, 2);                                                                                       \
    else if (run < 8)                                                                                                  \
      loop(__VA_ARGS__, run, 4);                                                                                       \
    else if (run < 16)                                                                                                 \
      loop(__VA_ARGS__, run, 8);                                                                                       \
    else if (run == 16)                                                                                                \
      loop(__VA_ARGS__, 16, 0);                                                                                        \
    else if (run <= 32)                                                                                                \
      loop(__VA_ARGS__, run, 16);                                                                                      \
    else if (run <= TN_SHORT_RUN)                                                                                      \
      loop(__VA_ARGS__, run, 32);                                                                                      \
    else                                                                                                               \
      loop(__VA_ARGS__, run, 0);                                                                                       \
  } while (0)

/* Copies a run at once if `piece` is 0, else as two pieces, which may overlap. */
INLINE void copy_run(char *to, const char *from, size_t run, size_t piece) {
  memcpy(to, from, piece ? piece : run);
  if (piece) memcpy(to + run - piece, from + run - piece, piece);
}

INLINE void gather(char *to, const char *from, const size_t *places, size_t count, size_t run, size_t piece) {
  for (size_t i = 0; i < count; i++) copy_run(to + i * run, from + places[i] * run, run, piece);
}

void tn_gather_runs(char *to, const char *from, const size_t *places, size_t count, size_t run) {
  WITH_RUN(run, gather, to, from, places, count);
}

INLINE void copy_grid(char *to, const char *from, tn_move_axis rows, tn_move_axis columns, size_t run, size_t piece) {
  for (int64_t row = 0; row < rows.count; row++) {
    char *row_to = to + row * rows.to;
    const char *row_from = from + row * rows.from;
#pragma GCC unroll 2
    for (int64_t i = 0; i < columns.count; i++)
      copy_run(row_to + i * columns.to, row_from + i * columns.from, run, piece);
  }
}

static void copy_plane(char *to, const char *from, const tn_move_axis *plane, size_t run) {
  WITH_RUN(run, copy_grid, to, from, plane[0], plane[1]);
}

void tn_clear_plane(char *to, const char *from, const tn_move_axis *plane, size_t run) {
  static const char zeros[TN_SHORT_RUN];
  (void)from;
  if (run <= TN_SHORT_RUN) {
    copy_plane(to, zeros, plane, run);
    return;
  }
  for (int64_t row = 0; row < plane[0].count; row++)
    for (int64_t column = 0; column < plane[1].count; column++)
      memset(to + row * plane[0].to + column * plane[1].to, 0, run);
}

/* Each row repeats one run. */
INLINE void repeat(char *restrict to, const char *restrict from, const tn_move_axis *plane, int64_t run) {
  tn_move_axis rows = plane[0], columns = plane[1];
  for (int64_t row = 0; row < rows.count; row++)
    for (int64_t i = 0; i < columns.count; i++) memcpy(to + row * rows.to + i * run, from + row * rows.from, run);
}

static void repeat_plane(char *to, const char *from, const tn_move_axis *plane, size_t run) {
  switch (run) {
  case 1: repeat(to, from, plane, 1); break;
  case 2: repeat(to, from, plane, 2); break;
  case 4: repeat(to, from, plane, 4); break;
  case 8: repeat(to, from, plane, 8); break;
  default: copy_plane(to, from, plane, run);
  }
}

static void reverse_words(char *restrict to, const char *restrict from, const tn_move_axis *plane, size_t run) {
  tn_move_axis rows = plane[0], columns = plane[1];
  (void)run;
  for (int64_t row = 0; row < rows.count; row++)
    for (int64_t i = 0; i < columns.count; i++) memcpy(to + row * rows.to + i * 4, from + row * rows.from - i * 4, 4);
}

/* A transposition between `ways` long rows, `step` apart, and one dense array that takes from each in turn. */
INLINE void weave(char *restrict to, const char *restrict from, int64_t count, int64_t step, int64_t run, int ways,
                  bool apart) {
  for (int64_t i = 0; i < count; i++)
    for (int way = 0; way < ways; way++) {
      int64_t woven = (i * ways + way) * run, separate = way * step + i * run;
      memcpy(to + (apart ? separate : woven), from + (apart ? woven : separate), run);
    }
}

/* Takes the transposition if it has that few columns or rows, as between planar and interleaved channels. */
INLINE bool try_weave(char *to, const char *from, const tn_move_axis *plane, int64_t run, int ways) {
  if (plane[1].count == ways && plane[0].to == ways * run)
    weave(to, from, plane[0].count, plane[1].from, run, ways, false);
  else if (plane[0].count == ways && plane[1].from == ways * run)
    weave(to, from, plane[1].count, plane[0].to, run, ways, true);
  else
    return false;
  return true;
}

typedef uint32_t four_words __attribute__((vector_size(16)));

INLINE four_words zip_low(four_words a, four_words b) { return (four_words){a[0], b[0], a[1], b[1]}; }
INLINE four_words zip_high(four_words a, four_words b) { return (four_words){a[2], b[2], a[3], b[3]}; }

INLINE void transpose_four(char *to, const char *from, int64_t to_step, int64_t from_step) {
  four_words in[4];
  for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_step, sizeof in[i]);
  four_words a = zip_low(in[0], in[2]), b = zip_low(in[1], in[3]);
  four_words c = zip_high(in[0], in[2]), d = zip_high(in[1], in[3]);
  four_words out[4] = {zip_low(a, b), zip_high(a, b), zip_low(c, d), zip_high(c, d)};
  for (int i = 0; i < 4; i++) memcpy(to + i * to_step, &out[i], sizeof out[i]);
}

/* By blocks of 4 x 4, the last of which overlap their neighbours. */
static void transpose_words(char *to, const char *from, const tn_move_axis *plane, size_t run) {
  tn_move_axis rows = plane[0], columns = plane[1];
  if (rows.count < 4 || columns.count < 4) {
    copy_plane(to, from, plane, run);
    return;
  }
  for (int64_t i = 0; i < rows.count; i += 4)
    for (int64_t j = 0; j < columns.count; j += 4) {
      int64_t row = TN_MIN(i, rows.count - 4), column = TN_MIN(j, columns.count - 4);
      transpose_four(to + row * rows.to + column * 4, from + column * columns.from + row * 4, rows.to, columns.from);
    }
}

/* The source is dense along the rows, and the output along the columns. Tiles keep both in the cache. */
static void transpose_plane(char *to, const char *from, const tn_move_axis *plane, size_t run) {
  enum { TILE = 32 };
  if (run == 4 && (try_weave(to, from, plane, 4, 2) || try_weave(to, from, plane, 4, 3))) return;
  if (run == 8 && (try_weave(to, from, plane, 8, 2) || try_weave(to, from, plane, 8, 3))) return;
  if (run == 1 && (try_weave(to, from, plane, 1, 2) || try_weave(to, from, plane, 1, 3))) return;
  tn_move_axis tile[2] = {plane[0], plane[1]};
  for (int64_t row = 0; row < plane[0].count; row += TILE)
    for (int64_t column = 0; column < plane[1].count; column += TILE) {
      tile[0].count = TN_MIN(TILE, plane[0].count - row);
      tile[1].count = TN_MIN(TILE, plane[1].count - column);
      (run == 4 ? transpose_words : copy_plane)(to + row * tile[0].to + column * tile[1].to,
                                                from + row * tile[0].from + column * tile[1].from, tile, run);
    }
}

tn_plane_loop tn_choose_plane_loop(const tn_move_axis *plane, size_t run) {
  int64_t dense = (int64_t)run;
  if (run > TN_SHORT_RUN || plane[1].to != dense) return copy_plane;
  if (plane[1].from == 0) return plane[1].count >= 8 ? repeat_plane : copy_plane;
  if (plane[1].from == -4 && run == 4) return reverse_words;
  return plane[0].from == dense ? transpose_plane : copy_plane;
}
