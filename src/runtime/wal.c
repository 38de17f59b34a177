/*
 * Writing the WAL of a large transaction on another core.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "runtime/wal.h"

/* Twice the default wal_writer_flush_after, so that the WAL writer also flushes. */
#define WRITE_BEHIND_BYTES (2 * 1024 * 1024)

void
wal_write_behind(void)
{
	static XLogRecPtr requested = InvalidXLogRecPtr;

	if (XactLastRecEnd < requested + WRITE_BEHIND_BYTES)
		return;
	requested = XactLastRecEnd;
	XLogSetAsyncXactLSN(requested);
}
