// The driver's own cost: cuLaunchKernel in a C loop.
using Launch = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                       void**);

extern "C" int launch_saxpy(Launch launch, void* function, float* x, float* y, int n, int count) {
    float a = 1;
    void* parameters[] = {&a, &x, &y, &n};
    int status = 0;
    while (count--) status |= launch(function, (n + 255) / 256, 1, 1, 256, 1, 1, 0, nullptr, parameters, nullptr);
    return status;
}
