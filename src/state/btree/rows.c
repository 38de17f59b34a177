/*
 * A store's rows in streaming.state_blocks.
 *
 * An address is the store's name and a RowAddress, in bytes that sort as their
 * numbers do.  A store has one writer, which sees all that is committed and all
 * its own changes; a reader uses the active snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"
#include "runtime/wal.h"
#include "state/btree/rows.h"

#define TABLE_NAME "state_blocks"
#define BTREE_FORMAT 1
#define ADDRESS_WORDS ((int) (sizeof(RowAddress) / sizeof(int64)))
#define SIGN_BIT (UINT64CONST(1) << 63)

enum
{
	COLUMN_QUERY = 1,
	COLUMN_ADDRESS,
	COLUMN_DATA
};

typedef struct RowHeader
{
	pg_crc32c checksum; /* of the address and of all that follows */
	uint32 format;
} RowHeader;

void
store_rows_init(StoreRows *rows, const ProviderRequest *request, MemoryContext scratch)
{
	*rows = (StoreRows){.query = request->query, .only_reads = request->mode == PROVIDER_READ, .context = scratch};
	rows->description = psprintf("\"%s\" of operator %d", request->store_name, request->operator_id);
	pq_begintypsend(&rows->address);
	pq_sendint32(&rows->address, request->operator_id);
	pq_sendint32(&rows->address, request->partition);
	appendBinaryStringInfo(&rows->address, request->store_name, (int) strlen(request->store_name) + 1);
	rows->name_length = rows->address.len - VARHDRSZ;
}

void
store_rows_report_damage(const StoreRows *rows, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("state store %s is damaged", rows->description),
			errdetail_internal("%s", detail),
			errhint_damage());
}

static void
open_table(StoreRows *rows)
{
	LOCKMODE mode = rows->only_reads ? AccessShareLock : RowExclusiveLock;

	if (rows->table != NULL)
		return;

	MemoryContext outer = MemoryContextSwitchTo(rows->context);
	Snapshot snapshot = rows->only_reads ? GetActiveSnapshot() : SnapshotSelf;

	rows->table = catalog_open(TABLE_NAME, mode);
	rows->index = index_open(catalog_primary_key(rows->table), mode);
	rows->slot = table_slot_create(rows->table, NULL);
	rows->scan = index_beginscan(rows->table, rows->index, snapshot, NULL, 3, 0);
	MemoryContextSwitchTo(outer);
}

void
store_rows_release(StoreRows *rows)
{
	if (rows->table == NULL)
		return;
	ExecDropSingleTupleTableSlot(rows->slot);
	index_endscan(rows->scan);
	index_close(rows->index, NoLock);
	table_close(rows->table, NoLock);
	rows->table = NULL;
}

/* Valid until the next call. */
static bytea *
encode_address(StoreRows *rows, RowAddress address)
{
	uint64 words[ADDRESS_WORDS];

	memcpy(words, &address, sizeof(words));
	for (int i = 0; i < ADDRESS_WORDS; i++)
		words[i] = pg_hton64(words[i] ^ SIGN_BIT);
	rows->address.len = VARHDRSZ + rows->name_length;
	appendBinaryStringInfo(&rows->address, (const char *) words, sizeof(words));
	return pq_endtypsend(&rows->address);
}

static RowAddress
decode_address(const StoreRows *rows, const bytea *bytes)
{
	uint64 words[ADDRESS_WORDS];
	RowAddress address;

	if (VARSIZE_ANY_EXHDR(bytes) != rows->name_length + sizeof(words))
		store_rows_report_damage(rows, "A row's address has the wrong length.");
	memcpy(words, VARDATA_ANY(bytes) + rows->name_length, sizeof(words));
	for (int i = 0; i < ADDRESS_WORDS; i++)
		words[i] = pg_ntoh64(words[i]) ^ SIGN_BIT;
	memcpy(&address, words, sizeof(words));
	return address;
}

static pg_crc32c
checksum(const bytea *address, const char *row, uint32 length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, VARDATA_ANY(address), VARSIZE_ANY_EXHDR(address));
	COMP_CRC32C(crc, row + sizeof(pg_crc32c), length - sizeof(pg_crc32c));
	FIN_CRC32C(crc);
	return crc;
}

void
store_rows_begin(StringInfo row)
{
	RowHeader header = {.format = BTREE_FORMAT};

	resetStringInfo(row);
	appendStringInfoSpaces(row, VARHDRSZ);
	appendBinaryStringInfo(row, (const char *) &header, sizeof(header));
}

void
store_rows_insert(StoreRows *rows, RowAddress address, StringInfo row)
{
	bytea *encoded = encode_address(rows, address);
	Datum values[] = {Int32GetDatum(rows->query), PointerGetDatum(encoded), PointerGetDatum(row->data)};

	CHECK_FOR_INTERRUPTS();
	SET_VARSIZE(row->data, row->len);
	((RowHeader *) VARDATA(row->data))->checksum = checksum(encoded, VARDATA(row->data), row->len - VARHDRSZ);
	open_table(rows);
	catalog_insert(rows->table, values, NULL);
	wal_write_behind();
	rows->written_since_trim++;
	rows->rows_written++;
	rows->bytes_written += row->len;
}

