/* The text of a CSV file, as rows of cells. Only a window of it is held, so a reader that must see all of a table
 * before it knows what the cells mean goes through it again. */
#ifndef TENON_FORMATS_TENSORS_GRID_H
#define TENON_FORMATS_TENSORS_GRID_H

#include "formats/lines.h"
#include "formats/tensors/element.h"

typedef struct tn_grid_cell {
  char *bytes; /* without the quotes and spaces around it; may be rewritten, but not made longer */
  size_t length;
} tn_grid_cell;

typedef struct tn_grid {
  tn_scope *s;
  const tn_file *file;
  tn_status status;     /* once this is a failure, there are no more rows or cells */
  bool of_strings;      /* else lines that start with '#', and empty cells at the end of a row, are dropped */
  char separator;       /* ' ' stands for any run of spaces and tabs, and '\n' for none */
  bool is_stated;       /* the separator was given by a first line such as "sep=;" */
  bool has_bare_commas; /* each row of numbers reads like 12 or 12,5: one number with a decimal comma, or two numbers */

  size_t line;    /* where the row starts */
  size_t count;   /* of its cells that have been given */
  size_t written; /* of those read: at its end, with the empty cells that were dropped */

  tn_text window, held;
  tn_grid_cell last; /* the cell that was read last, in `held` */
  const char *at;
  size_t decoded, next_line;
  size_t known; /* cells that are sure to be in the row */
  bool row_has_ended, has_quoted;
} tn_grid;

/* Leaves the separator 0 unless the text states it. The grid must be closed even if this fails. */
tn_status tn_grid_open(tn_scope *s, tn_grid *grid, const tn_file *file, bool of_strings);
void tn_grid_close(tn_grid *grid);

/* Finds the separator from all of the text, unless that states it. */
tn_status tn_grid_find_separator(tn_grid *grid);

/* Goes back to the start, and past that many rows. */
void tn_grid_rewind(tn_grid *grid, size_t rows);

/* Goes to the next row that is not blank; and to the next cell of that, which lasts until the grid moves on. */
bool tn_grid_next_row(tn_grid *grid);
bool tn_grid_next_cell(tn_grid *grid, tn_grid_cell *cell);

/* Makes a cell of a grid of strings what it would be among numbers. */
void tn_cell_as_number(tn_grid_cell *cell);

static inline tn_string tn_cell_text(tn_grid_cell cell) { return (tn_string){cell.length, cell.bytes}; }

/* A cell that is kept for a message: its place, and as much of it as one shows. `line` is 0 for none. */
typedef struct tn_cell_note {
  size_t line, column, length;
  char bytes[48];
} tn_cell_note;

/* Of the cell that the grid gave last. */
tn_cell_note tn_grid_note(const tn_grid *grid, tn_grid_cell cell);

static inline tn_string tn_note_text(const tn_cell_note *note) { return (tn_string){note->length, note->bytes}; }

#endif
