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

static inline bool
changes_columns(const AlterTableCmd *command)
{
	return command->subtype == AT_AddColumn || command->subtype == AT_DropColumn || command->subtype == AT_AlterColumnType;
}

#endif
