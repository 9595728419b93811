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
WITH_INSTRUCTION static uint32_t add_words(uint32_t crc, const uint8_t *bytes, size_t count) {
  crc = ~crc;
  for (size_t i = 0; i < count; i++) {
    uint64_t word;
    memcpy(&word, bytes + 8 * i, 8);
    crc = add_word(crc, word);
  }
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
