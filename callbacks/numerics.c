/* The numerics check: a callback that looks for NaNs and infinities in each op's outputs. */
#include "executor/base/sized.h"
#include "formats/recording/health.h"
#include "formats/recording/json.h"
#include <inttypes.h>

typedef struct checker {
  const tn_context *context;
  tn_numerics_policy policy;
} checker;

/* Finds the first of `tensors` that holds a NaN, or else an infinity. */
static bool find_in(const checker *c, tn_list tensors, bool nan, size_t *which, size_t *place) {
  for (*which = 0; *which < tensors.count; ++*which)
    if (tn_find_special(c->context, tensors.items[*which], nan, place)) return true;
  return false;
}

static void describe_number(tn_text *text, const char *side, tn_list tensors, size_t which, size_t place) {
  const tn_tensor *tensor = tensors.items[which];
  size_t element = place / tn_part_count(tensor->dtype);
  tn_text_printf(text, "%s %zu has ", side, which);
  tn_json_element(text, tensor, element, true);
  tn_text_printf(text, " at element ");
  tn_json_place(text, tensor->shape, element);
}

static const char *verb_of(const char *op_type) {
  if (strcmp(op_type, "Placeholder") == 0) return "was fed";
  return strcmp(op_type, "Const") == 0 ? "holds" : "made";
}

/* Fills in the report's account of the inputs, and words it all but for the op's name. */
static void explain(const checker *c, tn_numerics_report *report, bool nan, size_t place, tn_text *text) {
  tn_list inputs = tn_event_inputs(report->event), outputs = tn_event_outputs(report->event);
  const char *what = nan ? "a NaN" : "an infinity", *op_type = tn_event_op_type(report->event);
  size_t input, input_place;
  report->was_handed = find_in(c, inputs, nan, &input, &input_place);
  const char *verb = report->was_handed ? "was handed" : verb_of(op_type);
  tn_text_printf(text, "%s %s: ", verb, what);
  describe_number(text, "output", outputs, report->output, place);
  if (tn_event_turn(report->event) >= 0) tn_text_printf(text, ", in turn %" PRId64, tn_event_turn(report->event));
  if (report->was_handed) {
    report->input = input;
    report->input_element = input_place / tn_part_count(inputs.items[input]->dtype);
    tn_text_printf(text, "; its inputs were not clean: ");
    describe_number(text, "input", inputs, input, input_place);
  } else if (find_in(c, inputs, !nan, &input, &input_place)) {
    tn_text_printf(text, "; its inputs were clean of %s, but ", nan ? "NaNs" : "infinities");
    describe_number(text, "input", inputs, input, input_place);
  } else {
    tn_text_printf(text, inputs.count ? "; its inputs were clean" : "; it has no inputs");
  }
}

static tn_status act(const checker *c, const tn_event *event, bool nan, size_t output, size_t place) {
  tn_scope *s = tn_event_scope(event);
  if (!s) return TN_OUT_OF_MEMORY;
  const tn_tensor *tensor = tn_event_outputs(event).items[output];
  tn_numerics_report report = {.event = event,
                               .value = tn_part_at(tensor, place),
                               .output = output,
                               .element = place / tn_part_count(tensor->dtype)};
  tn_text text = {.context = c->context};
  if (*tn_event_name(event))
    tn_text_printf(&text, "node '%s' (%s) ", tn_event_name(event), tn_event_op_type(event));
  else
    tn_text_printf(&text, "%s ", tn_event_op_type(event));
  size_t name_length = text.length;
  explain(c, &report, nan, place, &text);
  report.message = tn_text_string(&text);

  tn_status status = tn_text_status(s, &text);
  if (status == TN_OK) switch (nan ? c->policy.on_nan : c->policy.on_infinity) {
    case TN_NUMERICS_WARN: tn_warn(s, "%s", report.message); break;
    case TN_NUMERICS_CALL: status = c->policy.report(&report, c->policy.user); break;
    default: status = tn_fail(s, TN_CHECK_FAILED, "%s", report.message + name_length); /* the executor adds the name */
    }
  tn_text_free(&text);
  return status;
}

static tn_status on_after(const tn_event *event, void *user) {
  const checker *c = user;
  tn_list outputs = tn_event_outputs(event);
  size_t output, place;
  if (c->policy.on_nan != TN_NUMERICS_IGNORE && find_in(c, outputs, true, &output, &place))
    TN_TRY(act(c, event, true, output, place));
  if (c->policy.on_infinity != TN_NUMERICS_IGNORE && find_in(c, outputs, false, &output, &place))
    TN_TRY(act(c, event, false, output, place));
  return TN_OK;
}

static bool checker_wants(const char *op_type, const char *name, void *user) {
  const checker *c = user;
  return c->policy.wants(op_type, name, c->policy.user);
}

static void free_checker(void *user) {
  checker *c = user;
  if (c->policy.destroy) c->policy.destroy(c->policy.user);
  tn_free(c->context, c);
}

static tn_status complete_policy(tn_scope *s, tn_numerics_policy *policy) {
  if (!s) return tn_fail_null(s, "scope");
  if ((unsigned)policy->on_nan > TN_NUMERICS_FAIL || (unsigned)policy->on_infinity > TN_NUMERICS_FAIL)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the actions %d and %d are not both a tn_numerics_action",
                   (int)policy->on_nan, (int)policy->on_infinity);
  if (!policy->report && (policy->on_nan == TN_NUMERICS_CALL || policy->on_infinity == TN_NUMERICS_CALL))
    return tn_fail(s, TN_INVALID_ARGUMENT, "TN_NUMERICS_CALL needs the policy's `report` function");
  if (policy->on_nan == TN_NUMERICS_DEFAULT) policy->on_nan = TN_NUMERICS_FAIL;
  if (policy->on_infinity == TN_NUMERICS_DEFAULT) policy->on_infinity = TN_NUMERICS_IGNORE;
  return TN_OK;
}

tn_watcher *tn_numerics_attach(tn_scope *s, const tn_numerics_policy *given) {
  tn_numerics_policy policy = TN_NUMERICS_POLICY_INIT;
  tn_status status = given ? TN_STRUCT_READ(s, tn_numerics_policy, &policy, given) : TN_OK;
  checker *c = status == TN_OK && complete_policy(s, &policy) == TN_OK ? tn_allocate(s, 1, sizeof *c) : NULL;
  if (!c) {
    if (policy.destroy) policy.destroy(policy.user);
    return NULL;
  }
  *c = (checker){s->context, policy};
  tn_callback callback = TN_CALLBACK_INIT;
  bool calls_user = policy.on_nan == TN_NUMERICS_CALL || policy.on_infinity == TN_NUMERICS_CALL;
  callback.flags = policy.flags | (calls_user ? 0 : TN_CALLBACK_BORROWS);
  callback.wants = policy.wants ? checker_wants : NULL;
  callback.after = on_after;
  callback.user = c;
  callback.destroy = free_checker;
  return tn_callback_add(s, &callback);
}
