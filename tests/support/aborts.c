#include "tests/support/aborts.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/unit.h"

void assert_aborts(void (*action)(void), const char *words)
{
    int output = memfd_create("stderr", 0);
    pid_t child = fork();
    assert_true(output >= 0 && child >= 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        dup2(output, STDERR_FILENO);
        action();
        _exit(0);
    }
    int status = 0;
    char said[1024] = "";
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(pread(output, said, sizeof said - 1, 0) >= 0);
    close(output);
    assert_contains(said, words);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
