/* An object that the program keeps from call to call, and a callback: an SQLite database, and its rows. */
#include <stdio.h>
#include <string.h>
#include <tenon/tenon.h>

static void print_row(int n, const char **values) {
  for (int i = 0; i < n; i++) printf("%s%c", values[i], i + 1 < n ? ' ' : '\n');
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);

  tn_host *open = tn_host_open(
      s, "libsqlite3.so.0", "status int sqlite3_open(const char *path = \":memory:\", owned(sqlite3_close) void *&db)");
  tn_tensor *db = tn_retain(tn_host_apply(s, open, TN_NO_TENSORS));

  tn_host_callback row = {.name = "row"};
  row.host = tn_host_new(s, "void print_row(int n, const char *values[n])", TN_CODE(print_row), NULL, NULL);
  tn_host_def def = TN_HOST_DEF_INIT;
  def.library = "libsqlite3.so.0";
  def.prototype = "status int sqlite3_exec(resource void *db, const char *sql, "
                  "status int (*row)(unused void *p, int n, const char *values[n], unused char **names), "
                  "void *p = NULL, char **message = NULL)";
  def.callback_count = 1;
  def.callbacks = &row;
  tn_host *execute = tn_host_define(s, &def);

  const char *statements[] = {"create table t(name, size)", "insert into t values ('oak', 3), ('elm', 5)",
                              "select * from t order by name"};
  tn_status status = TN_OK;
  for (int i = 0; i < 3 && status == TN_OK; i++) {
    tn_scope_reset(s);
    tn_tensor *sql = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){strlen(statements[i]), statements[i]});
    status = tn_host_call(s, execute, TN_LIST(db, sql), TN_NO_ATTRS, 0, NULL);
  }
  tn_release(db); /* closes it */

  if (status != TN_OK) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return status != TN_OK;
}
