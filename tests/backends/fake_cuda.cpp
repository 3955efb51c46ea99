// Stands in for libcuda.so.1. Memory is the host's, kernels do not run, and every call that orders work is
// logged. Events stay pending until fake_finish() or a wait.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {
using Lock = std::lock_guard<std::recursive_mutex>;
using Word = std::uintptr_t;
constexpr Word primary = 77, capacity = 1 << 30;
thread_local std::vector<Word> contexts{0};
std::recursive_mutex mutex;  // for the log and the events, which several threads reach
std::string calls, taken;
std::map<Word, Word> event_streams, event_numbers, sizes;
Word records;
std::set<Word> pending, capturing;
Word next_stream = 10, next_handle = 1000, used = 0, reserved = 0;
int sticky_error = 0, painted = -1, watched = -1, declared_cluster[4];
Word seen[16];
std::set<Word> widened;

int log(const char* call, Word first = 0, Word second = 0) {
    if (contexts.back() != primary) return 201;
    const Lock lock(mutex);
    calls += std::string(call) + " " + std::to_string(first) + (second ? " " + std::to_string(second) : "") + "\n";
    return sticky_error;
}
template <class Number>
std::string listed(const Number* numbers, unsigned count) {
    std::string text;
    for (unsigned i = 0; i < count; ++i) text += " " + std::to_string(numbers[i]);
    return text;
}
int create(Word* handle) { return *handle = next_handle++, contexts.back() == primary ? 0 : 201; }
int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
}  // namespace

