//! Runs compiled C and OpenCL C on the simulated Myriad.
