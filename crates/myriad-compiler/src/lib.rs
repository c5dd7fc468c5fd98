//! Compiles and links C and OpenCL C for the simulated Myriad, with clang.
