#include "runtime/launch/sha256.h"

#include <stdint.h>
#include <string.h>

enum {
    BLOCK = 64
};

struct hash {
    uint32_t state[8];
    unsigned char block[BLOCK];
    uint64_t bytes;
};

/* The fractions of the square roots of the first 8 primes, and of the cube roots of the first 64.
 */
static const struct hash fresh = {.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                            0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static void schedule(const unsigned char *block, uint32_t words[64])
{
    for (size_t i = 0; i < 16; i++, block += 4)
        words[i] = (uint32_t)block[0] << 24 | (uint32_t)(block[1] << 16 | block[2] << 8 | block[3]);
    for (size_t i = 16; i < 64; i++) {
        uint32_t far = words[i - 15];
        uint32_t near = words[i - 2];

        words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
                   (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
}

static void compress(struct hash *hash)
{
    uint32_t words[64];
    uint32_t v[8]; /* the standard's a to h */

    schedule(hash->block, words);
    memcpy(v, hash->state, sizeof v);
    for (size_t i = 0; i < 64; i++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + round_constants[i] + words[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));

        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < 8; i++)
        hash->state[i] += v[i];
}

static void add_byte(struct hash *hash, unsigned char byte)
{
    hash->block[hash->bytes++ % BLOCK] = byte;
    if (hash->bytes % BLOCK == 0)
        compress(hash);
}

/* Adds the last of the data. */
static void finish(struct hash *hash, const unsigned char *data, size_t size, unsigned char *digest)
{
    uint64_t bits = (hash->bytes + size) * 8;

    for (size_t i = 0; i < size; i++)
        add_byte(hash, data[i]);
    add_byte(hash, 0x80);
    while (hash->bytes % BLOCK != BLOCK - sizeof bits)
        add_byte(hash, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(hash, (unsigned char)(bits >> shift));
    for (size_t i = 0; i < CF_SHA256_BYTES; i++)
        digest[i] = (unsigned char)(hash->state[i / 4] >> (24 - i % 4 * 8));
}

void cf_sha256(const void *data, size_t size, unsigned char digest[CF_SHA256_BYTES])
{
    struct hash hash = fresh;

    finish(&hash, data, size, digest);
}

static struct hash start_with_key(const unsigned char key[BLOCK], unsigned char pad)
{
    struct hash hash = fresh;

    for (size_t i = 0; i < BLOCK; i++)
        add_byte(&hash, key[i] ^ pad);
    return hash;
}

void cf_hmac_sha256(const void *key, size_t key_size, const void *data, size_t size,
                    unsigned char digest[CF_SHA256_BYTES])
{
    unsigned char padded[BLOCK] = {0};
    unsigned char inner[CF_SHA256_BYTES];
    struct hash hash;

    if (key_size > BLOCK)
        cf_sha256(key, key_size, padded);
    else
        memcpy(padded, key, key_size);
    hash = start_with_key(padded, 0x36);
    finish(&hash, data, size, inner);
    hash = start_with_key(padded, 0x5c);
    finish(&hash, inner, sizeof inner, digest);
}
