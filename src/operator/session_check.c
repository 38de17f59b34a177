/*
 * A dry run of aggregates over sessions.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/aggregate_check.h"
#include "operator/session.h"
#include "operator/stateful.h"
#include "reject/result.h"

/* Its spec has a set of its own, whose memory can be freed in mid-batch. */
typedef struct SessionCheck
{
	InputCheck base;
	Session *session;
	AggregateSpec spec;
	GroupOutput output;

	/* Only where sessions may be saved in mid-batch, since that outputs nothing.  The operator's own set is used then. */
	KeyTable *keys; /* the payload is a key's latest span on trial */
	const Rows *rows;
	char *live[VECTOR_ROWS];
	SpanList list;
} SessionCheck;

static void
accumulate_on_trial(void *argument)
{
	SessionCheck *check = argument;

	aggregate_set_accumulate(check->session->spec.set, check->live, check->rows);
}

/* Gives each row a span of its own. */
static ErrorData *
try_spans(SessionCheck *check, const Rows *rows)
{
	Session *session = check->session;
	const Vector *bounds = &rows->columns[session->start_column];
	char *latest[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (key_table_count(check->keys) == 0)
		span_table_finish(session->spans, session_finish_keys, session);
	(void) key_table_add(check->keys, records_pack(session->key_type, rows->columns, rows->count), latest, added);
	for (int row = 0; row < rows->count; row++)
	{
		Span *span = span_create(session->finish_memory, &session->output, DatumGetTimestamp(bounds[0].values[row]), DatumGetTimestamp(bounds[1].values[row]));

		span->earlier = *(Span **) latest[row];
		*(Span **) latest[row] = span;
		check->live[row] = span_state(span);
	}
	check->rows = rows;
	return attempt_on_rows(accumulate_on_trial, check);
}

static ErrorData *
check_try_rows(InputCheck *self, const Rows *input)
{
	SessionCheck *check = (SessionCheck *) self;
	Session *session = check->session;
	const Rows *rows = without_late_rows(&session->spec.expiry, session->late_watermark, session_rows_with_spans(session, input), &session->timely);

	if (rows->count == 0)
		return NULL;
	return check->keys != NULL ? try_spans(check, rows) : aggregate_check_rows_alone(&check->output, rows);
}

static void
merge_on_trial(void *argument)
{
	SessionCheck *check = argument;

	session_merge_spans(check->session, &check->list);
}

static void
merge_and_replay_on_trial(void *argument)
{
	SessionCheck *check = argument;

	merge_on_trial(check);
	for (int64 first = 0; first < check->list.count; first += VECTOR_ROWS)
	{
		int count = (int) Min(check->list.count - first, VECTOR_ROWS);

		for (int i = 0; i < count; i++)
			check->live[i] = span_state(check->list.spans[first + i]);
		group_output_replay(&check->session->output, check->live, count);
	}
}

/* Tries the sessions of a vector of keys. */
static ErrorData *
try_sessions(SessionCheck *check, int64 first)
{
	char *payloads[VECTOR_ROWS];
	Span *latest[VECTOR_ROWS];
	const Records *keys = key_table_read(check->keys, first, payloads);

	for (int key = 0; key < keys->count; key++)
		latest[key] = *(Span **) payloads[key];
	check->list = session_list_spans(check->session, latest, keys->count);

	ErrorData *error = attempt_on_rows(merge_on_trial, check);

	if (error != NULL)
		return error;

	SpanList touched = session_find_touching(check->session, &check->list, keys);

	for (int64 i = 0; i < touched.count; i++)
		span_list_add(check->session, &check->list, touched.spans[i]);
	return attempt_on_rows(merge_and_replay_on_trial, check);
}

static ErrorData *
check_end(InputCheck *self, bool passed)
{
	SessionCheck *check = (SessionCheck *) self;
	ErrorData *error = NULL;

	if (check->keys == NULL || key_table_count(check->keys) == 0)
		return NULL;
	for (int64 first = 0; passed && error == NULL && first < key_table_count(check->keys); first += VECTOR_ROWS)
		error = try_sessions(check, first);
	key_table_reset(check->keys);
	MemoryContextReset(check->session->finish_memory);
	aggregate_set_reset(check->session->spec.set);
	return error;
}

InputCheck *
session_input_check(Operator *self, AggregateSet *set)
{
	Session *session = (Session *) self;
	SessionCheck *check = palloc(sizeof(SessionCheck));

	*check = (SessionCheck){{check_try_rows, check_end}, session, session->spec};
	check->spec.set = set;
	group_output_init(&check->output, &check->spec, NULL);
	if (session->spec.emission != EMIT_CHANGED && session->spec.superseded == NULL)
		check->keys = key_table_create(session->key_type, sizeof(Span *));
	return &check->base;
}
