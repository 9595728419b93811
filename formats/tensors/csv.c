/* What the cells of a CSV file mean: where the numbers start, what their commas and points are, and their shape. */
#include "formats/tensors/grid.h"

#include <string.h>
#include <tenon/io.h>

typedef struct table {
  tn_scope *s;
  tn_grid grid;
  tn_dtype dtype; /* TN_NO_DTYPE if the cells decide */
  tn_shape wanted;
  size_t first_row, first_column; /* past the titles, and a column of row numbers */
  size_t rows, columns;
} table;

static const tn_grid_row *row_at(const table *in, size_t row) { return &in->grid.rows.items[in->first_row + row]; }

/* Cells are numbered in row-major order. */
static tn_grid_cell *cell_at(const table *in, size_t index) {
  return &in->grid.cells.items[row_at(in, index / in->columns)->first + in->first_column + index % in->columns];
}

static tn_status fail_at(const table *in, size_t index) {
  return tn_fail_within(in->s, "line %zu, column %zu", row_at(in, index / in->columns)->line,
                        in->first_column + index % in->columns + 1);
}

static size_t count_of(tn_grid_cell cell, char c) {
  size_t count = 0;
  for (size_t i = 0; i < cell.length; i++) count += cell.bytes[i] == c;
  return count;
}

/* Whether it is written as a number is, in any country. */
static bool looks_numeric(tn_grid_cell cell) {
  char plain[64];
  size_t length = 0;
  for (size_t i = 0; i < cell.length && length < sizeof plain; i++)
    if (!tn_is_among(cell.bytes[i], ".,' ")) plain[length++] = cell.bytes[i];
  return tn_element_dtype(tn_cell_text(cell)) || tn_element_dtype((tn_string){length, plain});
}

/* Whether it is a name or a title, and not a mistyped or missing number. */
static bool looks_like_label(tn_grid_cell cell) {
  static const char *const missing[] = {"na", "n/a", "#n/a", "null", "none", "nil", "missing", "<na>", "n.a."};
  for (size_t i = 0; i < TN_COUNT_OF(missing); i++)
    if (tn_word_is(tn_cell_text(cell), missing[i])) return false;
  if (cell.length == 0 || looks_numeric(cell)) return false;
  if (cell.bytes[0] == '#' && tn_is_among(cell.bytes[cell.length - 1], "!?")) return false; /* a formula's error */
  bool starts_as_number = tn_is_digit(cell.bytes[0]) || tn_is_among(cell.bytes[0], "+-.$");
  size_t letters = 0;
  for (size_t i = 0; i < cell.length; i++) {
    int lower = cell.bytes[i] | 0x20;
    letters += (lower >= 'a' && lower <= 'z') || (cell.bytes[i] & 0x80);
  }
  return letters >= (starts_as_number ? 4 : 1);
}

/* Whether `count` cells, `stride` apart, hold first, first + 1 and so on. */
static bool counts_up(const tn_grid_cell *cells, size_t count, size_t stride, size_t first) {
  for (size_t i = 0; i < count; i++) {
    tn_grid_cell cell = cells[i * stride];
    size_t value = 0;
    if (cell.length == 0 || cell.length > 9) return false;
    for (size_t at = 0; at < cell.length; at++) {
      if (!tn_is_digit(cell.bytes[at])) return false;
      value = value * 10 + (size_t)(cell.bytes[at] - '0');
    }
    if (value != first + i) return false;
  }
  return true;
}

/* A row with both words and numbers is a title only if its width sets it apart; else it is data with a fault. */
static bool is_heading(const tn_grid *grid, const tn_grid_row *row, size_t width) {
  const tn_grid_cell *cells = &grid->cells.items[row->first];
  size_t labels = 0, numbers = 0;
  for (size_t i = 0; i < row->count; i++) {
    labels += looks_like_label(cells[i]);
    numbers += looks_numeric(cells[i]);
  }
  if (row->count > 1 && cells[0].length == 0 && counts_up(cells + 1, row->count - 1, 1, 0))
    return true; /* pandas numbers its columns */
  if (row->count != width) return labels > 0 || numbers == 0;
  return labels > 0 && numbers == 0;
}

