/* Hashes of strings, with TensorFlow's bits. */
#include "text.h"

/* Up to eight bytes, the lowest first. */
static uint64_t word_at(tn_string text, size_t at) {
  uint64_t word = 0;
  for (size_t i = TN_MIN(text.length - at, sizeof word); i-- > 0;) word = word << 8 | (uint8_t)text.bytes[at + i];
  return word;
}

/* MurmurHash64A, with TensorFlow's seed. */
static uint64_t first_generation_hash(tn_string text) {
  const uint64_t factor = 0xc6a4a7935bd1e995u;
  uint64_t hash = 0xdecafcaffeu ^ text.length * factor;
  size_t at = 0;
  for (; at + 8 <= text.length; at += 8) {
    uint64_t word = word_at(text, at) * factor;
    hash = (hash ^ (word ^ word >> 47) * factor) * factor;
  }
  if (at < text.length) hash = (hash ^ word_at(text, at)) * factor;
  hash = (hash ^ hash >> 47) * factor;
  return hash ^ hash >> 47;
}

static uint64_t rotate(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

static void sip_rounds(uint64_t v[4], int count) {
  for (int i = 0; i < count; i++) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
  }
}

uint64_t keyed_hash(const int64_t key[2], tn_string text) {
  uint64_t v[4] = {0x736f6d6570736575u, 0x646f72616e646f6du, 0x6c7967656e657261u, 0x7465646279746573u};
  for (int i = 0; i < 4; i++) v[i] ^= (uint64_t)key[i % 2];
  for (size_t at = 0; at <= text.length; at += 8) {
    uint64_t word = word_at(text, at);
    if (at + 8 > text.length) word |= (uint64_t)text.length << 56;
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  sip_rounds(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static tn_status check_buckets(tn_call *call) {
  TN_REQUIRE(call, tn_call_int(call, "num_buckets") >= 1, "num_buckets must be at least 1");
  const tn_attr *key = tn_call_attr(call, "key");
  TN_REQUIRE(call, !key || key->count == 2, "the key must have 2 numbers, not %zu", key->count);
  return tn_check_like_input(call);
}

/* With no `hash`, the attr `key` is for the keyed one. */
static tn_status fill_buckets(tn_call *call, uint64_t (*hash)(tn_string)) {
  const tn_string *texts = tn_input_data(call, 0);
  const tn_attr *key = tn_call_attr(call, "key");
  uint64_t *buckets = tn_call_output(call, 0), bucket_count = (uint64_t)tn_call_int(call, "num_buckets");
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++)
    buckets[i] = (hash ? hash(texts[i]) : keyed_hash(key->as.integers, texts[i])) % bucket_count;
  return TN_OK;
}

static tn_status run_buckets(tn_call *call) { return fill_buckets(call, first_generation_hash); }
static tn_status run_fast_buckets(tn_call *call) { return fill_buckets(call, farm_fingerprint); }
static tn_status run_strong_buckets(tn_call *call) { return fill_buckets(call, NULL); }

static tn_status check_fingerprint(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
  TN_TRY(tn_require_rank(call, 1, 0));
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0), sizeof(uint64_t)));
}

static tn_status run_fingerprint(tn_call *call) {
  const tn_string *method = tn_input_data(call, 1);
  TN_REQUIRE(call, method->length == strlen("farmhash64") && !strcmp(method->bytes, "farmhash64"),
             "the method must be 'farmhash64'");
  tn_shape shape = tn_input_shape(call, 0);
  tn_dtype dtype = tn_tensor_dtype(tn_input(call, 0));
  size_t width = (size_t)tn_dims_product(shape, 1, shape.rank), size = tn_dtype_size(dtype);
  const char *elements = tn_input_data(call, 0);
  if (dtype == TN_STRING) { /* a row of several strings stands for the row of their fingerprints */
    const tn_string *texts = tn_input_data(call, 0);
    size_t count = tn_input_size(call, 0);
    uint64_t *each = tn_call_memory(call, count, sizeof *each);
    if (!each) return tn_call_status(call);
    for (size_t i = 0; i < count; i++) each[i] = farm_fingerprint(texts[i]);
    elements = (const char *)each;
    size = sizeof *each;
  }
  char *results = tn_call_output(call, 0);
  for (size_t row = 0; row < (size_t)shape.dims[0]; row++) {
    const char *bytes = elements + row * width * size;
    uint64_t hash = farm_fingerprint((tn_string){width * size, bytes});
    memcpy(results + row * sizeof hash, dtype == TN_STRING && width == 1 ? bytes : (const char *)&hash, sizeof hash);
  }
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "StringToHashBucket", "string_tensor: string", "output: int64", "num_buckets: int", check_buckets,
              run_buckets),
    TN_OP_ROW(0, "StringToHashBucketFast", "input: string", "output: int64", "num_buckets: int", check_buckets,
              run_fast_buckets),
    TN_OP_ROW(0, "StringToHashBucketStrong", "input: string", "output: int64", "num_buckets: int, key: list(int)",
              check_buckets, run_strong_buckets),
    TN_OP_ROW(0, "Fingerprint", "data: T, method: string", "fingerprint: uint8", "T: {numbers, bool, string}",
              check_fingerprint, run_fingerprint),
};

tn_status register_hash_ops(tn_scope *s) { return tn_pack_register(s, ops, TN_COUNT_OF(ops)); }
