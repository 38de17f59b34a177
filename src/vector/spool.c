/*
 * A temporary file of keys and values.  Nothing in it outlasts the process, so it
 * may hold hashes and OIDs.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "utils/memutils.h"

#include "vector/spool.h"

#define NO_VALUE PG_UINT32_MAX

/* Wide items make shorter vectors. */
#define READ_BYTES ((Size) 256 * 1024)

typedef struct ItemHeader
{
	uint32 hash;
	uint32 key_length;
	uint32 value_length;
} ItemHeader;

struct Spool
{
	MemoryContext context;
	BufFile *file;
	int64 count; /* of items not yet read */

	/* From the first read on. */
	MemoryContext item_memory;
	SpoolItems items;
};

Spool *
spool_create(MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(parent, "streaming spool", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Spool *spool = palloc0(sizeof(Spool));

	spool->context = context;
	spool->file = BufFileCreateTemp(false);
	MemoryContextSwitchTo(caller);
	return spool;
}

void
spool_write(Spool *spool, uint32 hash, Bytes key, Bytes value)
{
	ItemHeader header = {hash, key.length, value.data != NULL ? value.length : NO_VALUE};

	/* The file opens its next segment in the current context. */
	MemoryContext caller = MemoryContextSwitchTo(spool->context);

	BufFileWrite(spool->file, &header, sizeof(header));
	BufFileWrite(spool->file, unconstify(char *, key.data), key.length);
	if (value.data != NULL)
		BufFileWrite(spool->file, unconstify(char *, value.data), value.length);
	MemoryContextSwitchTo(caller);
	spool->count++;
}

static void
start_reading(Spool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);

	spool->item_memory = AllocSetContextCreate(spool->context, "streaming spooled items", ALLOCSET_DEFAULT_SIZES);
	spool->items.keys.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	spool->items.keys.hashes = palloc(VECTOR_ROWS * sizeof(uint32));
	spool->items.values = palloc(VECTOR_ROWS * sizeof(Bytes));
	if (BufFileSeek(spool->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file of a streaming query"));
	MemoryContextSwitchTo(caller);
}

static void
read_exactly(Spool *spool, void *to, Size length)
{
	if (BufFileRead(spool->file, to, length) != length)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("temporary file of a streaming query ends too early"));
}

static Bytes
read_bytes(Spool *spool, uint32 length)
{
	char *data = MemoryContextAlloc(spool->item_memory, length);

	read_exactly(spool, data, length);
	return (Bytes){data, length};
}

const SpoolItems *
spool_read(Spool *spool)
{
	SpoolItems *items = &spool->items;
	Size bytes = 0;
	int count = 0;

	CHECK_FOR_INTERRUPTS();
	if (spool->count == 0)
	{
		BufFileClose(spool->file);
		MemoryContextDelete(spool->context);
		return NULL;
	}
	if (spool->item_memory == NULL)
		start_reading(spool);

	MemoryContextReset(spool->item_memory);
	for (; count < Min(spool->count, VECTOR_ROWS) && bytes < READ_BYTES; count++)
	{
		ItemHeader header;

		read_exactly(spool, &header, sizeof(header));
		items->keys.hashes[count] = header.hash;
		items->keys.items[count] = read_bytes(spool, header.key_length);
		items->values[count] = header.value_length == NO_VALUE ? (Bytes){0} : read_bytes(spool, header.value_length);
		bytes += (Size) header.key_length + items->values[count].length;
	}
	items->keys.count = count;
	spool->count -= count;
	return items;
}
