/* The binding that is suggested for a missing op is right, or is not given. */
#include "tests/formats/models.h"

TENON_SUITE(suggestions);

#define CALLED(result, steps)                                                                                          \
  FLOAT_INPUT("x") NODE("y", "PartitionedCall", IN("x") CALL_OF("f")) FUNCTION("f", result, steps)
#define RANKS(shapes) ATTR("_output_shapes", "list { " shapes " }")
#define READ(op, rest) FLOAT_INPUT("x") NODE("m", op, IN("x") rest) NODE("y", "Neg", IN("m") FLOATS)

static const char *suggested(const char *text) {
  const tn_model_info *info = tn_model_describe(s, parse(text));
  assert_made(info);
  cr_assert_gt(info->site_count, 0);
  for (size_t i = 1; i < info->site_count; i++) cr_assert_str_eq(info->sites[i].binding, info->sites[0].binding);
  return info->sites[0].binding;
}

static void halves(float x, float *low, float *high) {
  *low = x / 4;
  *high = x;
}

Test(suggestions, outputs_that_a_function_reads_by_name_get_those_names) {
  const char text[] =
      CALLED("d:z:0", STEP("m", "Mystery", IN("a")) STEP("d", "Sub", IN("m:high:0") IN("m:low:0") FLOATS));
  const char *binding = suggested(text);
  cr_assert_str_eq(binding, "Mystery=LIBRARY:void FUNCTION(float x0, float &low, float &high)");
  tn_model *model = parse(text);
  assert_error(!apply_default(model, 8), "by name", "low: float32", binding);
  assert_ok(tn_model_bind(s, model, "Mystery", tn_host_new(s, strchr(binding, ':') + 1, TN_CODE(halves), NULL, NULL)));
  assert_same(apply_default(model, 8), scalar(6));
}

Test(suggestions, none_is_given_where_it_could_be_wrong) {
  cr_assert_str_eq(suggested(READ("Mystery", "")), "Mystery=LIBRARY:float FUNCTION(float x0)");
  const char *const texts[] = {FLOAT_INPUT("x") NODE("y", "Mystery", IN("x")),
                               READ("Mystery", RANKS("shape { dim { size: 2 } } shape { }")),
                               READ("Mystery", ATTR("f", "func { name: 'f' }")),
                               CALLED("m:parts:1", STEP("m", "Mystery", IN("a"))),
                               CALLED("n:low:0", STEP("m", "Mystery", IN("a")) STEP("b", "Neg", IN("m:high:0") FLOATS)
                                                     STEP("n", "Mystery", IN("b:y:0"))),
                               NODE("x", "VariableV2", ATTR("dtype", "type: DT_FLOAT")) NODE("m", "Mystery", IN("x"))
                                   NODE("y", "Neg", IN("m") FLOATS)};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    cr_assert_str_empty(suggested(texts[i]), "%s", texts[i]);
    assert_error(!tn_model_signature(s, parse(texts[i]), NULL), "missing op Mystery", "no prototype");
  }
}
