#include "kernel/cuda_loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

/* The caller frees the result. */
static char *find_library(RnError *err) {
    static const char *const places[] = {"librn-cuda.so", "../lib/rn/librn-cuda.so"};
    const char *named = getenv("RN_CUDA_LIBRARY");
    if (named && *named)
        return rn_strdup(named);
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder)) {
        rn_fail_errno(err, "finding the program's folder");
        return NULL;
    }
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < RN_COUNT(places); i++) {
        char *path = rn_format("%s/%s", folder, places[i]);
        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    rn_fail(err, "this build has no CUDA library (librn-cuda.so); install the CUDA toolkit and run `make cuda`");
    return NULL;
}

/* It is never unloaded, because CUDA's runtime has handlers that run at exit. */
static const RnCudaLibrary *load_library(const char *path, RnError *err) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const RnCudaLibrary *library = handle ? dlsym(handle, "rn_cuda_library") : NULL;
    if (!library)
        rn_fail(err, "%s", dlerror());
    else if (strcmp(library->version, RN_VERSION) != 0 || library->device_size != sizeof(RnDevice))
        rn_fail(err, "%s is of another build (version %s) than this program (%s)", path, library->version, RN_VERSION);
    else
        return library;
    return NULL;
}

RnDevice *rn_cuda_open(RnPrecision precision, int local_rank, RnError *err) {
    char *path = find_library(err);
    const RnCudaLibrary *library = path ? load_library(path, err) : NULL;
    free(path);
    RnDevice *device = library ? library->open(precision, local_rank, err) : NULL;
    if (!device)
        rn_wrap(err, "device \"cuda\"");
    return device;
}
