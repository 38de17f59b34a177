/*
 * Encodes and decodes changes.  A change here needs a new STATE_FORMAT.
 *
 * A piece is a series of runs: a byte for the operation, two for a count, and
 * that many entries.  An entry is a head (lengths, expiry and, in an ordered
 * store, position), a key and a value.  An expiry is a run of one bare head.
 *
 * State is mostly small numbers in 8-byte words, and much like the entry
 * before.  So each word of a short field is XORed with that word of the same
 * field before it, and written without its leading zero bytes; a control byte
 * gives the lengths of two words.  Long fields are left as they are, for the
 * column's compression.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "state/changes.h"

#define PIECE_SIZE (256 * 1024)
#define SHORT_FIELD 128

/* More than an entry's encoding can add to its lengths, or a decoder can read past the end. */
#define SLACK 512

#ifdef WORDS_BIGENDIAN
#define little_endian(word) pg_bswap64(word)
#else
#define little_endian(word) (word)
#endif

typedef enum Operation
{
	OPERATION_PUT = 1,
	OPERATION_REMOVE,
	OPERATION_EXPIRE
} Operation;

#define RUN_HEADER_SIZE 3

typedef struct Head
{
	uint32 key_length;
	uint32 value_length;
	int64 expiry;
	StatePosition position;
} Head;

/* The last words of each field; zeroes at the start of a piece. */
typedef struct History
{
	uint64 head[sizeof(Head) / 8];
	uint64 key[SHORT_FIELD / 8];
	uint64 value[SHORT_FIELD / 8];
} History;

struct ChangeWriter
{
	ChangeSchema schema;
	bool convert_keys;
	bool convert_values;
	PieceConsumer consumer;
	void *arg;
	MemoryContext scratch;
	char *piece;
	Size reserved;
	Size size;
	Size capacity;
	History history;
};

struct ChangeReader
{
	ChangeSchema schema;
	ChangeHandler handler;
	MemoryContext scratch;
	const uint8 *cursor;
	const uint8 *end;
	History history;
	StateEntries entries;
	char *fields; /* room for a run's short fields */
};

static inline uint32
head_size(const ChangeSchema *schema)
{
	return schema->ordered ? sizeof(Head) : offsetof(Head, position);
}

static bool
needs_conversion(const RecordType *type)
{
	return type != NULL && !record_type_is_raw(type);
}

ChangeWriter *
change_writer_create(const ChangeSchema *schema, Size reserved, PieceConsumer consumer, void *arg)
{
	ChangeWriter *writer = palloc0(sizeof(ChangeWriter));

	writer->schema = *schema;
	writer->convert_keys = needs_conversion(schema->key);
	writer->convert_values = needs_conversion(schema->value);
	writer->consumer = consumer;
	writer->arg = arg;
	writer->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming state encoding", ALLOCSET_SMALL_SIZES);
	writer->reserved = writer->size = reserved;
	writer->capacity = reserved + SLACK;
	writer->piece = palloc(writer->capacity);
	return writer;
}

void
change_writer_discard(ChangeWriter *writer)
{
	writer->size = writer->reserved;
	memset(&writer->history, 0, sizeof(History));
	if (writer->capacity > 2 * PIECE_SIZE)
	{
		writer->piece = repalloc(writer->piece, 2 * PIECE_SIZE);
		writer->capacity = 2 * PIECE_SIZE;
	}
}

void
change_writer_flush(ChangeWriter *writer)
{
	writer->consumer(writer->arg, writer->piece, writer->size);
	change_writer_discard(writer);
}

static inline void
make_room(ChangeWriter *writer, Size field_bytes)
{
	Size needed = writer->size + field_bytes + SLACK;

	if (likely(needed <= writer->capacity))
		return;
	if (field_bytes > RECORD_MAX_LENGTH)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("state of one key is too large"),
				 errdetail("It takes %zu bytes, and the limit is %d.", field_bytes, RECORD_MAX_LENGTH),
				 errhint("Group by more columns, or use shorter windows.")));
	needed += Min(needed, PIECE_SIZE / 2);
	writer->piece = repalloc(writer->piece, needed);
	writer->capacity = needed;
}

/* Writes a whole word, and returns how many of its bytes count. */
static inline int
write_word(uint8 *out, uint64 word, uint64 *last)
{
	uint64 difference = word ^ *last;
	uint64 bytes = little_endian(difference);

	*last = word;
	memcpy(out, &bytes, 8);
	return (pg_leftmost_one_pos64(difference | 1) + 7 + (difference != 0)) / 8;
}

