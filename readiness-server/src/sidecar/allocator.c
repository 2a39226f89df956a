/* By default glibc gives each probe's thread a heap of its own, and each heap keeps the most that it ever held,
 * such as the tail of a log. The probes seldom run, so they share one heap, and large blocks go back at once. */

#include <malloc.h>

__attribute__((constructor)) static void keep_little_free_memory(void) {
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 << 10);
    mallopt(M_TOP_PAD, 0);
}
