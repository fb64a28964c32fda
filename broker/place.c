#include "broker/place.h"

struct search {
    const struct list *members;
    const struct task_info *task;
    int64_t rollouts;
    const struct member *freest;
};

static bool has_worker(const void *arg, size_t replica)
{
    const struct search *s = arg;
    return member_can_use(s->freest, replica) ||
           members_pick(s->members, s->task, s->rollouts, replica);
}

struct place place_find(const struct list *members, struct balancer *balancer,
                        const struct task_info *task, int64_t rollouts)
{
    struct member *freest = members_pick(members, task, rollouts, 0);
    struct search search = {members, task, rollouts, freest};
    size_t replica = freest ? balancer_pick(balancer, has_worker, &search) : 0;
    if (!replica)
        return (struct place){0};
    if (member_can_use(freest, replica))
        return (struct place){freest, replica};
    return (struct place){members_pick(members, task, rollouts, replica), replica};
}

static bool is_usable(const void *arg, size_t replica)
{
    const struct list *members = arg;
    list_foreach (node, members)
        if (member_can_use(member_of(node), replica))
            return true;
    return list_empty(members);
}

int64_t place_room(const struct list *members, const struct balancer *balancer)
{
    return balancer_room(balancer, is_usable, members);
}

bool place_has_replica(const struct list *members, const struct balancer *balancer)
{
    for (size_t number = 1; number <= balancer->count; number++) {
        const struct replica *r = balancer_find(balancer, number);
        if (r && balancer_has_room(r) && is_usable(members, number))
            return true;
    }
    return false;
}

/* If both have room, it has only just come free on a replica. */
enum bottleneck place_bottleneck(const struct list *members, const struct balancer *balancer,
                                 int64_t rollouts)
{
    if (!place_has_replica(members, balancer) ||
        members_pick(members, &(struct task_info){0}, rollouts, 0))
        return BOTTLENECK_SERVERS;
    list_foreach (node, members)
        if (member_of(node)->lacks_service)
            return BOTTLENECK_SERVICE;
    return BOTTLENECK_WORKERS;
}

void place_share_credit(const struct list *members, struct balancer *balancer)
{
    int64_t credit = 0;
    list_foreach (node, members)
        credit += member_of(node)->credit;
    balancer_share_credit(balancer, credit);
}
