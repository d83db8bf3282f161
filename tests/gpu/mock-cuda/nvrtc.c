// An NVRTC that compiles for the host, by the script COMPILER. Its "cubin" is the path of a shared library.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMPILATION_FAILED = 6 };

// The output is the library's path, or else the compiler's complaints.
typedef struct { char source_path[32], output[4096]; } Program;

int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int *architectures) { return *architectures = 90, 0; }

int nvrtcCreateProgram(Program **program, const char *source) {
  *program = calloc(1, sizeof **program);
  FILE *file = fdopen(mkstemp(strcpy((*program)->source_path, "/tmp/mock-kernel-XXXXXX")), "w");
  return !file || fputs(source, file) < 0 || fclose(file);
}

int nvrtcCompileProgram(Program *program) {
  char command[4096];
  snprintf(command, sizeof command, "'%s' <%s 2>&1", COMPILER, program->source_path);
  FILE *compiler = popen(command, "r");
  size_t length = fread(program->output, 1, sizeof program->output - 1, compiler);
  return pclose(compiler) || !length ? COMPILATION_FAILED : 0;
}

int nvrtcGetCUBINSize(Program *program, size_t *size) { return *size = strlen(program->output) + 1, 0; }
int nvrtcGetCUBIN(Program *program, char *cubin) { return strcpy(cubin, program->output), 0; }
int nvrtcGetProgramLogSize(Program *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetProgramLog(Program *program, char *log) { return nvrtcGetCUBIN(program, log); }
int nvrtcDestroyProgram(Program **program) { return unlink((*program)->source_path), free(*program), 0; }
