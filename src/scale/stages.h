/*
 * The queries that the nodes and the merging server create for a SELECT, as SQL.
 */
#ifndef STREAMING_STAGES_H
#define STREAMING_STAGES_H

#include "scale/distribution.h"

typedef struct Stages
{
	bool merges; /* false if the nodes' results are disjoint */
	char *node_query;
	const QueryPlan *node_plan;
	const char *watermark_column; /* or NULL */
	const char *output_key;		  /* a column of disjoint results that equals the distribution column; or NULL */
	char *merge_query;
	char *merge_sources;
} Stages;

/* Gives the Query of a SELECT's text. */
typedef Query *(*SelectParser)(const char *text);

/*
 * Raises an error if the planned query cannot be split.  Chooses the distribution's columns
 * if "chooses" is set.  "parts" are the names, as SQL, of the tables that get the nodes' rows.
 */
extern Stages stages_of(const QueryPlan *plan, Distribution *distribution, bool chooses, List *parts, SelectParser parse);

pg_noreturn extern void split_refuse(const QueryPlan *plan, const char *reason, const char *hint);

#endif
