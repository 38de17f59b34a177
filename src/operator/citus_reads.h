/*
 * Static tables that are Citus's.  Its planner cannot join them to a batch's rows, so
 * a SELECT is given the table's shard, if that is here and is all of it, or else a copy.
 */
#ifndef STREAMING_CITUS_READS_H
#define STREAMING_CITUS_READS_H

#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

typedef struct CitusReads
{
	List *tables; /* the OIDs of those that were replaced */
	List *copies;
} CitusReads;

/* Rewrites a query that is about to be planned. */
extern CitusReads citus_reads_prepare(Query *query);

/* Makes the copies, as the current user.  Returns an environment that also has what the plan needs of the given one. */
extern QueryEnvironment *citus_reads_begin(const CitusReads *reads, const PlannedStmt *plan, QueryEnvironment *given);
extern void citus_reads_end(const CitusReads *reads);

#endif
