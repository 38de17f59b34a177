/*
 * The error for a stored format that this library does not know.
 */
#include "postgres.h"

#include "runtime/stored_format.h"

void
report_unknown_format(const char *what, int64 found, int known)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read %s in format %lld", what, (long long) found),
			errdetail("This release of extension \"streaming\" reads format %d.", known),
			errhint("Install the release that wrote it, or a later one, and start the query again."));
}
