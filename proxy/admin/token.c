#include "proxy/admin/token.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/random.h"

enum {
    LENGTH_MIN = 16,
    NEW_LENGTH = 64,
    FILE_BYTES_MAX = 4096,
};

static char *path_in(const char *state_dir)
{
    return mem_format("%s/admin.token", state_dir);
}

static bool read_file(struct token *token, const char *path, const char *advice,
                      struct failure *failure)
{
    struct buffer file = {0};
    bool ok = file_read(path, FILE_BYTES_MAX, &file, failure);
    const char *text = buffer_string(&file);
    size_t length = 0;
    while (isgraph((unsigned char)text[length])) {
        length++;
    }
    bool is_one_word = length + strspn(text + length, " \r\n") == file.size;
    if (ok && (!is_one_word || length < LENGTH_MIN || length >= TOKEN_SIZE)) {
        ok = failure_set(failure, "%s must hold one word of %d to %d characters; %s", path,
                         LENGTH_MIN, TOKEN_SIZE - 1, advice);
    }
    *token = (struct token){0};
    memcpy(token->text, text, ok ? length : 0);
    buffer_fini(&file);
    return ok;
}

bool token_read(struct token *token, const char *state_dir, struct failure *failure)
{
    char *path = path_in(state_dir);
    bool ok = read_file(token, path, "if it is deleted, serve makes a new one", failure);
    free(path);
    return ok;
}

bool token_establish(struct token *token, const char *state_dir, const char *given,
                     struct failure *failure)
{
    if (given == NULL) {
        random_hex(token->text, NEW_LENGTH + 1);
    } else if (!read_file(token, given, "openssl rand -hex 32 makes one", failure)) {
        return failure_wrap(failure, "admin_token_file");
    }
    char *path = path_in(state_dir);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool ok = true;
    if (given != NULL || (!exists && errno == ENOENT)) {
        char *line = mem_format("%s\n", token->text);
        ok = file_replace(path, slice_of(line), failure);
        free(line);
    } else if (exists && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0 &&
               chmod(path, S_IRUSR | S_IWUSR) != 0) {
        ok = failure_set(failure, "others can read %s, and its mode cannot be changed: %s", path,
                         strerror(errno));
    }
    free(path);
    return ok && token_read(token, state_dir, failure);
}

bool token_matches(const struct token *token, const char *offered)
{
    struct token padded = {0};
    size_t length = strlen(offered);
    if (length < LENGTH_MIN || length >= TOKEN_SIZE) {
        return false;
    }
    memcpy(padded.text, offered, length);
    return CRYPTO_memcmp(padded.text, token->text, TOKEN_SIZE) == 0;
}