static tn_status find_data(table *in) {
  const tn_grid *grid = &in->grid;
  size_t count = grid->rows.count;
  in->first_row = 0;
  if (count == 0) return tn_fail(in->s, TN_INVALID_ARGUMENT, "there are no values");
  while (in->dtype != TN_STRING && in->first_row < count &&
         is_heading(grid, row_at(in, 0), grid->rows.items[count - 1].count))
    in->first_row++;
  if (in->first_row == count) {
    const tn_grid_row *last = &grid->rows.items[count - 1];
    tn_fail_word(in->s, tn_cell_text(grid->cells.items[last->first]), "is not a number, and no row of numbers follows");
    return tn_fail_within(in->s, "line %zu", last->line);
  }
  in->rows = count - in->first_row;
  in->columns = row_at(in, 0)->count;
  return TN_OK;
}

/* The row above the numbers, or NULL. */
static const tn_grid_row *header_of(const table *in) { return in->first_row ? row_at(in, 0) - 1 : NULL; }

static tn_status check_widths(const table *in) {
  for (size_t i = 1; i < in->rows; i++)
    if (row_at(in, i)->count != in->columns)
      return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu has %zu value%s, but line %zu has %zu", row_at(in, i)->line,
                     row_at(in, i)->count, row_at(in, i)->count == 1 ? "" : "s", row_at(in, 0)->line, in->columns);
  return TN_OK;
}

/* Finds what would pass for a header, or for padding, though a value has been lost. */
static tn_status check_header(const table *in) {
  const tn_grid_row *header = header_of(in), *first = row_at(in, 0);
  if (!header) return TN_OK;
  if (header->count > in->columns && header->count <= first->written)
    return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu names %zu columns, but column %zu has no values", header->line,
                   header->count, in->columns + 1);
  tn_grid_cell name = in->grid.cells.items[header->first];
  const char *space = memrchr(name.bytes, ' ', name.length);
  if (in->columns == 1 && space && tn_element_dtype((tn_string){name.bytes + name.length - space - 1, space + 1}))
    tn_warn(in->s, "line %zu of the CSV text ends with a number, but is taken as a title", header->line);
  return TN_OK;
}

