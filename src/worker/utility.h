/*
 * The server's own commands that concern workers.
 */
#ifndef STREAMING_UTILITY_H
#define STREAMING_UTILITY_H

/* Needs the preload. */
extern void utility_install_hooks(void);

#endif
