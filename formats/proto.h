/* Protocol buffers: protobuf-c on the context's allocator, and the wire format. */
#ifndef TENON_FORMATS_PROTO_H
#define TENON_FORMATS_PROTO_H

#include "executor/tensor/tensor.h"
#include <protobuf-c/protobuf-c.h>

/* Bytes that are being read: taking from them moves `at`. */
typedef struct tn_bytes {
  const uint8_t *at, *end;
} tn_bytes;

static inline size_t tn_bytes_left(tn_bytes bytes) { return (size_t)(bytes.end - bytes.at); }

/* Each is false if the bytes end too soon or are malformed. */
bool tn_take_varint(tn_bytes *bytes, uint64_t *value);
bool tn_take_bytes(tn_bytes *bytes, uint64_t length, tn_bytes *taken);
bool tn_take_fixed(tn_bytes *bytes, size_t length, uint64_t *value);

/* One field of a message, for reading a large one piece by piece. */
typedef struct tn_field {
  uint32_t number;
  ProtobufCWireType wire_type;
  uint64_t value;
  tn_bytes bytes; /* empty unless the field is length-prefixed */
} tn_field;

bool tn_take_field(tn_bytes *bytes, tn_field *field);

/* Whether the bytes are a whole number of fields. */
bool tn_proto_is_whole(tn_bytes bytes);

/* The bytes of the last field with that number; empty if there is none. */
tn_bytes tn_proto_find(tn_bytes message, uint32_t number);

void tn_put_varint(tn_text *text, uint64_t value);
void tn_put_fixed(tn_text *text, size_t length, uint64_t value);

/* A message that lives in `arena`; or NULL, with TN_DATA_LOSS if the bytes are not one. Any message in it may be NULL;
 * strings never are. */
void *tn_proto_unpack(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes);

/* The same without copying one field of bytes, which comes out empty. `path` has the contents of the fields that it
 * lies in, from the outermost on, and last its own. */
void *tn_proto_unpack_without(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes,
                              const tn_bytes *path, size_t depth);

/* An empty message in `arena`; and an array of pointers to `count` of them. TN_PROTO_NEW(s, arena, tensor). */
void *tn_proto_new(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type);
void *tn_proto_new_list(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, size_t count);
#define TN_PROTO_NEW(s, arena, type) tn_proto_new(s, arena, &tn_pb__##type##__descriptor)
#define TN_PROTO_NEW_LIST(s, arena, type, count) tn_proto_new_list(s, arena, &tn_pb__##type##__descriptor, count)

/* Appends a message's bytes. Refuses one of 2 GiB or more, which no reader takes. */
tn_status tn_proto_pack(tn_scope *s, const void *message, tn_text *out);

#endif
