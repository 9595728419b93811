/* report MARKS PLUGIN...: fails if an op of the library, or of one of the plugins, has no mark. */
#include "tests/support/ops_run.h"
#include <stdio.h>
#include <tenon/tenon.h>

static size_t report_untested(const tn_context *context, const atomic_uchar *marks) {
  size_t count = 0, untested = 0;
  for (const tn_op_def *op; (op = tn_op_at(context, count)); count++) {
    if (marks[op_mark(op->name)]) continue;
    fprintf(stderr, "no test runs the op %s\n", op->name);
    untested++;
  }
  printf("the tests ran %zu of %zu ops\n", count - untested, count);
  return untested;
}

int main(int count, char **arguments) {
  const atomic_uchar *marks = count > 1 ? map_op_marks(arguments[1]) : NULL;
  if (!marks) {
    perror("the file of marks");
    return 1;
  }
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_status status = s ? TN_OK : TN_OUT_OF_MEMORY;
  for (int i = 2; i < count && !status; i++) status = tn_plugin_load(s, arguments[i]);
  if (status) fprintf(stderr, "%s\n", tn_error_message(s));
  bool has_failed = status || report_untested(context, marks);
  tn_scope_free(s);
  tn_context_free(context);
  return has_failed;
}
