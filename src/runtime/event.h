/*
 * What the event triggers share.
 */
#ifndef STREAMING_EVENT_H
#define STREAMING_EVENT_H

#include "commands/event_trigger.h"
#include "fmgr.h"

static inline EventTriggerData *
event_of_call(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function was not called by an event trigger"));
	return (EventTriggerData *) fcinfo->context;
}

#endif
