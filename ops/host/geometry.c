#include "ops/host/geometry.h"
#include <inttypes.h>
#include <string.h>

size_t tn_host_geometry_bytes(const tn_prototype *prototype) {
  return tn_prototype_symbol_count(prototype) * sizeof(tn_cvalue) +
         (prototype->param_count + 1) * sizeof(tn_param_size);
}

tn_host_geometry tn_host_geometry_start(const tn_prototype *prototype, const tn_attrs *attrs, void *block) {
  size_t symbol_count = tn_prototype_symbol_count(prototype);
  tn_cvalue *symbols = block;
  tn_param_size *sizes = (tn_param_size *)(symbols + symbol_count);
  for (size_t i = 0; i < symbol_count; i++) symbols[i].kind = TN_CVALUE_UNKNOWN;
  for (size_t i = 0; i <= prototype->param_count; i++) {
    sizes[i].cell.pointer = NULL;
    sizes[i].bytes = (int64_t)prototype->params[i].type.size;
  }
  return (tn_host_geometry){prototype, attrs, symbols, sizes};
}

static bool evaluate(const tn_host_geometry *geometry, const tn_formula *formula, tn_cvalue *value, tn_fault *fault) {
  return tn_formula_evaluate(formula, geometry->symbols, geometry->attrs, value, fault);
}

static bool solve_fixed(const tn_host_geometry *geometry, const tn_param *param, tn_fault *fault) {
  tn_cvalue *value = &geometry->symbols[param->index];
  tn_param_size *size = &geometry->sizes[param->index];
  if (!evaluate(geometry, param->values, value, fault)) return false;
  if (value->kind == TN_CVALUE_UNKNOWN) return true;
  if (param->form == TN_FORM_STRING) {
    if (value->kind != TN_CVALUE_TEXT || (value->text.length && memchr(value->text.bytes, 0, value->text.length)))
      return tn_fault_set(fault, TN_INVALID_ARGUMENT, "'%s' would be %s, but must be a string with no NUL inside",
                          param->name, TN_CVALUE_TEXT_OF(fault, *value));
    size->bytes = (int64_t)value->text.length + 1;
    return true;
  }
  tn_ctype ctype = param->type.ctype;
  if (value->kind == TN_CVALUE_INTEGER && ctype >= TN_C_INT32 && ctype <= TN_C_UINT64 && !(value->integer >> 31)) {
    size->cell.word = (uint64_t)value->integer;
    return true;
  }
  if (!tn_cvalue_store(*value, ctype, &size->cell, param->name, fault)) return false;
  /* Other formulas read it as the function does: `double h = 1` makes h / 2 a half. */
  if (value->kind != TN_CVALUE_INTEGER || !tn_ctype_is_integer(ctype)) *value = tn_cvalue_load(ctype, &size->cell);
  return true;
}

static bool solve_extent(const tn_host_geometry *geometry, const tn_param *param, int axis, tn_fault *fault) {
  const tn_formula *formula = &param->extents[axis].formula;
  int64_t *dim = &geometry->sizes[param->index].dims[axis];
  tn_cvalue value;
  *dim = TN_UNKNOWN;
  if (!evaluate(geometry, formula, &value, fault)) return false;
  if (value.kind == TN_CVALUE_UNKNOWN) return true;
  if (TN_LIKELY(value.kind == TN_CVALUE_INTEGER && value.integer >= 0 && value.integer <= INT64_MAX)) {
    *dim = (int64_t)value.integer;
    return true;
  }
  if (tn_cvalue_store(value, TN_C_INT64, dim, param->name, fault) && *dim >= 0) return true;
  const char *wrong = "is not a count";
  if (value.kind == TN_CVALUE_INTEGER) wrong = value.integer < 0 ? "is negative" : "overflows";
  return tn_fault_set(fault, TN_INVALID_ARGUMENT, "the extent '%s' of '%s' is %s, which %s", formula->text, param->name,
                      TN_CVALUE_TEXT_OF(fault, value), wrong);
}

static bool solve_size(const tn_host_geometry *geometry, const tn_param *param, tn_fault *fault) {
  tn_param_size *size = &geometry->sizes[param->index];
  int64_t bytes = (int64_t)param->type.size;
  bool is_known = true;
  for (int axis = 0; axis < param->rank; axis++) {
    if (!solve_extent(geometry, param, axis, fault)) return false;
    is_known &= size->dims[axis] >= 0;
    if (is_known && !tn_size_multiply(bytes, size->dims[axis], &bytes))
      return tn_fault_set(fault, TN_LIMIT_EXCEEDED, "the size of '%s' overflows", param->name);
  }
  size->bytes = is_known ? bytes : TN_UNKNOWN;
  return true;
}

