/* Set up a secure channel: ECDH on P-256, keys from HKDF, and records under AES-GCM. */
#include <string.h>

#include "mbedtls/ecdh.h"
#include "mbedtls/gcm.h"
#include "mbedtls/hkdf.h"
#include "mbedtls/hmac_drbg.h"
#include "mbedtls/sha256.h"
#include "runtime.h"

#define OK(call) CHECK((call) == 0)
#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

static const mbedtls_md_info_t *sha256;
static mbedtls_hmac_drbg_context generator;

/* The first bytes of the answers in FIPS 180-2 and RFC 4231. */
static void known_answers(void) {
    uint8_t sum[32];
    OK(mbedtls_sha256_ret(BYTES("abc"), sum, 0));
    OK(memcmp(sum, "\xba\x78\x16\xbf\x8f\x01\xcf\xea", 8));
    OK(mbedtls_md_hmac(sha256, BYTES("Jefe"), BYTES("what do ya want for nothing?"), sum));
    OK(memcmp(sum, "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e", 8));
}

static void agree(uint8_t secret[32]) {
    int (*random)(void *, uint8_t *, size_t) = mbedtls_hmac_drbg_random;
    mbedtls_ecdh_context server, client;
    uint8_t message[100], other[32];
    const uint8_t *next = message;
    size_t size;
    mbedtls_ecdh_init(&server);
    mbedtls_ecdh_init(&client);
    OK(mbedtls_ecdh_setup(&server, MBEDTLS_ECP_DP_SECP256R1));
    OK(mbedtls_ecdh_make_params(&server, &size, message, sizeof message, random, &generator));
    OK(mbedtls_ecdh_read_params(&client, &next, message + size));
    OK(mbedtls_ecdh_make_public(&client, &size, message, sizeof message, random, &generator));
    OK(mbedtls_ecdh_read_public(&server, message, size));
    OK(mbedtls_ecdh_calc_secret(&server, &size, secret, 32, random, &generator));
    OK(mbedtls_ecdh_calc_secret(&client, &size, other, 32, random, &generator));
    OK(memcmp(secret, other, 32));
    mbedtls_ecdh_free(&server);
    mbedtls_ecdh_free(&client);
}

static void send_records(const uint8_t *key, unsigned bits) {
    mbedtls_gcm_context gcm;
    mbedtls_gcm_init(&gcm);
    OK(mbedtls_gcm_setkey(&gcm, MBEDTLS_CIPHER_ID_AES, key, bits));
    for (size_t size = 1; size < 500; size += 83) {
        uint8_t text[500], sealed[500], opened[500], nonce[12], tag[16];
        sample_text(text, size);
        OK(mbedtls_hmac_drbg_random(&generator, nonce, 12));
        OK(mbedtls_gcm_crypt_and_tag(&gcm, MBEDTLS_GCM_ENCRYPT, size, nonce, 12, BYTES("header"),
                                     text, sealed, 16, tag));
        OK(mbedtls_gcm_auth_decrypt(&gcm, size, nonce, 12, BYTES("header"), tag, 16, sealed,
                                    opened));
        OK(memcmp(text, opened, size));
        CHECK(mbedtls_gcm_auth_decrypt(&gcm, size, nonce, 12, BYTES("other"), tag, 16, sealed,
                                       opened) == MBEDTLS_ERR_GCM_AUTH_FAILED);
        digest(tag, 16);
    }
    mbedtls_gcm_free(&gcm);
}

int main(void) {
    uint8_t secret[32], key[32];
    CHECK(sha256 = mbedtls_md_info_from_type(MBEDTLS_MD_SHA256));
    known_answers();
    mbedtls_hmac_drbg_init(&generator);
    OK(mbedtls_hmac_drbg_seed_buf(&generator, sha256, BYTES("a fixed seed")));
    agree(secret);
    OK(mbedtls_hkdf(sha256, BYTES("salt"), secret, 32, BYTES("records"), key, 32));
    for (unsigned bits = 128; bits <= 256; bits += 64)
        send_records(key, bits);
    mbedtls_hmac_drbg_free(&generator);
    return report();
}