/* pandas and R number the rows, in a first column that has no name. */
static void drop_row_numbers(table *in) {
  const tn_grid_row *header = header_of(in);
  if (!header || in->columns < 2 || header->count != in->columns || in->grid.cells.items[header->first].length) return;
  const tn_grid_cell *first = cell_at(in, 0);
  if (!counts_up(first, in->rows, in->columns, 0) && !counts_up(first, in->rows, in->columns, 1)) return;
  in->first_column = 1;
  in->columns--;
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

static bool fit_shape(tn_shape wanted, size_t rows, size_t columns, int64_t *dims, tn_shape *shape) {
  int64_t lengths[] = {(int64_t)rows, (int64_t)columns}, all = (int64_t)(rows * columns);
  bool is_list = rows == 1 || columns == 1;
  static const int64_t any[] = {TN_UNKNOWN, TN_UNKNOWN};
  if (wanted.rank == TN_UNKNOWN) wanted = (tn_shape){is_list ? 1 : 2, any};
  *shape = (tn_shape){wanted.rank, dims};
  return place_axes(wanted, lengths, 2, dims) || (is_list && place_axes(wanted, &all, 1, dims)) ||
         fill_axes(wanted, lengths[0], lengths[1], dims);
}

/* Rows such as 12,5 are two integers or one number with a decimal comma. Looks for what settles it. */
static tn_status commas_are_decimal(const table *in, bool *are_decimal) {
  const tn_grid_row *header = header_of(in), *pair = NULL;
  bool has_single = false, has_leading_zero = false;
  *are_decimal = false;
  for (size_t i = 0; i < in->rows; i++) {
    const tn_grid_row *row = row_at(in, i);
    const tn_grid_cell *cells = &in->grid.cells.items[row->first];
    has_single |= row->count == 1;
    if (row->count != 2) continue;
    if (!pair) pair = row;
    has_leading_zero |= (cells[1].length > 1 && cells[1].bytes[0] == '0') || tn_word_is(tn_cell_text(cells[0]), "-0");
  }
  if (!pair || (header && header->count == 2) || (in->dtype && !tn_dtype_in(in->dtype, TN_FLOATS | TN_COMPLEXES)))
    return TN_OK;
  int64_t dims[TN_MAX_RANK];
  tn_shape shape;
  bool two_fit = fit_shape(in->wanted, in->rows, 2, dims, &shape),
       one_fits = fit_shape(in->wanted, in->rows, 1, dims, &shape);
  bool is_matrix = in->wanted.rank >= 2 && two_fit && !has_leading_zero;
  if (!one_fits || is_matrix) return TN_OK;
  *are_decimal = true;
  if (has_leading_zero || (!two_fit && tn_shape_is_known(in->wanted)) || (has_single && header)) return TN_OK;
  const tn_grid_cell *cells = &in->grid.cells.items[pair->first];
  return tn_fail(in->s, TN_INVALID_ARGUMENT,
                 "line %zu: \"%.*s,%.*s\" could be two numbers, or one with a decimal comma; add the first line "
                 "\"sep=,\" for two, or \"sep=;\" for one",
                 pair->line, (int)TN_MIN(cells[0].length, 40), cells[0].bytes, (int)TN_MIN(cells[1].length, 40),
                 cells[1].bytes);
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

/* Finds the one decimal mark of the file, from the cells that can be read in only one way. */
static tn_status find_decimal_mark(const table *in, char *mark) {
  const size_t none = SIZE_MAX;
  size_t sure[] = {none, none}, unsure[] = {none, none}; /* the first cell with a decimal point, and comma */
  for (size_t i = in->rows * in->columns; i-- > 0;) {
    tn_grid_cell cell = *cell_at(in, i);
    for (int is_comma = 0; is_comma < 2; is_comma++) {
      size_t count = count_of(cell, ".,"[is_comma]);
      bool groups = count > 0 && groups_thousands(cell, ".,"[is_comma]);
      if (groups) *(count > 1 ? &sure[!is_comma] : &unsure[is_comma]) = i;
      if (!groups && count == 1 && (sure[is_comma] != none || looks_numeric(cell))) sure[is_comma] = i;
    }
  }
  if (sure[0] != none && sure[1] != none) {
    size_t first = TN_MIN(sure[0], sure[1]), later = TN_MAX(sure[0], sure[1]);
    tn_fail_word(in->s, tn_cell_text(*cell_at(in, later)), "needs a decimal %s, but line %zu needs a decimal %s",
                 later == sure[1] ? "comma" : "point", row_at(in, first / in->columns)->line,
                 later == sure[1] ? "point" : "comma");
    return fail_at(in, later);
  }
  bool has_semicolons = in->grid.separator == ';', is_whole = tn_dtype_in(in->dtype, TN_INTEGERS);
  *mark = sure[1] != none || (sure[0] == none && unsure[1] != none) ? ',' : '.';
  if (sure[0] != none || sure[1] != none) return TN_OK;
  size_t doubt = TN_MIN(unsure[0], unsure[1]);
  /* Semicolons go with decimal commas, so there 1.234 is in doubt, and elsewhere 1,234. */
  bool is_usual = has_semicolons ? unsure[0] == none && !is_whole : unsure[1] == none;
  if (doubt == none || is_usual) return TN_OK;
  tn_fail_word(in->s, tn_cell_text(*cell_at(in, doubt)),
               "could be a fraction or a number of thousands; save the file with decimal points and no grouping");
  return fail_at(in, doubt);
}

/* Rewrites the numbers as literals have them. */
static tn_status make_plain(const table *in) {
  char decimal_mark = '.';
  TN_TRY(find_decimal_mark(in, &decimal_mark));
  for (size_t i = 0; i < in->rows * in->columns; i++) {
    tn_grid_cell *cell = cell_at(in, i);
    for (const char *mark = decimal_mark == ',' ? ". '" : ", '"; *mark; mark++)
      if (groups_thousands(*cell, *mark)) remove_all(cell, *mark);
    for (size_t at = 0; decimal_mark == ',' && at < cell->length; at++)
      if (cell->bytes[at] == ',' && looks_numeric(*cell)) cell->bytes[at] = '.';
  }
  return TN_OK;
}

static tn_status read_table(table *in, tn_string file) {
  bool of_strings = in->dtype == TN_STRING, are_decimal = false;
  TN_TRY(tn_grid_read(in->s, &in->grid, file, of_strings, 0));
  TN_TRY(find_data(in));
  if (in->grid.has_bare_commas) TN_TRY(commas_are_decimal(in, &are_decimal));
  if (are_decimal) {
    tn_grid_free(in->s->context, &in->grid);
    TN_TRY(tn_grid_read(in->s, &in->grid, file, false, ';'));
    TN_TRY(find_data(in));
  }
  TN_TRY(check_widths(in));
  if (of_strings) return TN_OK;
  TN_TRY(check_header(in));
  drop_row_numbers(in);
  return make_plain(in);
}

static tn_status store_cells(const table *in, tn_tensor *tensor) {
  for (size_t i = 0; i < tensor->count; i++) {
    tn_string text = tn_cell_text(*cell_at(in, i));
    tn_status status = TN_OK;
    if (tensor->dtype == TN_STRING)
      ((tn_string *)tensor->data)[i] = text;
    else if (text.length == 0)
      status = tn_fail(in->s, TN_INVALID_ARGUMENT, "a value is missing; write nan if there is none");
    else
      status = tn_element_store(in->s, tensor, i, text);
    if (status != TN_OK) return fail_at(in, i);
  }
  return TN_OK;
}

static tn_tensor *make_tensor(const table *in) {
  tn_dtype dtype = in->dtype;
  for (size_t i = 0; !in->dtype && i < in->rows * in->columns; i++)
    dtype = tn_element_wider(dtype, tn_element_dtype(tn_cell_text(*cell_at(in, i))));
  int64_t dims[TN_MAX_RANK];
  tn_shape shape;
  if (!fit_shape(in->wanted, in->rows, in->columns, dims, &shape)) {
    tn_fail(in->s, TN_INVALID_ARGUMENT, "a table of %zu by %zu values, from line %zu on, does not fit the shape %s",
            in->rows, in->columns, row_at(in, 0)->line, TN_SHAPE_TEXT(in->wanted));
    return NULL;
  }
  tn_tensor *tensor = tn_tensor_new(in->s, dtype ? dtype : TN_FLOAT32, shape);
  return tensor ? tn_element_finish(in->s, tensor, store_cells(in, tensor)) : NULL;
}

tn_tensor *tn_csv_parse(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec) {
  if (!s || (!bytes && length)) {
    tn_fail_null(s, "the CSV text");
    return NULL;
  }
  table in = {.s = s, .dtype = tn_tensor_dtype(spec), .wanted = spec ? spec->shape : TN_ANY_SHAPE};
  if (tn_dtype_in(in.dtype, TN_OPAQUES)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s cannot be read from CSV", tn_dtype_name(in.dtype));
    return NULL;
  }
  const tn_string file = {length, length ? bytes : ""};
  tn_tensor *tensor = read_table(&in, file) == TN_OK ? make_tensor(&in) : NULL;
  tn_grid_free(s->context, &in.grid);
  return tensor;
}
