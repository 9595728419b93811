/* The text of a CSV file, split into rows and cells. What the cells mean is for csv.c. */
#ifndef TENON_FORMATS_TENSORS_GRID_H
#define TENON_FORMATS_TENSORS_GRID_H

#include "formats/tensors/element.h"

typedef struct tn_grid_cell {
  char *bytes; /* without the quotes and spaces around it; may be rewritten, but not made longer */
  size_t length;
} tn_grid_cell;

typedef struct tn_grid_row {
  size_t first, count; /* in `cells` */
  size_t written;      /* with the empty cells at the end */
  size_t line;
} tn_grid_row;

/* Starts zeroed. Blank rows are left out. */
typedef struct tn_grid {
  char *text;
  char separator;       /* ' ' stands for any run of spaces and tabs */
  bool is_stated;       /* the separator was given by a first line such as "sep=;" */
  bool has_bare_commas; /* each row of numbers reads like 12 or 12,5: one number with a decimal comma, or two numbers */
  TN_VECTOR(tn_grid_cell) cells;
  TN_VECTOR(tn_grid_row) rows;
} tn_grid;

/* Finds the encoding and, unless `separator` gives it, the separator. Among numbers, lines that start with '#' and
 * empty cells at the end of a row are dropped too. */
tn_status tn_grid_read(tn_scope *s, tn_grid *grid, tn_string file, bool of_strings, char separator);
void tn_grid_free(const tn_context *context, tn_grid *grid);

static inline tn_string tn_cell_text(tn_grid_cell cell) { return (tn_string){cell.length, cell.bytes}; }

#endif
