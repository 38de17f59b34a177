/*
 * A key's stored places: merging a batch's rows into them, and giving their rows out.
 */
#ifndef STREAMING_TOP_PLACES_H
#define STREAMING_TOP_PLACES_H

#include "operator/top.h"
#include "operator/top_gather.h"

typedef struct TopPlaces TopPlaces;

extern TopPlaces *top_places_create(const TopSpec *spec, OperatorState *state, const TopGather *gather, Scratch *scratch);
extern void top_places_begin(TopPlaces *places, int64 batch, RowConsumer *output);

/* For the rows from here on.  None may be waiting. */
extern void top_places_redirect(TopPlaces *places, RowConsumer *output);

/*
 * If any contender gets a place, appends the key's new entry to "out", sets its
 * expiry and returns true.  With TOP_WEIGHTED it outputs the difference.
 */
extern bool top_places_merge(TopPlaces *places, Bytes entry, const Contenders *contenders, StringInfo out, int64 *expiry);

/* Outputs the rows that an entry has in the range. */
extern void top_places_output(TopPlaces *places, Bytes entry);

/* Pushes the rows that are waiting. */
extern void top_places_flush(TopPlaces *places);

#endif
