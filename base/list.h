/* list: a place in a circular list, embedded in its item. A list is a link that is in no item. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed link is in no list. */
struct link {
    struct link *previous;
    struct link *next;
};

static inline void list_init(struct link *list)
{
    *list = (struct link){list, list};
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

static inline bool link_is_listed(const struct link *link)
{
    return link->next != NULL;
}

static inline void list_append(struct link *list, struct link *link)
{
    *link = (struct link){list->previous, list};
    list->previous->next = link;
    list->previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void link_remove(struct link *link)
{
    if (link_is_listed(link)) {
        link->previous->next = link->next;
        link->next->previous = link->previous;
        *link = (struct link){NULL, NULL};
    }
}
