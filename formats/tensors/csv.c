/* A CSV file as one tensor: where its numbers start, and what its commas are. */
#include "formats/tensors/cells.h"

#include <string.h>
#include <tenon/io.h>

/* A row that may be a title or a header. `line` is 0 for none. */
typedef struct heading {
  size_t line, count, labels, numbers;
  tn_cell_note first;
  bool numbers_columns; /* as pandas does: an empty cell, then 0, 1 and so on */
  bool ends_with_number;
} heading;

/* What one pass over the rows of data finds. */
typedef struct survey {
  size_t rows, columns, first_line, first_written;
  size_t odd_line, odd_count; /* the first row of another length */
  bool fails_to_count[2];     /* the first column does not count up from 0, and from 1 */
  tn_cell_note pair[2];       /* the first row of two cells */
  bool has_pair, has_single, has_leading_zero;
  tn_marks marks;
} survey;

typedef struct table {
  tn_scope *s;
  tn_grid grid;
  tn_dtype dtype; /* TN_NO_DTYPE if the cells decide */
  tn_shape wanted;
  size_t first_row, first_column; /* past the titles, and a column of row numbers */
  heading header;                 /* the row above the data */
  survey data;
  char mark;
} table;

/* Whether it is a name or a title, and not a mistyped or missing number. */
static bool looks_like_label(tn_grid_cell cell) {
  static const char *const missing[] = {"na", "n/a", "#n/a", "null", "none", "nil", "missing", "<na>", "n.a."};
  for (size_t i = 0; i < TN_COUNT_OF(missing); i++)
    if (tn_word_is(tn_cell_text(cell), missing[i])) return false;
  if (cell.length == 0 || tn_cell_looks_numeric(cell)) return false;
  if (cell.bytes[0] == '#' && tn_is_among(cell.bytes[cell.length - 1], "!?")) return false; /* a formula's error */
  bool starts_as_number = tn_is_digit(cell.bytes[0]) || tn_is_among(cell.bytes[0], "+-.$");
  size_t letters = 0;
  for (size_t i = 0; i < cell.length; i++) {
    int lower = cell.bytes[i] | 0x20;
    letters += (lower >= 'a' && lower <= 'z') || (cell.bytes[i] & 0x80);
  }
  return letters >= (starts_as_number ? 4 : 1);
}

static bool spells(tn_grid_cell cell, size_t number) {
  size_t value = 0;
  if (cell.length == 0 || cell.length > 9) return false;
  for (size_t at = 0; at < cell.length; at++) {
    if (!tn_is_digit(cell.bytes[at])) return false;
    value = value * 10 + (size_t)(cell.bytes[at] - '0');
  }
  return value == number;
}

static heading read_heading(tn_grid *grid) {
  heading row = {.line = grid->line};
  for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell); row.count++) {
    row.labels += looks_like_label(cell);
    row.numbers += tn_cell_looks_numeric(cell);
    if (row.count == 0) row.first = tn_grid_note(grid, cell);
    row.numbers_columns = row.count ? row.numbers_columns && spells(cell, row.count - 1) : !cell.length;
    const char *space = row.count ? NULL : memrchr(cell.bytes, ' ', cell.length);
    if (space) row.ends_with_number = tn_element_dtype((tn_string){cell.bytes + cell.length - space - 1, space + 1});
  }
  return row;
}

/* A row with both words and numbers is a title only if its width sets it apart; else it is data with a fault. */
static bool is_heading(const heading *row, size_t width) {
  if (row->count > 1 && row->numbers_columns) return true;
  if (row->count != width) return row->labels > 0 || row->numbers == 0;
  return row->labels > 0 && row->numbers == 0;
}

static size_t width_of_last_row(tn_grid *grid) {
  size_t width = 0;
  for (tn_grid_rewind(grid, 0); tn_grid_next_row(grid); width = grid->count)
    for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell);) continue;
  return width;
}

