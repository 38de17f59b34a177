/*
 * What an OR over several FROM items says of each by itself.
 */
#ifndef STREAMING_DISJUNCTION_H
#define STREAMING_DISJUNCTION_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* Equivalent conditions, among which those that all arms of an OR share stand alone. */
extern List *with_common_conditions_apart(List *conditions);

/* A condition on these FROM items alone that holds wherever the given one does; or NULL. */
extern Node *implied_filter(Node *condition, const Bitmapset *relids);

#endif
