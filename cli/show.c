#include "commands.h"

#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <string.h>

enum { SAMPLED_OPS = 4096, WIDEST_COLUMN = 48, MOST_INPUTS = 4, MOST_ROWS = 20, MOST_DEPTH = 256 };

static int64_t max_elements = 64;

static const cli_option show_options[] = {
    {"--json", NULL, CLI_FLAG, &options.json, .help = "print one JSON object for each op"},
    {"--elements", "N", CLI_INTEGER, &max_elements, .help = "with --json, print values of up to N elements (64)"},
    {0}};

/* The time that ops of one type or name took, less that of the ops inside them. */
typedef struct profile_row {
  char *key;
  uint64_t count, nanoseconds;
} profile_row;

typedef struct profile {
  void *tree;
  profile_row **rows;
  size_t count;
} profile;

/* For one thread: the time of the ops that have ended at each depth since the last one above them. */
typedef struct nesting {
  uint64_t thread;
  uint64_t inner[MOST_DEPTH + 1];
} nesting;

typedef struct table {
  tn_scope *s;
  tn_recording *recording;
  const tn_recording_info *info;
  size_t name_width, type_width, output_width;
  int index_width;
  uint64_t thread, call;
  profile by_type, by_node;
  void *nestings;
  uint64_t nanoseconds;
} table;

static int by_key(const void *a, const void *b) {
  return strcmp(((const profile_row *)a)->key, ((const profile_row *)b)->key);
}

static int by_thread(const void *a, const void *b) {
  uint64_t x = ((const nesting *)a)->thread, y = ((const nesting *)b)->thread;
  return (x > y) - (x < y);
}

static int by_time(const void *a, const void *b) {
  const profile_row *x = *(profile_row *const *)a, *y = *(profile_row *const *)b;
  if (x->nanoseconds == y->nanoseconds) return by_key(x, y);
  return x->nanoseconds > y->nanoseconds ? -1 : 1;
}

static void profile_add(profile *p, const char *key, uint64_t nanoseconds) {
  profile_row **found = tfind(&(profile_row){.key = (char *)key}, &p->tree, by_key);
  if (!found) {
    if ((p->count & (p->count - 1)) == 0) p->rows = must_have(reallocarray(p->rows, 2 * p->count + 1, sizeof *p->rows));
    profile_row *row = p->rows[p->count++] = must_have(calloc(1, sizeof *row));
    row->key = must_have(strdup(key));
    found = must_have(tsearch(row, &p->tree, by_key));
  }
  (*found)->count++;
  (*found)->nanoseconds += nanoseconds;
}

static void free_row(void *row) {
  free(((profile_row *)row)->key);
  free(row);
}

static void profile_op(table *t, const tn_recorded_op *op) {
  nesting wanted;
  wanted.thread = op->thread;
  nesting **found = tfind(&wanted, &t->nestings, by_thread);
  if (!found) {
    nesting *added = must_have(calloc(1, sizeof *added));
    added->thread = op->thread;
    found = must_have(tsearch(added, &t->nestings, by_thread));
  }
  uint64_t own = op->duration, *inner = (*found)->inner;
  if (op->depth < MOST_DEPTH) {
    own -= inner[op->depth + 1] < own ? inner[op->depth + 1] : own;
    inner[op->depth + 1] = 0;
    inner[op->depth] += op->duration;
  }
  t->nanoseconds += own;
  profile_add(&t->by_type, op->op_type, own);
  if (*op->name) profile_add(&t->by_node, op->name, own);
}

static void print_profile(const table *t, const char *title, profile *p) {
  if (p->count == 0) return;
  qsort(p->rows, p->count, sizeof *p->rows, by_time);
  printf("\nprofile by %s\n%12s %6s %9s %11s  %s\n", title, "total us", "share", "runs", "mean us", title);
  for (size_t i = 0; i < p->count && i < MOST_ROWS; i++) {
    const profile_row *row = p->rows[i];
    double microseconds = (double)row->nanoseconds / 1000;
    printf("%12.2f %5.1f%% %9" PRIu64 " %11.3f  ", microseconds,
           t->nanoseconds ? 100 * (double)row->nanoseconds / (double)t->nanoseconds : 0, row->count,
           microseconds / (double)row->count);
    print_padded(row->key, 0);
    putchar('\n');
  }
  if (p->count > MOST_ROWS) printf("and %zu more\n", p->count - MOST_ROWS);
}

enum { TYPE_TEXT_SIZE = 24 * TN_MAX_RANK + 16 };

