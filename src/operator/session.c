/*
 * GROUP BY over session windows.
 *
 * A batch gathers each key's rows into spans.  At the end the spans are sorted
 * and merged with each other, and with the stored sessions they touch, so a batch
 * takes n log n however its rows are ordered.
 *
 * A stored session's position is its end, then its start.  A key's sessions are
 * disjoint, so that is also their order in time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/session.h"
#include "operator/stateful.h"

/* A vector of spans, as the store sees them. */
typedef struct SpanEntries
{
	Records keys;
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	char *live[VECTOR_ROWS];
} SpanEntries;

typedef struct Probe
{
	Session *session;
	Span **probing;
	SpanList found;
} Probe;

void
span_list_add(Session *session, SpanList *list, Span *span)
{
	if (list->count == list->capacity)
	{
		list->capacity = Max(2 * list->capacity, 64);
		list->spans = list->spans == NULL ? MemoryContextAllocHuge(session->finish_memory, list->capacity * sizeof(Span *)) : repalloc_huge(list->spans, list->capacity * sizeof(Span *));
	}
	list->spans[list->count++] = span;
}

/* A row with no time, or with a gap that is NULL or not positive, is in no session. */
static inline bool
has_span(const Vector *bounds, int row)
{
	return !vectors_have_null(bounds, 2, row) && DatumGetTimestamp(bounds[0].values[row]) < DatumGetTimestamp(bounds[1].values[row]);
}

static int
select_late_spans(const LateRows *late, const Rows *rows, uint16 *selected)
{
	const Vector *bounds = &rows->columns[((const Session *) late->owner)->start_column];
	int expired = late_rows_select_expired(late, rows, selected);
	int count = 0;

	for (int i = 0; i < expired; i++)
	{
		if (has_span(bounds, selected[i]))
			selected[count++] = selected[i];
	}
	return count;
}

const Rows *
session_rows_with_spans(Session *session, const Rows *rows)
{
	const Vector *bounds = &rows->columns[session->start_column];
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += has_span(bounds, row);
	}
	return carry_selected(&session->valid, rows, selected, count);
}

static void
session_push(RowConsumer *self, const Rows *input)
{
	Session *session = (Session *) self;
	instr_time began = stopwatch_start();
	const Rows *rows = drop_late_rows(session->base.state, &session->spec.expiry, session->late_watermark,
									  session_rows_with_spans(session, input), &session->timely);

	late_rows_report(&session->late, input);
	if (rows->count == 0)
		return;
	span_table_add(session->spans, rows, records_pack(session->key_type, rows->columns, rows->count));
	session->base.state->metrics.updates_ms += stopwatch_ms(began);
}

static inline int
compare_spans(Span *const *a, Span *const *b)
{
	if ((*a)->start != (*b)->start)
		return (*a)->start < (*b)->start ? -1 : 1;
	if ((*a)->stored != (*b)->stored)
		return (*b)->stored - (*a)->stored;
	return ((*a)->younger < (*b)->younger) - ((*a)->younger > (*b)->younger);
}

#define ST_SORT sort_spans
#define ST_ELEMENT_TYPE SpanPointer
#define ST_COMPARE(a, b) compare_spans(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
typedef Span *SpanPointer;
#include "lib/sort_template.h"

/* Deals the spans out by key.  That reverses each key's, which come latest first, and so mostly leaves them sorted. */
static pg_noinline void
sort_by_key_and_start(Session *session, SpanList *list)
{
	int64 bounds[VECTOR_ROWS + 1] = {0};
	int nkeys = 0;

	if (list->count < 2)
		return;

	Span **dealt = MemoryContextAllocHuge(session->finish_memory, list->count * sizeof(Span *));

	for (int64 i = 0; i < list->count; i++)
	{
		bounds[list->spans[i]->key]++;
		nkeys = Max(nkeys, list->spans[i]->key + 1);
	}
	for (int key = 1; key <= nkeys; key++)
		bounds[key] += bounds[key - 1];
	for (int64 i = 0; i < list->count; i++)
		dealt[--bounds[list->spans[i]->key]] = list->spans[i];
	memcpy(list->spans, dealt, list->count * sizeof(Span *));
	pfree(dealt);

	for (int key = 0; key < nkeys; key++)
	{
		if (bounds[key + 1] - bounds[key] > 1)
			sort_spans(list->spans + bounds[key], bounds[key + 1] - bounds[key]);
	}
}

