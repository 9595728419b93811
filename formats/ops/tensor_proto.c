/* A tensor to and from the bytes of a TensorProto. */
#include "formats/tensorflow/tensor_proto.h"
#include "formats/ops/register.h"

static tn_status check_parse(tn_call *call) { return tn_require_rank(call, 0, 0); }

static tn_status run_parse(tn_call *call) {
  const tn_string *serialized = call->inputs[0]->data;
  const uint8_t *start = (const uint8_t *)serialized->bytes;
  const TnPb__Tensor *proto = tn_proto_unpack(call->scope, call->arena, &tn_pb__tensor__descriptor,
                                              (tn_bytes){start, start + serialized->length});
  if (!proto) return tn_call_status(call);
  tn_dtype held = tn_dtype_from_proto((int)proto->dtype), wanted = tn_call_output_dtype(call, 0);
  TN_REQUIRE(call, held == wanted, "the bytes hold a tensor of %s, not %s", tn_dtype_name(held), tn_dtype_name(wanted));
  return tn_call_give(call, 0, tn_tensor_from_proto(call->scope, proto, NULL));
}

static tn_status run_serialize(tn_call *call) {
  const TnPb__Tensor *proto = tn_tensor_to_proto(call->scope, call->arena, call->inputs[0]);
  if (!proto) return tn_call_status(call);
  tn_text bytes = {.context = call->scope->context};
  tn_strings result = {0};
  tn_status status = tn_proto_pack(call->scope, proto, &bytes);
  if (!status) status = tn_strings_add(call, &result, bytes.bytes, bytes.length);
  tn_text_free(&bytes);
  return status ? status : tn_give_strings(call, 0, TN_SCALAR, &result);
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "ParseTensor", "serialized: string", "output: out_type",
              "out_type: {numbers, bool, string}", check_parse, run_parse),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "SerializeTensor", "tensor: T", "serialized: string", "T: {numbers, bool, string}",
              tn_check_scalars, run_serialize),
};

tn_status tn_register_tensor_proto_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
