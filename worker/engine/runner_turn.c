/* The call that gets a runner one reply of the model's: its chat requests and their errands. */
#include "base/log.h"
#include "base/text.h"
#include "worker/engine/context.h"
#include "worker/engine/runner.h"
#include "worker/model/continuation.h"
#include "worker/model/dialects.h"
#include "worker/model/segments.h"

enum {
    MAX_ERRAND_ERRORS = 3,
    SEGMENT_WARNING_DIVISOR = 32, /* Of the limit. */
    ROUTE_LACK_MS = 60000,
    IDS_IGNORED_MS = 3600 * 1000, /* Finding that out again may waste a generation. */
};

static void adopt_policy(struct runner_group *g, struct request_closing closing)
{
    const struct policy *now = g->live_policy;
    policy_set(&g->policy, now->version, now->model, now->cache_salt);
    g->policy.renamings = now->renamings;
    closing.cache_salt = now->cache_salt;
    closing.model = now->model;
    closing.omits_reasoning = false;
    g->first_limit_key = closing.limit_key;
    g->first_asks_for_labels = closing.asks_for_labels;
    request_start(&g->first, buf_span(&g->opening));
    request_finish(&g->first, &closing);
}

static struct request_closing closing_for(const struct runner *r, struct upstream *u)
{
    const struct job *job = &r->group->job;
    const struct turn *t = &r->turn;
    struct request_closing closing = request_closing_of(job->sampling);
    replica_fit_closing(u, &closing);
    if (t->room > continuation_sampled(t))
        closing.limit = t->room;
    closing.limit -= closing.limit ? continuation_sampled(t) : 0;
    closing.seed = request_seed_for(
        closing.seed, (struct draw){job->task, job->first_member + r->member, r->rollout.turns,
                                    continuation_sampled(t), t->discarded});
    return closing;
}

static bool is_like_first(const struct runner *r)
{
    const struct runner_group *g = r->group;
    const struct request_closing *closing = &r->closing;
    return rollout_is_at_opening(&r->rollout) && !r->turn.prompt_ids.size && !r->turn.room &&
           !closing->has_seed && !closing->omits_reasoning && !closing->names_base_too &&
           g->policy.renamings == g->live_policy->renamings &&
           g->first_asks_for_labels == closing->asks_for_labels &&
           strcmp(g->first_limit_key, closing->limit_key) == 0;
}

static struct span write_chat_body(struct runner *r, struct upstream *u)
{
    struct runner_group *g = r->group;
    const struct policy *now = g->live_policy;
    r->closing = closing_for(r, u);
    r->turn.limit = r->closing.limit;
    r->named_bare_adapter = naming_is_bare(&g->upstreams->replicas.naming, u);
    r->renamings = now->renamings;
    r->turn.weights = g->upstreams->replicas.weights;
    r->closing.asks_for_labels = weights_are_labelled(&r->turn.weights);
    if (!g->policy.model)
        adopt_policy(g, r->closing);
    /* The record must not name a model that was gone before it could answer. */
    if (g->was_model_gone) {
        free(g->policy.model);
        g->policy.model = mem_strdup(now->model);
        g->was_model_gone = false;
    }
    r->closing.cache_salt = g->policy.cache_salt;
    r->closing.prompt_ids = r->turn.errand ? span_of("") : buf_span(&r->turn.prompt_ids);
    r->rollout.record.first_version = g->policy.version;
    return is_like_first(r) ? buf_span(&g->first.text) : rollout_body(&r->rollout, &r->closing);
}

/* Takes the turn past whatever `u` is known to be unable to do. */
static enum fault fit_to(struct runner *r, const struct upstream *u, struct error *why)
{
    struct turn *t = &r->turn;
    enum fault fault = FAULT_NONE;
    while (!fault && t->errand && replica_lacks(u, t->errand->needs)) {
        r->lacks_token_input |= t->errand->needs == ABILITY_TOKEN_INPUT;
        fault = t->errand->skip(t, why);
    }
    if (!t->is_whole && !t->errand && replica_lacks(u, ABILITY_TOKEN_INPUT)) {
        r->lacks_token_input |= t->prompt_ids.size > 0;
        turn_fall_back_to_text(t);
    }
    return fault;
}