static int64_t given_dim(const tn_host_port *port, const tn_tensor *input, int axis) {
  return tn_shape_dim(input->shape, axis - port->rank);
}

/* The input that gives a dimension its value. */
static const char *source_of(const tn_prototype *prototype, const tn_extent *extent) {
  return prototype->dimensions[extent->formula.terms->symbol - prototype->param_count - 1].source->name;
}

static bool check_input(const tn_host_geometry *geometry, const tn_host_port *port, const tn_tensor *input,
                        tn_fault *fault) {
  const tn_param *param = port->param;
  int64_t *dims = geometry->sizes[param->index].dims;
  for (int axis = 0; axis < port->rank; axis++) {
    bool is_fields = axis >= param->rank;
    int64_t given = given_dim(port, input, axis),
            wanted = is_fields ? port->field->dims[axis - param->rank] : dims[axis];
    if (given == wanted || given < 0) continue;
    if (wanted < 0) {
      dims[axis] = given;
    } else if (is_fields || !param->extents[axis].defines) {
      return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                          "input '%s' has shape %s, with %" PRId64 " where its extent '%s' is %" PRId64, port->name,
                          TN_SHAPE_TEXT(input->shape), given,
                          is_fields ? port->field->name : param->extents[axis].formula.text, wanted);
    } else {
      return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                          "input '%s' has shape %s, with %" PRId64 " where its extent '%s' is %" PRId64 " (from '%s')",
                          port->name, TN_SHAPE_TEXT(input->shape), given, param->extents[axis].formula.text, wanted,
                          source_of(geometry->prototype, &param->extents[axis]));
    }
  }
  return true;
}

static bool solve_params(const tn_host_geometry *geometry, bool only_varying, tn_fault *fault) {
  const tn_prototype *prototype = geometry->prototype;
  for (size_t i = 0; i < prototype->fixed_count; i++)
    if (prototype->fixed[i]->is_varying >= only_varying && !solve_fixed(geometry, prototype->fixed[i], fault))
      return false;
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->rank && param->is_varying >= only_varying && !solve_size(geometry, param, fault)) return false;
  return true;
}

bool tn_host_geometry_solve(const tn_host_geometry *geometry, tn_tensor *const *inputs, tn_fault *fault) {
  const tn_prototype *prototype = geometry->prototype;
  size_t input_count = inputs ? prototype->input_count : 0;
  for (size_t i = 0; i < input_count; i++) {
    const tn_host_port *port = &prototype->inputs[i];
    for (int axis = 0; axis < TN_MIN(port->rank, port->param->rank); axis++) {
      const tn_extent *extent = &port->param->extents[axis];
      int64_t given = given_dim(port, inputs[i], axis);
      if (extent->defines && given >= 0 && geometry->symbols[extent->formula.terms->symbol].kind == TN_CVALUE_UNKNOWN)
        geometry->symbols[extent->formula.terms->symbol] = tn_cvalue_integer(given);
    }
  }
  if (!solve_params(geometry, false, fault)) return false;
  for (size_t i = 0; i < input_count; i++)
    if (!check_input(geometry, &prototype->inputs[i], inputs[i], fault)) return false;
  return true;
}

bool tn_host_geometry_update(const tn_host_geometry *geometry, tn_tensor *const *inputs, const char *const *cursors,
                             tn_fault *fault) {
  const tn_prototype *prototype = geometry->prototype;
  for (size_t i = 0; i < prototype->input_count; i++)
    if (tn_param_is_text(prototype->inputs[i].param))
      geometry->symbols[prototype->inputs[i].param->index] = tn_cvalue_text(*(const tn_string *)cursors[i]);
  for (size_t i = 0; i < prototype->dimension_count; i++)
    if (prototype->dimensions[i].is_varying)
      geometry->symbols[prototype->param_count + 1 + i] =
          tn_cvalue_integer(geometry->symbols[prototype->dimensions[i].source->index].text.length);
  if (!solve_params(geometry, true, fault)) return false;
  for (size_t i = 0; i < prototype->input_count; i++) {
    const tn_host_port *port = &prototype->inputs[i];
    const tn_param *param = port->param;
    if (!param->is_varying || !param->rank) continue;
    if (!tn_param_is_text(param)) {
      if (!check_input(geometry, port, inputs[i], fault)) return false;
      continue;
    }
    size_t length = ((const tn_string *)cursors[i])->length;
    if ((int64_t)length != geometry->sizes[param->index].bytes)
      return tn_fault_set(fault, TN_INVALID_ARGUMENT, "the string '%s' has %zu bytes, but its extent '%s' is %" PRId64,
                          port->name, length, param->extents->formula.text, geometry->sizes[param->index].bytes);
  }
  return true;
}

