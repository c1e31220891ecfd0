// Preloaded into a process, this makes shards behave as on a slow disk that reads one record at a time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static pthread_mutex_t disk = PTHREAD_MUTEX_INITIALIZER;

static void wait_for_disk(int file, int records) {
  char link[64], path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".tfrec")) {
    pthread_mutex_lock(&disk);
    usleep(4000 * records);
    pthread_mutex_unlock(&disk);
  }
}

ssize_t pread64(int file, void* into, size_t count, off64_t offset) {
  wait_for_disk(file, 1);
  ssize_t (*real)(int, void*, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
  return real(file, into, count, offset);
}

ssize_t readv(int file, const struct iovec* parts, int count) {
  wait_for_disk(file, count);
  ssize_t (*real)(int, const struct iovec*, int) = dlsym(RTLD_NEXT, "readv");
  return real(file, parts, count);
}
