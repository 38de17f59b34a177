/*
 * What a session window adds to cutting a query at its GROUP BY.
 */
#ifndef STREAMING_SESSION_CUT_H
#define STREAMING_SESSION_CUT_H

#include "plan/planner.h"

#define SESSION_HINT "Write: FROM source, streaming.session(time, gap) GROUP BY window_start, window_end, key."

/* The range table index of the query's own call of session(), or 0. */
extern int session_item(const Planner *planner, Query *query);

/* The keys, with both of the session's bounds at the end. */
extern List *session_keys(const Planner *planner, Query *query, int session, List *keys);

/* Like extract_rows(), but without the session, whose bounds become each row's own span. */
extern Query *extract_session_rows(const Planner *planner, Query *query, int session, List *exprs, int nkeys);

#endif
