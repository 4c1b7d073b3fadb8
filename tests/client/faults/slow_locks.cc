// Preloaded, this delays every thread but the main one on its way into one of Python's locks, as a
// busy machine does now and then. Python makes its locks of semaphores until 3.13.

#include <dlfcn.h>
#include <semaphore.h>
#include <unistd.h>

extern "C" int sem_wait(sem_t* semaphore) {
  if (gettid() != getpid()) usleep(2000);
  return reinterpret_cast<decltype(&sem_wait)>(dlsym(RTLD_NEXT, "sem_wait"))(semaphore);
}
