#include "session.h"

static void print_parameters(const char *heading, tn_list specs, size_t width) {
  for (size_t i = 0; i < specs.count; i++) {
    printf("  %-8s", heading);
    print_padded(tn_tensor_name(specs.items[i]), width + 2);
    print_type(tn_tensor_dtype(specs.items[i]), tn_tensor_shape(specs.items[i]));
    putchar('\n');
  }
}

static void print_host(const tn_host *host) {
  tn_list lists[] = {tn_host_inputs(host), tn_host_outputs(host)};
  size_t width = 0;
  for (size_t list = 0; list < TN_COUNT_OF(lists); list++)
    for (size_t i = 0; i < lists[list].count; i++) {
      size_t needed = printed_width(tn_tensor_name(lists[list].items[i]));
      if (needed > width) width = needed;
    }
  printf("%s is a %s %s\n", tn_host_name(host), tn_host_is_stateless(host) ? "stateless" : "stateful",
         tn_host_is_kernel(host) ? "kernel" : "function");
  if (tn_host_is_kernel(host)) printf("  (a bare symbol names a kernel; any other function needs its prototype)\n");
  print_parameters("input", lists[0], width);
  print_parameters("output", lists[1], width);
  fflush(stdout);
}

/* The spec has the shape of one position, and a table may hold a batch of them. */
static tn_tensor *read_argument(tn_scope *s, const char *value, const tn_tensor *spec) {
  const tn_tensor *wanted = spec;
  if (spec && tn_tensor_shape(spec).rank < 2) wanted = tn_tensor_spec(s, tn_tensor_dtype(spec), TN_ANY_SHAPE, NULL);
  tn_tensor *tensor = spec && !wanted ? NULL : value_read(s, value, wanted);
  if (!tensor && spec) fail_within(s, "input", tn_tensor_name(spec));
  return tensor;
}

static tn_status read_arguments(tn_scope *s, const tn_host *host, cli_words values, tn_tensor **inputs) {
  tn_list specs = tn_host_inputs(host);
  bool is_kernel = tn_host_is_kernel(host);
  if (!is_kernel && values.count != specs.count) {
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' takes %zu value%s, not %zu", tn_host_name(host), specs.count,
            specs.count == 1 ? "" : "s", values.count);
    for (size_t i = 0; i < specs.count; i++)
      tn_fail(s, TN_INVALID_ARGUMENT, "%s%s %s", tn_error_message(s), i ? "," : ":", tn_tensor_name(specs.items[i]));
    return TN_INVALID_ARGUMENT;
  }
  for (size_t i = 0; i < values.count; i++)
    if (!(inputs[i] = tn_retain(read_argument(s, values.items[i], is_kernel ? NULL : specs.items[i]))))
      return failure(s);
  return TN_OK;
}

static tn_status call_repeatedly(tn_scope *s, const tn_host *host, tn_list inputs, size_t count, tn_tensor **outputs) {
  uint64_t calls = options.repeat ? (uint64_t)options.repeat : 1;
  tn_status status = TN_OK;
  if (!tn_host_is_stateless(host)) threads_lend_to_blas((int)options.threads);
  progress_start("calling", calls);
  crash_blame("host function", tn_host_name(host));
  for (uint64_t done = 0; done < calls && status == TN_OK; progress_set(++done)) {
    tn_scope_reset(s);
    if ((status = check_interrupt(s)) == TN_OK) status = tn_host_call(s, host, inputs, TN_NO_ATTRS, count, outputs);
  }
  crash_blame_nothing();
  progress_stop();
  /* An interrupt may have cut a blocking function short. */
  return status == TN_OK ? check_interrupt(s) : status;
}

static tn_status call_host(tn_scope *s, const tn_host *host, cli_words values) {
  tn_list specs = tn_host_outputs(host);
  size_t count = tn_host_is_kernel(host) ? 1 : specs.count;
  tn_tensor **inputs = must_have(calloc(values.count + count + 1, sizeof *inputs)), **outputs = inputs + values.count;
  const char **names = must_have(calloc(count + 1, sizeof *names));
  for (size_t i = 0; i < count; i++) names[i] = i < specs.count ? tn_tensor_name(specs.items[i]) : "return";

  tn_status status = read_arguments(s, host, values, inputs);
  if (status == TN_OK) status = call_repeatedly(s, host, (tn_list){values.count, inputs}, count, outputs);
  if (status == TN_OK) status = outputs_deliver(s, (tn_names){count, names}, outputs);
  for (size_t i = 0; i < values.count; i++) tn_release(inputs[i]);
  free(inputs);
  free(names);
  return status;
}

static int call(tn_scope *s, cli_words operands) {
  tn_host *host = hosts_start(s) == TN_OK ? host_open(s, operands.items[0], operands.items[1]) : NULL;
  if (!host || hosts_check_callbacks(s) != TN_OK) return report_status(s, failure(s));
  print_host(host);
  return report_status(s, call_host(s, host, (cli_words){operands.count - 2, operands.items + 2}));
}

const cli_command call_command = {
    .name = "call",
    .operands = "LIBRARY PROTOTYPE [VALUE]...",
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .summary = "Call a C function from its prototype, over a batch of values.",
    .details =
        "PROTOTYPE is the C declaration, with the extents of arrays written in: 'double f(int n, const double x[n])'.\n"
        "VALUE is an .npy or .csv file, @FILE for its bytes as one string, or a literal: 3, [[1, 2]], \"text\".",
    .example = "tenon call libm.so.6 'double hypot(double a, double b)' '[3, 5]' '[4, 12]'",
    .tables = {result_options, expect_options, tolerance_options, host_options, header_options},
    .run = call,
};