/* Returns the upper bound, which is to be freed after the scan. */
static bytea *
start_scan(StoreRows *rows, RowAddress from, RowAddress before)
{
	static ScanKeyData keys[3];
	bytea *end = (bytea *) PG_DETOAST_DATUM_COPY(PointerGetDatum(encode_address(rows, before)));

	/* Built-in functions, which keep nothing in the context of this first call. */
	if (keys[0].sk_attno == 0)
	{
		ScanKeyInit(&keys[2], COLUMN_ADDRESS, BTLessStrategyNumber, F_BYTEALT, 0);
		ScanKeyInit(&keys[1], COLUMN_ADDRESS, BTGreaterEqualStrategyNumber, F_BYTEAGE, 0);
		ScanKeyInit(&keys[0], COLUMN_QUERY, BTEqualStrategyNumber, F_INT4EQ, 0);
	}
	keys[0].sk_argument = Int32GetDatum(rows->query);
	keys[1].sk_argument = PointerGetDatum(encode_address(rows, from));
	keys[2].sk_argument = PointerGetDatum(end);
	open_table(rows);
	index_rescan(rows->scan, keys, lengthof(keys), NULL, 0);
	return end;
}

static bool
next_row(StoreRows *rows)
{
	CHECK_FOR_INTERRUPTS();

	/* The scan allocates as it goes, and may outlast the caller's context. */
	MemoryContext outer = MemoryContextSwitchTo(rows->context);
	bool found = index_getnext_slot(rows->scan, ForwardScanDirection, rows->slot);

	MemoryContextSwitchTo(outer);
	if (found)
	{
		slot_getsomeattrs(rows->slot, COLUMN_DATA);
		damage_check_nulls(TABLE_NAME, rows->slot->tts_isnull, COLUMN_DATA, 0);
	}
	return found;
}

static void
check_row(const StoreRows *rows, const bytea *address, const char *data, uint32 length)
{
	RowHeader header;

	if (length < sizeof(header))
		store_rows_report_damage(rows, "A row is too short.");
	memcpy(&header, data, sizeof(header));
	if (!EQ_CRC32C(header.checksum, checksum(address, data, length)))
		store_rows_report_damage(rows, "A row has the wrong checksum.");
	stored_format_check("a row of btree state", header.format, BTREE_FORMAT);
}

static void
copy_row(StoreRows *rows, StoredRow *row)
{
	Datum stored = rows->slot->tts_values[COLUMN_DATA - 1];
	bytea *address = DatumGetByteaPP(rows->slot->tts_values[COLUMN_ADDRESS - 1]);
	bytea *data = DatumGetByteaPP(stored);
	uint32 length = VARSIZE_ANY_EXHDR(data);
	uint32 needed = Max(length + sizeof(uint64), BLCKSZ / 2);

	if (needed > row->capacity || needed < row->capacity / 4)
	{
		if (row->buffer != NULL)
			pfree(row->buffer);
		row->buffer = palloc(needed);
		row->capacity = needed;
	}
	memcpy(row->buffer, VARDATA_ANY(data), length);
	memset(row->buffer + length, 0, sizeof(uint64));
	if (PointerGetDatum(data) != stored)
		pfree(data);

	check_row(rows, address, row->buffer, length);
	row->address = decode_address(rows, address);
	row->data = row->buffer + sizeof(RowHeader);
	row->length = length - sizeof(RowHeader);
	rows->rows_read++;
}

bool
store_rows_find(StoreRows *rows, RowAddress from, RowAddress end, StoredRow *row)
{
	bytea *bound = start_scan(rows, from, end);
	bool found = next_row(rows);

	if (found)
		copy_row(rows, row);
	pfree(bound);
	return found;
}

int64
store_rows_delete(StoreRows *rows, RowAddress *from, int64 end_series, int64 limit)
{
	int64 count = 0;

	/* A command cannot delete what it has inserted. */
	CommandCounterIncrement();

	bytea *end = start_scan(rows, *from, SERIES_START(end_series));

	for (; count < limit && next_row(rows); count++)
	{
		if (count + 1 == limit)
			*from = decode_address(rows, DatumGetByteaPP(rows->slot->tts_values[COLUMN_ADDRESS - 1]));
		CatalogTupleDelete(rows->table, &rows->slot->tts_tid);
	}
	if (count < limit)
		*from = SERIES_START(end_series);
	pfree(end);
	CommandCounterIncrement();
	rows->rows_deleted += count;
	return count;
}

void
store_rows_delete_query(int32 query)
{
	Relation table = catalog_open(TABLE_NAME, RowExclusiveLock);
	CatalogKeys keys = {0};

	CommandCounterIncrement();
	catalog_key(&keys, table, COLUMN_QUERY, BTEqualStrategyNumber, Int32GetDatum(query));
	catalog_delete_matching(table, &keys);
	table_close(table, NoLock);
	CommandCounterIncrement();
}