static tn_status find_data(table *in) {
  tn_grid *grid = &in->grid;
  size_t width = width_of_last_row(grid);
  in->header = (heading){0};
  in->first_row = 0;
  for (tn_grid_rewind(grid, 0); tn_grid_next_row(grid); in->first_row++) {
    heading row = read_heading(grid);
    if (grid->of_strings || !is_heading(&row, width)) return grid->status;
    in->header = row;
  }
  TN_TRY(grid->status);
  if (!in->header.line) return tn_fail(in->s, TN_INVALID_ARGUMENT, "there are no values");
  tn_fail_word(in->s, tn_note_text(&in->header.first), "is not a number, and no row of numbers follows");
  return tn_fail_within(in->s, "line %zu", in->header.line);
}

static void survey_row(tn_grid *grid, survey *data) {
  bool has_leading_zero = false;
  for (tn_grid_cell cell; tn_grid_next_cell(grid, &cell);) {
    tn_marks_note(&data->marks, grid, cell);
    for (size_t first = 0; grid->count == 1 && first < 2; first++)
      if (!data->fails_to_count[first]) data->fails_to_count[first] = !spells(cell, first + data->rows);
    if (!grid->has_bare_commas || grid->count > 2) continue;
    if (!data->has_pair) data->pair[grid->count - 1] = tn_grid_note(grid, cell);
    has_leading_zero |=
        grid->count == 1 ? tn_word_is(tn_cell_text(cell), "-0") : cell.length > 1 && cell.bytes[0] == '0';
  }
  data->has_single |= grid->count == 1;
  data->has_pair |= grid->count == 2;
  data->has_leading_zero |= grid->count == 2 && has_leading_zero;
  if (data->rows++ == 0) {
    data->columns = grid->count;
    data->first_line = grid->line;
    data->first_written = grid->written;
  } else if (grid->count != data->columns && !data->odd_line) {
    data->odd_line = grid->line;
    data->odd_count = grid->count;
  }
}

static tn_status survey_table(table *in) {
  TN_TRY(find_data(in));
  in->data = (survey){0};
  for (tn_grid_rewind(&in->grid, in->first_row); tn_grid_next_row(&in->grid);) survey_row(&in->grid, &in->data);
  return in->grid.status;
}

/* Finds what would pass for a header, or for padding, though a value has been lost. */
static tn_status check_header(const table *in) {
  const heading *header = &in->header;
  if (header->count > in->data.columns && header->count <= in->data.first_written)
    return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu names %zu columns, but column %zu has no values", header->line,
                   header->count, in->data.columns + 1);
  if (in->data.columns == 1 && header->ends_with_number)
    tn_warn(in->s, "line %zu of the CSV text ends with a number, but is taken as a title", header->line);
  return TN_OK;
}

/* pandas and R number the rows, in a first column that has no name. */
static bool has_row_numbers(const table *in) {
  const survey *data = &in->data;
  return data->columns > 1 && in->header.count == data->columns && !in->header.first.length &&
         !(data->fails_to_count[0] && data->fails_to_count[1]);
}

/* Rows such as 12,5 are two integers or one number with a decimal comma. Looks for what settles it. */
static tn_status commas_are_decimal(const table *in, bool *are_decimal) {
  const survey *data = &in->data;
  if (!data->has_pair || in->header.count == 2 || (in->dtype && !tn_dtype_in(in->dtype, TN_FLOATS | TN_COMPLEXES)))
    return TN_OK;
  int64_t dims[TN_MAX_RANK];
  tn_shape shape;
  bool two_fit = tn_table_fits(in->wanted, data->rows, 2, dims, &shape);
  bool one_fits = tn_table_fits(in->wanted, data->rows, 1, dims, &shape);
  bool is_matrix = in->wanted.rank >= 2 && two_fit && !data->has_leading_zero;
  if (!one_fits || is_matrix) return TN_OK;
  *are_decimal = true;
  if (data->has_leading_zero || (!two_fit && tn_shape_is_known(in->wanted)) || (data->has_single && in->header.line))
    return TN_OK;
  const tn_cell_note *pair = data->pair;
  return tn_fail(in->s, TN_INVALID_ARGUMENT,
                 "line %zu: \"%.*s,%.*s\" could be two numbers, or one with a decimal comma; add the first line "
                 "\"sep=,\" for two, or \"sep=;\" for one",
                 pair->line, (int)pair[0].length, pair[0].bytes, (int)pair[1].length, pair[1].bytes);
}

