#include "formats/crc32c.h"
#include <string.h>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#define SHIFT(crc) ((crc) >> 1 ^ ((crc)&1 ? 0x82f63b78u : 0))
#define NIBBLE(n) SHIFT(SHIFT(SHIFT(SHIFT(n##u))))

uint32_t tn_crc32c_portable(uint32_t crc, const void *bytes, size_t length) {
  static const uint32_t nibbles[16] = {NIBBLE(0),  NIBBLE(1),  NIBBLE(2),  NIBBLE(3), NIBBLE(4),  NIBBLE(5),
                                       NIBBLE(6),  NIBBLE(7),  NIBBLE(8),  NIBBLE(9), NIBBLE(10), NIBBLE(11),
                                       NIBBLE(12), NIBBLE(13), NIBBLE(14), NIBBLE(15)};
  crc = ~crc;
  for (size_t i = 0; i < length; i++) {
    crc ^= ((const uint8_t *)bytes)[i];
    crc = crc >> 4 ^ nibbles[crc & 15];
    crc = crc >> 4 ^ nibbles[crc & 15];
  }
  return ~crc;
}

#if defined(__x86_64__)
#define HAS_INSTRUCTION __builtin_cpu_supports("sse4.2")
__attribute__((target("sse4.2"))) static inline uint32_t add_word(uint32_t crc, uint64_t word) {
  return (uint32_t)__builtin_ia32_crc32di(crc, word);
}
#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#elif defined(__aarch64__)
#define HAS_INSTRUCTION (getauxval(AT_HWCAP) & HWCAP_CRC32)
static inline uint32_t add_word(uint32_t crc, uint64_t word) {
  __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
#define WITH_INSTRUCTION
#endif

#ifdef HAS_INSTRUCTION
enum { LANE_WORDS = 512 };

/* What a lane of zero bytes makes of `crc`: its product with x to the power of a lane's bits. */
static uint32_t skip_lane(uint32_t crc) {
  uint32_t product = 0;
  for (uint32_t power = 0x35d73a62u; power; power <<= 1, crc = SHIFT(crc)) product ^= power >> 31 ? crc : 0;
  return product;
}

static inline uint64_t word_at(const uint8_t *bytes, size_t index) {
  uint64_t word;
  memcpy(&word, bytes + 8 * index, 8);
  return word;
}

/* The instruction takes three cycles, but one can start in each, so long runs are summed in three lanes. */
WITH_INSTRUCTION static uint32_t add_words(uint32_t crc, const uint8_t *bytes, size_t count) {
  crc = ~crc;
  size_t at = 0;
  for (; count - at >= 3 * LANE_WORDS; at += 2 * LANE_WORDS) {
    uint32_t second = 0, third = 0;
    for (size_t end = at + LANE_WORDS; at < end; at++) {
      crc = add_word(crc, word_at(bytes, at));
      second = add_word(second, word_at(bytes, at + LANE_WORDS));
      third = add_word(third, word_at(bytes, at + 2 * LANE_WORDS));
    }
    crc = skip_lane(skip_lane(crc) ^ second) ^ third;
  }
  for (; at < count; at++) crc = add_word(crc, word_at(bytes, at));
  return ~crc;
}
#endif

uint32_t tn_crc32c(uint32_t crc, const void *bytes, size_t length) {
#ifdef HAS_INSTRUCTION
  if (length >= 8 && HAS_INSTRUCTION)
    return tn_crc32c_portable(add_words(crc, bytes, length / 8), (const uint8_t *)bytes + length / 8 * 8, length % 8);
#endif
  return tn_crc32c_portable(crc, bytes, length);
}
