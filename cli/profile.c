/* A step lasts from its `before` hook to the next one. With no `after` hook the plan stays as it is, in place updates
 * included, and a loop or a branch is not charged for the steps of its body. */
#include "profile.h"

#include <math.h>
#include <search.h>
#include <string.h>

enum { KEPT_CALLS = 101, MOST_SHOWN_TENSORS = 4 };

/* A step, or the sum of several. */
typedef struct row {
  char *op, *name, *shapes;
  size_t runs;                /* in all calls; of a sum, its steps */
  double flops;               /* in all calls; once it is settled, in one */
  double time;                /* of one call, in nanoseconds */
  uint64_t times[KEPT_CALLS]; /* in each of the latest calls */
} row;

struct cli_profile {
  tn_watcher *watcher;
  void *tree; /* of the rows, by name and op */
  row **rows, *running;
  size_t count, calls, depth;
  uint64_t since;
};

static int by_name(const void *left, const void *right) {
  const row *a = left, *b = right;
  int order = strcmp(a->name, b->name);
  return order ? order : strcmp(a->op, b->op);
}

static double size_of(const tn_tensor *tensor, int axis) {
  tn_shape shape = tn_tensor_shape(tensor);
  return shape.rank < abs(axis) ? 1 : (double)shape.dims[shape.rank + axis];
}

static bool is_set(tn_attrs attrs, const char *name) {
  const tn_attr *attr = tn_attrs_find(attrs, name);
  return attr && attr->kind == TN_ATTR_BOOL && attr->as.boolean;
}

/* One for each combination of its indices. */
static double einsum_terms(tn_string equation, tn_list inputs, double outputs) {
  const char *comma = strchr(equation.bytes, ','), *arrow = strstr(equation.bytes, "->");
  if (inputs.count != 2 || !comma || !arrow) return 0;
  const char *dots = memchr(equation.bytes, '.', (size_t)(comma - equation.bytes));
  tn_shape left = tn_tensor_shape(inputs.items[0]);
  for (const char *at = equation.bytes; at < comma; at++) {
    ptrdiff_t axis = dots && at > dots ? left.rank - (comma - at) : at - equation.bytes;
    if (*at != '.' && !strchr(arrow, *at) && axis >= 0 && axis < left.rank) outputs *= (double)left.dims[axis];
  }
  return outputs;
}

/* The views of the queries, the keys and the values each have a start, and eight pairs of a count and a step. */
static double attention_terms(const int64_t *views, double outputs) {
  enum { FIELDS = 17, ROWS = 1, COLUMNS = 3 };
  const int64_t *keys = views + FIELDS, *values = keys + FIELDS;
  return outputs * (double)keys[COLUMNS] * (1 + (double)keys[ROWS] / (double)values[COLUMNS]);
}

/* The multiply-adds of a product as it is written, whatever its kernel saves; 0 for any other step. */
static double multiply_adds(const char *op, tn_attrs attrs, tn_list inputs, tn_list outputs) {
  if (inputs.count < 2 || !outputs.count || !tn_tensor_count(outputs.items[0])) return 0;
  double made = (double)tn_tensor_count(outputs.items[0]);
  const tn_tensor *weights = inputs.items[1];
  const tn_attr *filter = tn_attrs_find(attrs, "filter_shape"), *equation = tn_attrs_find(attrs, "equation");
  if (filter && filter->kind == TN_ATTR_SHAPE && !filter->is_list) {
    for (int axis = 0; axis + 1 < filter->as.shape.rank; axis++) made *= (double)filter->as.shape.dims[axis];
    return made;
  }
  if (strcmp(op, "_FusedStrips") == 0) return tn_attrs_find(attrs, "multiply_adds")->as.real;
  const tn_attr *views = tn_attrs_find(attrs, "views");
  if (strcmp(op, "_Attention") == 0 && views) return attention_terms(views->as.integers, made);
  if (equation && equation->kind == TN_ATTR_STRING && !equation->is_list)
    return einsum_terms(equation->as.string, inputs, made);
  if (strcmp(op, "MatMul") == 0 || strcmp(op, "_ProductAhead") == 0 ||
      strncmp(op, "BatchMatMul", strlen("BatchMatMul")) == 0)
    return made * size_of(inputs.items[0], is_set(attrs, "transpose_a") || is_set(attrs, "adj_x") ? -2 : -1);
  if (strcmp(op, "Conv2D") == 0 || strcmp(op, "Conv3D") == 0)
    return made * (double)tn_tensor_count(weights) / size_of(weights, -1);
  if (strcmp(op, "DepthwiseConv2dNative") == 0) return made * size_of(weights, -4) * size_of(weights, -3);
  if (strcmp(op, "Conv2DBackpropInput") == 0 && tn_tensor_count(weights))
    return (double)tn_tensor_count(inputs.items[2]) * (double)tn_tensor_count(weights) / size_of(weights, -1);
  return 0;
}

