/* A producer of librdkafka: librdkafka TEXT_FILE. producers.py describes its commands. */
#include <err.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/mem.h"

enum {
    KEY_BYTES = 20,
    WORDS_MAX = 7,
    LINE_BYTES = 512,
    RECORDS_A_POLL = 1000
};

struct producer {
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    size_t size;
};

static void set(rd_kafka_conf_t *config, const char *name, const char *value)
{
    char cause[LINE_BYTES];
    if (rd_kafka_conf_set(config, name, value, cause, sizeof cause) != RD_KAFKA_CONF_OK) {
        errx(1, "%s", cause);
    }
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)context;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        errx(1, "%s: %s", rd_kafka_name(client), rd_kafka_err2str(message->err));
    }
}

static size_t number_of(const char *word)
{
    int64_t number = 0;
    CHECK(word != NULL && slice_to_int64(slice_of(word), &number));
    return (size_t)number;
}

static struct producer open_producer(char *const *words)
{
    rd_kafka_conf_t *config = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(config, on_delivery);
    set(config, "bootstrap.servers", words[1]);
    set(config, "acks", words[3]);
    set(config, "compression.codec", words[6]);
    /* As the other clients do. Otherwise a sample's last request can wait 40 ms. */
    set(config, "socket.nagle.disable", "true");
    if (number_of(words[5]) == 1) {
        set(config, "batch.num.messages", "1");
        set(config, "linger.ms", "0");
        set(config, "max.in.flight", "5");
    }
    char cause[LINE_BYTES];
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, config, cause, sizeof cause);
    if (client == NULL) {
        errx(1, "%s", cause);
    }
    return (struct producer){client, rd_kafka_topic_new(client, words[2], NULL),
                             number_of(words[4])};
}

static void send_records(const struct producer *producer, size_t first, size_t count,
                         const struct buffer *text)
{
    for (size_t number = first; number < first + count; number++) {
        char key[KEY_BYTES + 1];
        (void)snprintf(key, sizeof key, "%020zu", number);
        uint8_t *value = &text->data[number * producer->size % (text->size - producer->size)];
        while (rd_kafka_produce(producer->topic, 0, 0, value, producer->size, key, KEY_BYTES,
                                NULL) != 0) {
            CHECK(rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL);
            rd_kafka_poll(producer->client, 1);
        }
        if (number % RECORDS_A_POLL == 0) {
            rd_kafka_poll(producer->client, 0);
        }
    }
    CHECK(rd_kafka_flush(producer->client, -1) == RD_KAFKA_RESP_ERR_NO_ERROR);
}

int main(int count, char **arguments)
{
    struct buffer text = {0};
    struct failure failure;
    if (count != 2 || !file_read(arguments[1], INT32_MAX, &text, &failure)) {
        errx(2, "usage: librdkafka TEXT_FILE");
    }
    struct producer producer = {0};
    char line[LINE_BYTES];
    while (fgets(line, sizeof line, stdin) != NULL) {
        char *rest = line;
        char *words[WORDS_MAX];
        for (size_t i = 0; i < WORDS_MAX; i++) {
            words[i] = strsep(&rest, " \n");
        }
        if (strcmp(line, "open") == 0) {
            producer = open_producer(words);
        } else if (strcmp(line, "send") == 0) {
            send_records(&producer, number_of(words[1]), number_of(words[2]), &text);
        } else {
            rd_kafka_topic_destroy(producer.topic);
            rd_kafka_destroy(producer.client);
        }
        CHECK(file_write_all(fileno(stdout), slice_of("ok\n")));
    }
    buffer_fini(&text);
    return 0;
}
