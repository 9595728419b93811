#include "formats/tensors/cells.h"

#include <string.h>

static size_t count_of(tn_grid_cell cell, char c) {
  size_t count = 0;
  for (size_t i = 0; i < cell.length; i++) count += cell.bytes[i] == c;
  return count;
}

bool tn_cell_looks_numeric(tn_grid_cell cell) {
  char plain[64];
  size_t length = 0;
  for (size_t i = 0; i < cell.length && length < sizeof plain; i++)
    if (!tn_is_among(cell.bytes[i], ".,' ")) plain[length++] = cell.bytes[i];
  return tn_element_dtype(tn_cell_text(cell)) || tn_element_dtype((tn_string){length, plain});
}

/* Whether `mark` stands in the cell only between groups of three digits, as in 12,345,678.9. */
static bool groups_thousands(tn_grid_cell cell, char mark) {
  const char *at = cell.bytes + (cell.length > 0 && tn_is_among(*cell.bytes, "+-")), *end = cell.bytes + cell.length;
  for (size_t group = 0; at < end; group++, at++) {
    const char *start = at;
    while (at < end && tn_is_digit(*at)) at++;
    if (group == 0 ? at == start || at - start > 3 || *start == '0' : at - start != 3) return false;
    if (at == end || *at != mark) return group > 0 && !memchr(at, mark, (size_t)(end - at));
  }
  return false;
}

static void remove_all(tn_grid_cell *cell, char c) {
  size_t kept = 0;
  for (size_t i = 0; i < cell->length; i++)
    if (cell->bytes[i] != c) cell->bytes[kept++] = cell->bytes[i];
  cell->length = kept;
}

void tn_marks_note(tn_marks *marks, const tn_grid *grid, tn_grid_cell cell) {
  for (int is_comma = 0; is_comma < 2; is_comma++) {
    size_t count = count_of(cell, ".,"[is_comma]);
    if (count == 0) continue;
    bool groups = groups_thousands(cell, ".,"[is_comma]);
    tn_cell_note *note = &marks->sure[is_comma];
    if (groups) note = count > 1 ? &marks->sure[!is_comma] : &marks->unsure[is_comma];
    if (!note->line && (groups || (count == 1 && tn_cell_looks_numeric(cell)))) *note = tn_grid_note(grid, cell);
  }
}

static bool is_before(const tn_cell_note *a, const tn_cell_note *b) {
  if (!a->line || !b->line) return a->line;
  return a->line != b->line ? a->line < b->line : a->column < b->column;
}

static tn_status fail_at(tn_scope *s, size_t line, size_t column) {
  return tn_fail_within(s, "line %zu, column %zu", line, column);
}

tn_status tn_marks_decide(const tn_marks *marks, const tn_grid *grid, bool are_whole, char *mark) {
  static const char *const names[] = {"point", "comma"};
  const tn_cell_note *sure = marks->sure, *unsure = marks->unsure;
  if (sure[0].line && sure[1].line) {
    size_t later = !is_before(&sure[1], &sure[0]);
    tn_fail_word(grid->s, tn_note_text(&sure[later]), "needs a decimal %s, but line %zu needs a decimal %s",
                 names[later], sure[!later].line, names[!later]);
    return fail_at(grid->s, sure[later].line, sure[later].column);
  }
  *mark = sure[1].line || (!sure[0].line && unsure[1].line) ? ',' : '.';
  if (sure[0].line || sure[1].line) return TN_OK;
  const tn_cell_note *doubt = &unsure[is_before(&unsure[1], &unsure[0])];
  /* Semicolons go with decimal commas, so there 1.234 is in doubt, and elsewhere 1,234. */
  bool is_usual = grid->separator == ';' ? !unsure[0].line && !are_whole : !unsure[1].line;
  if (!doubt->line || is_usual) return TN_OK;
  tn_fail_word(grid->s, tn_note_text(doubt),
               "could be a fraction or a number of thousands; save the file with decimal points and no grouping");
  return fail_at(grid->s, doubt->line, doubt->column);
}

