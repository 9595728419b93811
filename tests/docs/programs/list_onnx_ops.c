/* Prints docs/onnx-ops.md. */
#include "formats/onnx/rows.h"
#include <stdio.h>
#include <stdlib.h>

static int by_type_and_opset(const void *a, const void *b) {
  const tn_onnx_row *left = a, *right = b;
  int order = strcmp(left->type, right->type);
  return order ? order : left->since - right->since;
}

int main(void) {
  size_t all = 0, count = 0;
  while (tn_onnx_row_at(all)) all++;
  tn_onnx_row *rows = all ? calloc(all, sizeof *rows) : NULL;
  if (!rows) return 1;
  for (size_t i = 0; i < all; i++) rows[i] = *tn_onnx_row_at(i);
  qsort(rows, all, sizeof *rows, by_type_and_opset);
  for (size_t i = 0; i < all; i++)
    if (!count || strcmp(rows[i].type, rows[count - 1].type) != 0) rows[count++] = rows[i];

  printf("# ONNX ops\n\n"
         "The %zu ops that [an ONNX model](onnx.md) may use, as `make ops-page` lists them from the code. Each is read "
         "from the\nopset shown up to the newest, which is %d for ONNX's own. Any other op can be bound to a C "
         "function.\n\n| op | from opset |\n|---|---|\n",
         count, TN_ONNX_NEWEST_OPSET);
  for (size_t i = 0; i < count; i++) printf("| %s | %d |\n", rows[i].type, rows[i].since);
  free(rows);
}