static tn_status understand_table(table *in) {
  const survey *data = &in->data;
  bool are_decimal = false;
  TN_TRY(tn_grid_find_separator(&in->grid));
  TN_TRY(survey_table(in));
  if (in->grid.has_bare_commas) TN_TRY(commas_are_decimal(in, &are_decimal));
  if (are_decimal) {
    in->grid.separator = ';';
    TN_TRY(survey_table(in));
  }
  if (data->odd_line)
    return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu has %zu value%s, but line %zu has %zu", data->odd_line,
                   data->odd_count, data->odd_count == 1 ? "" : "s", data->first_line, data->columns);
  if (in->grid.of_strings) return TN_OK;
  TN_TRY(check_header(in));
  in->first_column = has_row_numbers(in);
  return tn_marks_decide(&data->marks, &in->grid, tn_dtype_in(in->dtype, TN_INTEGERS), &in->mark);
}

/* The next cell of the tensor, once the grid is rewound to the data. */
static bool next_value(table *in, tn_grid_cell *cell) {
  tn_grid *grid = &in->grid;
  if (grid->count > 0 && tn_grid_next_cell(grid, cell)) return true;
  if (!tn_grid_next_row(grid) || (in->first_column && !tn_grid_next_cell(grid, cell))) return false;
  return tn_grid_next_cell(grid, cell);
}

static tn_dtype find_dtype(table *in) {
  tn_dtype dtype = TN_NO_DTYPE;
  tn_grid_rewind(&in->grid, in->first_row);
  for (tn_grid_cell cell; next_value(in, &cell);) {
    tn_cell_make_plain(&cell, in->mark);
    dtype = tn_element_wider(dtype, tn_element_dtype(tn_cell_text(cell)));
  }
  return dtype ? dtype : TN_FLOAT32;
}

static tn_tensor *make_tensor(table *in) {
  const survey *data = &in->data;
  tn_tensor *tensor = tn_table_tensor(in->s, in->dtype ? in->dtype : find_dtype(in), in->wanted, data->rows,
                                      data->columns - in->first_column, data->first_line);
  if (!tensor) return NULL;
  tn_arena strings = {0};
  tn_status status = TN_OK;
  tn_grid_rewind(&in->grid, in->first_row);
  tn_grid_cell cell;
  for (size_t i = 0; status == TN_OK && i < tensor->count && next_value(in, &cell); i++)
    status = tn_cell_store(&in->grid, cell, in->mark, &strings, tensor, i);
  tensor = tn_element_finish(in->s, tensor, status == TN_OK ? in->grid.status : status);
  tn_arena_free(in->s->context, &strings);
  return tensor;
}

tn_tensor *tn_csv_decode(tn_scope *s, const tn_file *file, const tn_tensor *spec) {
  table in = {.s = s, .dtype = tn_tensor_dtype(spec), .wanted = spec ? spec->shape : TN_ANY_SHAPE};
  bool is_understood =
      tn_grid_open(s, &in.grid, file, in.dtype == TN_STRING) == TN_OK && understand_table(&in) == TN_OK;
  tn_tensor *tensor = is_understood ? make_tensor(&in) : NULL;
  tn_grid_close(&in.grid);
  return tensor;
}

tn_tensor *tn_csv_parse(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec) {
  if (s && (bytes || !length)) return tn_csv_decode(s, &(tn_file){length ? bytes : "", length, NULL}, spec);
  tn_fail_null(s, "the CSV text");
  return NULL;
}
