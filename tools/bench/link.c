#include "tools/bench/link.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/wire/header.h"

struct link *link_new(int fd, SSL_CTX *context)
{
    struct link *link = mem_alloc(sizeof *link);
    link->fd = fd;
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    if (context != NULL) {
        link->tls = SSL_new(context);
        CHECK(link->tls != NULL && SSL_set_fd(link->tls, fd) == 1);
        SSL_set_read_ahead(link->tls, 1);
        (SSL_is_server(link->tls) ? SSL_set_accept_state : SSL_set_connect_state)(link->tls);
    }
    return link;
}

void link_free(struct link *link)
{
    if (link->tls != NULL) {
        SSL_shutdown(link->tls);
        SSL_free(link->tls);
    }
    close(link->fd);
    free(link);
}

bool link_send(struct link *link, struct slice bytes)
{
    size_t written = 0;
    return link->tls != NULL ? SSL_write_ex(link->tls, bytes.data, bytes.size, &written) == 1
                             : file_write_all(link->fd, bytes);
}

/* Drops the bytes when `to` is NULL. */
static bool take(struct link *link, uint8_t *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (link->unread.size == 0) {
            ssize_t got = link->tls != NULL ? SSL_read(link->tls, link->input, LINK_READ_BYTES)
                                            : read(link->fd, link->input, LINK_READ_BYTES);
            if (got <= 0) {
                return false;
            }
            link->unread = (struct slice){link->input, (size_t)got};
        }
        size_t part = size - done < link->unread.size ? size - done : link->unread.size;
        if (to != NULL) {
            memcpy(to + done, link->unread.data, part);
        }
        link->unread = slice_skip(link->unread, part);
        done += part;
    }
    return true;
}

bool link_receive(struct link *link, struct slice *head, size_t *frame_size)
{
    if (!take(link, link->head, FRAME_PREFIX_BYTES)) {
        return false;
    }
    struct reader r = reader_of((struct slice){link->head, FRAME_PREFIX_BYTES}, false);
    size_t size = (uint32_t)reader_int32(&r);
    *head = (struct slice){link->head, size < LINK_HEAD_BYTES ? size : LINK_HEAD_BYTES};
    *frame_size = FRAME_PREFIX_BYTES + size;
    return take(link, link->head, head->size) && take(link, NULL, size - head->size);
}
