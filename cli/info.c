#include "commands.h"

#include <string.h>

static const cli_option info_options[] = {
    {"--json", NULL, CLI_FLAG, &options.json, .help = "print one JSON object"},
    {"--dot", NULL, CLI_FLAG, &options.dot, .help = "draw the graph for Graphviz, with host nodes marked"},
    {0}};

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static size_t widest_name(const tn_model_value *values, size_t count, size_t width) {
  for (size_t i = 0; i < count; i++)
    if (printed_width(values[i].name) > width) width = printed_width(values[i].name);
  return width;
}

static void print_values(const char *heading, const tn_model_value *values, size_t count, size_t width) {
  for (size_t i = 0; i < count; i++) {
    printf("  %-8s", heading);
    print_padded(values[i].name, width + 2);
    print_type(values[i].dtype, values[i].shape);
    if (strcmp(values[i].name, values[i].tensor) != 0) {
      printf("  (");
      print_padded(values[i].tensor, 0);
      putchar(')');
    }
    putchar('\n');
  }
}

static void print_entry(const tn_model_entry *entry) {
  printf(*entry->key ? "\nSignature " : "\nInputs and outputs");
  print_padded(entry->key, 0);
  printf(":\n");
  size_t width = widest_name(entry->inputs, entry->input_count, widest_name(entry->outputs, entry->output_count, 0));
  print_values("input", entry->inputs, entry->input_count, width);
  print_values("output", entry->outputs, entry->output_count, width);
}

static void print_types(const tn_dtype *dtypes, const tn_shape *shapes, size_t count) {
  putchar('(');
  for (size_t i = 0; i < count; i++) {
    char shape[96];
    printf("%s%s", i ? ", " : "", dtypes[i] ? tn_dtype_name(dtypes[i]) : "?");
    if (shapes[i].rank >= 0) printf(" %s", tn_shape_format(shapes[i], shape, sizeof shape));
  }
  putchar(')');
}

/* As two lines of a bindings file; the second is left out if the next site `repeats` it. */
static void print_site(const tn_model_site *site, const tn_model_site_shapes *shapes, bool repeats) {
  printf(site->is_missing_op ? "# missing op " : "# host node ");
  print_padded(site->name, 0);
  printf(": ");
  print_padded(site->op_type, 0);
  if (*site->token) putchar(' ');
  print_padded(site->token, 0);
  putchar(' ');
  print_types(site->input_types, shapes->inputs, site->input_count);
  printf(" -> ");
  if (site->is_missing_op && site->output_count > 1) /* whose order the file may not tell */
    printf("%zu outputs", site->output_count);
  else
    print_types(site->output_types, shapes->outputs, site->output_count);
  putchar('\n');
  if (repeats) return;
  print_padded(*site->binding ? site->binding : "# No prototype follows from the file.", 0);
  putchar('\n');
}

static void print_for_people(const tn_model_info *info) {
  printf("%s with %zu node%s and %zu variable%s\n", info->format, info->node_count, plural(info->node_count),
         info->variable_count, plural(info->variable_count));
  for (size_t i = 0; i < info->entry_count; i++) print_entry(&info->entries[i]);
  printf("\nOps:\n");
  for (size_t i = 0; i < info->op_count; i++) {
    printf("%7zu  ", info->ops[i].count);
    print_padded(info->ops[i].op_type, 0);
    putchar('\n');
  }
  if (info->site_count) printf("\n# To bind: fill in these lines, for a --bindings file.\n");
  for (size_t i = 0; i < info->site_count; i++) {
    const tn_model_site *site = &info->sites[i];
    print_site(site, &info->site_shapes[i], i + 1 < info->site_count && !strcmp(site->binding, site[1].binding));
  }
}

static void json_dtype(tn_dtype dtype) { printf(dtype ? "\"%s\"" : "null", tn_dtype_name(dtype)); }

static void json_field(const char *before, const char *key, const char *text) {
  printf("%s\"%s\": ", before, key);
  print_json_text(text);
}

static void json_shape(tn_shape shape) {
  printf(shape.rank < 0 ? "null" : "[");
  for (int axis = 0; axis < shape.rank; axis++)
    printf(shape.dims[axis] < 0 ? "%snull" : "%s%lld", axis ? ", " : "", (long long)shape.dims[axis]);
  if (shape.rank >= 0) putchar(']');
}

