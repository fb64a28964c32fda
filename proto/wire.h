/* The conversation between broker (ROUTER) and worker (DEALER), version 1.
 *
 * A message is one frame holding a msgpack array: [1, type, fields...]. A reader ignores fields
 * after those it knows, and drops and counts a message that it cannot read. Fields in brackets
 * may be absent.
 *
 *   Worker to broker
 *   0 HELLO   name, session, seqs     Who it is, and the tasks it holds from that session.
 *                                     `seqs` is a bin of little-endian 64-bit numbers.
 *   1 STATUS  credit, trouble, text   Credit, heartbeat, and a hint that the ledger has news.
 *             [report, set_aside,     `report` has the numbers of a wire_endpoint for each
 *              is_service, capacity,  replica, like `seqs`. `set_aside` is a JSON list of {kind,
 *              progress, replies]     url, cause, why}. These two and `replies`, a list of
 *                                     wire_replies, come once a second and when health changes.
 *                                     `is_service` says that a service is what holds it up.
 *                                     `progress` has a wire_progress for each task with news.
 *   2 FATAL   text                    The run cannot succeed, for example after a 401.
 *   3 BYE                             It is leaving, and hands back what it holds.
 *
 *   Broker to worker
 *   4 WHO                             "I do not know you." The answer is HELLO.
 *   5 WELCOME name, session, text, beat_ms    The run's name, and its Redis URL without secrets.
 *             [run_id]
 *   6 POLICY  generation, version, text       The live weights and their model name, or "".
 *             [is_labelled]                   Whether replies must bear their label.
 *                                             It is also the broker's heartbeat.
 *   7 TASK    seq, source, example    `replica` is where it should run, while that is well.
 *             [replica]
 *   8 CANCEL  seq                     The task has ended; stop working on it.
 *   9 END     failed, text            The run is over. The answer is BYE.
 *  10 REPLICAS list                   With `discover`: a JSON list of [url, address] or null.
 *
 * `session` stands for one run under one set of settings. A worker that is welcomed to another
 * session drops what it holds.
 *
 * Replicas are numbered from 1, by their place in that list or else in the run's `base_url`.
 *
 * Credit counts rollouts, and is 0 until a worker says otherwise. `capacity` is how many it is
 * willing to run, and `credit`, which is no more, how many it would send to servers of which
 * nothing is known. A rollout takes credit from its task's admission until `progress` or the ledger
 * says that it has ended. A worker that runs nothing may be sent one group that is larger than its
 * capacity. After WELCOME, it gives the progress of every task that it holds.
 *
 * Results never travel here: a worker commits them to Redis. So a lost message costs time only.
 * Messages are lost only with their connection, and the next connection starts with WHO and
 * HELLO. The broker then withdraws every task that the worker does not hold, and cancels every
 * one that it should not. Silence for a whole lease withdraws them all.
 *
 * Out of turn: anything but HELLO from an unknown connection gets WHO; a second HELLO gets
 * WELCOME again and changes nothing; CANCEL for an unknown task is ignored. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum {
    WIRE_VERSION = 1,
    WIRE_MAX_TEXT_BYTES = 1023,
    WIRE_MAX_REPLICAS = 1024,
    WIRE_MAX_PROGRESS = 4096, /* Tasks in one message. */
    WIRE_MAX_SET_ASIDE = 32,
    WIRE_MAX_SET_ASIDE_BYTES = 64 * 1024,
};

enum wire_type {
    WIRE_HELLO,
    WIRE_STATUS,
    WIRE_FATAL,
    WIRE_BYE,
    WIRE_WHO,
    WIRE_WELCOME,
    WIRE_POLICY,
    WIRE_TASK,
    WIRE_CANCEL,
    WIRE_END,
    WIRE_REPLICAS,
    WIRE_TYPES,
};

/* What keeps a worker from working; `text` has the details. */
enum wire_trouble {
    TROUBLE_NONE,
    TROUBLE_UPSTREAM, /* Every replica is set aside, or a service is. */
    TROUBLE_REDIS,
    TROUBLE_REFUSED, /* Redis answers but takes no writes, as when it is full. */
    TROUBLE_KINDS,
};

/* Each type uses the fields that are listed above. Decoded spans point into the frame. */
struct wire_message {
    enum wire_type type;
    struct span name, text, seqs, report, set_aside, progress, replies, run_id, list;
    uint64_t session, credit, capacity, trouble, is_service, is_labelled, beat_ms, generation,
        version, seq, source, example, replica, failed;
};

void wire_encode(struct buf *out, const struct wire_message *message);

enum wire_verdict { WIRE_OK, WIRE_MALFORMED, WIRE_OTHER_VERSION };

enum wire_verdict wire_decode(struct wire_message *message, struct span frame);

void wire_add_seq(struct buf *seqs, uint64_t seq);
uint64_t wire_seq_at(struct span seqs, size_t index);

static inline size_t wire_seq_count(struct span seqs)
{
    return seqs.size / sizeof(uint64_t);
}

/* An inference server as one worker finds it. */
struct wire_endpoint {
    uint64_t state, load, answers, latency_ms;
};

enum { ENDPOINT_WELL, ENDPOINT_DOWN, ENDPOINT_IN_DOUBT };

struct wire_progress {
    uint64_t seq;
    uint64_t running; /* Its rollouts that have not ended. */
    uint64_t replica; /* Where they are, or 0. */
};

/* What a replica has said to one worker since its last report. The last two are sums over the
 * answers. */
struct wire_replies {
    uint64_t replica, answers, throttled, latency_ms, tokens;
};

/* For lists of the three structures above. Reading gives false past the last. */
#define wire_add_record(list, record) wire_add_numbers(list, record, sizeof *(record))
#define wire_record_at(list, index, record) wire_numbers_at(list, index, record, sizeof *(record))

void wire_add_numbers(struct buf *list, const void *record, size_t size);
bool wire_numbers_at(struct span list, size_t index, void *record, size_t size);