void
session_merge_spans(Session *session, SpanList *list)
{
	int64 count = 0;

	sort_by_key_and_start(session, list);
	for (int64 i = 0; i < list->count; i++)
	{
		Span *span = list->spans[i];
		Span *last = count > 0 ? list->spans[count - 1] : NULL;

		if (last != NULL && last->key == span->key && span->start <= last->end)
		{
			char *into = span_state(last);
			char *from = span_state(span);

			CHECK_FOR_INTERRUPTS();
			last->end = Max(last->end, span->end);
			aggregate_set_merge(session->spec.set, &into, &from, 1);
		}
		else
			list->spans[count++] = span;
	}
	list->count = count;
}

static void
entries_of(const SpanList *list, int64 first, const Records *keys, SpanEntries *entries)
{
	entries->keys = (Records){(int) Min(list->count - first, VECTOR_ROWS), entries->items, entries->hashes};
	for (int i = 0; i < entries->keys.count; i++)
	{
		Span *span = list->spans[first + i];

		entries->items[i] = keys->items[span->key];
		entries->hashes[i] = keys->hashes[span->key];
		entries->positions[i] = (StatePosition){span->end, span->start};
		entries->live[i] = span_state(span);
	}
}

static bool
take_if_touching(void *arg, int index, StatePosition position, Bytes value)
{
	Probe *probe = arg;
	const Span *probing = probe->probing[index];

	if (position.minor > probing->end)
		return false;

	/* One that also touches the span before is that span's to take. */
	if (probing->earlier != NULL && position.minor <= probing->earlier->end)
		return true;

	Span *span = span_create(probe->session->finish_memory, &probe->session->output, position.minor, position.major);
	char *live = span_state(span);

	span->key = probing->key;
	span->stored = true;
	aggregate_set_load(probe->session->spec.set, &live, &value, 1);
	span_list_add(probe->session, &probe->found, span);
	return true;
}

SpanList
session_find_touching(Session *session, const SpanList *list, const Records *keys)
{
	StateStore *store = session->base.state->stores[0];
	Probe probe = {.session = session};
	SpanEntries entries;
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];

	for (int64 i = 0; i < list->count; i++)
		list->spans[i]->earlier = i > 0 && list->spans[i - 1]->key == list->spans[i]->key ? list->spans[i - 1] : NULL;
	for (int64 first = 0; first < list->count; first += VECTOR_ROWS)
	{
		entries_of(list, first, keys, &entries);
		for (int i = 0; i < entries.keys.count; i++)
		{
			low[i] = entries.positions[i].minor;
			high[i] = PG_INT64_MAX;
		}
		probe.probing = list->spans + first;
		store->methods->prefix_scan(store, &entries.keys, low, high, take_if_touching, &probe);
	}
	return probe.found;
}

static void
set_output_keys(Session *session, const Records *keys, const StatePosition *positions)
{
	Vector *columns = session->output.rows->columns;

	records_unpack(session->key_type, keys->items, keys->count, columns);
	for (int i = 0; i < keys->count; i++)
	{
		columns[session->start_column].values[i] = TimestampGetDatum(positions[i].minor);
		columns[session->start_column + 1].values[i] = TimestampGetDatum(positions[i].major);
	}
}

static void
remove_sessions(Session *session, const SpanList *list, const Records *keys)
{
	StateStore *store = session->base.state->stores[0];
	SpanEntries entries;

	for (int64 first = 0; first < list->count; first += VECTOR_ROWS)
	{
		entries_of(list, first, keys, &entries);
		store->methods->remove(store, &entries.keys, entries.positions);
		if (session->spec.superseded != NULL)
		{
			set_output_keys(session, &entries.keys, entries.positions);
			group_output_supersede(&session->output, entries.keys.count);
		}
	}
}

static void
save_sessions(Session *session, const SpanList *list, const Records *keys)
{
	StateStore *store = session->base.state->stores[0];
	SpanEntries entries;
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	for (int64 first = 0; first < list->count; first += VECTOR_ROWS)
	{
		CHECK_FOR_INTERRUPTS();
		entries_of(list, first, keys, &entries);
		set_output_keys(session, &entries.keys, entries.positions);
		for (int i = 0; i < entries.keys.count; i++)
			expiries[i] = expiry_of(&session->spec.expiry, session->output.rows->columns, i);
		aggregate_set_store(session->spec.set, entries.live, entries.keys.count, values);
		store->methods->put(store, &(StateEntries){entries.keys, entries.positions, values, expiries});
		if (session->spec.emission == EMIT_CHANGED)
			group_output_live(&session->output, entries.live, entries.keys.count);
		else if (session->spec.replays_early)
			group_output_replay(&session->output, entries.live, entries.keys.count);
	}
	session->base.state->metrics.rows_updated += list->count;
}