void tn_cell_make_plain(tn_grid_cell *cell, char mark) {
  for (const char *other = mark == ',' ? ". '" : ", '"; *other; other++)
    if (groups_thousands(*cell, *other)) remove_all(cell, *other);
  for (size_t at = 0; mark == ',' && at < cell->length; at++)
    if (cell->bytes[at] == ',' && tn_cell_looks_numeric(*cell)) cell->bytes[at] = '.';
}

/* Lays rows by columns along two dimensions of `wanted` whose others may be 1, the last such two. */
static bool place_axes(tn_shape wanted, const int64_t *lengths, int count, int64_t *dims) {
  for (int axis = wanted.rank - 1; axis >= 0; axis--) {
    int64_t dim = wanted.dims[axis];
    bool takes = count > 0 && (dim == TN_UNKNOWN || dim == lengths[count - 1]);
    if (!takes && dim != TN_UNKNOWN && dim != 1) return false;
    dims[axis] = takes ? lengths[--count] : 1;
  }
  return count == 0;
}

/* Fills a shape with one unknown dimension at most, if the table is one list, or each row a whole number of axes. */
static bool fill_axes(tn_shape wanted, int64_t rows, int64_t columns, int64_t *dims) {
  int64_t known = 1, trailing = 1;
  int unknown = -1;
  for (int axis = 0; axis < wanted.rank; axis++) {
    dims[axis] = wanted.dims[axis];
    if (dims[axis] == TN_UNKNOWN && unknown < 0)
      unknown = axis;
    else if (dims[axis] <= 0 || !tn_size_multiply(known, dims[axis], &known))
      return false;
  }
  if (unknown < 0 ? rows * columns != known : rows * columns % known != 0) return false;
  if (unknown >= 0) dims[unknown] = rows * columns / known;
  for (int axis = wanted.rank - 1; axis >= 0 && trailing < columns; axis--) trailing *= dims[axis];
  /* A list is not cut into several rows: it is more likely to be of the wrong length. */
  return rows == 1 || columns == 1 ? unknown < 0 || dims[unknown] == 1 : trailing == columns;
}

bool tn_table_fits(tn_shape wanted, size_t rows, size_t columns, int64_t *dims, tn_shape *shape) {
  int64_t lengths[] = {(int64_t)rows, (int64_t)columns}, all = (int64_t)(rows * columns);
  bool is_list = rows == 1 || columns == 1;
  static const int64_t any[] = {TN_UNKNOWN, TN_UNKNOWN};
  if (wanted.rank == TN_UNKNOWN) wanted = (tn_shape){is_list ? 1 : 2, any};
  *shape = (tn_shape){wanted.rank, dims};
  return place_axes(wanted, lengths, 2, dims) || (is_list && place_axes(wanted, &all, 1, dims)) ||
         fill_axes(wanted, lengths[0], lengths[1], dims);
}

tn_tensor *tn_table_tensor(tn_scope *s, tn_dtype dtype, tn_shape wanted, size_t rows, size_t columns, size_t line) {
  int64_t dims[TN_MAX_RANK] = {0};
  tn_shape shape;
  if (tn_dtype_in(dtype, TN_OPAQUES))
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s cannot be read from CSV", tn_dtype_name(dtype));
  else if (tn_table_fits(wanted, rows, columns, dims, &shape))
    return tn_tensor_new(s, dtype, shape);
  else
    tn_fail(s, TN_INVALID_ARGUMENT, "a table of %zu by %zu values, from line %zu on, does not fit the shape %s", rows,
            columns, line, TN_SHAPE_TEXT(wanted));
  return NULL;
}

tn_status tn_cell_store(const tn_grid *grid, tn_grid_cell cell, char mark, tn_arena *strings, tn_tensor *tensor,
                        size_t index) {
  tn_scope *s = grid->s;
  if (tensor->dtype == TN_STRING) {
    const char *kept = tn_arena_text(s, strings, cell.bytes, cell.length);
    if (kept) ((tn_string *)tensor->data)[index] = (tn_string){cell.length, kept};
    return kept ? TN_OK : tn_failure(s);
  }
  tn_cell_make_plain(&cell, mark);
  tn_status status = cell.length ? tn_element_store(s, tensor, index, tn_cell_text(cell))
                                 : tn_fail(s, TN_INVALID_ARGUMENT, "a value is missing; write nan if there is none");
  return status == TN_OK ? TN_OK : fail_at(s, grid->line, grid->count);
}
