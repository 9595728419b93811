/* The formulas of rows.h. They are the library's own text, so one that is malformed is a fault here. */
#include "executor/base/invariant.h"
#include "formats/onnx/rows.h"
#include <stdlib.h>

enum { MOST_OPERANDS = 8, LONGEST_NAME = 47 };

typedef struct parser {
  tn_onnx *b;
  const char *at;
  tn_list values;
} parser;

/* A number waits for the type of those beside it. */
typedef struct operand {
  tn_tensor *tensor;
  bool is_number;
  double number;
} operand;

static bool take(parser *p, char c) {
  p->at += strspn(p->at, " ");
  if (*p->at != c) return false;
  p->at++;
  return true;
}

static void take_name(parser *p, char name[LONGEST_NAME + 1]) {
  size_t length = strcspn(p->at, "(:");
  TN_ASSERT(length <= LONGEST_NAME && p->at[length]);
  memcpy(name, p->at, TN_MIN(length, LONGEST_NAME));
  name[TN_MIN(length, LONGEST_NAME)] = 0;
  p->at += length + 1;
}

static int64_t take_integer(parser *p) { return strtoll(p->at, (char **)&p->at, 10); }

static tn_tensor *take_vector(parser *p) {
  int64_t items[MOST_OPERANDS];
  int count = 0;
  for (; !take(p, ']') && count < MOST_OPERANDS; take(p, ',')) items[count++] = take_integer(p);
  return tn_onnx_vector(p->b, (tn_shape){count, items});
}

static tn_tensor *apply(tn_onnx *b, const char *op, tn_list inputs) {
  if (!strcmp(op, "Like")) return tn_onnx_cast(b, inputs.items[0], tn_tensor_dtype(inputs.items[1]));
  if (!strcmp(op, "Shape")) return tn_onnx_shape(b, inputs.items[0]);
  if (!strcmp(op, "Size")) return tn_onnx_op(b, op, inputs, TN_ATTRS(tn_attr_type("out_type", TN_INT64)));
  tn_tensor *result = tn_onnx_op(b, op, inputs, TN_NO_ATTRS);
  return strcmp(op, "Rank") ? result : tn_onnx_cast(b, result, TN_INT64);
}

static operand take_operand(parser *p);

static tn_tensor *take_call(parser *p) {
  char op[LONGEST_NAME + 1];
  take_name(p, op);
  operand operands[MOST_OPERANDS];
  tn_tensor *inputs[MOST_OPERANDS] = {0}, *like = p->values.count ? p->values.items[0] : NULL;
  size_t count = 0;
  for (; !take(p, ')') && count < MOST_OPERANDS; take(p, ',')) {
    operands[count] = take_operand(p);
    bool is_condition = !count && !strcmp(op, "SelectV2");
    if (!operands[count].is_number && !is_condition) like = operands[count].tensor;
    count++;
  }
  for (size_t i = 0; i < count; i++)
    inputs[i] = operands[i].is_number ? tn_onnx_number(p->b, like, operands[i].number) : operands[i].tensor;
  return apply(p->b, op, (tn_list){count, inputs});
}

static operand take_operand(parser *p) {
  if (take(p, '$')) {
    size_t index = (size_t)take_integer(p);
    return (operand){.tensor = index < p->values.count ? p->values.items[index] : NULL};
  }
  if (take(p, '#')) return (operand){.tensor = tn_onnx_integer(p->b, take_integer(p))};
  if (take(p, '[')) return (operand){.tensor = take_vector(p)};
  if (*p->at >= 'A' && *p->at <= 'Z') return (operand){.tensor = take_call(p)};
  char attribute[LONGEST_NAME + 1] = "";
  if (take(p, '@')) take_name(p, attribute);
  double number = tn_parse_double(p->b->s->context, p->at, (char **)&p->at);
  return (operand){.is_number = true, .number = *attribute ? tn_onnx_float(p->b, attribute, number) : number};
}

tn_tensor *tn_onnx_formula(tn_onnx *b, const char *text, tn_list values) {
  parser p = {b, text, values};
  operand result = take_operand(&p);
  TN_ASSERT(!*p.at && !result.is_number);
  return result.tensor;
}
