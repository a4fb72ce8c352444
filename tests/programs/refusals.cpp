// What the CPU back end refuses. On NVIDIA's driver these either work or are undefined.
#include "driver.h"

CASE(an_unknown_instruction_spares_the_other_kernel) {
    std::string ptx = std::string(COUNT_PTX) + R"(.visible .entry strange() {
    .reg .b32 %r<2>;
    frobnicate.b32 %r0, %r1;
    ret;
}
)";
    Module module(ptx.c_str());
    CUfunction strange;
    CUresult result = CU(cuModuleGetFunction)(&strange, module.handle, "strange");
    if (result == CUDA_SUCCESS)
        result = CU(cuLaunchKernel)(strange, 4, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
    EXPECT(result != CUDA_SUCCESS);
    check_count_function(module.count());
    printf("line: %d\n", 1 + int(std::count(&ptx[0], &ptx[ptx.find("frobnicate")], '\n')));
}

struct Log {
    char text[512] = "stale";
    CUjit_option options[2] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[2] = {text, (void*)sizeof text};
    CUmodule module;
    CUlibrary library;

    CUresult load_module(const std::string& ptx) { return CU(cuModuleLoadDataEx)(&module, ptx.c_str(), 2, options, values); }
    CUresult load_library(const std::string& ptx) {
        return CU(cuLibraryLoadData)(&library, ptx.c_str(), options, values, 2, nullptr, nullptr, 0);
    }
    bool has(const char* words) { return strstr(text, words) && size_t(values[1]) == strlen(text); }
};

CASE(the_error_log_names_each_kernel_that_cannot_run) {
    std::string header = ".version 7.0\n.target sm_52\n.address_size 64\n", typo = ".entry typo() { mov.u32 , ; }\n";
    std::string mixed = COUNT_PTX + typo + ".entry strange() { frobnicate; }";
    Log sound, module, library, hopeless;
    OK(sound.load_module(COUNT_PTX));
    EXPECT(sound.has("") && !sound.text[0]);
    OK(module.load_module(mixed));
    OK(library.load_library(mixed));
    for (Log* log : {&module, &library}) EXPECT(log->has("`typo`") && log->has("frobnicate"));
    EXPECT_EQ(hopeless.load_module(header + typo), CUDA_ERROR_INVALID_PTX);
    EXPECT(hopeless.has("line 4"));
}

CASE(an_unimplemented_call_is_not_supported) {
    for (int i = 0; i < 2; i++) {
        CUexternalMemory memory;
        CUDA_EXTERNAL_MEMORY_HANDLE_DESC description = {};
        EXPECT_EQ(CU(cuImportExternalMemory)(&memory, &description), CUDA_ERROR_NOT_SUPPORTED);
    }
}

CASE(dead_and_invented_handles_are_refused) {
    CUstream stream;
    CUevent event;
    CUfunction function;
    Module module;
    OK(CU(cuStreamCreate)(&stream, 0));
    OK(CU(cuEventCreate)(&event, 0));
    OK(CU(cuStreamDestroy)(stream));
    OK(CU(cuEventDestroy)(event));
    OK(CU(cuModuleUnload)(module.handle));
    EXPECT_EQ(CU(cuStreamSynchronize)(stream), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuEventRecord)(event, nullptr), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuModuleGetFunction)(&function, module.handle, "count"), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuStreamQuery)((CUstream)0xdead0), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuCtxSetCurrent)((CUcontext)0xdead0), CUDA_ERROR_INVALID_CONTEXT);
}

CASE(bytes_that_are_no_module_are_refused) {
    const unsigned char fatbin_magic[64] = {0x50, 0xed, 0x55, 0xba}, elf_magic[64] = {0x7f, 'E', 'L', 'F'};
    for (const void* image : {(const void*)fatbin_magic, (const void*)elf_magic, (const void*)"hello"}) {
        CUmodule module;
        CUfunction function;
        EXPECT(CU(cuModuleLoadData)(&module, image) != CUDA_SUCCESS ||
               CU(cuModuleGetFunction)(&function, module, "count") != CUDA_SUCCESS);
    }
    check_count_function(Module().count());
}

CASE(a_file_is_refused_by_its_length) {
    FILE* file = tmpfile();
    std::string path = "/proc/self/fd/" + std::to_string(fileno(file));
    CUmodule module;
    auto load = [&] { return CU(cuModuleLoad)(&module, path.c_str()); };
    EXPECT_EQ(load(), CUDA_ERROR_INVALID_IMAGE);
    fputs(COUNT_PTX, file), fflush(file);
    OK(load());
    // The file is sparse, and could not be read in a test's time.
    OK(ftruncate(fileno(file), 1ll << 40));
    EXPECT_EQ(load(), CUDA_ERROR_INVALID_IMAGE);
    // The header of a fatbin, which claims 4096 bytes.
    const unsigned header[] = {0xba55ed50, 0x00100001, 4096, 0};
    OK(ftruncate(fileno(file), 0));
    EXPECT_EQ(pwrite(fileno(file), header, sizeof header, 0), sizeof header);
    EXPECT_EQ(load(), CUDA_ERROR_INVALID_IMAGE);
    fclose(file);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_primary_context); }
