#include "base/seq_map.h"

enum { FIRST_BUCKETS = 64 };

/* Consecutive numbers spread evenly with no hashing. */
static struct seq_entry **bucket_of(const struct seq_map *map, uint64_t seq)
{
    return &map->buckets[seq & (map->bucket_count - 1)];
}

static void file_entry(struct seq_map *map, struct seq_entry *entry)
{
    entry->next_in_bucket = *bucket_of(map, entry->seq);
    *bucket_of(map, entry->seq) = entry;
}

static void rebuild(struct seq_map *map, size_t bucket_count)
{
    free(map->buckets);
    map->buckets = mem_new(bucket_count, sizeof(struct seq_entry *));
    map->bucket_count = bucket_count;
    list_foreach (node, &map->all)
        file_entry(map, seq_entry_of(node));
}

void seq_map_init(struct seq_map *map)
{
    *map = (struct seq_map){0};
    list_init(&map->all);
    rebuild(map, FIRST_BUCKETS);
}

void seq_map_free(struct seq_map *map)
{
    free(map->buckets);
}

void seq_map_add(struct seq_map *map, struct seq_entry *entry)
{
    if (++map->count > map->bucket_count)
        rebuild(map, 2 * map->bucket_count);
    list_append(&map->all, &entry->link);
    file_entry(map, entry);
}

void seq_map_remove(struct seq_map *map, struct seq_entry *entry)
{
    struct seq_entry **at = bucket_of(map, entry->seq);
    while (*at != entry)
        at = &(*at)->next_in_bucket;
    *at = entry->next_in_bucket;
    list_remove(&entry->link);
    map->count--;
}

struct seq_entry *seq_map_find(const struct seq_map *map, uint64_t seq)
{
    struct seq_entry *entry = *bucket_of(map, seq);
    while (entry && entry->seq != seq)
        entry = entry->next_in_bucket;
    return entry;
}
