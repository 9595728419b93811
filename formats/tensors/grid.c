#include "formats/tensors/grid.h"

#include <string.h>

enum { WINDOW_BYTES = 1 << 17 };

static bool starts_with(tn_string text, const char *prefix) {
  return text.length >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

/* Among numbers, typographic spaces and signs become plain ones. Returns the new length. */
static size_t normalise(char *text, size_t length) {
  static const struct {
    const char *written;
    char meant;
  } plainer[] = {{"\xc2\xa0", ' '},     {"\xe2\x80\xaf", ' '}, {"\xe2\x80\x89", ' '}, {"\xef\xbb\xbf", ' '},
                 {"\xe2\x88\x92", '-'}, {"\xe2\x80\x9c", '"'}, {"\xe2\x80\x9d", '"'}, {"\xe2\x80\x99", '\''}};
  size_t kept = 0;
  for (size_t at = 0; at < length; at++) {
    char c = text[at];
    for (size_t i = 0; (c & 0x80) && i < TN_COUNT_OF(plainer); i++) {
      if (!starts_with((tn_string){length - at, text + at}, plainer[i].written)) continue;
      c = plainer[i].meant;
      at += strlen(plainer[i].written) - 1;
    }
    /* U+FF08 to U+FF1B are the full-width forms of '(' to ';', with the digits among them. */
    if (c == '\xef' && at + 2 < length && text[at + 1] == '\xbc' && (uint8_t)(text[at + 2] - 0x88) < 20) {
      at += 2;
      c = (char)((uint8_t)text[at] - 0x60);
    }
    text[kept++] = c;
  }
  return kept;
}

/* No word lies in two windows. */
static char next_window(tn_grid *grid) {
  tn_text *window = &grid->window;
  if (grid->status != TN_OK || grid->decoded == grid->file->length) return '\0';
  window->length = 0;
  grid->at = "";
  grid->status = tn_lines_decode(grid->s, grid->file, &grid->decoded, WINDOW_BYTES, window);
  if (grid->status != TN_OK || !window->length) return '\0';
  if (!grid->of_strings) window->bytes[normalise(window->bytes, window->length)] = '\0';
  grid->at = window->bytes;
  return *grid->at;
}

/* The next character; 0 at the end. */
static inline char peek(tn_grid *grid) { return *grid->at ? *grid->at : next_window(grid); }

static inline char take(tn_grid *grid) {
  char c = peek(grid);
  grid->at += c != '\0';
  grid->next_line += c == '\n';
  return c;
}

static bool is_line_end(char c) { return c == '\n' || c == '\0'; }

static void skip_line(tn_grid *grid) {
  while (!is_line_end(peek(grid))) grid->at++;
}

/* What stands between the words of a line, outside quotes. */
typedef struct line_survey {
  size_t words, numbers, commas, semicolons, bars, tabs, spaces;
  bool has_other_than_integers;
} line_survey;

static void survey_line(tn_grid *grid, line_survey *line) {
  *line = (line_survey){0};
  bool is_quoted = false, after_tab = false, after_space = false, after_comma = false;
  while (!is_line_end(peek(grid))) {
    const char *at = grid->at;
    size_t length = strcspn(at, ",;|\t \"\n");
    if (length > 0) {
      tn_dtype dtype = tn_element_dtype((tn_string){length, at});
      line->tabs += after_tab && !after_comma && line->words;
      line->spaces += after_space && line->words;
      line->words++;
      line->numbers += dtype || (tn_is_digit(*at) && strspn(at, "0123456789.'") >= length);
      line->has_other_than_integers |= is_quoted || (dtype != TN_INT32 && dtype != TN_INT64);
      after_tab = after_space = after_comma = false;
      grid->at += length;
      continue;
    }
    char c = *grid->at++;
    is_quoted ^= c == '"';
    if (is_quoted) continue;
    line->commas += c == ',';
    line->semicolons += c == ';';
    line->bars += c == '|';
    after_comma |= c == ',';
    after_tab |= c == '\t';
    after_space |= c == ' ';
    line->has_other_than_integers |= c == ',' && !tn_is_digit(peek(grid));
  }
  take(grid);
}

/* Only lines of numbers have a say, since a title may hold anything. */
static void find_number_separator(tn_grid *grid) {
  line_survey all = {0}, line;
  size_t most_commas = 0;
  while (peek(grid)) {
    bool is_remark = *grid->at == '#';
    survey_line(grid, &line);
    if (is_remark || line.numbers * 2 <= line.words) continue;
    all.semicolons += line.semicolons;
    all.bars += line.bars;
    all.tabs += line.tabs;
    all.spaces += line.spaces;
    all.has_other_than_integers |= line.has_other_than_integers || line.words != line.commas + 1;
    most_commas = TN_MAX(most_commas, line.commas);
  }
  if (all.semicolons)
    grid->separator = ';';
  else if (all.bars)
    grid->separator = '|';
  else if (all.tabs)
    grid->separator = '\t';
  else
    grid->separator = all.spaces && !most_commas ? ' ' : ',';
  grid->has_bare_commas = grid->separator == ',' && most_commas == 1 && !all.has_other_than_integers;
}

/* A line may go on inside quotes. */
static bool is_in_every_line(tn_grid *grid, char separator) {
  bool is_quoted = false, line_has = false, is_blank = true;
  tn_grid_rewind(grid, 0);
  for (char c = ' '; c;) {
    c = take(grid);
    is_quoted ^= c == '"';
    line_has |= !is_quoted && c == separator;
    is_blank &= is_line_end(c) || c == ' ';
    if (is_quoted || !is_line_end(c)) continue;
    if (!line_has && !is_blank) return false;
    line_has = false;
    is_blank = true;
  }
  return true;
}

static char find_string_separator(tn_grid *grid) {
  if (is_in_every_line(grid, '\t')) return '\t';
  return is_in_every_line(grid, ';') ? ';' : ',';
}

tn_status tn_grid_find_separator(tn_grid *grid) {
  if (grid->is_stated) return TN_OK;
  if (grid->of_strings)
    grid->separator = find_string_separator(grid);
  else
    find_number_separator(grid);
  return grid->status;
}

static bool is_padding(const tn_grid *grid, char c) { return c == ' ' || (c == '\t' && grid->separator != '\t'); }

static bool ends_cell(const tn_grid *grid, char c) {
  return is_line_end(c) || c == grid->separator || (grid->separator == ' ' && c == '\t');
}

static void skip_padding(tn_grid *grid) {
  while (is_padding(grid, peek(grid))) grid->at++;
}

static void read_quoted(tn_grid *grid) {
  size_t first_line = grid->next_line;
  grid->has_quoted = true;
  for (grid->at++; peek(grid);) {
    char c = take(grid);
    if (c == '"' && peek(grid) != '"') return;
    grid->at += c == '"';
    tn_text_append(&grid->held, &c, 1);
  }
  if (grid->status == TN_OK)
    grid->status = tn_fail(grid->s, TN_INVALID_ARGUMENT, "line %zu: a quote is never closed", first_line);
}

static void trim(tn_grid_cell *cell) {
  while (cell->length > 0 && tn_is_among(cell->bytes[cell->length - 1], " \t\n")) cell->length--;
  while (cell->length > 0 && tn_is_among(cell->bytes[0], " \t\n")) {
    cell->bytes++;
    cell->length--;
  }
}

static tn_grid_cell read_cell(tn_grid *grid) {
  tn_text *held = &grid->held;
  held->length = 0;
  skip_padding(grid);
  if (peek(grid) == '"') read_quoted(grid);
  size_t quoted_length = held->length;
  while (!ends_cell(grid, peek(grid))) {
    const char *start = grid->at;
    while (!ends_cell(grid, *grid->at)) grid->at++;
    tn_text_append(held, start, (size_t)(grid->at - start));
  }
  if (held->failed) {
    grid->status = tn_text_status(grid->s, held);
    grid->at = "";
  }
  grid->row_has_ended = is_line_end(take(grid));
  grid->written++;
  tn_grid_cell cell = {(char *)tn_text_string(held), held->failed ? 0 : held->length};
  while (cell.length > quoted_length && is_padding(grid, cell.bytes[cell.length - 1])) cell.length--;
  if (grid->has_quoted && !grid->of_strings) trim(&cell);
  return cell;
}

/* Reads up to a cell that is not empty, since only that shows whether the empty ones before it count. */
static bool read_ahead(tn_grid *grid) {
  do grid->last = read_cell(grid);
  while (!grid->last.length && !grid->row_has_ended);
  return grid->last.length;
}

/* A formula's error, such as #N/A or #DIV/0!, is a value and no comment. */
static bool is_comment(const char *line) {
  return *line == '#' && strncmp(line, "#N/A", 4) != 0 && !tn_is_among(line[strcspn(line, "!?\n ,;\t")], "!?");
}

bool tn_grid_next_row(tn_grid *grid) {
  while (!grid->row_has_ended) read_cell(grid);
  while (peek(grid)) {
    grid->line = grid->next_line;
    grid->count = grid->written = 0;
    grid->has_quoted = false;
    skip_padding(grid);
    if (!grid->of_strings && is_comment(grid->at)) skip_line(grid);
    /* A lone "" is how a column's missing value is told from a blank line. */
    bool is_blank = !read_ahead(grid) && !(grid->has_quoted && (grid->of_strings || grid->written == 1));
    grid->known = grid->written;
    if (!is_blank) return grid->status == TN_OK;
  }
  return false;
}

bool tn_grid_next_cell(tn_grid *grid, tn_grid_cell *cell) {
  if (grid->count == grid->known) {
    if (grid->row_has_ended || (!read_ahead(grid) && !grid->of_strings)) return false;
    grid->known = grid->written;
  }
  *cell = grid->last;
  if (++grid->count < grid->known) cell->length = 0;
  return grid->status == TN_OK;
}

void tn_grid_rewind(tn_grid *grid, size_t rows) {
  grid->at = "";
  grid->decoded = grid->count = grid->known = 0;
  grid->next_line = 1;
  grid->row_has_ended = true;
  if (grid->is_stated) skip_line(grid);
  while (rows > 0 && tn_grid_next_row(grid)) rows--;
}

tn_status tn_grid_open(tn_scope *s, tn_grid *grid, const tn_file *file, bool of_strings) {
  *grid = (tn_grid){
      .s = s, .file = file, .of_strings = of_strings, .window.context = s->context, .held.context = s->context};
  tn_string whole = {file->length, (const char *)file->bytes};
  if (starts_with(whole, "PK\3\4") || starts_with(whole, "\xd0\xcf\x11\xe0"))
    return tn_fail(s, TN_UNSUPPORTED, "this is a workbook or an archive, not text; save the sheet as CSV");
  tn_grid_rewind(grid, 0);
  grid->is_stated = peek(grid) && strncmp(grid->at, "sep=", 4) == 0 && tn_is_among(grid->at[4], ",;|\t :") &&
                    is_line_end(grid->at[5]);
  if (grid->is_stated) grid->separator = grid->at[4];
  return grid->status;
}

void tn_grid_close(tn_grid *grid) {
  tn_text_free(&grid->window);
  tn_text_free(&grid->held);
}

void tn_cell_as_number(tn_grid_cell *cell) {
  cell->length = normalise(cell->bytes, cell->length);
  trim(cell);
}

tn_cell_note tn_grid_note(const tn_grid *grid, tn_grid_cell cell) {
  tn_cell_note note = {grid->line, grid->count, TN_MIN(cell.length, sizeof note.bytes), ""};
  memcpy(note.bytes, cell.bytes, note.length);
  return note;
}
