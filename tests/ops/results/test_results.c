/* Runs the tables of this folder. A line is a use of an op, and what TensorFlow gives for it:
 *
 *   OP ATTR=LITERAL ...; TYPE LITERAL; ... => TYPE[DIMS] LITERAL; ...
 *
 * or, after the arrow, `error` and words of our message. tests/interop/check_results.py writes and checks the results.
 */
#include "executor/op/call.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>

TENON_SUITE(results);

enum { MOST_ITEMS = 16 };

typedef struct use {
  char *op;
  size_t attr_count, input_count, output_count;
  tn_attr attrs[MOST_ITEMS];
  tn_tensor *inputs[MOST_ITEMS], *outputs[MOST_ITEMS];
} use;

static tn_tensor *parse_literal(tn_dtype dtype, const char *text, size_t length) {
  const tn_tensor *spec = tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL);
  return spec ? tn_literal_parse(s, text, length, spec) : NULL;
}

static tn_tensor *parse_tensor(const char *text) {
  text += strspn(text, " ");
  size_t type_length = strcspn(text, " ["), dims_length = strcspn(text, " ") - type_length;
  char type[16];
  snprintf(type, sizeof type, "%.*s", (int)type_length, text);
  const char *literal = text + type_length + dims_length;
  tn_tensor *tensor = parse_literal(tn_dtype_named(type), literal, strlen(literal));
  if (!tensor || !dims_length) return tensor;
  tn_tensor *dims = parse_literal(TN_INT64, text + type_length, dims_length);
  if (!dims) return NULL;
  return tn_tensor_copy(s, tn_tensor_dtype(tensor), (tn_shape){(int)tn_tensor_count(dims), tn_tensor_data(dims)},
                        tn_tensor_data(tensor));
}

static tn_status parse_attr(const char *op, char *text, tn_attr *attr) {
  static const tn_dtype dtypes[] = {[TN_ATTR_INT] = TN_INT64,
                                    [TN_ATTR_FLOAT] = TN_FLOAT64,
                                    [TN_ATTR_BOOL] = TN_BOOL,
                                    [TN_ATTR_STRING] = TN_STRING,
                                    [TN_ATTR_SHAPE] = TN_INT64};
  const char *name = strsep(&text, "=");
  const tn_attr_def *def = tn_op_attr_def(tn_registry_find(context, op), name);
  cr_assert_not_null(def, "%s has no attr %s", op, name);
  *attr = def->value;
  if (attr->kind == TN_ATTR_TYPE) {
    *attr = tn_attr_type(name, tn_dtype_named(text));
    return TN_OK;
  }
  const tn_tensor *value = parse_literal(dtypes[attr->kind], text, strlen(text));
  if (!value) return tn_error_code(s);
  attr->count = tn_tensor_count(value);
  if (attr->kind == TN_ATTR_SHAPE)
    *attr = tn_attr_shape(name, (tn_shape){(int)attr->count, tn_tensor_data(value)});
  else if (attr->is_list)
    attr->as.items = tn_tensor_data(value);
  else
    memcpy(&attr->as, tn_tensor_data(value), tn_dtype_size(dtypes[attr->kind]));
  return TN_OK;
}

static tn_status parse_tensors(char *text, tn_tensor **tensors, size_t *count) {
  for (*count = 0; text; ++*count) {
    cr_assert_lt(*count, MOST_ITEMS);
    tensors[*count] = parse_tensor(strsep(&text, ";"));
    if (!tensors[*count]) return tn_error_code(s);
  }
  return TN_OK;
}

static tn_status parse_use(char *text, use *u) {
  char *head = strsep(&text, ";");
  u->op = strsep(&head, " ");
  for (; head; u->attr_count++) TN_TRY(parse_attr(u->op, strsep(&head, " "), &u->attrs[u->attr_count]));
  return parse_tensors(text, u->inputs, &u->input_count);
}

static tn_status issue(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const use *u = user;
  return tn_op_call(scope, u->op, inputs, (tn_attrs){u->attr_count, u->attrs}, u->output_count, outputs);
}

static tn_status issue_on_constants(tn_scope *scope, tn_list none, tn_tensor **outputs, void *user) {
  const use *u = user;
  (void)none;
  return issue(scope, (tn_list){u->input_count, u->inputs}, outputs, user);
}

