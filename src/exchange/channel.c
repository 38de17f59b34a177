/*
 * Channels between the members of a crew.
 *
 * A ring holds one sender's messages to all receivers, in the order of sending.
 * Those of a channel are linked, under its spinlock.  A receiver marks a message
 * as dropped, and the sender takes room back from the oldest on.  Messages are
 * numbered, so a receiver knows when the next one is in the channel's file.
 */
#include "postgres.h"

#include <fcntl.h>

#include "port/atomics.h"
#include "storage/spin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "exchange/channel.h"
#include "runtime/crew.h"
#include "state/route.h"

/* Containers often have 64 MB of shared memory in all. */
#define RING_BYTES ((Size) 4 * 1024 * 1024)
#define ALL_RINGS_BYTES ((Size) 16 * 1024 * 1024)

#define NO_CELL PG_UINT32_MAX
#define MAX_TRANSFER ((Size) 64 * 1024 * 1024)

/* Precedes a message in a ring.  Cells start at cache lines. */
typedef struct Cell
{
	uint32 size;
	uint32 next;
	uint32 number;
	pg_atomic_uint32 dropped;
} Cell;

typedef union Queue
{
	struct
	{
		slock_t lock;
		uint32 first;
		uint32 last;
		uint32 filed; /* messages in the file */
	};
	char pad[PG_CACHE_LINE_SIZE];
} Queue;

typedef struct SharedChannels
{
	dsa_pointer rings;
	pg_atomic_uint32 awaits_room[MAX_PARTITIONS];
	Queue queues[FLEXIBLE_ARRAY_MEMBER]; /* by sender, then receiver */
} SharedChannels;

/* One end of a channel. */
typedef struct End
{
	uint32 messages;
	uint32 filed;
	File file; /* open once "filed" is above 0 */
	off_t offset;

	/* The receiver's first message, once it has looked. */
	void *message;
	Cell *cell;
} End;

struct Channels
{
	SharedChannels *shared;
	MemoryContext context;
	int members;
	int self;
	char *rings;
	Size ring_size;

	/* Of this member's ring.  They only rise, unless it is empty. */
	uint64 head;
	uint64 tail;

	/* What is reserved: a cell, or else private memory. */
	Cell *cell;
	void *overflow;
	Size overflow_size;

	End *outgoing;
	End *incoming;
};

static Size
ring_size(void)
{
	return TYPEALIGN_DOWN(PG_CACHE_LINE_SIZE, Min(RING_BYTES, ALL_RINGS_BYTES / crew_size()));
}

Size
channels_shared_size(void)
{
	return offsetof(SharedChannels, queues) + sizeof(Queue) * crew_size() * crew_size();
}

/* They last as long as the crew, so that a batch meets no page faults. */
static dsa_pointer crew_rings;

void
channels_allocate_rings(void)
{
	crew_rings = dsa_allocate(crew_area(), ring_size() * crew_size());
}

void
channels_set_up(void *shared)
{
	SharedChannels *channels = shared;

	channels->rings = crew_rings;
	for (int i = 0; i < crew_size(); i++)
		pg_atomic_init_u32(&channels->awaits_room[i], false);
	for (int i = 0; i < crew_size() * crew_size(); i++)
	{
		SpinLockInit(&channels->queues[i].lock);
		channels->queues[i].first = NO_CELL;
	}
}

Channels *
channels_open(void *shared)
{
	Channels *channels = palloc0(sizeof(Channels));

	channels->shared = shared;
	channels->context = CurrentMemoryContext;
	channels->members = crew_size();
	channels->self = crew_member();
	channels->rings = dsa_get_address(crew_area(), channels->shared->rings);
	channels->ring_size = ring_size();
	channels->outgoing = palloc0(channels->members * sizeof(End));
	channels->incoming = palloc0(channels->members * sizeof(End));
	return channels;
}

Size
channels_message_limit(const Channels *channels)
{
	return channels->ring_size / 8;
}

static Queue *
queue_of(const Channels *channels, int sender, int receiver)
{
	return &channels->shared->queues[sender * channels->members + receiver];
}

static Cell *
cell_at(const Channels *channels, int sender, uint64 position)
{
	return (Cell *) (channels->rings + sender * channels->ring_size + position % channels->ring_size);
}

static const char *
file_name(int sender, int receiver)
{
	static char name[32];

	snprintf(name, sizeof(name), "exchange.%d.%d", sender, receiver);
	return name;
}

/* The file must outlast whatever portal or subtransaction is sending. */
static File
open_file(int sender, int receiver, bool create)
{
	ResourceOwner owner = CurrentResourceOwner;
	FileSet *files = &crew_files()->fs;
	File file;

	CurrentResourceOwner = TopTransactionResourceOwner;
	file = create ? FileSetCreate(files, file_name(sender, receiver)) : FileSetOpen(files, file_name(sender, receiver), O_RDONLY);
	CurrentResourceOwner = owner;
	if (file < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open temporary file of a streaming query: %m"));
	return file;
}

static void
write_to_file(End *end, char *data, Size size)
{
	for (Size done = 0; done < size;)
	{
		ssize_t written = FileWrite(end->file, data + done, (int) Min(size - done, MAX_TRANSFER), end->offset, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not write to file \"%s\": %m", FilePathName(end->file)));
		done += written;
		end->offset += written;
	}
}

