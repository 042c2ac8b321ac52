#include "shadow/queue/slab.h"

#include <sanitizer/asan_interface.h>
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

struct slab {
    uint64_t free_slots; /* a bit for each */
    struct slab *prev, *next;
    struct queue_entry entries[64];
};

struct queue_entry *slabs_take(struct slabs *slabs)
{
    struct slab *slab = slabs->open;
    if (slab == NULL) {
        slab = mem_resize(NULL, 1, sizeof *slab);
        slab->free_slots = UINT64_MAX;
        ASAN_POISON_MEMORY_REGION(slab->entries, sizeof slab->entries);
        DL_APPEND(slabs->open, slab);
        slabs->bytes += sizeof *slab;
    }
    uint8_t slot = (uint8_t)__builtin_ctzll(slab->free_slots);
    slab->free_slots &= slab->free_slots - 1;
    if (slab->free_slots == 0) {
        DL_DELETE(slabs->open, slab);
    }
    struct queue_entry *entry = &slab->entries[slot];
    ASAN_UNPOISON_MEMORY_REGION(entry, sizeof *entry);
    *entry = (struct queue_entry){.slab_slot = slot};
    return entry;
}

void slabs_give_back(struct slabs *slabs, struct queue_entry *entry)
{
    struct slab *slab = CONTAINER_OF(entry - entry->slab_slot, struct slab, entries);
    bool was_full = slab->free_slots == 0;
    slab->free_slots |= UINT64_C(1) << entry->slab_slot;
    ASAN_POISON_MEMORY_REGION(entry, sizeof *entry);
    if (was_full) {
        DL_APPEND(slabs->open, slab);
    } else if (slab->free_slots == UINT64_MAX) {
        DL_DELETE(slabs->open, slab);
        slabs->bytes -= sizeof *slab;
        free(slab);
    }
}