static inline uint64
word_at(Bytes field, uint32 at)
{
	uint64 word = 0;

	if (likely(at + 8 <= field.length))
		memcpy(&word, field.data + at, 8);
	else
	{
		uint8 tail[8] = {0};

		memcpy(tail, field.data + at, field.length - at);
		memcpy(&word, tail, 8);
	}
	return word;
}

static pg_attribute_always_inline uint8 *
write_field(uint8 *out, Bytes field, uint64 *history)
{
	if (field.length > SHORT_FIELD)
		return (uint8 *) memcpy(out, field.data, field.length) + field.length;

	for (uint32 at = 0; at < field.length; at += 16, history += 2)
	{
		int first = write_word(out + 1, word_at(field, at), &history[0]);
		int second = at + 8 < field.length ? write_word(out + 1 + first, word_at(field, at + 8), &history[1]) : 0;

		*out = first | (second << 4);
		out += 1 + first + second;
	}
	return out;
}

static Bytes
stored_form(ChangeWriter *writer, RecordType *type, Bytes record)
{
	MemoryContext caller;
	StringInfoData out;

	if (record.length == 0)
		return record;
	caller = MemoryContextSwitchTo(writer->scratch);
	initStringInfo(&out);
	record_write_stored(type, record, &out);
	MemoryContextSwitchTo(caller);
	return (Bytes){out.data, out.len};
}

/* Arrays that the operation does not use are NULL. */
static inline void
write_entry(ChangeWriter *writer, const StateEntries *entries, int i)
{
	Bytes key = entries->keys.items != NULL ? entries->keys.items[i] : (Bytes){"", 0};
	Bytes value = entries->values != NULL ? entries->values[i] : (Bytes){"", 0};
	Head head = {.expiry = entries->expiries != NULL ? entries->expiries[i] : 0};
	uint8 *out;

	if (unlikely(writer->convert_keys))
		key = stored_form(writer, writer->schema.key, key);
	if (unlikely(writer->convert_values))
		value = stored_form(writer, writer->schema.value, value);
	head.key_length = key.length;
	head.value_length = value.length;
	if (writer->schema.ordered && entries->positions != NULL)
		head.position = entries->positions[i];

	make_room(writer, (Size) key.length + value.length);
	out = (uint8 *) writer->piece + writer->size;
	out = write_field(out, (Bytes){(char *) &head, head_size(&writer->schema)}, writer->history.head);
	out = write_field(out, key, writer->history.key);
	out = write_field(out, value, writer->history.value);
	writer->size = out - (uint8 *) writer->piece;
	if (unlikely(writer->convert_keys || writer->convert_values))
		MemoryContextReset(writer->scratch);
}

static void
write_runs(ChangeWriter *writer, Operation operation, const StateEntries *entries)
{
	for (int i = 0; i < entries->keys.count;)
	{
		Size header = writer->size;
		int first = i;

		writer->size += RUN_HEADER_SIZE;
		do
			write_entry(writer, entries, i++);
		while (i < entries->keys.count && writer->size < PIECE_SIZE);

		writer->piece[header] = operation;
		writer->piece[header + 1] = (i - first) & 255;
		writer->piece[header + 2] = (i - first) >> 8;
		if (writer->size >= PIECE_SIZE)
			change_writer_flush(writer);
	}
}

void
change_writer_put(ChangeWriter *writer, const StateEntries *entries)
{
	write_runs(writer, OPERATION_PUT, entries);
}

void
change_writer_remove(ChangeWriter *writer, const Records *keys, const StatePosition *positions)
{
	write_runs(writer, OPERATION_REMOVE, &(StateEntries){.keys = *keys, .positions = (StatePosition *) positions});
}

void
change_writer_expire(ChangeWriter *writer, int64 time)
{
	write_runs(writer, OPERATION_EXPIRE, &(StateEntries){.keys.count = 1, .expiries = &time});
}

