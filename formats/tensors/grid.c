#include "formats/tensors/grid.h"
#include "formats/utf8.h"

#include <string.h>

static bool starts_with(tn_string text, const char *prefix) {
  return text.length >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

static tn_status decode_utf16(tn_scope *s, tn_string file, char *text, size_t *length) {
  const uint8_t *bytes = (const uint8_t *)file.bytes;
  size_t high = bytes[0] == 0xff;
  *length = 0;
  for (size_t at = 2; at < file.length; at += 2) {
    if (at + 1 == file.length) return tn_fail(s, TN_DATA_LOSS, "the UTF-16 text is cut short");
    uint32_t code = (uint32_t)bytes[at + high] << 8 | bytes[at + !high];
    if (code >> 10 == 0xd800 >> 10 && at + 3 < file.length && bytes[at + 2 + high] >> 2 == 0xdc >> 2) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (bytes[at + high] & 3u) << 8 | bytes[at + !high]);
    }
    size_t added = tn_utf8_encode(code, text + *length);
    if (!added) return tn_fail(s, TN_DATA_LOSS, "the UTF-16 text is damaged at byte %zu", at);
    *length += added;
  }
  return TN_OK;
}

/* Leaves '\n' as the only line end. Among numbers, typographic spaces and signs become plain ones. */
static size_t normalise(char *text, size_t length, bool of_strings) {
  static const struct {
    const char *written;
    char meant;
  } plainer[] = {{"\xc2\xa0", ' '},     {"\xe2\x80\xaf", ' '}, {"\xe2\x80\x89", ' '}, {"\xef\xbb\xbf", ' '},
                 {"\xe2\x88\x92", '-'}, {"\xe2\x80\x9c", '"'}, {"\xe2\x80\x9d", '"'}, {"\xe2\x80\x99", '\''}};
  size_t kept = 0;
  if (length > 0 && text[length - 1] == '\x1a') length--; /* the end-of-file mark of DOS */
  for (size_t at = starts_with((tn_string){length, text}, "\xef\xbb\xbf") ? 3 : 0; at < length; at++) {
    char c = text[at];
    if (c == '\r' && at + 1 < length && text[at + 1] == '\n') continue;
    for (size_t i = 0; (c & 0x80) && !of_strings && i < TN_COUNT_OF(plainer); i++) {
      if (!starts_with((tn_string){length - at, text + at}, plainer[i].written)) continue;
      c = plainer[i].meant;
      at += strlen(plainer[i].written) - 1;
    }
    /* U+FF08 to U+FF1B are the full-width forms of '(' to ';', with the digits among them. */
    if (!of_strings && at + 2 < length && c == '\xef' && text[at + 1] == '\xbc' && (uint8_t)(text[at + 2] - 0x88) < 20)
      c = (char)((uint8_t)text[at += 2] - 0x60);
    text[kept++] = c == '\r' ? '\n' : c;
  }
  return kept;
}

/* Makes the grid's own copy, in UTF-8 and ending with '\n' and a NUL. */
static tn_status decode(tn_scope *s, tn_grid *grid, tn_string file, bool of_strings) {
  if (starts_with(file, "PK\3\4") || starts_with(file, "\xd0\xcf\x11\xe0"))
    return tn_fail(s, TN_UNSUPPORTED, "this is a workbook or an archive, not text; save the sheet as CSV");
  bool is_utf16 = starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff");
  size_t length = file.length;
  if (!(grid->text = tn_allocate(s, length / 2 + 2, is_utf16 ? 3 : 2))) return tn_failure(s);
  if (is_utf16)
    TN_TRY(decode_utf16(s, file, grid->text, &length));
  else
    memcpy(grid->text, file.bytes, length);
  if (memchr(grid->text, '\0', length))
    return tn_fail(s, TN_DATA_LOSS, "this holds a NUL byte, so it is not CSV in UTF-8, or in UTF-16 with its mark");
  length = normalise(grid->text, length, of_strings);
  memcpy(grid->text + length, "\n", 2);
  return TN_OK;
}

/* What stands between the words of a line, outside quotes. */
typedef struct line_survey {
  size_t words, numbers, commas, semicolons, bars, tabs, spaces;
  bool has_other_than_integers;
} line_survey;

static const char *survey_line(const char *at, line_survey *line) {
  *line = (line_survey){0};
  bool is_quoted = false, after_tab = false, after_space = false, after_comma = false;
  while (*at != '\n') {
    size_t length = strcspn(at, ",;|\t \"\n");
    if (length > 0) {
      tn_dtype dtype = tn_element_dtype((tn_string){length, at});
      line->tabs += after_tab && !after_comma && line->words;
      line->spaces += after_space && line->words;
      line->words++;
      line->numbers += dtype || (tn_is_digit(*at) && strspn(at, "0123456789.'") >= length);
      line->has_other_than_integers |= is_quoted || (dtype != TN_INT32 && dtype != TN_INT64);
      after_tab = after_space = after_comma = false;
      at += length;
      continue;
    }
    char c = *at++;
    is_quoted ^= c == '"';
    if (is_quoted) continue;
    line->commas += c == ',';
    line->semicolons += c == ';';
    line->bars += c == '|';
    after_comma |= c == ',';
    after_tab |= c == '\t';
    after_space |= c == ' ';
    line->has_other_than_integers |= c == ',' && !tn_is_digit(*at);
  }
  return at + 1;
}

