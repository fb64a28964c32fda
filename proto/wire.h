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
 *             [report, set_aside,     The first two come about once a second. `report` has the
 *              is_service]            numbers of a wire_endpoint for each base URL, like `seqs`.
 *                                     `set_aside` is a JSON list of {kind, url, cause, why}.
 *                                     `is_service` says that TROUBLE_UPSTREAM is not inference.
 *   2 FATAL   text                    The run cannot succeed, for example after a 401.
 *   3 BYE                             It is leaving, and hands back what it holds.
 *
 *   Broker to worker
 *   4 WHO                             "I do not know you." The answer is HELLO.
 *   5 WELCOME name, session, text, beat_ms    The run's name, and its Redis URL without secrets.
 *             [run_id]
 *   6 POLICY  generation, version, text       The live weights and their model name, or "".
 *                                             It is also the broker's heartbeat.
 *   7 TASK    seq, source, example
 *   8 CANCEL  seq                     The task has ended; stop working on it.
 *   9 END     failed, text            The run is over. The answer is BYE.
 *
 * `session` stands for one run under one set of settings. A worker that is welcomed to another
 * session drops what it holds.
 *
 * Credit is the number of rollouts that a worker is willing to hold, and is 0 until it says
 * otherwise. A task takes credit from its admission until the broker reads its outcome in the
 * ledger. A worker that holds nothing may be sent one group that is larger than its credit.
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
    WIRE_MAX_REPORTED = 1024,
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
    struct span name, text, seqs, report, set_aside, run_id;
    uint64_t session, credit, trouble, is_service, beat_ms, generation, version, seq, source,
        example, failed;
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

/* An inference server as one worker finds it. Only the status page uses this. */
struct wire_endpoint {
    uint64_t down, load, answers, latency_ms;
};

void wire_add_endpoint(struct buf *report, const struct wire_endpoint *endpoint);

/* False past the last. */
bool wire_endpoint_at(struct span report, size_t index, struct wire_endpoint *endpoint);