ChangeReader *
change_reader_create(const ChangeSchema *schema, const ChangeHandler *handler)
{
	ChangeReader *reader = palloc0(sizeof(ChangeReader));

	reader->schema = *schema;
	reader->handler = *handler;
	reader->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming state decoding", ALLOCSET_DEFAULT_SIZES);
	reader->entries.keys.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	reader->entries.keys.hashes = palloc(VECTOR_ROWS * sizeof(uint32));
	reader->entries.positions = palloc(VECTOR_ROWS * sizeof(StatePosition));
	reader->entries.values = palloc(VECTOR_ROWS * sizeof(Bytes));
	reader->entries.expiries = palloc(VECTOR_ROWS * sizeof(int64));
	reader->fields = palloc(VECTOR_ROWS * 2 * SHORT_FIELD);
	return reader;
}

static inline const uint8 *
read_word(const uint8 *in, int length, uint64 *last)
{
	uint64 bytes;

	memcpy(&bytes, in, 8);
	*last ^= little_endian(bytes) & (length >= 8 ? PG_UINT64_MAX : (UINT64CONST(1) << (8 * length)) - 1);
	return in + length;
}

/* Decodes a short field into its history. */
static inline bool
read_words(ChangeReader *reader, uint32 length, uint64 *history)
{
	const uint8 *in = reader->cursor;

	for (uint32 at = 0; at < length; at += 16, history += 2)
	{
		uint8 control = *in++;

		in = read_word(in, control & 15, &history[0]);
		in = read_word(in, control >> 4, &history[1]);
	}
	reader->cursor = in;
	return in <= reader->end;
}

/* A short field is put at *room.  "type" is NULL for plain bytes. */
static inline bool
read_field(ChangeReader *reader, RecordType *type, uint32 length, uint64 *history, char **room, Bytes *field)
{
	if (length > SHORT_FIELD)
	{
		if (length > reader->end - reader->cursor)
			return false;
		*field = (Bytes){memcpy(palloc(length), reader->cursor, length), length};
		reader->cursor += length;
	}
	else
	{
		if (!read_words(reader, length, history))
			return false;
		*field = (Bytes){memcpy(*room, history, length), length};
		*room += TYPEALIGN(8, length);
	}
	if (length > 0 && needs_conversion(type))
		*field = record_read_stored(type, *field);
	return type == NULL || field->length % 8 == 0;
}

static bool
read_entries(ChangeReader *reader, int count)
{
	StateEntries *entries = &reader->entries;
	History *history = &reader->history;
	char *room = reader->fields;

	for (int i = 0; i < count; i++)
	{
		Head head;

		if (!read_words(reader, head_size(&reader->schema), history->head))
			return false;
		memcpy(&head, history->head, sizeof(Head));
		if (!read_field(reader, reader->schema.key, head.key_length, history->key, &room, &entries->keys.items[i]) ||
			!read_field(reader, reader->schema.value, head.value_length, history->value, &room, &entries->values[i]))
			return false;
		entries->expiries[i] = head.expiry;
		entries->positions[i] = head.position;
	}
	entries->keys.count = count;
	return true;
}

static bool
replay_run(ChangeReader *reader)
{
	const ChangeHandler *handler = &reader->handler;
	StateEntries *entries = &reader->entries;
	int operation = reader->cursor[0];
	int count = reader->cursor[1] | (reader->cursor[2] << 8);

	reader->cursor += RUN_HEADER_SIZE;
	if (count < 1 || count > VECTOR_ROWS || !read_entries(reader, count))
		return false;
	if (operation == OPERATION_EXPIRE)
	{
		handler->expire(handler->arg, entries->expiries[0]);
		return true;
	}

	for (int i = 0; i < count; i++)
		entries->keys.hashes[i] = record_hash(reader->schema.key, entries->keys.items[i]);
	if (operation == OPERATION_PUT)
		handler->put(handler->arg, entries);
	else if (operation == OPERATION_REMOVE)
		handler->remove(handler->arg, &entries->keys, entries->positions);
	else
		return false;
	return true;
}

bool
change_reader_replay(ChangeReader *reader, const char *piece, Size size)
{
	uint8 *padded = palloc_extended(size + SLACK, MCXT_ALLOC_HUGE);
	MemoryContext caller = MemoryContextSwitchTo(reader->scratch);
	bool valid = true;

	memcpy(padded, piece, size);
	memset(padded + size, 0, SLACK);
	reader->cursor = padded;
	reader->end = padded + size;
	memset(&reader->history, 0, sizeof(History));
	while (valid && reader->cursor < reader->end)
	{
		CHECK_FOR_INTERRUPTS();
		valid = replay_run(reader);
		MemoryContextReset(reader->scratch);
	}
	MemoryContextSwitchTo(caller);
	pfree(padded);
	return valid;
}
