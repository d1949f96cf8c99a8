/*
 * Preloaded before libfaketime, which then does without shared memory. Otherwise it leaves files in /dev/shm that are
 * named after pids, and a later process that gets one of those pids may exit with 1 before its program starts.
 */
#include <errno.h>
#include <semaphore.h>

sem_t *sem_open(const char *name, int flags, ...)
{
    errno = ENOSYS;
    return SEM_FAILED;
}
