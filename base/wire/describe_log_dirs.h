/* describe_log_dirs: DescribeLogDirs, of which holdfast sends one version. */
#pragma once

#include "base/wire/topic_list.h"

enum {
    DESCRIBE_LOG_DIRS_SENT_VERSION = 1 /* which every Kafka from 2.0 on takes */
};

/* Each partition's `offset` is the size of its log, in bytes. */
struct log_dir {
    int16_t error_code;
    struct topic_list list;
};

struct describe_log_dirs_response {
    struct log_dir *dirs;
    size_t dir_count;
};

void describe_log_dirs_request_encode(const struct topic_list *m, struct buffer *out);
MUST_USE bool describe_log_dirs_response_decode(struct reader *r, struct arena *arena,
                                                struct describe_log_dirs_response *m);
