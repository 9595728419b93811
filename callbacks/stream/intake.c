#include "callbacks/stream/intake.h"
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

enum {
  /* TensorFlow cuts strings by their bytes alone, so a piece of short ones takes up to three times gRPC's limit. */
  DEFAULT_MESSAGE_BYTES = 16 << 20,
  DEFAULT_PIECES = 256,
  DEFAULT_SENDERS = 64,
  DEFAULT_STREAMS = 16,
  DEFAULT_IDLE_SECONDS = 600,
  LEAST_REUSED_BYTES = 64 << 10,
  SCRATCH_MARGIN = 8 << 10,
  /* The most that protobuf-c spends on an honest message is 80 bytes for the two of an empty string. */
  UNPACKED_PER_BYTE = 41
};

static const size_t default_held_bytes = (size_t)2 << 30;

typedef struct tn_held_block {
  atomic_int references; /* a tensor's may be dropped on any thread */
  const tn_context *context;
  size_t capacity;
  alignas(max_align_t) char bytes[];
} block;

tn_status tn_intake_start(tn_intake *intake, tn_scope *s, const tn_receiver_options *given) {
  *intake = (tn_intake){.s = s, .options = *given};
  tn_receiver_options *options = &intake->options;
  if (options->max_senders < 0 || options->max_streams < 0 || !(options->idle_timeout >= 0))
    return tn_fail(s, TN_INVALID_ARGUMENT,
                   "max_senders (%d), max_streams (%d) and idle_timeout (%g) cannot be negative", options->max_senders,
                   options->max_streams, options->idle_timeout);
  if (!options->max_message_bytes) options->max_message_bytes = DEFAULT_MESSAGE_BYTES;
  options->max_message_bytes = TN_MIN(options->max_message_bytes, INT32_MAX);
  if (!options->max_held_bytes) options->max_held_bytes = default_held_bytes;
  options->max_held_bytes = TN_MIN(options->max_held_bytes, SIZE_MAX / 4); /* so that sums of such sizes fit */
  if (!options->max_pieces) options->max_pieces = DEFAULT_PIECES;
  if (!options->max_senders) options->max_senders = DEFAULT_SENDERS;
  if (!options->max_streams) options->max_streams = DEFAULT_STREAMS;
  if (options->idle_timeout == 0) options->idle_timeout = DEFAULT_IDLE_SECONDS;
  return TN_OK;
}

static void release_block(void *user) {
  block *released = user;
  if (released && atomic_fetch_sub(&released->references, 1) == 1) tn_stream_reallocate(released->context, released, 0);
}

static void drop_spare(tn_intake *intake) {
  release_block(intake->spare);
  intake->spare = NULL;
}

void tn_intake_trim(tn_intake *intake) {
  drop_spare(intake);
  tn_stream_free(intake->s, intake->scratch);
  intake->scratch = NULL;
  intake->scratch_capacity = 0;
}

static void adopt(tn_intake *intake, tn_held *held, block *adopted) {
  intake->held_bytes += adopted->capacity - held->capacity;
  *held = (tn_held){adopted, adopted->bytes, held->length, adopted->capacity};
}

static size_t room_left(const tn_intake *intake) { return intake->options.max_held_bytes - intake->held_bytes; }

/* Memory follows the bytes that have come, and not what a sender has announced. */
char *tn_held_extend(tn_intake *intake, tn_held *held, size_t length, size_t most) {
  if (!held->block || length > held->capacity - held->length) {
    size_t allowed = held->capacity + room_left(intake);
    if (length > allowed - held->length) {
      tn_fail(intake->s, TN_LIMIT_EXCEEDED, "the unfinished pieces would pass the limit of %zu bytes (max_held_bytes)",
              intake->options.max_held_bytes);
      return NULL;
    }
    size_t wished = TN_MIN(2 * held->capacity, most), capacity = TN_MAX(held->length + length, TN_MIN(wished, allowed));
    const tn_context *context = tn_scope_context(intake->s);
    block *grown = tn_stream_reallocate(context, held->block, sizeof *grown + capacity);
    if (!grown) {
      tn_stream_fail_memory(intake->s);
      return NULL;
    }
    atomic_init(&grown->references, 1);
    grown->context = context;
    grown->capacity = capacity;
    adopt(intake, held, grown);
  }
  held->length += length;
  return held->bytes + held->length - length;
}

