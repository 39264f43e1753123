// How the library talks to the worker, the only process that loads comgr:
//
//   tilec-worker COMGR ACTION TARGET [COMPILER OPTION]...
//
//   hsaco, asm    HIP source to a code object, or to assembly
//   assemble      assembly to a code object
//   disassemble   a code object to a line for each instruction: its bytes in hex, a tab, its text
//   probe         no input; fails if this comgr is too old, else gives its version
//
// The input is standard input, and the log is standard output and standard error. The result goes
// to descriptor 3 and ends with the trailer, since a host that ignores SIGCHLD gets no exit status.
#ifndef TILEC_RUNTIME_WORKER_PROTOCOL_H
#define TILEC_RUNTIME_WORKER_PROTOCOL_H

enum { WORKER_RESULT_DESCRIPTOR = 3, LONGEST_INSTRUCTION = 20 };
#define WORKER_TRAILER "tilec-worker 1"

#endif
