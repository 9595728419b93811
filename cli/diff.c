#include "watch.h"

#include <inttypes.h>

enum { MOST_ERRORS = 10, MOST_UNPAIRED = 50 };

static const cli_option diff_options[] = {
    {"--tolerance", "T", CLI_NUMBER, &options.tolerance, .help = "let values differ by this much (0)"}, {0}};

static void print_op(const tn_difference *difference) {
  print_padded(*difference->name ? difference->name : difference->op_type, 0);
  if (*difference->name) {
    fputs(" (", stdout);
    print_padded(difference->op_type, 0);
    putchar(')');
  }
  if (difference->occurrence) printf(", occurrence %" PRIu64, difference->occurrence + 1);
}

static void print_rest(size_t count, size_t shown) {
  if (count > shown) printf("  and %zu more\n", count - shown);
}

static void print_differences(const tn_comparison *comparison) {
  fputs("first difference: ", stdout);
  print_op(comparison->first);
  printf(", op %" PRIu64 "\n  ", comparison->first->index);
  print_padded(comparison->first->message, 0);
  puts("\nlargest errors:");
  for (size_t i = 0; i < comparison->largest.count && i < MOST_ERRORS; i++) {
    const tn_difference *difference = comparison->largest.items[i];
    printf("  %-9.3g ", difference->error);
    print_op(difference);
    fputs(": ", stdout);
    print_padded(difference->message, 0);
    putchar('\n');
  }
  print_rest(comparison->largest.count, MOST_ERRORS);
}

static void print_unpaired(const char *path, tn_differences unpaired) {
  if (unpaired.count == 0) return;
  fputs("only in ", stdout);
  print_padded(path, 0);
  puts(":");
  for (size_t i = 0; i < unpaired.count && i < MOST_UNPAIRED; i++) {
    fputs("  ", stdout);
    print_op(unpaired.items[i]);
    if (unpaired.items[i]->count > 1) printf(" and the %" PRIu64 " after it", unpaired.items[i]->count - 1);
    putchar('\n');
  }
  print_rest(unpaired.count, MOST_UNPAIRED);
}

static int run_diff(tn_scope *s, cli_words operands) {
  progress_start("comparing", 0);
  tn_recording *first = tn_recording_open(s, operands.items[0]);
  tn_recording *second = first ? tn_recording_open(s, operands.items[1]) : NULL;
  const tn_comparison *comparison = tn_recording_compare(s, first, second, options.tolerance);
  progress_stop();
  if (!comparison) return report_status(s, failure(s));
  warn_if_partial(first);
  warn_if_partial(second);

  if (comparison->first) print_differences(comparison);
  print_unpaired(operands.items[0], comparison->only_first);
  print_unpaired(operands.items[1], comparison->only_second);
  static const char *const bases[] = {"", ", by their health", ", by their types and shapes alone"};
  if (comparison->differing)
    printf("%" PRIu64 " of %" PRIu64 " paired ops differ%s\n", comparison->differing, comparison->paired,
           bases[comparison->level]);
  else
    printf("%" PRIu64 " paired ops agree%s\n", comparison->paired, bases[comparison->level]);
  return comparison->first || comparison->only_first.count || comparison->only_second.count ? EXIT_FAILURE
                                                                                            : EXIT_SUCCESS;
}

const cli_command diff_command = {
    .name = "diff",
    .operands = "RECORDING RECORDING",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Name the first op that differs between two recordings.",
    .details =
        "Ops are paired by name and occurrence. Floats agree within T * (1 + their magnitude), integers within T,\n"
        "and NaN equals NaN. The exit status is 1 if an op differs or has no partner.",
    .example = "tenon diff before.tnr after.tnr --tolerance 1e-5",
    .tables = {diff_options},
    .run = run_diff,
};