/* Eagerly, or in a graph that knows that much of its inputs. */
typedef enum way { EAGER, KNOWS_VALUES, KNOWS_SHAPES, KNOWS_RANKS, KNOWS_TYPES, WAY_COUNT } way;

static tn_status run_use(use *u, way how, tn_tensor **outputs) {
  tn_list inputs = {u->input_count, u->inputs};
  if (how == EAGER) return issue(s, inputs, outputs, u);
  if (how == KNOWS_VALUES) inputs.count = 0;
  tn_tensor *specs[MOST_ITEMS];
  for (size_t i = 0; i < inputs.count; i++) {
    tn_shape shape = tn_tensor_shape(u->inputs[i]);
    if (how > KNOWS_SHAPES) shape = tn_shape_of_rank(how == KNOWS_RANKS ? shape.rank : TN_UNKNOWN);
    specs[i] = tn_tensor_spec(s, tn_tensor_dtype(u->inputs[i]), shape, NULL);
  }
  tn_graph *graph = tn_graph_trace(s, "use", how == KNOWS_VALUES ? issue_on_constants : issue, u,
                                   (tn_list){inputs.count, specs}, u->output_count);
  return tn_graph_call(s, graph, inputs, u->output_count, outputs);
}

/* Only running out of memory is returned. */
static tn_status check_line(const char *line, size_t length, way last_way) {
  char text[length + 1];
  memcpy(text, line, length);
  text[length] = '\0';
  char *result = strstr(text, " => ");
  cr_assert_not_null(result, "%s has no result", text);
  *result = '\0';
  result += strlen(" => ");
  const char *words = strncmp(result, "error ", strlen("error ")) ? NULL : result + strlen("error ");
  use u = {.output_count = 1};
  TN_TRY(parse_use(text, &u));
  if (!words) TN_TRY(parse_tensors(result, u.outputs, &u.output_count));
  for (way how = EAGER; how <= last_way; how++) {
    tn_tensor *got[MOST_ITEMS];
    tn_scope_clear_error(s);
    tn_status status = run_use(&u, how, got);
    if (status == TN_OUT_OF_MEMORY) return status;
    bool is_right = words ? status && strstr(tn_error_message(s), words) : !status;
    cr_assert(is_right, "%.*s: way %d gave '%s'", (int)length, line, how, tn_error_message(s));
    char place[200];
    snprintf(place, sizeof place, "%.*s (way %d)", (int)TN_MIN(length, 150), line, how);
    for (size_t i = 0; !words && i < u.output_count; i++) {
      bool is_short = tn_dtype_size(tn_tensor_dtype(got[i])) == 2;
      double tolerance = is_short ? 1e-2 : 1e-5;
      check_close(place, (int)i, got[i], u.outputs[i],
                  tn_dtype_in(tn_tensor_dtype(got[i]), TN_INTEGERS) ? 0 : tolerance);
    }
  }
  return TN_OK;
}

static const char *swept_line;
static tn_status check_swept_line(void) { return check_line(swept_line, strcspn(swept_line, "\n"), EAGER); }

/* The first line of each op also has its allocations failed. */
static void check_table(const char *path) {
  const char *previous = "";
  for (const char *line = read_file(path).bytes; *line; line += strcspn(line, "\n") + 1) {
    if (*line == '#' || *line == '\n') continue;
    tn_status status = check_line(line, strcspn(line, "\n"), WAY_COUNT - 1);
    cr_assert_eq(status, TN_OK, "%.100s: %s", line, tn_error_message(s));
    swept_line = line;
    if (strncmp(line, previous, strcspn(line, " ;") + 1) != 0) fail_each_allocation(check_swept_line);
    previous = line;
    tn_scope_reset(s);
  }
}

Test(results, segments) { check_table("tests/ops/results/segments.txt"); }
Test(results, sparse) { check_table("tests/ops/results/sparse.txt"); }
Test(results, ragged) { check_table("tests/ops/results/ragged.txt"); }
Test(results, arrays) { check_table("tests/ops/results/arrays.txt"); }
Test(results, random) { check_table("tests/ops/results/random.txt"); }
Test(results, volumes) { check_table("tests/ops/results/volumes.txt"); }
Test(results, layers) { check_table("tests/ops/results/layers.txt"); }
Test(results, gradients) { check_table("tests/ops/results/gradients.txt"); }
Test(results, functions) { check_table("tests/ops/results/functions.txt"); }
