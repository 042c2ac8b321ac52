#include "base/executor.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "base/check.h"
#include "tests/support/unit.h"

enum {
    FOREVER_MS = 600000
};

/* Hooks and tasks append a letter each, so that a test can assert their order. */
struct executor_trace {
    struct executor *executor;
    char letters[32];
    size_t ticks;
    size_t awaited_tick;
    int timeout_ms;
    struct completion ticked;
};

struct traced_task {
    struct task task;
    struct executor_trace *trace;
    char letter;
};

static void append(struct executor_trace *trace, char letter)
{
    trace->letters[strlen(trace->letters)] = letter;
}

static void run_traced(struct task *task)
{
    const struct traced_task *traced = CONTAINER_OF(task, struct traced_task, task);
    append(traced->trace, traced->letter);
}

static void trace_finish(void *context)
{
    struct executor_trace *trace = context;
    append(trace, 'F');
}

static int count_tick(void *context)
{
    struct executor_trace *trace = context;
    if (++trace->ticks == trace->awaited_tick) {
        completion_signal(&trace->ticked);
    }
    return trace->timeout_ms;
}

static void new_traced(struct executor_trace *trace, int (*tick)(void *context))
{
    completion_init(&trace->ticked);
    trace->executor = executor_new((struct executor_config){
        .name = "test", .context = trace, .tick = tick, .finish = trace_finish});
}

static void stop_and_free(struct executor *e)
{
    executor_stop(e);
    executor_free(e);
}

static void tasks_submitted_before_the_stop_run_in_order_before_finish(void **state)
{
    (void)state;
    struct executor_trace trace = {0};
    new_traced(&trace, NULL);
    struct traced_task early = {.trace = &trace, .letter = 'a'};
    struct traced_task late = {.trace = &trace, .letter = 'b'};
    executor_submit(trace.executor, &early.task, run_traced);
    executor_start(trace.executor);
    executor_submit(trace.executor, &late.task, run_traced);
    stop_and_free(trace.executor);
    assert_string_equal(trace.letters, "abF");
}

static void a_tick_recurs_after_the_time_that_it_returns(void **state)
{
    (void)state;
    struct executor_trace trace = {.awaited_tick = 3, .timeout_ms = 1};
    new_traced(&trace, count_tick);
    executor_start(trace.executor);
    completion_wait(&trace.ticked);
    stop_and_free(trace.executor);
    assert_true(trace.ticks >= 3);
}

static void wake_ups_coalesce_into_one_tick_and_may_follow_the_stop(void **state)
{
    (void)state;
    struct executor_trace trace = {.awaited_tick = 2, .timeout_ms = EXECUTOR_NO_TIMEOUT};
    new_traced(&trace, count_tick);
    executor_wake(trace.executor);
    executor_wake(trace.executor);
    executor_start(trace.executor);
    completion_wait(&trace.ticked);
    executor_stop(trace.executor);
    assert_int_equal(trace.ticks, 2);
    executor_wake(trace.executor);
    executor_free(trace.executor);
}

static int sleep_until_cancelled(void *context)
{
    struct executor_trace *trace = context;
    append(trace, executor_sleep(trace->executor, FOREVER_MS) ? 's' : 'c');
    return EXECUTOR_NO_TIMEOUT;
}

static void a_stop_cancels_a_blocking_call(void **state)
{
    (void)state;
    struct executor_trace trace = {0};
    new_traced(&trace, sleep_until_cancelled);
    assert_true(executor_sleep(trace.executor, 0));
    executor_start(trace.executor);
    executor_stop(trace.executor);
    assert_string_equal(trace.letters, "cF");
    struct pollfd stop = {.fd = executor_stop_fd(trace.executor), .events = POLLIN};
    assert_int_equal(poll(&stop, 1, 0), 1);
    executor_free(trace.executor);
}

static void trace_wait(void *context, int fd, int timeout_ms)
{
    append(context, poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) ? 'w' : '?');
}

static void a_custom_wait_precedes_the_tasks(void **state)
{
    (void)state;
    struct executor_trace trace = {0};
    struct executor *e =
        executor_new((struct executor_config){.context = &trace, .wait = trace_wait});
    struct traced_task task = {.trace = &trace, .letter = 'a'};
    executor_submit(e, &task.task, run_traced);
    executor_run_once(e, FOREVER_MS);
    assert_string_equal(trace.letters, "wa");
    stop_and_free(e);
}

struct named_call {
    struct executor_call call;
    char worked_on[16];
    char replied_on[16];
};

static void name_thread(void *name)
{
    pthread_getname_np(pthread_self(), name, 16);
}

static void work(struct executor_call *call)
{
    name_thread(CONTAINER_OF(call, struct named_call, call)->worked_on);
}

static void reply(struct executor_call *call)
{
    name_thread(CONTAINER_OF(call, struct named_call, call)->replied_on);
}

static void a_call_works_on_the_executor_and_replies_to_the_caller(void **state)
{
    (void)state;
    struct executor *e = executor_new((struct executor_config){.name = "blocking"});
    executor_start(e);
    struct mailbox *replies = mailbox_new();
    struct named_call named = {0};
    executor_call(e, &named.call, work, replies, reply);
    assert_int_equal(mailbox_wait(replies, FOREVER_MS), 1);
    assert_string_equal(named.worked_on, "blocking");
    assert_string_equal(named.replied_on, "executor_test");
    mailbox_free(replies);
    stop_and_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_submitted_before_the_stop_run_in_order_before_finish),
        cmocka_unit_test(a_tick_recurs_after_the_time_that_it_returns),
        cmocka_unit_test(wake_ups_coalesce_into_one_tick_and_may_follow_the_stop),
        cmocka_unit_test(a_stop_cancels_a_blocking_call),
        cmocka_unit_test(a_custom_wait_precedes_the_tasks),
        cmocka_unit_test(a_call_works_on_the_executor_and_replies_to_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
