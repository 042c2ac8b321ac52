#include "shadow/login/scram.h"

#include <openssl/hmac.h>

enum {
    ITERATIONS_MIN = 4096,
    ITERATIONS_MAX = 65536,
    DECODED_BYTES_MAX = 768,
};

struct decoded {
    uint8_t bytes[DECODED_BYTES_MAX];
    size_t size;
};

static const EVP_MD *digest_of(const char *mechanism)
{
    if (strcmp(mechanism, "SCRAM-SHA-256") == 0) {
        return EVP_sha256();
    }
    return strcmp(mechanism, "SCRAM-SHA-512") == 0 ? EVP_sha512() : NULL;
}

bool scram_knows(const char *mechanism)
{
    return digest_of(mechanism) != NULL;
}

void scram_init(struct scram *s, const char *mechanism, const char *username, const char *nonce,
                struct buffer *out)
{
    *s = (struct scram){.digest = digest_of(mechanism), .nonce = nonce};
    CHECK(s->digest != NULL);
    buffer_format(&s->transcript, "n=");
    for (const char *c = username; *c != '\0'; c++) {
        buffer_format(&s->transcript, *c == ',' || *c == '=' ? "=%02X" : "%c", *c);
    }
    buffer_format(&s->transcript, ",r=%s", nonce);
    buffer_format(out, "n,,%s", buffer_string(&s->transcript));
}

void scram_fini(struct scram *s)
{
    buffer_fini(&s->transcript);
}

/* The value of the next attribute, or null if that has another name. */
static struct slice take_attribute(struct slice *rest, const char *prefix)
{
    struct slice attribute = rest->data != NULL ? slice_split(rest, ',') : SLICE_NULL;
    return slice_starts_with(attribute, slice_of(prefix)) ? slice_skip(attribute, strlen(prefix))
                                                          : SLICE_NULL;
}

static bool decode_base64(struct slice text, struct decoded *out)
{
    if (text.size == 0 || text.size % 4 != 0 || text.size / 4 * 3 > sizeof out->bytes) {
        return false;
    }
    int size = EVP_DecodeBlock(out->bytes, text.data, (int)text.size);
    if (size != (int)(text.size / 4 * 3)) {
        return false;
    }
    /* OpenSSL counts the padding as data. */
    out->size =
        (size_t)size - (text.data[text.size - 1] == '=') - (text.data[text.size - 2] == '=');
    return true;
}

static void sign(const struct scram *s, const uint8_t *key, struct slice text, uint8_t *out)
{
    CHECK(HMAC(s->digest, key, EVP_MD_get_size(s->digest), text.data, text.size, out, NULL) !=
          NULL);
}

static void append_proof(struct scram *s, const uint8_t *salted_password, struct buffer *out)
{
    int size = EVP_MD_get_size(s->digest);
    uint8_t key[EVP_MAX_MD_SIZE];
    sign(s, salted_password, slice_of("Server Key"), key);
    sign(s, key, buffer_slice(&s->transcript), s->server_signature);

    uint8_t stored_key[EVP_MAX_MD_SIZE];
    uint8_t proof[EVP_MAX_MD_SIZE];
    sign(s, salted_password, slice_of("Client Key"), key);
    CHECK(EVP_Digest(key, (size_t)size, stored_key, NULL, s->digest, NULL) == 1);
    sign(s, stored_key, buffer_slice(&s->transcript), proof);
    for (int i = 0; i < size; i++) {
        proof[i] ^= key[i];
    }
    uint8_t text[2 * EVP_MAX_MD_SIZE];
    EVP_EncodeBlock(text, proof, size);
    buffer_format(out, ",p=%s", (const char *)text);
}

/* `terms` is the challenge from its salt on. */
static void salt_password(const struct scram *s, const char *password, struct slice terms,
                          const struct decoded *salt, int iterations, uint8_t *out)
{
    struct scram_cache unshared = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct scram_cache *cache = s->cache != NULL ? s->cache : &unshared;
    uint8_t hash[EVP_MAX_MD_SIZE] = {0};
    CHECK(EVP_Digest(terms.data, terms.size, hash, NULL, s->digest, NULL) == 1);
    pthread_mutex_lock(&cache->lock);
    if (memcmp(hash, cache->challenge_hash, sizeof hash) != 0) {
        CHECK(PKCS5_PBKDF2_HMAC(password, -1, salt->bytes, (int)salt->size, iterations, s->digest,
                                EVP_MD_get_size(s->digest), cache->salted_password) == 1);
        memcpy(cache->challenge_hash, hash, sizeof hash);
    }
    memcpy(out, cache->salted_password, sizeof cache->salted_password);
    pthread_mutex_unlock(&cache->lock);
}

bool scram_prove(struct scram *s, struct slice challenge, const char *password, struct buffer *out,
                 struct failure *failure)
{
    struct slice rest = challenge;
    struct slice nonce = take_attribute(&rest, "r=");
    struct slice terms = rest;
    struct decoded salt;
    int64_t iterations = 0;
    if (nonce.data == NULL || !decode_base64(take_attribute(&rest, "s="), &salt) ||
        !slice_to_int64(take_attribute(&rest, "i="), &iterations)) {
        return failure_set(failure, "the broker's SCRAM challenge is malformed");
    }
    if (!slice_starts_with(nonce, slice_of(s->nonce)) || nonce.size == strlen(s->nonce)) {
        return failure_set(failure, "the broker's SCRAM nonce does not extend ours");
    }
    if (iterations < ITERATIONS_MIN || iterations > ITERATIONS_MAX) {
        return failure_set(failure, "the broker asks for %lld SCRAM iterations, outside %d to %d",
                           (long long)iterations, ITERATIONS_MIN, ITERATIONS_MAX);
    }

    size_t start = out->size;
    buffer_format(out, "c=biws,r="); /* "n,," in base64: no channel binding */
    buffer_append(out, nonce);
    buffer_append_byte(&s->transcript, ',');
    buffer_append(&s->transcript, challenge);
    buffer_append_byte(&s->transcript, ',');
    buffer_append(&s->transcript, slice_skip(buffer_slice(out), start));

    uint8_t salted_password[EVP_MAX_MD_SIZE];
    salt_password(s, password, terms, &salt, (int)iterations, salted_password);
    append_proof(s, salted_password, out);
    return true;
}

bool scram_verify(const struct scram *s, struct slice message, struct failure *failure)
{
    if (slice_starts_with(message, slice_of("e="))) {
        return failure_set(failure, "the broker says %.*s", SLICE_ARGS(slice_skip(message, 2)));
    }
    struct decoded signature;
    size_t size = (size_t)EVP_MD_get_size(s->digest);
    return (decode_base64(take_attribute(&message, "v="), &signature) && signature.size == size &&
            CRYPTO_memcmp(signature.bytes, s->server_signature, size) == 0) ||
           failure_set(failure, "the broker did not prove that it knows the password");
}