static void write_turn(struct call *call, struct upstream *u, struct http_request *out)
{
    struct runner *r = runner_of(call);
    const struct turn *t = &r->turn;
    fit_to(r, u, &(struct error){0});
    struct span body = write_chat_body(r, u);
    if (t->errand)
        body = turn_errand_body(t, r->closing.model, body, &r->errand_body);
    *out = replica_request(u, t->errand ? t->errand->path : NULL, body);
    r->stalled_ms = runner_stalled_ms(u, out);
}

/* Whether the errand is worth sending again. A gateway may refuse a missing route in any way, so
 * only one that has served it before is believed to be busy. */
static bool may_pass(const struct runner *r, const struct upstream *u,
                     const struct http_reply *reply, enum fault fault)
{
    enum ability needs = r->turn.errand->needs;
    if (needs == ABILITY_TOKEN_INPUT && r->group->job.token_input == TOKEN_INPUT_ALWAYS)
        return !reply->status || reply->status >= 500 || fault == FAULT_THROTTLED ||
               text_count(reply->body, "does not exist");
    bool is_busy = fault == FAULT_UNAVAILABLE || fault == FAULT_THROTTLED;
    return fault == FAULT_UNREACHABLE || (is_busy && replica_has(u, needs));
}

/* No example fails for an errand that the turn can do without. */
static enum fault judge_optional(struct runner *r, struct upstream *u,
                                 const struct http_reply *reply, enum fault fault,
                                 struct error *why)
{
    const struct errand *errand = r->turn.errand;
    if (!fault)
        fault = turn_take(&r->turn, reply->body, why);
    if (!fault || r->turn.errand != errand) {
        replica_note_ability(u, errand->needs);
        return fault;
    }
    if (may_pass(r, u, reply, fault))
        return fault;
    bool has = replica_has(u, errand->needs);
    if (fault == FAULT_ERROR && (has || !reply->status) &&
        ++r->turn.errand_errors < MAX_ERRAND_ERRORS)
        return FAULT_OUTDATED;
    if (has)
        return errand->skip(&r->turn, why);
    replica_note_lack(u, errand->needs, ROUTE_LACK_MS);
    return FAULT_NONE;
}

static struct verdict judge_errand(struct runner *r, struct upstream *u,
                                   const struct http_reply *reply, enum fault fault,
                                   struct error *why)
{
    struct turn *t = &r->turn;
    size_t sampled = continuation_sampled(t);
    if (t->errand->needs) {
        fault = judge_optional(r, u, reply, fault, why);
        return (struct verdict){
            .fault = fault, .is_errand = true, .is_progress = continuation_sampled(t) > sampled};
    }
    if (fault != FAULT_NOT_FOUND)
        return (struct verdict){.fault = fault ? fault : turn_take(t, reply->body, why)};
    t->errand = NULL;
    error_set(why, ERROR_FAILED, "no prompt token ids: HTTP %ld", reply->status);
    return (struct verdict){.fault = FAULT_NO_TOKENS};
}

/* Only a reply that came in one piece can be held while a peer is asked. */
static enum fault judge_cut(struct runner *r, const struct upstream *u, struct extent extent)
{
    struct turn *t = &r->turn;
    if (t->so_far && !context_needs_witness(u, extent) && !context_is_shorter(u))
        return FAULT_NONE;
    bool was_continued = t->so_far;
    continuation_drop(t);
    t->options.token_input &= !was_continued;
    t->errand = NULL;
    t->is_whole = false;
    return was_continued ? FAULT_OUTDATED : FAULT_CUT;
}

/* A sound reply may still be the base model's. */
static enum fault judge_name(struct runner *r, struct upstream *u)
{
    struct turn *t = &r->turn;
    struct naming *naming = &r->group->upstreams->replicas.naming;
    if (r->closing.names_base_too)
        naming_note_adapter(naming, u);
    if (!r->named_bare_adapter || naming_accept_bare(naming, u, t->reply.is_sglangs))
        return FAULT_NONE;
    turn_fall_back_to_text(t);
    t->is_whole = false;
    return FAULT_OUTDATED;
}