static void write_shapes(FILE *text, tn_list tensors) {
  for (size_t i = 0; i < TN_MIN(tensors.count, (size_t)MOST_SHOWN_TENSORS); i++) {
    char shape[24 * TN_MAX_RANK];
    fprintf(text, " %s", tn_shape_format(tn_tensor_shape(tensors.items[i]), shape, sizeof shape));
  }
  if (tensors.count > MOST_SHOWN_TENSORS) fputs(" ...", text);
}

static row *add_row(cli_profile *profile, const tn_event *event) {
  row *added = must_have(calloc(1, sizeof *added));
  added->op = must_have(strdup(tn_event_op_type(event)));
  added->name = must_have(strdup(tn_event_name(event)));
  size_t length;
  FILE *text = must_have(open_memstream(&added->shapes, &length));
  write_shapes(text, tn_event_inputs(event));
  fputs(" ->", text);
  write_shapes(text, tn_event_outputs(event));
  fclose(text);
  must_have(added->shapes);
  must_have(tsearch(added, &profile->tree, by_name));
  profile->rows = must_have(realloc((void *)profile->rows, (profile->count + 1) * sizeof added));
  profile->rows[profile->count++] = added;
  return added;
}

static void stop_step(cli_profile *profile) {
  if (profile->running) profile->running->times[profile->calls % KEPT_CALLS] += clock_now() - profile->since;
  profile->running = NULL;
}

static tn_status before_step(const tn_event *event, void *user) {
  cli_profile *profile = user;
  if (!tn_event_graph(event)) return TN_OK; /* an op that a kernel issues is part of its step */
  stop_step(profile);
  row wanted;
  wanted.op = (char *)tn_event_op_type(event);
  wanted.name = (char *)tn_event_name(event);
  row **found = tfind(&wanted, &profile->tree, by_name);
  row *step = found ? *found : add_row(profile, event);
  step->runs++;
  step->flops += 2 * multiply_adds(step->op, tn_event_attrs(event), tn_event_inputs(event), tn_event_outputs(event));
  profile->running = step;
  profile->since = clock_now();
  return TN_OK;
}

static tn_status begin_call(const tn_event *event, void *user) {
  (void)event;
  cli_profile *profile = user;
  if (profile->depth++) return TN_OK;
  for (size_t i = 0; i < profile->count; i++) profile->rows[i]->times[profile->calls % KEPT_CALLS] = 0;
  return TN_OK;
}

static tn_status end_call(const tn_event *event, void *user) {
  (void)event;
  cli_profile *profile = user;
  if (--profile->depth) return TN_OK;
  stop_step(profile);
  profile->calls++;
  return TN_OK;
}

cli_profile *profile_start(tn_scope *s) {
  cli_profile *profile = must_have(calloc(1, sizeof *profile));
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = TN_CALLBACK_AS_PLANNED | TN_CALLBACK_BORROWS | TN_CALLBACK_ENGINE_STEPS;
  callback.before = before_step;
  callback.begin = begin_call;
  callback.end = end_call;
  callback.user = profile;
  profile->watcher = tn_callback_add(s, &callback);
  if (profile->watcher) return profile;
  free(profile);
  return NULL;
}

