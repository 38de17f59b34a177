/*
 * What verify_query says beside its rows.
 */
#ifndef STREAMING_VERIFY_REPORT_H
#define STREAMING_VERIFY_REPORT_H

#include "catalog/definition.h"
#include "verify/verify.h"
#include "worker/checkpoint.h"

typedef struct Findings
{
	const Definition *definition;
	List *sources;
	const Checkpoint *checkpoint; /* NULL before the first batch */
	List *ignored_columns;		  /* their quoted names */
	int64 backlog_rows;
	int64 *held_rows; /* of each source, beside the backlog */
	int64 close_rows; /* of the sink, that agree only within the leeway */
	int64 differences;
} Findings;

/* Says what was not compared, and if rows differ, why the two need not agree. */
extern void verify_report(const Verification *verification, const Findings *findings);

#endif