extern "C" {
const char* fake_calls() { return Lock{mutex}, taken = std::move(calls), calls.clear(), taken.c_str(); }
void fake_finish() { Lock{mutex}, pending.clear(); }
void fake_fail(int status) { sticky_error = status; }
// From now on a launch sets all device memory to this byte.
void fake_paint(int byte) { painted = byte; }
// From now on a launch keeps 128 bytes of this parameter.
const Word* fake_watch(int parameter) { return watched = parameter, seen; }
// What the kernels that are loaded from now on say of their clusters.
void fake_declare(int must_be_set, int x, int y, int z) {
    declared_cluster[0] = must_be_set, declared_cluster[1] = x, declared_cluster[2] = y, declared_cluster[3] = z;
}
void fake_capture(Word stream, int on) { on ? void(capturing.insert(stream)) : void(capturing.erase(stream)); }

int cuInit(unsigned) { return setting("FAKE_INIT_STATUS", 0); }
int cuDriverGetVersion(int* version) { return *version = setting("FAKE_VERSION", 13000), 0; }
int cuGetErrorName(int, const char** name) { return *name = "FAKE_ERROR", 0; }
int cuGetErrorString(int, const char** text) { return *text = "a fake error", 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int) { return *device = 0, 0; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Fake"), 0; }
int cuDeviceTotalMem_v2(Word* bytes, int) { return *bytes = capacity, 0; }
int cuMemGetInfo_v2(Word* free, Word* total) { return *free = capacity - used, *total = capacity, 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
    const std::map<int, int> known{{1, 1024},  {2, 1024}, {3, 1024}, {4, 64}, {5, 2147483647}, {6, 65535},
                                   {7, 65535}, {10, 32},  {16, 2},   {76, 0}, {97, 232448}};
    const int major = setting("FAKE_MAJOR", 9);
    if (attribute == 75) return *value = major, 0;
    if (attribute == 120 || attribute == 127) return *value = major >= 9, 0;
    return *value = known.at(attribute), 0;
}

int cuDevicePrimaryCtxRetain(Word* context, int) { return *context = primary, 0; }
int cuCtxGetCurrent(Word* context) { return *context = contexts.back(), 0; }
int cuCtxSetCurrent(Word context) { return contexts.back() = context, 0; }
int cuCtxPushCurrent_v2(Word context) { return contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(Word*) { return contexts.pop_back(), 0; }
int cuCtxSynchronize() { return Lock{mutex}, pending.clear(), log("synchronize all"); }
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }

int cuModuleLoadData(Word* module, const char* image) { return memcmp(image, "\177ELF", 4) ? 200 : create(module); }
int cuModuleUnload(Word) { return log("unload"); }
int cuModuleGetFunction(Word* function, Word, const char*) { return create(function); }
int cuModuleGetGlobal_v2(Word* address, Word*, Word, const char*) { return *address = Word(calloc(1, 4096)), 0; }
int cuFuncGetAttribute(int* value, int attribute, Word) {
    const bool is_of_clusters = attribute >= 10 && attribute <= 13;
    return *value = attribute == 0 ? 1024 : is_of_clusters ? declared_cluster[attribute - 10] : 0, 0;
}
int cuFuncSetAttribute(Word function, int attribute, int value) {
    if (attribute == 14 && value) widened.insert(function);
    return 0;
}
int cuOccupancyMaxPotentialClusterSize(int* size, Word function, void*) {
    return *size = widened.count(function) ? 16 : 8, 0;
}
int cuLaunchKernel(Word, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Word stream,
                   void** parameters, void**) {
    if (watched >= 0) memcpy(seen, parameters[watched], sizeof seen);
    for (const auto& [address, size] : sizes)
        if (painted >= 0) memset((void*)address, painted, size);
    return log("launch", stream);
}

// It reads CUlaunchConfig and CUlaunchAttribute by their offsets in cuda.h.
int cuLaunchKernelEx(const unsigned* config, Word function, void**, void**) {
    const Word* words = reinterpret_cast<const Word*>(config);
    const unsigned* attribute = reinterpret_cast<const unsigned*>(words[5]);
    if (config[12] != 1 || attribute[0] != 4) return 1;
    if (attribute[2] * attribute[3] * attribute[4] > 8 && !widened.count(function)) return 912;
    return log(("launch" + listed(config, 7) + " clusters" + listed(attribute + 2, 3) + " on").c_str(), words[4]);
}
// Its map is the address, and then zeros.
int cuTensorMapEncodeTiled(Word* map, int type, unsigned rank, Word address, const Word* extents, const Word* strides,
                           const unsigned* box, const unsigned* steps, int interleave, int swizzle, int, int fill) {
    if (Word(map) % 64 || interleave || fill || std::count(steps, steps + rank, 1) != rank) return 1;
    memset(map, 0, 128), *map = address;
    const std::string tiling =
        listed(extents, rank) + " strides" + listed(strides, rank - 1) + " box" + listed(box, rank);
    return log(("map type " + std::to_string(type) + " extents" + tiling + " swizzle").c_str(), swizzle);
}

int cuGraphKernelNodeSetAttribute(Word, int id, const unsigned* value) {
    return id == 4 ? log(("node clusters" + listed(value, 2)).c_str(), value[2]) : 1;
}
int cuGraphCreate(Word* graph, unsigned) { return create(graph); }
int cuGraphAddKernelNode_v2(Word* node, Word, Word*, Word after, void*) {
    return log("kernel node", after), create(node);
}
int cuGraphAddMemsetNode(Word* node, Word, Word*, Word after, Word* clearing, Word) {
    return log("clear node", after, clearing[3]), create(node);
}
int cuGraphAddMemcpyNode(Word* node, Word, Word*, Word after, Word* copying, Word) {
    return log("copy node", after, copying[22]), create(node);
}
int cuGraphInstantiateWithFlags(Word* executable, Word, Word) { return create(executable); }
int cuGraphDestroy(Word) { return 0; }
int cuGraphExecDestroy(Word) { return log("destroy graph"); }
int cuGraphLaunch(Word, Word stream) { return log("replay", stream); }

int cuStreamCreate(Word* stream, unsigned) { return *stream = next_stream++, 0; }
int cuStreamQuery(Word) { return sticky_error; }
int cuStreamAddCallback(Word stream, void (*callback)(Word, int, void*), void* data, unsigned) {
    return callback(stream, sticky_error, data), log("host", stream), 0;
}
int cuStreamGetCtx(Word stream, Word* context) { return *context = stream == 666 ? 0 : primary, 0; }
int cuStreamIsCapturing(Word stream, int* status) { return *status = capturing.count(stream), 0; }
int cuStreamSynchronize(Word stream) { return Lock{mutex}, pending.clear(), log("synchronize", stream); }
int cuStreamWaitEvent(Word stream, Word event, unsigned) {
    return Lock{mutex}, log("wait", stream, event_streams.at(event) + 1);
}
int cuEventCreate(Word* event, unsigned) { return create(event); }
int cuEventDestroy_v2(Word) { return 0; }
int cuEventRecord(Word event, Word stream) {
    const Lock lock{mutex};
    return pending.insert(event), event_numbers[event] = ++records, log("record", event_streams[event] = stream);
}
int cuEventQuery(Word event) { return Lock{mutex}, pending.count(event) ? 600 : 0; }
int cuEventSynchronize(Word event) {
    const Lock lock{mutex};
    for (const auto& [other, stream] : event_streams)
        if (stream == event_streams.at(event) && event_numbers[other] <= event_numbers[event]) pending.erase(other);
    return log("synchronize event");
}
int cuEventElapsedTime(float* milliseconds, Word, Word end) {
    return *milliseconds = 1, sticky_error ? sticky_error : cuEventQuery(end);
}

int cuMemHostAlloc(void** address, Word size, unsigned) { return *address = malloc(size), log("pin", size); }
int cuMemFreeHost(void* address) { return free(address), log("unpin"); }
int cuMemPoolCreate(Word* pool, const int* properties) {
    return properties[0] == 1 && properties[2] == 1 ? create(pool) : 1;
}
int cuMemPoolSetAttribute(Word, int, void*) { return 0; }
int cuMemPoolGetAttribute(Word, int attribute, Word* value) { return *value = attribute == 7 ? used : reserved, 0; }
int cuMemPoolTrimTo(Word, Word) { return reserved = used, 0; }
int cuMemAllocFromPoolAsync(Word* address, Word size, Word, Word stream) {
    if (used + size > capacity) return 2;
    sizes[*address = Word(aligned_alloc(256, (size + 255) / 256 * 256))] = size;
    reserved = std::max(reserved, used += size);
    return log("allocate", stream);
}
int cuMemFreeAsync(Word address, Word stream) {
    return used -= sizes.at(address), sizes.erase(address), free((void*)address), log("free", stream);
}
int cuMemsetD8Async(void* to, unsigned char byte, Word size, Word stream) {
    return memset(to, byte, size), log("clear", stream);
}
int cuMemcpyHtoDAsync_v2(void* to, void* from, Word size, Word stream) {
    return memcpy(to, from, size), log("upload", stream);
}
int cuMemcpyDtoHAsync_v2(void* to, void* from, Word size, Word stream) {
    return memcpy(to, from, size), log("download", stream);
}
int cuMemcpyDtoDAsync_v2(void* to, void* from, Word size, Word stream) {
    return memcpy(to, from, size), log("copy", stream);
}
}
