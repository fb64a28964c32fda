#include "worker/model/ids.h"

/* A long conversation sends tens of thousands on every turn, which printf would be slow for. */
void ids_write(struct buf *out, struct span ids)
{
    buf_add_text(out, "[");
    for (size_t i = 0; i < ids_count(ids); i++) {
        char text[sizeof ",4294967295"], *end = text + sizeof text, *at = end;
        for (uint32_t id = ids_at(ids, i); id || at == end; id /= 10)
            *--at = (char)('0' + id % 10);
        if (i)
            *--at = ',';
        buf_add(out, at, (size_t)(end - at));
    }
    buf_add_text(out, "]");
}