/* Leaves out the sessions that later spans of this batch may still join. */
static void
hold_back_sessions(Session *session, SpanList *list, const Records *keys)
{
	int64 count = 0;

	for (int64 i = 0; i < list->count; i++)
	{
		Span *span = list->spans[i];
		bool is_last = i + 1 == list->count || list->spans[i + 1]->key != span->key;

		if (!is_last || !span_table_hold_back(session->spans, keys, span))
			list->spans[count++] = span;
	}
	list->count = count;
}

SpanList
session_list_spans(Session *session, Span **latest, int nkeys)
{
	SpanList list = {0};

	for (int key = 0; key < nkeys; key++)
		__builtin_prefetch(latest[key]);
	for (int key = 0; key < nkeys; key++)
	{
		if (latest[key] != NULL)
			__builtin_prefetch(latest[key]->earlier);
	}
	for (int key = 0; key < nkeys; key++)
	{
		uint32 younger = 0;

		for (Span *span = latest[key]; span != NULL; span = span->earlier)
		{
			span->key = key;
			span->younger = younger++;
			span_list_add(session, &list, span);
		}
	}
	return list;
}

void
session_finish_keys(void *arg, const Records *keys, Span **latest)
{
	Session *session = arg;
	SpanList list = session_list_spans(session, latest, keys->count);

	session_merge_spans(session, &list);

	SpanList touched = session_find_touching(session, &list, keys);

	remove_sessions(session, &touched, keys);
	for (int64 i = 0; i < touched.count; i++)
		span_list_add(session, &list, touched.spans[i]);
	if (touched.count > 0)
		session_merge_spans(session, &list);
	hold_back_sessions(session, &list, keys);
	save_sessions(session, &list, keys);

	/* As in Spark, a session that keeps its start is updated, and the others are removed. */
	session->base.state->metrics.rows_removed += touched.count;
	for (int64 i = 0; i < list.count; i++)
		session->base.state->metrics.rows_removed -= list.spans[i]->stored;
	MemoryContextReset(session->finish_memory);
}

static void
emit_stored(void *arg, const StateEntries *entries)
{
	Session *session = arg;

	set_output_keys(session, &entries->keys, entries->positions);
	group_output_stored(&session->output, entries->values, entries->keys.count);
}

static void
session_begin(Operator *self, const BatchInfo *batch)
{
	((Session *) self)->late_watermark = batch->late_watermark;
}

static void
session_finish(Operator *self, const BatchInfo *batch)
{
	Session *session = (Session *) self;
	instr_time began = stopwatch_start();

	span_table_finish(session->spans, session_finish_keys, session);
	self->state->metrics.updates_ms += stopwatch_ms(began);
	group_output_finish(&session->output, self->state, batch, emit_stored, session);
}

Operator *
session_create(const AggregateSpec *spec, RowConsumer *output)
{
	Session *session = palloc0(sizeof(Session));
	TupleDesc prefix = leading_columns(spec->key, spec->key->natts - 2);
	Scratch *scratch = scratch_create();

	session->base = (Operator){
		.input.push = session_push,
		.output = output,
		.state = operator_state_create("sessionWindowStateStoreSaveExec", (StateSchema){.key = prefix, .ordered = true}),
		.begin = session_begin,
		.finish = session_finish,
	};
	session->spec = *spec;
	session->late = (LateRows){select_late_spans, session, spec->input, &session->spec.expiry, &session->late_watermark};
	late_rows_declare(&session->late, session->base.state, NULL);
	session->start_column = prefix->natts;
	session->key_type = record_type_create(prefix, true);
	session->finish_memory = scratch_context(scratch);
	carry_init_all(&session->valid, spec->input->natts);
	carry_init_all(&session->timely, spec->input->natts);
	group_output_init(&session->output, &session->spec, output);
	session->spans = span_table_create(&session->output, session->key_type, scratch);
	scratch_adopt(scratch, aggregate_set_batch_memory(spec->set));
	return &session->base;
}