static const char *type_text(const tn_recorded_value *value, char text[TYPE_TEXT_SIZE]) {
  if (value->dtype == TN_NO_DTYPE) return "unknown";
  int length = snprintf(text, TYPE_TEXT_SIZE, "%s ", tn_dtype_name(value->dtype));
  tn_shape_format(value->shape, text + length, TYPE_TEXT_SIZE - (size_t)length);
  return text;
}

static void widen(size_t *width, const char *text) {
  size_t needed = printed_width(text);
  if (needed > *width) *width = needed < WIDEST_COLUMN ? needed : WIDEST_COLUMN;
}

/* The columns fit the first ops, so that a long recording starts to print at once. */
static tn_status measure(table *t) {
  t->name_width = t->type_width = strlen("name");
  t->output_width = strlen("output");
  t->index_width = snprintf(NULL, 0, "%" PRIu64, t->info->dropped_first + t->info->op_count + t->info->dropped_later);
  if (t->index_width < 2) t->index_width = 2;
  const tn_recorded_op *op;
  for (size_t count = 0; count < SAMPLED_OPS; count++) {
    TN_TRY(tn_recording_next(t->s, t->recording, &op));
    if (!op) break;
    widen(&t->name_width, op->name);
    widen(&t->type_width, op->op_type);
    for (size_t i = 0; i < op->output_count; i++)
      widen(&t->output_width, type_text(op->outputs[i], (char[TYPE_TEXT_SIZE]){0}));
  }
  tn_recording_rewind(t->recording);
  return TN_OK;
}

static void print_cell(const char *text, size_t width) {
  fputs("  ", stdout);
  print_padded(text, width);
}

static void print_heading(const table *t) {
  printf("%*s", t->index_width, "op");
  print_cell("name", t->name_width);
  print_cell("type", t->type_width);
  print_cell("output", t->output_width);
  if (t->info->level != TN_RECORD_STRUCTURE) printf(" %10s %10s %10s", "min", "max", "mean");
  if (t->info->has_times) printf(" %10s", "us");
  puts("  inputs and notes");
}

/* Prints the columns of an output, or blanks for NULL, and stores its health. */
static tn_status print_output(const table *t, const tn_recorded_value *value, tn_health *health) {
  *health = (tn_health){.minimum = NAN};
  if (value && value->has_health) TN_TRY(tn_recording_health(t->s, t->recording, value, health));
  print_cell(value ? type_text(value, (char[TYPE_TEXT_SIZE]){0}) : "-", t->output_width);
  if (t->info->level == TN_RECORD_STRUCTURE) return TN_OK;
  if (isnan(health->minimum))
    printf(" %10s %10s %10s", "-", "-", "-");
  else
    printf(" %10.4g %10.4g %10.4g", health->minimum, health->maximum, health->mean);
  return TN_OK;
}

static void print_counts(const tn_health *health) {
  if (health->nans) printf("  [%" PRIu64 " NaN]", health->nans);
  if (health->negative_infinities) printf("  [%" PRIu64 " -inf]", health->negative_infinities);
  if (health->positive_infinities) printf("  [%" PRIu64 " +inf]", health->positive_infinities);
}

/* An input is named by the number of the op that made it. */
static void print_inputs(const tn_recorded_op *op) {
  for (size_t i = 0; i < op->input_count && i < MOST_INPUTS; i++) {
    const tn_recorded_value *input = op->inputs[i];
    fputs(i ? ", " : "  ", stdout);
    if (input->maker_name)
      printf("#%" PRIu64, input->maker);
    else
      putchar('?');
    if (input->maker_output) printf(":%" PRIu64, input->maker_output);
  }
  if (op->input_count > MOST_INPUTS) printf(" and %zu more", op->input_count - MOST_INPUTS);
}

static tn_status print_row(table *t, const tn_recorded_op *op) {
  if (op->thread != t->thread || op->call != t->call) {
    if (op->call)
      printf("-- call %" PRIu64, op->call);
    else
      fputs("-- outside any call", stdout);
    if (op->thread || t->thread) printf(", thread %" PRIu64, op->thread);
    putchar('\n');
    t->thread = op->thread;
    t->call = op->call;
  }
  tn_health health;
  printf("%*" PRIu64, t->index_width, op->index);
  print_cell(op->name, t->name_width);
  print_cell(op->op_type, t->type_width);
  TN_TRY(print_output(t, op->output_count ? op->outputs[0] : NULL, &health));
  if (t->info->has_times) printf(" %10.2f", (double)op->duration / 1000);
  print_inputs(op);
  if (op->turn >= 0) printf("  turn %" PRId64, op->turn);
  print_counts(&health);
  for (size_t i = 1; i < op->output_count; i++) {
    printf("\n%*s", t->index_width + (int)(t->name_width + t->type_width) + 4, "");
    TN_TRY(print_output(t, op->outputs[i], &health));
    print_counts(&health);
  }
  if (op->status != TN_OK) {
    printf("\n%*s  failed: ", t->index_width, "");
    print_padded(op->error, 0);
  }
  putchar('\n');
  return TN_OK;
}

