/*
 * How much writers may log for a query before its backlog is measured again.
 *
 * Measuring scans the backlog, so writers only count.  A budget never exceeds
 * the room that was left under the limit, so no backlog passes it unnoticed.
 * One that is missing, or was made for another limit, counts as overdrawn.
 */
#ifndef STREAMING_BUDGET_H
#define STREAMING_BUDGET_H

#include "catalog/backlog_limit.h"

/* What a chunk takes beside its data: a row's header and columns, and an index entry. */
#define CHUNK_OVERHEAD_BYTES 72

/* Without the preload there are no budgets, and the rest does nothing. */
extern void budgets_install_hooks(void);

/* For a writer that has committed: raises no error, and asks for a scout if the budget is overdrawn. */
extern void budget_spend(BacklogLimit limit, int64 bytes);

extern bool budget_is_overdrawn(BacklogLimit limit);

/* Is half of it spent?  A worker that measures then saves a scout the trip. */
extern bool budget_is_low(BacklogLimit limit);

/* The first comes before the snapshot that measures, so that no commit is in neither. */
extern void budget_renew(BacklogLimit limit);
extern void budget_fit(BacklogLimit limit, int64 backlog_bytes);

/* Makes the next commit ask for a scout. */
extern void budget_revoke(BacklogLimit limit);

#endif
