/* The sorted table of keys and values that is a checkpoint's index. It has LevelDB's layout. */
#ifndef TENON_FORMATS_TENSORFLOW_SORTED_TABLE_H
#define TENON_FORMATS_TENSORFLOW_SORTED_TABLE_H

#include "formats/proto.h"

typedef struct tn_table_row {
  tn_string key;
  tn_bytes value;
} tn_table_row;

typedef TN_VECTOR(tn_table_row) tn_table_rows;

/* Bytewise, as the rows are sorted. */
int tn_compare_keys(tn_string a, tn_string b);

/* Appends all rows, in order, with their bytes in `arena`. Verifies the checksums. */
tn_status tn_sorted_table_read(tn_scope *s, tn_bytes file, tn_arena *arena, tn_table_rows *rows);

/* Writes rows that are in order to an empty text. */
tn_status tn_sorted_table_write(tn_scope *s, const tn_table_row *rows, size_t count, tn_text *out);

#endif
