#include "proxy/admin/process_stats.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"

enum {
    STATM_BYTES_MAX = 256
};

static const struct metric_family build_family = {
    "holdfast_build_info", METRIC_GAUGE, "Always 1; the label is the version.", {"version"}};
static const struct metric_family ready_family = {
    "holdfast_ready", METRIC_GAUGE, "1 while clients can connect, as /readyz says.", {NULL}};
static const struct metric_family suppressed_family = {
    "holdfast_log_suppressed_lines_total",
    METRIC_COUNTER,
    "Log lines that were left out for their rate, or for a slow reader.",
    {NULL}};

/* Prometheus's client libraries all export these, so stock dashboards and alerts know them. */
static const struct metric_family cpu_family = {
    "process_cpu_seconds_total", METRIC_TIME_COUNTER, "CPU time, user and system.", {NULL}};
static const struct metric_family resident_family = {
    "process_resident_memory_bytes", METRIC_GAUGE, "Resident memory.", {NULL}};
static const struct metric_family open_family = {
    "process_open_fds", METRIC_GAUGE, "Open file descriptors.", {NULL}};
static const struct metric_family open_limit_family = {
    "process_max_fds", METRIC_GAUGE, "The limit on open file descriptors.", {NULL}};
static const struct metric_family start_family = {
    "process_start_time_seconds", METRIC_GAUGE, "Unix time of the start.", {NULL}};

static int64_t cpu_us(void)
{
    struct timespec time;
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) == 0);
    return (int64_t)time.tv_sec * 1000 * 1000 + time.tv_nsec / 1000;
}

static int64_t resident_bytes(void)
{
    struct buffer statm = {0};
    struct failure ignored;
    bool was_read = file_read("/proc/self/statm", STATM_BYTES_MAX, &statm, &ignored);
    const char *second_field = was_read ? strchr(buffer_string(&statm), ' ') : NULL;
    int64_t pages = second_field != NULL ? strtoll(second_field, NULL, 10) : -1;
    buffer_fini(&statm);
    return pages * sysconf(_SC_PAGESIZE);
}

/* Since Linux 6.2 the folder's size is the count, which spares a walk over every connection. */
static int64_t open_descriptors(void)
{
    const char *path = "/proc/self/fd";
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > 0) {
        return status.st_size;
    }
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return -1;
    }
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(folder);
    return count - 1; /* the folder's own */
}

static int64_t descriptor_limit(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur : INT64_MAX;
}

void process_stats_measure(const struct context *env, int64_t started_unix_ms, bool is_ready)
{
    static const char *const version = HOLDFAST_VERSION;
    const struct {
        const struct metric_family *family;
        int64_t value; /* negative if it could not be read */
    } readings[] = {
        {&build_family, 1},
        {&ready_family, is_ready},
        {&suppressed_family, (int64_t)log_suppressed(env->log)},
        {&cpu_family, cpu_us()},
        {&resident_family, resident_bytes()},
        {&open_family, open_descriptors()},
        {&open_limit_family, descriptor_limit()},
        {&start_family, started_unix_ms / 1000},
    };
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        if (readings[i].value >= 0) {
            metric_set(metrics_series(env->metrics, readings[i].family, &version),
                       readings[i].value);
        }
    }
}

json_t *process_stats_traffic(struct metrics *metrics)
{
    static const struct {
        const char *member;
        const char *family;
        const char *label;
    } sums[] = {
        {"requests", "holdfast_requests_total", ""},
        {"bytes_to_brokers", "holdfast_relayed_bytes_total", "direction=\"to_broker\""},
        {"bytes_to_clients", "holdfast_relayed_bytes_total", "direction=\"to_client\""},
        {"forced_writes", "holdfast_guard_writes_total", "verdict=\"forced\""},
        {"refused_writes", "holdfast_guard_writes_total", "verdict=\"refused\""},
        {"unheard_failures", "holdfast_unheard_failures_total", ""},
        {"refused_changes", "holdfast_guard_findings_total", "verdict=\"refused\""},
    };
    json_t *traffic = json_object();
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        json_object_set_new(traffic, sums[i].member,
                            json_integer(metrics_sum(metrics, sums[i].family, sums[i].label)));
    }
    return traffic;
}
