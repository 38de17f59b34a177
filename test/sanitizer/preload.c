/*
 * Gives AddressSanitizer's runtime to PostgreSQL servers, and to nothing else.
 *
 * The packaged server is not linked with the runtime, so it has to be preloaded.
 * This library is preloaded into every program of a test run instead, and starts
 * a server again with SANITIZER_RUNTIME before itself.  It is linked so that it
 * is initialized before any other, even the C library.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <unistd.h>

#ifndef SANITIZER_RUNTIME
#define SANITIZER_RUNTIME "libasan.so"
#endif

#define PRELOAD "LD_PRELOAD="

static void
start_again_with_runtime(char **argv, char **environment, char **preload)
{
	static char entry[4096];

	snprintf(entry, sizeof(entry), PRELOAD "%s:%s", SANITIZER_RUNTIME, *preload + strlen(PRELOAD));
	*preload = entry;

	/* Older runtimes cannot place their shadow memory under the widest randomization. */
	personality(ADDR_NO_RANDOMIZE);
	execve(argv[0][0] == '/' ? argv[0] : "/proc/self/exe", argv, environment);
	_exit(127);
}

static __attribute__((constructor)) void
prepare_process(int argc, char **argv, char **environment)
{
	const char *slash = argc > 0 ? strrchr(argv[0], '/') : NULL;

	if (argc == 0 || strcmp(slash != NULL ? slash + 1 : argv[0], "postgres") != 0)
		return;
	for (char **entry = environment; *entry != NULL; entry++)
	{
		if (strncmp(*entry, PRELOAD, strlen(PRELOAD)) == 0 && strstr(*entry, SANITIZER_RUNTIME) == NULL)
			start_again_with_runtime(argv, environment, entry);
	}

	/*
	 * The first allocation starts the runtime.  Left to itself, that is one that
	 * p11-kit's constructor makes under the locale lock, which the start then
	 * breaks, and the server hangs in its first setlocale().
	 */
	void *volatile first = malloc(1);

	free(first);
}
