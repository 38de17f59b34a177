/*
 * The fields of the function's result that the operator reads.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "operator/custom/custom.h"

static const char *const timer_names[TIMER_KINDS] = {"event_timer", "processing_timer"};

int
custom_field(TupleDesc result, const char *name)
{
	for (int i = 0; i < result->natts; i++)
	{
		if (!TupleDescAttr(result, i)->attisdropped && pg_strcasecmp(NameStr(TupleDescAttr(result, i)->attname), name) == 0)
			return i;
	}
	return NO_FIELD;
}

static int
timer_field(TupleDesc result, TimerKind kind)
{
	int singular = custom_field(result, timer_names[kind]);
	int plural = custom_field(result, psprintf("%ss", timer_names[kind]));
	int field = Max(singular, plural);

	if (singular != NO_FIELD && plural != NO_FIELD)
		ereport(ERROR,
				errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("a function that keeps custom state cannot return both \"%s\" and \"%ss\"", timer_names[kind], timer_names[kind]),
				errhint("Return all the timers in one array."));

	Oid type = field != NO_FIELD ? TupleDescAttr(result, field)->atttypid : TIMESTAMPTZOID;

	if (type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != TIMESTAMPTZARRAYOID && type != TIMESTAMPARRAYOID)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("field \"%s\" cannot be of type %s", NameStr(TupleDescAttr(result, field)->attname), format_type_be(type)),
				errhint("A timer is the time at which it fires: use timestamptz, timestamp, or an array of either."));
	return field;
}

void
custom_find_fields(CustomSpec *spec)
{
	spec->state_field = custom_field(spec->result, "state");
	if (get_typtype(custom_state_type(spec)) == TYPTYPE_PSEUDO)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("custom state cannot be of type %s", format_type_be(custom_state_type(spec))),
				errhint("Give its fields a type with CREATE TYPE."));
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
		spec->timer_fields[kind] = timer_field(spec->result, kind);
}

void
custom_check_state_type(const CustomSpec *spec, Oid type)
{
	if (type != custom_state_type(spec))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("streaming.state() is of type %s, but the function returns a state of type %s", format_type_be(type), format_type_be(custom_state_type(spec))),
				errhint("Cast its argument, as in streaming.state(NULL::%s).", format_type_be(custom_state_type(spec))));
}

void
custom_check_has_timers(const CustomSpec *spec, TimerKind kind)
{
	if (!custom_has_timers(spec, kind))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the function that keeps custom state returns no field \"%s\", so it has no such timers", timer_names[kind]),
				errhint("Add the parameter OUT %s timestamptz.", timer_names[kind]));
}