int tn_host_port_dims(const tn_host_port *port, const tn_param_size *size, int64_t *dims) {
  const tn_param *param = port->param;
  for (int axis = 0; axis < port->rank; axis++) {
    if (axis < param->rank)
      dims[axis] = param->extents[axis].reporter ? TN_UNKNOWN : size->dims[axis];
    else
      dims[axis] = port->field->dims[axis - param->rank];
  }
  return port->rank;
}

static bool check_listed(const tn_param *param, size_t count, size_t listed, tn_fault *fault) {
  if (listed == count) return true;
  return tn_fault_set(fault, TN_INVALID_ARGUMENT, "'%s' has %zu elements, but %zu values are given for it", param->name,
                      count, listed);
}

bool tn_host_geometry_element(const tn_host_geometry *geometry, const tn_param *param, size_t index, size_t count,
                              tn_cvalue *value, tn_fault *fault) {
  if (param->is_list)
    return check_listed(param, count, param->value_count, fault) &&
           evaluate(geometry, &param->values[index], value, fault);
  if (!evaluate(geometry, &param->values[0], value, fault)) return false;
  if (value->kind != TN_CVALUE_LIST) return true;
  if (!check_listed(param, count, value->list->count, fault)) return false;
  *value = tn_cvalue_of_attr(value->list, index);
  return true;
}

bool tn_host_geometry_fill(const tn_host_geometry *geometry, const tn_param *param, size_t count, char *to,
                           tn_fault *fault) {
  for (size_t i = 0; i < count; i++) {
    tn_cvalue value = {0};
    if (!tn_host_geometry_element(geometry, param, i, count, &value, fault)) return false;
    if (param->type.ctype == TN_C_CHAR && !param->is_list && value.kind == TN_CVALUE_TEXT && value.text.length <= count)
      value = tn_cvalue_integer(i < value.text.length ? value.text.bytes[i] : 0);
    if (!tn_cvalue_store(value, param->type.ctype, to + i * param->type.size, param->name, fault)) return false;
  }
  return true;
}

static bool same_number(tn_ctype ctype, const char *a, const char *b) {
  tn_ctype part = tn_ctype_part(ctype);
  for (size_t at = 0; at < tn_ctypes[ctype].size; at += tn_ctypes[part].size) {
    tn_cvalue x = tn_cvalue_load(part, a + at), y = tn_cvalue_load(part, b + at);
    if (x.kind == TN_CVALUE_REAL ? x.real != y.real : x.integer != y.integer) return false;
  }
  return true;
}

static bool same_text(tn_string text, tn_cvalue wanted) {
  if (wanted.kind == TN_CVALUE_INTEGER) return text.length == 1 && (uint8_t)text.bytes[0] == wanted.integer;
  return wanted.kind == TN_CVALUE_TEXT && text.length == wanted.text.length &&
         (!text.length || !memcmp(text.bytes, wanted.text.bytes, text.length));
}

bool tn_host_geometry_verify(const tn_host_geometry *geometry, const tn_param *param, const char *data,
                             tn_fault *fault) {
  tn_ctype ctype = param->type.ctype;
  size_t count = ctype == TN_C_CHAR ? 1 : geometry->sizes[param->index].bytes / param->type.size;
  for (size_t i = 0; i < count; i++, data += param->type.size) {
    tn_cvalue wanted = {0};
    tn_ccell cell;
    if (!tn_host_geometry_element(geometry, param, i, count, &wanted, fault)) return false;
    if (ctype == TN_C_CHAR ? same_text(*(const tn_string *)data, wanted)
                           : tn_cvalue_store(wanted, ctype, &cell, param->name, fault) &&
                                 same_number(ctype, data, (const char *)&cell))
      continue;
    tn_cvalue given = ctype == TN_C_CHAR ? tn_cvalue_text(*(const tn_string *)data) : tn_cvalue_load(ctype, data);
    return tn_fault_set(fault, TN_INVALID_ARGUMENT, "input '%s' holds %s where the prototype requires %s", param->name,
                        TN_CVALUE_TEXT_OF(fault, given), TN_CVALUE_TEXT_OF(fault, wanted));
  }
  return true;
}
