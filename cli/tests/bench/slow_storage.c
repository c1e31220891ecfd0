// Preloaded into a process, this makes shards behave as on a slow disk that does one read at a time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t disk = PTHREAD_MUTEX_INITIALIZER;

ssize_t pread64(int file, void* into, size_t count, off64_t offset) {
  char link[64], path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".tfrec")) {
    pthread_mutex_lock(&disk);
    usleep(4000);
    pthread_mutex_unlock(&disk);
  }
  ssize_t (*real)(int, void*, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
  return real(file, into, count, offset);
}
