/*
 * Checksums of what a query resumes from.  A changed watermark or row count is
 * still a valid one, so nothing else would show the damage.  Progress figures
 * decide nothing, and are left out.
 */
#ifndef STREAMING_LOG_CHECKSUM_H
#define STREAMING_LOG_CHECKSUM_H

#include "catalog/batch_log.h"

extern int32 offset_entry_checksum(const OffsetEntry *entry);
extern int32 commit_entry_checksum(const CommitEntry *entry, int nsources);
extern int32 watermark_request_checksum(const WatermarkRequest *request);

/* Raises ERRCODE_DATA_CORRUPTED if they differ.  "log" and "number" name the entry. */
extern void log_checksum_verify(Datum stored, int32 computed, const char *log, int64 number);

#endif