/* Only lines of numbers have a say, since a title may hold anything. */
static void find_number_separator(tn_grid *grid, const char *text) {
  line_survey all = {0}, line;
  size_t most_commas = 0;
  while (*text) {
    bool is_remark = *text == '#';
    text = survey_line(text, &line);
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

/* The first of these that every line has; a line may go on inside quotes. */
static char find_string_separator(const char *text) {
  for (const char *separator = "\t;"; *separator; separator++) {
    bool is_quoted = false, line_has = false, is_blank = true, all_have = true;
    for (const char *at = text; *at && all_have; at++) {
      is_quoted ^= *at == '"';
      line_has |= !is_quoted && *at == *separator;
      is_blank &= *at == '\n' || *at == ' ';
      if (is_quoted || *at != '\n') continue;
      all_have = line_has || is_blank;
      line_has = false;
      is_blank = true;
    }
    if (all_have) return *separator;
  }
  return ',';
}

typedef struct splitter {
  tn_scope *s;
  tn_grid *grid;
  char *at;
  size_t line;
  bool has_quoted;
} splitter;

static bool is_padding(const tn_grid *grid, char c) { return c == ' ' || (c == '\t' && grid->separator != '\t'); }

static bool ends_cell(const tn_grid *grid, char c) {
  return c == '\n' || c == grid->separator || (grid->separator == ' ' && c == '\t');
}

static void skip_padding(splitter *in) {
  while (is_padding(in->grid, *in->at)) in->at++;
}

static tn_status read_cell(splitter *in, tn_grid_cell *cell) {
  *cell = (tn_grid_cell){in->at, 0};
  if (*in->at == '"') {
    size_t first_line = in->line;
    in->has_quoted = true;
    for (in->at++; *in->at != '"' || *++in->at == '"'; in->at++) {
      if (!*in->at) return tn_fail(in->s, TN_INVALID_ARGUMENT, "line %zu: a quote is never closed", first_line);
      in->line += *in->at == '\n';
      cell->bytes[cell->length++] = *in->at;
    }
  }
  size_t quoted_length = cell->length;
  while (!ends_cell(in->grid, *in->at)) cell->bytes[cell->length++] = *in->at++;
  while (cell->length > quoted_length && is_padding(in->grid, cell->bytes[cell->length - 1])) cell->length--;
  return TN_OK;
}

static void trim(tn_grid_cell *cell) {
  while (cell->length > 0 && tn_is_among(cell->bytes[cell->length - 1], " \t\n")) cell->length--;
  while (cell->length > 0 && tn_is_among(cell->bytes[0], " \t\n")) {
    cell->bytes++;
    cell->length--;
  }
}

/* A formula's error, such as #N/A or #DIV/0!, is a value and no comment. */
static bool is_comment(const char *line) {
  return *line == '#' && strncmp(line, "#N/A", 4) != 0 && !strchr("!?", line[strcspn(line, "!?\n ,;\t")]);
}

static tn_status read_row(splitter *in, bool of_strings) {
  tn_grid *grid = in->grid;
  tn_grid_row row = {.first = grid->cells.count, .line = in->line};
  size_t filled = 0;
  in->has_quoted = false;
  skip_padding(in);
  if (!of_strings && is_comment(in->at)) in->at = strchr(in->at, '\n');
  do {
    tn_grid_cell cell;
    skip_padding(in);
    TN_TRY(read_cell(in, &cell));
    if (!of_strings) trim(&cell);
    TN_TRY(TN_PUSH(in->s, &grid->cells, cell));
    row.count++;
    if (cell.length > 0) filled = row.count;
  } while (*in->at++ != '\n');
  in->line++;
  row.written = row.count;
  /* A lone "" is how a column's missing value is told from a blank line. */
  bool is_blank = filled == 0 && !(in->has_quoted && (of_strings || row.count == 1));
  if (is_blank || (!of_strings && filled > 0)) row.count = filled;
  grid->cells.count = row.first + row.count;
  return row.count ? TN_PUSH(in->s, &grid->rows, row) : TN_OK;
}

tn_status tn_grid_read(tn_scope *s, tn_grid *grid, tn_string file, bool of_strings, char separator) {
  TN_TRY(decode(s, grid, file, of_strings));
  splitter in = {.s = s, .grid = grid, .at = grid->text, .line = 1};
  grid->is_stated = strncmp(in.at, "sep=", 4) == 0 && tn_is_among(in.at[4], ",;|\t :") && in.at[5] == '\n';
  if (grid->is_stated) {
    grid->separator = in.at[4];
    in.at += 6;
    in.line++;
  } else if (separator || of_strings) {
    grid->separator = separator ? separator : find_string_separator(in.at);
  } else {
    find_number_separator(grid, in.at);
  }
  while (*in.at) TN_TRY(read_row(&in, of_strings));
  return TN_OK;
}

void tn_grid_free(const tn_context *context, tn_grid *grid) {
  tn_free(context, grid->text);
  tn_free(context, grid->cells.items);
  tn_free(context, grid->rows.items);
  *grid = (tn_grid){0};
}