tn_status tn_held_append(tn_intake *intake, tn_held *held, const void *bytes, size_t length, size_t most) {
  char *place = tn_held_extend(intake, held, length, most);
  if (place && length) memcpy(place, bytes, length);
  return place ? TN_OK : tn_stream_failure(intake->s);
}

void tn_held_free(tn_intake *intake, tn_held *held) {
  intake->held_bytes -= held->capacity;
  release_block(held->block);
  *held = (tn_held){0};
}

void tn_held_reuse(tn_intake *intake, tn_held *held, size_t length) {
  block *spare = intake->spare;
  if (!spare || length < LEAST_REUSED_BYTES) return;
  if (atomic_load(&spare->references) == 1 && spare->capacity / 2 <= length && spare->capacity <= room_left(intake)) {
    adopt(intake, held, spare);
    intake->spare = NULL;
  }
  drop_spare(intake);
}

tn_tensor *tn_held_to_tensor(tn_intake *intake, tn_held *held, tn_dtype dtype, tn_shape shape) {
  block *given = held->block;
  if (held->length >= LEAST_REUSED_BYTES) {
    drop_spare(intake);
    intake->spare = given;
    given->references++;
  }
  intake->held_bytes -= held->capacity;
  *held = (tn_held){0};
  return tn_tensor_wrap(intake->s, dtype, shape, given->bytes, given, release_block);
}

static void *allocate_part(void *user, size_t size) {
  tn_intake *intake = user;
  if (size > intake->unpack_budget) return NULL;
  intake->unpack_budget -= size;
  size_t rounded = (size + 8) & ~(size_t)7;
  if (rounded <= intake->scratch_capacity - intake->scratch_used)
    return intake->scratch + (intake->scratch_used += rounded) - rounded;
  void *part = tn_stream_reallocate(tn_scope_context(intake->s), NULL, rounded);
  intake->unpack_lacked_memory |= !part;
  return part;
}

static void free_part(void *user, void *part) {
  tn_intake *intake = user;
  if ((uintptr_t)part - (uintptr_t)intake->scratch >= intake->scratch_capacity) tn_stream_free(intake->s, part);
}

TnStream__Event *tn_intake_unpack(tn_intake *intake, tn_string bytes) {
  size_t wanted = bytes.length + SCRATCH_MARGIN;
  if (wanted > intake->scratch_capacity) {
    tn_stream_free(intake->s, intake->scratch);
    intake->scratch = tn_stream_reallocate(tn_scope_context(intake->s), NULL, wanted);
    intake->scratch_capacity = intake->scratch ? wanted : 0;
  }
  intake->scratch_used = 0;
  intake->unpack_lacked_memory = false;
  intake->unpack_budget = TN_MIN((uint64_t)wanted * UNPACKED_PER_BYTE, wanted + intake->options.max_held_bytes);
  TnStream__Event *event = tn_stream__event__unpack(&(ProtobufCAllocator){allocate_part, free_part, intake},
                                                    bytes.length, (const uint8_t *)bytes.bytes);
  if (!event && intake->unpack_lacked_memory)
    tn_stream_fail_memory(intake->s);
  else if (!event)
    tn_fail(intake->s, TN_DATA_LOSS, "a message of %zu bytes is not an Event, or has too many parts", bytes.length);
  return event;
}

void tn_intake_free_event(tn_intake *intake, TnStream__Event *event) {
  tn_stream__event__free_unpacked(event, &(ProtobufCAllocator){allocate_part, free_part, intake});
}
