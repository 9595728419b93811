/* The columns of a CSV file, by the names in its header. */
#include "formats/tensors/cells.h"

#include <strings.h>

enum { MOST_TITLE_ROWS = 32 };

typedef struct column {
  const tn_tensor *spec;
  size_t place;    /* in the row, from 1; 0 if the file has no such column */
  bool is_spelled; /* there with the same case */
  tn_tensor *tensor;
} column;

typedef struct table {
  tn_scope *s;
  tn_grid grid;
  column *columns;
  size_t column_count;
  TN_VECTOR(column *) by_place; /* for each cell of the header; NULL where it is not wanted */
  size_t named_width;           /* of the header, without the empty cells at its end */
  size_t header_row, header_line, rows;
  tn_marks marks;
  char mark;
  tn_arena strings;
} table;

static bool is_spelled(const column *wanted, tn_grid_cell cell) {
  return !memcmp(tn_tensor_name(wanted->spec), cell.bytes, cell.length);
}

/* The case of letters matters only where it tells two apart. */
static column *column_named(const table *in, tn_grid_cell cell) {
  column *found = NULL;
  for (column *c = in->columns; cell.length && c < in->columns + in->column_count; c++) {
    const char *name = tn_tensor_name(c->spec);
    if (strlen(name) != cell.length || strncasecmp_l(name, cell.bytes, cell.length, in->s->context->c_locale)) continue;
    if (!found || is_spelled(c, cell)) found = c;
  }
  return found;
}

static size_t count_names(table *in) {
  size_t names = 0;
  for (tn_grid_cell cell; tn_grid_next_cell(&in->grid, &cell);) names += column_named(in, cell) != NULL;
  return names;
}

/* The header is the first row with the most names, under the first separator that gives so many. A name that is all of
 * its line leaves the rows whole. Returns whether there is a header. */
static bool find_header(table *in) {
  tn_grid *grid = &in->grid;
  const char stated[] = {grid->separator, 0};
  char best = 0;
  size_t most = 0;
  for (const char *separator = grid->is_stated ? stated : "\n,;\t| "; *separator; separator++) {
    grid->separator = *separator;
    tn_grid_rewind(grid, 0);
    for (size_t row = 0; row <= MOST_TITLE_ROWS && most < in->column_count && tn_grid_next_row(grid); row++) {
      size_t names = count_names(in);
      if (names <= most) continue;
      most = names;
      best = *separator;
      in->header_row = row;
    }
    /* What is a quote depends on the separator. One that stays open under the right one fails again later. */
    if (grid->status == TN_INVALID_ARGUMENT) {
      grid->status = TN_OK;
      tn_scope_clear_error(in->s);
    }
  }
  grid->separator = best;
  return most > 0;
}

static tn_status read_header(table *in) {
  tn_grid *grid = &in->grid;
  tn_grid_rewind(grid, in->header_row + 1);
  in->header_line = grid->line;
  for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell);) {
    column *named = column_named(in, cell);
    if (named && named->place && named->is_spelled && !is_spelled(named, cell)) named = NULL;
    if (named && named->place && named->is_spelled == is_spelled(named, cell))
      return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu: columns %zu and %zu are both named '%s'", grid->line,
                     named->place, grid->count, tn_tensor_name(named->spec));
    if (cell.length) in->named_width = grid->count;
    if (named) {
      if (named->place) in->by_place.items[named->place - 1] = NULL;
      named->place = grid->count;
      named->is_spelled = is_spelled(named, cell);
    }
    TN_TRY(TN_PUSH(in->s, &in->by_place, named));
  }
  return grid->status;
}

/* The wanted column of the cell that the grid gave last, or NULL. */
static column *column_of(const table *in, tn_grid_cell *cell) {
  column *found = in->grid.count <= in->by_place.count ? in->by_place.items[in->grid.count - 1] : NULL;
  if (found && found->spec->dtype != TN_STRING) tn_cell_as_number(cell);
  return found;
}

static tn_status survey_rows(table *in) {
  tn_grid *grid = &in->grid;
  size_t width = in->by_place.count;
  for (; tn_grid_next_row(grid); in->rows++) {
    size_t filled = 0;
    for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell);) {
      if (cell.length) filled = grid->count;
      const column *wanted = column_of(in, &cell);
      if (wanted && wanted->spec->dtype != TN_STRING) tn_marks_note(&in->marks, grid, cell);
    }
    TN_TRY(grid->status);
    /* In a row that is short or long, nothing tells which cells have moved. */
    if (grid->count < in->named_width || filled > width)
      return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu has %zu value%s, but line %zu names %zu columns", grid->line,
                     grid->count, grid->count == 1 ? "" : "s", in->header_line, width);
  }
  TN_TRY(grid->status);
  return in->rows ? TN_OK
                  : tn_fail(in->s, TN_INVALID_ARGUMENT, "no row follows the header in line %zu", in->header_line);
}

static tn_status make_tensors(table *in) {
  bool are_whole = true;
  for (column *c = in->columns; c < in->columns + in->column_count; c++) {
    if (!c->place) continue;
    are_whole &= !tn_dtype_in(c->spec->dtype, TN_FLOATS | TN_COMPLEXES);
    c->tensor = tn_table_tensor(in->s, c->spec->dtype, c->spec->shape, in->rows, 1, in->header_line + 1);
    if (!c->tensor) return tn_fail_within(in->s, "column '%s'", tn_tensor_name(c->spec));
  }
  return tn_marks_decide(&in->marks, &in->grid, are_whole, &in->mark);
}

static tn_status store_rows(table *in) {
  tn_grid *grid = &in->grid;
  tn_grid_rewind(grid, in->header_row + 1);
  for (size_t row = 0; row < in->rows && tn_grid_next_row(grid); row++) {
    for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell);) {
      const column *wanted = column_of(in, &cell);
      if (wanted && tn_cell_store(grid, cell, in->mark, &in->strings, wanted->tensor, row) != TN_OK)
        return tn_fail_within(in->s, "column '%s'", tn_tensor_name(wanted->spec));
    }
  }
  return grid->status;
}

static tn_status read_columns(table *in, const tn_file *file) {
  TN_TRY(tn_grid_open(in->s, &in->grid, file, true));
  if (!find_header(in)) return in->grid.status;
  TN_TRY(read_header(in));
  TN_TRY(survey_rows(in));
  TN_TRY(make_tensors(in));
  return store_rows(in);
}

tn_status tn_csv_decode_columns(tn_scope *s, const tn_file *file, tn_list specs, tn_tensor **columns) {
  table in = {.s = s, .column_count = specs.count};
  in.columns = tn_allocate_zeroed(s, specs.count + 1, sizeof *in.columns);
  if (!in.columns) return tn_failure(s);
  for (size_t i = 0; i < specs.count; i++) in.columns[i].spec = specs.items[i];
  tn_status status = read_columns(&in, file);
  for (size_t i = 0; i < specs.count; i++) {
    columns[i] = tn_element_finish(s, in.columns[i].tensor, status);
    if (in.columns[i].tensor && !columns[i]) status = tn_failure(s);
  }
  tn_grid_close(&in.grid);
  tn_arena_free(s->context, &in.strings);
  tn_free(s->context, in.by_place.items);
  tn_free(s->context, in.columns);
  return status;
}
