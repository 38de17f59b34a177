/*
 * Places where a test can make a worker fail.  Only a build with FAULT_POINTS=1
 * has them; in any other, FAULT_POINT() is nothing.
 */
#ifndef STREAMING_FAULT_H
#define STREAMING_FAULT_H

#ifdef STREAMING_FAULT_POINTS

typedef enum FaultPoint
{
	FAULT_RECOVERY_LOGS,
	FAULT_RECOVERY_STATE,
	FAULT_BEFORE_OFFSET_COMMIT,
	FAULT_AFTER_OFFSET_COMMIT,
	FAULT_AFTER_READ,
	FAULT_AFTER_SINK,
	FAULT_AFTER_STATE,
	FAULT_BEFORE_COMMIT,
	FAULT_AFTER_COMMIT,
	FAULT_CLEANUP_LOGS,
	FAULT_CLEANUP_BEFORE_COMMIT,
	FAULT_CLEANUP_AFTER_COMMIT,
	FAULT_PARTITION_START,
	FAULT_PARTITION_ORDER,
	FAULT_PARTITION_AFTER_READ,
	FAULT_PARTITION_BEFORE_REPORT,
	FAULT_PARTITION_AFTER_REPORT,
	FAULT_POINT_COUNT
} FaultPoint;

extern void fault_point_reach(FaultPoint point, int32 query);

#define FAULT_POINT(point, query) fault_point_reach(point, query)

#else

#define FAULT_POINT(point, query) ((void) 0)

#endif

#endif
