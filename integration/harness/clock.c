/*
 * Steps the wall clock of the process that preloads this, and leaves its monotonic clock alone.
 *
 * The file that TEST_CLOCK_STEP names holds the step in seconds, as an int64_t that a test changes
 * in place. Deadlines on the wall clock are stepped back again, since the kernel waits by the true
 * one. libfaketime misses those of C11's cnd_timedwait(), on which librdkafka would hang or spin.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_UPTIME_S = 1000000000 /* a later deadline is on the wall clock */
};

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): libc passes no context */
static const volatile int64_t *step_s;
static int (*true_clock_gettime)(clockid_t, struct timespec *);
static int (*true_cond_timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
static int (*true_cnd_timedwait)(cnd_t *, mtx_t *, const struct timespec *);
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

/* Another library's constructor may ask for the time first. */
__attribute__((constructor)) static void prepare(void)
{
    if (step_s != NULL) {
        return;
    }
    true_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    true_cond_timedwait = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
    true_cnd_timedwait = dlsym(RTLD_NEXT, "cnd_timedwait");
    const char *path = getenv("TEST_CLOCK_STEP");
    int file = path != NULL ? open(path, O_RDONLY) : -1;
    step_s = mmap(NULL, sizeof *step_s, PROT_READ, MAP_SHARED, file, 0);
    if (step_s == MAP_FAILED) {
        abort();
    }
    close(file);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    prepare();
    int result = true_clock_gettime(clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        now->tv_sec += *step_s;
    }
    return result;
}

int timespec_get(struct timespec *now, int base)
{
    return clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return result;
}

time_t time(time_t *now)
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    if (now != NULL) {
        *now = exact.tv_sec;
    }
    return exact.tv_sec;
}

static struct timespec true_deadline(struct timespec deadline)
{
    if (deadline.tv_sec > LONGEST_UPTIME_S) {
        deadline.tv_sec -= *step_s;
    }
    return deadline;
}

int pthread_cond_timedwait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict deadline)
{
    struct timespec until = true_deadline(*deadline);
    return true_cond_timedwait(condition, mutex, &until);
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict deadline)
{
    struct timespec until = true_deadline(*deadline);
    return true_cnd_timedwait(condition, mutex, &until);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
