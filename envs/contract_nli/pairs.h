/* Premise and hypothesis pairs, from the Hub's layouts of ContractNLI or from Stanford's. */
#pragma once

#include "envs/data/row.h"

/* Numbered as on the Hub. */
enum nli_label { NLI_CONTRADICTION, NLI_ENTAILMENT, NLI_NEUTRAL };

enum nli_subset { NLI_TRAIN, NLI_DEV, NLI_TEST };

struct nli_pair {
    struct span premise, hypothesis;
    enum nli_label label;
};

struct nli_reader {
    enum nli_subset subset; /* Picks the rows of a file that holds every split. */
    uint64_t seed;          /* Picks a clause where Stanford gives no evidence. */
    bool (*on_pair)(void *arg, const struct nli_pair *pair, struct error *err);
    void *arg;
};

/* A row_fn whose `reader` is a struct nli_reader. */
bool nli_read_row(void *reader, struct row *row);
