#include "base/mailbox.h"

#include <poll.h>
#include <pthread.h>

#include "base/mem.h"
#include "tests/support/unit.h"

enum {
    POSTERS = 4,
    LETTERS = 2000
};

struct poster {
    struct mailbox *mailbox;
    pthread_t thread;
    int received;
};

struct letter {
    struct task task;
    struct poster *from;
    int number;
};

static bool is_readable(const struct mailbox *m)
{
    return poll(&(struct pollfd){.fd = mailbox_fd(m), .events = POLLIN}, 1, 0) == 1;
}

static void receive(struct task *task)
{
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    assert_int_equal(letter->number, letter->from->received++);
    free(letter);
}

static void *post_letters(void *argument)
{
    struct poster *poster = argument;
    for (int i = 0; i < LETTERS; i++) {
        struct letter *letter = mem_alloc(sizeof *letter);
        *letter = (struct letter){.from = poster, .number = i};
        mailbox_post(poster->mailbox, &letter->task, receive);
    }
    return NULL;
}

static void each_threads_tasks_run_once_and_in_order(void **state)
{
    (void)state;
    struct mailbox *m = mailbox_new();
    struct poster posters[POSTERS];
    for (int i = 0; i < POSTERS; i++) {
        posters[i] = (struct poster){.mailbox = m};
        assert_int_equal(pthread_create(&posters[i].thread, NULL, post_letters, &posters[i]), 0);
    }
    for (size_t total = 0; total < (size_t)POSTERS * LETTERS;) {
        size_t count = mailbox_wait(m, 60000);
        assert_true(count > 0);
        total += count;
    }
    for (int i = 0; i < POSTERS; i++) {
        pthread_join(posters[i].thread, NULL);
        assert_int_equal(posters[i].received, LETTERS);
    }
    assert_false(is_readable(m));
    mailbox_free(m);
}

static void post_again_once(struct task *task)
{
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    if (letter->number++ == 0) {
        mailbox_post(letter->from->mailbox, task, post_again_once);
    }
}

static void a_task_posted_by_a_task_waits_for_the_next_run(void **state)
{
    (void)state;
    struct mailbox *m = mailbox_new();
    struct letter letter = {.from = &(struct poster){.mailbox = m}};
    assert_false(is_readable(m));
    mailbox_post(m, &letter.task, post_again_once);
    for (int run = 1; run <= 2; run++) {
        assert_true(is_readable(m));
        assert_int_equal(mailbox_run(m), 1);
        assert_int_equal(letter.number, run);
    }
    assert_false(is_readable(m));
    assert_int_equal(mailbox_wait(m, 1), 0);
    mailbox_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_threads_tasks_run_once_and_in_order),
        cmocka_unit_test(a_task_posted_by_a_task_waits_for_the_next_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
