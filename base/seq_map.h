/* An intrusive map from sequence numbers, which also keeps the order of insertion. */
#pragma once

#include <stdint.h>

#include "base/list.h"

/* Make it the first member of what it indexes. */
struct seq_entry {
    uint64_t seq;
    struct seq_entry *next_in_bucket;
    struct list link;
};

struct seq_map {
    struct list all;
    size_t count;
    struct seq_entry **buckets;
    size_t bucket_count;
};

void seq_map_init(struct seq_map *map);

/* The entries are the caller's to free. */
void seq_map_free(struct seq_map *map);

/* `entry->seq` must not be in the map yet. */
void seq_map_add(struct seq_map *map, struct seq_entry *entry);
void seq_map_remove(struct seq_map *map, struct seq_entry *entry);
struct seq_entry *seq_map_find(const struct seq_map *map, uint64_t seq);

/* The entry of a node of `all`. */
static inline struct seq_entry *seq_entry_of(struct list *node)
{
    return CONTAINER_OF(node, struct seq_entry, link);
}