static tn_status print_table(table *t) {
  static const char *const levels[] = {"values", "health", "structure"};
  print_padded(t->info->path, 0);
  printf(": %" PRIu64 " op%s, %s%s\n", t->info->op_count, t->info->op_count == 1 ? "" : "s", levels[t->info->level],
         t->info->flags & TN_CALLBACK_AS_PLANNED ? ", as planned" : "");
  if (t->info->op_count == 0) return TN_OK;
  TN_TRY(measure(t));
  print_heading(t);
  for (const tn_recorded_op *op;;) {
    TN_TRY(check_interrupt(t->s));
    TN_TRY(tn_recording_next(t->s, t->recording, &op));
    if (!op) break;
    TN_TRY(print_row(t, op));
    if (t->info->has_times) profile_op(t, op);
  }
  print_profile(t, "op type", &t->by_type);
  print_profile(t, "node", &t->by_node);
  return TN_OK;
}

static tn_status print_json(const table *t) {
  for (const tn_recorded_op *op;;) {
    TN_TRY(check_interrupt(t->s));
    TN_TRY(tn_recording_next(t->s, t->recording, &op));
    if (!op) return TN_OK;
    const char *json = tn_recording_json(t->s, t->recording, (size_t)max_elements);
    if (!json) return failure(t->s);
    puts(json);
  }
}

static tn_status print_running(const table *t, FILE *file, size_t which) {
  const tn_recorded_op *op = tn_recording_running(t->s, t->recording, which);
  if (!op) return failure(t->s);
  const tn_attr *host = tn_attrs_find(op->attrs, "_host_name");
  bool is_host = host && host->kind == TN_ATTR_STRING && !host->is_list;
  char *text = format_text("%s%s(%s%s%s)", op->name, *op->name ? " " : "", op->op_type,
                           is_host ? ", host function " : "", is_host ? host->as.string.bytes : "");
  fputs("still running: ", file);
  print_escaped(file, text, false);
  free(text);
  if (op->call) fprintf(file, ", call %" PRIu64, op->call);
  if (op->turn >= 0) fprintf(file, ", turn %" PRId64, op->turn);
  if (op->thread) fprintf(file, ", thread %" PRIu64, op->thread);
  fputc('\n', file);
  return TN_OK;
}

/* Says what the recording lacks, and how the run ended. */
static tn_status print_notes(const table *t, FILE *file) {
  const tn_recording_info *info = t->info;
  fflush(stdout);
  if (*info->error) {
    fputs("a call failed: ", file);
    print_escaped(file, info->error, false);
    fputc('\n', file);
  }
  if (info->dropped_first)
    fprintf(file, "the first %" PRIu64 " ops were dropped%s\n", info->dropped_first,
            info->keeps_last ? ", to keep the last within the size limit" : "");
  if (info->is_full)
    fprintf(file, "the recording stopped at its size limit of %" PRIu64 " bytes, and all later ops were dropped\n",
            info->max_bytes);
  if (info->dropped_later)
    fprintf(file, "%" PRIu64 " %s dropped%s\n", info->dropped_later, info->dropped_later == 1 ? "op was" : "ops were",
            info->is_full ? "" : ", for want of room or of memory");
  if (info->is_cut) fputs("the recording was cut short: its process did not finish it, or it has lost its end\n", file);
  for (size_t i = 0; i < info->running_count; i++) TN_TRY(print_running(t, file, i));
  return TN_OK;
}

static int run_show(tn_scope *s, cli_words operands) {
  progress_start("reading", 0);
  table t = {.s = s, .recording = tn_recording_open(s, operands.items[0])};
  progress_stop();
  if (!t.recording) return report_status(s, failure(s));
  t.info = tn_recording_describe(t.recording);
  tn_status status = options.json ? print_json(&t) : print_table(&t);
  if (status == TN_OK) status = print_notes(&t, options.json ? stderr : stdout);
  tdestroy(t.by_type.tree, free_row);
  tdestroy(t.by_node.tree, free_row);
  tdestroy(t.nestings, free);
  free(t.by_type.rows);
  free(t.by_node.rows);
  return report_status(s, status);
}

const cli_command show_command = {
    .name = "show",
    .operands = "RECORDING",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "List the ops in a recording.",
    .details = "A recording with times also gets a profile. With --json, notes on what it lacks go to standard error.",
    .example = "tenon show run.tnr",
    .tables = {show_options},
    .run = run_show,
};
