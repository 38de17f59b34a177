/*
 * What Citus's catalogs say of a table.  We do not link to Citus, and where its
 * library is not loaded, none of these reads anything.
 *
 * A table that Citus manages is an empty shell on every node.  Its rows are in
 * shards, which are ordinary tables, and only the planner finds them by its name.
 */
#ifndef STREAMING_CATALOG_CITUS_H
#define STREAMING_CATALOG_CITUS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

typedef enum CitusKind
{
	CITUS_NONE,
	CITUS_DISTRIBUTED, /* by hash, or as a single shard */
	CITUS_REFERENCE,   /* one shard, with a copy on every node */
	CITUS_LOCAL,	   /* one shard, on the coordinator */
	CITUS_OTHER		   /* by range or by appending */
} CitusKind;

/* A shard on a node.  A node is known by its group, which a failover keeps. */
typedef struct Placement
{
	int64 shard;
	int32 node;
	int32 least_hash; /* of its rows' distribution column */
	int32 greatest_hash;
} Placement;

extern bool citus_is_loaded(void);

/* Is this the apply worker by which Citus brings a shard to this node? */
extern bool citus_is_moving_rows(void);

/* Has pg_upgrade emptied its catalogs, and citus_finish_pg_upgrade() yet to fill them? */
extern bool citus_awaits_upgrade(void);

/* These see all that has committed, whatever the isolation level. */
extern CitusKind citus_table_kind(Oid relid);
extern AttrNumber citus_distribution_column(Oid relid); /* invalid if it has none */
extern int32 citus_this_node(void);

/* The OIDs of all the tables that it manages. */
extern List *citus_tables(void);

/* Placement pointers for all nodes, as of one moment.  Those of a shard are adjacent. */
extern List *citus_placements(Oid relid);

/* Those of them that are on this node, in the order of their shards. */
extern List *citus_local_placements(List *placements);

/* The relations that hold a table's rows on this node: its shards, or if it is not Citus's, itself. */
extern List *citus_tables_here(Oid relid);

/* A table's only shard, if that is on this node; or InvalidOid. */
extern Oid citus_whole_table(Oid relid);

/* This node's table for a shard, or InvalidOid.  It may be on its way in or out. */
extern Oid citus_shard_relation(Oid relid, int64 shard);

/* The number at the end of a table's name, or 0. */
extern int64 citus_shard_number(Oid shard_relid);

/* The table of which this is a shard, or InvalidOid. */
extern Oid citus_table_of_shard(Oid shard_relid);

static inline bool
citus_manages(Oid relid)
{
	return citus_table_kind(relid) != CITUS_NONE;
}

#endif
