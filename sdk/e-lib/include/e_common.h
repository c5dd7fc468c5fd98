/* Attributes that place data and code. */
#ifndef COREFIELD_E_COMMON_H
#define COREFIELD_E_COMMON_H

#ifndef ALIGN
#define ALIGN(bytes) __attribute__((aligned(bytes)))
#endif
#define PACKED __attribute__((packed))
#define SECTION(name) __attribute__((section(name)))

#endif