static void
read_from_file(End *end, char *data, Size size)
{
	for (Size done = 0; done < size;)
	{
		ssize_t got = FileRead(end->file, data + done, (int) Min(size - done, MAX_TRANSFER), end->offset, WAIT_EVENT_BUFFILE_READ);

		if (got < 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", FilePathName(end->file)));
		if (got == 0)
			ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("temporary file of a streaming query ends too early"));
		done += got;
		end->offset += got;
	}
}

static void
take_room_back(Channels *channels)
{
	while (channels->tail < channels->head)
	{
		Cell *oldest = cell_at(channels, channels->self, channels->tail);

		if (!pg_atomic_read_u32(&oldest->dropped))
			break;
		channels->tail += oldest->size;
	}
	pg_memory_barrier();

	/* The start of the ring is likely to be in the cache. */
	if (channels->tail == channels->head)
		channels->tail = channels->head = 0;
}

static Cell *
add_cell(Channels *channels, Size size, bool is_filler)
{
	Cell *cell = cell_at(channels, channels->self, channels->head);

	cell->size = (uint32) size;
	cell->next = NO_CELL;
	pg_atomic_init_u32(&cell->dropped, is_filler);
	channels->head += size;
	return cell;
}

void *
channel_reserve(Channels *channels, Size size)
{
	Size needed = CACHELINEALIGN(sizeof(Cell) + size);

	take_room_back(channels);

	Size before_end = channels->ring_size - channels->head % channels->ring_size;
	Size filler = needed > before_end ? before_end : 0;

	if (channels->head - channels->tail + filler + needed > channels->ring_size)
	{
		channels->cell = NULL;
		channels->overflow_size = size;
		channels->overflow = MemoryContextAllocExtended(channels->context, sizeof(uint64) + size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		return (uint64 *) channels->overflow + 1;
	}
	if (filler > 0)
		(void) add_cell(channels, filler, true);
	channels->cell = add_cell(channels, needed, false);
	return channels->cell + 1;
}

/* In a file, a message follows its length. */
static void
send_by_file(Channels *channels, int receiver)
{
	Queue *queue = queue_of(channels, channels->self, receiver);
	End *end = &channels->outgoing[receiver];

	crew_note_overflow();
	if (end->filed++ == 0)
		end->file = open_file(channels->self, receiver, true);
	*(uint64 *) channels->overflow = channels->overflow_size;
	write_to_file(end, channels->overflow, sizeof(uint64) + channels->overflow_size);
	pfree(channels->overflow);

	SpinLockAcquire(&queue->lock);
	queue->filed++;
	SpinLockRelease(&queue->lock);
}

void
channel_send(Channels *channels, int receiver)
{
	Queue *queue = queue_of(channels, channels->self, receiver);
	uint32 number = channels->outgoing[receiver].messages++;

	if (channels->cell == NULL)
	{
		send_by_file(channels, receiver);
		return;
	}

	uint32 position = (uint32) ((char *) channels->cell - (char *) cell_at(channels, channels->self, 0));

	channels->cell->number = number;
	SpinLockAcquire(&queue->lock);
	if (queue->first == NO_CELL)
		queue->first = position;
	else
		cell_at(channels, channels->self, queue->last)->next = position;
	queue->last = position;
	SpinLockRelease(&queue->lock);
}

static void *
receive_by_file(Channels *channels, int sender)
{
	End *end = &channels->incoming[sender];
	uint64 size;

	if (end->filed++ == 0)
		end->file = open_file(sender, channels->self, false);
	read_from_file(end, (char *) &size, sizeof(size));

	char *message = MemoryContextAllocHuge(channels->context, size);

	read_from_file(end, message, size);
	return message;
}

void *
channel_peek(Channels *channels, int sender)
{
	Queue *queue = queue_of(channels, sender, channels->self);
	End *end = &channels->incoming[sender];

	if (end->message != NULL)
		return end->message;

	SpinLockAcquire(&queue->lock);

	bool is_filed = queue->filed != end->filed;

	end->cell = queue->first != NO_CELL ? cell_at(channels, sender, queue->first) : NULL;
	if (end->cell != NULL && end->cell->number == end->messages)
		queue->first = end->cell->next;
	else
		end->cell = NULL;
	SpinLockRelease(&queue->lock);

	if (end->cell != NULL)
		end->message = end->cell + 1;
	else if (is_filed)
		end->message = receive_by_file(channels, sender);
	return end->message;
}

void
channel_drop(Channels *channels, int sender)
{
	End *end = &channels->incoming[sender];

	if (end->cell == NULL)
		pfree(end->message);
	else
	{
		/* An exchange is a full barrier. */
		(void) pg_atomic_exchange_u32(&end->cell->dropped, true);
		if (pg_atomic_read_u32(&channels->shared->awaits_room[sender]) && pg_atomic_exchange_u32(&channels->shared->awaits_room[sender], false))
			crew_wake_all();
	}
	end->message = NULL;
	end->messages++;
}

static bool
is_half_full(Channels *channels)
{
	take_room_back(channels);
	return channels->head - channels->tail > channels->ring_size / 2;
}

bool
channels_are_congested(Channels *channels)
{
	if (!is_half_full(channels))
		return false;
	(void) pg_atomic_exchange_u32(&channels->shared->awaits_room[channels->self], true);
	return is_half_full(channels);
}

void
channels_close(Channels *channels)
{
	for (int other = 0; other < channels->members; other++)
	{
		if (channels->outgoing[other].filed > 0)
			FileClose(channels->outgoing[other].file);
		if (channels->incoming[other].filed > 0)
		{
			FileClose(channels->incoming[other].file);
			(void) FileSetDelete(&crew_files()->fs, file_name(other, channels->self), true);
		}
	}
}
