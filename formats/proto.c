#include "formats/proto.h"
#include <string.h>

bool tn_take_varint(tn_bytes *bytes, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
    uint8_t byte = *bytes->at++;
    *value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return true;
  }
  return false;
}

bool tn_take_bytes(tn_bytes *bytes, uint64_t length, tn_bytes *taken) {
  if (length > tn_bytes_left(*bytes)) return false;
  *taken = (tn_bytes){bytes->at, bytes->at + length};
  bytes->at += length;
  return true;
}

bool tn_take_fixed(tn_bytes *bytes, size_t length, uint64_t *value) {
  *value = 0;
  if (length > tn_bytes_left(*bytes)) return false;
  for (size_t i = 0; i < length; i++) *value |= (uint64_t)*bytes->at++ << 8 * i;
  return true;
}

bool tn_take_field(tn_bytes *bytes, tn_field *field) {
  uint64_t tag;
  if (!tn_take_varint(bytes, &tag) || tag < 8 || tag > UINT32_MAX) return false;
  *field = (tn_field){.number = (uint32_t)(tag >> 3), .wire_type = tag & 7, .bytes = {bytes->at, bytes->at}};
  switch (field->wire_type) {
  case PROTOBUF_C_WIRE_TYPE_VARINT: return tn_take_varint(bytes, &field->value);
  case PROTOBUF_C_WIRE_TYPE_64BIT: return tn_take_fixed(bytes, 8, &field->value);
  case PROTOBUF_C_WIRE_TYPE_32BIT: return tn_take_fixed(bytes, 4, &field->value);
  case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
    return tn_take_varint(bytes, &field->value) && tn_take_bytes(bytes, field->value, &field->bytes);
  default: return false;
  }
}

bool tn_proto_is_whole(tn_bytes bytes) {
  for (tn_field field; bytes.at < bytes.end;)
    if (!tn_take_field(&bytes, &field)) return false;
  return true;
}

tn_bytes tn_proto_find(tn_bytes message, uint32_t number) {
  tn_bytes found = {message.at, message.at};
  for (tn_field field; tn_take_field(&message, &field);)
    if (field.number == number) found = field.bytes;
  return found;
}

void tn_put_varint(tn_text *text, uint64_t value) {
  uint8_t bytes[10];
  size_t length = 0;
  for (; value >= 128; value >>= 7) bytes[length++] = (uint8_t)(value | 128);
  bytes[length++] = (uint8_t)value;
  tn_text_append(text, bytes, length);
}

void tn_put_fixed(tn_text *text, size_t length, uint64_t value) {
  uint8_t bytes[8];
  for (size_t i = 0; i < length; i++) bytes[i] = (uint8_t)(value >> 8 * i);
  tn_text_append(text, bytes, length);
}

/* protobuf-c merges a message that is given many times in quadratic time and space, so unpacking has a budget. The
 * most that an honest message needs is a whole struct for each two bytes. */
enum { BUDGET_PER_BYTE = 256, LEAST_BUDGET = 4096 };

typedef struct unpacking {
  tn_scope *s;
  tn_arena *arena;
  size_t budget;
  bool is_out_of_memory;
} unpacking;

static void *allocate_for_message(void *user, size_t size) {
  unpacking *state = user;
  if (size > state->budget) return NULL;
  state->budget -= size;
  void *block = tn_arena_allocate(state->s, state->arena, size, 1);
  state->is_out_of_memory |= !block;
  return block;
}

static void leave_to_arena(void *user, void *block) {
  (void)user;
  (void)block;
}

void *tn_proto_unpack(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes) {
  size_t length = tn_bytes_left(bytes);
  unpacking state = {.s = s, .arena = arena};
  if (!tn_size_multiply(length + LEAST_BUDGET, BUDGET_PER_BYTE, &state.budget)) state.budget = SIZE_MAX;
  ProtobufCAllocator allocator = {allocate_for_message, leave_to_arena, &state};
  void *message = length <= INT32_MAX ? protobuf_c_message_unpack(type, &allocator, length, bytes.at) : NULL;
  if (state.is_out_of_memory) return NULL;
  if (!message) tn_fail(s, TN_DATA_LOSS, "a %s message of %zu bytes is damaged", type->short_name, length);
  return message;
}

/* Rewrites the length that stands before a field's contents, in as many bytes as it had. */
static void set_length(uint8_t *contents, size_t length) {
  uint8_t *at = contents - 1;
  while (at[-1] >= 128) at--; /* the tag's last byte stops this */
  for (; at < contents; at++, length >>= 7) *at = (uint8_t)(length & 127) | (at + 1 < contents ? 128 : 0);
}

void *tn_proto_unpack_without(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes,
                              const tn_bytes *path, size_t depth) {
  tn_bytes cut = path[depth - 1];
  size_t before = (size_t)(cut.at - bytes.at), after = (size_t)(bytes.end - cut.end);
  uint8_t *copy = tn_allocate(s, before + after, 1);
  if (!copy) return NULL;
  memcpy(copy, bytes.at, before);
  memcpy(copy + before, cut.end, after);
  for (size_t i = 0; i < depth; i++)
    set_length(copy + (path[i].at - bytes.at), tn_bytes_left(path[i]) - tn_bytes_left(cut));
  void *message = tn_proto_unpack(s, arena, type, (tn_bytes){copy, copy + before + after});
  tn_free(s->context, copy);
  return message;
}

void *tn_proto_new(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type) {
  void *message = tn_arena_allocate(s, arena, 1, type->sizeof_message);
  if (message) protobuf_c_message_init(type, message);
  return message;
}

void *tn_proto_new_list(tn_scope *s, tn_arena *arena, const ProtobufCMessageDescriptor *type, size_t count) {
  void **list = tn_arena_allocate(s, arena, count, sizeof *list);
  for (size_t i = 0; list && i < count; i++) {
    list[i] = tn_proto_new(s, arena, type);
    if (!list[i]) return NULL;
  }
  return list;
}

typedef struct text_buffer {
  ProtobufCBuffer base;
  tn_text *text;
} text_buffer;

static void append_to_text(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes) {
  if (length) tn_text_append(((text_buffer *)buffer)->text, bytes, length);
}

tn_status tn_proto_pack(tn_scope *s, const void *message, tn_text *out) {
  size_t size = protobuf_c_message_get_packed_size(message);
  if (size > INT32_MAX)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "a message of %zu bytes is past the 2 GiB that protocol buffers allow", size);
  text_buffer buffer = {{append_to_text}, out};
  protobuf_c_message_pack_to_buffer(message, &buffer.base);
  return tn_text_status(s, out);
}
