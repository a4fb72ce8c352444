// cuLink*, on PTX.
#include "common.h"

const std::string PTX_HEADER = ".version 7.0\n.target sm_52\n.address_size 64\n";

// `count` of driver.h, in two parts. Each has a private `own` and a weak `bias`.
const std::string CALLER = PTX_HEADER + R"(
.extern .func (.param .u32 sum) add(.param .u32 a, .param .u32 b);
.extern .global .align 4 .u32 shared_term;
.global .align 4 .u32 own = 100;
.global .align 8 .u64 pointer = generic(shared_term);
.weak .global .align 4 .u32 bias = 999;
.visible .entry count(.param .u64 out, .param .u32 value) {
    .reg .b32 %r<8>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd0, [out];
    ld.param.u32 %r0, [value];
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.s32 %r3, %r1, 32, %r2;
    {
        .param .u32 a;
        .param .u32 b;
        .param .u32 sum;
        st.param.u32 [a], %r0;
        st.param.u32 [b], %r3;
        call (sum), add, (a, b);
        ld.param.u32 %r4, [sum];
    }
    ld.global.u32 %r5, [own];
    ld.global.u64 %rd1, [pointer];
    ld.u32 %r6, [%rd1];
    ld.global.u32 %r7, [bias];
    add.s32 %r4, %r4, %r5;
    add.s32 %r4, %r4, %r6;
    add.s32 %r4, %r4, %r7;
    mad.wide.u32 %rd2, %r3, 4, %rd0;
    st.u32 [%rd2], %r4;
    ret;
}
)";
const std::string CALLEE = PTX_HEADER + R"(
.visible .global .align 4 .u32 shared_term = 20;
.global .align 4 .u32 own = 123;
.visible .global .align 4 .u32 bias = 3;
.visible .func (.param .u32 sum) add(.param .u32 a, .param .u32 b) {
    .reg .b32 %r<3>;
    ld.param.u32 %r0, [a];
    ld.param.u32 %r1, [b];
    ld.global.u32 %r2, [own];
    add.s32 %r0, %r0, %r1;
    sub.s32 %r0, %r0, %r2;
    st.param.u32 [sum], %r0;
    ret;
}
)";

struct Link {
    char log[512] = "stale";
    CUjit_option options[2] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[2] = {log, (void*)sizeof log};
    CUlinkState state;
    void* image = nullptr;
    size_t bytes = 0;

    Link() { OK(CU(cuLinkCreate)(2, options, values, &state)); }
    ~Link() { CU(cuLinkDestroy)(state); }
    CUresult add(const std::string& ptx) {
        return CU(cuLinkAddData)(state, CU_JIT_INPUT_PTX, (void*)ptx.c_str(), ptx.size() + 1, "part", 0, 0, 0);
    }
    CUresult add_file(const char* path) { return CU(cuLinkAddFile)(state, CU_JIT_INPUT_PTX, path, 0, 0, 0); }
    CUresult complete() { return CU(cuLinkComplete)(state, &image, &bytes); }
};

CASE(linked_inputs_share_functions_and_variables) {
    char path[] = "/tmp/linking-XXXXXX";
    int file = mkstemp(path);
    EXPECT_EQ(write(file, CALLEE.data(), CALLEE.size()), CALLEE.size());
    close(file);
    std::string copy;
    {
        Link link;
        OK(link.add(CALLER));
        CUresult added = link.add_file(path);
        unlink(path);
        OK(added);
        OK(link.complete());
        EXPECT_EQ(strlen(link.log), 0);
        copy.assign((char*)link.image, link.bytes);
    }
    Module module(copy.data());
    check_count_function(module.count());
    CUdeviceptr term;
    OK(CU(cuModuleGetGlobal)(&term, nullptr, module.handle, "shared_term"));
    EXPECT_SAME(download<unsigned>(term, 1), Words{20});
}

CASE(the_log_names_what_is_undefined) {
    Link link;
    OK(link.add(CALLER));
    EXPECT_EQ(link.complete(), CUDA_ERROR_INVALID_SOURCE);
    EXPECT(strstr(link.log, "shared_term") || strstr(link.log, "add"));
    EXPECT(size_t(link.values[1]) - strlen(link.log) <= 1);
}

CASE(the_log_names_what_is_defined_twice) {
    Link link;
    OK(link.add(CALLEE));
    CUresult result = link.add(CALLEE);
    EXPECT_EQ(result ? result : link.complete(), CUDA_ERROR_INVALID_SOURCE);
    EXPECT(strstr(link.log, "shared_term") || strstr(link.log, "add"));
}

CASE(bad_inputs_are_refused_when_they_are_added) {
    Link link;
    EXPECT_EQ(link.add(PTX_HEADER + ".entry k() {\n mov.u32 undeclared, 1;\n}"), CUDA_ERROR_INVALID_PTX);
    EXPECT(strstr(link.log, "line 5"));
    EXPECT_EQ(Link().add_file("/no/such/file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
}
