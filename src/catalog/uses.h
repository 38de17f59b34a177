/*
 * What a query's SELECT rests on, however indirectly, as far as pg_depend tells.
 */
#ifndef STREAMING_CATALOG_USES_H
#define STREAMING_CATALOG_USES_H

#include "catalog/dependency.h"

#include "catalog/definition.h"

typedef struct QueryUses
{
	ObjectAddresses *objects; /* views, columns, types, functions and so on */

	/* Might it turn the labels of an enum or the attribute names of a row into text? */
	bool may_read_names;
} QueryUses;

/* Locks none of them. */
extern QueryUses query_uses(const Definition *query);

#endif
