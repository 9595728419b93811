/* A prototype's inputs and outputs, in the order that the op has them. */
#include "ops/host/prototype.h"
#include <string.h>

typedef struct side {
  const char *kind;
  tn_host_port *ports;
  size_t count;
} side;

static size_t find_port(const side *of, const char *name) {
  size_t i = 0;
  while (i < of->count && strcmp(of->ports[i].name, name) != 0) i++;
  return i;
}

static bool add_ports(tn_scope *s, tn_arena *arena, const char *text, const tn_param *param, side *to) {
  for (const tn_cfield *field = param->type.fields; field < param->type.fields + param->type.field_count; field++) {
    const char *name = *field->name ? tn_arena_printf(s, arena, "%s_%s", param->name, field->name) : param->name;
    if (!name) return false;
    if (find_port(to, name) < to->count) return tn_prototype_fail(s, text, param->at, "the name '%s' is taken", name);
    int rank = field->ctype == TN_C_CHAR ? 0 : param->rank + field->rank;
    to->ports[to->count++] = (tn_host_port){name, param, field, rank};
  }
  return true;
}

static bool fail_unlisted(tn_scope *s, const char *text, const side *of, const struct tn_listed_port *listed) {
  tn_text names = {.context = s->context};
  for (size_t i = 0; i < of->count; i++) tn_text_printf(&names, "%s%s", i ? ", " : "", of->ports[i].name);
  if (!tn_text_status(s, &names))
    tn_prototype_fail(s, text, listed->at, "'%s' is not an %s; the %ss are (%s)", listed->name, of->kind, of->kind,
                      tn_text_string(&names));
  tn_text_free(&names);
  return false;
}

/* Brings the listed ports to the front. */
static bool put_in_order(tn_scope *s, const char *text, const tn_port_order *order, side *of) {
  for (size_t i = 0; i < order->count; i++) {
    const struct tn_listed_port *listed = &order->items[i];
    size_t found = find_port(of, listed->name);
    if (found == of->count) return fail_unlisted(s, text, of, listed);
    if (found < i) return tn_prototype_fail(s, text, listed->at, "the %s '%s' is listed twice", of->kind, listed->name);
    tn_host_port port = of->ports[found];
    memmove(&of->ports[i + 1], &of->ports[i], (found - i) * sizeof port);
    of->ports[i] = port;
  }
  return true;
}

/* Tells each parameter where its ports are. `numbers` has room for two for each field. */
static void number_ports(tn_prototype *prototype, size_t *numbers) {
  for (tn_param *param = prototype->params; param <= prototype->result; param++) {
    param->field_inputs = numbers;
    param->field_outputs = numbers + param->type.field_count;
    numbers += 2 * param->type.field_count;
  }
  for (const tn_host_port *port = prototype->inputs; port < prototype->inputs + prototype->input_count; port++)
    port->param->field_inputs[port->field - port->param->type.fields] = port - prototype->inputs;
  for (const tn_host_port *port = prototype->outputs; port < prototype->outputs + prototype->written_count; port++)
    port->param->field_outputs[port->field - port->param->type.fields] = port - prototype->outputs;
  for (tn_param *param = prototype->params; param <= prototype->result; param++) {
    param->first_input = param->field_inputs[0];
    param->first_output = param->field_outputs[0];
  }
}

bool tn_prototype_list_ports(tn_scope *s, tn_arena *arena, tn_prototype *prototype) {
  enum { MOST_PORTS = 1024 };
  const char *text = prototype->text;
  size_t fields = 0, by_value = 0;
  for (const tn_param *param = prototype->params; param <= prototype->result; param++) {
    fields += param->type.field_count;
    if (param->form == TN_FORM_VALUE) by_value += param->type.size;
    if (fields > MOST_PORTS || by_value > TN_MAX_BY_VALUE_BYTES)
      return tn_prototype_fail(s, text, param->at, "a function may have %d fields, and pass %d bytes by value, at most",
                               MOST_PORTS, TN_MAX_BY_VALUE_BYTES);
  }
  tn_host_port *ports = tn_arena_allocate(s, arena, 2 * fields, sizeof *ports);
  size_t *numbers = ports ? tn_arena_zeroed(s, arena, 2 * fields, sizeof *numbers) : NULL;
  if (!numbers) return false;
  side inputs = {"input", ports, 0}, outputs = {"output", ports + fields, 0};
  if (prototype->result->is_output && !add_ports(s, arena, text, prototype->result, &outputs)) return false;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (param->is_input && !param->is_ignored && !add_ports(s, arena, text, param, &inputs)) return false;
    if (param->is_output && !add_ports(s, arena, text, param, &outputs)) return false;
  }
  const tn_port_order *taken = &prototype->input_order, *given = &prototype->output_order;
  if (!put_in_order(s, text, taken, &inputs) || !put_in_order(s, text, given, &outputs)) return false;
  if (taken->at && taken->count < inputs.count)
    return tn_prototype_fail(s, text, taken->at, "the input '%s' is not listed; list it, or fix it with '='",
                             inputs.ports[taken->count].name);
  prototype->inputs = inputs.ports;
  prototype->input_count = inputs.count;
  prototype->outputs = outputs.ports;
  prototype->written_count = outputs.count;
  prototype->output_count = given->at ? given->count : outputs.count;
  number_ports(prototype, numbers);
  return true;
}
