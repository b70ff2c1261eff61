/* Stands for each header of the C library that our parsers include. libc.c has what they call. */
#ifndef FREESTANDING_LIBC_H
#define FREESTANDING_LIBC_H

#include <stdarg.h>
#include <stddef.h>

#define PRIX32 "X"
#define PRId32 "d"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRId64 "lld"
#define PRIu64 "llu"
#define PRIx64 "llx"
#define ENOENT 2
#define ENOMEM 12
#define ENOTDIR 20

/* There is one thread. */
typedef int pthread_mutex_t;
#define PTHREAD_MUTEX_INITIALIZER 0
#define pthread_mutex_destroy(mutex) 0
#define pthread_mutex_lock(mutex) 0
#define pthread_mutex_unlock(mutex) 0

typedef struct file FILE;

extern int errno;

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *memory, size_t size);
void free(void *memory);
void bzero(void *out, size_t size);
void *memchr(const void *memory, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
void *memcpy(void *out, const void *in, size_t size);
void *memmove(void *out, const void *in, size_t size);
void *memset(void *out, int byte, size_t size);
char *strchr(const char *string, int byte);
int strcmp(const char *a, const char *b);
char *strdup(const char *string);
char *strerror(int number);
size_t strlen(const char *string);
int strncmp(const char *a, const char *b, size_t size);
size_t strnlen(const char *string, size_t size);
char *strrchr(const char *string, int byte);
size_t strspn(const char *string, const char *set);
char *strstr(const char *string, const char *part);
int snprintf(char *out, size_t capacity, const char *format, ...);
int vsnprintf(char *out, size_t capacity, const char *format, va_list arguments);

#endif
