/* From cells to a tensor: what a whole table and its named columns have in common. */
#ifndef TENON_FORMATS_TENSORS_CELLS_H
#define TENON_FORMATS_TENSORS_CELLS_H

#include "formats/tensors/grid.h"

/* Whether it is written as a number is, in any country. */
bool tn_cell_looks_numeric(tn_grid_cell cell);

/* What the cells tell of the file's one decimal mark: the first with a point, and with a comma, that can be read in
 * only one way; and the first that could also be a number of thousands. Starts zeroed. */
typedef struct tn_marks {
  tn_cell_note sure[2], unsure[2];
} tn_marks;

void tn_marks_note(tn_marks *marks, const tn_grid *grid, tn_grid_cell cell);

/* Gives '.' or ',', or fails if that is in doubt. `are_whole` says that only integers are wanted. */
tn_status tn_marks_decide(const tn_marks *marks, const tn_grid *grid, bool are_whole, char *mark);

/* Rewrites a number as a literal has it. */
void tn_cell_make_plain(tn_grid_cell *cell, char mark);

/* Lays a table out in the shape `wanted`, if it can be. `dims` has room for TN_MAX_RANK. */
bool tn_table_fits(tn_shape wanted, size_t rows, size_t columns, int64_t *dims, tn_shape *shape);

/* A new tensor for a table that starts in that line; or NULL, if it does not fit. */
tn_tensor *tn_table_tensor(tn_scope *s, tn_dtype dtype, tn_shape wanted, size_t rows, size_t columns, size_t line);

/* Stores the cell that the grid gave last, or says where it is and why it does not fit. `strings` keeps the bytes of a
 * string until the tensor is sealed. */
tn_status tn_cell_store(const tn_grid *grid, tn_grid_cell cell, char mark, tn_arena *strings, tn_tensor *tensor,
                        size_t index);

/* The readers, for a file whose pages they give back as they go. */
tn_tensor *tn_csv_decode(tn_scope *s, const tn_file *file, const tn_tensor *spec);
tn_status tn_csv_decode_columns(tn_scope *s, const tn_file *file, tn_list specs, tn_tensor **columns);

#endif
