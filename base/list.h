/* list: a place in a circular list, embedded in its item. A list is a link that is in no item. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed link is in no list. */
struct list_link {
    struct list_link *previous;
    struct list_link *next;
};

static inline void list_init(struct list_link *list)
{
    *list = (struct list_link){list, list};
}

static inline bool list_is_empty(const struct list_link *list)
{
    return list->next == list;
}

static inline bool list_link_is_listed(const struct list_link *link)
{
    return link->next != NULL;
}

static inline void list_append(struct list_link *list, struct list_link *link)
{
    *link = (struct list_link){list->previous, list};
    list->previous->next = link;
    list->previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_link_remove(struct list_link *link)
{
    if (list_link_is_listed(link)) {
        link->previous->next = link->next;
        link->next->previous = link->previous;
        *link = (struct list_link){NULL, NULL};
    }
}
