/* SHA-256 (FIPS 180-4) and HMAC (RFC 2104). */
#ifndef CF_RUNTIME_LAUNCH_SHA256_H
#define CF_RUNTIME_LAUNCH_SHA256_H

#include <stddef.h>

#define CF_SHA256_BYTES 32

void cf_sha256(const void *data, size_t size, unsigned char digest[CF_SHA256_BYTES]);

void cf_hmac_sha256(const void *key, size_t key_size, const void *data, size_t size,
                    unsigned char digest[CF_SHA256_BYTES]);

#endif
