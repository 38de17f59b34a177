/*
 * The least event time in the unread part of a change log.
 */
#ifndef STREAMING_BACKLOG_TIME_H
#define STREAMING_BACKLOG_TIME_H

#include "source/table_state.h"

/*
 * At most the least event time of the logged rows after "offset" that the last
 * latest_offset() has shown; DT_NOEND if there are none.
 */
extern Timestamp backlog_least_time(TableSource *source, SourceOffset offset);

/* Hands a newly opened source what an earlier opening has measured. */
extern void backlog_times_resume(TableSource *source, const TableSource *earlier);

#endif
