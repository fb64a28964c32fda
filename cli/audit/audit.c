#include "cli/audit/audit.h"

enum { MAX_READINGS = 10 };

/* Fails with no error if a broker cut the ledger meanwhile. */
static bool read_ledger(struct audit *a, struct error *err)
{
    const struct run_header *before = &a->state.header;
    const char *run = a->settings->name;
    if (!run_header_is_settled(before, err) ||
        !store_read_accounts(a->redis, &a->accounts, a->settings, before->next_seq, err))
        return false;
    if (a->accounts.reader.at.count < before->ledger_cut)
        return error_fail(err, "Redis has lost the accounts of the ledger's oldest entries, so the "
                               "run cannot be audited; check that eviction is off");
    struct run_header after;
    return store_read_ledger(a->redis, run, &a->accounts.reader, a->state.ledger_length, err) &&
           store_read_header(a->redis, run, &after, err) && after.ledger_cut == before->ledger_cut;
}

bool audit_open(struct audit *a, struct redis *redis, const char *run, struct error *err)
{
    for (int reading = 0; reading < MAX_READINGS; reading++) {
        *a = (struct audit){.redis = redis, .newest_position = -1};
        if (!store_read_state(redis, run, &a->state, err))
            return false;
        a->settings = a->state.settings;
        a->rounds = json_object();
        a->short_rounds = json_object();
        if (read_ledger(a, err))
            return true;
        audit_close(a);
        if (err->kind)
            return false;
    }
    return error_fail(err,
                      "the ledger is cut faster than it can be read from here; stop the broker "
                      "first, or raise max_ledger_entries under [redis]");
}

void audit_close(struct audit *a)
{
    json_decref(a->rounds);
    json_decref(a->short_rounds);
    accounts_close(&a->accounts);
    run_state_free(&a->state);
}
