/*
 * Refusing what a later release has stored.  docs/design/formats.md lists the formats.
 *
 * That is not damage, and a reset is not the first cure.  Where there is a
 * checksum, verify it before the format.
 */
#ifndef STREAMING_STORED_FORMAT_H
#define STREAMING_STORED_FORMAT_H

#include "runtime/compat.h"

/* "what" has its article: "a chunk of rows". */
pg_noreturn extern void report_unknown_format(const char *what, int64 found, int known);

static inline void
stored_format_check(const char *what, int64 found, int known)
{
	if (unlikely(found != known))
		report_unknown_format(what, found, known);
}

#endif
