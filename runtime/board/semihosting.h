/* The host's files and exit status, through semihosting. A failed transfer ends the run. */
#ifndef ROSEC_SEMIHOSTING_INCLUDED
#define ROSEC_SEMIHOSTING_INCLUDED

#include <stddef.h>

enum semihosting_mode { SEMIHOSTING_READ = 1, SEMIHOSTING_WRITE = 5 }; /* "rb" and "wb" */

int semihosting_open(const char *path, enum semihosting_mode mode);
void semihosting_read(int file, void *data, size_t bytes);
void semihosting_write(int file, const void *data, size_t bytes);
void semihosting_succeed(void);
void semihosting_fail(const char *message);

#endif
