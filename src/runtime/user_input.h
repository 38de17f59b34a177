/*
 * Reading words and intervals as people type them.
 */
#ifndef STREAMING_RUNTIME_USER_INPUT_H
#define STREAMING_RUNTIME_USER_INPUT_H

#include "datatype/timestamp.h"

/* A copy without the white space around it. */
extern char *trim_spaces(const char *text);

/* Is this the keyword, in any letter case, with any spaces around it? */
extern bool keyword_matches(const char *text, const char *keyword);

/* Takes a day as 24 hours and, as Spark does, a month as 31 days.  Saturates. */
extern int64 interval_microseconds(const Interval *interval);

#endif
