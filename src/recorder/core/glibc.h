#pragma once

#include <dlfcn.h>
#include <pthread.h>

// glibc 2.34 gave these functions new versions when it moved them into libc. Asking for the first version
// keeps a library that was built on a new system loadable on an old one.
#if defined(__x86_64__)
#define PACELINE_FIRST_GLIBC "GLIBC_2.2.5"
#else
#define PACELINE_FIRST_GLIBC "GLIBC_2.17"
#endif

#define PACELINE_FIRST_VERSION(name) __asm__(".symver " #name "," #name "@" PACELINE_FIRST_GLIBC)
PACELINE_FIRST_VERSION(dladdr);
PACELINE_FIRST_VERSION(dlclose);
PACELINE_FIRST_VERSION(dlerror);
PACELINE_FIRST_VERSION(dlopen);
PACELINE_FIRST_VERSION(dlvsym);
PACELINE_FIRST_VERSION(pthread_create);
PACELINE_FIRST_VERSION(pthread_key_create);
PACELINE_FIRST_VERSION(pthread_setspecific);
#undef PACELINE_FIRST_VERSION

#define PACELINE_EXPORT extern "C" __attribute__((visibility("default")))
