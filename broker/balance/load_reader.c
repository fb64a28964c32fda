#include "broker/balance/load_reader.h"

#include "base/net/http.h"
#include "base/net/loop.h"
#include "base/net/url.h"

enum {
    PERIOD_MS = 1000,
    TICK_MS = 50,
    TIMEOUT_MS = 2000,
    MAX_METRICS_BYTES = 16 << 20,
    REFUSED_PERIODS = 60, /* Between tries of a server that has no such route. */
};

struct reading {
    struct load_reader *reader;
    uint64_t serial; /* Of the replica. */
    struct http_transfer *transfer;
    uint64_t due_ms;
    unsigned skips;
};

struct load_reader {
    struct load_reader_options options;
    struct http_client *http;
    struct timer *timer;
    struct reading readings[WIRE_MAX_REPLICAS];
};

static struct replica *replica_of(const struct reading *reading)
{
    const struct load_reader *reader = reading->reader;
    struct replica *r =
        balancer_find(reader->options.balancer, (size_t)(reading - reader->readings) + 1);
    return r && r->serial == reading->serial ? r : NULL;
}

static void on_metrics(void *arg, const struct http_reply *reply)
{
    struct reading *reading = arg;
    struct replica *r = replica_of(reading);
    struct load load;
    reading->transfer = NULL;
    if (!r)
        return;
    if (reply->status == 200 && load_parse(&load, reply->body)) {
        balancer_take_load(r, &load);
    } else {
        /* A server that is starting may have no figures yet. */
        bool is_refused = reply->status && r->basis == BASIS_REPLIES;
        reading->skips =
            r->missed_readings < REFUSED_PERIODS ? r->missed_readings : REFUSED_PERIODS;
        reading->skips *= is_refused;
        balancer_miss_load(r, !reply->unreachable);
    }
    reading->reader->options.on_reading(reading->reader->options.arg);
}

static void read_load(struct load_reader *reader, struct reading *reading, struct replica *r)
{
    if (reading->skips) {
        reading->skips--;
        balancer_miss_load(r, true);
        return;
    }
    char *url = url_join(r->url, "/metrics");
    struct http_request request = {.url = url,
                                   .address = r->address,
                                   .headers = reader->options.headers,
                                   .timeout_ms = TIMEOUT_MS,
                                   .max_reply_bytes = MAX_METRICS_BYTES};
    reading->transfer = http_send(reader->http, &request, on_metrics, reading);
    free(url);
}

static void on_tick(void *arg)
{
    struct load_reader *reader = arg;
    uint64_t now_ms = clock_ms();
    for (size_t i = 0; i < reader->options.balancer->count; i++) {
        struct replica *r = balancer_find(reader->options.balancer, i + 1);
        struct reading *reading = &reader->readings[i];
        if (!r || reading->transfer)
            continue;
        if (reading->serial != r->serial)
            *reading = (struct reading){.reader = reader, .serial = r->serial};
        if (now_ms < reading->due_ms)
            continue;
        /* From the second on they are spread over the period, so as not to hold up the loop. */
        reading->due_ms =
            now_ms + PERIOD_MS - TICK_MS / 2 + (reading->due_ms ? 0 : i * TICK_MS % PERIOD_MS);
        read_load(reader, reading, r);
    }
}

struct load_reader *load_reader_new(const struct load_reader_options *options)
{
    struct load_reader *reader = mem_new(1, sizeof *reader);
    reader->options = *options;
    reader->http = http_client_new(options->ca_file);
    reader->timer = timer_new(on_tick, reader);
    timer_start(reader->timer, 0, TICK_MS);
    return reader;
}

void load_reader_free(struct load_reader *reader)
{
    if (!reader)
        return;
    for (struct reading *r = reader->readings; r < reader->readings + WIRE_MAX_REPLICAS; r++)
        if (r->transfer)
            r->transfer->cancel(r->transfer);
    timer_free(reader->timer);
    http_client_free(reader->http);
    free(reader);
}