static struct verdict judge_reply(struct runner *r, struct upstream *u, struct span body,
                                  struct error *why)
{
    struct runner_group *g = r->group;
    struct turn *t = &r->turn;
    const struct reply *reply = &t->reply;
    histogram_add(&g->totals->latency,
                  (double)(pool_now_ms(r->call.pool) - r->call.sent_ms) / 1000);
    r->rollout.record.last_version = g->live_policy->version;
    t->options.token_input &= !replica_lacks(u, ABILITY_TOKEN_INPUT);
    size_t earlier = continuation_sampled(t);
    struct verdict verdict = {.fault = turn_take(t, body, why)};
    if (t->were_ids_ignored)
        replica_note_lack(u, ABILITY_TOKEN_INPUT, IDS_IGNORED_MS);
    r->lacks_token_input |= t->were_ids_ignored;
    uint64_t output = reply_output_tokens(reply), limit = t->limit ? earlier + t->limit : 0;
    /* What others sampled says nothing of how long a reply this one allows. */
    verdict.extent = (struct extent){output > earlier ? output - earlier : 0,
                                     output + reply_input_tokens(reply)};
    verdict.is_errand = reply->finish == FINISH_ABORTED;
    if (!verdict.fault && !verdict.is_errand)
        replica_note_weights(u, &t->weights);
    if (!verdict.fault)
        verdict.fault = judge_name(r, u);
    if (!verdict.fault && reply->finish == FINISH_LENGTH && output && (!limit || output < limit))
        verdict.fault = judge_cut(r, u, verdict.extent);
    return verdict;
}

/* The mistake is the model's, so an evaluation scores it as an empty reply. Training must not learn
 * from a message that the model never wrote. */
static enum fault judge_malformed_call(struct runner *r, const struct upstream *u,
                                       struct error *why)
{
    struct turn *t = &r->turn;
    if (r->group->job.is_training) {
        error_set(why, ERROR_FAILED,
                  "%s; the server withholds a tool call that it cannot parse, so training never "
                  "penalises one; use another --tool-call-parser",
                  why->text);
        return FAULT_MALFORMED_CALL;
    }
    if (!replica_is_proven(u, r->named_bare_adapter, &t->weights))
        return FAULT_MALFORMED_CALL;
    r->rollout.record.last_version = r->group->live_policy->version;
    reply_free(&t->reply);
    t->reply = (struct reply){0};
    t->is_whole = true;
    return FAULT_NONE;
}

/* With no limit a reply could pass max_tokens, and refusing those would favour short ones. */
static enum fault judge_crowding(struct runner *r, const struct upstream *u, struct span body)
{
    struct crowding crowding = dialects_read_crowding(body, r->closing.limit);
    if (!crowding.room || crowding.room >= r->closing.limit ||
        context_is_outgrown(u, crowding.context))
        return FAULT_OVERFLOW;
    r->turn.room = continuation_sampled(&r->turn) + crowding.room;
    return FAULT_OUTDATED;
}

static enum fault judge_refusal(struct runner *r, const struct upstream *u, struct span body,
                                enum fault fault, struct error *why)
{
    if (fault == FAULT_MALFORMED_CALL)
        return judge_malformed_call(r, u, why);
    if (fault == FAULT_CROWDED)
        fault = judge_crowding(r, u, body);
    /* It may be the tokens so far that it refuses, which is no fault of the conversation's. */
    if (r->turn.so_far && FAULTS[fault].blame == BLAME_DISPUTED) {
        continuation_drop(&r->turn);
        r->turn.options.token_input = false;
        return FAULT_OUTDATED;
    }
    if (fault != FAULT_NOT_FOUND)
        return fault;
    r->group->was_model_gone = true;
    return r->renamings == r->group->live_policy->renamings ? fault : FAULT_OUTDATED;
}

