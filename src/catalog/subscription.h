/*
 * Which subscriptions write to a table.
 */
#ifndef STREAMING_CATALOG_SUBSCRIPTION_H
#define STREAMING_CATALOG_SUBSCRIPTION_H

#include "nodes/pg_list.h"

/* A row of pg_subscription_rel. */
typedef struct Feed
{
	Oid subscription;
	Oid relid;
	bool awaits_copy; /* the rows of the initial copy have not committed */
	bool unready;	  /* that, or it is not yet in step with the subscription's other tables */
} Feed;

/* Feed pointers, for just this relation. */
extern List *feeds_of_relation(Oid relid);

/* The same for a table, its partitions or children, and its ancestors.  Locks none of them. */
extern List *feeds_of_table(Oid relid);

/* The first of them that is unready, or NULL. */
extern const Feed *feeds_first_unready(List *feeds);

#endif
