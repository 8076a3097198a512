// NVRTC or hipRTC for the test driver. A binary is its own length and then a shared library, which
// the host's compiler has made with shim.hpp. A misaligned access traps, as it does on a GPU.
#include "vendor.hpp"

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>
#include <string>

using result = EITHER(nvrtcResult, hiprtcResult);
using handle = EITHER(nvrtcProgram, hiprtcProgram);
#define RTC(name) EITHER(nvrtc##name, hiprtc##name)
#define STATUS(name) EITHER(NVRTC_##name, HIPRTC_##name)

struct EITHER(_nvrtcProgram, _hiprtcProgram) {
    std::string source, log, code;
    bool is_virtual;
};

static std::string read_file(const std::string &path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

// asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(y)) becomes ptx_cvt_f32_f16((x), (y)).
static std::string without_assembly(std::string text) {
    static const std::regex start(R"(\basm(?: volatile)?\((?="([\w.]*)))");
    for (std::smatch found; std::regex_search(text, found, start);) {
        std::string call = "ptx_" + found[1].str() + "(";
        std::replace(call.begin(), call.end(), '.', '_');
        size_t at = found.position() + found.length();
        for (int depth = 1, operands = 0; depth; at++) {
            char c = text[at];
            if (c == '"') at = text.find('"', at + 1);
            if (c == '(' && depth++ == 1 && operands++) call += ',';
            if (depth > 1) call += c;
            depth -= c == ')';
        }
        text.replace(found.position(), at - found.position(), call + ")");
    }
    return text;
}

static std::string entry_of(const std::string &source) {
    std::smatch found;
    std::regex_search(source, found, std::regex(R"(ENTRY\([^)]*\)\s+void\s+(\w+))"));
    return found[1];
}

result RTC(Version)(int *major, int *minor) {
    *major = 12, *minor = 0;
    return STATUS(SUCCESS);
}

result RTC(CreateProgram)(handle *out, const char *source, const char *, int,
                          EITHER(const char *const *, const char **),
                          EITHER(const char *const *, const char **)) {
    *out = new std::remove_pointer_t<handle>{source};
    return STATUS(SUCCESS);
}

result RTC(DestroyProgram)(handle *program) {
    delete *program;
    return STATUS(SUCCESS);
}

result RTC(CompileProgram)(handle program, int count,
                           EITHER(const char *const *, const char **) options) {
    program->is_virtual = count && strstr(options[0], "=compute_");
    std::string folder = std::filesystem::temp_directory_path() / "kernel-XXXXXX";
    if (!mkdtemp(folder.data())) return STATUS(ERROR_INTERNAL_ERROR);
    const char *damage = getenv("FAKE_GPU_ADD_TO_SOURCES");
    std::ofstream(folder + "/kernel.cpp")
        << without_assembly(program->source) << "\nEXPORT(" << entry_of(program->source) << ")\n"
        << (damage ? damage : "");
    std::string command =
        "cd '" + folder +
        "' && c++ -std=c++17 -O1 -w -shared -fPIC -ffp-contract=off "
        "-fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error "
        "-include '" SHIM "' kernel.cpp -o kernel.so 2>log";
    bool has_failed = system(command.c_str());
    program->log = read_file(folder + "/log");
    std::string library = read_file(folder + "/kernel.so");
    size_t size = library.size();
    program->code = std::string((char *)&size, sizeof size) + library;
    std::filesystem::remove_all(folder);
    return has_failed ? STATUS(ERROR_COMPILATION) : STATUS(SUCCESS);
}

#define GETTER(name, text)                                                                         \
    result RTC(Get##name##Size)(handle program, size_t * size) {                                   \
        *size = (text).size();                                                                     \
        return STATUS(SUCCESS);                                                                    \
    }                                                                                              \
    result RTC(Get##name)(handle program, char *out) {                                             \
        (text).copy(out, std::string::npos);                                                       \
        return STATUS(SUCCESS);                                                                    \
    }

GETTER(ProgramLog, program->log + '\0')

#ifdef HIP
GETTER(Code, program->code)
#else
GETTER(PTX, program->code)
GETTER(CUBIN, program->is_virtual ? std::string() : program->code)

static const int architectures[] = {75, 80, 90};

result nvrtcGetNumSupportedArchs(int *count) {
    *count = std::size(architectures);
    return NVRTC_SUCCESS;
}

result nvrtcGetSupportedArchs(int *out) {
    memcpy(out, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}
#endif
