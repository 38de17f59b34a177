/*
 * A test arms a fault point by putting a file into the data directory, since a
 * file outlasts a crash, and needs no connection.  It is named
 * streaming_fault.POINT, and holds "ACTION QUERY REPEATS":
 *
 * ACTION	a SQLSTATE to raise, "exit", "crash", or "pause" until the file goes
 * QUERY	the number of the query, or 0 for any
 * REPEATS	0 if the one worker that can remove the file acts; else all do
 */
#include "postgres.h"

#include "runtime/fault.h"

#ifdef STREAMING_FAULT_POINTS

#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"

#include "runtime/compat.h"

#define PAUSE_POLL_USECS 5000

SQL_FUNCTION(streaming_fault_points);

static const char *const point_names[FAULT_POINT_COUNT] = {
	[FAULT_RECOVERY_LOGS] = "recovery_logs",
	[FAULT_RECOVERY_STATE] = "recovery_state",
	[FAULT_BEFORE_OFFSET_COMMIT] = "before_offset_commit",
	[FAULT_AFTER_OFFSET_COMMIT] = "after_offset_commit",
	[FAULT_AFTER_READ] = "after_read",
	[FAULT_AFTER_SINK] = "after_sink",
	[FAULT_AFTER_STATE] = "after_state",
	[FAULT_BEFORE_COMMIT] = "before_commit",
	[FAULT_AFTER_COMMIT] = "after_commit",
	[FAULT_CLEANUP_LOGS] = "cleanup_logs",
	[FAULT_CLEANUP_BEFORE_COMMIT] = "cleanup_before_commit",
	[FAULT_CLEANUP_AFTER_COMMIT] = "cleanup_after_commit",
	[FAULT_PARTITION_START] = "partition_start",
	[FAULT_PARTITION_ORDER] = "partition_order",
	[FAULT_PARTITION_AFTER_READ] = "partition_after_read",
	[FAULT_PARTITION_BEFORE_REPORT] = "partition_before_report",
	[FAULT_PARTITION_AFTER_REPORT] = "partition_after_report",
	[FAULT_PARTITION_AFTER_STATE] = "partition_after_state"};

/* The names, between spaces.  The install script leaves it to tests to declare this. */
Datum
streaming_fault_points(PG_FUNCTION_ARGS)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < FAULT_POINT_COUNT; i++)
		appendStringInfo(&names, "%s%s", i > 0 ? " " : "", point_names[i]);
	PG_RETURN_TEXT_P(cstring_to_text(names.data));
}

/* Returns whether this worker is to act, and puts the action at the start of "line". */
static bool
claim_fault(const char *path, int32 query, char *line, int size)
{
	FILE *file = AllocateFile(path, "r");
	char *rest;
	long target;

	if (file == NULL)
		return false;
	rest = fgets(line, size, file) != NULL ? strchr(line, ' ') : NULL;
	FreeFile(file);
	if (rest == NULL)
		elog(ERROR, "invalid fault in file \"%s\"", path);

	*rest++ = '\0';
	target = strtol(rest, &rest, 10);
	return (target == 0 || target == query) && (strtol(rest, NULL, 10) != 0 || unlink(path) == 0);
}

void
fault_point_reach(FaultPoint point, int32 query)
{
	const char *name = point_names[point];
	char path[MAXPGPATH];
	char action[64];

	snprintf(path, sizeof(path), "streaming_fault.%s", name);
	if (!IsBackgroundWorker || !claim_fault(path, query, action, sizeof(action)))
		return;

	ereport(LOG, errmsg_internal("reached fault point %s: %s", name, action));
	if (strcmp(action, "pause") == 0)
	{
		while (access(path, F_OK) == 0)
		{
			CHECK_FOR_INTERRUPTS();
			pg_usleep(PAUSE_POLL_USECS);
		}
	}
	else if (strcmp(action, "crash") == 0)
		kill(MyProcPid, SIGKILL);
	else if (strcmp(action, "exit") == 0)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg_internal("fault at %s", name));
	else if (strlen(action) == 5)
		ereport(ERROR,
				errcode(MAKE_SQLSTATE(action[0], action[1], action[2], action[3], action[4])),
				errmsg_internal("fault at %s", name));
	else
		elog(ERROR, "unknown fault \"%s\"", action);
}

#endif