static void json_shapes(const char *key, const tn_shape *shapes, size_t count) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; i < count; i++) {
    if (i) printf(", ");
    json_shape(shapes[i]);
  }
  putchar(']');
}

static void json_values(const char *key, const tn_model_value *values, size_t count) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; i < count; i++) {
    json_field(i ? ",\n      {" : "\n      {", "name", values[i].name);
    json_field(", ", "tensor", values[i].tensor);
    printf(", \"dtype\": ");
    json_dtype(values[i].dtype);
    printf(", \"shape\": ");
    json_shape(values[i].shape);
    putchar('}');
  }
  putchar(']');
}

static void json_dtypes(const char *key, const tn_dtype *dtypes, size_t count) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; i < count; i++) {
    if (i) printf(", ");
    json_dtype(dtypes[i]);
  }
  putchar(']');
}

static void json_sites(const char *key, const tn_model_info *info, bool of_missing_ops) {
  const char *before = "\n    {";
  printf(",\n  \"%s\": [", key);
  for (size_t i = 0; i < info->site_count; i++) {
    const tn_model_site *site = &info->sites[i];
    if (site->is_missing_op != of_missing_ops) continue;
    json_field(before, "name", site->name);
    json_field(", ", "op_type", site->op_type);
    json_field(", ", "token", site->token);
    json_field(", ", "prototype", site->prototype);
    json_dtypes("inputs", site->input_types, site->input_count);
    json_dtypes("outputs", site->output_types, site->output_count);
    json_shapes("input_shapes", info->site_shapes[i].inputs, site->input_count);
    json_shapes("output_shapes", info->site_shapes[i].outputs, site->output_count);
    json_field(", ", "binding", site->binding);
    putchar('}');
    before = ",\n    {";
  }
  putchar(']');
}

static void print_json(const tn_model_info *info) {
  json_field("{\n  ", "format", info->format);
  printf(",\n  \"nodes\": %zu,\n  \"variables\": %zu,\n  \"signatures\": [", info->node_count, info->variable_count);
  for (size_t i = 0; i < info->entry_count; i++) {
    const tn_model_entry *entry = &info->entries[i];
    json_field(i ? ",\n    {" : "\n    {", "key", entry->key);
    json_values("inputs", entry->inputs, entry->input_count);
    json_values("outputs", entry->outputs, entry->output_count);
    putchar('}');
  }
  printf("],\n  \"ops\": {");
  for (size_t i = 0; i < info->op_count; i++) {
    if (i) printf(", ");
    print_json_text(info->ops[i].op_type);
    printf(": %zu", info->ops[i].count);
  }
  putchar('}');
  json_sites("host_nodes", info, false);
  json_sites("missing_ops", info, true);
  printf("\n}\n");
}

static tn_status print_dot(tn_scope *s, tn_model *model) {
  const tn_string *dot = tn_tensor_data(tn_model_dot(s, model));
  if (!dot) return failure(s);
  fwrite(dot->bytes, 1, dot->length, stdout);
  return TN_OK;
}

static int info(tn_scope *s, cli_words operands) {
  if (options.json && options.dot) return usage_error(&info_command, "give --json or --dot, not both");
  if (tn_packs_on_demand(s) != TN_OK) return report_status(s, failure(s));
  progress_start("loading", 0);
  tn_model *model = tn_model_load(s, operands.items[0]);
  progress_stop();
  if (!model || check_interrupt(s) != TN_OK) return report_status(s, failure(s));
  if (options.dot) return report_status(s, print_dot(s, model));
  const tn_model_info *description = tn_model_describe(s, model);
  if (!description) return report_status(s, failure(s));
  (options.json ? print_json : print_for_people)(description);
  return EXIT_SUCCESS;
}

const cli_command info_command = {
    .name = "info",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "List a model's signatures, inputs, outputs and ops, and the nodes that need a binding.",
    .details = "It runs nothing and loads no library but Tenon's own packs.",
    .example = "tenon info exported --dot | dot -Tsvg > graph.svg",
    .tables = {info_options},
    .run = info,
};
