/*
 * What a partition worker sends the leader about a store that it holds, and the
 * replies.  docs/design/remote_state.md has the protocol.
 */
#ifndef STREAMING_STATE_MESSAGE_H
#define STREAMING_STATE_MESSAGE_H

#include "lib/stringinfo.h"

#include "catalog/state_pieces.h"
#include "state/store.h"

/* A list of entries is cut once it has this size. */
#define MESSAGE_BYTES (256 * 1024)

typedef enum StateCall
{
	CALL_PIECE,
	CALL_REPORT,

	/* For a durable provider.  All but the first three have a reply. */
	CALL_PUT,
	CALL_REMOVE,
	CALL_COMMIT,
	CALL_OPEN,
	CALL_GET,
	CALL_PREFIX_SCAN,
	CALL_SCAN,
	CALL_EXPIRE,
	CALL_LEAST_EXPIRY,
	CALL_CONTINUE
} StateCall;

/* A piece, a StoreReport or a list of entries may follow it. */
typedef struct StateMessage
{
	StateCall call;
	int32 operator_id;
	int32 partition;
	NameData store_name;

	PieceId piece;
	StateMark mark;
	int64 entries;	  /* of a commit */
	int64 time;		  /* of an expiry */
	int32 limit;	  /* of a scan, or of a prefix scan for each key */
	bool restart;	  /* a scan */
	bool with_values; /* of an expiry */
} StateMessage;

/* Follows each commit. */
typedef struct StoreReport
{
	bool has_least_expiry;
	int64 least_expiry;
	StateMetrics metrics;
} StoreReport;

/* A list of entries may follow it. */
typedef struct StateReply
{
	bool is_cut; /* CALL_CONTINUE gets more of the list */
	StateMark mark;
	int64 result;
} StateReply;

/* An entry of a list.  The value may have NULL data. */
typedef struct SentEntry
{
	ProviderBytes key;
	ProviderBytes value;
	StatePosition position;
	int64 expiry;

	/* Of a put, the old expiry.  Of a prefix scan, the last major position, and in its reply the key's index. */
	int64 extra;
} SentEntry;

/* Entries in the form that a provider takes. */
typedef struct EntryVector
{
	ProviderEntries entries;
	ProviderBytes keys[PROVIDER_MAX_ENTRIES];
	StatePosition positions[PROVIDER_MAX_ENTRIES];
	ProviderBytes values[PROVIDER_MAX_ENTRIES];
	int64 expiries[PROVIDER_MAX_ENTRIES];
	int64 extras[PROVIDER_MAX_ENTRIES];
} EntryVector;

extern StateMessage state_message(const StateStoreId *id, StateCall call);
extern bool state_message_is_for(const StateMessage *message, const StateStoreId *id);

/* Sends the leader a message that has no reply. */
extern void state_message_send(const StateMessage *message, const void *body, Size size);

/* Keeps all in the list at 8-byte boundaries. */
extern void sent_entry_append(StringInfo list, const SentEntry *entry);

/* Takes the first entry off a list, into which it then points.  False if there is none. */
extern bool sent_entry_take(Bytes *list, SentEntry *entry);

/* The same for as many as fit.  Returns how many. */
extern int sent_entries_take(Bytes *list, EntryVector *vector, bool ordered);

#endif
