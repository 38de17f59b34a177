/*
 * Finding the partners of a vector of weighted rows, in the bag of a join's other side.
 */
#ifndef STREAMING_PARTNER_SEARCH_H
#define STREAMING_PARTNER_SEARCH_H

#include "operator/bag.h"
#include "operator/join.h"

typedef struct PartnerSearch PartnerSearch;

/*
 * Gets stored rows, with their keys as further columns.  Each one's weight is the sum
 * of those of the searching rows that it matches, and "copies" is its count in the bag.
 */
typedef void (*PartnerVisitor)(void *arg, const Rows *partners, const int64 *copies);

/* Either "pairs", which gets the join's output rows, or "visitor" may be NULL.  Lives in the current context. */
extern PartnerSearch *partner_search_create(const JoinSpec *spec, int side, Bag *others, RowConsumer *pairs,
											PartnerVisitor visitor, void *arg);

/* Adds to matches[i] how many partners row i has. */
extern void partner_search_run(PartnerSearch *search, const Rows *rows, const Records *keys, int64 *matches);

#endif
