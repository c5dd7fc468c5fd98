/* What the simulator does for the C library. A negative result is minus an error number. */

int __myriad_write(int file, const void *bytes, int count);
int __myriad_read(int file, void *bytes, int count);
int __myriad_open(const char *path, int flags);
int __myriad_close(int file);
int __myriad_lseek(int file, int offset, int whence);
int __myriad_unlink(const char *path);
_Noreturn void __myriad_exit(int status);
_Noreturn void __myriad_abort(const char *why);
unsigned long long __myriad_cycles(void);
unsigned __myriad_clock_khz(void);
void __myriad_pause(unsigned cycles);
void *__myriad_sbrk(int bytes);
void __myriad_lock(int mutex);
void __myriad_unlock(int mutex);

/* The mutex that the simulator keeps for the C library and for atomic operations. */
#define LIBRARY_MUTEX (-1)
