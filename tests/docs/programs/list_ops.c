/* Prints docs/ops.md. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

static int by_name(const void *a, const void *b) {
  return strcmp(((const tn_op_def *)a)->name, ((const tn_op_def *)b)->name);
}

static void print_cell(const char *text) {
  const char *quote = text && *text ? "`" : "";
  printf("%s%s", *quote ? " " : "", quote);
  for (; text && *text; text++) {
    if (*text == '\n' || *text == '\t')
      printf("\\%c", *text == '\n' ? 'n' : 't');
    else
      putchar(*text);
  }
  printf("%s |", quote);
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  const char *packs[] = {"text", "image"};
  for (size_t i = 0; i < sizeof packs / sizeof *packs; i++)
    if (tn_pack_load(s, packs[i])) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  size_t all = 0, count = 0;
  while (tn_op_at(context, all)) all++;
  tn_op_def *ops = all ? calloc(all, sizeof *ops) : NULL;
  if (!ops) return 1;
  for (size_t i = 0; i < all; i++)
    if (tn_op_at(context, i)->name[0] != '_') ops[count++] = *tn_op_at(context, i);
  qsort(ops, count, sizeof *ops, by_name);

  printf("# Ops\n\n"
         "The %zu built-in ops, as `make ops-page` lists them from the registry. They mean what TensorFlow's ops of "
         "the same\n"
         "names mean; [Arithmetic](arithmetic.md) has the exceptions. An attr value that is not supported is refused.\n"
         "`<tenon/kernel.h>` explains the notation, and a `*` marks an op that is always stateful. Issue any of them "
         "with\n"
         "`tn_op_apply`. To supply one that is missing, [bind its type](models.md) or [register it](plugins.md).\n\n"
         "| op | inputs | outputs | attrs |\n|---|---|---|---|\n",
         count);
  for (const tn_op_def *op = ops; op < ops + count; op++) {
    printf("| %s%s", op->name, op->flags & TN_OP_STATEFUL ? " *" : "");
    if (tn_op_pack(op->name)) printf(" ([%s pack](packs.md))", tn_op_pack(op->name));
    printf(" |");
    print_cell(op->inputs);
    print_cell(op->outputs);
    print_cell(op->attrs);
    printf("\n");
  }
  free(ops);
  tn_context_free(context);
}
