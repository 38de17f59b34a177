/*
 * Telling when a restore is under way, and whose rows it loads.
 */
#ifndef STREAMING_CAPTURE_RESTORE_H
#define STREAMING_CAPTURE_RESTORE_H

#include "fmgr.h"
#include "utils/relcache.h"

#include "catalog/capture.h"
#include "runtime/restoring.h"

/* Is this session restoring a dump, with the right to write our tables? */
extern bool restore_is_mine(void);

/* Tells others that a restore is under way, until this session ends or withdraws that. */
extern void restore_announce(void);
extern void restore_withdraw(void);

/* Has any session announced one? */
extern bool restore_is_announced(void);

/* Raises an error if another session has. */
extern void restore_refuse_others(void);

/* Raises an error if the database is half restored.  Otherwise ends any restore of this session. */
extern void restore_require_finished(void);

/* Is the row that fires a capture trigger part of a dump that also has its captured copy? */
extern bool restore_is_loading(FunctionCallInfo trigger_call);

/* capture_of_trigger() for a writer.  Raises an error if a restore has yet to load what capture needs. */
extern CapturedTable *restore_capture_of_writer(Relation relation, const char *trigger_name);

#endif
