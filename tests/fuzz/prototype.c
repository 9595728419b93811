/* Prototypes are parsed and their shapes inferred. The hosts are only declared, so there is no code to call. */
#include "tests/fuzz/fuzz.h"
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 32, MOST_OUTPUTS = 32 };

typedef struct host_use {
  const tn_host *host;
  size_t output_count;
  tn_tensor *inputs[MOST_INPUTS];
  bool is_fed[MOST_INPUTS]; /* else it is a constant of the graph */
  int64_t numbers[3];
} host_use;

static tn_status call_host(tn_scope *s, tn_list fed, tn_tensor **outputs, void *user) {
  const host_use *use = user;
  tn_tensor *inputs[MOST_INPUTS];
  for (size_t i = 0; i < fed.count; i++) inputs[i] = use->is_fed[i] ? fed.items[i] : use->inputs[i];
  tn_attrs attrs = TN_ATTRS(tn_attr_int("a", use->numbers[0]), tn_attr_float("b", (double)use->numbers[1] / 2),
                            tn_attr_ints("c", (tn_shape){3, use->numbers}), tn_attr_string("d", "text"),
                            tn_attr_bool("e", true), tn_attr_int("stride", use->numbers[2]));
  return tn_host_call(s, use->host, (tn_list){fed.count, inputs}, attrs, use->output_count, outputs);
}

/* Mostly an input that fits: unknown extents all get one size, behind the dimensions of a batch. */
static tn_tensor *roll_input(tn_scope *s, dice *d, const tn_tensor *spec, int64_t extent) {
  int64_t dims[TN_MAX_RANK];
  tn_shape core = tn_tensor_shape(spec);
  int rank = 0;
  while (rank < 3 && one_in(d, 4)) dims[rank++] = one_in(d, 4) ? roll_between(d, 0, 1) : 2;
  for (int i = one_in(d, 32); i < core.rank; i++) {
    int64_t fitting = core.dims[i] < 0 ? extent : core.dims[i];
    dims[rank++] = one_in(d, 16) ? roll_between(d, 0, 5) : fitting;
  }
  tn_dtype dtype = one_in(d, 16) ? roll_dtype(d) : tn_tensor_dtype(spec);
  return roll_tensor(s, d, dtype, (tn_shape){rank, dims}, one_in(d, 4));
}

static void try_inputs(tn_scope *s, dice *d, const tn_host *host) {
  tn_list declared = tn_host_inputs(host);
  host_use use = {.host = host, .output_count = tn_host_outputs(host).count};
  if (declared.count > MOST_INPUTS || use.output_count > MOST_OUTPUTS) return;
  for (int i = 0; i < 3; i++) use.numbers[i] = one_in(d, 4) ? roll_extreme(d) : roll_between(d, 0, 4);
  tn_tensor *specs[MOST_INPUTS], *outputs[MOST_OUTPUTS];
  int64_t extent = roll_between(d, 0, 4);
  for (size_t i = 0; i < declared.count; i++) {
    if (!(use.inputs[i] = roll_input(s, d, declared.items[i], extent))) return;
    specs[i] = roll_spec(s, d, use.inputs[i]);
    use.is_fed[i] = !one_in(d, 3);
  }

  tn_list inputs = {declared.count, use.inputs};
  require(!went_well(s, call_host(s, inputs, outputs, &use) == TN_OK), "a host with no code has run");
  tn_graph *exact = tn_graph_trace(s, "exact", call_host, &use, inputs, use.output_count);
  tn_graph *loose = tn_graph_trace(s, "loose", call_host, &use, (tn_list){inputs.count, specs}, use.output_count);
  if (!went_well(s, exact)) return;
  require(loose || met_limit(s), "inputs that fit are refused when less is known of them: %s", tn_error_message(s));
  if (!loose) return;
  for (size_t i = 0; i < use.output_count; i++)
    require(fits_spec(tn_graph_outputs(exact).items[i].spec, tn_graph_outputs(loose).items[i].spec),
            "output %zu has another shape when less is known", i);
  went_well(s, tn_graph_call(s, loose, inputs, use.output_count, outputs) == TN_OK);
}

void fuzz_prototype(tn_scope *s, const uint8_t *bytes, size_t length) {
  char *text = strndup(length ? (const char *)bytes : "", length);
  const tn_host *host = tn_host_declare(s, text);
  free(text);
  if (!went_well(s, host)) return;
  touch_text(tn_host_name(host));
  touch_text(tn_host_prototype(host));
  dice d = dice_from(bytes, length);
  for (int i = 0; i < 3; i++) try_inputs(s, &d, host);
}
