/* The calls that newlib makes of an operating system, and the state that it keeps for each core. */
#include <errno.h>
#include <limits.h>
#include <reent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "services.h"

static _Thread_local struct _reent library_state = _REENT_INIT(library_state);
static _Thread_local int lock_depth;

struct _reent *__getreent(void) { return &library_state; }

int __lock_library(void)
{
    if (lock_depth++ == 0)
        __myriad_lock(LIBRARY_MUTEX);
    return 0;
}

int __unlock_library(void)
{
    if (--lock_depth == 0)
        __myriad_unlock(LIBRARY_MUTEX);
    return 0;
}

/* These are newlib's __sinit, _vfprintf_r, fflush, __register_exitproc and _memalign_r, which
   libc.txt renames. */
void __initialise_streams(struct _reent *state);
int __print(struct _reent *state, FILE *stream, const char *format, va_list arguments);
int __flush(FILE *stream);
int __add_exit_handler(int kind, void (*handler)(void), void *argument, void *library);
void *__allocate_aligned(struct _reent *state, size_t alignment, size_t size);

void __call_exitprocs(int status, void *library);
extern void (*__run_exit_handlers)(int status, void *library);
extern void (*__close_streams)(void);

static void close_streams(void) { _GLOBAL_REENT->__cleanup(_GLOBAL_REENT); }

/* Whichever core first uses a stream, exit must flush them all. */
void __sinit(struct _reent *state)
{
    __lock_library();
    if (!__close_streams) {
        __initialise_streams(_GLOBAL_REENT);
        __close_streams = close_streams;
    }
    __initialise_streams(state);
    __unlock_library();
}

/* newlib's own versions of these read the stream's flags outside its lock, which is a race. */
int _vfprintf_r(struct _reent *state, FILE *stream, const char *format, va_list arguments)
{
    __lock_library();
    int count = __print(state, stream, format, arguments);
    __unlock_library();
    return count;
}

int vfprintf(FILE *stream, const char *format, va_list arguments)
{
    return _vfprintf_r(_REENT, stream, format, arguments);
}

int fflush(FILE *stream)
{
    __lock_library();
    int status = __flush(stream);
    __unlock_library();
    return status;
}

int __register_exitproc(int kind, void (*handler)(void), void *argument, void *library)
{
    __lock_library();
    __run_exit_handlers = __call_exitprocs;
    __unlock_library();
    return __add_exit_handler(kind, handler, argument, library);
}

static int checked(struct _reent *state, int result)
{
    if (result >= 0)
        return result;
    state->_errno = -result;
    return -1;
}

_ssize_t _write_r(struct _reent *state, int file, const void *bytes, size_t count)
{
    return checked(state, __myriad_write(file, bytes, count));
}

_ssize_t _read_r(struct _reent *state, int file, void *bytes, size_t count)
{
    return checked(state, __myriad_read(file, bytes, count));
}

int _open_r(struct _reent *state, const char *path, int flags, int mode)
{
    return checked(state, __myriad_open(path, flags));
}

int _close_r(struct _reent *state, int file) { return checked(state, __myriad_close(file)); }

_off_t _lseek_r(struct _reent *state, int file, _off_t offset, int whence)
{
    return checked(state, __myriad_lseek(file, offset, whence));
}

int _unlink_r(struct _reent *state, const char *path)
{
    return checked(state, __myriad_unlink(path));
}

/* The standard streams are terminals wherever they lead, so that cycles do not depend on that. */
int _isatty_r(struct _reent *state, int file) { return file >= 0 && file <= 2; }

int isatty(int file) { return _isatty_r(_REENT, file); }

int _fstat_r(struct _reent *state, int file, struct stat *status)
{
    if (!_isatty_r(state, file))
        return checked(state, -ENOSYS);
    *status = (struct stat){.st_mode = S_IFCHR};
    return 0;
}

int _getpid_r(struct _reent *state) { return 1; }

int _kill_r(struct _reent *state, int process, int signal)
{
    __myriad_abort("the program raised a signal that it does not handle");
}

/* The heap never shrinks. */
void *_sbrk_r(struct _reent *state, ptrdiff_t change)
{
    void *old_end = change < 0 ? (void *)-1 : __myriad_sbrk(change);
    if (old_end == (void *)-1 && change >= 0)
        state->_errno = ENOMEM;
    return old_end;
}

/* newlib's own versions of these two do not notice a size that overflows. */
void *_calloc_r(struct _reent *state, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        state->_errno = ENOMEM;
        return NULL;
    }
    void *block = _malloc_r(state, bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

void *_memalign_r(struct _reent *state, size_t alignment, size_t size)
{
    if (size > INT_MAX / 2 || alignment > INT_MAX / 2) {
        state->_errno = ENOMEM;
        return NULL;
    }
    return __allocate_aligned(state, alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    void *found = _memalign_r(_REENT, alignment, size);
    if (!found)
        return ENOMEM;
    *block = found;
    return 0;
}
