// printf, assert, the heap and the clock.
#pragma once

#ifdef __APPLE__
#define __KK_C_SYMBOL(name) __asm__("_" #name)
#else
#define __KK_C_SYMBOL(name) __asm__(#name)
#endif

namespace __kk {

// Under other names, so that the C library stays out of the kernel's namespace.
int format(char* buffer, size_t size, const char* pattern, __builtin_va_list values) __KK_C_SYMBOL(vsnprintf);
void* allocate(size_t size) __KK_C_SYMBOL(malloc);
void release(void* memory) __KK_C_SYMBOL(free);
int read_clock(int clock, long (*seconds_and_nanoseconds)[2]) __KK_C_SYMBOL(clock_gettime);

struct LibraryCall {
    LibraryCall() { worker->in_library = 1; }
    ~LibraryCall() { worker->in_library = 0; }
};

// Formats first and writes after, so that a bad argument faults while no lock is held.
__attribute__((noinline, unused)) static void print(const char* pattern, ...) {
    const LibraryCall call;
    __builtin_va_list values;
    __builtin_va_start(values, pattern);
    char usual[512];
    const int size = format(usual, sizeof usual, pattern, values);
    __builtin_va_end(values);
    if (size < int{sizeof usual}) return worker->write(usual, size < 0 ? 0 : size);
    char* text = static_cast<char*>(allocate(size + 1));
    __builtin_va_start(values, pattern);
    format(text, size + 1, pattern, values);
    __builtin_va_end(values);
    worker->write(text, size);
    release(text);
}

namespace library {

// Returns the number of arguments, as CUDA's does.
template <class... _Values>
static int printf(const char* pattern, _Values... values) {
    print(pattern, values...);
    return sizeof...(values);
}

static inline void* malloc(size_t size) {
    void* memory = (LibraryCall(), allocate(size));
    __KK_NOTE(allocate, size_t(memory), size);
    return memory;
}

static inline void free(void* memory) {
    __KK_NOTE(release, size_t(memory));
    LibraryCall(), release(memory);
}

static inline long long clock64() {
#ifdef __APPLE__
    constexpr int monotonic = 6;
#else
    constexpr int monotonic = 1;
#endif
    long time[2];
    read_clock(monotonic, &time);
    return time[0] * 1000000000ll + time[1];
}

static inline long clock() { return clock64(); }

}  // namespace library
}  // namespace __kk

using clock_t = long;
using __kk::library::clock;
using __kk::library::clock64;
using __kk::library::free;
using __kk::library::malloc;
using __kk::library::printf;

void* operator new(size_t size) noexcept(false) { return malloc(size); }
void* operator new[](size_t size) noexcept(false) { return malloc(size); }
void operator delete(void* memory) noexcept { free(memory); }
void operator delete[](void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t) noexcept { free(memory); }
void operator delete[](void* memory, size_t) noexcept { free(memory); }
inline void* operator new(size_t, void* place) noexcept { return place; }
inline void* operator new[](size_t, void* place) noexcept { return place; }

// What the C++ runtime would supply. CUDA allows only empty destructors for shared and device variables.
extern "C" __attribute__((used)) inline int __cxa_thread_atexit(void (*)(void*), void*, void*) noexcept { return 0; }
extern "C" __attribute__((used)) inline void __cxa_pure_virtual() { __builtin_trap(); }

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) \
    ((__VA_ARGS__) ? (void)0 : ::__kk::fail(::__kk::Failure::assertion, #__VA_ARGS__, __FILE__, __LINE__))
#endif
