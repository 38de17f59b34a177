/*
 * Telling whether rows may have been inserted or changed without being captured.
 */
#ifndef STREAMING_CAPTURE_GAP_H
#define STREAMING_CAPTURE_GAP_H

#include "storage/lockdefs.h"

#include "catalog/capture.h"

/* Can writers put chunks in the change log, and will those stay?  Takes no lock. */
extern bool capture_log_is_sound(const CapturedTable *table);

/* Once a transaction that was told so has committed, the answer stays until capture_arm(). */
extern bool capture_has_gap(const CapturedTable *table);

extern void capture_record_gap(const CapturedTable *table);

/* Keeps a gap from being recorded just after it was mended. */
extern void capture_lock_gap(const CapturedTable *table, LOCKMODE lockmode);

/* Comes before DDL that switches or drops triggers, which could otherwise cover up a gap. */
extern void capture_check_seals(const CapturedTable *table);

/* Comes after DDL that has switched the triggers under a table. */
extern void capture_renew_seals(const CapturedTable *table, Oid under);

/* Renews all, and forgets those of triggers that are gone. */
extern void capture_replace_seals(const CapturedTable *table);

/* Seals those that have no seal. */
extern void capture_seal_new_triggers(const CapturedTable *table, Oid under);

/* For a partition that goes, once its rows have been logged as removed. */
extern void capture_release_seals(const CapturedTable *table, Oid under);

#endif
