#include "base/net/call_ctx.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/mem.h"

struct call_ctx call_ctx_within(uint64_t timeout_ms, int stop_fd)
{
    return (struct call_ctx){.deadline_ms = clock_monotonic_ms() + timeout_ms, .stop_fd = stop_fd};
}

uint64_t call_ctx_now_ms(const struct call_ctx *ctx)
{
    return ctx->on_tick != NULL ? ctx->waited_ms : clock_monotonic_ms();
}

bool call_ctx_fail(struct call_ctx *ctx, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure next = failure_of(format, arguments);
    va_end(arguments);
    ctx->error_kind = kind;
    ctx->failure = next;
    return false;
}

bool call_ctx_check_stop(struct call_ctx *ctx)
{
    return poll(&(struct pollfd){.fd = ctx->stop_fd, .events = POLLIN}, 1, 0) <= 0 ||
           call_ctx_fail(ctx, ERROR_KIND_CANCELLED, "holdfast is stopping");
}

bool call_ctx_wait(struct call_ctx *ctx, int fd, short events, const char *awaited)
{
    for (uint64_t now_ms; (now_ms = call_ctx_now_ms(ctx)) < ctx->deadline_ms;) {
        uint64_t wait_ms = ctx->on_tick != NULL ? CALL_CTX_TICK_MS : ctx->deadline_ms - now_ms;
        struct pollfd fds[] = {{.fd = ctx->stop_fd, .events = POLLIN},
                               {.fd = fd, .events = events}};
        if (poll(fds, COUNT_OF(fds), wait_ms < INT32_MAX ? (int)wait_ms : INT32_MAX) < 0 &&
            errno != EINTR) {
            return call_ctx_fail(ctx, ERROR_KIND_OTHER, "%s", strerror(errno));
        }
        if (fds[0].revents != 0) {
            return call_ctx_fail(ctx, ERROR_KIND_CANCELLED, "holdfast is stopping");
        }
        if (fds[1].revents != 0) {
            return true;
        }
        if (ctx->on_tick != NULL) {
            ctx->waited_ms += CALL_CTX_TICK_MS;
            if (!ctx->on_tick(ctx)) {
                ctx->error_kind = ERROR_KIND_CANCELLED;
                return false;
            }
        }
    }
    return call_ctx_fail(ctx, ERROR_KIND_TIMED_OUT, "timed out waiting for %s", awaited);
}

bool call_ctx_pause(const struct call_ctx *ctx, uint64_t pause_ms)
{
    struct call_ctx pause = call_ctx_within(pause_ms, ctx->stop_fd);
    return pause.deadline_ms <= ctx->deadline_ms && !call_ctx_wait(&pause, -1, 0, "") &&
           pause.error_kind == ERROR_KIND_TIMED_OUT;
}
