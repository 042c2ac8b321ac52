/*
 * names: a resolver to preload, so that a test decides what a name means and how long that takes.
 *
 * A name that ends in .test has the addresses that the file $TEST_NAMES/NAME lists, and does not
 * exist without that file. While the file says "wait", so does the caller.
 */
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ANSWER_SIZE = 256,
    POLL_INTERVAL_US = 20000
};

typedef int resolver(const char *, const char *, const struct addrinfo *, struct addrinfo **);

static bool read_answer(const char *name, char *answer)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", getenv("TEST_NAMES"), name);
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    bool found = fgets(answer, ANSWER_SIZE, file) != NULL;
    (void)fclose(file);
    return found;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    resolver *real = (resolver *)dlsym(RTLD_NEXT, "getaddrinfo");
    const char *domain = name != NULL ? strrchr(name, '.') : NULL;
    bool numeric_only = req != NULL && (req->ai_flags & AI_NUMERICHOST) != 0;
    if (domain == NULL || strcmp(domain, ".test") != 0 || numeric_only) {
        return real(name, service, req, pai);
    }

    char answer[ANSWER_SIZE];
    while (true) {
        if (!read_answer(name, answer)) {
            return EAI_NONAME;
        }
        if (strcmp(answer, "wait") != 0) {
            break;
        }
        usleep(POLL_INTERVAL_US);
    }

    /* glibc frees a list one entry at a time, so its lists can be joined. */
    *pai = NULL;
    struct addrinfo **end = pai;
    char *rest = answer;
    for (char *address = strsep(&rest, " "); address != NULL; address = strsep(&rest, " ")) {
        if (real(address, service, req, end) == 0) {
            while (*end != NULL) {
                end = &(*end)->ai_next;
            }
        }
    }
    return *pai != NULL ? 0 : EAI_NONAME;
}
