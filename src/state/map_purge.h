/*
 * Deleting a large share of a map's entries at once.
 */
#ifndef STREAMING_MAP_PURGE_H
#define STREAMING_MAP_PURGE_H

#include "state/arena.h"
#include "state/map.h"

/*
 * Takes entries that have left the expiry queue.  If they are many for the size of the map, it deletes
 * those that have a slot to themselves.  The rest move to the front of "refs", and their number is returned.
 */
extern uint32 map_delete_many(StateMap *map, EntryRef *refs, uint32 count);

#endif
