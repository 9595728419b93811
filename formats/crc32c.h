/* CRC-32C, the checksum of TensorFlow's checkpoints and event files. */
#ifndef TENON_FORMATS_CRC32C_H
#define TENON_FORMATS_CRC32C_H

#include <tenon/base.h>

/* Extends `crc`, the checksum of what came before, or 0 at the start. */
uint32_t tn_crc32c(uint32_t crc, const void *bytes, size_t length);

/* The same without the CPU's instruction for it. */
uint32_t tn_crc32c_portable(uint32_t crc, const void *bytes, size_t length);

/* The form in which files hold a checksum. */
static inline uint32_t tn_crc32c_mask(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8u; }

#endif
