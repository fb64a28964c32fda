/* An intrusive doubly linked ring. A head and a node are the same type. */
#pragma once

#include <stdbool.h>

#include "base/mem.h"

struct list {
    struct list *previous, *next;
};

static inline void list_init(struct list *l)
{
    l->previous = l->next = l;
}

/* For a node: whether it is in no list. */
static inline bool list_empty(const struct list *l)
{
    return l->next == l;
}

static inline void list_append(struct list *head, struct list *node)
{
    *node = (struct list){.previous = head->previous, .next = head};
    head->previous->next = node;
    head->previous = node;
}

/* Harmless for a node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Removes and returns the first node, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    head->next->previous = head;
    list_init(first);
    return first;
}

/* The body may remove `node`, but no other. */
#define list_foreach(node, head)                                                                   \
    for (struct list * (node) = (head)->next, *node##_after = (node)->next; (node) != (head);      \
         (node) = node##_after, node##_after = (node)->next)
