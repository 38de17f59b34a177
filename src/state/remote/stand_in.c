/*
 * The leader's end of a store that a partition worker holds.  Between batches it
 * answers from the worker's last report, so nothing then waits for the worker.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "runtime/crew.h"
#include "state/journal/log_writer.h"
#include "state/remote/holders.h"
#include "state/remote/host.h"
#include "state/remote/stand_in.h"

typedef struct StandIn
{
	StateStore head;
	MemoryContext context;
	dlist_node link;
	MemoryContextCallback on_delete;
	StateStoreId id;
	const StateProvider *provider;

	/* It has one of these. */
	LogWriter *log;
	Host *host;

	int64 version; /* that the leader last committed */
	int64 reported_version;
	StoreReport report;
} StandIn;

static dlist_head stand_ins = DLIST_STATIC_INIT(stand_ins);

/* Messages come in runs for one store, so that is kept first. */
static StandIn *
find_stand_in(const StateMessage *message)
{
	dlist_iter iter;

	dlist_foreach(iter, &stand_ins)
	{
		StandIn *stand_in = dlist_container(StandIn, link, iter.cur);

		if (state_message_is_for(message, &stand_in->id))
		{
			dlist_move_head(&stand_ins, &stand_in->link);
			return stand_in;
		}
	}
	elog(ERROR, "partition %d of operator %d is not with a partition worker", message->partition, message->operator_id);
}

static void
receive(void *arg, int sender, const char *data, Size size)
{
	const StateMessage *message = (const StateMessage *) data;
	Bytes body = {data + sizeof(StateMessage), size - sizeof(StateMessage)};
	StandIn *stand_in = find_stand_in(message);

	if (message->call == CALL_PIECE)
		log_writer_add(stand_in->log, message->piece, body.data);
	else if (message->call == CALL_REPORT)
	{
		memcpy(&stand_in->report, body.data, sizeof(StoreReport));
		stand_in->reported_version = message->mark.version;
	}
	else
		host_serve(stand_in->host, sender, message, body);
}

void
stand_in_store_update(const StateStoreId *id, StateStore *store, int64 version, bool with_least_expiry)
{
	StateMessage message = state_message(id, CALL_REPORT);
	StoreReport report = {.has_least_expiry = with_least_expiry};

	if (with_least_expiry)
		report.least_expiry = store->methods->least_expiry(store);
	store->methods->get_metrics(store, &report.metrics);
	message.mark.version = version;
	state_message_send(&message, &report, sizeof(report));
}

static int64
stand_in_least_expiry(StateStore *head)
{
	const StandIn *stand_in = (StandIn *) head;

	if (!stand_in->report.has_least_expiry)
		elog(ERROR, "partition worker did not report the least expiry of state store \"%s\"", stand_in->id.name);
	return stand_in->report.least_expiry;
}

/* The wait comes later, so that the leader first commits its own stores. */
static void
stand_in_commit(StateStore *head, StateMark mark)
{
	((StandIn *) head)->version = mark.version;
}

static bool
stand_in_maintain(StateStore *head, int64 oldest)
{
	StandIn *stand_in = (StandIn *) head;

	return stand_in->host != NULL ? host_maintain(stand_in->host, oldest) : log_writer_trim(stand_in->log, oldest);
}

/* What the stores of a process share is added once for each worker, and never for a provider that is in the leader. */
static void
stand_in_get_metrics(StateStore *head, StateMetrics *total)
{
	StandIn *stand_in = (StandIn *) head;
	StateMetrics *reported = &stand_in->report.metrics;
	bool adds_shared = stand_in->id.partition < state_holders;

	while (stand_in->reported_version != stand_in->version)
		crew_wait();
	if (stand_in->host != NULL)
	{
		host_add_metrics(stand_in->host, reported);
		state_metrics_add(total, reported, stand_in->provider);
		return;
	}
	reported->shared_memory_bytes = total->shared_memory_bytes + (adds_shared ? reported->shared_memory_bytes : 0);
	for (int i = 0; i < state_metric_count(stand_in->provider); i++)
	{
		if (state_metric(stand_in->provider, i)->kind == METRIC_SHARED)
			reported->custom[i] = total->custom[i] + (adds_shared ? reported->custom[i] : 0);
	}
	state_metrics_add(total, reported, stand_in->provider);
}

static void
stand_in_close(StateStore *head)
{
	MemoryContextDelete(((StandIn *) head)->context);
}

static void
forget(void *stand_in)
{
	dlist_delete(&((StandIn *) stand_in)->link);
}

StateStore *
stand_in_store_open(const StateRequest *request)
{
	static const StateStoreMethods methods = {
		.least_expiry = stand_in_least_expiry,
		.commit = stand_in_commit,
		.maintain = stand_in_maintain,
		.get_metrics = stand_in_get_metrics,
		.close = stand_in_close,
	};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming state stand-in", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	StandIn *stand_in = palloc(sizeof(StandIn));

	*stand_in = (StandIn){
		.head.methods = &methods,
		.context = context,
		.on_delete = {.func = forget, .arg = stand_in},
		.id = request->id,
		.provider = request->provider->table,
		.version = request->version,
		.reported_version = request->version,
	};
	stand_in->id.name = pstrdup(request->id.name);
	dlist_push_tail(&stand_ins, &stand_in->link);
	MemoryContextRegisterResetCallback(context, &stand_in->on_delete);
	if (request->provider->table->durable)
		stand_in->host = host_open(request);
	else
		stand_in->log = log_writer_create(request);
	crew_set_handler(CREW_STATE_CALL, receive, NULL);
	MemoryContextSwitchTo(caller);
	return &stand_in->head;
}
