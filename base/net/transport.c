#include "base/net/transport.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/net/handshake_queue.h"
#include "base/net/tls.h"

enum {
    TLS_READ_AHEAD_BYTES = 64 * 1024
};

static void on_event(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    struct transport *t = context;
    /* Under TLS, a read can have been waiting for room to write. */
    t->readable |= (events & EV_READ) != 0 || t->tls != NULL;
    t->writable |= (events & EV_WRITE) != 0;
    t->on_ready(t->context);
}

void transport_open(struct transport *t, struct event_base *base, int fd,
                    void (*on_ready)(void *context), void *context)
{
    *t = (struct transport){.fd = fd, .on_ready = on_ready, .context = context};
    t->read_event = event_new(base, fd, EV_READ | EV_PERSIST, on_event, t);
    CHECK(t->read_event != NULL);
}

void transport_close(struct transport *t)
{
    if (!transport_is_open(t)) {
        return;
    }
    handshake_queue_leave(t);
    event_free(t->read_event);
    if (t->write_event != NULL) {
        event_free(t->write_event);
    }
    SSL_free(t->tls);
    close(t->fd);
    *t = (struct transport){0};
}

void transport_watch(struct transport *t)
{
    if (!transport_is_open(t)) {
        return;
    }
    if (t->watches_reads == t->readable) {
        t->watches_reads = !t->readable;
        CHECK((t->readable ? event_del(t->read_event) : event_add(t->read_event, NULL)) == 0);
    }
    if (!t->writable && t->write_event == NULL) {
        t->write_event =
            event_new(event_get_base(t->read_event), t->fd, EV_WRITE | EV_PERSIST, on_event, t);
        CHECK(t->write_event != NULL && event_add(t->write_event, NULL) == 0);
    } else if (t->writable && t->write_event != NULL) {
        event_free(t->write_event);
        t->write_event = NULL;
    }
}

void transport_secure(struct transport *t, SSL_CTX *context)
{
    t->tls = SSL_new(context);
    CHECK(t->tls != NULL && SSL_set_fd(t->tls, t->fd) == 1);
    if (SSL_is_server(t->tls)) {
        SSL_set_accept_state(t->tls);
    } else {
        SSL_set_connect_state(t->tls);
    }
}

static enum io_result tls_outcome(struct transport *t, int returned, struct failure *failure)
{
    int system_error = errno;
    switch (SSL_get_error(t->tls, returned)) {
    case SSL_ERROR_WANT_READ:
        t->readable = false;
        return IO_BLOCKED;
    case SSL_ERROR_WANT_WRITE:
        t->writable = false;
        return IO_BLOCKED;
    case SSL_ERROR_ZERO_RETURN:
        failure_set(failure, "the peer closed the connection");
        return IO_ENDED;
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        failure_set(failure, "%s",
                    system_error != 0 ? strerror(system_error) : "the peer closed the connection");
        return IO_FAILED;
    default:
        tls_failure(t->tls, failure);
        return IO_TLS_FAILED;
    }
}

enum io_result transport_handshake(struct transport *t, struct loop *loop, struct failure *failure)
{
    if (!t->has_turn) {
        if (!transport_awaits_turn(t)) {
            handshake_queue_join(loop->handshakes, t);
        }
        t->readable = t->writable = true; /* so that the loop does not watch it meanwhile */
        return IO_BLOCKED;
    }
    t->has_turn = false;
    errno = 0;
    int returned = SSL_do_handshake(t->tls);
    if (returned != 1) {
        t->readable = false;
        return tls_outcome(t, returned, failure);
    }
    t->readable = true; /* the first bytes may have come with the handshake's last */
    return IO_DONE;
}

void transport_reset_at_close(struct transport *t)
{
    const struct linger at_once = {.l_onoff = 1};
    (void)setsockopt(t->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

uint32_t transport_round_trip_us(const struct transport *t)
{
    struct tcp_info info = {0};
    (void)getsockopt(t->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_min_rtt != UINT32_MAX ? info.tcpi_min_rtt : 0;
}

bool transport_has_buffered(const struct transport *t)
{
    return t->tls != NULL && SSL_has_pending(t->tls) == 1;
}

static enum io_result read_tls(struct transport *t, uint8_t *room, size_t room_size, size_t *size,
                               struct failure *failure)
{
    /* What OpenSSL reads ahead is outside the budget, so it is kept to a part of what is asked. */
    SSL_set_default_read_buffer_len(
        t->tls, room_size / 2 >= TLS_READ_AHEAD_BYTES ? TLS_READ_AHEAD_BYTES : 0);
    while (*size < room_size) {
        size_t got = 0;
        int returned = SSL_read_ex(t->tls, room + *size, room_size - *size, &got);
        if (returned != 1) {
            enum io_result result = tls_outcome(t, returned, failure);
            t->readable &= result != IO_BLOCKED;
            return *size > 0 ? IO_DONE : result; /* an end shows again at the next try */
        }
        *size += got;
        if (got < SSL3_RT_MAX_PLAIN_LENGTH && *size < room_size && !transport_has_buffered(t)) {
            t->readable = false; /* a short record is likely the last for now */
            break;
        }
    }
    return IO_DONE;
}

enum io_result transport_read(struct transport *t, uint8_t *room, size_t room_size, size_t *size,
                              struct failure *failure)
{
    *size = 0;
    if (t->tls != NULL) {
        return read_tls(t, room, room_size, size, failure);
    }
    ssize_t got = recv(t->fd, room, room_size, 0);
    if (got > 0) {
        *size = (size_t)got;
        t->readable = *size == room_size;
        return IO_DONE;
    }
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
        t->readable = false;
        return IO_BLOCKED;
    }
    failure_set(failure, "%s", got == 0 ? "the peer closed the connection" : strerror(errno));
    return got == 0 ? IO_ENDED : IO_FAILED;
}

static bool write_records(struct transport *t, struct slice bytes, size_t *written)
{
    while (*written < bytes.size) {
        size_t sent = 0;
        int returned = SSL_write_ex(t->tls, bytes.data + *written, bytes.size - *written, &sent);
        if (returned != 1) {
            struct failure unused;
            return tls_outcome(t, returned, &unused) == IO_BLOCKED;
        }
        *written += sent;
    }
    return true;
}

static void cork(const struct transport *t, int is_corked)
{
    (void)setsockopt(t->fd, IPPROTO_TCP, TCP_CORK, &is_corked, sizeof is_corked);
}

/* OpenSSL writes each record by itself, which would cost a packet and a wake-up for each. */
static bool write_tls(struct transport *t, struct slice bytes, size_t *written)
{
    if (bytes.size <= SSL3_RT_MAX_PLAIN_LENGTH) {
        return write_records(t, bytes, written);
    }
    cork(t, 1);
    bool is_alive = write_records(t, bytes, written);
    cork(t, 0);
    return is_alive;
}

bool transport_write(struct transport *t, struct slice bytes, bool more, size_t *written)
{
    *written = 0;
    if (t->tls != NULL) {
        return write_tls(t, bytes, written);
    }
    ssize_t sent = send(t->fd, bytes.data, bytes.size, MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        return false;
    }
    *written = sent > 0 ? (size_t)sent : 0;
    t->writable = *written == bytes.size;
    return true;
}

void transport_shut(struct transport *t)
{
    if (t->tls != NULL && SSL_is_init_finished(t->tls)) {
        (void)SSL_shutdown(t->tls);
        ERR_clear_error();
    }
    (void)shutdown(t->fd, SHUT_WR);
}