static struct verdict judge_turn(struct call *call, struct upstream *u,
                                 const struct http_reply *reply, struct error *why)
{
    struct runner *r = runner_of(call);
    struct runner_group *g = r->group;
    struct request_closing sent = r->closing;
    /* An errand's route may be missing, which says nothing of the model's name. */
    sent.names_base_too &= !r->turn.errand;
    struct verdict verdict = {.fault = replica_judge(u, reply, &sent, why)};
    if (r->turn.errand)
        verdict = judge_errand(r, u, reply, verdict.fault, why);
    else if (verdict.fault)
        verdict.fault = judge_refusal(r, u, reply->body, verdict.fault, why);
    else
        verdict = judge_reply(r, u, reply->body, why);
    if (!verdict.fault)
        verdict.fault = fit_to(r, u, why);
    verdict.has_follow_up = !r->turn.is_whole;
    r->spent_ms[STAGE_ROLLOUT] += verdict.fault ? 0 : runner_call_age_ms(r, u);

    if (verdict.fault == FAULT_NO_TOKENS || verdict.fault == FAULT_BAD_TOKENS ||
        verdict.fault == FAULT_MALFORMED_CALL) {
        r->turn.discarded++;
        g->effort.bad_token_replies++;
        g->totals->effort.bad_token_replies++;
    }
    if (verdict.fault == FAULT_NO_TOKENS)
        error_set(
            why, ERROR_FAILED,
            "%s; use a server that returns token ids and logprobs (`rollq doctor` checks), or "
            "set tokens = false under [inference]",
            why->text);
    return verdict;
}

static bool accept_cut(struct call *call, struct span body)
{
    struct runner *r = runner_of(call);
    turn_fall_back_to_text(&r->turn);
    turn_take(&r->turn, body, &(struct error){0});
    return !r->turn.is_whole;
}

/* Fails once the group's segments are over their limit. */
static bool take_reply(struct runner *r, struct error *why)
{
    struct runner_group *g = r->group;
    const struct rollout_record *record = &r->rollout.record;
    size_t most = g->job.max_segment_bytes;
    g->segment_bytes -= segments_bytes(record);
    rollout_take_reply(&r->rollout, &r->turn.reply, why);
    g->segment_bytes += segments_bytes(record);
    bool is_over = most && g->segment_bytes > most;
    bool warns = most && g->segment_bytes > most / SEGMENT_WARNING_DIVISOR &&
                 record->segment_count > 1 && !g->totals->has_warned_of_segments;
    if (!is_over && !warns)
        return true;
    struct error notice;
    error_set(&notice, ERROR_FAILED, "a group's tokens take %zu MiB, and the limit is %zu; ",
              g->segment_bytes >> 20, most >> 20);
    if (record->segment_count > 1)
        error_set(&notice, ERROR_FAILED,
                  "%sa rollout has %zu segments, each with the whole conversation again, because "
                  "the chat template or the environment changes earlier turns; use token_input, a "
                  "template that keeps them, or a lower max_turns",
                  notice.text, record->segment_count);
    else
        error_set(&notice, ERROR_FAILED, "%slower rollouts_per_example or max_tokens", notice.text);
    if (is_over)
        return error_fail(why, "%s", notice.text);
    g->totals->has_warned_of_segments = true;
    log_warning("%s", notice.text);
    return true;
}

static void end_turn(struct call *call, enum fault fault, bool is_fatal, const char *reason)
{
    struct runner *r = runner_of(call);
    struct error why;
    buf_free(&r->errand_body);
    if (r->lacks_token_input && r->group->job.token_input == TOKEN_INPUT_ALWAYS) {
        r->group->on_rest(r, GROUP_FATAL,
                          "a replica takes no prompt as token ids; use vLLM 0.35 or later, or set "
                          "token_input = \"auto\" under [inference]");
        return;
    }
    call->pool->can_pass[FAULT_NO_TOKENS] |= !fault && r->group->job.tokens;
    bool is_too_large = !fault && !take_reply(r, &why);
    bool is_prompt_flagged =
        fault == FAULT_FLAGGED && !r->rollout.turns && r->turn.reply.finish != FINISH_FILTERED;
    turn_reset(&r->turn);
    if (is_too_large)
        r->group->on_rest(r, GROUP_ERROR, why.text);
    else if (is_prompt_flagged)
        r->group->on_rest(r, GROUP_HOPELESS, reason);
    else if (!fault || (fault == FAULT_OVERFLOW && rollout_take_overflow(&r->rollout)))
        runner_proceed(r, why.text);
    else if (fault == FAULT_OVERFLOW)
        r->group->on_rest(r, GROUP_TOO_LONG, reason);
    else
        r->group->on_rest(r, is_fatal ? GROUP_FATAL : GROUP_ERROR, reason);
}

const struct call_type TURN_CALL = {write_turn, judge_turn, accept_cut, end_turn};