static int by_time(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

uint64_t median_time(uint64_t *times, size_t count) {
  qsort(times, count, sizeof *times, by_time);
  return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static int longest_first(const void *left, const void *right) {
  const row *a = *(row *const *)left, *b = *(row *const *)right;
  return a->time == b->time ? by_name(a, b) : (a->time < b->time) - (a->time > b->time);
}

static void add_to(row *sum, const row *step) {
  sum->runs++;
  sum->time += step->time;
  sum->flops += step->flops;
}

/* Returns the sums by op, which are no more than the steps. */
static row **sum_by_op(const cli_profile *profile, size_t *count) {
  row **sums = must_have(calloc(profile->count + 1, sizeof(row *)));
  for (size_t i = 0; i < profile->count; i++) {
    size_t at = 0;
    while (sums[at] && strcmp(sums[at]->op, profile->rows[i]->op) != 0) at++;
    if (!sums[at]) {
      sums[at] = must_have(calloc(1, sizeof(row)));
      sums[at]->name = sums[at]->op = profile->rows[i]->op;
      ++*count;
    }
    add_to(sums[at], profile->rows[i]);
  }
  return sums;
}

static void print_table(row **rows, size_t count, double total_time, const char *counted) {
  if (!count) return;
  qsort((void *)rows, count, sizeof(row *), longest_first);
  size_t width = strlen("op");
  for (size_t i = 0; i < count; i++) width = TN_MAX(width, printed_width(rows[i]->op));
  printf("\n share         us  GFLOP/s %6s  ", counted);
  print_padded("op", rows[0]->shapes ? width : 0);
  puts(rows[0]->shapes ? "  shapes and name" : "");
  for (size_t i = 0; i < count; i++) {
    const row *shown = rows[i];
    printf("%5.1f%% %10.2f ", 100 * shown->time / total_time, shown->time / 1e3);
    if (shown->flops > 0 && shown->time > 0)
      printf("%8.1f", shown->flops / shown->time);
    else
      printf("%8s", "-");
    printf(" %6zu  ", shown->runs);
    print_padded(shown->op, shown->shapes ? width : 0);
    if (shown->shapes) {
      printf(" %s  ", shown->shapes);
      print_padded(shown->name, 0);
    }
    putchar('\n');
  }
}

void profile_print(cli_profile *profile) {
  size_t kept = TN_MIN(profile->calls, (size_t)KEPT_CALLS), op_count = 0;
  row all = {0};
  for (size_t i = 0; i < profile->count; i++) {
    row *step = profile->rows[i];
    step->time = (double)median_time(step->times, kept);
    step->flops /= (double)profile->calls;
    step->runs = (step->runs + profile->calls - 1) / profile->calls;
    add_to(&all, step);
  }
  double time = fmax(all.time, 1);
  printf("%zu steps take %.2f us; their products do %.3f MFLOP, which makes %.1f GFLOP/s\n", all.runs, all.time / 1e3,
         all.flops / 1e6, all.flops / time);
  row **sums = sum_by_op(profile, &op_count);
  print_table(sums, op_count, time, "steps");
  print_table(profile->rows, profile->count, time, "runs");
  for (size_t i = 0; i < op_count; i++) free(sums[i]);
  free((void *)sums);
}

void profile_free(tn_scope *s, cli_profile *profile) {
  if (!profile) return;
  tn_callback_remove(s, profile->watcher); /* it cannot fail for a callback of the scope's */
  for (size_t i = 0; i < profile->count; i++) {
    row *step = profile->rows[i];
    tdelete(step, &profile->tree, by_name);
    free(step->op);
    free(step->name);
    free(step->shapes);
    free(step);
  }
  free((void *)profile->rows);
  free(profile);
}
