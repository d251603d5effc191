// Does the cryptography of SIZE TLS connections with Mbed TLS: an ECDHE exchange and an ECDSA
// signature on P-256, then records under AES-GCM or ChaCha20-Poly1305, and their SHA-256.
#include <mbedtls/chachapoly.h>
#include <mbedtls/ecdh.h>
#include <mbedtls/ecdsa.h>
#include <mbedtls/gcm.h>
#include <mbedtls/sha256.h>

#include "inputs.h"

enum { RECORD = 16384, RECORDS = 16, KEY = 32, NONCE = 12, TAG = 16 };

#define CHECK(call) require((call) == 0, #call)

// Repeatable, and so of no use for real keys.
static int fill_random(void *context, unsigned char *out, size_t size) {
  (void)context;
  for (size_t i = 0; i < size; i++) out[i] = random_below(256);
  return 0;
}

static void handshake(mbedtls_ecdsa_context *identity, uint8_t key[KEY]) {
  mbedtls_ecdh_context server, client;
  uint8_t offer[128], reply[128], hash[32], signature[MBEDTLS_ECDSA_MAX_LEN], client_key[KEY];
  size_t offer_size, reply_size, size;
  const uint8_t *cursor = offer;
  mbedtls_ecdh_init(&server);
  mbedtls_ecdh_init(&client);
  CHECK(mbedtls_ecdh_setup(&server, MBEDTLS_ECP_DP_SECP256R1));
  CHECK(mbedtls_ecdh_make_params(&server, &offer_size, offer, sizeof offer, fill_random, NULL));
  CHECK(mbedtls_sha256_ret(offer, offer_size, hash, 0));
  CHECK(mbedtls_ecdsa_write_signature(identity, MBEDTLS_MD_SHA256, hash, sizeof hash, signature,
                                      &size, fill_random, NULL));
  CHECK(mbedtls_ecdsa_read_signature(identity, hash, sizeof hash, signature, size));
  checksum_bytes(signature, size);
  CHECK(mbedtls_ecdh_read_params(&client, &cursor, offer + offer_size));
  CHECK(mbedtls_ecdh_make_public(&client, &reply_size, reply, sizeof reply, fill_random, NULL));
  CHECK(mbedtls_ecdh_read_public(&server, reply, reply_size));
  CHECK(mbedtls_ecdh_calc_secret(&server, &size, key, KEY, fill_random, NULL));
  CHECK(mbedtls_ecdh_calc_secret(&client, &size, client_key, KEY, fill_random, NULL));
  CHECK(memcmp(key, client_key, KEY));
  mbedtls_ecdh_free(&server);
  mbedtls_ecdh_free(&client);
}

static void transfer(const Buffer *input, const uint8_t key[KEY], int use_aes) {
  static uint8_t sealed[RECORD], opened[RECORD];
  mbedtls_gcm_context gcm;
  mbedtls_chachapoly_context chacha;
  mbedtls_gcm_init(&gcm);
  mbedtls_chachapoly_init(&chacha);
  if (use_aes) CHECK(mbedtls_gcm_setkey(&gcm, MBEDTLS_CIPHER_ID_AES, key, 8 * KEY));
  else CHECK(mbedtls_chachapoly_setkey(&chacha, key));
  for (int record = 0; record < RECORDS; record++) {
    const uint8_t *plain = input->data + record * RECORD;
    size_t size = RECORD - random_skewed(RECORD);
    uint8_t nonce[NONCE] = {record}, tag[TAG], hash[32];
    if (use_aes) {
      CHECK(mbedtls_gcm_crypt_and_tag(&gcm, MBEDTLS_GCM_ENCRYPT, size, nonce, NONCE, NULL, 0, plain,
                                      sealed, TAG, tag));
      CHECK(mbedtls_gcm_auth_decrypt(&gcm, size, nonce, NONCE, NULL, 0, tag, TAG, sealed, opened));
    } else {
      CHECK(mbedtls_chachapoly_encrypt_and_tag(&chacha, size, nonce, NULL, 0, plain, sealed, tag));
      CHECK(mbedtls_chachapoly_auth_decrypt(&chacha, size, nonce, NULL, 0, tag, sealed, opened));
    }
    CHECK(mbedtls_sha256_ret(opened, size, hash, 0));
    checksum_bytes(tag, sizeof tag);
    checksum_bytes(hash, sizeof hash);
  }
  mbedtls_gcm_free(&gcm);
  mbedtls_chachapoly_free(&chacha);
}

int main(int argc, char **argv) {
  int connections = read_arguments(argc, argv);
  Buffer input = make_archive(RECORDS * RECORD);
  mbedtls_ecdsa_context identity;
  mbedtls_ecdsa_init(&identity);
  CHECK(mbedtls_ecdsa_genkey(&identity, MBEDTLS_ECP_DP_SECP256R1, fill_random, NULL));
  for (int i = 0; i < connections; i++) {
    uint8_t key[KEY];
    handshake(&identity, key);
    transfer(&input, key, i % 2);
  }
  checksum_print();
  mbedtls_ecdsa_free(&identity);
  free(input.data);
}
