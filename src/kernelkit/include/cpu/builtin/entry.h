// The ways into a kernel: once for a block, in a loop over its threads, or on a fiber for each.
#pragma once

namespace __kk {

template <class _Tp> struct Stored { using type = _Tp; };
template <class _Tp> struct Stored<_Tp&> { using type = _Tp; };
template <class _Tp> struct Stored<_Tp&&> { using type = _Tp; };

// A copy of the next parameter, laid out as CUDA lays parameters out.
template <class _Tp>
struct Parameter {
    using Value = typename Stored<_Tp>::type;
    union { Value value; };

    __attribute__((always_inline)) Parameter(const char* parameters, unsigned long& offset) {
        offset = (offset + alignof(Value) - 1) / alignof(Value) * alignof(Value);
        __builtin_memcpy((void*)&value, parameters + offset, sizeof value);
        offset += sizeof value;
    }
    ~Parameter() {}
    __attribute__((always_inline)) _Tp get() const { return static_cast<_Tp>(const_cast<Value&>(value)); }
};

__KK_INLINE Place enter_block(const Worker* worker) {
    Place place{};
    __KK_COPY_INDEX(place.block, worker->block), __KK_COPY_INDEX(blockIdx, place.block);
    __KK_COPY_INDEX(place.block_size, worker->block_size), __KK_COPY_INDEX(blockDim, place.block_size);
    __KK_COPY_INDEX(place.grid_size, worker->grid_size), __KK_COPY_INDEX(gridDim, place.grid_size);
    return place;
}

template <auto _Kernel, class _Type = decltype(_Kernel)>
struct Entry;

// The bodies are constructors, because braced initialisation reads the parameters in order and a call may not.
template <auto _Kernel, class... _Args>
struct Entry<_Kernel, void (*)(Place, _Args...)> {
    // For a kernel that has been cut into loops of its own.
    struct WholeBlock {
        __attribute__((always_inline)) WholeBlock(Place place, const Parameter<_Args>&... parameters) {
            _Kernel(place, parameters.get()...);
        }
    };

    struct EachThread {
        __attribute__((always_inline)) EachThread(Place place, const Parameter<_Args>&... parameters) {
            const dim3 size = place.block_size;
            for (unsigned z = 0; z < size.z; ++z)
                for (unsigned y = 0; y < size.y; ++y)
                    for (unsigned x = 0; x < size.x; ++x) {
                        __KK_NOTE_TURN(x + size.x * (y + size.y * z));
                        place.thread = {x, y, z};
                        __KK_COPY_INDEX(threadIdx, place.thread);
                        _Kernel(place, parameters.get()...);
                    }
            __KK_NOTE_LOOP_END();
        }
    };

    struct OneFiber {
        __attribute__((always_inline)) OneFiber(Fiber* self, const Parameter<_Args>&... parameters) {
            for (;; self = switch_to_next(self)) {
                __KK_NOTE_TURN(self->rank);
                Place place = enter_block(self->worker);
                __KK_COPY_INDEX(place.thread, self->thread);
                __KK_COPY_INDEX(threadIdx, place.thread);
                fiber = self;
                _Kernel(place, parameters.get()...);
                __KK_NOTE(end);
                self = fiber;
                self->warp->exited |= 1u << self->lane;
            }
        }
    };

    template <class _Body, class _First>
    __KK_INLINE void with_parameters(_First first, [[maybe_unused]] const char* parameters) {
        [[maybe_unused]] unsigned long offset = 0;
        _Body{first, Parameter<_Args>(parameters, offset)...};
    }

    // Cold, so that this second copy of the kernel is quick to compile.
    template <class _Body>
    __attribute__((noinline, cold)) static void far_block(Worker* worker) {
        with_parameters<_Body>(enter_block(worker), worker->parameters);
    }

    template <class _Body>
    __KK_INLINE void block(Worker* worker) {
        if (worker->block.x >> 21) return far_block<_Body>(worker);
        // With these bounds the usual thread index cannot wrap, and only then can a loop be vectorised.
        Place place = enter_block(worker);
        blockIdx.x = place.block.x &= (1u << 21) - 1;
        blockDim.x = place.block_size.x = ((place.block_size.x - 1) & 1023) + 1;
        with_parameters<_Body>(place, worker->parameters);
    }

    __KK_INLINE void as_block(void* worker) { block<WholeBlock>(static_cast<Worker*>(worker)); }
    __KK_INLINE void as_loop(void* worker) { block<EachThread>(static_cast<Worker*>(worker)); }
    __KK_INLINE void as_fiber(void* self) {
        with_parameters<OneFiber>(static_cast<Fiber*>(self), static_cast<Fiber*>(self)->worker->parameters);
    }
};

}  // namespace __kk

#ifdef __clang__
#define __KK_EXPORT extern "C" __attribute__((visibility("default"), used))
#else
#define __KK_EXPORT extern "C" __attribute__((visibility("default"), used, externally_visible))
#endif

__KK_EXPORT void __kk_prepare(__kk::Worker* worker) {
    if (!__kk::worker) __kk::static_shared = worker->storage_around(&__kk::static_shared);
    __kk::worker = worker;
}

#if defined(__KERNELKIT_VOLATILE__) || defined(__KERNELKIT_SANITIZE__)
// Called by the hooks before each volatile access.
__KK_EXPORT void __kk_before_volatile() {
    if (__kk::worker && __kk::worker->polling) __kk::yield();
}
#endif
