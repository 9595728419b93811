/* Tensors from and to files and text. Numbers never depend on the locale.
 *
 * Text takes the type of `spec`, any tensor or spec, and is refused if it does not fit: 300 as an int8, 1.5 as an
 * int32, 1e99 as a float32. With a NULL `spec`, it is a string, bool, int32, int64, float32 or complex64 tensor,
 * whichever comes first that holds every element. */
#ifndef TENON_IO_H
#define TENON_IO_H

#include <tenon/tensor.h>

/* Reads NumPy's NPY format, in any version, byte order and memory order. The types S and U become strings, the latter
 * in UTF-8. Pickled objects are refused. */
TN_API tn_tensor *tn_npy_load(tn_scope *s, const char *path);
TN_API tn_tensor *tn_npy_parse(tn_scope *s, const void *bytes, size_t length);

/* Writes a concrete tensor as an NPY file, which appears whole or not at all. Strings become the type S, which cannot
 * keep a NUL at the end of one; bfloat16, which NumPy lacks, becomes float32. */
TN_API tn_status tn_npy_save(tn_scope *s, const tn_tensor *tensor, const char *path);

/* Reads a table as spreadsheets and scripts save it, and fails, naming the line, where it could mean two things. Title
 * and header rows above numbers are skipped. The shape is [rows, columns], or [count] for one row or column; where
 * `spec` has a rank, the table is laid out to fit its shape. */
TN_API tn_tensor *tn_csv_load(tn_scope *s, const char *path, const tn_tensor *spec);
TN_API tn_tensor *tn_csv_parse(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec);

/* Reads, for each spec, the column that has its name in the table's header, as its type and laid out in its shape.
 * Stores NULL where there is no such column. The other columns may hold anything. */
TN_API tn_status tn_csv_load_columns(tn_scope *s, const char *path, tn_list specs, tn_tensor **columns);

/* Reads a literal as in JSON: 3, -1.5, true, "text" or [[1, 2], [3, 4]]; also nan, inf, 1+2j, and \xNN in a string.
 * The shape is the literal's own, except that an empty list takes its further dimensions from `spec`. */
TN_API tn_tensor *tn_literal_parse(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec);

/* Reads a file's bytes as a scalar string. */
TN_API tn_tensor *tn_bytes_load(tn_scope *s, const char *path);

/* The same for text, in UTF-8 or in UTF-16 with its mark: the string is UTF-8, with "\n" for every kind of line end. */
TN_API tn_tensor *tn_text_load(tn_scope *s, const char *path);

/* Writes a concrete tensor as a literal, a row to a line, with no control character but the line ends. With more than
 * `max_elements` elements, "..." stands for the middle of each long dimension; long strings are cut too. With 0 nothing
 * is left out, and the text reads back as the same values. The text lasts until the scope is reset. */
TN_API const char *tn_tensor_format(tn_scope *s, const tn_tensor *tensor, size_t max_elements);

/* Where a text goes. Each way says what becomes of a byte that is not UTF-8, and of a control character: one up to
 * U+001F or from U+007F to U+009F, a line or paragraph separator, or one that sets the direction of text. */
typedef enum tn_escaping {
  TN_ESCAPE_TERMINAL,  /* \xNN for each of their bytes */
  TN_ESCAPE_JSON,      /* inside a JSON string: \uNNNN, with a stray byte taken as Latin-1 */
  TN_ESCAPE_LITERAL,   /* inside a string that tn_literal_parse reads back as the same bytes */
  TN_ESCAPE_DOT,       /* inside a quoted label of Graphviz: a question mark */
  TN_ESCAPE_FILE_NAME, /* an underscore, also for a slash and a colon */
  TN_ESCAPE_PERCENT,   /* %XX for each of their bytes, also for a percent sign and a colon */
  TN_ESCAPE_UTF8       /* a stray byte is taken as Latin-1, and control characters stay */
} tn_escaping;

/* A buffer of this size holds any one character, escaped. */
#define TN_ESCAPE_LEAST_ROOM 32

/* Escapes as many whole characters of `*text` as fit in `buffer` with a NUL after them, and takes those off its front.
 * Returns the length written, which is always UTF-8. Call it until the text is empty. Safe in a signal handler. */
TN_API size_t tn_escape(tn_escaping escaping, tn_string *text, char *buffer, size_t size);

#endif
